// Rewriting products of two quantised factors.
#include "targets/vulkan/schedule/integers.h"

#include "targets/kernel/lower_value.h"
#include "targets/vulkan/schedule/packed.h"

static int as_integer(irc_kernel *kernel, int node) {
  return node == IRC_NO_NODE ? irc_lower_number(kernel, IRC_I32, 0)
                             : irc_lower_cast(kernel, node, IRC_I32);
}

bool irc_has_zero_point(const irc_kernel *kernel, const irc_factor *factor) {
  double zero = 0;
  return !irc_node_is_uniform(kernel, factor->zero, &zero) || zero != 0;
}

static int padded(irc_kernel *kernel, const irc_factor *factor, int value, int fill) {
  irc_dtype dtype = irc_kernel_node(kernel, value)->dtype;
  return factor->inside == IRC_NO_NODE
             ? value
             : irc_node_pointwise(kernel, IRC_OP_WHERE, dtype, factor->inside, value, fill);
}

static int centred_codes(irc_kernel *kernel, const irc_factor *factor) {
  int codes = as_integer(kernel, factor->codes);
  if (irc_has_zero_point(kernel, factor)) {
    codes = irc_lower_binary(kernel, IRC_OP_SUB, codes, as_integer(kernel, factor->zero));
  }
  return padded(kernel, factor, codes, as_integer(kernel, IRC_NO_NODE));
}

// Gives the kernel these factors, and returns their sum.
static int set_factors(irc_kernel *kernel, int lhs, int rhs) {
  kernel->lhs = lhs;
  kernel->rhs = rhs;
  kernel->stages.count = 0;
  return irc_kernel_add_stage(kernel, IRC_OP_ADD, irc_lower_binary(kernel, IRC_OP_MUL, lhs, rhs),
                              irc_kernel_axes(kernel, false));
}

void irc_scale_after_summing(irc_kernel *kernel) {
  irc_factor f[2];
  if ((irc_kernel_varying(kernel) & irc_kernel_axes(kernel, true)) ||
      !irc_factor_of(kernel, kernel->lhs, &f[0]) || !irc_factor_of(kernel, kernel->rhs, &f[1])) {
    return;
  }
  irc_axes depth = irc_kernel_axes(kernel, true);
  irc_replacement change = {kernel->stages.items[0].accumulator};
  irc_dtype dtype = irc_kernel_node(kernel, change.from)->dtype;
  double largest = (double)irc_kernel_points(kernel, depth);
  for (int i = 0; i < 2; i++) {
    int64_t reach = irc_factor_reach(kernel, &f[i]);
    largest *= (double)reach;
    if (f[i].offset != IRC_NO_NODE || (irc_node_axes(kernel, f[i].scale) & depth) ||
        (reach == INT32_MAX && dtype != IRC_I32)) {
      return;
    }
  }
  // An integer sum may wrap, as the op's own would.
  if (dtype != IRC_I32 && largest >= INT32_MAX) {
    return;
  }
  int lhs = centred_codes(kernel, &f[0]);
  change.to = irc_lower_cast(kernel, set_factors(kernel, lhs, centred_codes(kernel, &f[1])), dtype);
  int scale = f[0].scale == IRC_NO_NODE ? f[1].scale : f[0].scale;
  if (f[0].scale != IRC_NO_NODE && f[1].scale != IRC_NO_NODE) {
    scale = irc_lower_binary(kernel, IRC_OP_MUL, f[0].scale, f[1].scale);
  }
  change.to =
      scale == IRC_NO_NODE ? change.to : irc_lower_binary(kernel, IRC_OP_MUL, change.to, scale);
  kernel->result = irc_kernel_replace(kernel, kernel->result, &change, 1);
}

// Padding must be able to hold the zero point.
static bool is_byte_factor(const irc_kernel *kernel, int node, irc_factor *f) {
  if (irc_kernel_node(kernel, node)->dtype != IRC_I32 || !irc_factor_of(kernel, node, f) ||
      f->scale != IRC_NO_NODE || f->offset != IRC_NO_NODE ||
      (irc_node_axes(kernel, f->zero) & irc_kernel_axes(kernel, true))) {
    return false;
  }
  if (f->inside == IRC_NO_NODE || f->zero == IRC_NO_NODE) {
    return true;
  }
  irc_bounds zero = irc_node_bounds(kernel, f->zero);
  int64_t least = irc_is_signed(irc_kernel_node(kernel, f->codes)->dtype) ? INT8_MIN : 0;
  return zero.low >= least && zero.high <= least + UINT8_MAX;
}

