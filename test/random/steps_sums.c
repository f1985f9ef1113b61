// The generator's steps that combine elements: reductions, products, convolutions and attention.
#include "test/random/generator.h"

#include <math.h>

static irc_value weights(generator *g, irc_type type) {
  double scale = irc_is_float(type.dtype) ? 0.5 : 5;
  return chance(g, 65) ? new_constant(g, type, scale) : any_value(g, type);
}

static irc_value right_factor(generator *g, irc_type type, int depth_axis) {
  bool can_be_compact = type.rank > 0 && (irc_is_float(type.dtype) || type.dtype == IRC_I32);
  return g->is_quantised && can_be_compact && chance(g, 85) ? compact_weights(g, type, depth_axis)
                                                            : weights(g, type);
}

// A negative axis counts from the end.
static irc_value left_factor(generator *g, irc_value x, int depth_axis) {
  const irc_type *type = irc_type_of(&g->b, x);
  depth_axis += depth_axis < 0 ? type->rank : 0;
  return g->is_quantised && irc_is_float(type->dtype) && depth_axis >= 0 &&
                 depth_axis < type->rank && chance(g, 65)
             ? quantised_activations(g, x, depth_axis)
             : x;
}

static irc_value channel_vector(generator *g, irc_dtype dtype, int64_t channels) {
  return weights(g, (irc_type){dtype, 1, {channels}});
}

static irc_value along(generator *g, irc_op op, irc_value x, int64_t axis) {
  return irc_emit(&g->b, op, &x, 1, IRC_ATTRS(irc_int_attr("axis", axis)));
}

static int64_t pick_axis(generator *g, irc_value x) {
  int rank = irc_type_of(&g->b, x)->rank;
  return chance(g, 50) ? rank - 1 : between(g, 0, rank - 1);
}

irc_value step_reduce(generator *g) {
  irc_value x = earlier(g, 1);
  irc_op op = (irc_op)PICK(g, IRC_OP_REDUCE_SUM, IRC_OP_REDUCE_SUM, IRC_OP_REDUCE_MEAN,
                           IRC_OP_REDUCE_MEAN, IRC_OP_REDUCE_MAX, IRC_OP_REDUCE_MIN,
                           IRC_OP_REDUCE_PROD, IRC_OP_ARG_MAX, IRC_OP_ARG_MIN);
  int64_t axis = pick_axis(g, x);
  bool keep = chance(g, 50);
  if (op == IRC_OP_ARG_MAX || op == IRC_OP_ARG_MIN) {
    return irc_emit(&g->b, op, &x, 1,
                    IRC_ATTRS(irc_int_attr("axis", axis), irc_int_attr("keep_dims", keep),
                              irc_int_attr("last", chance(g, 50))));
  }
  int64_t axes[IRC_MAX_RANK];
  int count = 0;
  for (int d = 0; d < irc_type_of(&g->b, x)->rank; d++) {
    axes[count] = d;
    count += d == axis || chance(g, 25);
  }
  irc_value reduced = irc_reduce(&g->b, op, x, axes, count, keep);
  return keep && chance(g, 50) ? irc_binary(&g->b, IRC_OP_SUB, x, reduced) : reduced;
}

static irc_value batch_norm(generator *g, irc_value x) {
  irc_type type = *irc_type_of(&g->b, x);
  irc_value operands[5] = {x};
  for (int i = 1; i < 5; i++) {
    operands[i] = new_constant(g, (irc_type){type.dtype, 1, {type.dims[1]}}, 1);
  }
  operands[4] = irc_binary_number(&g->b, IRC_OP_ADD, operands[4], 1.5);
  return irc_emit(&g->b, IRC_OP_BATCH_NORM, operands, 5, IRC_NO_ATTRS);
}

