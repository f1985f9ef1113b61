// Line kernels: each task takes whole lines.
#include "targets/loop/line.h"
#include "targets/cpu/schedule/sort.h"

typedef enum { IN_PLACE, BY_RANKS, BY_RADIX } method;

static method choose_method(const irc_cpu_context *c, const irc_kernel *kernel) {
  int64_t bound = irc_size_bound(kernel->line.extent);
  if (kernel->line.op != IRC_OP_ARG_SORT || bound > IRC_CPU_LONGEST_RADIX_SORT) {
    return IN_PLACE;
  }
  int size = (int)irc_max(irc_dtype_size(irc_kernel_node(kernel, kernel->line.input)->dtype), 4);
  if (bound * size > (int64_t)IRC_CPU_LONGEST_RANK_SORT * c->machine->vector_bytes) {
    return BY_RADIX;
  }
  return c->options->schedule == IRC_SCHEDULE_PLAIN ? IN_PLACE : BY_RANKS;
}

void irc_cpu_lines(const irc_cpu_context *c, const irc_kernel *kernel) {
  irc_axes parallel = irc_kernel_axes(kernel, false);
  irc_sizes *s = kernel->indices.sizes;
  irc_axes all = parallel | irc_kernel_axes(kernel, true);
  int64_t lines = irc_kernel_size(kernel, parallel);
  method way = choose_method(c, kernel);
  double per_element = way != IN_PLACE ? 25 : kernel->line.op == IRC_OP_ARG_SORT ? 100 : 4;
  double cycles = (double)irc_kernel_points(kernel, all) * per_element;
  int64_t each = irc_size_ceil_div(
      s, lines, irc_size_min(s, lines, irc_cpu_run_tasks(c, kernel, all, cycles)));
  irc_loops *b = irc_loops_for(kernel, IRC_I64);
  irc_point point = irc_point_new(b, kernel);
  irc_reg first = irc_loop_times(b, irc_loop_id_of(b, IRC_ID_GROUP_X), each);
  irc_reg end = irc_loop_binary_int(b, IRC_LOOP_MIN, irc_loop_plus(b, first, each), lines);
  irc_point_unflatten(&point, parallel, irc_loop_for(b, first, end, 1));
  if (way == BY_RANKS) {
    irc_emit_rank_sort(&point, c->machine->vector_bytes);
  } else {
    (way == BY_RADIX ? irc_emit_radix_sort : irc_emit_line)(&point);
  }
  irc_loop_end(b);
  irc_cpu_launch(c, kernel, b, (irc_launch_shape){{irc_size_ceil_div(s, lines, each)}},
                 "line by line%s",
                 way == BY_RANKS   ? ", by ranks"
                 : way == BY_RADIX ? ", by radix"
                                   : "");
}
