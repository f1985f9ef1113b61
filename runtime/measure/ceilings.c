// Measuring the machine's limits. Each is the best of many short runs: noise only slows a run.
#include "runtime/measure/ceilings.h"

#include "runtime/base/clock.h"
#include "runtime/base/host.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
  MOST_TRIALS = 64,
  ROUNDS = 5,
  // Work for one task, which takes a fraction of a millisecond on a fast core.
  CPU_FMA_PASSES = 500,
  CPU_TASK_BYTES = 16 << 20,
  SMALLEST_MEMORY = 64 << 20,
  LARGEST_MEMORY = 1 << 30,
  // A last cache that does not evict in order still serves a fifth of four times its size.
  MEMORY_PER_CACHE = 16,
  // A GPU's launch needs this many workgroups and passes to outlast its start and end.
  GPU_FMA_GROUPS = 16384,
  GPU_FMA_PASSES = 32,
  GPU_GROUP_ELEMENTS = 4096,
  GPU_MEMORY = 512 << 20,
};
// A footprint fits in a GPU's cache if it is this much faster than memory.
#define CACHE_GAIN 1.2

// One launch of a ceiling kernel.
typedef struct {
  irc_ceiling_kernel kernel;
  int64_t tasks, count, passes;
  double footprint;  // bytes
  double *best;      // the highest rate of the trials that share it
  double *best_read; // likewise of its reads alone, or NULL
} trial;

typedef struct {
  trial trials[MOST_TRIALS];
  int count;
  double starved_threads; // out: how many were waiting for a CPU, on average
} trial_list;

static const struct {
  const char *name;
  double operations;    // in a pass
  double read, written; // bytes for each element
} kernel_work[IRC_CEILING_KERNELS] = {
    [IRC_CEILING_FMA] = {"ceiling_fma", 2.0 * IRC_CEILING_FMAS},
    [IRC_CEILING_READ] = {"ceiling_read", 0, 4, 0},
    [IRC_CEILING_UPDATE] = {"ceiling_update", 0, 8, 4},
    [IRC_CEILING_COPY] = {"ceiling_copy", 0, 4, 4},
    [IRC_CEILING_MATRIX] = {"ceiling_matrix", 2.0 * IRC_CEILING_MATRIX_FMAS},
    [IRC_CEILING_BF16] = {"ceiling_bf16", 4.0 * IRC_CEILING_FMAS},
    [IRC_CEILING_INT16] = {"ceiling_int16", 4.0 * IRC_CEILING_FMAS},
    [IRC_CEILING_INT8] = {"ceiling_int8", 8.0 * IRC_CEILING_FMAS},
};

const char *irc_ceiling_name(irc_ceiling_kernel kernel) {
  return kernel_work[kernel].name;
}

// Its position among the executable's kernels, or -1.
static int find_kernel(const irc_executable *kernels, irc_ceiling_kernel kernel) {
  int position = kernels->kernels.count - 1;
  while (position >= 0 &&
         strcmp(kernels->kernels.items[position].name, irc_ceiling_name(kernel)) != 0) {
    position--;
  }
  return position;
}

static void record_rate(const trial *t, double ns) {
  double passes_per_s = 1e9 * (double)t->passes * (double)t->tasks / fmax(ns, 1);
  double read = kernel_work[t->kernel].read * (double)t->count;
  double written = kernel_work[t->kernel].written * (double)t->count;
  *t->best = fmax(*t->best, passes_per_s * (kernel_work[t->kernel].operations + read + written));
  if (t->best_read != NULL) {
    *t->best_read = fmax(*t->best_read, passes_per_s * read);
  }
}

static void add_compute_trial(trial_list *list, irc_ceiling_kernel kernel, int64_t tasks,
                              int64_t passes, double *best) {
  trial *t = &list->trials[list->count++];
  *t = (trial){kernel, tasks, IRC_CEILING_BLOCK, passes};
  t->best = best;
}

// One trial for f32, and one for each kind of dot that there is a kernel for.
static void add_vector_trials(trial_list *list, const irc_executable *kernels, int64_t tasks,
                              int64_t passes, irc_limits *limits) {
  add_compute_trial(list, IRC_CEILING_FMA, tasks, passes, &limits->flops_per_s);
  for (int kernel = IRC_CEILING_BF16; kernel < IRC_CEILING_KERNELS; kernel++) {
    if (find_kernel(kernels, kernel) >= 0) {
      add_compute_trial(list, kernel, tasks, passes,
                        &limits->narrow_per_s[kernel - IRC_CEILING_MATRIX]);
    }
  }
}

