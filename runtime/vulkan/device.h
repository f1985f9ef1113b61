// An open Vulkan device: its queue, its memory, and copies to and from the host.
//
// Every submission is waited for before the next, and its writes are then visible to that one. A
// command buffer that runs once has a fence for this. One that is kept ends with a barrier and sets
// an event, because NVIDIA's driver takes 38 us longer to submit a fence while CUDA is in use.
#ifndef IRC_RUNTIME_VULKAN_DEVICE_H
#define IRC_RUNTIME_VULKAN_DEVICE_H

#include "runtime/vulkan/loader.h"

// A range of device memory, which lasts until it is released or the device is closed.
typedef struct {
  VkBuffer buffer;
  VkDeviceSize offset, size;
  VkDeviceAddress address;
} irc_region;

typedef struct {
  VkBuffer buffer;
  VkDeviceMemory memory;
  VkDeviceSize size;
  int regions;  // in it, and not yet released
  char *mapped; // or NULL
} irc_allocation;

typedef struct {
  irc_vulkan vk;
  irc_physical_device physical;
  VkDevice handle;
  VkQueue queue;
  VkCommandPool pool;
  VkFence fence;
  VkEvent finished;
  IRC_VECTOR(irc_allocation) allocations;
  size_t allocated;   // bytes on the device
  irc_region staging; // memory that the host can reach
  char *mapped;       // the same, as the host sees it
} irc_device;

// Zero the device and open its `vk` and `physical` first. Close it whatever the outcome.
bool irc_device_open(irc_device *device, unsigned features, irc_diag *diag);
// The driver may hold on to a kept command buffer after its run. Call this before destroying
// anything that one uses.
void irc_device_drain(const irc_device *device);
void irc_device_close(irc_device *device);

// Starts recording a new command buffer.
bool irc_device_begin(irc_device *device, VkCommandBuffer *commands, irc_diag *diag);
// Ends one that is to be kept, and run any number of times.
bool irc_device_end(irc_device *device, VkCommandBuffer commands, irc_diag *diag);
// Submits a recorded command buffer, and waits for it.
bool irc_device_run(irc_device *device, VkCommandBuffer commands, irc_diag *diag);
// Ends one that is to be kept, and run ahead of others in one submission.
bool irc_device_end_part(irc_device *device, VkCommandBuffer commands, irc_diag *diag);
// Submits such parts, and last one that irc_device_end has ended, and waits for them.
bool irc_device_run_parts(irc_device *device, const VkCommandBuffer *parts, int count,
                          irc_diag *diag);
// Ends, runs and frees a command buffer.
bool irc_device_run_once(irc_device *device, VkCommandBuffer commands, irc_diag *diag);

// Finds memory for regions whose sizes are set, in as few allocations as the device allows.
bool irc_device_allocate(irc_device *device, irc_region *regions, int count, irc_diag *diag);
// An allocation is freed with the last of its regions. One that was never allocated is passed over.
void irc_device_release(irc_device *device, const irc_region *regions, int count);

// Copies data[i] into the whole of regions[i].
bool irc_device_write(irc_device *device, const irc_region *regions, const void *const *data,
                      int count, irc_diag *diag);
bool irc_device_read(irc_device *device, irc_region region, void *data, irc_diag *diag);
// Records a copy of a few bytes to the start of `mapped`, where they are once it has run.
bool irc_device_record_read(irc_device *device, irc_region region, VkCommandBuffer commands,
                            irc_diag *diag);
// Sets every word of regions that irc_device_allocate made, or of parts of them, and on to the next
// place where a region could start. All ones is NaN in every float type.
bool irc_device_fill(irc_device *device, const irc_region *regions, int count, uint32_t word,
                     irc_diag *diag);

#endif
