// Running an executable on a caller's buffers: the public face of an executor.
#include "runtime/run/instance.h"

#include "runtime/base/clock.h"
#include "runtime/base/float_environment.h"
#include "runtime/base/limits.h"
#include "runtime/cpu/perf_map.h"
#include "runtime/program/context.h"
#include "runtime/program/inputs.h"
#include "runtime/program/outputs.h"
#include "runtime/program/run_sizes.h"

#include <string.h>

static double preparation_ms(const irc_executable *executable) {
  double staged_ms = 0;
  for (int i = 0; i < executable->stages.count; i++) {
    staged_ms += executable->stages.items[i].ms;
  }
  return executable->compile_ms > 0 ? executable->compile_ms : staged_ms;
}

static irc_bound_entry *new_bound_entries(const irc_executable *executable) {
  irc_bound_entry *bound = IRC_NEW(irc_bound_entry, executable->entries.count);
  for (int i = 0; i < executable->entries.count; i++) {
    const irc_entry *entry = &executable->entries.items[i];
    bound[i].count = entry->inputs.count + entry->visible_output_count;
    bound[i].buffers = IRC_NEW(irc_bound_buffer, bound[i].count);
    for (int j = 0; j < entry->inputs.count; j++) {
      bound[i].buffers[j].type = entry->inputs.items[j].type;
    }
  }
  return bound;
}

irc_instance *irc_instance_new_with(const irc_executable *executable, const irc_options *options,
                                    irc_diag *diag) {
  irc_diag_clear(diag);
  if (options->sync_each && executable->target != IRC_TARGET_VULKAN) {
    irc_fail(diag, IRC_BAD_INPUT, "--sync-each is only for the vulkan target");
    return NULL;
  }
  fenv_t callers = irc_float_environment_enter();
  int64_t start_ns = irc_now_ns();
  irc_executor_options settings = irc_executor_options_of(options);
  irc_executor *executor = irc_executor_new(executable, &settings, diag);
  irc_instance *instance = NULL;
  if (executor != NULL) {
    if (settings.device < 0 && executable->context != NULL) {
      settings.device = executable->context->device; // where the ceilings are measured
    }
    instance = IRC_NEW(irc_instance, 1);
    *instance = (irc_instance){.executable = executable,
                               .executor = executor,
                               .settings = settings,
                               .entries = new_bound_entries(executable),
                               .ready_ms = preparation_ms(executable) +
                                           (double)(irc_now_ns() - start_ns) / 1e6};
  }
  fesetenv(&callers);
  if (instance != NULL && (!irc_instance_seed(instance, (uint64_t)options->seed, diag) ||
                           !irc_instance_choose_entry(instance, options->entry, diag) ||
                           (options->perf_map && !irc_perf_map_add(executor, diag)))) {
    irc_instance_free(instance);
    return NULL;
  }
  return instance;
}

irc_instance *irc_instance_new(const irc_executable *executable, int threads, int device,
                               irc_diag *diag) {
  irc_diag_clear(diag);
  if (!irc_check_threads_and_device(threads, device, diag)) {
    return NULL;
  }
  irc_options options = irc_options_default(NULL);
  options.threads = threads;
  options.device = device;
  return irc_instance_new_with(executable, &options, diag);
}

void irc_instance_free(irc_instance *instance) {
  if (instance != NULL) {
    instance->executor->methods->destroy(instance->executor);
    for (int e = 0; e < instance->executable->entries.count; e++) {
      for (int i = 0; i < instance->entries[e].count; i++) {
        irc_text_free(&instance->entries[e].buffers[i].origin);
      }
      free(instance->entries[e].buffers);
    }
    free(instance->entries);
    free(instance);
  }
}

bool irc_instance_choose_entry(irc_instance *instance, const char *name, irc_diag *diag) {
  const irc_entry *entry = irc_executable_find_entry(instance->executable, name, diag);
  if (entry != NULL) {
    int number = (int)(entry - instance->executable->entries.items);
    irc_executor_choose(instance->executor, number);
    instance->bound = &instance->entries[number];
    instance->has_chosen = name != NULL;
  }
  return entry != NULL;
}

// The port, if there is one and `data` is NULL or has its size.
static const irc_port *check_port(const irc_port *port, const char *kind, int index,
                                  const void *data, size_t size, irc_diag *diag) {
  irc_diag_clear(diag);
  if (port == NULL) {
    irc_fail(diag, IRC_BAD_INPUT, "the model has no %s %d", kind, index);
  } else if (data != NULL && size != irc_port_size(port)) {
    irc_fail(diag, IRC_BAD_INPUT, "the %s '%s' is %s, of %zu bytes, but the buffer has %zu", kind,
             port->name, irc_type_name(&port->type).text, irc_port_size(port), size);
  }
  return irc_failed(diag) ? NULL : port;
}