// One trial for each way of moving data. A task makes passes until it has moved `task_bytes`.
static void add_memory_trials(trial_list *list, int64_t footprint, int64_t tasks,
                              int64_t task_bytes, irc_level *level) {
  for (int kernel = IRC_CEILING_READ; kernel <= IRC_CEILING_COPY; kernel++) {
    int64_t arrays = kernel == IRC_CEILING_READ ? 1 : 2;
    int64_t elements = footprint / arrays / (int64_t)sizeof(float);
    int64_t shares = tasks ? tasks : elements / GPU_GROUP_ELEMENTS;
    int64_t count = irc_max(elements / shares / IRC_CEILING_BLOCK, 1) * IRC_CEILING_BLOCK;
    // The CPU's copy always goes to memory, and would take long to say so about a cache.
    int64_t passes = kernel == IRC_CEILING_COPY ? 1 : task_bytes / (count * 4 * arrays);
    trial *t = &list->trials[list->count++];
    *t = (trial){kernel, shares, count, irc_max(passes, 1), (double)footprint};
    t->best = &level->bytes_per_s;
    t->best_read = &level->read_bytes_per_s;
  }
}

static irc_level *add_level(irc_limits *limits, const char *name, double capacity) {
  irc_level *level = &limits->levels[limits->level_count++];
  snprintf(level->name, sizeof level->name, "%s", name);
  level->capacity = capacity;
  return level;
}

static void plan_cpu(trial_list *list, const irc_executable *kernels, int threads,
                     irc_limits *limits) {
  add_vector_trials(list, kernels, threads, CPU_FMA_PASSES, limits);
  irc_host_caches caches = irc_host_caches_read();
  int64_t nearer = 0;
  for (int i = 0; i < IRC_COUNT(caches.level) && caches.level[i].bytes > 0; i++) {
    int64_t capacity = irc_host_cache_capacity(&caches.level[i], threads);
    irc_level *level = add_level(limits, (const char[]){'L', (char)('1' + i), 0}, (double)capacity);
    // Well inside this level, and several times the last, which then holds little of it.
    int64_t footprint = nearer ? irc_min(capacity / 2, 4 * nearer) : capacity / 2;
    add_memory_trials(list, footprint, threads, CPU_TASK_BYTES, level);
    nearer = capacity;
  }
  int64_t footprint = irc_min(irc_max(MEMORY_PER_CACHE * nearer, SMALLEST_MEMORY), LARGEST_MEMORY);
  add_memory_trials(list, irc_min(footprint, (int64_t)irc_available_memory() / 4), threads, 0,
                    add_level(limits, "memory", 0));
}

static size_t array_bytes(const trial *t) {
  return (size_t)(t->tasks * t->count) * sizeof(float);
}

// The launches, with the kernels' code. It borrows from `kernels` and `arena`.
static irc_executable link_trials(const irc_executable *kernels, const trial_list *list,
                                  irc_arena *arena) {
  irc_executable program = *kernels;
  program.constants.items = IRC_ARENA_NEW(arena, irc_bytes, list->count);
  irc_entry *entry = program.entries.items = IRC_ARENA_NEW(arena, irc_entry, 1);
  entry->launches.items = IRC_ARENA_NEW(arena, irc_launch, list->count);
  program.constants.count = entry->launches.count = list->count;
  for (int i = 0; i < list->count; i++) {
    const trial *t = &list->trials[i];
    int32_t sizes[] = {(int32_t)t->count, (int32_t)t->passes};
    program.constants.items[i] =
        (irc_bytes){irc_arena_copy(arena, sizes, sizeof sizes), sizeof sizes};
    // Summing never really writes y. Half a page between the arrays
    // keeps loads from being mistaken for recent stores.
    size_t size = array_bytes(t);
    size_t y_offset = t->kernel == IRC_CEILING_READ ? 0 : size + 2048;
    irc_binding bindings[] = {{IRC_SPACE_CONSTANT, i, 0, sizeof sizes, false, IRC_I32},
                              {IRC_SPACE_ARENA, 0, 0, size},
                              {IRC_SPACE_ARENA, 0, y_offset, size, true}};
    program.arena_size = (size_t)irc_max((int64_t)program.arena_size, (int64_t)(y_offset + size));
    entry->launches.items[i] = (irc_launch){
        .kernel = find_kernel(kernels, t->kernel),
        .grid = {t->tasks, 1, 1},
        .bindings = irc_arena_copy(arena, bindings, sizeof bindings),
        .binding_count = IRC_COUNT(bindings),
        .name = irc_ceiling_name(t->kernel),
    };
  }
  return program;
}

static bool time_launch(irc_executor *executor, irc_run_kind kind, int launch, int runs,
                        double *shortest_ns, irc_diag *diag) {
  int end = launch + 1;
  double ns = 0;
  irc_probes probes = {&end, 1, &ns};
  for (int i = 0; i < runs; i++) {
    if (!executor->methods->run(executor, &(irc_run){kind, &probes, launch, end}, diag)) {
      return false;
    }
    *shortest_ns = fmin(*shortest_ns, ns);
  }
  return true;
}

