// Putting an executable on a Vulkan device, and recording its launches.
#include "runtime/vulkan/program.h"

#include "runtime/program/run_sizes.h"
#include "runtime/vulkan/convention.h"
#include "runtime/vulkan/hazards.h"

#include <string.h>

// A stored program may have been compiled for a larger device.
static bool check_launches(const irc_executable *executable, const irc_entry *entry,
                           const irc_gpu *gpu, irc_diag *diag) {
  for (int i = 0; i < entry->launches.count; i++) {
    const irc_launch *launch = &entry->launches.items[i];
    bool fits = launch->kernel >= 0 &&
                executable->kernels.items[launch->kernel].shared_memory <= gpu->shared_memory;
    for (int axis = 0; axis < 3; axis++) {
      fits = fits && launch->grid[axis] <= gpu->max_groups[axis];
    }
    if (!fits) {
      return irc_fail(diag, IRC_UNAVAILABLE,
                      "the program was compiled for %s, and %s is past the limits of %s",
                      executable->machine, launch->name, gpu->name);
    }
  }
  return true;
}

// The states' regions come first.
static irc_region *arena_region(const irc_device_program *program) {
  return &program->regions[program->executable->states.count];
}

static irc_region *table_region(const irc_device_program *program) {
  return arena_region(program) + 1;
}

// Numbers every entry's regions and addresses, and returns how many addresses there are.
static int number_entries(irc_device_program *program) {
  const irc_executable *executable = program->executable;
  program->entries = IRC_NEW(irc_device_entry, executable->entries.count);
  program->own_region_count = executable->states.count + 3;
  int addresses = 0;
  for (int e = 0; e < executable->entries.count; e++) {
    const irc_entry *entry = &executable->entries.items[e];
    irc_device_entry *own = &program->entries[e];
    own->first_region[IRC_SPACE_ARENA] = executable->states.count;
    own->first_region[IRC_SPACE_SIZES] = executable->states.count + 2;
    own->first_region[IRC_SPACE_INPUT] = program->own_region_count;
    own->first_region[IRC_SPACE_OUTPUT] = program->own_region_count + entry->inputs.count;
    program->own_region_count += entry->inputs.count + entry->outputs.count;
    own->first_address = IRC_NEW(int, entry->launches.count);
    for (int i = 0; i < entry->launches.count; i++) {
      own->first_address[i] = addresses;
      addresses += entry->launches.items[i].binding_count;
    }
  }
  for (int e = 0; e < executable->entries.count; e++) {
    program->entries[e].first_region[IRC_SPACE_CONSTANT] = program->own_region_count;
  }
  return addresses;
}

// Returns the region after them.
static irc_region *size_regions(irc_region *regions, const irc_port *ports, int count) {
  for (int i = 0; i < count; i++) {
    regions[i].size = irc_type_bytes(&ports[i].type);
  }
  return regions + count;
}

static bool allocate_regions(irc_device_program *program, irc_diag *diag) {
  const irc_executable *executable = program->executable;
  int addresses = number_entries(program);
  program->addresses = IRC_NEW(VkDeviceAddress, addresses + 1);
  program->regions = IRC_NEW(irc_region, program->own_region_count + executable->constants.count);
  size_regions(program->regions, executable->states.items, executable->states.count);
  arena_region(program)->size = executable->arena_size;
  table_region(program)->size = addresses * sizeof(VkDeviceAddress);
  irc_region *next = table_region(program) + 1;
  next++->size = executable->loaded_sizes.count * sizeof(int64_t);
  for (int e = 0; e < executable->entries.count; e++) {
    const irc_entry *entry = &executable->entries.items[e];
    next = size_regions(next, entry->inputs.items, entry->inputs.count);
    next = size_regions(next, entry->outputs.items, entry->outputs.count);
  }
  return irc_device_allocate(program->device, program->regions, program->own_region_count, diag);
}

static irc_region part_of(irc_region region, size_t offset, size_t size) {
  return (irc_region){region.buffer, region.offset + offset, size, region.address + offset};
}

