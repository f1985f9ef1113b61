// Running an executable on the CPU. The launches' pointers are resolved in advance, and the pool
// walks them; or the calling thread does, if it is the only one.
#include "runtime/program/executor.h"

#include "runtime/base/clock.h"
#include "runtime/base/host.h"
#include "runtime/cpu/features.h"
#include "runtime/cpu/loader.h"
#include "runtime/cpu/processor.h"
#include "runtime/cpu/resources.h"
#include "runtime/program/run_sizes.h"
#include "runtime/program/walk.h"

#include <string.h>

typedef struct {
  char *own, *current;
  size_t size; // in this run
} port_memory;

typedef struct {
  irc_pool_job *jobs; // one for each launch
  void **pointers;    // the jobs' buffers, end to end
  bool resolved;      // the pointers are up to date, if the arena is still `arena`
  const char *arena;
  port_memory *inputs, *outputs;
} cpu_entry;

typedef struct {
  irc_executor base;
  irc_context *context;
  irc_cpu_resources *resources;
  irc_loaded_code code;
  irc_pool *pool;             // NULL when every launch runs on the calling thread
  cpu_entry *entries, *entry; // all of them, and the chosen one
  void **states;
  char *arena, *scratch; // its own, or else those that it last borrowed
  bool owns_workspace;
  size_t scratch_stride, scratch_size;
  irc_store store;
} cpu_executor;

// Its third buffer is its launch, and its fourth the executor. It stops a reading and a half of the
// clock early: one reading's time lies outside the interval that is read, and the last reading is
// late by half of one.
static void delay_kernel(void *const *buffers, int64_t task, void *scratch) {
  (void)scratch;
  enum { LONGEST_READING_NS = 100 }; // one that took longer was interrupted
  int64_t start_ns = irc_now_ns();
  int64_t now_ns = irc_now_ns();
  int64_t reading_ns = irc_min(now_ns - start_ns, LONGEST_READING_NS);
  const irc_launch *launch = buffers[2];
  if (task == 0) {
    memmove(buffers[1], buffers[0], irc_binding_in_run(buffers[3], launch, 1).size);
  }
  while ((double)(now_ns - start_ns) + (1.5 * (double)reading_ns) < launch->delay_us * 1e3) {
    int64_t before_ns = now_ns;
    now_ns = irc_now_ns();
    reading_ns = irc_min(reading_ns, now_ns - before_ns);
  }
}

static char *address_of(const cpu_executor *cpu, const irc_binding *binding) {
  switch (binding->space) {
  case IRC_SPACE_INPUT:
    return cpu->entry->inputs[binding->index].current;
  case IRC_SPACE_OUTPUT:
    return cpu->entry->outputs[binding->index].current;
  case IRC_SPACE_CONSTANT:
    return (char *)cpu->base.executable->constants.items[binding->index].data;
  case IRC_SPACE_STATE:
    return (char *)cpu->states[binding->index] + binding->offset;
  case IRC_SPACE_SIZES:
    return (char *)irc_run_sizes_of(&cpu->base)->loaded + binding->offset;
  case IRC_SPACE_ARENA:
    break;
  }
  return cpu->arena + binding->offset;
}

static void resolve(cpu_executor *cpu) {
  const irc_executable *executable = cpu->base.executable;
  void **next = cpu->entry->pointers;
  for (int i = 0; i < cpu->base.entry->launches.count; i++) {
    irc_launch *launch = &cpu->base.entry->launches.items[i];
    irc_pool_job *job = &cpu->entry->jobs[i];
    *job = (irc_pool_job){delay_kernel, next, irc_grid_in_run(&cpu->base, launch, 0)};
    for (int j = 0; j < launch->binding_count; j++) {
      *next++ = address_of(cpu, &launch->bindings[j]);
    }
    if (launch->kernel == IRC_KERNEL_DELAY) {
      *next++ = launch;
      *next++ = cpu;
    } else {
      job->kernel = irc_code_entry(&cpu->code, &executable->kernels.items[launch->kernel]);
    }
  }
  cpu->entry->resolved = true;
  cpu->entry->arena = cpu->arena;
}

