// An executable as it lies on a Vulkan device, and the commands that run it.
#ifndef IRC_RUNTIME_VULKAN_PROGRAM_H
#define IRC_RUNTIME_VULKAN_PROGRAM_H

#include "runtime/vulkan/pipelines.h"
#include "runtime/vulkan/shared_device.h"

typedef struct {
  const irc_executable *executable;
  irc_context *context;
  irc_shared_device *shared;
  irc_device *device; // the shared one's
  bool has_weights;
  irc_pipelines pipelines;
  // The inputs, outputs, arena and address tables, and then the constants, which are shared.
  irc_region *regions;
  int first_region[IRC_SPACE_ARENA + 1];
  VkDeviceAddress *addresses; // of every launch's bindings, end to end
  int *first_address;         // for each launch
} irc_device_program;

// Zero `program` first, and free it whatever the outcome. These two take their own turns.
bool irc_device_program_load(irc_device_program *program, const irc_executable *executable,
                             const irc_executor_options *options, irc_diag *diag);
void irc_device_program_free(irc_device_program *program);

irc_region irc_device_program_region(const irc_device_program *program, const irc_binding *binding);

// Records the launches from run->first up to run->end, which are taken as they stand. A timed run
// writes one more timestamp to `queries` than it has groups.
void irc_device_program_record(const irc_device_program *program, const irc_run *run,
                               VkQueryPool queries, VkCommandBuffer commands);

#endif
