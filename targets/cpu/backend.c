// The CPU back end: picks a scheduler for each kernel.
#include "targets/cpu/generate.h"
#include "targets/cpu/schedule.h"
#include "targets/line.h"
#include "targets/pointwise.h"

#include <stdarg.h>
#include <stdio.h>

typedef struct {
  irc_backend base;
  irc_cpu_machine machine;
} cpu_backend;

int irc_cpu_lanes(const irc_cpu_context *c, const irc_kernel *kernel) {
  if (c->options->schedule == IRC_SCHEDULE_PLAIN) {
    return 1;
  }
  bool *live = irc_kernel_live_nodes(kernel);
  irc_axes innermost = irc_axis_bit(kernel->axis_count ? kernel->axis_count - 1 : 0);
  int64_t widest = irc_dtype_size(irc_working_type(kernel->buffers.items[kernel->output].dtype));
  for (int id = 0; id < kernel->nodes.count; id++) {
    const irc_node *node = irc_kernel_node(kernel, id);
    if (live[id] && (node->axes & innermost)) {
      widest = irc_max(widest, irc_dtype_size(irc_working_type(node->dtype)));
    }
  }
  free(live);
  return c->machine->vector_bytes / (int)widest;
}

int64_t irc_cpu_tasks(const irc_cpu_context *c, double cycles) {
  int64_t work = cycles < 1e15 ? (int64_t)cycles : (int64_t)1e15;
  int64_t threads = irc_min(c->options->threads, work / IRC_CPU_CYCLES_PER_THREAD);
  if (threads <= 1) {
    return 1;
  }
  int64_t each = work / threads / IRC_CPU_CYCLES_PER_TASK;
  return threads * irc_max(1, irc_min(each, IRC_CPU_MOST_TASKS_PER_THREAD));
}

bool irc_cpu_streams(const irc_cpu_context *c, const irc_kernel *kernel) {
  const irc_buffer *output = &kernel->buffers.items[kernel->output];
  return output->count * irc_dtype_size(output->dtype) > c->machine->l3_bytes / 2;
}

void irc_cpu_launch(const irc_cpu_context *c, const irc_kernel *kernel, irc_loops *code,
                    irc_launch_shape shape, const char *format, ...) {
  char description[160];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(description, sizeof description, format, arguments);
  va_end(arguments);
  shape.schedule = description;
  irc_plan_launch(c->plan, kernel, code, &shape);
}

static void schedule_lines(const irc_cpu_context *c, const irc_kernel *kernel) {
  irc_axes parallel = irc_kernel_axes(kernel, false);
  int64_t lines = irc_kernel_points(kernel, parallel);
  double length = (double)irc_kernel_points(kernel, irc_kernel_axes(kernel, true));
  double per_element = kernel->line.op == IRC_OP_ARG_SORT ? 100 : 4;
  int64_t tasks = irc_min(lines, irc_cpu_tasks(c, (double)lines * length * per_element));
  int64_t each = irc_ceil_div(lines, tasks);
  irc_loops *b = irc_loops_new(IRC_I64);
  irc_point point = irc_point_new(b, kernel);
  irc_reg first = irc_loop_times(b, irc_loop_id_of(b, IRC_ID_GROUP_X), each);
  irc_reg end = irc_loop_binary_int(b, IRC_LOOP_MIN, irc_loop_plus(b, first, each), lines);
  irc_point_unflatten(&point, parallel, irc_loop_for(b, first, end, 1));
  irc_emit_line(&point);
  irc_loop_end(b);
  irc_cpu_launch(c, kernel, b, (irc_launch_shape){{irc_ceil_div(lines, each)}}, "line by line");
}

static bool schedule(irc_backend *backend, irc_plan *plan, irc_kernel *kernel) {
  irc_cpu_context c = {&((cpu_backend *)backend)->machine, backend->options, plan};
  switch (kernel->kind) {
  case IRC_KERNEL_MAP:
    irc_cpu_map(&c, kernel, NULL);
    break;
  case IRC_KERNEL_CONTRACTION:
    if (c.options->schedule == IRC_SCHEDULE_PLAIN || !irc_cpu_matmul(&c, kernel)) {
      irc_cpu_rows(&c, kernel);
    }
    break;
  case IRC_KERNEL_ROWS:
    irc_cpu_rows(&c, kernel);
    break;
  case IRC_KERNEL_ATTENTION:
    irc_cpu_attention(&c, kernel);
    break;
  case IRC_KERNEL_LINE:
    schedule_lines(&c, kernel);
    break;
  }
  return !irc_failed(irc_plan_diag(plan));
}

static bool generate(irc_backend *backend, irc_loops *const *code, irc_executable *executable,
                     irc_diag *diag) {
  return irc_cpu_generate(&((cpu_backend *)backend)->machine, backend->options, code, executable,
                          diag);
}

static irc_loops *ceiling(irc_backend *backend, irc_ceiling_kernel kernel) {
  const irc_cpu_machine *machine = &((cpu_backend *)backend)->machine;
  if (kernel == IRC_CEILING_MATRIX) {
    return NULL;
  }
  irc_loops *b = irc_loops_new(IRC_I64);
  irc_emit_ceiling(b, kernel,
                   (irc_ceiling_shape){.lanes = machine->vector_bytes / (int)sizeof(float),
                                       .threads = 1,
                                       .accumulators = machine->vector_registers * 3 / 4,
                                       .streams = true});
  return b;
}

static void destroy(irc_backend *backend) {
  free(backend);
}

irc_backend *irc_cpu_backend_new(const irc_compile_options *options, irc_diag *diag) {
  cpu_backend *backend = IRC_NEW(cpu_backend, 1);
  backend->base = (irc_backend){options, schedule, generate, destroy, ceiling};
  if (!irc_cpu_machine_describe(options->cpu, &backend->machine, diag)) {
    free(backend);
    return NULL;
  }
  return &backend->base;
}