static const irc_port *find_port(const irc_entry *entry, bool is_input, int index, const void *data,
                                 size_t size, irc_diag *diag) {
  return check_port((is_input ? irc_entry_input : irc_entry_output)(entry, index),
                    is_input ? "input" : "output", index, data, size, diag);
}

bool irc_instance_seed(irc_instance *instance, uint64_t seed, irc_diag *diag) {
  irc_diag_clear(diag);
  instance->seed = seed;
  for (int i = 0; i < instance->executable->states.count; i++) {
    const irc_port *state = &instance->executable->states.items[i];
    if (irc_is_seed(state->name, &state->type)) {
      return irc_instance_write_state(instance, i, &seed, sizeof seed, diag);
    }
  }
  return true;
}

bool irc_instance_reset_states(irc_instance *instance, irc_diag *diag) {
  irc_diag_clear(diag);
  return irc_executor_reset_states(instance->executor, diag) &&
         irc_instance_seed(instance, instance->seed, diag);
}

bool irc_instance_read_state(irc_instance *instance, int index, void *data, size_t size,
                             irc_diag *diag) {
  const irc_port *state = irc_executable_state(instance->executable, index);
  return check_port(state, "state", index, "", data != NULL ? size : 0, diag) != NULL &&
         irc_executor_read_state(instance->executor, index, data, diag);
}

bool irc_instance_write_state(irc_instance *instance, int index, const void *data, size_t size,
                              irc_diag *diag) {
  const irc_port *state = irc_executable_state(instance->executable, index);
  irc_executor *executor = instance->executor;
  return check_port(state, "state", index, data, size, diag) != NULL &&
         executor->methods->write_states(
             executor, &(irc_state_part){index, 0, irc_port_size(state), data}, 1, diag);
}

bool irc_executable_make_up_input(const irc_executable *executable, int index, uint64_t seed,
                                  void *data, size_t size, irc_diag *diag) {
  return irc_entry_make_up_input(irc_main_entry(executable), index, seed, data, size, diag);
}

bool irc_entry_make_up_input(const irc_entry *entry, int index, uint64_t seed, void *data,
                             size_t size, irc_diag *diag) {
  const irc_port *port = irc_entry_input(entry, index);
  bool is_part = port != NULL && port->sizes != NULL && size < irc_port_size(port);
  port = find_port(entry, true, index, is_part ? NULL : data, size, diag);
  if (port != NULL && data != NULL) {
    irc_port flat = *port;
    flat.type = (irc_type){port->type.dtype, 1, {(int64_t)size / irc_dtype_size(port->type.dtype)}};
    fenv_t callers = irc_float_environment_enter();
    irc_input_generate(&flat, index, seed, data);
    fesetenv(&callers);
  }
  return port != NULL;
}

static void bind(irc_instance *instance, int position, irc_bound_buffer fresh) {
  irc_bound_buffer *buffer = &instance->bound->buffers[position];
  irc_text_free(&buffer->origin);
  *buffer = fresh;
  instance->bound->settled = false;
}

bool irc_instance_bind_input(irc_instance *instance, int index, const void *data, size_t size,
                             irc_diag *diag) {
  const irc_port *port = find_port(instance->executor->entry, true, index, data, size, diag);
  if (port != NULL) {
    bind(instance, index, (irc_bound_buffer){(char *)data, size, port->type});
  }
  return port != NULL;
}

bool irc_instance_bind_shaped_input(irc_instance *instance, int index, const void *data,
                                    size_t size, int rank, const int64_t *shape, irc_diag *diag) {
  const irc_port *port = find_port(instance->executor->entry, true, index, NULL, 0, diag);
  if (port == NULL) {
    return false;
  }
  if (rank != port->type.rank) {
    return irc_fail(diag, IRC_BAD_INPUT, "the input '%s' has %d axes, not %d", port->name,
                    port->type.rank, rank);
  }
  irc_port given = *port;
  for (int d = 0; d < rank; d++) {
    given.type.dims[d] = irc_min(shape[d], IRC_MAX_ELEMENTS + 1);
  }
  if (!irc_type_check(&given.type, diag)) {
    irc_diag_prefix(diag, "the input '%s': ", port->name);
    return false;
  }
  if (port->sizes == NULL && !irc_same_shape(&given.type, &port->type)) {
    return irc_fail(diag, IRC_BAD_INPUT, "the input '%s' is %s, but must be %s", port->name,
                    irc_type_name(&given.type).text, irc_type_name(&port->type).text);
  }
  if (check_port(&given, "input", index, data, size, diag) == NULL) {
    return false;
  }
  bind(instance, index, (irc_bound_buffer){(char *)data, size, given.type});
  return true;
}