irc_value step_normalise(generator *g) {
  irc_value operands[3] = {earlier_float(g, 1)};
  int64_t axis = pick_axis(g, operands[0]);
  irc_op op = (irc_op)between(g, IRC_OP_SOFTMAX, IRC_OP_BATCH_NORM);
  if (op == IRC_OP_BATCH_NORM) {
    return batch_norm(g, operands[0]);
  }
  irc_type type = *irc_type_of(&g->b, operands[0]);
  irc_type row = {type.dtype, type.rank - (int)axis};
  for (int d = 0; d < row.rank; d++) {
    row.dims[d] = type.dims[axis + d];
  }
  int count = (int)between(g, 1, op == IRC_OP_LAYER_NORM ? 3 : op == IRC_OP_RMS_NORM ? 2 : 1);
  for (int i = 1; i < count; i++) {
    operands[i] = weights(g, row);
  }
  return irc_emit(&g->b, op, operands, count, IRC_ATTRS(irc_int_attr("axis", axis)));
}

irc_value step_scan(generator *g) {
  irc_value x = earlier(g, 1);
  irc_attr axis = irc_int_attr("axis", pick_axis(g, x));
  irc_op op =
      (irc_op)PICK(g, IRC_OP_CUMSUM, IRC_OP_CUMSUM, IRC_OP_CUMPROD, IRC_OP_ARG_SORT, IRC_OP_TOP_K);
  bool flag = chance(g, 50);
  if (op == IRC_OP_ARG_SORT) {
    return irc_emit(&g->b, op, &x, 1, IRC_ATTRS(axis, irc_int_attr("descending", flag)));
  }
  if (op != IRC_OP_TOP_K) {
    return along(g, op, x, axis.integer);
  }
  irc_attr k = irc_int_attr("k", between(g, 1, 5));
  irc_value values = irc_emit(&g->b, op, &x, 1, IRC_ATTRS(axis, k, irc_int_attr("largest", flag)));
  return values != IRC_NO_VALUE && chance(g, 50) ? values + 1 : values;
}

// What models put after a product.
static irc_value epilogue(generator *g, irc_value y, int channel_axis) {
  irc_type type = *irc_type_of(&g->b, y);
  irc_type channels = {type.dtype, type.rank - channel_axis};
  for (int d = 0; channel_axis >= 0 && d < channels.rank; d++) {
    channels.dims[d] = d == 0 ? type.dims[channel_axis] : 1;
  }
  while (channel_axis >= 0 && chance(g, 40)) {
    irc_op op = (irc_op)PICK(g, IRC_OP_ADD, IRC_OP_ADD, IRC_OP_SUB, IRC_OP_MUL);
    y = irc_binary(&g->b, op, y, weights(g, channels));
  }
  y = chance(g, 20) ? irc_binary(&g->b, IRC_OP_ADD, y, any_value(g, type)) : y;
  return chance(g, 30) ? irc_unary(&g->b, IRC_OP_RELU, y) : y;
}

irc_value step_matmul(generator *g) {
  irc_value x = left_factor(g, earlier(g, chance(g, 90) ? 2 : 1), -1);
  irc_type type = *irc_type_of(&g->b, x);
  if (type.rank == 0) {
    return IRC_NO_VALUE;
  }
  int64_t depth = type.dims[type.rank - 1];
  int64_t columns = pick_extent(g);
  irc_type other = {type.dtype, chance(g, 92) ? 2 : 1, {depth, columns}};
  if (type.rank > 2 && chance(g, 35)) {
    other = type;
    other.dims[0] = chance(g, 25) ? 1 : type.dims[0];
    other.dims[type.rank - 2] = depth;
    other.dims[type.rank - 1] = columns;
  }
  if ((double)irc_type_count(&type) * (double)irc_size_bound(columns) > 6e6) {
    return IRC_NO_VALUE;
  }
  irc_value y = irc_binary(&g->b, IRC_OP_MATMUL, x,
                           right_factor(g, other, other.rank > 1 ? other.rank - 2 : 0));
  return epilogue(g, y, irc_type_of(&g->b, y)->rank - 1);
}

static void shuffle(generator *g, int64_t *labels, int count) {
  for (int i = 1; i < count; i++) {
    int64_t j = between(g, 0, i);
    int64_t label = labels[i];
    labels[i] = labels[j];
    labels[j] = label;
  }
}

