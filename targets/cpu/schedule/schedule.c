// What the CPU schedulers share.
#include "targets/cpu/schedule/schedule.h"

#include "targets/loop/pointwise.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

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
  if (c->options->threads == 1 || work < IRC_CPU_CYCLES_TO_SHARE) {
    return 1;
  }
  int64_t threads = irc_min(c->options->threads, work / IRC_CPU_CYCLES_PER_THREAD);
  int64_t each = work / threads / irc_max(IRC_CPU_IDLE_CYCLES / threads, IRC_CPU_SHORTEST_TASK);
  return threads * irc_max(1, irc_min(each, IRC_CPU_MOST_TASKS_PER_THREAD));
}

int64_t irc_cpu_run_tasks(const irc_cpu_context *c, const irc_kernel *kernel, irc_axes axes,
                          double cycles) {
  axes &= irc_kernel_varying(kernel);
  if (axes == 0 || irc_cpu_tasks(c, cycles) == 1) {
    return irc_cpu_tasks(c, cycles);
  }
  // A power of two is near enough, and lets kernels share their sizes.
  irc_sizes *s = kernel->indices.sizes;
  int shift = (int)lround(log2(cycles / (double)irc_kernel_points(kernel, axes)));
  int64_t scale = INT64_C(1) << irc_min(abs(shift), 40);
  int64_t work = (shift < 0 ? irc_size_div : irc_size_mul)(s, irc_kernel_size(kernel, axes), scale);
  int64_t most = c->options->threads;
  int64_t threads = irc_size_min(s, irc_size_div(s, work, IRC_CPU_CYCLES_PER_THREAD), most);
  int64_t each =
      irc_size_div(s, work, most * irc_max(IRC_CPU_IDLE_CYCLES / most, IRC_CPU_SHORTEST_TASK));
  each = irc_size_min(s, irc_size_max(s, each, 1), IRC_CPU_MOST_TASKS_PER_THREAD);
  return irc_size_choose(s, work, IRC_CPU_CYCLES_TO_SHARE, 1, irc_size_mul(s, threads, each));
}

double irc_cpu_with_fetching(double cycles, double bytes) {
  double fetching = bytes / IRC_CPU_MEMORY_BYTES_PER_CYCLE;
  return fmax(cycles, fetching) + (0.2 * fmin(cycles, fetching));
}

bool irc_cpu_streams(const irc_cpu_context *c, const irc_kernel *kernel) {
  const irc_buffer *output = &kernel->buffers.items[kernel->output];
  // An update in place leaves most of its buffer alone.
  irc_sum store = irc_index_sum(&kernel->indices, kernel->store);
  int64_t count = output->count;
  for (int i = 0; i < store.term_count; i++) {
    if (kernel->indices.atoms.items[store.terms[i].atom].kind == IRC_ATOM_NODE) {
      count = irc_kernel_points(kernel, store.axes);
    }
  }
  return !output->varying && !store.varies &&
         count * irc_dtype_size(output->dtype) > c->machine->l3_bytes / 2;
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
