// Map kernels: vectors along the result's innermost axis.
#include "targets/cpu/schedule/schedule.h"
#include "targets/cpu/schedule/walk.h"

static void finish(void *context, const irc_point *point) {
  (void)context;
  irc_body_finish(point, NULL, 0);
}

// Long runs of cheap ops hold few registers, and need many vectors in flight to hide their latency.
static int choose_unroll(const irc_kernel *kernel, int cost) {
  return cost > 16 && cost <= 2 * kernel->nodes.count ? IRC_CPU_LONG_CHAIN_UNROLL : IRC_CPU_UNROLL;
}

void irc_cpu_map(const irc_cpu_context *c, const irc_kernel *kernel, const char *step) {
  int lanes = irc_cpu_lanes(c, kernel);
  if (lanes > 1 && irc_cpu_transpose(c, kernel, step)) {
    return;
  }
  irc_axes axes = irc_kernel_axes(kernel, false);
  int inner = irc_last_axis(axes);
  int cost = irc_kernel_cost(kernel, kernel->result);
  int64_t stride = inner < 0 ? 1 : irc_read_stride(kernel, kernel->result, inner);
  bool gathers = stride != 0 && stride != 1;
  // With little arithmetic to share, a gather is no faster than its loads one at a time.
  if (gathers && cost < 4) {
    lanes = 1;
  }
  int unroll = lanes == 1 || gathers ? 1 : choose_unroll(kernel, cost);
  irc_visitor visitor = {finish, NULL, lanes * unroll, lanes};
  double vectors = (double)irc_kernel_points(kernel, axes) / lanes;
  int64_t tasks = irc_cpu_run_tasks(c, kernel, axes, vectors * (3 + (cost * 0.75)));
  irc_partition partition = irc_partition_axes(kernel, axes, inner, tasks, visitor.widest);

  irc_loops *b = irc_loops_for(kernel, IRC_I64);
  irc_point point = irc_point_new(b, kernel);
  point.stream = irc_cpu_streams(c, kernel) ? IRC_STREAM_IF_ALIGNED : IRC_STREAM_NOTHING;
  point.loads_unaligned = true;
  irc_walk_part(point, &partition, irc_loop_id_of(b, IRC_ID_GROUP_X), &visitor);
  irc_launch_shape shape = {{irc_partition_count(&partition)}, .step = step};
  if (lanes == 1) {
    irc_cpu_launch(c, kernel, b, shape, "scalar map");
  } else {
    irc_cpu_launch(c, kernel, b, shape, "map, %d x %d lanes", unroll, lanes);
  }
}
