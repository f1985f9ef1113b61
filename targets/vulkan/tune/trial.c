// Running several choices for one kernel on the device, to check and time them.
//
// The choices become one executable. Each is launched several times in a row, and each time reads
// another copy of the weights, since in a model they come from memory and not from a cache.
#include "targets/vulkan/tune/trial.h"

#include "runtime/base/clock.h"
#include "runtime/program/inputs.h"
#include "targets/vulkan/glsl/spirv.h"
#include "targets/vulkan/schedule/packed.h"

#include <math.h>
#include <string.h>

enum {
  REPEATS = 16,
  ROUNDS = 7,
  TYPICAL_SAMPLES = 4099,
  LONGEST_RUN_US = 2000,      // a slow choice is repeated less
  MOST_COPIED_BYTES = 1 << 28 // of weights
};

typedef struct {
  int first, count; // the launches of one repeat
  int repeats;
} candidate;

typedef struct {
  const irc_gpu_job *job;
  irc_executable *executable;
  irc_entry *entry; // its only one
  IRC_VECTOR(irc_loops *) code;
  int buffer_count;   // the kernel's own
  irc_binding *homes; // of those
  int copies;         // of each constant
  candidate *candidates;
  irc_executor *executor;
} trial;

irc_gpu_job irc_gpu_trial_emit(const irc_gpu_job *job, const irc_gpu_choice *choice) {
  irc_gpu_job own = irc_gpu_job_apart(job);
  choice->emit(&own, choice);
  return own;
}

void irc_gpu_trial_free(irc_gpu_job *own, int buffer_count) {
  for (int i = 0; i < own->launches.count; i++) {
    irc_loops_free(own->launches.items[i].code);
  }
  free(own->launches.items);
  own->kernel->buffers.count = buffer_count;
}

static size_t buffer_bytes(const irc_buffer *buffer) {
  return (size_t)buffer->count * (size_t)irc_dtype_size(buffer->dtype);
}

// The result is an input too, so that it can be overwritten between choices.
static void find_homes(trial *t) {
  const irc_kernel *kernel = t->job->kernel;
  irc_executable *executable = t->executable;
  bool *live = irc_kernel_live_nodes(kernel);
  bool *used = IRC_NEW(bool, t->buffer_count);
  int64_t constant_bytes = 1;
  for (int id = 0; id < kernel->nodes.count; id++) {
    const irc_node *node = irc_kernel_node(kernel, id);
    if (live[id] && node->kind == IRC_NODE_LOAD) {
      const irc_buffer *buffer = &kernel->buffers.items[node->buffer];
      used[node->buffer] = true;
      constant_bytes += buffer->data != NULL ? (int64_t)buffer_bytes(buffer) : 0;
    }
  }
  t->copies = (int)irc_max(1, irc_min(REPEATS, MOST_COPIED_BYTES / constant_bytes));
  for (int i = 0; i < t->buffer_count; i++) {
    const irc_buffer *buffer = &kernel->buffers.items[i];
    if (used[i] && buffer->data != NULL) {
      t->homes[i] = (irc_binding){IRC_SPACE_CONSTANT, executable->constants.count};
      for (int copy = 0; copy < t->copies; copy++) {
        IRC_PUSH(executable->constants, (irc_bytes){buffer->data, buffer_bytes(buffer)});
      }
    } else if (used[i] || i == kernel->output) {
      t->homes[i] = (irc_binding){IRC_SPACE_INPUT, t->entry->inputs.count};
      IRC_PUSH(t->entry->inputs, (irc_port){"", {buffer->dtype, 1, {buffer->count}}});
    }
    t->homes[i].size = buffer_bytes(buffer);
  }
  free(used);
  free(live);
}

static irc_binding bind(const trial *t, int buffer, int repeat) {
  const irc_buffer *buffers = t->job->kernel->buffers.items;
  if (buffer < t->buffer_count) {
    irc_binding home = t->homes[buffer];
    home.index += home.space == IRC_SPACE_CONSTANT ? repeat % t->copies : 0;
    return home;
  }
  irc_binding home = {IRC_SPACE_ARENA, .size = buffer_bytes(&buffers[buffer])};
  for (int i = t->buffer_count; i < buffer; i++) {
    home.offset += irc_round_up((int64_t)buffer_bytes(&buffers[i]), IRC_ALIGNMENT);
  }
  if (home.offset + home.size > t->executable->arena_size) {
    t->executable->arena_size = home.offset + home.size;
  }
  return home;
}

