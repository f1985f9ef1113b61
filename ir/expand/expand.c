// Composites as primitives: activations, normalisations, products and selections.
#include "ir/expand/expansions.h"

#include "ir/attention.h"

#include <assert.h>
#include <math.h>
#include <string.h>

static irc_value number_like(irc_builder *b, irc_value x, double number) {
  return irc_number(b, irc_type_of(b, x)->dtype, number);
}

static irc_value with_size(irc_builder *b, irc_op op, irc_value x, int64_t size) {
  return irc_binary(b, op, x, irc_size_number(b, irc_type_of(b, x)->dtype, size));
}

static irc_value reciprocal(irc_builder *b, irc_value x) {
  return irc_binary(b, IRC_OP_DIV, number_like(b, x, 1), x);
}

static irc_value one_plus_exp(irc_builder *b, irc_value x) {
  return irc_binary_number(b, IRC_OP_ADD, irc_unary(b, IRC_OP_EXP, x), 1);
}

static irc_value relu(irc_builder *b, const irc_instruction *composite, const irc_value *operands) {
  (void)composite;
  return irc_binary_number(b, IRC_OP_MAX, operands[0], 0);
}

static irc_value logistic(irc_builder *b, const irc_instruction *composite,
                          const irc_value *operands) {
  irc_value below = one_plus_exp(b, irc_unary(b, IRC_OP_NEG, operands[0]));
  return composite->op == IRC_OP_SILU ? irc_binary(b, IRC_OP_DIV, operands[0], below)
                                      : reciprocal(b, below);
}

static irc_value gelu(irc_builder *b, const irc_instruction *composite, const irc_value *operands) {
  irc_value x = operands[0];
  if (strcmp(irc_get_string(composite, "approximate"), "tanh") == 0) {
    // (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), which is cheaper and does not cancel.
    double linear = -2 * sqrt(2 / M_PI);
    irc_value square = irc_binary(b, IRC_OP_MUL, x, x);
    irc_value slope = irc_binary_number(b, IRC_OP_MUL, square, 0.044715 * linear);
    slope = irc_binary_number(b, IRC_OP_ADD, slope, linear);
    return irc_binary(b, IRC_OP_DIV, x, one_plus_exp(b, irc_binary(b, IRC_OP_MUL, x, slope)));
  }
  irc_value curve = irc_unary(b, IRC_OP_ERF, irc_binary_number(b, IRC_OP_MUL, x, M_SQRT1_2));
  irc_value gate = irc_binary_number(b, IRC_OP_MUL, curve, 0.5);
  return irc_binary(b, IRC_OP_MUL, x, irc_binary_number(b, IRC_OP_ADD, gate, 0.5));
}

static irc_value softplus(irc_builder *b, const irc_instruction *composite,
                          const irc_value *operands) {
  irc_value falling = irc_unary(b, IRC_OP_NEG, irc_unary(b, IRC_OP_ABS, operands[0]));
  irc_value bump = irc_unary(b, IRC_OP_LOG1P, irc_unary(b, IRC_OP_EXP, falling));
  return irc_binary(b, IRC_OP_ADD, relu(b, composite, operands), bump);
}

static irc_value rsqrt(irc_builder *b, const irc_instruction *composite,
                       const irc_value *operands) {
  (void)composite;
  return reciprocal(b, irc_unary(b, IRC_OP_SQRT, operands[0]));
}

static irc_value clamp(irc_builder *b, const irc_instruction *composite,
                       const irc_value *operands) {
  (void)composite;
  irc_value raised = irc_binary(b, IRC_OP_MAX, operands[0], operands[1]);
  return irc_binary(b, IRC_OP_MIN, raised, operands[2]);
}

