// The Vulkan executor. Each form of run is recorded once, and is one submission. An entry with
// steps is recorded in parts, which are submitted together up to each value that the host needs.
#include "runtime/base/clock.h"
#include "runtime/base/table.h"
#include "runtime/program/run_sizes.h"
#include "runtime/program/walk.h"
#include "runtime/vulkan/hazards.h"
#include "runtime/vulkan/program.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

// A launch's cost varies by some 10% with where its command buffer happens to lie. Whole runs take
// turns among copies, so that this does not show as a difference between the kinds of run.
enum { MOST_COPIES = 16, MOST_COPIED_LAUNCHES = 1 << 15 };

enum {
  // A loop's rounds are recorded together up to this many launches. Lower: the gaps between command
  // buffers show. Higher: a loop's first run spends longer recording.
  MOST_PART_LAUNCHES = 1024,
  // The host waits after this many parts in any case, as a driver limits a submission's time.
  MOST_PENDING_PARTS = 256,
  // Each set of grids has its own recordings. Past this many for each step, all are forgotten.
  MOST_VARYING_RECORDINGS = 256,
};

typedef struct {
  VkCommandBuffer copies[MOST_COPIES];
  int count, turn;
  VkQueryPool queries; // only for a timed run
} recording;

typedef struct {
  irc_executor base;
  irc_device_program program;
  bool sync_each;
  IRC_VECTOR(recording) recordings;
  irc_table recording_ids;             // by run_form
  uint64_t *ticks;                     // room for a timestamp at each launch
  IRC_VECTOR(VkCommandBuffer) pending; // parts that are yet to be submitted
  const irc_run_sizes *written_sizes;  // those on the device, or NULL
  VkCommandBuffer flush;
  irc_region flush_halves[2];
} vulkan_executor;

typedef struct {
  int64_t entry, kind, first, end;
  int64_t rounds;  // of a part; 0 for all else
  uint64_t groups; // a hash of where they end
  uint64_t grids;  // likewise of those that vary
} run_form;

static bool begin_turn(irc_executor *base, irc_diag *diag) {
  return irc_shared_device_begin_turn(((vulkan_executor *)base)->program.shared, diag);
}

static irc_turns *turns_of(irc_executor *base) {
  return &((vulkan_executor *)base)->program.shared->turns;
}

static irc_region region_of(const irc_executor *base, const irc_binding *binding) {
  return irc_device_program_region(&((const vulkan_executor *)base)->program,
                                   irc_executor_entry_number(base), binding);
}

static bool write_input(irc_executor *base, int index, const void *data, irc_diag *diag) {
  size_t size = irc_port_bytes_in_run(base, &base->entry->inputs.items[index]);
  irc_region region = region_of(base, &(irc_binding){IRC_SPACE_INPUT, index, .size = size});
  if (!begin_turn(base, diag)) {
    return false;
  }
  bool done = irc_device_write(((vulkan_executor *)base)->program.device, &region, &data, 1, diag);
  irc_turn_end(turns_of(base));
  return done;
}

static bool read_binding(irc_executor *base, const irc_binding *binding, void *data,
                         irc_diag *diag) {
  if (!begin_turn(base, diag)) {
    return false;
  }
  bool done = irc_device_read(((vulkan_executor *)base)->program.device, region_of(base, binding),
                              data, diag);
  irc_turn_end(turns_of(base));
  return done;
}

static bool clear_binding(irc_executor *base, const irc_binding *binding, irc_diag *diag) {
  irc_region region = region_of(base, binding);
  if (!begin_turn(base, diag)) {
    return false;
  }
  bool done = irc_device_fill(((vulkan_executor *)base)->program.device, &region, 1, 0, diag);
  irc_turn_end(turns_of(base));
  return done;
}

static bool read_output(irc_executor *base, int index, void *data, irc_diag *diag) {
  size_t size = irc_port_bytes_in_run(base, &base->entry->outputs.items[index]);
  return read_binding(base, &(irc_binding){IRC_SPACE_OUTPUT, index, .size = size}, data, diag);
}