bool irc_instance_bind_output(irc_instance *instance, int index, void *data, size_t size,
                              irc_diag *diag) {
  const irc_entry *entry = instance->executor->entry;
  const irc_port *port = irc_entry_output(entry, index);
  bool varies = port != NULL && port->sizes != NULL;
  if (find_port(entry, false, index, varies ? NULL : data, size, diag) == NULL) {
    return false;
  }
  bind(instance, entry->inputs.count + index, (irc_bound_buffer){data, size});
  return true;
}

static bool settle_shapes(irc_instance *instance, irc_diag *diag) {
  irc_executor *executor = instance->executor;
  for (int i = 0; i < executor->entry->inputs.count; i++) {
    const irc_bound_buffer *input = &instance->bound->buffers[i];
    if (input->data == NULL && irc_type_bytes(&input->type) > 0) {
      return irc_fail(diag, IRC_BAD_INPUT, "the input '%s' is not bound",
                      executor->entry->inputs.items[i].name);
    }
    irc_executor_give_shape(executor, i, &input->type);
  }
  return irc_executor_settle_shapes(executor, diag);
}

static bool check_executed(const irc_instance *instance, irc_diag *diag) {
  return (instance->bound->settled && instance->bound->executed) ||
         irc_fail(diag, IRC_BAD_INPUT, "the model has not been executed since the last binding");
}

bool irc_instance_output_shape(irc_instance *instance, int index, int64_t *shape, irc_diag *diag) {
  const irc_port *port = find_port(instance->executor->entry, false, index, NULL, 0, diag);
  if (port == NULL ||
      (port->sizes != NULL && !(port->sizes->follows_data ? check_executed(instance, diag)
                                                          : settle_shapes(instance, diag)))) {
    return false;
  }
  irc_type type = irc_port_type_in_run(instance->executor, port);
  for (int d = 0; d < type.rank; d++) {
    shape[d] = type.dims[d];
  }
  return true;
}

static bool read_output(irc_executor *executor, int index, void *data, size_t size,
                        irc_diag *diag) {
  irc_port real = executor->entry->outputs.items[index];
  if (real.sizes != NULL) {
    real.type = irc_port_type_in_run(executor, &real);
  }
  return (size >= irc_port_size(&real) ||
          check_port(&real, "output", index, "", size, diag) != NULL) &&
         executor->methods->read_output(executor, index, data, diag);
}

bool irc_instance_copy_output(irc_instance *instance, int index, void *data, size_t size,
                              irc_diag *diag) {
  return find_port(instance->executor->entry, false, index, NULL, 0, diag) != NULL &&
         check_executed(instance, diag) &&
         read_output(instance->executor, index, data, data != NULL ? size : 0, diag);
}

bool irc_instance_set_origin(irc_instance *instance, int index, const char *origin,
                             irc_diag *diag) {
  if (find_port(instance->executor->entry, true, index, NULL, 0, diag) == NULL) {
    return false;
  }
  irc_text_free(&instance->bound->buffers[index].origin);
  irc_text_add(&instance->bound->buffers[index].origin, origin);
  return true;
}

bool irc_instance_overlaps(const irc_instance *instance, const irc_bound_buffer *one) {
  uintptr_t start = (uintptr_t)one->data;
  for (const irc_bound_buffer *other = instance->bound->buffers;
       other < instance->bound->buffers + instance->bound->count; other++) {
    uintptr_t other_start = (uintptr_t)other->data;
    if (other != one && other->data != NULL && start < other_start + other->size &&
        other_start < start + one->size) {
      return true;
    }
  }
  return false;
}

// A kernel may read the first element of a tensor that turns out empty, and discard it.
static bool has_room(const irc_executor *executor, const irc_port *port, size_t size) {
  return port->sizes == NULL ||
         (size > 0 && size >= (port->sizes->follows_data ? irc_port_size(port)
                                                         : irc_port_bytes_in_run(executor, port)));
}

// Kernels assume that buffers are aligned, and that one which they write overlaps no other.
static void settle(irc_instance *instance, size_t least_in_place) {
  irc_executor *executor = instance->executor;
  int inputs = instance->executor->entry->inputs.count;
  for (int i = 0; executor->methods->bind != NULL && i < instance->bound->count; i++) {
    irc_bound_buffer *b = &instance->bound->buffers[i];
    const irc_port *port = i < inputs ? &executor->entry->inputs.items[i]
                                      : &executor->entry->outputs.items[i - inputs];
    b->in_place = b->data != NULL && b->size >= least_in_place &&
                  has_room(executor, port, b->size) && (uintptr_t)b->data % IRC_ALIGNMENT == 0 &&
                  (i < inputs || !irc_instance_overlaps(instance, b));
    executor->methods->bind(executor, i < inputs ? IRC_SPACE_INPUT : IRC_SPACE_OUTPUT,
                            i < inputs ? i : i - inputs, b->in_place ? b->data : NULL);
    if (b->in_place && i >= inputs && instance->settings.poison) {
      memset(b->data, 0xff, b->size); // as the executor's own memory was
    }
  }
  instance->bound->least_in_place = least_in_place;
}