irc_value step_contract(generator *g) {
  irc_value x = left_factor(g, earlier(g, 1), -1);
  irc_type type = *irc_type_of(&g->b, x);
  int64_t extents[IRC_MAX_RANK];
  int64_t lhs[IRC_MAX_RANK];
  int64_t rhs[IRC_MAX_RANK];
  int64_t result[IRC_MAX_RANK];
  irc_type other = {type.dtype};
  int rank = 0;
  for (int label = 0, count = type.rank + (int)between(g, 0, 2); label < count; label++) {
    lhs[label] = rhs[other.rank] = result[rank] = label;
    extents[label] = label < type.rank ? type.dims[label] : pick_extent(g);
    bool in_rhs = label >= type.rank || chance(g, 60);
    other.rank += in_rhs;
    rank += chance(g, label < type.rank && in_rhs ? 35 : 95);
  }
  shuffle(g, rhs, other.rank);
  shuffle(g, result, rank);
  for (int d = 0; d < other.rank; d++) {
    other.dims[d] = extents[rhs[d]];
  }
  irc_value y = right_factor(g, other, other.rank - 1);
  return irc_emit(&g->b, IRC_OP_CONTRACT, IRC_OPERANDS(x, y),
                  IRC_ATTRS(irc_ints_attr("lhs", lhs, type.rank),
                            irc_ints_attr("rhs", rhs, other.rank),
                            irc_ints_attr("result", result, rank)));
}

irc_value step_projections(generator *g) {
  irc_value x = earlier(g, 2);
  irc_type type = *irc_type_of(&g->b, x);
  irc_value y = IRC_NO_VALUE;
  for (int64_t left = between(g, 2, 3); left > 0 && type.rank > 0; left--) {
    if (y != IRC_NO_VALUE) {
      IRC_PUSH(g->pool, y);
    }
    int64_t width = or_dimension(g, PICK(g, 1, 7, 16, 24, 64));
    irc_type matrix = {type.dtype, 2, {type.dims[type.rank - 1], width}};
    y = irc_binary(&g->b, IRC_OP_MATMUL, x, new_constant(g, matrix, 1));
    y = chance(g, 70)
            ? irc_binary(&g->b, IRC_OP_ADD, y, channel_vector(g, type.dtype, matrix.dims[1]))
            : y;
  }
  return y;
}

// An earlier value with spatial axes, or a new one of a shape that models have.
static irc_value image(generator *g) {
  irc_value last = g->pool.count > 0 ? g->pool.items[g->pool.count - 1] : IRC_NO_VALUE;
  int rank = irc_type_of(&g->b, last)->rank;
  if (rank >= 3 && rank <= 5 && chance(g, 75)) {
    return last;
  }
  irc_type type = {pick_float(g)};
  type.rank = (int)PICK(g, 3, 4, 4, 4, 4, 4, 5);
  type.dims[0] = or_dimension(g, PICK(g, 1, 1, 1, 2, 3));
  type.dims[1] = PICK(g, 1, 3, 4, 7, 8, 16, 24, 32, 64, 96);
  for (int d = 2; d < type.rank; d++) {
    type.dims[d] = or_dimension(g, PICK(g, 1, 2, 5, 7, 7, 8, 13, 14, 14, 28, 33));
  }
  return any_value(g, type);
}

typedef struct {
  int count;
  int64_t sizes[3], strides[3], dilations[3], pads[6];
} window;

static window pick_window(generator *g, int count) {
  window w = {count};
  int64_t usual = PICK(g, 0, 0, 1, 1, 3, 3, 3, 5, 7); // 0: anything
  int64_t stride = PICK(g, 1, 1, 1, 2);
  for (int i = 0; i < count; i++) {
    w.sizes[i] = usual > 0 ? usual : between(g, 1, 4);
    w.strides[i] = usual > 0 ? stride : between(g, 1, 4);
    w.dilations[i] = usual > 0 ? 1 : PICK(g, 1, 1, 2, 3);
    w.pads[i] = usual > 0 && chance(g, 90) ? usual / 2 : between(g, 0, w.sizes[i] - 1);
    w.pads[count + i] = usual > 0 && chance(g, 90) ? usual / 2 : between(g, 0, w.sizes[i] - 1);
  }
  return w;
}