static bool write_states(irc_executor *base, const irc_state_part *parts, int count,
                         irc_diag *diag) {
  if (!begin_turn(base, diag)) {
    return false;
  }
  bool done =
      irc_device_program_write_states(&((vulkan_executor *)base)->program, parts, count, diag);
  irc_turn_end(turns_of(base));
  return done;
}

static bool make_queries(irc_device *device, int count, VkQueryPool *queries, irc_diag *diag) {
  if (device->physical.timestamp_bits == 0) {
    return irc_fail(diag, IRC_UNAVAILABLE,
                    "%s has no timestamps; --sync-each times each launch from the host",
                    device->physical.gpu.name);
  }
  VkQueryPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                .queryCount = (uint32_t)count};
  return irc_vulkan_check(device->vk.CreateQueryPool(device->handle, &info, NULL, queries),
                          "make timestamp queries", diag);
}

static int count_copies(const irc_executor *base, const irc_run *run) {
  int launches = base->entry->launches.count;
  if (base->software || base->sizes != NULL || launches == 0 || base->entry->steps.count > 0 ||
      run->end - run->first < launches) {
    return 1;
  }
  return (int)irc_max(1, irc_min(MOST_COPIES, MOST_COPIED_LAUNCHES / launches));
}

static uint64_t hash_grids(const irc_executor *base, const irc_run *run) {
  uint64_t hash = 0;
  for (int i = run->first; base->sizes != NULL && i < run->end; i++) {
    uint64_t words[4] = {hash};
    for (int axis = 0; axis < 3; axis++) {
      words[axis + 1] = (uint64_t)irc_grid_in_run(base, &base->entry->launches.items[i], axis);
    }
    hash = irc_hash(words, sizeof words);
  }
  return hash;
}

// Sizes change only while nothing is pending: between runs, or after the host has read a value.
static bool write_sizes(vulkan_executor *executor, irc_diag *diag) {
  const irc_executor *base = &executor->base;
  size_t size = base->executable->loaded_sizes.count * sizeof(int64_t);
  if (size == 0 || executor->written_sizes == irc_run_sizes_of(base)) {
    return true;
  }
  irc_region region = region_of(base, &(irc_binding){IRC_SPACE_SIZES, .size = size});
  const void *data = irc_run_sizes_of(base)->loaded;
  bool done = irc_device_write(executor->program.device, &region, &data, 1, diag);
  executor->written_sizes = done ? irc_run_sizes_of(base) : NULL;
  return done;
}

static void follow_sizes(irc_executor *base) {
  ((vulkan_executor *)base)->written_sizes = NULL;
}

static void forget_recordings(vulkan_executor *executor) {
  irc_device *device = executor->program.device;
  irc_device_drain(device);
  for (int i = 0; i < executor->recordings.count; i++) {
    const recording *r = &executor->recordings.items[i];
    device->vk.FreeCommandBuffers(device->handle, device->pool, MOST_COPIES, r->copies);
    device->vk.DestroyQueryPool(device->handle, r->queries, NULL);
  }
  executor->recordings.count = 0;
  irc_table_free(&executor->recording_ids);
  executor->recording_ids = (irc_table){0};
}

