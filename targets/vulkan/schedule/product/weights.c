// Putting a product's constant factors in the order that its schedulers read best. That order does
// not depend on the number of rows, so all of a weight's readers share one copy.
#include "targets/kernel/lower_value.h"
#include "targets/vulkan/schedule/integers.h"
#include "targets/vulkan/schedule/product/matmul.h"

// `lines` are the parallel axes that the factor has. With `along_depth` each line's depths are
// neighbours, and otherwise each depth's places along the `columns` among those axes.
static int pack_plain(const irc_gpu_job *job, int node, irc_axes columns, bool along_depth) {
  irc_kernel *kernel = job->kernel;
  irc_axes axes = irc_kernel_node(kernel, node)->axes;
  irc_axes depth = irc_kernel_axes(kernel, true);
  irc_axes lines = axes & ~depth;
  if (!irc_is_packable(kernel, node) || lines == 0 || (depth & ~axes) != 0) {
    return node;
  }
  irc_node load = *irc_kernel_node(kernel, irc_kernel_load_under(kernel, node));
  // Halves stay halves.
  irc_node top = *irc_kernel_node(kernel, node);
  bool widened = top.kind == IRC_NODE_POINTWISE &&
                 irc_is_half(irc_kernel_node(kernel, top.operands[0])->dtype);
  irc_axes last = irc_axis_bit(irc_last_axis(lines));
  columns = columns & last ? columns : last;
  irc_kernel *alone = irc_kernel_isolate(kernel, widened ? top.operands[0] : node, &columns);
  int64_t width = along_depth ? 1 : irc_kernel_points(kernel, columns);
  irc_axes outer = along_depth ? lines : lines & ~columns;
  irc_index index = irc_kernel_flat_index(kernel, lines & ~outer);
  index =
      irc_index_add(&kernel->indices, index, irc_kernel_flat_index(kernel, outer | depth), width);
  irc_packing packing = {lines & ~columns, depth, -1, irc_last_axis(columns), width};
  // Packing a window would multiply its size.
  bool helps = index != load.index &&
               irc_kernel_points(kernel, axes) <= kernel->buffers.items[load.buffer].count;
  int buffer = helps ? irc_pack(job->plan, alone, alone->result, &packing) : -1;
  if (buffer >= 0) {
    buffer = irc_kernel_add_buffer(kernel, alone->buffers.items[buffer]);
    node = irc_lower_cast(kernel, irc_node_load(kernel, buffer, index, IRC_NO_NODE), top.dtype);
  }
  irc_kernel_free(alone);
  return node;
}

static bool reads_along_depth(const irc_gpu_job *job, int node, int other, bool is_first) {
  const irc_kernel *kernel = job->kernel;
  irc_axes parallel = irc_kernel_axes(kernel, false);
  irc_axes last = parallel == 0 ? 0 : irc_axis_bit(irc_last_axis(parallel));
  irc_axes own = irc_node_axes(kernel, node) & ~irc_node_axes(kernel, other);
  if ((own & last) && irc_bytes_under(kernel, node) == IRC_NO_NODE) {
    return is_first || irc_gpu_uses_matrices(job, node, other) ||
           irc_natural_lanes(kernel, last) == 1;
  }
  irc_gpu_matmul m;
  // As rows, threads follow the other factor: along the channels of a depthwise convolution.
  return irc_gpu_matmul_describe(job, &m) || (irc_node_axes(kernel, other) & last) == 0 ||
         irc_runs_along_depth(kernel, other, last, irc_kernel_axes(kernel, true));
}

static int pack_factor(irc_gpu_job *job, int node, int other, bool is_first, bool wants_sums) {
  irc_kernel *kernel = job->kernel;
  irc_axes own =
      irc_node_axes(kernel, node) & ~irc_node_axes(kernel, other) & irc_kernel_axes(kernel, false);
  if (job->packed_count < IRC_MOST_PRODUCTS &&
      irc_pack_compact(job, node, own, wants_sums, &job->packed[job->packed_count])) {
    return job->packed[job->packed_count++].node;
  }
  bool along_depth = reads_along_depth(job, node, other, is_first);
  irc_factor factor;
  if (own != 0 || !irc_factor_of(kernel, node, &factor)) {
    return pack_plain(job, node, own, along_depth);
  }
  irc_replacement change = {factor.codes, pack_plain(job, factor.codes, own, along_depth)};
  return irc_kernel_replace(kernel, node, &change, 1);
}

static void pack_contraction(irc_gpu_job *job) {
  irc_kernel *kernel = job->kernel;
  if (!irc_gpu_uses_matrices(job, kernel->lhs, kernel->rhs)) {
    irc_scale_after_summing(kernel);
  }
  irc_factor f[2];
  bool bytes = irc_has_byte_factors(kernel, f) &&
               !(irc_kernel_varying(kernel) & irc_kernel_axes(kernel, true));
  kernel->lhs =
      pack_factor(job, kernel->lhs, kernel->rhs, true, bytes && irc_has_zero_point(kernel, &f[1]));
  kernel->rhs =
      pack_factor(job, kernel->rhs, kernel->lhs, false, bytes && irc_has_zero_point(kernel, &f[0]));
  kernel->stages.items[0].input = irc_lower_binary(kernel, IRC_OP_MUL, kernel->lhs, kernel->rhs);
  if (bytes && irc_gpu_fills_tiles(job) && !irc_failed(irc_plan_diag(job->plan))) {
    irc_leave_bytes(job, f);
  }
}

void irc_pack_weights(irc_gpu_job *job) {
  irc_kernel *kernel = job->kernel;
  if (kernel->kind == IRC_KERNEL_CONTRACTION) {
    pack_contraction(job);
    return;
  }
  // The weights of a swapped product are seldom read.
  int stages = kernel->stages.count - (kernel->swap_distance != 0);
  for (int stage = 0; kernel->kind == IRC_KERNEL_ROWS && stage < stages; stage++) {
    int left, weights;
    if (irc_stage_product(kernel, stage, &left, &weights)) {
      bool is_first =
          irc_kernel_node(kernel, kernel->stages.items[stage].input)->operands[0] == weights;
      weights = pack_factor(job, weights, left, is_first, false);
      kernel->stages.items[stage].input = irc_lower_binary(kernel, IRC_OP_MUL, left, weights);
    }
  }
}