// With no pool, every kind of run that launches anything goes through this one loop.
__attribute__((noinline)) static void walk(cpu_executor *cpu, int first, int end, bool empty,
                                           bool backwards) {
  char *scratch = cpu->scratch;
  for (const irc_pool_job *job = cpu->entry->jobs + first, *last = cpu->entry->jobs + end;
       job < last; job++) {
    if (__builtin_expect(job->tasks == 1, 1) || (empty && job->tasks > 0)) {
      (empty ? irc_empty_kernel : job->kernel)(job->buffers, 0, scratch);
      continue;
    }
    for (int64_t task = 0; task < job->tasks; task++) {
      job->kernel(job->buffers, backwards ? job->tasks - 1 - task : task, scratch);
    }
  }
}

static void walk_dry(const cpu_executor *cpu, int first, int end) {
  for (const irc_pool_job *job = cpu->entry->jobs + first; job < cpu->entry->jobs + end; job++) {
    __asm__ volatile("" : : "r"(job->kernel), "r"(job->buffers), "r"(job->tasks));
  }
}

static void walk_timed(cpu_executor *cpu, const irc_run *request, bool empty) {
  const irc_probes *probes = request->probes;
  int first = request->first;
  int64_t before = irc_now_ns();
  for (int i = 0; i < probes->group_count; i++) {
    walk(cpu, first, probes->group_ends[i], empty, request->backwards);
    int64_t after = irc_now_ns();
    probes->group_ns[i] = (double)(after - before);
    before = after;
    first = probes->group_ends[i];
  }
}

__attribute__((always_inline)) static inline void run_range(cpu_executor *cpu,
                                                            const irc_run *request, int end) {
  bool empty = request->kind == IRC_RUN_EMPTY || request->kind == IRC_RUN_EMPTY_TIMED;
  bool timed = request->kind == IRC_RUN_TIMED || request->kind == IRC_RUN_EMPTY_TIMED;
  if (request->kind == IRC_RUN_DRY) {
    walk_dry(cpu, request->first, end);
  } else if (cpu->pool != NULL) {
    irc_pool_run(cpu->pool, &(irc_pool_walk){cpu->entry->jobs, request->first, end, empty,
                                             timed ? request->probes : NULL, request->backwards});
  } else if (timed) {
    walk_timed(cpu, request, empty);
  } else {
    walk(cpu, request->first, end, empty, request->backwards);
  }
}

static bool launch_range(void *cpu, const irc_run *range, int64_t rounds, irc_diag *diag) {
  (void)rounds;
  (void)diag;
  run_range(cpu, range, range->end);
  return true;
}

static bool read_decider(void *cpu, const irc_binding *binding, void *data, irc_diag *diag) {
  (void)diag;
  memcpy(data, address_of(cpu, binding), binding->size);
  return true;
}

__attribute__((always_inline)) static inline bool
run_launches(cpu_executor *cpu, const irc_run *request, int end, irc_diag *diag) {
  if (!cpu->entry->resolved || cpu->entry->arena != cpu->arena) {
    resolve(cpu);
  }
  irc_float_mode callers_mode = irc_float_mode_get();
  irc_float_mode_set(IRC_KERNEL_FLOAT_MODE);
  bool done = true;
  if (irc_is_walked(&cpu->base, request)) {
    done = irc_walk(&cpu->base, request, &(irc_walker){cpu, launch_range, read_decider}, diag);
  } else {
    run_range(cpu, request, end);
  }
  irc_float_mode_set(callers_mode);
  return done;
}

static char *allocate(cpu_executor *cpu, size_t size, bool poison, irc_diag *diag) {
  char *memory = irc_failed(diag) ? NULL : irc_store_allocate(&cpu->store, size, diag);
  // All ones is a NaN in every float type.
  return memory != NULL && poison ? memset(memory, 0xff, size) : memory;
}