static irc_value mod(irc_builder *b, const irc_instruction *composite, const irc_value *operands) {
  irc_value divisor = operands[1];
  irc_value rest = irc_binary(b, IRC_OP_REM, operands[0], divisor);
  if (!irc_is_float(composite->type.dtype) && !irc_is_signed(composite->type.dtype)) {
    return rest;
  }
  irc_value negative = irc_binary_number(b, IRC_OP_LESS, rest, 0);
  irc_value opposed =
      irc_binary(b, IRC_OP_XOR, negative, irc_binary_number(b, IRC_OP_LESS, divisor, 0));
  irc_value wraps =
      irc_binary(b, IRC_OP_AND, opposed, irc_binary_number(b, IRC_OP_NOT_EQUAL, rest, 0));
  return irc_where(b, wraps, irc_binary(b, IRC_OP_ADD, rest, divisor), rest);
}

// An operand of a product, with a label for each axis.
typedef struct {
  irc_value value;
  int64_t labels[IRC_MAX_RANK];
  int rank;
} factor;

// Labels the batch axes by their place in `batch`, and drops those that only broadcast. The last
// two axes get the labels `outer` and `inner`; a vector has just `summed`.
static factor label_factor(irc_builder *b, irc_value x, const irc_type *batch, int outer, int inner,
                           int summed) {
  const irc_type *type = irc_type_of(b, x);
  factor f = {x, {summed}, 1};
  if (type->rank < 2) {
    return f;
  }
  int64_t shape[IRC_MAX_RANK];
  f.rank = 0;
  for (int d = 0; d < type->rank; d++) {
    int place = d + batch->rank + 2 - type->rank;
    if (place >= batch->rank || type->dims[d] == batch->dims[place]) {
      shape[f.rank] = type->dims[d];
      int own = place == batch->rank ? outer : inner;
      f.labels[f.rank++] = place < batch->rank ? place : own;
    }
  }
  f.value = irc_reshape(b, x, shape, f.rank);
  return f;
}

// x times y, or times y with its last two axes swapped, as NumPy's matmul.
static irc_value product(irc_builder *b, irc_value x, irc_value y, bool swapped) {
  const irc_type *types[] = {irc_type_of(b, x), irc_type_of(b, y)};
  irc_type batch = {.rank = (int)irc_max(irc_max(types[0]->rank, types[1]->rank) - 2, 0)};
  int64_t labels[IRC_MAX_RANK];
  for (int d = 0; d < batch.rank; d++) {
    labels[d] = d;
    batch.dims[d] = 1;
    for (int i = 0; i < 2; i++) {
      int axis = d - batch.rank - 2 + types[i]->rank;
      batch.dims[d] = axis >= 0 && types[i]->dims[axis] != 1 ? types[i]->dims[axis] : batch.dims[d];
    }
  }
  int row = batch.rank;
  int column = row + (types[0]->rank > 1);
  int summed = column + (types[1]->rank > 1);
  for (int d = row; d < summed; d++) {
    labels[d] = d;
  }
  factor lhs = label_factor(b, x, &batch, row, summed, summed);
  factor rhs =
      label_factor(b, y, &batch, swapped ? column : summed, swapped ? summed : column, summed);
  return irc_emit(b, IRC_OP_CONTRACT, IRC_OPERANDS(lhs.value, rhs.value),
                  IRC_ATTRS(irc_ints_attr("lhs", lhs.labels, lhs.rank),
                            irc_ints_attr("rhs", rhs.labels, rhs.rank),
                            irc_ints_attr("result", labels, summed)));
}

static irc_value matmul(irc_builder *b, const irc_instruction *composite,
                        const irc_value *operands) {
  (void)composite;
  return product(b, operands[0], operands[1], false);
}

static irc_value mean(irc_builder *b, irc_value x, irc_ints axes, bool keep_dims) {
  int64_t count = 1;
  for (int i = 0; i < axes.count; i++) {
    count = irc_size_mul(b->module->sizes, count, irc_type_of(b, x)->dims[axes.items[i]]);
  }
  irc_value sum = irc_reduce(b, IRC_OP_REDUCE_SUM, x, axes.items, axes.count, keep_dims);
  return with_size(b, IRC_OP_DIV, sum, count);
}

static irc_value reduce_mean(irc_builder *b, const irc_instruction *composite,
                             const irc_value *operands) {
  irc_value x = operands[0];
  if (irc_is_integer(composite->type.dtype)) {
    x = irc_cast(b, x, irc_is_signed(composite->type.dtype) ? IRC_I64 : IRC_U64);
  }
  return mean(b, x, irc_get_ints(composite, "axes"), irc_get_int(composite, "keep_dims"));
}

