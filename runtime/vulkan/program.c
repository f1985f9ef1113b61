// Putting an executable on a Vulkan device, and recording its launches.
#include "runtime/vulkan/program.h"

#include "runtime/vulkan/convention.h"
#include "runtime/vulkan/hazards.h"

#include <string.h>

// A stored program may have been compiled for a larger device.
static bool check_launches(const irc_executable *executable, const irc_gpu *gpu, irc_diag *diag) {
  for (int i = 0; i < executable->launches.count; i++) {
    const irc_launch *launch = &executable->launches.items[i];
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

static int count_addresses(irc_device_program *program) {
  const irc_executable *executable = program->executable;
  program->first_address = IRC_NEW(int, executable->launches.count + 1);
  for (int i = 0; i < executable->launches.count; i++) {
    program->first_address[i + 1] =
        program->first_address[i] + executable->launches.items[i].binding_count;
  }
  return program->first_address[executable->launches.count];
}

static irc_region *table_region(const irc_device_program *program) {
  return &program->regions[program->first_region[IRC_SPACE_ARENA] + 1];
}

// All but the constants.
static int own_region_count(const irc_device_program *program) {
  return program->first_region[IRC_SPACE_CONSTANT];
}

static bool allocate_regions(irc_device_program *program, irc_diag *diag) {
  const irc_executable *executable = program->executable;
  int *first = program->first_region;
  first[IRC_SPACE_OUTPUT] = executable->inputs.count;
  first[IRC_SPACE_ARENA] = first[IRC_SPACE_OUTPUT] + executable->outputs.count;
  first[IRC_SPACE_CONSTANT] = first[IRC_SPACE_ARENA] + 2;
  irc_region *region = program->regions =
      IRC_NEW(irc_region, own_region_count(program) + executable->constants.count);
  for (int i = 0; i < executable->inputs.count; i++) {
    region++->size = irc_type_bytes(&executable->inputs.items[i].type);
  }
  for (int i = 0; i < executable->outputs.count; i++) {
    region++->size = irc_type_bytes(&executable->outputs.items[i].type);
  }
  region->size = executable->arena_size;
  table_region(program)->size = count_addresses(program) * sizeof(VkDeviceAddress);
  return irc_device_allocate(program->device, program->regions, own_region_count(program), diag);
}

irc_region irc_device_program_region(const irc_device_program *program,
                                     const irc_binding *binding) {
  bool in_arena = binding->space == IRC_SPACE_ARENA;
  irc_region region =
      program->regions[program->first_region[binding->space] + (in_arena ? 0 : binding->index)];
  size_t offset = in_arena ? binding->offset : 0;
  return (irc_region){region.buffer, region.offset + offset, binding->size,
                      region.address + offset};
}

static bool write_addresses(irc_device_program *program, irc_diag *diag) {
  const irc_executable *executable = program->executable;
  VkDeviceAddress *address = program->addresses =
      IRC_NEW(VkDeviceAddress, program->first_address[executable->launches.count] + 1);
  bool tabled = false;
  for (int i = 0; i < executable->launches.count; i++) {
    const irc_launch *launch = &executable->launches.items[i];
    tabled = tabled || launch->binding_count > IRC_PUSHED_ADDRESSES;
    for (int j = 0; j < launch->binding_count; j++) {
      *address++ = irc_device_program_region(program, &launch->bindings[j]).address;
    }
  }
  const void *data = program->addresses;
  return !tabled || irc_device_write(program->device, table_region(program), &data, 1, diag);
}

static bool take_weights(irc_device_program *program, bool poison, irc_diag *diag) {
  const irc_executable *executable = program->executable;
  program->has_weights = irc_shared_device_take_weights(
      program->shared, executable->constants.items, executable->constants.count, poison,
      program->regions + own_region_count(program), diag);
  return program->has_weights;
}

static bool fill_memory(irc_device_program *program, bool poison, irc_diag *diag) {
  irc_turn_begin(&program->shared->turns);
  bool filled = allocate_regions(program, diag) && take_weights(program, poison, diag) &&
                (!poison || irc_device_poison(program->device, program->regions,
                                              own_region_count(program), diag)) &&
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
  return check_launches(executable, &device->physical.gpu, diag) &&
         fill_memory(program, options->poison, diag) &&
         irc_pipelines_make(&program->pipelines, device, executable, !options->transient, diag);
}

void irc_device_program_free(irc_device_program *program) {
  if (program->regions != NULL) {
    irc_turn_begin(&program->shared->turns);
    irc_pipelines_free(&program->pipelines, program->device);
    irc_device_release(program->device, program->regions, own_region_count(program));
    if (program->has_weights) {
      irc_shared_device_release_weights(program->shared, program->executable->constants.items,
                                        program->executable->constants.count);
    }
    irc_turn_end(&program->shared->turns);
  }
  irc_context_free(program->context);
  free(program->regions);
  free(program->addresses);
  free(program->first_address);
}

static void record_barrier(const irc_vulkan *vk, VkCommandBuffer commands) {
  VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                             .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                             .dstAccessMask =
                                 VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
  vk->CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                         VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &barrier, 0, NULL, 0, NULL);
}

static void record_launch(const irc_device_program *program, int index, bool rebind, bool empty,
                          VkCommandBuffer commands) {
  const irc_vulkan *vk = &program->device->vk;
  const irc_pipelines *pipelines = &program->pipelines;
  const irc_launch *launch = &program->executable->launches.items[index];
  if (rebind) {
    vk->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                        pipelines->items[empty ? pipelines->count : launch->kernel]);
  }
  VkDeviceAddress pushed[IRC_PUSHED_ADDRESSES];
  int first = program->first_address[index], count = launch->binding_count;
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
  const int64_t one[3] = {1, 1, 1}, *grid = empty ? one : launch->grid;
  vk->CmdDispatch(commands, irc_max(1, grid[0]), irc_max(1, grid[1]), irc_max(1, grid[2]));
}

void irc_device_program_record(const irc_device_program *program, const irc_run *run,
                               VkQueryPool queries, VkCommandBuffer commands) {
  const irc_vulkan *vk = &program->device->vk;
  const irc_launch *launches = program->executable->launches.items;
  bool empty = run->kind == IRC_RUN_EMPTY || run->kind == IRC_RUN_EMPTY_TIMED;
  bool serial = run->kind != IRC_RUN_PLAIN && run->kind != IRC_RUN_EMPTY;
  int group = 0;
  if (queries != VK_NULL_HANDLE) {
    vk->CmdResetQueryPool(commands, queries, 0, run->probes->group_count + 1);
    vk->CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, 0);
  }
  for (int i = run->first, in_flight = i; i < run->end; i++) {
    if (i > run->first && (serial || irc_needs_barrier(launches, in_flight, i))) {
      record_barrier(vk, commands);
      in_flight = i;
    }
    record_launch(program, i, i == run->first || launches[i].kernel != launches[i - 1].kernel,
                  empty, commands);
    if (queries != VK_NULL_HANDLE && group < run->probes->group_count &&
        run->probes->group_ends[group] == i + 1) {
      vk->CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, ++group);
    }
  }
}
