// Opening the Vulkan loader, and choosing among its devices.
#include "runtime/vulkan/loader.h"

#include <dlfcn.h>
#include <link.h>

static const char *explain(VkResult result) {
  switch (result) {
  case VK_ERROR_OUT_OF_HOST_MEMORY:
    return "the host is out of memory";
  case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    return "the Vulkan device is out of memory";
  case VK_ERROR_DEVICE_LOST:
    return "the Vulkan device was lost: it was reset or removed, or a kernel ran past the "
           "system's time limit";
  case VK_ERROR_INCOMPATIBLE_DRIVER:
    return "no Vulkan driver is installed, or none works; install your GPU's driver, or "
           "mesa-vulkan-drivers";
  case VK_ERROR_INITIALIZATION_FAILED:
    return "the Vulkan driver found no device that it could start";
  case VK_ERROR_LAYER_NOT_PRESENT:
    return "a Vulkan layer that the environment asks for is not installed";
  case VK_ERROR_TOO_MANY_OBJECTS:
    return "the Vulkan device has too many allocations";
  default:
    return NULL;
  }
}

bool irc_vulkan_check(VkResult result, const char *action, irc_diag *diag) {
  if (result >= VK_SUCCESS) {
    return true;
  }
  const char *reason = explain(result);
  if (reason == NULL) {
    return irc_fail(diag, IRC_UNAVAILABLE, "cannot %s: Vulkan error %d", action, (int)result);
  }
  return irc_fail(diag, IRC_UNAVAILABLE, "cannot %s: %s", action, reason);
}

// The names of the process's libraries, in the order loaded.
typedef struct {
  irc_arena arena;
  IRC_VECTOR(const char *) names;
} library_list;

static int note_library(struct dl_phdr_info *info, size_t size, void *context) {
  (void)size;
  library_list *list = context;
  IRC_PUSH(list->names, irc_arena_string(&list->arena, info->dlpi_name));
  return 0;
}

// The loader would unload the drivers with each instance. They leak when it does, and NVIDIA's can
// be loaded only some thirty times. So whatever an instance loads stays loaded.
static VkResult create_instance(PFN_vkCreateInstance create, const VkInstanceCreateInfo *info,
                                VkInstance *instance) {
  library_list list = {0};
  dl_iterate_phdr(note_library, &list);
  int before = list.names.count;
  VkResult result = create(info, NULL, instance);
  list.names.count = 0;
  dl_iterate_phdr(note_library, &list);
  for (int i = before; i < list.names.count; i++) {
    (void)dlopen(list.names.items[i], RTLD_LAZY | RTLD_NOLOAD);
  }
  free((void *)list.names.items);
  irc_arena_free(&list.arena);
  return result;
}

bool irc_vulkan_open(irc_vulkan *vk, irc_diag *diag) {
  // The library is never closed: drivers leave threads and exit handlers behind.
  void *library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library != NULL) {
    *(void **)&vk->GetInstanceProcAddr = dlsym(library, "vkGetInstanceProcAddr");
  }
  if (vk->GetInstanceProcAddr == NULL) {
    return irc_fail(diag, IRC_UNAVAILABLE,
                    "cannot start Vulkan: its loader, libvulkan.so.1, is missing or damaged; "
                    "install libvulkan1 and your GPU's driver");
  }
  VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                   .pApplicationName = "irc",
                                   .apiVersion = VK_API_VERSION_1_2};
  VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                               .pApplicationInfo = &application};
  PFN_vkCreateInstance create =
      (PFN_vkCreateInstance)vk->GetInstanceProcAddr(NULL, "vkCreateInstance");
  VkInstance instance = VK_NULL_HANDLE;
  if (!irc_vulkan_check(create_instance(create, &info, &instance), "start Vulkan", diag)) {
    return false;
  }
  vk->instance = instance;
#define IRC_INSTANCE(name) vk->name = (PFN_vk##name)vk->GetInstanceProcAddr(instance, "vk" #name);
#define IRC_DEVICE(name)
#include "runtime/vulkan/functions.def"
#undef IRC_INSTANCE
#undef IRC_DEVICE
  return true;
}

void irc_vulkan_load_device(irc_vulkan *vk, VkDevice device) {
#define IRC_INSTANCE(name)
#define IRC_DEVICE(name) vk->name = (PFN_vk##name)vk->GetDeviceProcAddr(device, "vk" #name);
#include "runtime/vulkan/functions.def"
#undef IRC_INSTANCE
#undef IRC_DEVICE
}

void irc_vulkan_close(irc_vulkan *vk) {
  if (vk->instance != VK_NULL_HANDLE) {
    vk->DestroyInstance(vk->instance, NULL);
  }
}

enum { MOST_DEVICES = 64 };

static bool list_devices(const irc_vulkan *vk, VkPhysicalDevice handles[MOST_DEVICES],
                         irc_gpu_list *list, irc_diag *diag) {
  uint32_t count = MOST_DEVICES;
  if (!irc_vulkan_check(vk->EnumeratePhysicalDevices(vk->instance, &count, handles),
                        "list the Vulkan devices", diag)) {
    return false;
  }
  for (uint32_t i = 0; i < count; i++) {
    irc_physical_device device;
    irc_vulkan_describe(vk, handles[i], &device);
    device.gpu.index = (int)i;
    IRC_PUSH(*list, device.gpu);
  }
  return count > 0 || irc_fail(diag, IRC_UNAVAILABLE, "there is no Vulkan device");
}

static bool check_choice(const irc_gpu_list *list, int index, irc_diag *diag) {
  if (index >= list->count) {
    return irc_fail(diag, IRC_UNAVAILABLE,
                    "there is no Vulkan device %d; `irc --devices` lists the %d here", index,
                    list->count);
  }
  const irc_gpu *gpu = &list->items[index];
  return gpu->unusable == NULL ||
         irc_fail(diag, IRC_UNAVAILABLE, "Vulkan device %d, %s, cannot be used: %s", index,
                  gpu->name, gpu->unusable);
}

bool irc_vulkan_choose(const irc_vulkan *vk, int index, irc_physical_device *device,
                       irc_diag *diag) {
  VkPhysicalDevice handles[MOST_DEVICES];
  irc_gpu_list list = {0};
  bool found = list_devices(vk, handles, &list, diag);
  index = index >= 0 ? index : irc_max(0, irc_gpus_best(&list));
  found = found && check_choice(&list, index, diag);
  if (found) {
    irc_vulkan_describe(vk, handles[index], device);
    device->gpu.index = index;
  }
  free(list.items);
  return found;
}

bool irc_gpus_list(irc_gpu_list *list, irc_diag *diag) {
  irc_vulkan vk = {0};
  VkPhysicalDevice handles[MOST_DEVICES];
  bool listed = irc_vulkan_open(&vk, diag) && list_devices(&vk, handles, list, diag);
  irc_vulkan_close(&vk);
  return listed;
}

bool irc_gpu_choose(int index, irc_gpu *gpu, irc_diag *diag) {
  irc_vulkan vk = {0};
  irc_physical_device device;
  bool chosen = irc_vulkan_open(&vk, diag) && irc_vulkan_choose(&vk, index, &device, diag);
  if (chosen) {
    *gpu = device.gpu;
  }
  irc_vulkan_close(&vk);
  return chosen;
}
