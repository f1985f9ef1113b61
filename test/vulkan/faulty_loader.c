// A stand-in for libvulkan.so.1 that passes calls on to the real loader, but makes the device seem
// lesser, or other, than it is. FAULT in the environment says how.
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

static PFN_vkGetInstanceProcAddr real_lookup;
static VkInstance real_instance;
#define REAL(name) ((PFN_vk##name)real_lookup(real_instance, "vk" #name))

static bool has_fault(const char *name) {
  const char *fault = getenv("FAULT");
  return fault != NULL && strcmp(fault, name) == 0;
}

// Like NVIDIA's, with or without a count of its multiprocessors.
static bool is_large(void) {
  return has_fault("large") || has_fault("coreless");
}

static bool is_untimed(void) {
  return has_fault("untimed");
}

static void *find_structure(void *chain, VkStructureType type) {
  VkBaseOutStructure *structure = chain;
  while (structure != NULL && structure->sType != type) {
    structure = structure->pNext;
  }
  return structure;
}
#define FIND(chain, type) find_structure(chain, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##type)

static void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties *properties) {
  REAL(GetPhysicalDeviceProperties)(device, properties);
  VkPhysicalDeviceLimits *limits = &properties->limits;
  if (has_fault("small")) {
    limits->maxComputeWorkGroupCount[0] = limits->maxComputeWorkGroupCount[1] = 3;
    limits->maxComputeSharedMemorySize = 16384;
    limits->maxComputeWorkGroupInvocations = 128;
  } else if (is_large()) {
    properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    limits->maxComputeSharedMemorySize = 49152;
    limits->maxComputeWorkGroupInvocations = limits->maxComputeWorkGroupSize[0] = 1024;
  } else if (has_fault("hardware")) {
    properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  } else if (has_fault("old")) {
    properties->apiVersion = VK_API_VERSION_1_1;
  }
}

static void get_more_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *properties) {
  REAL(GetPhysicalDeviceProperties2)(device, properties);
  VkPhysicalDeviceVulkan11Properties *v11 = FIND(properties, VULKAN_1_1_PROPERTIES);
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV *cores =
      FIND(properties, SHADER_SM_BUILTINS_PROPERTIES_NV);
  if (has_fault("small")) {
    v11->subgroupSupportedOperations = VK_SUBGROUP_FEATURE_BASIC_BIT;
    v11->maxMemoryAllocationSize = 32 << 20;
  } else if (is_large()) {
    v11->subgroupSize = 32;
    cores->shaderSMCount = has_fault("coreless") ? 0 : 132;
  }
}

static void get_features(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *features) {
  REAL(GetPhysicalDeviceFeatures2)(device, features);
  VkPhysicalDeviceCooperativeMatrixFeaturesNV *matrices =
      FIND(features, COOPERATIVE_MATRIX_FEATURES_NV);
  if (has_fault("small")) {
    features->features.shaderFloat64 = VK_FALSE;
  } else if (is_large()) {
    matrices->cooperativeMatrix = VK_TRUE;
    ((VkPhysicalDeviceVulkan12Features *)FIND(features, VULKAN_1_2_FEATURES))->vulkanMemoryModel =
        VK_TRUE;
  }
}

static VkResult list_large_extensions(VkPhysicalDevice device, const char *layer, uint32_t *count,
                                      VkExtensionProperties *extensions) {
  static const VkExtensionProperties all[] = {{VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME},
                                              {VK_NV_COOPERATIVE_MATRIX_EXTENSION_NAME},
                                              {VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME}};
  (void)device;
  (void)layer;
  *count = sizeof all / sizeof *all;
  if (extensions != NULL) {
    memcpy(extensions, all, sizeof all);
  }
  return VK_SUCCESS;
}

static VkResult list_large_matrices(VkPhysicalDevice device, uint32_t *count,
                                    VkCooperativeMatrixPropertiesNV *shapes) {
  (void)device;
  *count = 1;
  shapes->MSize = shapes->NSize = shapes->KSize = 16;
  shapes->AType = shapes->BType = VK_COMPONENT_TYPE_FLOAT16_NV;
  shapes->CType = shapes->DType = VK_COMPONENT_TYPE_FLOAT32_NV;
  shapes->scope = VK_SCOPE_SUBGROUP_NV;
  return VK_SUCCESS;
}

static void get_untimed_queues(VkPhysicalDevice device, uint32_t *count,
                               VkQueueFamilyProperties *families) {
  REAL(GetPhysicalDeviceQueueFamilyProperties)(device, count, families);
  for (uint32_t i = 0; i < *count; i++) {
    families[i].timestampValidBits = 0;
  }
}

static VkResult refuse_memory(VkDevice device, const VkMemoryAllocateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDeviceMemory *memory) {
  (void)device;
  (void)info;
  (void)allocator;
  (void)memory;
  return VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

static VkResult lose_device(VkQueue queue) {
  REAL(QueueWaitIdle)(queue);
  return VK_ERROR_DEVICE_LOST;
}

static PFN_vkVoidFunction look_up_in_device(VkDevice device, const char *name) {
  if (has_fault("full") && strcmp(name, "vkAllocateMemory") == 0) {
    return (PFN_vkVoidFunction)refuse_memory;
  }
  if (has_fault("lost") && strcmp(name, "vkQueueWaitIdle") == 0) {
    return (PFN_vkVoidFunction)lose_device;
  }
  return REAL(GetDeviceProcAddr)(device, name);
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *pName) {
  static const struct {
    const char *name;
    PFN_vkVoidFunction function;
    bool (*applies)(void); // NULL for always
  } replacements[] = {
      {"vkGetDeviceProcAddr", (PFN_vkVoidFunction)look_up_in_device},
      {"vkGetPhysicalDeviceProperties", (PFN_vkVoidFunction)get_properties},
      {"vkGetPhysicalDeviceProperties2", (PFN_vkVoidFunction)get_more_properties},
      {"vkGetPhysicalDeviceFeatures2", (PFN_vkVoidFunction)get_features},
      {"vkGetPhysicalDeviceQueueFamilyProperties", (PFN_vkVoidFunction)get_untimed_queues,
       is_untimed},
      {"vkEnumerateDeviceExtensionProperties", (PFN_vkVoidFunction)list_large_extensions, is_large},
      {"vkGetPhysicalDeviceCooperativeMatrixPropertiesNV", (PFN_vkVoidFunction)list_large_matrices,
       is_large},
  };
  *(void **)&real_lookup = dlsym(dlopen(REAL_LOADER, RTLD_NOW), "vkGetInstanceProcAddr");
  real_instance = instance;
  for (size_t i = 0; i < sizeof replacements / sizeof *replacements; i++) {
    if (strcmp(pName, replacements[i].name) == 0 &&
        (replacements[i].applies == NULL || replacements[i].applies())) {
      return replacements[i].function;
    }
  }
  return real_lookup(instance, pName);
}
