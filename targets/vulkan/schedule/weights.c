// Putting a contraction's constant factors in the order that its scheduler reads best.
#include "targets/plan/pack.h"
#include "targets/vulkan/schedule/matmul.h"

// `lines` are the parallel axes that the factor has. With `along_depth` each line's depths are
// neighbours, and otherwise each depth's places along the last of those axes.
static int pack_factor(const irc_gpu_job *job, int node, bool along_depth) {
  irc_kernel *kernel = job->kernel;
  irc_axes axes = irc_kernel_node(kernel, node)->axes;
  irc_axes depth = irc_kernel_axes(kernel, true);
  irc_axes lines = axes & ~depth;
  if (!irc_is_packable(kernel, node) || lines == 0 || (depth & ~axes) != 0) {
    return node;
  }
  irc_node load = *irc_kernel_node(kernel, irc_kernel_load_under(kernel, node));
  int column = irc_last_axis(lines);
  int64_t width = along_depth ? 1 : kernel->axes[column].extent;
  irc_axes outer = along_depth ? lines : lines & ~irc_axis_bit(column);
  irc_indices *pool = &kernel->indices;
  irc_index index = irc_kernel_flat_index(kernel, lines & ~outer);
  index = irc_index_add(pool, index, irc_kernel_flat_index(kernel, outer | depth), width);
  // Packing a window would multiply its size.
  if (index == load.index ||
      irc_kernel_points(kernel, axes) > kernel->buffers.items[load.buffer].count) {
    return node;
  }
  // Halves stay halves.
  const irc_node *top = irc_kernel_node(kernel, node);
  bool widened = top->kind == IRC_NODE_POINTWISE &&
                 irc_is_half(irc_kernel_node(kernel, top->operands[0])->dtype);
  irc_dtype dtype = top->dtype;
  irc_packing packing = {lines & ~irc_axis_bit(column), depth, -1, column, width};
  int buffer = irc_pack(job->plan, kernel, widened ? top->operands[0] : node, &packing);
  if (buffer < 0) {
    return node;
  }
  int packed = irc_node_load(kernel, buffer, index, IRC_NO_NODE);
  return irc_node_pointwise(kernel, IRC_OP_CAST, dtype, packed, IRC_NO_NODE, IRC_NO_NODE);
}

static bool reads_along_depth(const irc_gpu_job *job, int node, int other) {
  const irc_kernel *kernel = job->kernel;
  irc_axes parallel = irc_kernel_axes(kernel, false);
  irc_axes last = parallel == 0 ? 0 : irc_axis_bit(irc_last_axis(parallel));
  irc_gpu_matmul m;
  if (irc_gpu_matmul_describe(job, &m)) {
    return m.matrices || node == m.left.node || irc_natural_lanes(kernel, last) == 1;
  }
  // As rows, threads follow the other factor: along the channels of a depthwise convolution.
  return (irc_kernel_node(kernel, other)->axes & last) == 0 ||
         irc_runs_along_depth(kernel, other, last, irc_kernel_axes(kernel, true));
}

void irc_pack_weights(const irc_gpu_job *job) {
  irc_kernel *kernel = job->kernel;
  kernel->lhs = pack_factor(job, kernel->lhs, reads_along_depth(job, kernel->lhs, kernel->rhs));
  kernel->rhs = pack_factor(job, kernel->rhs, reads_along_depth(job, kernel->rhs, kernel->lhs));
  irc_dtype dtype = irc_kernel_node(kernel, kernel->lhs)->dtype;
  kernel->stages.items[0].input =
      irc_node_pointwise(kernel, IRC_OP_MUL, dtype, kernel->lhs, kernel->rhs, IRC_NO_NODE);
}