// The run has probes if, and only if, it is to write timestamps.
static recording *find_recording(vulkan_executor *executor, const irc_run *run, int rounds,
                                 irc_diag *diag) {
  const irc_probes *probes = run->probes;
  run_form form = {irc_executor_entry_number(&executor->base),
                   run->kind,
                   run->first,
                   run->end,
                   rounds,
                   probes ? irc_hash(probes->group_ends, probes->group_count * sizeof(int)) : 0,
                   hash_grids(&executor->base, run)};
  if (!write_sizes(executor, diag)) {
    return NULL;
  }
  int id = irc_table_find(&executor->recording_ids, &form, sizeof form);
  if (id >= 0) {
    return &executor->recordings.items[id];
  }
  irc_device *device = executor->program.device;
  id = executor->recordings.count;
  IRC_PUSH(executor->recordings, (recording){0});
  recording *fresh = &executor->recordings.items[id];
  int times = (int)irc_max(rounds, 1);
  if (probes != NULL &&
      !make_queries(device, (times * probes->group_count) + 1, &fresh->queries, diag)) {
    return NULL;
  }
  fresh->count = count_copies(&executor->base, run);
  for (int i = 0; i < fresh->count; i++) {
    if (!irc_device_begin(device, &fresh->copies[i], diag)) {
      return NULL;
    }
    irc_device_program_record(&executor->program, &executor->base, run, times, fresh->queries,
                              fresh->copies[i]);
    if (!(rounds > 0 ? irc_device_end_part : irc_device_end)(device, fresh->copies[i], diag)) {
      return NULL;
    }
  }
  irc_table_put(&executor->recording_ids, &form, sizeof form, id);
  return fresh;
}

