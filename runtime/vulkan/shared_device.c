// Vulkan's part of a context.
#include "runtime/vulkan/shared_device.h"

#include "runtime/base/fork.h"
#include "runtime/vulkan/requirements.h"

#include <search.h>

typedef struct {
  irc_bytes host; // equal weights have one place there: see runtime/program/weights.h
  irc_region region;
  int users;
} device_weight;

bool irc_shared_device_is_inherited(const irc_shared_device *shared) {
  return shared->generation != irc_fork_generation();
}

static bool check_process(const irc_shared_device *shared, irc_diag *diag) {
  return !irc_shared_device_is_inherited(shared) ||
         irc_fail(diag, IRC_UNAVAILABLE,
                  "the Vulkan device was opened before a fork, and only the parent can use it; "
                  "make the context and the instance in the child");
}

bool irc_shared_device_begin_turn(irc_shared_device *shared, irc_diag *diag) {
  if (!check_process(shared, diag)) {
    return false;
  }
  irc_turn_begin(&shared->turns);
  return true;
}

static void close_device(void *part) {
  irc_shared_device *shared = part;
  if (!irc_shared_device_is_inherited(shared)) {
    irc_device_close(&shared->device);
  }
  free(shared);
}

// Features are chosen once, so a device that others will use gets all that it has.
static void *open_device(const irc_context *context, const irc_executable *first, irc_diag *diag) {
  irc_shared_device *shared = IRC_NEW(irc_shared_device, 1);
  *shared =
      (irc_shared_device){.turns = IRC_TURNS_INITIALIZER, .generation = irc_fork_generation()};
  irc_device *device = &shared->device;
  const irc_gpu *gpu = &device->physical.gpu;
  unsigned features = 0;
  if (irc_vulkan_open(&device->vk, diag) &&
      irc_vulkan_choose(&device->vk, context->device, &device->physical, diag) &&
      irc_requirements_check(first, gpu, &features, diag) &&
      irc_device_open(device, context->is_private ? features : gpu->features, diag)) {
    return shared;
  }
  close_device(shared);
  return NULL;
}

irc_shared_device *irc_shared_device_of(irc_context *context, const irc_executable *executable,
                                        irc_diag *diag) {
  static const irc_context_part_kind kind = {open_device, close_device};
  irc_shared_device *shared = irc_context_part(context, &kind, executable, diag);
  unsigned features = 0;
  return shared != NULL && check_process(shared, diag) &&
                 irc_requirements_check(executable, &shared->device.physical.gpu, &features, diag)
             ? shared
             : NULL;
}

static int by_place(const void *left, const void *right) {
  const irc_bytes *a = &((const device_weight *)left)->host;
  const irc_bytes *b = &((const device_weight *)right)->host;
  if (a->data != b->data) {
    return (uintptr_t)a->data < (uintptr_t)b->data ? -1 : 1;
  }
  return (a->size > b->size) - (a->size < b->size);
}

// NULL if the device lacks it.
static device_weight *find_weight(const irc_shared_device *shared, irc_bytes host) {
  device_weight *const *node =
      (device_weight *const *)tfind(&(device_weight){host}, &shared->weights, by_place);
  return node != NULL ? *node : NULL;
}

static bool upload(irc_device *device, device_weight *const *weights, int count, bool poison,
                   irc_diag *diag) {
  irc_region *regions = IRC_NEW(irc_region, count);
  const void **data = IRC_NEW(const void *, count);
  for (int i = 0; i < count; i++) {
    regions[i].size = weights[i]->host.size;
    data[i] = weights[i]->host.data;
  }
  bool written = irc_device_allocate(device, regions, count, diag) &&
                 (!poison || irc_device_fill(device, regions, count, UINT32_MAX, diag)) &&
                 irc_device_write(device, regions, data, count, diag);
  for (int i = 0; i < count; i++) {
    weights[i]->region = regions[i];
  }
  free((void *)data);
  free(regions);
  return written;
}

void irc_shared_device_release_weights(irc_shared_device *shared, const irc_bytes *constants,
                                       int count) {
  for (int i = 0; i < count; i++) {
    device_weight *weight = find_weight(shared, constants[i]);
    if (--weight->users == 0) {
      tdelete(weight, &shared->weights, by_place);
      irc_device_release(&shared->device, &weight->region, 1);
      free(weight);
    }
  }
}

bool irc_shared_device_take_weights(irc_shared_device *shared, const irc_bytes *constants,
                                    int count, bool poison, irc_region *regions, irc_diag *diag) {
  IRC_VECTOR(device_weight *) fresh = {0};
  for (int i = 0; i < count; i++) {
    device_weight *weight = find_weight(shared, constants[i]);
    if (weight == NULL) {
      weight = IRC_NEW(device_weight, 1);
      weight->host = constants[i];
      if (tsearch(weight, &shared->weights, by_place) == NULL) {
        abort(); // as for any small allocation
      }
      IRC_PUSH(fresh, weight);
    }
    weight->users++;
  }
  bool taken = fresh.count == 0 || upload(&shared->device, fresh.items, fresh.count, poison, diag);
  free((void *)fresh.items);
  for (int i = 0; taken && i < count; i++) {
    regions[i] = find_weight(shared, constants[i])->region;
  }
  if (!taken) {
    irc_shared_device_release_weights(shared, constants, count);
  }
  return taken;
}