irc_region irc_device_program_region(const irc_device_program *program, int entry,
                                     const irc_binding *binding) {
  bool is_one_region = binding->space == IRC_SPACE_ARENA || binding->space == IRC_SPACE_SIZES;
  int first = program->entries[entry].first_region[binding->space];
  return part_of(program->regions[first + (is_one_region ? 0 : binding->index)],
                 is_one_region || binding->space == IRC_SPACE_STATE ? binding->offset : 0,
                 binding->size);
}

bool irc_device_program_write_states(irc_device_program *program, const irc_state_part *parts,
                                     int count, irc_diag *diag) {
  // Those to copy from the front, and those to clear from the back.
  irc_region *regions = IRC_NEW(irc_region, count);
  const void **data = IRC_NEW(const void *, count);
  int copied = 0;
  for (int i = 0, cleared = 0; i < count; i++) {
    int at = parts[i].data != NULL ? copied++ : count - ++cleared;
    regions[at] = part_of(program->regions[parts[i].state], parts[i].offset, parts[i].size);
    data[at] = parts[i].data;
  }
  bool ok = (copied == 0 || irc_device_write(program->device, regions, data, copied, diag)) &&
            (copied == count ||
             irc_device_fill(program->device, regions + copied, count - copied, 0, diag));
  free(regions);
  free((void *)data);
  return ok;
}

static bool write_addresses(irc_device_program *program, irc_diag *diag) {
  const irc_executable *executable = program->executable;
  VkDeviceAddress *address = program->addresses;
  bool tabled = false;
  for (int e = 0; e < executable->entries.count; e++) {
    const irc_entry *entry = &executable->entries.items[e];
    for (int i = 0; i < entry->launches.count; i++) {
      const irc_launch *launch = &entry->launches.items[i];
      tabled = tabled || launch->binding_count > IRC_PUSHED_ADDRESSES;
      for (int j = 0; j < launch->binding_count; j++) {
        *address++ = irc_device_program_region(program, e, &launch->bindings[j]).address;
      }
    }
  }
  const void *data = program->addresses;
  return !tabled || irc_device_write(program->device, table_region(program), &data, 1, diag);
}

static bool take_weights(irc_device_program *program, bool poison, irc_diag *diag) {
  const irc_executable *executable = program->executable;
  program->has_weights = irc_shared_device_take_weights(
      program->shared, executable->constants.items, executable->constants.count, poison,
      program->regions + program->own_region_count, diag);
  return program->has_weights;
}

static bool fill_memory(irc_device_program *program, bool poison, irc_diag *diag) {
  int states = program->executable->states.count;
  irc_turn_begin(&program->shared->turns);
  bool filled =
      allocate_regions(program, diag) && take_weights(program, poison, diag) &&
      (!poison || irc_device_fill(program->device, program->regions, program->own_region_count,
                                  UINT32_MAX, diag)) &&
      (states == 0 || irc_device_fill(program->device, program->regions, states, 0, diag)) &&
      write_addresses(program, diag);
  irc_turn_end(&program->shared->turns);
  return filled;
}

bool irc_device_program_load(irc_device_program *program, const irc_executable *executable,
                             const irc_executor_options *options, irc_diag *diag) {
  program->executable = executable;
  program->context = irc_context_for(executable, options);
  program->shared = irc_shared_device_of(program->context, executable, diag);
  if (program->shared == NULL) {
    return false;
  }
  irc_device *device = program->device = &program->shared->device;
  bool fits = true;
  for (int i = 0; fits && i < executable->entries.count; i++) {
    fits = check_launches(executable, &executable->entries.items[i], &device->physical.gpu, diag);
  }
  return fits && fill_memory(program, options->poison, diag) &&
         irc_pipelines_make(&program->pipelines, device, executable, !options->transient, diag);
}