static irc_value arg_extreme(irc_builder *b, const irc_instruction *composite,
                             const irc_value *operands) {
  irc_value x = operands[0];
  int64_t axis = irc_get_int(composite, "axis");
  bool last = irc_get_int(composite, "last");
  irc_op extreme = composite->op == IRC_OP_ARG_MAX ? IRC_OP_REDUCE_MAX : IRC_OP_REDUCE_MIN;
  irc_value found = irc_binary(b, IRC_OP_EQUAL, x, irc_reduce(b, extreme, x, &axis, 1, true));
  irc_type type = *irc_type_of(b, x);
  if (irc_is_float(type.dtype)) {
    found = irc_binary(b, IRC_OP_OR, found, irc_unary(b, IRC_OP_IS_NAN, x));
  }
  type.dtype = irc_size_bound(type.dims[axis]) < INT32_MAX ? IRC_I32 : IRC_I64;
  irc_value index = irc_iota(b, &type, (int)axis);
  irc_value beyond = number_like(b, index, last ? -1 : (double)irc_size_bound(type.dims[axis]));
  return irc_reduce(b, last ? IRC_OP_REDUCE_MAX : IRC_OP_REDUCE_MIN,
                    irc_where(b, found, index, beyond), &axis, 1,
                    irc_get_int(composite, "keep_dims"));
}

static irc_value softmax_along(irc_builder *b, irc_value x, int64_t axis, bool logarithm) {
  irc_value shifted =
      irc_binary(b, IRC_OP_SUB, x, irc_reduce(b, IRC_OP_REDUCE_MAX, x, &axis, 1, true));
  irc_value weights = irc_unary(b, IRC_OP_EXP, shifted);
  if (!logarithm) {
    return irc_binary(b, IRC_OP_DIV, weights,
                      irc_reduce(b, IRC_OP_REDUCE_SUM, weights, &axis, 1, true));
  }
  // The largest weight is 1, and would swallow tiny ones, which are all of a confident class's
  // loss.
  irc_value whole = irc_unary(b, IRC_OP_FLOOR, weights);
  irc_value ones = irc_reduce(b, IRC_OP_REDUCE_SUM, whole, &axis, 1, true);
  irc_value rest =
      irc_reduce(b, IRC_OP_REDUCE_SUM, irc_binary(b, IRC_OP_SUB, weights, whole), &axis, 1, true);
  rest = irc_binary(b, IRC_OP_ADD, rest, irc_binary_number(b, IRC_OP_SUB, ones, 1));
  return irc_binary(b, IRC_OP_SUB, shifted, irc_unary(b, IRC_OP_LOG1P, rest));
}

static irc_value softmax(irc_builder *b, const irc_instruction *composite,
                         const irc_value *operands) {
  return softmax_along(b, operands[0], irc_get_int(composite, "axis"),
                       composite->op == IRC_OP_LOG_SOFTMAX);
}

static irc_value deviation(irc_builder *b, const irc_instruction *composite, irc_value variance) {
  double epsilon = irc_get_float(composite, "epsilon");
  return irc_unary(b, IRC_OP_SQRT, irc_binary_number(b, IRC_OP_ADD, variance, epsilon));
}

static irc_value norm(irc_builder *b, const irc_instruction *composite, const irc_value *operands) {
  int64_t items[IRC_MAX_RANK];
  irc_ints axes = {items, 0};
  for (int64_t d = irc_get_int(composite, "axis"); d < composite->type.rank; d++) {
    items[axes.count++] = d;
  }
  irc_value x = operands[0];
  if (composite->op == IRC_OP_LAYER_NORM) {
    x = irc_binary(b, IRC_OP_SUB, x, mean(b, x, axes, true));
  }
  irc_value variance = mean(b, irc_binary(b, IRC_OP_MUL, x, x), axes, true);
  x = irc_binary(b, IRC_OP_MUL, x, reciprocal(b, deviation(b, composite, variance)));
  x = composite->operand_count > 1 ? irc_binary(b, IRC_OP_MUL, x, operands[1]) : x;
  return composite->operand_count > 2 ? irc_binary(b, IRC_OP_ADD, x, operands[2]) : x;
}