// For whatever needs the arena to last beyond one run, and for an executor that shares nothing.
static bool own_workspace(cpu_executor *cpu, bool poison, irc_diag *diag) {
  if (!cpu->owns_workspace) {
    cpu->arena = allocate(cpu, cpu->base.executable->arena_size, poison, diag);
    cpu->scratch = allocate(cpu, cpu->scratch_size, poison, diag);
    cpu->owns_workspace = !irc_failed(diag);
  }
  return cpu->owns_workspace;
}

static bool borrow_workspace(cpu_executor *cpu, irc_workspace *workspace, irc_diag *diag) {
  if (!irc_workspace_borrow(cpu->resources, cpu->base.executable->arena_size, cpu->scratch_size,
                            workspace, diag)) {
    return false;
  }
  cpu->arena = workspace->arena;
  cpu->scratch = workspace->scratch;
  return true;
}

// The turn comes first, so that all the runs on the pool borrow the same workspace.
__attribute__((noinline)) static bool run_in_company(cpu_executor *cpu, const irc_run *request,
                                                     int end, irc_diag *diag) {
  bool is_whole = request->first == 0 && end == cpu->base.entry->launches.count;
  if (!is_whole && !own_workspace(cpu, false, diag)) {
    return false;
  }
  if (cpu->pool != NULL) {
    irc_turn_begin(&cpu->resources->turns);
  }
  irc_workspace borrowed;
  bool ready = cpu->owns_workspace || borrow_workspace(cpu, &borrowed, diag);
  if (ready) {
    if (cpu->pool != NULL) {
      irc_pool_set_scratch(cpu->pool, cpu->scratch, cpu->scratch_stride);
    }
    ready = run_launches(cpu, request, end, diag);
    if (!cpu->owns_workspace) {
      irc_workspace_return(cpu->resources, &borrowed);
    }
  }
  if (cpu->pool != NULL) {
    irc_turn_end(&cpu->resources->turns);
  }
  return ready;
}

// The smallest programs take nanoseconds, so a run that shares nothing makes no further call.
static bool run(irc_executor *executor, const irc_run *request, irc_diag *diag) {
  cpu_executor *cpu = (cpu_executor *)executor;
  int end = request->end ? request->end : cpu->base.entry->launches.count;
  if (!cpu->context->is_private) {
    return run_in_company(cpu, request, end, diag);
  }
  return run_launches(cpu, request, end, diag);
}

static bool copy(void *to, const void *from, size_t size) {
  if (size > 0 && to != from) {
    memmove(to, from, size);
  }
  return true;
}

static bool write_input(irc_executor *executor, int index, const void *data, irc_diag *diag) {
  (void)diag;
  const port_memory *input = &((cpu_executor *)executor)->entry->inputs[index];
  return copy(input->current, data, input->size);
}

static bool read_output(irc_executor *executor, int index, void *data, irc_diag *diag) {
  (void)diag;
  const port_memory *output = &((cpu_executor *)executor)->entry->outputs[index];
  return copy(data, output->current, output->size);
}

static bool read_binding(irc_executor *executor, const irc_binding *binding, void *data,
                         irc_diag *diag) {
  cpu_executor *cpu = (cpu_executor *)executor;
  return (binding->space != IRC_SPACE_ARENA || own_workspace(cpu, false, diag)) &&
         copy(data, address_of(cpu, binding), binding->size);
}

static bool clear_binding(irc_executor *executor, const irc_binding *binding, irc_diag *diag) {
  cpu_executor *cpu = (cpu_executor *)executor;
  bool fine = own_workspace(cpu, false, diag);
  if (fine) {
    memset(address_of(cpu, binding), 0, binding->size);
  }
  return fine;
}

static bool write_states(irc_executor *executor, const irc_state_part *parts, int count,
                         irc_diag *diag) {
  (void)diag;
  irc_write_host_states(((cpu_executor *)executor)->states, parts, count);
  return true;
}

static void follow_entry(irc_executor *executor) {
  cpu_executor *cpu = (cpu_executor *)executor;
  cpu->entry = &cpu->entries[irc_executor_entry_number(executor)];
}

