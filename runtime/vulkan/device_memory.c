// Allocating a Vulkan device's memory, and copying to and from it.
#include "runtime/vulkan/device.h"

#include <string.h>

enum {
  REGION_ALIGNMENT = 256,
  STAGING_SIZE = 16 << 20,
  BLOCK_SIZE = 1 << 30, // regions share allocations of up to this size
  // The host writes regions up to this size in place, if it can, which saves a submission. Higher
  // takes more of the small window that it has on some devices.
  SMALL_REGION = 4096,
};

typedef enum { ON_DEVICE, ON_HOST, IN_WINDOW } placement;

// The first memory type that has the wished-for flags, else the first with the needed ones.
static int find_memory_type(const irc_device *device, uint32_t allowed,
                            VkMemoryPropertyFlags needed, VkMemoryPropertyFlags wished) {
  VkPhysicalDeviceMemoryProperties memory;
  device->vk.GetPhysicalDeviceMemoryProperties(device->physical.handle, &memory);
  int found = -1;
  for (uint32_t i = 0; i < memory.memoryTypeCount; i++) {
    VkMemoryPropertyFlags flags = memory.memoryTypes[i].propertyFlags;
    if ((allowed >> i & 1) != 0 && (flags & needed) == needed) {
      if ((flags & wished) == wished) {
        return (int)i;
      }
      found = found < 0 ? (int)i : found;
    }
  }
  return found;
}

static VkResult back_buffer(irc_device *device, irc_allocation *allocation, placement where) {
  const irc_vulkan *vk = &device->vk;
  VkMemoryRequirements needs;
  vk->GetBufferMemoryRequirements(device->handle, allocation->buffer, &needs);
  VkMemoryPropertyFlags needed = where == ON_DEVICE ? 0
                                                    : VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                                                          VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  needed |= where == IN_WINDOW ? VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT : 0;
  int type = find_memory_type(device, needs.memoryTypeBits, needed,
                              where == ON_HOST ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT
                                               : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
  if (type < 0) {
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  }
  VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                     .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                               .pNext = &flags,
                               .allocationSize = needs.size,
                               .memoryTypeIndex = (uint32_t)type};
  VkDeviceMemory memory = VK_NULL_HANDLE;
  VkResult result = vk->AllocateMemory(device->handle, &info, NULL, &memory);
  if (result != VK_SUCCESS) {
    return result;
  }
  allocation->memory = memory;
  result = vk->BindBufferMemory(device->handle, allocation->buffer, memory, 0);
  return result != VK_SUCCESS || where == ON_DEVICE
             ? result
             : vk->MapMemory(device->handle, memory, 0, VK_WHOLE_SIZE, 0,
                             (void **)&allocation->mapped);
}

static void free_allocation(irc_device *device, irc_allocation *allocation) {
  device->vk.DestroyBuffer(device->handle, allocation->buffer, NULL);
  device->vk.FreeMemory(device->handle, allocation->memory, NULL);
  *allocation = device->allocations.items[--device->allocations.count];
}

static irc_allocation *newest_allocation(const irc_device *device) {
  return &device->allocations.items[device->allocations.count - 1];
}

// Makes one allocation of region->size bytes.
static VkResult allocate_block(irc_device *device, irc_region *region, placement where) {
  if ((uint32_t)device->allocations.count >= device->physical.max_allocations) {
    return VK_ERROR_TOO_MANY_OBJECTS;
  }
  VkBufferCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = region->size,
      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
               VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  VkResult result = device->vk.CreateBuffer(device->handle, &info, NULL, &region->buffer);
  if (result != VK_SUCCESS) {
    return result;
  }
  IRC_PUSH(device->allocations, (irc_allocation){.buffer = region->buffer, .size = region->size});
  result = back_buffer(device, newest_allocation(device), where);
  if (result == VK_SUCCESS) {
    VkBufferDeviceAddressInfo address = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                         .buffer = region->buffer};
    region->address = device->vk.GetBufferDeviceAddress(device->handle, &address);
  } else {
    free_allocation(device, newest_allocation(device));
  }
  return result;
}

static VkDeviceSize padded(const irc_region *region) {
  return irc_round_up(irc_max(1, region->size), REGION_ALIGNMENT);
}

static double mebibytes(size_t bytes) {
  return (double)bytes / (1 << 20);
}

static bool check_room(const irc_device *device, const irc_region *regions, int count,
                       irc_diag *diag) {
  const irc_gpu *gpu = &device->physical.gpu;
  size_t total = device->allocated, largest = 0;
  for (int i = 0; i < count; i++) {
    total += padded(&regions[i]);
    largest = irc_max(largest, padded(&regions[i]));
  }
  if (total > gpu->memory) {
    return irc_fail(diag, IRC_UNAVAILABLE, "the program needs %.0f MiB, but %s has %.0f MiB",
                    mebibytes(total), gpu->name, mebibytes(gpu->memory));
  }
  return largest <= gpu->largest_allocation ||
         irc_fail(diag, IRC_UNAVAILABLE,
                  "the program needs %.0f MiB in one piece, but %s allocates at most %.0f MiB",
                  mebibytes(largest), gpu->name, mebibytes(gpu->largest_allocation));
}

