// Running an executable on a caller's buffers: the public face of an executor.
#include "irc/runtime.h"

#include "runtime/float_environment.h"
#include "runtime/inputs.h"
#include "runtime/outputs.h"

typedef struct {
  char *data; // NULL while it is not bound
  size_t size;
  bool in_place;
} buffer;

struct irc_instance {
  const irc_executable *executable;
  irc_executor *executor;
  buffer *buffers; // the inputs, then the visible outputs
  int count;
  bool settled; // the executor knows of the present bindings
};

irc_executor *irc_executor_new(const irc_executable *executable,
                               const irc_executor_options *options, irc_diag *diag) {
  return executable->target == IRC_TARGET_VULKAN
             ? irc_vulkan_executor_new(executable, options, diag)
             : irc_cpu_executor_new(executable, options, diag);
}

irc_instance *irc_instance_new(const irc_executable *executable, int threads, int device,
                               irc_diag *diag) {
  irc_diag_clear(diag);
  if (threads < 0 || threads > IRC_MOST_THREADS || device < -1) {
    irc_fail(diag, IRC_BAD_INPUT, "expected 0 to %d threads and a device from -1, found %d and %d",
             IRC_MOST_THREADS, threads, device);
    return NULL;
  }
  fenv_t callers = irc_float_environment_enter();
  irc_executor *executor =
      irc_executor_new(executable, &(irc_executor_options){threads, device}, diag);
  fesetenv(&callers);
  if (executor == NULL) {
    return NULL;
  }
  irc_instance *instance = IRC_NEW(irc_instance, 1);
  int count = executable->inputs.count + executable->visible_output_count;
  *instance = (irc_instance){executable, executor, IRC_NEW(buffer, count), count};
  return instance;
}

void irc_instance_free(irc_instance *instance) {
  if (instance != NULL) {
    instance->executor->methods->destroy(instance->executor);
    free(instance->buffers);
    free(instance);
  }
}

static bool bind(irc_instance *instance, bool is_input, int index, buffer wanted, irc_diag *diag) {
  irc_diag_clear(diag);
  const irc_executable *executable = instance->executable;
  const char *kind = is_input ? "input" : "output";
  const irc_port *port =
      (is_input ? irc_executable_input : irc_executable_output)(executable, index);
  if (port == NULL) {
    return irc_fail(diag, IRC_BAD_INPUT, "the model has no %s %d", kind, index);
  }
  if (wanted.data != NULL && wanted.size != irc_port_size(port)) {
    return irc_fail(diag, IRC_BAD_INPUT, "the %s '%s' is %s, of %zu bytes, but the buffer has %zu",
                    kind, port->name, irc_type_name(&port->type).text, irc_port_size(port),
                    wanted.size);
  }
  instance->buffers[is_input ? index : executable->inputs.count + index] = wanted;
  instance->settled = false;
  return true;
}

bool irc_instance_bind_input(irc_instance *instance, int index, const void *data, size_t size,
                             irc_diag *diag) {
  return bind(instance, true, index, (buffer){(char *)data, size}, diag);
}

bool irc_instance_bind_output(irc_instance *instance, int index, void *data, size_t size,
                              irc_diag *diag) {
  return bind(instance, false, index, (buffer){data, size}, diag);
}

static bool overlaps_another(const irc_instance *instance, const buffer *one) {
  uintptr_t start = (uintptr_t)one->data;
  for (const buffer *other = instance->buffers; other < instance->buffers + instance->count;
       other++) {
    uintptr_t other_start = (uintptr_t)other->data;
    if (other != one && other->data != NULL && start < other_start + other->size &&
        other_start < start + one->size) {
      return true;
    }
  }
  return false;
}

// Kernels assume that buffers are aligned, and that one which they write overlaps no other.
static void settle(irc_instance *instance) {
  irc_executor *executor = instance->executor;
  int inputs = instance->executable->inputs.count;
  for (int i = 0; executor->methods->bind != NULL && i < instance->count; i++) {
    buffer *b = &instance->buffers[i];
    b->in_place = b->data != NULL && (uintptr_t)b->data % IRC_ALIGNMENT == 0 &&
                  (i < inputs || !overlaps_another(instance, b));
    executor->methods->bind(executor, i < inputs ? IRC_SPACE_INPUT : IRC_SPACE_OUTPUT,
                            i < inputs ? i : i - inputs, b->in_place ? b->data : NULL);
  }
  instance->settled = true;
}

static bool write_inputs(irc_instance *instance, irc_diag *diag) {
  irc_executor *executor = instance->executor;
  if (!instance->settled) {
    settle(instance);
  }
  for (int i = 0; i < instance->executable->inputs.count; i++) {
    const irc_port *port = &instance->executable->inputs.items[i];
    const buffer *input = &instance->buffers[i];
    if (input->data == NULL && irc_port_size(port) > 0) {
      return irc_fail(diag, IRC_BAD_INPUT, "the input '%s' is not bound", port->name);
    }
    if (input->data != NULL &&
        (!irc_input_check_frozen(port, input->data, diag) ||
         (!input->in_place && !executor->methods->write_input(executor, i, input->data, diag)))) {
      return false;
    }
  }
  return true;
}

static bool read_outputs(const irc_instance *instance, irc_diag *diag) {
  irc_executor *executor = instance->executor;
  const buffer *outputs = instance->buffers + instance->executable->inputs.count;
  for (int i = 0; i < instance->executable->visible_output_count; i++) {
    if (outputs[i].data != NULL && !outputs[i].in_place &&
        !executor->methods->read_output(executor, i, outputs[i].data, diag)) {
      return false;
    }
  }
  return true;
}

static bool perform_checks(const irc_instance *instance, irc_diag *diag) {
  fenv_t callers = irc_float_environment_enter();
  irc_outputs outputs = {0};
  bool passed = irc_outputs_read(&outputs, instance->executor, diag) &&
                irc_outputs_check(&outputs, instance->executable, diag);
  irc_outputs_free(&outputs);
  fesetenv(&callers);
  return passed;
}

bool irc_instance_run(irc_instance *instance, irc_diag *diag) {
  irc_diag_clear(diag);
  irc_executor *executor = instance->executor;
  return write_inputs(instance, diag) &&
         executor->methods->run(executor, &(irc_run){.kind = IRC_RUN_PLAIN}, diag) &&
         read_outputs(instance, diag) &&
         (instance->executable->checks.count == 0 || perform_checks(instance, diag));
}