static bool read_timestamps(vulkan_executor *executor, VkQueryPool queries, irc_probes *probes,
                            int rounds, irc_diag *diag) {
  const irc_device *device = executor->program.device;
  uint64_t *ticks = executor->ticks;
  uint32_t count = (rounds * probes->group_count) + 1, bits = device->physical.timestamp_bits;
  VkResult result = device->vk.GetQueryPoolResults(
      device->handle, queries, 0, count, count * sizeof *ticks, ticks, sizeof *ticks,
      VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
  // The counter wraps at its valid bits.
  uint64_t mask = bits < 64 ? ((uint64_t)1 << bits) - 1 : UINT64_MAX;
  memset(probes->group_ns, 0, (size_t)probes->group_count * sizeof(double));
  for (int i = 0; i < rounds * probes->group_count; i++) {
    probes->group_ns[i % probes->group_count] +=
        (double)((ticks[i + 1] - ticks[i]) & mask) * device->physical.timestamp_ns;
  }
  return irc_vulkan_check(result, "read the timestamps", diag);
}

static bool submit(vulkan_executor *executor, const irc_run *run, irc_diag *diag) {
  recording *found = find_recording(executor, run, 0, diag);
  if (found == NULL) {
    return false;
  }
  found->turn = (found->turn + 1) % found->count;
  return irc_device_run(executor->program.device, found->copies[found->turn], diag) &&
         (run->probes == NULL || read_timestamps(executor, found->queries, run->probes, 1, diag));
}

// Submits and waits for each launch alone, and times the groups with the host's clock.
static bool submit_each(vulkan_executor *executor, const irc_run *run, irc_diag *diag) {
  irc_run single = {.kind = run->kind == IRC_RUN_TIMED ? IRC_RUN_PLAIN : IRC_RUN_EMPTY,
                    .first = run->first};
  for (int group = 0; group < run->probes->group_count; group++) {
    int64_t start = irc_now_ns();
    for (; single.first < run->probes->group_ends[group]; single.first++) {
      single.end = single.first + 1;
      if (!submit(executor, &single, diag)) {
        return false;
      }
    }
    run->probes->group_ns[group] = (double)(irc_now_ns() - start);
  }
  return true;
}

// What ends a submission of parts, and copies the region to the host unless it is empty.
static VkCommandBuffer find_ending(vulkan_executor *executor, irc_region region, irc_diag *diag) {
  uint64_t key[] = {region.address, region.size};
  int id = irc_table_find(&executor->recording_ids, key, sizeof key);
  if (id >= 0) {
    return executor->recordings.items[id].copies[0];
  }
  irc_device *device = executor->program.device;
  id = executor->recordings.count;
  IRC_PUSH(executor->recordings, (recording){.count = 1});
  VkCommandBuffer *commands = executor->recordings.items[id].copies;
  if (!irc_device_begin(device, commands, diag) ||
      (region.size > 0 && !irc_device_record_read(device, region, *commands, diag)) ||
      !irc_device_end(device, *commands, diag)) {
    return VK_NULL_HANDLE;
  }
  irc_table_put(&executor->recording_ids, key, sizeof key, id);
  return *commands;
}

static bool submit_pending(vulkan_executor *executor, irc_region read, irc_diag *diag) {
  VkCommandBuffer ending = find_ending(executor, read, diag);
  IRC_PUSH(executor->pending, ending);
  int count = executor->pending.count;
  executor->pending.count = 0;
  return ending != VK_NULL_HANDLE &&
         irc_device_run_parts(executor->program.device, executor->pending.items, count, diag);
}

// A timed part has one set of queries, which are read before it can run again.
static bool launch_part(void *context, const irc_run *range, int64_t rounds, irc_diag *diag) {
  vulkan_executor *executor = context;
  if (range->probes != NULL && executor->sync_each) {
    return submit_each(executor, range, diag);
  }
  irc_run run = *range;
  run.kind = run.kind == IRC_RUN_DRY ? IRC_RUN_PLAIN : run.kind;
  const recording *found = find_recording(executor, &run, (int)rounds, diag);
  if (found == NULL || range->kind == IRC_RUN_DRY) {
    return found != NULL;
  }
  VkQueryPool queries = found->queries;
  IRC_PUSH(executor->pending, found->copies[0]);
  if (run.probes == NULL && executor->pending.count < MOST_PENDING_PARTS) {
    return true;
  }
  return submit_pending(executor, (irc_region){0}, diag) &&
         (run.probes == NULL || read_timestamps(executor, queries, run.probes, (int)rounds, diag));
}

static bool read_decider(void *context, const irc_binding *binding, void *data, irc_diag *diag) {
  vulkan_executor *executor = context;
  if (!submit_pending(executor, region_of(&executor->base, binding), diag)) {
    return false;
  }
  memcpy(data, executor->program.device->mapped, binding->size);
  return true;
}

static bool run_steps(vulkan_executor *executor, const irc_run *run, irc_diag *diag) {
  bool is_timed = run->kind == IRC_RUN_TIMED || run->kind == IRC_RUN_EMPTY_TIMED;
  irc_walker walker = {executor, launch_part, read_decider,
                       is_timed && executor->sync_each ? 0 : MOST_PART_LAUNCHES};
  executor->pending.count = 0;
  return irc_walk(&executor->base, run, &walker, diag) &&
         (run->kind == IRC_RUN_DRY || submit_pending(executor, (irc_region){0}, diag));
}

static bool run_in_turn(irc_executor *base, const irc_run *asked, irc_diag *diag) {
  vulkan_executor *executor = (vulkan_executor *)base;
  if (base->sizes != NULL &&
      executor->recordings.count / (base->entry->steps.count + 1) > MOST_VARYING_RECORDINGS) {
    forget_recordings(executor);
  }
  if (irc_is_walked(base, asked)) {
    return run_steps(executor, asked, diag);
  }
  irc_run run = *asked;
  if (run.first == 0 && run.end == 0) {
    run.end = base->entry->launches.count;
  }
  if (run.kind == IRC_RUN_TIMED || run.kind == IRC_RUN_EMPTY_TIMED) {
    assert(run.probes->group_count <= base->entry->launches.count);
    return executor->sync_each ? submit_each(executor, &run, diag) : submit(executor, &run, diag);
  }
  run.probes = NULL;
  if (run.kind == IRC_RUN_DRY) {
    // All that the host does for a plain run, short of submitting it.
    run.kind = IRC_RUN_PLAIN;
    return find_recording(executor, &run, 0, diag) != NULL;
  }
  return submit(executor, &run, diag);
}

static bool run_program(irc_executor *base, const irc_run *run, irc_diag *diag) {
  if (!begin_turn(base, diag)) {
    return false;
  }
  bool done = run_in_turn(base, run, diag);
  irc_turn_end(turns_of(base));
  return done;
}

// Copies between two regions that are together larger than any GPU's cache.
static bool flush_in_turn(irc_executor *base, irc_diag *diag) {
  vulkan_executor *executor = (vulkan_executor *)base;
  irc_device *device = executor->program.device;
  if (executor->flush == VK_NULL_HANDLE) {
    VkDeviceSize size = irc_min(128 << 20, device->physical.gpu.memory / 64);
    irc_region *halves = executor->flush_halves;
    irc_device_release(device, halves, 2); // of an attempt that failed
    halves[0] = halves[1] = (irc_region){.size = size};
    VkCommandBuffer commands;
    if (!irc_device_allocate(device, halves, 2, diag) ||
        !irc_device_begin(device, &commands, diag)) {
      return false;
    }
    VkBufferCopy copy = {halves[0].offset, halves[1].offset, size};
    device->vk.CmdCopyBuffer(commands, halves[0].buffer, halves[1].buffer, 1, &copy);
    if (!irc_device_end(device, commands, diag)) {
      return false;
    }
    executor->flush = commands;
  }
  return irc_device_run(device, executor->flush, diag);
}

static bool flush_caches(irc_executor *base, irc_diag *diag) {
  if (!begin_turn(base, diag)) {
    return false;
  }
  bool done = flush_in_turn(base, diag);
  irc_turn_end(turns_of(base));
  return done;
}

static void free_commands(vulkan_executor *executor) {
  irc_device *device = executor->program.device;
  irc_turn_begin(turns_of(&executor->base));
  forget_recordings(executor);
  device->vk.FreeCommandBuffers(device->handle, device->pool, 1, &executor->flush);
  irc_device_release(device, executor->flush_halves, 2);
  irc_turn_end(turns_of(&executor->base));
}

static void destroy(irc_executor *base) {
  vulkan_executor *executor = (vulkan_executor *)base;
  if (executor->program.shared != NULL &&
      !irc_shared_device_is_inherited(executor->program.shared)) {
    free_commands(executor);
  }
  irc_device_program_free(&executor->program);
  irc_run_sizes_close(base);
  irc_table_free(&executor->recording_ids);
  free(executor->recordings.items);
  free(executor->ticks);
  free((void *)executor->pending.items);
  free(executor);
}

static void follow_entry(irc_executor *base) {
  base->overlaps = false;
  for (int i = 1; i < base->entry->launches.count && !base->overlaps; i++) {
    base->overlaps = !irc_needs_barrier(base->entry->launches.items, i - 1, i);
  }
}

irc_executor *irc_vulkan_executor_new(const irc_executable *executable,
                                      const irc_executor_options *options, irc_diag *diag) {
  static const irc_executor_methods methods = {.write_input = write_input,
                                               .read_output = read_output,
                                               .read_binding = read_binding,
                                               .clear_binding = clear_binding,
                                               .write_states = write_states,
                                               .follow_entry = follow_entry,
                                               .follow_sizes = follow_sizes,
                                               .run = run_program,
                                               .flush_caches = flush_caches,
                                               .destroy = destroy};
  vulkan_executor *executor = IRC_NEW(vulkan_executor, 1);
  if (!irc_device_program_load(&executor->program, executable, options, diag)) {
    destroy(&executor->base);
    return NULL;
  }
  const irc_gpu *gpu = &executor->program.device->physical.gpu;
  executor->base = (irc_executor){
      .methods = &methods, .executable = executable, .threads = 1, .software = gpu->software};
  irc_run_sizes_open(&executor->base);
  irc_executor_choose(&executor->base, 0);
  snprintf(executor->base.device, sizeof executor->base.device, "%s", gpu->name);
  executor->sync_each = options->sync_each;
  int64_t most_launches = MOST_PART_LAUNCHES;
  for (int i = 0; i < executable->entries.count; i++) {
    most_launches = irc_max(most_launches, executable->entries.items[i].launches.count);
  }
  executor->ticks = IRC_NEW(uint64_t, most_launches + 1);
  return &executor->base;
}