static candidate add_candidate(trial *t, const irc_gpu_choice *choice) {
  irc_executable *executable = t->executable;
  irc_gpu_job own = irc_gpu_trial_emit(t->job, choice);
  candidate added = {t->entry->launches.count, own.launches.count, 1};
  for (int i = 0; i < REPEATS * added.count; i++) {
    const irc_gpu_launch *step = &own.launches.items[i % added.count];
    irc_launch launch = {.kernel = t->code.count + (i % added.count), .name = choice->name};
    memcpy(launch.grid, step->grid, sizeof launch.grid);
    launch.binding_count = step->code->parameters.count;
    launch.bindings = IRC_ARENA_NEW(&executable->arena, irc_binding, launch.binding_count);
    for (int j = 0; j < launch.binding_count; j++) {
      launch.bindings[j] = bind(t, step->code->parameters.items[j].buffer, i / added.count);
    }
    IRC_PUSH(t->entry->launches, launch);
  }
  for (int i = 0; i < added.count; i++) {
    IRC_PUSH(executable->kernels, (irc_code){choice->name});
    IRC_PUSH(t->code, own.launches.items[i].code);
  }
  own.launches.count = 0;
  irc_gpu_trial_free(&own, t->buffer_count);
  return added;
}

// Attention is timed with its cache half full.
static void set_offset(const trial *t, int input, void *data) {
  const irc_kernel *kernel = t->job->kernel;
  int offset = kernel->attention.offset;
  int load = offset == IRC_NO_NODE ? IRC_NO_NODE : irc_kernel_largest_load(kernel, offset);
  if (load == IRC_NO_NODE) {
    return;
  }
  int buffer = irc_kernel_node(kernel, load)->buffer;
  const irc_buffer *offsets = &kernel->buffers.items[buffer];
  const irc_node *position = irc_kernel_node(kernel, offset);
  bool is_it = t->homes[buffer].space == IRC_SPACE_INPUT && t->homes[buffer].index == input;
  for (int64_t i = 0; is_it && i < offsets->count; i++) {
    irc_scalar_store(offsets->dtype, data, i,
                     (irc_scalar){.i = (position->value.i - position->span) / 2});
  }
}

static bool write_inputs(const trial *t, irc_diag *diag) {
  for (int i = 0; i < t->entry->inputs.count && !irc_failed(diag); i++) {
    const irc_port *port = &t->entry->inputs.items[i];
    irc_store store = {0};
    void *data = irc_store_allocate(&store, irc_type_bytes(&port->type), diag);
    if (data != NULL) {
      irc_input_generate(port, i, 0, data);
      set_offset(t, i, data);
      t->executor->methods->write_input(t->executor, i, data, diag);
    }
    irc_store_free(&store);
  }
  return !irc_failed(diag);
}

// Returns the time of one repeat.
static double run_candidate(const trial *t, candidate e, irc_diag *diag) {
  irc_run run = {IRC_RUN_SERIAL, .first = e.first, .end = e.first + (e.count * e.repeats)};
  int64_t start = irc_now_ns();
  t->executor->methods->run(t->executor, &run, diag);
  return (double)(irc_now_ns() - start) / 1e3 / e.repeats;
}

static double element(irc_dtype dtype, const void *data, int64_t i) {
  return dtype == IRC_F32 ? ((const float *)data)[i]
                          : irc_scalar_to_double(dtype, irc_scalar_load(dtype, data, i));
}

// Sums in another order differ by a part of their terms' size, however small they are themselves.
static bool agrees(const irc_buffer *buffer, const void *got, const void *want, bool halves) {
  if (memcmp(got, want, buffer_bytes(buffer)) == 0) {
    return true;
  }
  double tolerance = halves || irc_is_half(buffer->dtype) ? 2e-2 : 1e-3;
  double typical = 0;
  int64_t samples = irc_min(buffer->count, TYPICAL_SAMPLES);
  for (int64_t i = 0; i < samples; i++) {
    double size = fabs(element(buffer->dtype, want, i * buffer->count / samples));
    typical += isfinite(size) ? size / (double)samples : 0;
  }
  bool shorts = irc_dtype_size(buffer->dtype) == 2;
  for (int64_t i = 0; i < buffer->count; i++) {
    if (shorts && ((const uint16_t *)got)[i] == ((const uint16_t *)want)[i]) {
      continue;
    }
    double x = element(buffer->dtype, got, i);
    double y = element(buffer->dtype, want, i);
    bool near = isfinite(y) && fabs(x - y) <= tolerance * (fabs(y) + typical);
    if (!(near || x == y || (isnan(x) && isnan(y)))) {
      return false;
    }
  }
  return irc_is_float(buffer->dtype);
}

