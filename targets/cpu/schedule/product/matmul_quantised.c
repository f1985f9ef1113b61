// Plans a product with quantised weights: chooses the step that multiplies its operands, and sets
// out what must be done to the sums of stored codes to make them sums of the factors.
#include "targets/cpu/schedule/product/matmul.h"
#include "targets/kernel/lower_value.h"
#include "targets/loop/pointwise.h"

static bool is_zero(const irc_kernel *kernel, int node) {
  double value = 0;
  return irc_node_is_uniform(kernel, node, &value) && value == 0;
}

static irc_axes parameter_axes(const irc_kernel *kernel, const irc_factor *factor) {
  return irc_node_axes(kernel, factor->scale) | irc_node_axes(kernel, factor->zero) |
         irc_node_axes(kernel, factor->offset);
}

// The block must nest with the units of the packed codes.
static int64_t nested_block(const irc_matmul *m, int64_t block, int64_t length) {
  int64_t unit = m->weights.unit;
  if (block == 0 || block >= length) {
    return irc_round_up(length, unit);
  }
  return block % unit == 0 ? block : irc_common_divisor(block, unit);
}

// Sets the depth over which integers can be summed before they are scaled.
static bool choose_block(const irc_kernel *kernel, irc_matmul *m, const irc_factor *left,
                         int inner) {
  const irc_factor *right = &m->weights.factor;
  irc_axes reduced = irc_kernel_axes(kernel, true);
  int64_t reach = irc_factor_reach(kernel, left);
  if (left->offset != IRC_NO_NODE || reach == INT32_MAX ||
      (irc_node_axes(kernel, left->zero) & reduced)) {
    return false;
  }
  double largest = (double)reach * (double)irc_factor_reach(kernel, right) * (double)m->depth;
  bool varies = (parameter_axes(kernel, left) | parameter_axes(kernel, right)) & reduced;
  m->block = 0;
  // An integer sum may wrap, as the op's own would.
  if (!varies && right->offset == IRC_NO_NODE && (m->dtype == IRC_I32 || largest < INT32_MAX)) {
    return true;
  }
  int64_t block = irc_common_divisor(irc_factor_block(kernel, left, inner),
                                     irc_factor_block(kernel, right, inner));
  m->block = nested_block(m, block, kernel->axes[inner].extent);
  return m->dtype == IRC_F32 && is_zero(kernel, left->zero) && m->block % 4 == 0 &&
         m->block <= INT32_MAX / (UINT8_MAX * UINT8_MAX);
}

// Also sets the bias that makes the stored codes what the step takes.
static void choose_step(const irc_cpu_machine *machine, irc_matmul *m, irc_dtype left) {
  irc_bounds codes = m->weights.factor.bounds;
  int64_t largest = codes.high - codes.low;
  bool signed_left = left == IRC_I8;
  int64_t chain = INT16_MAX / (2 * (signed_left ? 128 : UINT8_MAX) * irc_max(largest, 1));
  irc_step *step = &m->step;
  bool signed_right = true;
  if (machine->dots & IRC_CPU_DOTS_MIXED_BYTES) {
    *step = (irc_step){4, IRC_DOT_MIXED_BYTES, left, signed_left};
    signed_right = !signed_left;
  } else if (machine->dots & IRC_CPU_DOTS_LIKE_BYTES) {
    *step = (irc_step){4, signed_left ? IRC_DOT_SIGNED_BYTES : IRC_DOT_UNSIGNED_BYTES, left};
    signed_right = signed_left;
  } else if ((machine->dots & IRC_CPU_DOTS_BYTE_PAIRS) && chain > 0) {
    *step = (irc_step){4, IRC_DOT_BYTE_PAIRS, left, signed_left,
                       1 << (63 - __builtin_clzll((uint64_t)irc_min(chain, 2 * IRC_CPU_UNROLL)))};
  } else {
    *step = (irc_step){machine->dots & IRC_CPU_DOTS_SHORTS ? 2 : 1, IRC_DOT_SHORTS, IRC_I16};
    m->weights.swap_middle = step->depth == 2;
  }
  m->weights.bias = codes.low + (signed_right && largest > INT8_MAX ? -INT8_MIN : 0);
}

static int add_product(irc_kernel *kernel, irc_op op, int sum, int x, int y) {
  int product = irc_lower_binary(kernel, IRC_OP_MUL, x, y);
  return sum == IRC_NO_NODE ? product : irc_lower_binary(kernel, op, sum, product);
}

static int or_number(irc_kernel *kernel, int node, irc_dtype dtype, double number) {
  return node == IRC_NO_NODE ? irc_lower_number(kernel, dtype, number)
                             : irc_lower_cast(kernel, node, dtype);
}

