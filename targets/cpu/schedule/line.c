// Line kernels: each task takes whole lines.
#include "targets/loop/line.h"
#include "targets/cpu/schedule/sort.h"

void irc_cpu_lines(const irc_cpu_context *c, const irc_kernel *kernel) {
  irc_axes parallel = irc_kernel_axes(kernel, false);
  irc_sizes *s = kernel->indices.sizes;
  irc_axes all = parallel | irc_kernel_axes(kernel, true);
  int64_t lines = irc_kernel_size(kernel, parallel);
  bool by_radix = irc_cpu_sorts_by_radix(kernel);
  double per_element = by_radix ? 25 : kernel->line.op == IRC_OP_ARG_SORT ? 100 : 4;
  double cycles = (double)irc_kernel_points(kernel, all) * per_element;
  int64_t each = irc_size_ceil_div(
      s, lines, irc_size_min(s, lines, irc_cpu_run_tasks(c, kernel, all, cycles)));
  irc_loops *b = irc_loops_for(kernel, IRC_I64);
  irc_point point = irc_point_new(b, kernel);
  irc_reg first = irc_loop_times(b, irc_loop_id_of(b, IRC_ID_GROUP_X), each);
  irc_reg end = irc_loop_binary_int(b, IRC_LOOP_MIN, irc_loop_plus(b, first, each), lines);
  irc_point_unflatten(&point, parallel, irc_loop_for(b, first, end, 1));
  (by_radix ? irc_emit_radix_sort : irc_emit_line)(&point);
  irc_loop_end(b);
  irc_cpu_launch(c, kernel, b, (irc_launch_shape){{irc_size_ceil_div(s, lines, each)}},
                 by_radix ? "line by line, by radix" : "line by line");
}