bool irc_has_byte_factors(const irc_kernel *kernel, irc_factor factors[2]) {
  return is_byte_factor(kernel, kernel->lhs, &factors[0]) &&
         is_byte_factor(kernel, kernel->rhs, &factors[1]);
}

int irc_bytes_under(const irc_kernel *kernel, int node) {
  const irc_node *cast = irc_kernel_node(kernel, node);
  if (cast->kind != IRC_NODE_POINTWISE || cast->op != IRC_OP_CAST || cast->dtype != IRC_I32) {
    return IRC_NO_NODE;
  }
  irc_dtype from = irc_kernel_node(kernel, cast->operands[0])->dtype;
  return from == IRC_I8 || from == IRC_U8 ? cast->operands[0] : IRC_NO_NODE;
}

// The sum of a factor over the depth, from its packing or from a launch of its own.
static int sum_over_depth(irc_gpu_job *job, int node, const irc_packed *packed) {
  irc_kernel *kernel = job->kernel;
  irc_axes depth = irc_kernel_axes(kernel, true);
  irc_axes lines = irc_node_axes(kernel, node) & ~depth;
  if (packed != NULL) {
    irc_index line = irc_index_add(&kernel->indices, irc_kernel_flat_index(kernel, packed->columns),
                                   irc_kernel_flat_index(kernel, packed->compact.packing.batch),
                                   irc_kernel_points(kernel, packed->columns));
    int64_t biases = (int32_t)(packed->compact.bias * irc_kernel_points(kernel, depth));
    return irc_lower_binary(kernel, IRC_OP_ADD,
                            irc_node_load(kernel, packed->compact.sums, line, IRC_NO_NODE),
                            irc_lower_number(kernel, IRC_I32, (double)biases));
  }
  int sums = irc_gpu_temporary(job, IRC_I32, irc_kernel_points(kernel, lines));
  irc_index line = irc_kernel_flat_index(kernel, lines);
  irc_kernel *rows = irc_kernel_extract_sum(kernel, node, sums, line);
  irc_emit_step(job, rows, "sums");
  irc_kernel_free(rows);
  return irc_node_load(kernel, sums, line, IRC_NO_NODE);
}

// With codes a and b, and zero points y and z, the sum of (a - y)(b - z) is that of a b, less z
// times that of a, less y times that of b - z.
void irc_leave_bytes(irc_gpu_job *job, const irc_factor factors[2]) {
  irc_kernel *kernel = job->kernel;
  int sides[] = {kernel->lhs, kernel->rhs};
  irc_packed *packed[2] = {0};
  for (int i = 0; i < 2; i++) {
    irc_factor f = factors[i];
    for (int j = 0; j < job->packed_count; j++) {
      packed[i] = job->packed[j].node == sides[i] ? &job->packed[j] : packed[i];
    }
    f.codes = packed[i] != NULL ? packed[i]->compact.factor.codes : f.codes;
    irc_dtype dtype = irc_kernel_node(kernel, f.codes)->dtype;
    int fill = irc_lower_cast(kernel, as_integer(kernel, f.zero), dtype);
    sides[i] = as_integer(kernel, padded(kernel, &f, f.codes, fill));
  }
  irc_replacement change = {kernel->stages.items[0].accumulator};
  change.to = set_factors(kernel, sides[0], sides[1]);
  for (int i = 0; i < 2; i++) {
    if (!irc_has_zero_point(kernel, &factors[!i])) {
      continue;
    }
    int sum = sum_over_depth(job, sides[i], packed[i]);
    if (i == 1) {
      int32_t depth = (int32_t)irc_kernel_points(kernel, irc_kernel_axes(kernel, true));
      sum =
          irc_lower_binary(kernel, IRC_OP_SUB, sum,
                           irc_lower_binary(kernel, IRC_OP_MUL, as_integer(kernel, factors[1].zero),
                                            irc_lower_number(kernel, IRC_I32, depth)));
    }
    sum = irc_lower_binary(kernel, IRC_OP_MUL, sum, as_integer(kernel, factors[!i].zero));
    change.to = irc_lower_binary(kernel, IRC_OP_SUB, change.to, sum);
  }
  kernel->result = irc_kernel_replace(kernel, kernel->result, &change, 1);
  for (int i = 0; i < 2; i++) {
    if (packed[i] != NULL) {
      packed[i]->node = sides[i];
      packed[i]->compact.factor.zero = IRC_NO_NODE;
    }
  }
}