// The stored code that a weight of 0 would have, negated; or IRC_NO_NODE if that is 0.
static int stored_shift(irc_kernel *kernel, const irc_compact *weights, irc_dtype dtype) {
  double zero = 0;
  double bias = (double)weights->bias;
  if (irc_node_is_uniform(kernel, weights->factor.zero, &zero)) {
    return zero == bias ? IRC_NO_NODE : irc_lower_number(kernel, dtype, bias - zero);
  }
  return irc_lower_binary(kernel, IRC_OP_SUB, irc_lower_number(kernel, dtype, bias),
                          irc_lower_cast(kernel, weights->factor.zero, dtype));
}

static void describe_scaling(irc_kernel *kernel, irc_matmul *m) {
  int shift = stored_shift(kernel, &m->weights, m->dtype);
  m->scale = or_number(kernel, m->weights.factor.scale, m->dtype, 1);
  m->bias = m->weights.factor.offset;
  double uniform = 0;
  if (m->is_integer && m->bias == IRC_NO_NODE && irc_node_is_uniform(kernel, shift, &uniform)) {
    m->shift = (int64_t)uniform;
  } else if (shift != IRC_NO_NODE) {
    m->bias = add_product(kernel, IRC_OP_ADD, m->bias, shift, m->scale);
  }
}

static irc_reg sum_along(irc_point point, int node, int axis, irc_reg first, int64_t length,
                         int lanes) {
  irc_loops *b = point.b;
  irc_dtype dtype = irc_kernel_node(point.kernel, node)->dtype;
  irc_reg zero = irc_loop_splat(b, irc_loop_number(b, dtype, 0), lanes);
  irc_reg sum = irc_loop_variable(b, zero);
  irc_reg start = irc_loop_int(b, 0);
  irc_reg at = irc_loop_add(b, first, irc_loop_for(b, start, irc_loop_int(b, length), lanes));
  point = irc_point_along(point, axis, at, lanes);
  if (point.kernel->axes[axis].extent % length != 0) {
    int64_t extent = point.kernel->axes[axis].extent;
    point.mask = irc_first_lanes(b, irc_loop_scaled(b, irc_loop_int(b, extent), at, -1), lanes);
  }
  irc_reg codes = irc_body_value(&point, node, NULL, 0);
  codes = point.mask ? irc_loop_select(b, point.mask, codes, zero) : codes;
  irc_loop_set(b, sum, irc_loop_binary(b, IRC_LOOP_ADD, irc_loop_get(b, sum), codes));
  irc_loop_end(b);
  return irc_loop_combine_lanes(b, IRC_OP_ADD, irc_loop_get(b, sum));
}

static void sum_left_row(const irc_matmul *m, irc_point point, irc_reg row, int centred,
                         int scale) {
  irc_loops *b = point.b;
  int inner = m->blocks.inner;
  int lanes = 2 * m->lanes;
  irc_reg memory = irc_body_buffer(&point, m->left_sums);
  irc_reg total = irc_loop_variable(b, irc_loop_number(b, IRC_I32, 0));
  irc_reg tap = irc_loop_count(b, m->blocks.rows);
  irc_point_unflatten(&point, m->blocks.outer, tap);
  if (m->block == 0) {
    irc_reg sum = sum_along(point, centred, inner, irc_loop_int(b, 0), m->blocks.columns, lanes);
    irc_loop_set(b, total, irc_loop_binary(b, IRC_LOOP_ADD, irc_loop_get(b, total), sum));
    irc_loop_end(b);
    irc_loop_store(b, memory, row, irc_loop_get(b, total), IRC_NO_REG);
    return;
  }
  int64_t blocks = irc_blocks_in_tap(m);
  irc_reg block = irc_loop_count(b, blocks);
  irc_reg number = irc_loop_scaled(b, block, irc_loop_scaled(b, tap, row, m->blocks.rows), blocks);
  irc_reg offset = irc_loop_times(b, number, 2);
  point.at[inner] = irc_loop_times(b, block, m->block);
  irc_loop_store(b, memory, offset, irc_body_value(&point, scale, NULL, 0), IRC_NO_REG);
  if (m->bias != IRC_NO_NODE || m->shift) {
    irc_reg sum = sum_along(point, centred, inner, point.at[inner], m->block,
                            (int)irc_common_divisor(m->block, lanes));
    sum = m->shift ? irc_loop_binary_int(b, IRC_LOOP_MUL, sum, m->shift)
                   : irc_loop_convert(b, sum, IRC_F32);
    irc_loop_store(b, irc_loop_view(b, memory, offset, irc_loop_dtype(b, sum)), irc_loop_int(b, 1),
                   sum, IRC_NO_REG);
  }
  irc_loop_end(b);
  irc_loop_end(b);
}