irc_value irc_per_channel(irc_builder *b, irc_value vector, int rank) {
  int64_t shape[IRC_MAX_RANK] = {irc_type_of(b, vector)->dims[0]};
  for (int d = 1; d < rank - 1; d++) {
    shape[d] = 1;
  }
  return irc_reshape(b, vector, shape, rank - 1);
}

static irc_value batch_norm(irc_builder *b, const irc_instruction *composite,
                            const irc_value *operands) {
  int rank = composite->type.rank;
  irc_value gain = irc_binary(b, IRC_OP_DIV, operands[1], deviation(b, composite, operands[4]));
  irc_value x = irc_binary(b, IRC_OP_SUB, operands[0], irc_per_channel(b, operands[3], rank));
  x = irc_binary(b, IRC_OP_MUL, x, irc_per_channel(b, gain, rank));
  return irc_binary(b, IRC_OP_ADD, x, irc_per_channel(b, operands[2], rank));
}

static irc_value keep_scores(irc_builder *b, irc_value allowed, irc_value scores) {
  return irc_where(b, allowed, scores, number_like(b, scores, -INFINITY));
}

// Where `span` elements start among `extent`, as update_slice places them.
static irc_value place_start(irc_builder *b, irc_value start, int64_t extent, int64_t span) {
  start = irc_cast(b, start, IRC_I64);
  irc_value wrapped = with_size(b, IRC_OP_ADD, start, extent);
  start = irc_where(b, irc_binary_number(b, IRC_OP_LESS, start, 0), wrapped, start);
  start = with_size(b, IRC_OP_MIN, start, irc_size_sub(b->module->sizes, extent, span));
  return irc_cast(b, irc_binary_number(b, IRC_OP_MAX, start, 0), IRC_I32);
}

// Whether the key at this distance from the first query's position is one that some query sees.
static irc_value is_used(irc_builder *b, irc_value distance, int64_t queries, int64_t window) {
  irc_value used = with_size(b, IRC_OP_LESS, distance, queries);
  return window ? irc_binary(b, IRC_OP_AND, used,
                             irc_binary_number(b, IRC_OP_GREATER, distance, (double)-window))
                : used;
}

static irc_value attention(irc_builder *b, const irc_instruction *composite,
                           const irc_value *operands) {
  irc_instruction rebuilt = *composite;
  rebuilt.operands = operands;
  int mask = irc_attention_mask(b->function, &rebuilt);
  int offset = irc_attention_offset(b->function, &rebuilt);
  int64_t window = irc_get_int(composite, "window");
  irc_value values = operands[2];
  int64_t queries = composite->type.dims[composite->type.rank - 2];
  int64_t keys = irc_type_of(b, values)->dims[irc_type_of(b, values)->rank - 2];

  irc_value scores = product(b, operands[0], operands[1], true);
  scores = irc_binary_number(b, IRC_OP_MUL, scores, irc_get_float(composite, "scale"));
  if (mask) {
    scores = irc_type_of(b, operands[mask])->dtype == IRC_BOOL
                 ? keep_scores(b, operands[mask], scores)
                 : irc_binary(b, IRC_OP_ADD, scores, operands[mask]);
  }
  if (offset || window || irc_get_int(composite, "causal")) {
    irc_type grid = {IRC_I32, 2, {queries, keys}};
    irc_value key = irc_iota(b, &grid, 1);
    irc_value query = irc_iota(b, &grid, 0);
    if (offset) {
      irc_value start = place_start(b, operands[offset], keys, queries);
      key = irc_binary(b, IRC_OP_SUB, key, start);
      scores = keep_scores(b, is_used(b, key, queries, 0), scores);
      // A weight of 0 would not keep a NaN out.
      irc_value row = irc_iota(b, &(irc_type){IRC_I32, 2, {keys, 1}}, 0);
      values = irc_where(b, is_used(b, irc_binary(b, IRC_OP_SUB, row, start), queries, window),
                         values, number_like(b, values, 0));
    }
    if (irc_get_int(composite, "causal")) {
      scores = keep_scores(b, irc_binary(b, IRC_OP_LESS_EQUAL, key, query), scores);
    }
    if (window) {
      irc_value distance = irc_unary(b, IRC_OP_ABS, irc_binary(b, IRC_OP_SUB, key, query));
      scores = keep_scores(b, irc_binary_number(b, IRC_OP_LESS, distance, (double)window), scores);
    }
  }
  irc_value weights = softmax_along(b, scores, -1, false);
  if (irc_get_int(composite, "zero_masked_rows")) {
    irc_value masked = irc_unary(b, IRC_OP_IS_NAN, weights);
    weights = irc_where(b, masked, number_like(b, weights, 0), weights);
  }
  return product(b, weights, values, false);
}