void irc_device_program_free(irc_device_program *program) {
  if (program->regions != NULL && !irc_shared_device_is_inherited(program->shared)) {
    irc_turn_begin(&program->shared->turns);
    irc_pipelines_free(&program->pipelines, program->device);
    irc_device_release(program->device, program->regions, program->own_region_count);
    if (program->has_weights) {
      irc_shared_device_release_weights(program->shared, program->executable->constants.items,
                                        program->executable->constants.count);
    }
    irc_turn_end(&program->shared->turns);
  }
  irc_context_free(program->context);
  free(program->regions);
  free(program->addresses);
  for (int e = 0; program->entries != NULL && e < program->executable->entries.count; e++) {
    free(program->entries[e].first_address);
  }
  free(program->entries);
}

static void record_barrier(const irc_vulkan *vk, VkCommandBuffer commands) {
  VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                             .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                             .dstAccessMask =
                                 VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
  vk->CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                         VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &barrier, 0, NULL, 0, NULL);
}

static void record_launch(const irc_device_program *program, const irc_executor *executor,
                          int index, bool rebind, bool empty, VkCommandBuffer commands) {
  int entry = irc_executor_entry_number(executor);
  const irc_vulkan *vk = &program->device->vk;
  const irc_pipelines *pipelines = &program->pipelines;
  const irc_launch *launch = &executor->entry->launches.items[index];
  if (rebind) {
    vk->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                        pipelines->items[empty ? pipelines->count : launch->kernel]);
  }
  VkDeviceAddress pushed[IRC_PUSHED_ADDRESSES];
  int first = program->entries[entry].first_address[index], count = launch->binding_count;
  if (count > IRC_PUSHED_ADDRESSES) {
    pushed[0] = table_region(program)->address + first * sizeof *pushed;
    count = 1;
  } else {
    memcpy(pushed, &program->addresses[first], count * sizeof *pushed);
  }
  if (count > 0) {
    vk->CmdPushConstants(commands, pipelines->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                         count * sizeof *pushed, pushed);
  }
  uint32_t grid[3];
  for (int axis = 0; axis < 3; axis++) {
    grid[axis] = empty ? 1 : (uint32_t)irc_max(1, irc_grid_in_run(executor, launch, axis));
  }
  vk->CmdDispatch(commands, grid[0], grid[1], grid[2]);
}

// `query` is the last one written.
static void record_round(const irc_device_program *program, const irc_executor *executor,
                         const irc_run *run, VkQueryPool queries, int query,
                         VkCommandBuffer commands) {
  const irc_vulkan *vk = &program->device->vk;
  const irc_launch *launches = executor->entry->launches.items;
  bool empty = run->kind == IRC_RUN_EMPTY || run->kind == IRC_RUN_EMPTY_TIMED ||
               run->kind == IRC_RUN_EMPTY_SERIAL;
  bool serial = run->kind != IRC_RUN_PLAIN && run->kind != IRC_RUN_EMPTY;
  int group = 0;
  const irc_launch *last = NULL;
  for (int i = run->first, in_flight = i; i < run->end; i++) {
    if (irc_launch_runs(executor, &launches[i])) {
      if (last == NULL) {
        in_flight = i;
      } else if (serial || irc_needs_barrier(launches, in_flight, i)) {
        record_barrier(vk, commands);
        in_flight = i;
      }
      record_launch(program, executor, i, last == NULL || launches[i].kernel != last->kernel, empty,
                    commands);
      last = &launches[i];
    }
    if (queries != VK_NULL_HANDLE && group < run->probes->group_count &&
        run->probes->group_ends[group] == i + 1) {
      vk->CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries,
                            query + ++group);
    }
  }
}

void irc_device_program_record(const irc_device_program *program, const irc_executor *executor,
                               const irc_run *run, int rounds, VkQueryPool queries,
                               VkCommandBuffer commands) {
  const irc_vulkan *vk = &program->device->vk;
  int groups = queries != VK_NULL_HANDLE ? run->probes->group_count : 0;
  if (queries != VK_NULL_HANDLE) {
    vk->CmdResetQueryPool(commands, queries, 0, (rounds * groups) + 1);
    vk->CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, 0);
  }
  for (int round = 0; round < rounds; round++) {
    if (round > 0) {
      record_barrier(vk, commands);
    }
    record_round(program, executor, run, queries, round * groups, commands);
  }
}