static int centred_codes(irc_kernel *kernel, const irc_factor *left) {
  int centred = irc_lower_binary(kernel, IRC_OP_SUB, irc_lower_cast(kernel, left->codes, IRC_I32),
                                 or_number(kernel, left->zero, IRC_I32, 0));
  return left->inside == IRC_NO_NODE
             ? centred
             : irc_node_pointwise(kernel, IRC_OP_WHERE, IRC_I32, left->inside, centred,
                                  irc_lower_number(kernel, IRC_I32, 0));
}

// Adds the launch that fills m->left_sums.
static void sum_left(const irc_cpu_context *c, irc_kernel *kernel, irc_matmul *m,
                     const irc_factor *left) {
  irc_sizes *s = kernel->indices.sizes;
  int64_t rows = irc_size_mul(s, m->left_batches, m->run.rows);
  int64_t each_row = m->block ? 2 * m->blocks.rows * irc_blocks_in_tap(m) : 1;
  m->left_sums = irc_plan_temporary(c->plan, kernel, m->block ? IRC_F32 : IRC_I32,
                                    irc_size_mul(s, rows, each_row));
  int centred = m->is_integer ? centred_codes(kernel, left) : m->left;
  int scale = or_number(kernel, m->is_integer ? left->scale : IRC_NO_NODE, m->dtype, 1);
  irc_loops *b = irc_loops_for(kernel, IRC_I64);
  double cycles = (double)(m->left_batches * m->rows) * (double)m->depth / m->lanes;
  int64_t tasks = irc_size_min(s, rows, irc_cpu_run_tasks(c, kernel, m->row_axes, cycles));
  irc_range share = irc_even_share(b, irc_loop_id_of(b, IRC_ID_GROUP_X), tasks, rows);
  irc_reg row = irc_loop_for(b, share.begin, share.end, 1);
  irc_point point = irc_point_new(b, kernel);
  irc_point_unflatten(&point, m->batch_axes, irc_loop_quotient(b, row, m->run.rows));
  irc_point_unflatten(&point, m->row_axes, irc_loop_remainder(b, row, m->run.rows));
  sum_left_row(m, point, row, centred, scale);
  irc_loop_end(b);
  irc_cpu_launch(c, kernel, b, (irc_launch_shape){{tasks}, .step = "sums"}, "sums along the depth");
}

// With stored codes s and their shift t, and left codes a with their zero z, the sum of
// (a - z)(s + t) is that of a s, less z times that of s, plus t times that of a - z.
static void describe_whole_sum(const irc_cpu_context *c, irc_kernel *kernel, irc_matmul *m,
                               const irc_factor *left) {
  m->raw_sum = irc_kernel_add_node(
      kernel, (irc_node){IRC_NODE_ACCUMULATOR, IRC_I32, .stage = 1, .guard = IRC_NO_NODE,
                         .operands = {IRC_NO_NODE, IRC_NO_NODE, IRC_NO_NODE},
                         .axes = irc_kernel_axes(kernel, false)});
  int sum = m->raw_sum;
  if (m->weights.wants_sums) {
    irc_index column = irc_kernel_flat_index(kernel, m->batch_axes | irc_axis_bit(m->column_axis));
    sum = add_product(kernel, IRC_OP_SUB, sum, irc_lower_cast(kernel, left->zero, IRC_I32),
                      irc_node_load(kernel, m->weights.sums, column, IRC_NO_NODE));
  }
  int shift = stored_shift(kernel, &m->weights, IRC_I32);
  if (shift != IRC_NO_NODE) {
    sum_left(c, kernel, m, left);
    irc_index row = irc_index_add(&kernel->indices, irc_kernel_flat_index(kernel, m->row_axes),
                                  irc_kernel_flat_index(kernel, m->batch_axes),
                                  m->left_batches > 1 ? m->run.rows : 0);
    sum = add_product(kernel, IRC_OP_ADD, sum, shift,
                      irc_node_load(kernel, m->left_sums, row, IRC_NO_NODE));
  }
  int scale =
      add_product(kernel, IRC_OP_ADD, IRC_NO_NODE, or_number(kernel, left->scale, m->dtype, 1),
                  or_number(kernel, m->weights.factor.scale, m->dtype, 1));
  m->sum = irc_lower_binary(kernel, IRC_OP_MUL, irc_lower_cast(kernel, sum, m->dtype), scale);
}

