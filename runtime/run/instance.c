// Running an executable on a caller's buffers: the public face of an executor.
#include "irc/runtime.h"

#include "runtime/base/clock.h"
#include "runtime/base/float_environment.h"
#include "runtime/measure/ceilings.h"
#include "runtime/measure/measure.h"
#include "runtime/program/outputs.h"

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
  int device;
  double ready_ms; // spent compiling or loading the executable, and making the executor
};

irc_instance *irc_instance_new(const irc_executable *executable, int threads, int device,
                               irc_diag *diag) {
  irc_diag_clear(diag);
  if (threads < 0 || threads > IRC_MOST_THREADS || device < -1) {
    irc_fail(diag, IRC_BAD_INPUT, "expected 0 to %d threads and a device from -1, found %d and %d",
             IRC_MOST_THREADS, threads, device);
    return NULL;
  }
  fenv_t callers = irc_float_environment_enter();
  int64_t start_ns = irc_now_ns();
  irc_executor *executor =
      irc_executor_new(executable, &(irc_executor_options){threads, device}, diag);
  irc_instance *instance = NULL;
  if (executor != NULL) {
    int count = executable->inputs.count + executable->visible_output_count;
    instance = IRC_NEW(irc_instance, 1);
    *instance = (irc_instance){
        executable, executor,         IRC_NEW(buffer, count),
        count,      .device = device, .ready_ms = (double)(irc_now_ns() - start_ns) / 1e6};
    for (int i = 0; i < executable->stages.count; i++) {
      instance->ready_ms += executable->stages.items[i].ms;
    }
  }
  fesetenv(&callers);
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
static void settle(irc_instance *instance, bool copy_all) {
  irc_executor *executor = instance->executor;
  int inputs = instance->executable->inputs.count;
  for (int i = 0; executor->methods->bind != NULL && i < instance->count; i++) {
    buffer *b = &instance->buffers[i];
    b->in_place = !copy_all && b->data != NULL && (uintptr_t)b->data % IRC_ALIGNMENT == 0 &&
                  (i < inputs || !overlaps_another(instance, b));
    executor->methods->bind(executor, i < inputs ? IRC_SPACE_INPUT : IRC_SPACE_OUTPUT,
                            i < inputs ? i : i - inputs, b->in_place ? b->data : NULL);
  }
  instance->settled = !copy_all;
}

static bool write_inputs(const irc_instance *instance, irc_diag *diag) {
  irc_executor *executor = instance->executor;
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
  if (!instance->settled) {
    settle(instance, false);
  }
  return write_inputs(instance, diag) &&
         executor->methods->run(executor, &(irc_run){.kind = IRC_RUN_PLAIN}, diag) &&
         read_outputs(instance, diag) &&
         (instance->executable->checks.count == 0 || perform_checks(instance, diag));
}

static const irc_executable *ceiling_kernels_of(void *instance, irc_diag *diag) {
  const irc_executable *kernels = ((irc_instance *)instance)->executable->ceiling_kernels;
  if (kernels == NULL) {
    irc_fail(diag, IRC_BAD_INPUT, "the model lacks the kernels that measure the machine");
  }
  return kernels;
}

static irc_report *measure(irc_instance *instance, int iterations, irc_diag *diag) {
  const irc_executable *executable = instance->executable;
  irc_inputs inputs = {.count = executable->inputs.count};
  inputs.items = IRC_NEW(irc_input, inputs.count);
  for (int i = 0; i < inputs.count; i++) {
    const irc_port *port = &executable->inputs.items[i];
    const char *data = instance->buffers[i].data;
    inputs.items[i] =
        (irc_input){port->name, {port->type, data != NULL ? data : ""}, "given", true};
  }
  irc_subject subject = {instance->executor, &inputs, instance->ready_ms, {iterations}};
  irc_report *report = irc_measure(&subject, diag);
  free(inputs.items);
  if (report == NULL || !read_outputs(instance, diag) || !perform_checks(instance, diag)) {
    irc_report_free(report);
    return NULL;
  }
  irc_diag ignored = {0}; // a report is still of use without its roofline
  irc_report_add_ceilings(
      report, &(irc_ceiling_source){ceiling_kernels_of, instance, instance->device}, &ignored);
  return report;
}

irc_report *irc_instance_measure(irc_instance *instance, int iterations, irc_diag *diag) {
  irc_diag_clear(diag);
  if (iterations < 0 || iterations > IRC_MOST_ITERATIONS) {
    irc_fail(diag, IRC_BAD_INPUT, "expected 0 to %d iterations, found %d", IRC_MOST_ITERATIONS,
             iterations);
    return NULL;
  }
  settle(instance, true); // the report times the transfers
  fenv_t callers = irc_float_environment_enter();
  irc_report *report = write_inputs(instance, diag) ? measure(instance, iterations, diag) : NULL;
  fesetenv(&callers);
  return report;
}
