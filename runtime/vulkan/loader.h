// The Vulkan loader, which is opened at run time so that machines without one can use the CPU, and
// the physical devices that it finds.
#ifndef IRC_RUNTIME_VULKAN_LOADER_H
#define IRC_RUNTIME_VULKAN_LOADER_H

#include "runtime/vulkan/gpu.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

typedef struct {
  VkInstance instance;
  PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
#define IRC_INSTANCE(name) PFN_vk##name name;
#define IRC_DEVICE(name) PFN_vk##name name;
#include "runtime/vulkan/functions.def"
#undef IRC_INSTANCE
#undef IRC_DEVICE
} irc_vulkan;

// Zero `vk` first, and close it whether or not opening succeeds.
bool irc_vulkan_open(irc_vulkan *vk, irc_diag *diag);
void irc_vulkan_load_device(irc_vulkan *vk, VkDevice device);
void irc_vulkan_close(irc_vulkan *vk);

// Turns a failure into an error that reads "cannot <action>: <reason>".
bool irc_vulkan_check(VkResult result, const char *action, irc_diag *diag);

typedef struct {
  VkPhysicalDevice handle;
  irc_gpu gpu;
  uint32_t queue_family;
  uint32_t timestamp_bits; // 0 when the queue has no timestamps
  double timestamp_ns;     // for one tick
  uint32_t max_allocations;
  bool resizes_subgroups; // a pipeline may ask for a subgroup size
} irc_physical_device;

void irc_vulkan_describe(const irc_vulkan *vk, VkPhysicalDevice handle,
                         irc_physical_device *device);
// `index` is -1 for the best usable device.
bool irc_vulkan_choose(const irc_vulkan *vk, int index, irc_physical_device *device,
                       irc_diag *diag);
// A logical device with one queue, and with `features` enabled.
bool irc_vulkan_create_device(const irc_vulkan *vk, const irc_physical_device *physical,
                              unsigned features, VkDevice *device, irc_diag *diag);

#endif