// Only the plain schedule always rounds decoded weights to 16 bits, where a precision says to.
static bool skips_rounding(const irc_gpu_job *job) {
  bool skips = false;
  for (int i = 0; i < job->packed_count; i++) {
    const irc_node *weights = irc_kernel_node(job->kernel, job->packed[i].node);
    skips |= weights->kind == IRC_NODE_POINTWISE && weights->op == IRC_OP_CAST &&
             irc_is_half(irc_kernel_node(job->kernel, weights->operands[0])->dtype);
  }
  return skips;
}

// Runs each choice once, on a result filled with NaN.
static void check_candidates(const trial *t, const irc_gpu_choices *choices, double *microseconds,
                             irc_diag *diag) {
  const irc_kernel *kernel = t->job->kernel;
  const irc_executor_methods *methods = t->executor->methods;
  const irc_binding *result = &t->homes[kernel->output];
  irc_store store = {0};
  void *want = irc_store_allocate(&store, result->size, diag);
  void *got = irc_store_allocate(&store, result->size, diag);
  for (int i = 0; i < choices->count && !irc_failed(diag); i++) {
    void *data = memset(i == 0 ? want : got, 0xff, result->size);
    methods->write_input(t->executor, result->index, data, diag);
    microseconds[i] = run_candidate(t, t->candidates[i], diag);
    methods->read_binding(t->executor, result, data, diag);
    if (!agrees(&kernel->buffers.items[kernel->output], data, want,
                choices->items[i].matrices || skips_rounding(t->job))) {
      microseconds[i] = INFINITY;
    }
  }
  irc_store_free(&store);
}

// Whatever else happens on the machine only adds time, so the least counts. The first round settles
// how often each is repeated.
static void time_candidates(const trial *t, int count, double *microseconds, irc_diag *diag) {
  bool software = t->job->gpu->software;
  for (int round = 0; round < (software ? 1 : ROUNDS); round++) {
    for (int i = 1; i < count && !irc_failed(diag); i++) {
      if (isfinite(microseconds[i]) &&
          (software || t->executor->methods->flush_caches(t->executor, diag))) {
        microseconds[i] = fmin(microseconds[i], run_candidate(t, t->candidates[i], diag));
        if (round == 0) {
          t->candidates[i].repeats = (int)fmax(1, fmin(REPEATS, LONGEST_RUN_US / microseconds[i]));
        }
      }
    }
  }
}

bool irc_gpu_trial_run(const irc_gpu_job *job, const irc_gpu_choices *choices, double *microseconds,
                       irc_diag *diag) {
  trial t = {job, irc_executable_new(IRC_TARGET_VULKAN), .buffer_count = job->kernel->buffers.count,
             .homes = IRC_NEW(irc_binding, job->kernel->buffers.count),
             .candidates = IRC_NEW(candidate, choices->count)};
  t.entry = irc_main_entry(t.executable);
  find_homes(&t);
  for (int i = 0; i < choices->count; i++) {
    t.candidates[i] = add_candidate(&t, &choices->items[i]);
  }
  irc_executor_options options = {.device = job->gpu->index, .poison = true, .transient = true};
  if (irc_spirv_generate(job->gpu, t.code.items, NULL, t.executable, diag)) {
    t.executor = irc_vulkan_executor_new(t.executable, &options, diag);
  }
  if (t.executor != NULL) {
    if (write_inputs(&t, diag)) {
      check_candidates(&t, choices, microseconds, diag);
      time_candidates(&t, choices->count, microseconds, diag);
    }
    t.executor->methods->destroy(t.executor);
  }
  for (int i = 0; i < t.code.count; i++) {
    irc_loops_free(t.code.items[i]);
  }
  free((void *)t.code.items);
  free(t.candidates);
  free(t.homes);
  irc_executable_free(t.executable);
  return !irc_failed(diag);
}