#define WINDOW_ATTRS(w)                                                                            \
  irc_ints_attr("strides", (w).strides, (w).count),                                                \
      irc_ints_attr("dilations", (w).dilations, (w).count),                                        \
      irc_ints_attr("pads", (w).pads, 2 * (w).count)

irc_value step_conv(generator *g) {
  irc_value operands[3] = {left_factor(g, image(g), 1)};
  irc_type type = *irc_type_of(&g->b, operands[0]);
  if (type.rank < 3 || irc_varies(type.dims[1])) {
    return IRC_NO_VALUE;
  }
  window w = pick_window(g, type.rank - 2);
  int64_t channels = type.dims[1];
  int64_t groups = irc_max(PICK(g, 1, 1, 1, 1, channels, channels, 2, 4), 1);
  int64_t each =
      groups == channels ? PICK(g, 1, 1, 1, 2, 3) : PICK(g, 1, 3, 7, 8, 16, 24, 32, 50, 64);
  bool transposed = chance(g, 10) && irc_type_count(&type) * each < 50000;
  irc_type filters = {
      type.dtype,
      type.rank,
      {transposed ? channels : groups * each, transposed ? each : channels / groups}};
  for (int i = 0; i < w.count; i++) {
    filters.dims[2 + i] = w.sizes[i];
  }
  operands[1] = right_factor(g, filters, 1);
  int count = chance(g, 50) ? 3 : 2;
  operands[2] = count == 3 ? channel_vector(g, type.dtype, groups * each) : IRC_NO_VALUE;
  irc_value y = irc_emit(&g->b, transposed ? IRC_OP_CONV_TRANSPOSE : IRC_OP_CONV, operands, count,
                         IRC_ATTRS(WINDOW_ATTRS(w), irc_int_attr("groups", groups)));
  y = irc_is_float(type.dtype) && chance(g, 20) ? batch_norm(g, y) : y;
  return y == IRC_NO_VALUE ? y : epilogue(g, y, 1);
}

static irc_value conv_layer(generator *g, irc_value x, int64_t size, bool depthwise) {
  x = left_factor(g, x, 1);
  irc_type type = *irc_type_of(&g->b, x);
  int64_t channels = depthwise ? type.dims[1] : PICK(g, 16, 16, 17, 24, 32, 40);
  irc_type filters = {type.dtype, 4, {channels, depthwise ? 1 : type.dims[1], size, size}};
  irc_value operands[3] = {x, g->is_quantised ? right_factor(g, filters, 1)
                                              : new_constant(g, filters, 0.2)};
  operands[2] = new_constant(g, (irc_type){type.dtype, 1, {channels}}, 1);
  int64_t stride = depthwise ? PICK(g, 1, 1, 2) : 1;
  int64_t pad = chance(g, 85) ? size / 2 : 0;
  x = irc_emit(&g->b, IRC_OP_CONV, operands, 3,
               IRC_ATTRS(irc_ints_attr("strides", IRC_INTS(stride, stride)),
                         irc_ints_attr("pads", IRC_INTS(pad, pad, pad, pad)),
                         irc_int_attr("groups", depthwise ? channels : 1)));
  return x == IRC_NO_VALUE ? x : epilogue(g, x, 1);
}