static void follow_sizes(irc_executor *executor) {
  const cpu_entry *own = ((cpu_executor *)executor)->entry;
  const irc_entry *entry = executor->entry;
  for (int i = 0; i < entry->launches.count; i++) {
    own->jobs[i].tasks = irc_grid_in_run(executor, &entry->launches.items[i], 0);
  }
  for (int i = 0; i < entry->inputs.count; i++) {
    own->inputs[i].size = irc_port_bytes_in_run(executor, &entry->inputs.items[i]);
  }
  for (int i = 0; i < entry->outputs.count; i++) {
    own->outputs[i].size = irc_port_bytes_in_run(executor, &entry->outputs.items[i]);
  }
}

static bool flush_caches(irc_executor *executor, irc_diag *diag) {
  cpu_executor *cpu = (cpu_executor *)executor;
  if (!own_workspace(cpu, false, diag)) {
    return false;
  }
  const irc_executable *executable = executor->executable;
  for (int i = 0; i < executable->constants.count; i++) {
    irc_cache_evict(executable->constants.items[i].data, executable->constants.items[i].size);
  }
  for (int i = 0; i < cpu->base.entry->inputs.count; i++) {
    irc_cache_evict(cpu->entry->inputs[i].current, cpu->entry->inputs[i].size);
  }
  for (int i = 0; i < cpu->base.entry->outputs.count; i++) {
    irc_cache_evict(cpu->entry->outputs[i].current, cpu->entry->outputs[i].size);
  }
  for (int i = 0; i < executable->states.count; i++) {
    irc_cache_evict(cpu->states[i], irc_type_bytes(&executable->states.items[i].type));
  }
  irc_cache_evict(cpu->arena, executable->arena_size);
  irc_cache_evict(cpu->code.start, cpu->code.size);
  return true;
}

static void rest(irc_executor *executor) {
  cpu_executor *cpu = (cpu_executor *)executor;
  if (cpu->pool != NULL) {
    irc_turn_begin(&cpu->resources->turns);
    irc_pool_rest(cpu->pool);
    irc_turn_end(&cpu->resources->turns);
  }
}

static void bind(irc_executor *executor, irc_space space, int index, void *data) {
  cpu_executor *cpu = (cpu_executor *)executor;
  port_memory *port =
      space == IRC_SPACE_INPUT ? &cpu->entry->inputs[index] : &cpu->entry->outputs[index];
  char *wanted = data ? data : port->own;
  cpu->entry->resolved = cpu->entry->resolved && port->current == wanted;
  port->current = wanted;
}

static void destroy(irc_executor *executor) {
  cpu_executor *cpu = (cpu_executor *)executor;
  irc_context_free(cpu->context);
  irc_code_unload(&cpu->code);
  irc_store_free(&cpu->store);
  for (int i = 0; i < executor->executable->entries.count; i++) {
    free(cpu->entries[i].jobs);
    free((void *)cpu->entries[i].pointers);
    free(cpu->entries[i].inputs);
    free(cpu->entries[i].outputs);
  }
  irc_run_sizes_close(executor);
  free(cpu->entries);
  free((void *)cpu->states);
  free(cpu);
}

static port_memory *allocate_ports(cpu_executor *cpu, const irc_port *ports, int count, bool poison,
                                   irc_diag *diag) {
  port_memory *memory = IRC_NEW(port_memory, count);
  for (int i = 0; i < count; i++) {
    memory[i].size = irc_type_bytes(&ports[i].type);
    memory[i].own = memory[i].current = allocate(cpu, memory[i].size, poison, diag);
  }
  return memory;
}

// Returns the most tasks that one of its launches has.
static int64_t prepare_entry(cpu_executor *cpu, int number, bool poison, irc_diag *diag) {
  const irc_entry *entry = &cpu->base.executable->entries.items[number];
  int64_t most_tasks = 1;
  size_t pointer_count = 0;
  for (int i = 0; i < entry->launches.count; i++) {
    most_tasks = irc_max(most_tasks, entry->launches.items[i].grid[0]);
    pointer_count += (size_t)entry->launches.items[i].binding_count + 2;
  }
  cpu_entry *own = &cpu->entries[number];
  own->jobs = IRC_NEW(irc_pool_job, entry->launches.count);
  own->pointers = IRC_NEW(void *, pointer_count);
  own->inputs = allocate_ports(cpu, entry->inputs.items, entry->inputs.count, false, diag);
  own->outputs = allocate_ports(cpu, entry->outputs.items, entry->outputs.count, poison, diag);
  return most_tasks;
}