// The trials take turns, so that each gets several chances of a quiet moment.
static bool time_trials(irc_executor *executor, trial_list *list, const irc_progress *progress,
                        irc_diag *diag) {
  double shortest[MOST_TRIALS][2];
  for (int i = 0; i < list->count; i++) {
    shortest[i][0] = shortest[i][1] = INFINITY;
  }
  int64_t start_ns = irc_now_ns();
  int64_t starved_ns = irc_host_starved_ns();
  for (int turn = 0; turn < ROUNDS * list->count; turn++) {
    if (!irc_progress_go_on(progress, "measuring the machine", (double)turn / ROUNDS / list->count,
                            diag)) {
      return false;
    }
    int i = turn % list->count;
    // The first run of a turn fills the cache.
    int runs = shortest[i][0] > 2e6 && list->trials[i].footprint >= SMALLEST_MEMORY ? 1 : 4;
    if (!time_launch(executor, IRC_RUN_TIMED, i, runs, &shortest[i][0], diag) ||
        !time_launch(executor, IRC_RUN_EMPTY_TIMED, i, 2, &shortest[i][1], diag)) {
      return false;
    }
  }
  list->starved_threads =
      (double)(irc_host_starved_ns() - starved_ns) / (double)(irc_now_ns() - start_ns);
  for (int i = 0; i < list->count; i++) {
    record_rate(&list->trials[i], fmax(shortest[i][0] - shortest[i][1], shortest[i][0] / 2));
  }
  return true;
}

static bool run_trials(const irc_executable *kernels, trial_list *list, int threads,
                       const irc_ceiling_source *source, irc_diag *diag) {
  irc_arena arena = {0};
  irc_executable program = link_trials(kernels, list, &arena);
  // Memory that was never written is one shared page of zeros, which would stay in the cache.
  irc_executor_options options = {
      .threads = threads, .device = source->device, .poison = true, .transient = source->no_cache};
  irc_executor *executor = irc_executor_new(&program, &options, diag);
  bool fine = executor != NULL && time_trials(executor, list, &source->progress, diag);
  if (executor != NULL) {
    executor->methods->destroy(executor);
  }
  irc_arena_free(&arena);
  return fine;
}

// Vulkan does not tell the size of a cache, so it is found from where the bandwidth falls.
static bool measure_gpu(const irc_executable *kernels, bool software,
                        const irc_ceiling_source *source, irc_limits *limits, irc_diag *diag) {
  enum { SIZES = 6, SMALLEST = 2 << 20 };
  int slower = software ? 64 : 1;
  trial_list list = {0};
  add_vector_trials(&list, kernels, GPU_FMA_GROUPS / slower, software ? 1 : GPU_FMA_PASSES, limits);
  if (find_kernel(kernels, IRC_CEILING_MATRIX) >= 0 && !software) {
    add_compute_trial(&list, IRC_CEILING_MATRIX, GPU_FMA_GROUPS / 2, GPU_FMA_PASSES,
                      &limits->narrow_per_s[irc_narrow_kind(IRC_F16)]);
  }
  irc_level memory = {"memory"};
  irc_level rates[SIZES] = {0};
  add_memory_trials(&list, GPU_MEMORY / slower, 0, 0, &memory);
  for (int i = 0; i < SIZES && !software; i++) {
    add_memory_trials(&list, (int64_t)SMALLEST << i, 0, 0, &rates[i]);
  }
  if (!run_trials(kernels, &list, 0, source, diag)) {
    return false;
  }
  for (int i = 0; i < SIZES; i++) {
    if (rates[i].bytes_per_s > CACHE_GAIN * memory.bytes_per_s) {
      irc_level *cache = limits->level_count ? limits->levels : add_level(limits, "cache", 0);
      cache->capacity = (double)((int64_t)SMALLEST << (i + 1));
      cache->bytes_per_s = fmax(cache->bytes_per_s, rates[i].bytes_per_s);
      cache->read_bytes_per_s = fmax(cache->read_bytes_per_s, rates[i].read_bytes_per_s);
    }
  }
  limits->levels[limits->level_count++] = memory;
  return true;
}

bool irc_ceilings_measure(const irc_executable *kernels, const irc_report *report,
                          const irc_ceiling_source *source, irc_ceilings *ceilings,
                          irc_diag *diag) {
  *ceilings = (irc_ceilings){0};
  bool complete = kernels->target == report->target;
  for (int kernel = 0; kernel < IRC_CEILING_MATRIX; kernel++) {
    complete &= find_kernel(kernels, kernel) >= 0;
  }
  if (!complete) {
    return irc_fail(diag, IRC_BAD_INPUT, "the model lacks the kernels that measure the machine");
  }
  if (report->target == IRC_TARGET_VULKAN) {
    return measure_gpu(kernels, report->software, source, &ceilings->machine, diag);
  }
  // Threads beyond the CPUs add nothing to what the machine can do.
  int threads = (int)irc_min(report->threads, irc_default_threads());
  trial_list list = {0};
  plan_cpu(&list, kernels, 1, &ceilings->one_thread);
  if (threads > 1) {
    plan_cpu(&list, kernels, threads, &ceilings->machine);
  }
  bool fine = run_trials(kernels, &list, threads, source, diag);
  ceilings->disturbed = list.starved_threads > IRC_BUSY_MACHINE * threads;
  if (threads == 1) {
    ceilings->machine = ceilings->one_thread;
  }
  return fine;
}
