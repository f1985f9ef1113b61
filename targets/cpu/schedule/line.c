// Line kernels: each task takes whole lines.
#include "targets/loop/line.h"
#include "targets/cpu/schedule/schedule.h"

void irc_cpu_lines(const irc_cpu_context *c, const irc_kernel *kernel) {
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