// The blocks that have schedules of their own: 3x3 layers, and depthwise ones between 1x1 layers.
irc_value step_conv_layers(generator *g) {
  irc_type type = {pick_float(g), 4, {or_dimension(g, PICK(g, 1, 1, 2))}};
  type.dims[1] = PICK(g, 16, 16, 19, 24, 32, 48);
  type.dims[2] = or_dimension(g, between(g, 3, 24));
  type.dims[3] = or_dimension(g, between(g, 3, 24));
  irc_value x = any_value(g, type);
  if (chance(g, 55)) {
    return conv_layer(g, x, 3, false);
  }
  x = conv_layer(g, x, 1, false);
  x = conv_layer(g, x, PICK(g, 3, 3, 5), true);
  return chance(g, 60) ? conv_layer(g, x, 1, false) : x;
}

// Groups that are narrower than a vector, and have as many outputs as inputs.
irc_value step_grouped_conv(generator *g) {
  int64_t size = PICK(g, 2, 4, 4, 8, 8, 16);
  int64_t groups = PICK(g, 2, 3, 4, 7, 8);
  irc_type type = {pick_float(g), (int)PICK(g, 3, 4, 4, 4, 5), {1, groups * size}};
  type.dims[0] = PICK(g, 1, 1, 2);
  irc_type filters = {type.dtype, type.rank, {groups * size, size}};
  window w = pick_window(g, type.rank - 2);
  for (int d = 2; d < type.rank; d++) {
    type.dims[d] = between(g, 1, d == type.rank - 1 ? 40 : 6);
    filters.dims[d] = w.sizes[d - 2];
  }
  irc_value x = any_value(g, type);
  irc_value y = irc_emit(&g->b, IRC_OP_CONV, IRC_OPERANDS(x, new_constant(g, filters, 0.3)),
                         IRC_ATTRS(WINDOW_ATTRS(w), irc_int_attr("groups", groups)));
  return y == IRC_NO_VALUE ? y : epilogue(g, y, 1);
}

// What is joined to x: a product of it, or a value of its shape that has a kernel of its own.
static irc_value new_part(generator *g, irc_value x, int axis) {
  irc_type type = *irc_type_of(&g->b, x);
  if (type.rank == 4 && axis == 1 && !irc_varies(type.dims[1]) && chance(g, 70)) {
    return conv_layer(g, x, PICK(g, 1, 1, 3), false);
  }
  if (axis == type.rank - 1 && chance(g, 50)) {
    irc_type matrix = {type.dtype, 2, {type.dims[axis], PICK(g, 3, 8, 9, 16, 33)}};
    return irc_binary(&g->b, IRC_OP_MATMUL, x, right_factor(g, matrix, 0));
  }
  if (chance(g, 25)) {
    return irc_emit(&g->b, IRC_OP_ATTENTION, IRC_OPERANDS(x, x, x), IRC_NO_ATTRS);
  }
  irc_op op = (irc_op)PICK(g, IRC_OP_SOFTMAX, IRC_OP_CUMSUM, IRC_OP_LAYER_NORM);
  return along(g, op, x, pick_axis(g, x));
}

// A value that grows by concatenation, either of itself or of all its parts so far.
irc_value step_growth(generator *g) {
  enum { MOST_PARTS = 4 };
  irc_value parts[MOST_PARTS] = {chance(g, 50) ? image(g) : earlier_float(g, 2)};
  int rank = irc_type_of(&g->b, parts[0])->rank;
  if (rank < 2) {
    return IRC_NO_VALUE;
  }
  int axis = (int)(rank == 4 && chance(g, 70) ? 1 : pick_axis(g, parts[0]));
  bool nests = chance(g, 50);
  irc_value x = parts[0] = chance(g, 70) ? new_part(g, parts[0], axis) : parts[0];
  for (int i = 1, count = (int)between(g, 2, MOST_PARTS); i < count && x != IRC_NO_VALUE; i++) {
    if (irc_type_count(irc_type_of(&g->b, x)) > MOST_ELEMENTS / 2) {
      break;
    }
    IRC_PUSH(g->pool, x);
    parts[i] = new_part(g, chance(g, 70) ? x : parts[i - 1], axis);
    x = nests ? irc_concat(&g->b, IRC_OPERANDS(x, parts[i]), axis)
              : irc_concat(&g->b, parts, i + 1, axis);
  }
  return x;
}

