// Opening a Vulkan device, and running command buffers on its queue.
#include "runtime/vulkan/device.h"

#include "runtime/clock.h"

// How long to poll a fence before sleeping on it. Waking costs tens of microseconds, which is
// nothing against a run of this length; polling longer only takes a core from other work.
static const int64_t poll_ns = 20000000;

bool irc_device_open(irc_device *device, unsigned features, irc_diag *diag) {
  irc_vulkan *vk = &device->vk;
  if (!irc_vulkan_create_device(vk, &device->physical, features, &device->handle, diag)) {
    return false;
  }
  irc_vulkan_load_device(vk, device->handle);
  vk->GetDeviceQueue(device->handle, device->physical.queue_family, 0, &device->queue);
  VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                  .queueFamilyIndex = device->physical.queue_family};
  VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  return irc_vulkan_check(vk->CreateCommandPool(device->handle, &pool, NULL, &device->pool),
                          "make a command pool", diag) &&
         irc_vulkan_check(vk->CreateFence(device->handle, &fence, NULL, &device->fence),
                          "make a fence", diag);
}

void irc_device_close(irc_device *device) {
  irc_vulkan *vk = &device->vk;
  if (device->handle != VK_NULL_HANDLE) {
    vk->DestroyCommandPool(device->handle, device->pool, NULL);
    vk->DestroyFence(device->handle, device->fence, NULL);
    for (int i = 0; i < device->allocations.count; i++) {
      vk->DestroyBuffer(device->handle, device->allocations.items[i].buffer, NULL);
      vk->FreeMemory(device->handle, device->allocations.items[i].memory, NULL);
    }
    vk->DestroyDevice(device->handle, NULL);
  }
  free(device->allocations.items);
  irc_vulkan_close(vk);
}

bool irc_device_begin(irc_device *device, VkCommandBuffer *commands, irc_diag *diag) {
  VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                      .commandPool = device->pool,
                                      .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                      .commandBufferCount = 1};
  VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  return irc_vulkan_check(device->vk.AllocateCommandBuffers(device->handle, &info, commands),
                          "make a command buffer", diag) &&
         irc_vulkan_check(device->vk.BeginCommandBuffer(*commands, &begin), "record commands",
                          diag);
}

bool irc_device_end(irc_device *device, VkCommandBuffer commands, irc_diag *diag) {
  return irc_vulkan_check(device->vk.EndCommandBuffer(commands), "record commands", diag);
}

// The specification has both calls return in finite time on a lost device.
static VkResult await_fence(const irc_device *device) {
  // A software device needs the core that polling would take.
  if (!device->physical.gpu.software) {
    for (int64_t start = irc_now_ns(); irc_now_ns() - start < poll_ns;) {
      VkResult status = device->vk.GetFenceStatus(device->handle, device->fence);
      if (status != VK_NOT_READY) {
        return status;
      }
    }
  }
  VkResult status = VK_TIMEOUT;
  while (status == VK_TIMEOUT) {
    status = device->vk.WaitForFences(device->handle, 1, &device->fence, VK_TRUE, UINT64_MAX);
  }
  return status;
}

bool irc_device_run(irc_device *device, VkCommandBuffer commands, irc_diag *diag) {
  VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .commandBufferCount = 1,
                         .pCommandBuffers = &commands};
  VkResult result = device->vk.QueueSubmit(device->queue, 1, &submit, device->fence);
  if (result == VK_SUCCESS) {
    result = await_fence(device);
  }
  if (result == VK_SUCCESS) {
    result = device->vk.ResetFences(device->handle, 1, &device->fence);
  }
  return irc_vulkan_check(result, "run the program", diag);
}

bool irc_device_run_once(irc_device *device, VkCommandBuffer commands, irc_diag *diag) {
  bool done = irc_device_end(device, commands, diag) && irc_device_run(device, commands, diag);
  device->vk.FreeCommandBuffers(device->handle, device->pool, 1, &commands);
  return done;
}