// `widen` casts f16 and bf16 operands to f32, for the expansions that would round more than once.
static const struct {
  irc_expansion *build;
  bool widen;
} expansions[IRC_OP_COUNT] = {
    [IRC_OP_RELU] = {relu, false},
    [IRC_OP_SIGMOID] = {logistic, true},
    [IRC_OP_SILU] = {logistic, true},
    [IRC_OP_GELU] = {gelu, true},
    [IRC_OP_SOFTPLUS] = {softplus, true},
    [IRC_OP_RSQRT] = {rsqrt, true},
    [IRC_OP_CLAMP] = {clamp, false},
    [IRC_OP_MOD] = {mod, false},
    [IRC_OP_MATMUL] = {matmul, false},
    [IRC_OP_REDUCE_MEAN] = {reduce_mean, true},
    [IRC_OP_ARG_MAX] = {arg_extreme, true},
    [IRC_OP_ARG_MIN] = {arg_extreme, true},
    [IRC_OP_SOFTMAX] = {softmax, true},
    [IRC_OP_LOG_SOFTMAX] = {softmax, true},
    [IRC_OP_LAYER_NORM] = {norm, true},
    [IRC_OP_RMS_NORM] = {norm, true},
    [IRC_OP_BATCH_NORM] = {batch_norm, true},
    [IRC_OP_MAX_POOL] = {irc_expand_max_pool, false},
    [IRC_OP_AVG_POOL] = {irc_expand_avg_pool, true},
    [IRC_OP_CONV_TRANSPOSE] = {irc_expand_conv_transpose, true},
    [IRC_OP_QUANTIZE] = {irc_expand_quantize, false},
    [IRC_OP_ROUND_TO_INT8] = {irc_expand_round_to_int8, true},
    [IRC_OP_UNIFORM] = {irc_expand_uniform, false},
    [IRC_OP_NORMAL] = {irc_expand_normal, false},
    [IRC_OP_ATTENTION] = {attention, true},
};

void irc_expand(irc_builder *b, const irc_instruction *composite, const irc_value *operands,
                irc_value *results) {
  if (composite->op == IRC_OP_TOP_K) {
    irc_expand_top_k(b, composite, operands[0], results);
    return;
  }
  // The primitives need not be valid where there is nothing to compute: a window has no place in
  // an empty axis.
  if (irc_type_count(&composite->type) == 0) {
    results[0] = irc_splat(b, &composite->type, (irc_scalar){0});
    return;
  }
  irc_value inputs[5];
  assert(expansions[composite->op].build != NULL && composite->operand_count <= IRC_COUNT(inputs));
  for (int i = 0; i < composite->operand_count; i++) {
    bool widen = expansions[composite->op].widen && irc_is_half(irc_type_of(b, operands[i])->dtype);
    inputs[i] = widen ? irc_cast(b, operands[i], IRC_F32) : operands[i];
  }
  results[0] = IRC_NO_VALUE;
  if (!irc_failed(b->diag)) {
    irc_value result = expansions[composite->op].build(b, composite, inputs);
    // The steps may spell a size that varies in another way.
    result = irc_reshape(b, result, composite->type.dims, composite->type.rank);
    results[0] = irc_cast(b, result, composite->type.dtype);
  }
}