// A product that takes several tiles, panels and blocks of depth.
irc_value step_large_product(generator *g) {
  int64_t extents[3] = {between(g, 1, 330)};
  extents[1] = between(g, 8, 300);
  extents[2] = between(g, 1, 90);
  shuffle(g, extents, 3);
  if (g->is_quantised) {
    extents[0] = chance(g, 35) ? between(g, 1, 3) : extents[0];
    extents[1] = chance(g, 60) ? irc_round_up(extents[1], 32) : extents[1];
  }
  extents[0] = or_dimension(g, extents[0]);
  irc_value x = any_value(g, (irc_type){pick_float(g), 2, {extents[0], extents[1]}});
  x = left_factor(g, x, 1);
  irc_value w =
      right_factor(g, (irc_type){irc_type_of(&g->b, x)->dtype, 2, {extents[1], extents[2]}}, 0);
  irc_value y = irc_binary(&g->b, IRC_OP_MATMUL, x, w);
  return y == IRC_NO_VALUE ? y : epilogue(g, y, 1);
}

irc_value step_pool(generator *g) {
  irc_value x = image(g);
  int rank = irc_type_of(&g->b, x)->rank;
  window w = pick_window(g, (int)irc_max(rank - 2, 0));
  irc_attr ceil_mode = irc_int_attr("ceil_mode", chance(g, 30));
  irc_attr count_pads = irc_int_attr("count_pads", chance(g, 50));
  irc_attr attrs[] = {irc_ints_attr("kernel", w.sizes, w.count), WINDOW_ATTRS(w), ceil_mode,
                      count_pads};
  bool is_max = chance(g, 50);
  if (w.count == 3 && w.sizes[0] > 3) {
    return IRC_NO_VALUE;
  }
  return irc_emit(&g->b, is_max ? IRC_OP_MAX_POOL : IRC_OP_AVG_POOL, &x, 1, attrs,
                  IRC_COUNT(attrs) - is_max);
}

// A bool mask or one to add, which may hide whole rows and whole blocks of keys.
static irc_value attention_mask(generator *g, irc_type scores) {
  irc_builder *b = &g->b;
  irc_type grid = {IRC_I32, 2, {scores.dims[scores.rank - 2], scores.dims[scores.rank - 1]}};
  irc_value allowed = IRC_NO_VALUE;
  if (chance(g, 55)) {
    irc_value key = irc_iota(b, &grid, 1);
    irc_value query = irc_iota(b, &grid, 0);
    allowed = irc_binary(b, chance(g, 60) ? IRC_OP_LESS_EQUAL : IRC_OP_GREATER, key, query);
    if (chance(g, 30)) {
      irc_value present = new_input(g, (irc_type){IRC_BOOL, 1, {grid.dims[1]}});
      allowed = irc_binary(b, IRC_OP_AND, allowed, present);
    }
  } else {
    irc_type type = scores;
    type.dtype = chance(g, 60) ? IRC_BOOL : type.dtype;
    allowed = any_operand(g, type);
  }
  if (irc_type_of(b, allowed)->dtype != IRC_BOOL || chance(g, 50)) {
    return allowed;
  }
  irc_value open = irc_number(b, scores.dtype, 0);
  return irc_where(b, allowed, open,
                   irc_number(b, scores.dtype, chance(g, 50) ? -INFINITY : -65504));
}