// Whether one code can stand for 0 wherever the factor is padded.
static bool has_padding_code(const irc_kernel *kernel, const irc_factor *left) {
  if (left->inside == IRC_NO_NODE || left->zero == IRC_NO_NODE) {
    return true;
  }
  irc_bounds zero = irc_node_bounds(kernel, left->zero);
  bool is_signed = irc_is_signed(irc_kernel_node(kernel, left->codes)->dtype);
  return irc_node_axes(kernel, left->zero) == 0 && zero.low >= (is_signed ? INT8_MIN : 0) &&
         zero.high <= (is_signed ? INT8_MAX : UINT8_MAX);
}

// Returns the inner axis, or -1 with nothing launched if the product cannot be done in integers.
static int plan_integers(const irc_cpu_context *c, irc_kernel *kernel, irc_matmul *m,
                         irc_factor *left) {
  if (!irc_factor_of(kernel, m->left, left) || !has_padding_code(kernel, left)) {
    return -1;
  }
  irc_node codes = *irc_kernel_node(kernel, left->codes);
  bool in_place =
      codes.kind == IRC_NODE_LOAD && (left->inside == IRC_NO_NODE || left->inside == codes.guard);
  int inner = in_place ? irc_inner_axis(kernel, &codes) : -1;
  in_place = inner >= 0 && irc_index_stride(&kernel->indices, codes.index, inner) == 1;
  inner = in_place ? inner : irc_last_axis(irc_kernel_axes(kernel, true));
  // A step past the depth's end needs weights of 0 there, which a table may not give.
  bool looks_past_end = m->weights.has_table && kernel->axes[inner].extent % 4 != 0;
  if (looks_past_end || !(codes.axes & irc_axis_bit(inner)) ||
      !choose_block(kernel, m, left, inner)) {
    return -1;
  }
  choose_step(c->machine, m, codes.dtype);
  m->is_integer = true;
  m->scales_sums = m->block > 0;
  m->padding =
      or_number(kernel, left->inside == IRC_NO_NODE ? IRC_NO_NODE : left->zero, m->step.left, 0);
  m->left = irc_lower_cast(kernel, left->codes, m->step.left);
  if (!in_place) {
    if (left->inside != IRC_NO_NODE) {
      m->left =
          irc_node_pointwise(kernel, IRC_OP_WHERE, m->step.left, left->inside, m->left, m->padding);
    }
    irc_copy_left(c, kernel, m);
  } else if (m->left != left->codes || kernel->axes[inner].extent % m->step.depth != 0) {
    irc_convert_left(c, kernel, m);
  }
  return inner;
}

// Returns the inner axis.
static int plan_floats(const irc_cpu_context *c, irc_kernel *kernel, irc_matmul *m) {
  irc_compact *weights = &m->weights;
  int inner = irc_prepare_left(c, kernel, m);
  bool whole_bytes = weights->factor.bounds.high - weights->factor.bounds.low > INT8_MAX;
  weights->bias += whole_bytes ? -INT8_MIN : 0;
  int64_t block = irc_factor_block(kernel, &weights->factor, inner);
  m->scales_sums =
      m->dtype == IRC_F32 && !whole_bytes && m->rows <= IRC_CPU_FEW_ROWS && block % 16 == 0;
  if (m->scales_sums) {
    block = irc_common_divisor(block, IRC_CPU_LONGEST_UNCENTRED_SUM);
  }
  m->block = nested_block(m, block, kernel->axes[inner].extent);
  return inner;
}

bool irc_plan_quantised(const irc_cpu_context *c, irc_kernel *kernel, irc_matmul *m) {
  irc_compact *weights = &m->weights;
  irc_factor left;
  m->left_batches = irc_node_axes(kernel, m->left) & m->batch_axes ? m->batches : 1;
  int inner = plan_integers(c, kernel, m, &left);
  if (inner < 0) {
    inner = plan_floats(c, kernel, m);
  }
  m->blocks = irc_partition_axes(kernel, irc_kernel_axes(kernel, true), inner, 1, 1);
  weights->packing = (irc_packing){m->batch_axes, m->blocks.outer, inner, m->column_axis, m->lanes};
  weights->wants_sums = m->block == 0 && !is_zero(kernel, left.zero);
  if (!irc_compact_pack(c->plan, kernel, weights)) {
    return false;
  }
  if (m->block == 0) {
    describe_whole_sum(c, kernel, m, &left);
    return true;
  }
  describe_scaling(kernel, m);
  if (m->scales_sums) {
    sum_left(c, kernel, m, &left);
  }
  return true;
}
