// An executable as it lies on a Vulkan device, and the commands that run it.
#ifndef IRC_RUNTIME_VULKAN_PROGRAM_H
#define IRC_RUNTIME_VULKAN_PROGRAM_H

#include "runtime/vulkan/pipelines.h"
#include "runtime/vulkan/shared_device.h"

typedef struct {
  int first_region[IRC_SPACE_SIZES + 1]; // of each space, as the entry's bindings see it
  int *first_address;                    // for each launch
} irc_device_entry;

typedef struct {
  const irc_executable *executable;
  irc_context *context;
  irc_shared_device *shared;
  irc_device *device; // the shared one's
  bool has_weights;
  irc_pipelines pipelines;
  // The states, the arena, the address tables, the sizes and each entry's inputs and outputs; and
  // then the constants, which are shared.
  irc_region *regions;
  int own_region_count;       // all but the constants
  VkDeviceAddress *addresses; // of every launch's bindings, end to end
  irc_device_entry *entries;
} irc_device_program;

// Zero `program` first, and free it whatever the outcome. These two take their own turns.
bool irc_device_program_load(irc_device_program *program, const irc_executable *executable,
                             const irc_executor_options *options, irc_diag *diag);
void irc_device_program_free(irc_device_program *program);

irc_region irc_device_program_region(const irc_device_program *program, int entry,
                                     const irc_binding *binding);

// Call it in a turn.
bool irc_device_program_write_states(irc_device_program *program, const irc_state_part *parts,
                                     int count, irc_diag *diag);

// Records the chosen entry's launches from run->first up to run->end, which are taken as they
// stand, this many times over. A timed run writes a timestamp to `queries` first, and one after
// each group.
void irc_device_program_record(const irc_device_program *program, const irc_executor *executor,
                               const irc_run *run, int rounds, VkQueryPool queries,
                               VkCommandBuffer commands);

#endif