void irc_instance_release_buffers(irc_instance *instance) {
  int chosen = irc_executor_entry_number(instance->executor);
  int count = instance->executable->entries.count;
  for (int i = 1; i <= count; i++) {
    int entry = (chosen + i) % count; // ending with the chosen one
    irc_executor_choose(instance->executor, entry);
    instance->bound = &instance->entries[entry];
    settle(instance, SIZE_MAX);
    instance->bound->settled = false;
  }
}

bool irc_instance_load_inputs(irc_instance *instance, size_t least_in_place, irc_diag *diag) {
  irc_executor *executor = instance->executor;
  if (!instance->bound->settled || instance->bound->least_in_place != least_in_place) {
    if (!settle_shapes(instance, diag)) {
      return false;
    }
    settle(instance, least_in_place);
    instance->bound->executed = false;
  }
  instance->bound->settled = false;
  for (int i = 0; i < instance->executor->entry->inputs.count; i++) {
    const irc_port *port = &instance->executor->entry->inputs.items[i];
    const irc_bound_buffer *input = &instance->bound->buffers[i];
    const void *data = input->data != NULL ? input->data : "";
    if (!irc_input_check_frozen(port, data, diag) ||
        (!input->in_place && !executor->methods->write_input(executor, i, data, diag))) {
      return false;
    }
  }
  instance->bound->settled = true;
  return true;
}

bool irc_instance_write_inputs(irc_instance *instance, irc_diag *diag) {
  irc_diag_clear(diag);
  return irc_instance_load_inputs(instance, 0, diag);
}

// Unlike compiled code, the interpreter does not set its own floating-point mode.
__attribute__((noinline)) static bool interpret(irc_executor *executor, const irc_run *run,
                                                irc_diag *diag) {
  fenv_t callers = irc_float_environment_enter();
  bool done = executor->methods->run(executor, run, diag);
  fesetenv(&callers);
  return done;
}

static inline bool launch(irc_instance *instance, const irc_run *run, irc_diag *diag) {
  irc_diag_clear(diag);
  if (!instance->bound->settled) {
    return irc_fail(diag, IRC_BAD_INPUT, "the inputs have not been written since the last binding");
  }
  irc_executor *executor = instance->executor;
  return instance->executable->target == IRC_TARGET_REF
             ? interpret(executor, run, diag)
             : executor->methods->run(executor, run, diag);
}

bool irc_instance_execute(irc_instance *instance, irc_diag *diag) {
  static const irc_run plain = {IRC_RUN_PLAIN};
  instance->bound->executed = launch(instance, &plain, diag);
  return instance->bound->executed;
}

bool irc_instance_rehearse(irc_instance *instance, irc_diag *diag) {
  static const irc_run empty = {IRC_RUN_EMPTY};
  return launch(instance, &empty, diag);
}

bool irc_instance_read_outputs(irc_instance *instance, irc_diag *diag) {
  irc_diag_clear(diag);
  if (!check_executed(instance, diag)) {
    return false;
  }
  irc_executor *executor = instance->executor;
  const irc_bound_buffer *outputs =
      instance->bound->buffers + instance->executor->entry->inputs.count;
  for (int i = 0; i < instance->executor->entry->visible_output_count; i++) {
    if (outputs[i].data != NULL && !outputs[i].in_place &&
        !read_output(executor, i, outputs[i].data, outputs[i].size, diag)) {
      return false;
    }
  }
  if (instance->executor->entry->checks.count == 0) {
    return true;
  }
  fenv_t callers = irc_float_environment_enter();
  bool passed = irc_outputs_check_run(executor, diag);
  fesetenv(&callers);
  return passed;
}

bool irc_instance_run(irc_instance *instance, irc_diag *diag) {
  return irc_instance_write_inputs(instance, diag) && irc_instance_execute(instance, diag) &&
         irc_instance_read_outputs(instance, diag);
}

bool irc_instance_run_on(irc_instance *instance, void *const *buffers, irc_diag *diag) {
  const irc_entry *entry = instance->executor->entry;
  int inputs = entry->inputs.count;
  for (int i = 0; i < instance->bound->count; i++) {
    const irc_port *port = i < inputs ? &entry->inputs.items[i] : &entry->outputs.items[i - inputs];
    bind(instance, i, (irc_bound_buffer){buffers[i], irc_port_size(port), port->type});
  }
  return irc_instance_run(instance, diag);
}