static irc_value spelt_attention(generator *g, const irc_value *operands, int count, bool guarded) {
  irc_builder *b = &g->b;
  irc_type type = *irc_type_of(b, operands[1]);
  int64_t perm[IRC_MAX_RANK];
  for (int d = 0; d < type.rank; d++) {
    perm[d] = d < type.rank - 2 ? d : 2 * type.rank - 3 - d;
  }
  irc_value query =
      chance(g, 50) ? irc_binary_number(b, IRC_OP_MUL, operands[0], 0.3) : operands[0];
  irc_value x = irc_binary(b, IRC_OP_MATMUL, query, irc_transpose(b, operands[1], perm, type.rank));
  x = chance(g, 50) ? irc_binary_number(b, IRC_OP_DIV, x, 3) : x;
  if (count == 4 && irc_type_of(b, operands[3])->dtype == IRC_BOOL) {
    x = irc_where(b, operands[3], x, irc_number(b, type.dtype, chance(g, 70) ? -INFINITY : -65504));
  } else if (count == 4) {
    x = irc_binary(b, IRC_OP_ADD, x, operands[3]);
  }
  x = chance(g, 15) ? irc_binary_number(b, IRC_OP_MUL, x, 0.5) : x;
  x = along(g, IRC_OP_SOFTMAX, x, -1);
  if (guarded) {
    irc_value is_nan = irc_unary(b, IRC_OP_IS_NAN, x);
    x = irc_where(b, is_nan, irc_number(b, type.dtype, 0), x);
  }
  return irc_binary(b, IRC_OP_MATMUL, x, operands[2]);
}

// One for all the heads or one for each, in range or not.
static irc_value attention_offset(generator *g, irc_type scores) {
  int64_t keys = irc_size_bound(scores.dims[scores.rank - 1]);
  scores.dims[scores.rank - 2] = scores.dims[scores.rank - 1] = 1;
  scores.dtype = chance(g, 50) ? IRC_I32 : IRC_I64;
  scores.rank = chance(g, 70) ? 0 : scores.rank;
  if (chance(g, 60)) {
    return new_input(g, scores);
  }
  irc_value offset = irc_number(&g->b, scores.dtype, (double)between(g, -keys - 1, keys + 1));
  return chance(g, 50) ? offset : irc_unary(&g->b, IRC_OP_COPY, offset);
}

irc_value step_attention(generator *g) {
  irc_value operands[5] = {earlier_float(g, 2)};
  irc_type type = *irc_type_of(&g->b, operands[0]);
  if (type.rank < 2) {
    return IRC_NO_VALUE;
  }
  bool cached = chance(g, 40);
  if (cached && chance(g, 50)) {
    int64_t queries = between(g, 1, irc_max(irc_min(type.dims[type.rank - 2], 3), 1));
    operands[0] = irc_slice_axis(&g->b, operands[0], type.rank - 2, 0, queries, 1);
    type = *irc_type_of(&g->b, operands[0]);
  }
  if (operands[0] == IRC_NO_VALUE) {
    return IRC_NO_VALUE;
  }
  irc_type scores = type;
  int64_t keys = chance(g, cached ? 10 : 50) ? type.dims[type.rank - 2] : pick_extent(g);
  keys = chance(g, cached ? 40 : 10) ? between(g, 250, 530) : keys;
  type.dims[type.rank - 2] = scores.dims[type.rank - 1] = keys;
  if (type.rank > 2 && chance(g, cached ? 50 : 15)) {
    type.dims[type.rank - 3] = 1;
  }
  operands[1] = any_value(g, type);
  type.dims[type.rank - 1] = chance(g, 60) ? type.dims[type.rank - 1] : pick_extent(g);
  operands[2] = any_value(g, type);
  if ((double)irc_type_count(&scores) > MOST_ELEMENTS) {
    return IRC_NO_VALUE;
  }
  int count = chance(g, cached ? 25 : 60) ? 4 : 3;
  operands[3] = count == 4 ? attention_mask(g, scores) : IRC_NO_VALUE;
  bool guarded = chance(g, 40);
  if (cached) {
    operands[count++] = attention_offset(g, scores);
  } else if (chance(g, 50)) {
    return spelt_attention(g, operands, count, guarded);
  }
  int64_t reach = chance(g, 30) ? between(g, 1, irc_size_bound(keys) + 1) : 0;
  return irc_emit(&g->b, IRC_OP_ATTENTION, operands, count,
                  IRC_ATTRS(irc_int_attr("causal", chance(g, cached ? 75 : 35)),
                            irc_int_attr("zero_masked_rows", guarded),
                            irc_int_attr("window", reach)));
}
