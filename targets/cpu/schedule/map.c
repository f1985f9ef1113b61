// Map kernels: vectors along the result's innermost axis.
#include "targets/cpu/schedule/schedule.h"
#include "targets/cpu/schedule/walk.h"

static void finish(void *context, const irc_point *point) {
  (void)context;
  irc_body_finish(point, NULL, 0);
}

enum { MOST_STRANDS = 8, MOST_LANES = 64, COSTLIEST_INTERLEAVING = 200 };

// Vector `number` of those that hold the strands' elements by turns.
static irc_reg interleave(irc_loops *b, const irc_reg *strands, int count, int number) {
  int lanes = irc_loop_lanes(b, strands[0]);
  irc_reg result = strands[lanes == 1 ? number : 0];
  for (int strand = 1; strand < count && lanes > 1; strand++) {
    int picks[MOST_LANES];
    for (int lane = 0; lane < lanes; lane++) {
      int element = (number * lanes) + lane;
      picks[lane] = element % count == strand ? lanes + (element / count)
                    : strand == 1             ? element / count
                                              : lane;
    }
    result = irc_loop_shuffle(b, result, strands[strand], picks, lanes);
  }
  return result;
}

static void finish_interleaved(void *context, const irc_point *origin) {
  (void)context;
  irc_point point = *origin;
  irc_loops *b = point.b;
  const irc_kernel *kernel = point.kernel;
  int inner = irc_last_axis(irc_kernel_axes(kernel, false));
  int count = (int)kernel->axes[inner].extent;
  irc_reg strands[MOST_STRANDS] = {0};
  for (int i = count - 1; i >= 0; i--) {
    point.at[inner] = irc_loop_int(b, i);
    strands[i] = irc_body_value(&point, kernel->result, NULL, 0);
  }
  irc_reg output = irc_body_buffer(&point, kernel->output);
  irc_reg start = irc_body_index(&point, kernel->store);
  irc_reg left = irc_loop_scaled(b, irc_loop_int(b, irc_axis_size(kernel, inner - 1)),
                                 point.at[inner - 1], -1);
  for (int i = 0; i < count; i++) {
    int64_t first = (int64_t)i * point.lanes;
    irc_reg stored = irc_loop_plus(b, irc_loop_times(b, left, count), -first);
    irc_reg mask = point.mask ? irc_first_lanes(b, stored, point.lanes) : IRC_NO_REG;
    irc_reg value =
        irc_loop_convert(b, interleave(b, strands, count, i), irc_loop_dtype(b, output));
    irc_loop_store(b, output, irc_loop_plus(b, start, first), value, mask);
  }
}

// Whether the innermost axis is too short for vectors, and they can lie along the next one.
static bool interleaves(const irc_kernel *kernel, int inner, int lanes, int cost) {
  if (inner < 1) {
    return false;
  }
  const irc_indices *pool = &kernel->indices;
  int64_t count = kernel->axes[inner].extent;
  int64_t stride = irc_read_stride(kernel, kernel->result, inner - 1);
  return count < lanes && count <= MOST_STRANDS && !kernel->axes[inner].varying &&
         count * cost <= COSTLIEST_INTERLEAVING && kernel->axes[inner - 1].extent >= lanes / 2 &&
         irc_index_sum(pool, kernel->store).tangled >> (inner - 1) == 0 &&
         irc_index_stride(pool, kernel->store, inner) == 1 &&
         irc_index_stride(pool, kernel->store, inner - 1) == count && (stride == 0 || stride == 1);
}

// Long runs of cheap ops hold few registers, and need many vectors in flight to hide their latency.
static int choose_unroll(const irc_kernel *kernel, int cost) {
  return cost > 16 && cost <= 2 * kernel->nodes.count ? IRC_CPU_LONG_CHAIN_UNROLL : IRC_CPU_UNROLL;
}

void irc_cpu_map(const irc_cpu_context *c, const irc_kernel *kernel, const char *step) {
  int lanes = irc_cpu_lanes(c, kernel);
  irc_axes axes = irc_kernel_axes(kernel, false);
  int inner = irc_last_axis(axes);
  int cost = irc_kernel_cost(kernel, kernel->result);
  bool interleaved = interleaves(kernel, inner, lanes, cost);
  if (lanes > 1 && !interleaved && irc_cpu_transpose(c, kernel, step)) {
    return;
  }
  irc_axes walked = interleaved ? axes & ~irc_axis_bit(inner--) : axes;
  int64_t stride = inner < 0 ? 1 : irc_read_stride(kernel, kernel->result, inner);
  bool gathers = stride != 0 && stride != 1;
  // With little arithmetic to share, a gather is no faster than its loads one at a time.
  if (gathers && cost < 4) {
    lanes = 1;
  }
  int unroll = lanes == 1 || gathers || interleaved ? 1 : choose_unroll(kernel, cost);
  irc_visitor visitor = {interleaved ? finish_interleaved : finish, NULL, lanes * unroll, lanes};
  double vectors = (double)irc_kernel_points(kernel, axes) / lanes;
  int64_t tasks = irc_cpu_run_tasks(c, kernel, axes, vectors * (3 + (cost * 0.75)));
  irc_partition partition = irc_partition_axes(kernel, walked, inner, tasks, visitor.widest);

  irc_loops *b = irc_loops_for(kernel, IRC_I64);
  irc_point point = irc_point_new(b, kernel);
  point.stream = irc_cpu_streams(c, kernel) ? IRC_STREAM_IF_ALIGNED : IRC_STREAM_NOTHING;
  point.loads_unaligned = true;
  irc_walk_part(point, &partition, irc_loop_id_of(b, IRC_ID_GROUP_X), &visitor);
  irc_launch_shape shape = {{irc_partition_count(&partition)}, .step = step};
  if (lanes == 1) {
    irc_cpu_launch(c, kernel, b, shape, "scalar map");
  } else {
    irc_cpu_launch(c, kernel, b, shape, "map, %d x %d lanes%s", unroll, lanes,
                   interleaved ? ", interleaved" : "");
  }
}