// Allocates either the small regions or the others.
static bool allocate_some(irc_device *device, irc_region *regions, int count, bool small,
                          irc_diag *diag) {
  VkDeviceSize limit = irc_min(BLOCK_SIZE, device->physical.gpu.largest_allocation);
  for (int first = 0, end = 0; first < count; first = end) {
    irc_region block = {0};
    for (; end < count && (block.size == 0 || block.size + padded(&regions[end]) <= limit); end++) {
      if ((regions[end].size <= SMALL_REGION) == small) {
        regions[end].offset = block.size;
        block.size += padded(&regions[end]);
      }
    }
    if (block.size == 0) {
      break;
    }
    VkResult result = allocate_block(device, &block, small ? IN_WINDOW : ON_DEVICE);
    if (small && result == VK_ERROR_OUT_OF_DEVICE_MEMORY) {
      result = allocate_block(device, &block, ON_DEVICE);
    }
    if (!irc_vulkan_check(result, "allocate the program's memory", diag)) {
      return false;
    }
    device->allocated += block.size;
    for (int i = first; i < end; i++) {
      if ((regions[i].size <= SMALL_REGION) == small) {
        regions[i].buffer = block.buffer;
        regions[i].address = block.address + regions[i].offset;
        newest_allocation(device)->regions++;
      }
    }
  }
  return true;
}

bool irc_device_allocate(irc_device *device, irc_region *regions, int count, irc_diag *diag) {
  return check_room(device, regions, count, diag) &&
         allocate_some(device, regions, count, false, diag) &&
         allocate_some(device, regions, count, true, diag);
}

void irc_device_release(irc_device *device, const irc_region *regions, int count) {
  for (const irc_region *region = regions; region < regions + count; region++) {
    for (int i = 0; i < device->allocations.count; i++) {
      irc_allocation *allocation = &device->allocations.items[i];
      if (allocation->buffer == region->buffer && --allocation->regions == 0) {
        device->allocated -= allocation->size;
        free_allocation(device, allocation);
        break;
      }
    }
  }
}

static bool ensure_staging(irc_device *device, irc_diag *diag) {
  if (device->mapped != NULL) {
    return true;
  }
  device->staging.size = STAGING_SIZE;
  VkResult result = allocate_block(device, &device->staging, ON_HOST);
  if (result == VK_SUCCESS) {
    device->mapped = newest_allocation(device)->mapped;
  }
  return irc_vulkan_check(result, "allocate memory for transfers", diag);
}

static bool write_in_place(const irc_device *device, const irc_region *region, const void *data) {
  for (int i = 0; i < device->allocations.count && region->size > 0; i++) {
    const irc_allocation *allocation = &device->allocations.items[i];
    if (allocation->buffer == region->buffer && allocation->mapped != NULL) {
      memcpy(allocation->mapped + region->offset, data, region->size);
      return true;
    }
  }
  return false;
}

bool irc_device_write(irc_device *device, const irc_region *regions, const void *const *data,
                      int count, irc_diag *diag) {
  if (count == 1 && write_in_place(device, regions, data[0])) {
    return true;
  }
  if (!ensure_staging(device, diag)) {
    return false;
  }
  VkDeviceSize done = 0; // of regions[next]
  for (int next = 0; next < count;) {
    VkCommandBuffer commands;
    if (!irc_device_begin(device, &commands, diag)) {
      return false;
    }
    for (VkDeviceSize used = 0; next < count && used < STAGING_SIZE;) {
      const irc_region *region = &regions[next];
      VkBufferCopy copy = {used, region->offset + done,
                           irc_min(region->size - done, STAGING_SIZE - used)};
      if (copy.size > 0) {
        memcpy(device->mapped + used, (const char *)data[next] + done, copy.size);
        device->vk.CmdCopyBuffer(commands, device->staging.buffer, region->buffer, 1, &copy);
      }
      used += irc_round_up(copy.size, REGION_ALIGNMENT);
      done += copy.size;
      if (done == region->size) {
        done = 0;
        next++;
      }
    }
    if (!irc_device_run_once(device, commands, diag)) {
      return false;
    }
  }
  return true;
}

bool irc_device_record_read(irc_device *device, irc_region region, VkCommandBuffer commands,
                            irc_diag *diag) {
  if (!ensure_staging(device, diag)) {
    return false;
  }
  VkBufferCopy copy = {region.offset, 0, region.size};
  device->vk.CmdCopyBuffer(commands, region.buffer, device->staging.buffer, 1, &copy);
  // A fence alone does not make the device's writes visible to the host.
  VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                             .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                             .dstAccessMask = VK_ACCESS_HOST_READ_BIT};
  device->vk.CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                                VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0, NULL, 0, NULL);
  return true;
}

bool irc_device_read(irc_device *device, irc_region region, void *data, irc_diag *diag) {
  for (VkDeviceSize done = 0; done < region.size; done += STAGING_SIZE) {
    irc_region piece = {region.buffer, region.offset + done,
                        irc_min(region.size - done, STAGING_SIZE)};
    VkCommandBuffer commands;
    if (!irc_device_begin(device, &commands, diag) ||
        !irc_device_record_read(device, piece, commands, diag) ||
        !irc_device_run_once(device, commands, diag)) {
      return false;
    }
    memcpy((char *)data + done, device->mapped, piece.size);
  }
  return true;
}

bool irc_device_fill(irc_device *device, const irc_region *regions, int count, uint32_t word,
                     irc_diag *diag) {
  VkCommandBuffer commands;
  if (!irc_device_begin(device, &commands, diag)) {
    return false;
  }
  for (const irc_region *region = regions; region < regions + count; region++) {
    VkDeviceSize end = irc_round_up(region->offset + irc_max(1, region->size), REGION_ALIGNMENT);
    device->vk.CmdFillBuffer(commands, region->buffer, region->offset, end - region->offset, word);
  }
  return irc_device_run_once(device, commands, diag);
}
