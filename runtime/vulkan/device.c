// Opening a Vulkan device, and running command buffers on its queue.
#include "runtime/vulkan/device.h"

#include "runtime/base/clock.h"

// How long to poll before sleeping. Waking costs tens of microseconds, which is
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
  VkEventCreateInfo event = {.sType = VK_STRUCTURE_TYPE_EVENT_CREATE_INFO};
  return irc_vulkan_check(vk->CreateCommandPool(device->handle, &pool, NULL, &device->pool),
                          "make a command pool", diag) &&
         irc_vulkan_check(vk->CreateFence(device->handle, &fence, NULL, &device->fence),
                          "make a fence", diag) &&
         irc_vulkan_check(vk->CreateEvent(device->handle, &event, NULL, &device->finished),
                          "make an event", diag);
}

void irc_device_drain(const irc_device *device) {
  if (device->queue != VK_NULL_HANDLE) {
    device->vk.QueueWaitIdle(device->queue);
  }
}

void irc_device_close(irc_device *device) {
  irc_vulkan *vk = &device->vk;
  if (device->handle != VK_NULL_HANDLE) {
    vk->DestroyCommandPool(device->handle, device->pool, NULL);
    vk->DestroyFence(device->handle, device->fence, NULL);
    vk->DestroyEvent(device->handle, device->finished, NULL);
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
  VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                    .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT};
  return irc_vulkan_check(device->vk.AllocateCommandBuffers(device->handle, &info, commands),
                          "make a command buffer", diag) &&
         irc_vulkan_check(device->vk.BeginCommandBuffer(*commands, &begin), "record commands",
                          diag);
}

static bool end_commands(const irc_device *device, VkCommandBuffer commands, irc_diag *diag) {
  return irc_vulkan_check(device->vk.EndCommandBuffer(commands), "record commands", diag);
}

static void record_closing_barrier(const irc_device *device, VkCommandBuffer commands) {
  VkPipelineStageFlags stages =
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                             .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                             .dstAccessMask =
                                 VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
  device->vk.CmdPipelineBarrier(commands, stages, stages, 0, 1, &barrier, 0, NULL, 0, NULL);
}

bool irc_device_end_part(irc_device *device, VkCommandBuffer commands, irc_diag *diag) {
  record_closing_barrier(device, commands);
  return end_commands(device, commands, diag);
}

bool irc_device_end(irc_device *device, VkCommandBuffer commands, irc_diag *diag) {
  record_closing_barrier(device, commands);
  device->vk.CmdSetEvent(commands, device->finished, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
  return end_commands(device, commands, diag);
}

// Waits for the fence or, with none, the event. The specification has all these calls return in
// finite time on a lost device.
static VkResult submit_and_wait(const irc_device *device, const VkCommandBuffer *commands,
                                int count, VkFence fence) {
  const irc_vulkan *vk = &device->vk;
  VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .commandBufferCount = (uint32_t)count,
                         .pCommandBuffers = commands};
  VkResult status = vk->QueueSubmit(device->queue, 1, &submit, fence);
  if (status != VK_SUCCESS) {
    return status;
  }
  // A software device needs the core that polling would take.
  int64_t end = device->physical.gpu.software ? 0 : irc_now_ns() + poll_ns;
  while (irc_now_ns() < end) {
    status = fence != VK_NULL_HANDLE ? vk->GetFenceStatus(device->handle, fence)
                                     : vk->GetEventStatus(device->handle, device->finished);
    if (status != VK_NOT_READY && status != VK_EVENT_RESET) {
      return status;
    }
  }
  return vk->QueueWaitIdle(device->queue);
}

bool irc_device_run(irc_device *device, VkCommandBuffer commands, irc_diag *diag) {
  return irc_device_run_parts(device, &commands, 1, diag);
}

bool irc_device_run_parts(irc_device *device, const VkCommandBuffer *parts, int count,
                          irc_diag *diag) {
  VkResult result = submit_and_wait(device, parts, count, VK_NULL_HANDLE);
  if (result >= VK_SUCCESS) {
    result = device->vk.ResetEvent(device->handle, device->finished);
  }
  return irc_vulkan_check(result, "run the program", diag);
}

bool irc_device_run_once(irc_device *device, VkCommandBuffer commands, irc_diag *diag) {
  bool done = end_commands(device, commands, diag) &&
              irc_vulkan_check(submit_and_wait(device, &commands, 1, device->fence),
                               "run the program", diag) &&
              irc_vulkan_check(device->vk.ResetFences(device->handle, 1, &device->fence),
                               "reset a fence", diag);
  device->vk.FreeCommandBuffers(device->handle, device->pool, 1, &commands);
  return done;
}