// Each state may fit on its own, and none takes memory until it is written.
static void allocate_states(cpu_executor *cpu, irc_diag *diag) {
  const irc_executable *executable = cpu->base.executable;
  double total = 0;
  for (int i = 0; i < executable->states.count; i++) {
    total += (double)irc_type_bytes(&executable->states.items[i].type);
  }
  bool fits = total == 0 || irc_memory_check(total, "the states", diag);
  for (int i = 0; fits && i < executable->states.count; i++) {
    cpu->states[i] = allocate(cpu, irc_type_bytes(&executable->states.items[i].type), false, diag);
  }
}

static bool prepare(cpu_executor *cpu, bool poison, irc_diag *diag) {
  const irc_executable *executable = cpu->base.executable;
  int64_t most_tasks = 1;
  for (int i = 0; i < executable->entries.count; i++) {
    most_tasks = irc_max(most_tasks, prepare_entry(cpu, i, poison, diag));
  }
  allocate_states(cpu, diag);

  bool is_private = cpu->context->is_private;
  int threads = is_private || most_tasks == 1 ? (int)irc_min(cpu->base.threads, most_tasks)
                                              : cpu->base.threads;
  // Whole pages, so that one thread's hardware prefetcher does not pull in its neighbour's lines.
  cpu->scratch_stride = (size_t)irc_round_up((int64_t)executable->thread_scratch_size, 4096);
  cpu->scratch_size = cpu->scratch_stride * (size_t)threads;
  irc_workspace borrowed;
  if (is_private || poison) {
    own_workspace(cpu, poison, diag);
  } else if (borrow_workspace(cpu, &borrowed, diag)) {
    irc_workspace_return(cpu->resources, &borrowed); // now large enough for the first run
  }
  if (irc_failed(diag) || !irc_code_load(executable->code, &cpu->code, diag)) {
    return false;
  }
  cpu->base.code_address = cpu->code.start;
  for (int i = executable->entries.count - 1; i >= 0; i--) {
    irc_executor_choose(&cpu->base, i);
    resolve(cpu);
  }
  cpu->pool = threads > 1 ? irc_cpu_resources_pool(cpu->resources, threads, diag) : NULL;
  if (cpu->pool != NULL && is_private) {
    irc_pool_set_scratch(cpu->pool, cpu->scratch, cpu->scratch_stride);
  }
  return !irc_failed(diag);
}

irc_executor *irc_cpu_executor_new(const irc_executable *executable,
                                   const irc_executor_options *options, irc_diag *diag) {
  static const irc_executor_methods methods = {
      .write_input = write_input,
      .read_output = read_output,
      .read_binding = read_binding,
      .clear_binding = clear_binding,
      .write_states = write_states,
      .run = run,
      .flush_caches = flush_caches,
      .destroy = destroy,
      .follow_entry = follow_entry,
      .follow_sizes = follow_sizes,
      .rest = rest,
      .bind = bind,
  };
  if (executable->features[0] != '\0' && !irc_cpu_check_features(executable->features, diag)) {
    return NULL;
  }
  cpu_executor *cpu = IRC_NEW(cpu_executor, 1);
  cpu->base.methods = &methods;
  cpu->base.executable = executable;
  irc_run_sizes_open(&cpu->base);
  cpu->entries = IRC_NEW(cpu_entry, executable->entries.count);
  cpu->states = IRC_NEW(void *, executable->states.count);
  cpu->context = irc_context_for(executable, options);
  cpu->resources = irc_cpu_resources_of(cpu->context, executable);
  cpu->base.threads = cpu->context->threads;
  irc_host_cpu_name(cpu->base.device, sizeof cpu->base.device);
  if (!prepare(cpu, options->poison, diag)) {
    destroy(&cpu->base);
    return NULL;
  }
  return &cpu->base;
}
