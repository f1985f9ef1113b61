// Normalisation.
#include "ir/onnx/node/node.h"

static double epsilon_of(irc_onnx_node *n) {
  return irc_onnx_float(n, "epsilon", 1e-5);
}

static irc_value mean_over(irc_onnx_node *n, irc_value x, irc_ints axes) {
  return reduce(n, IRC_OP_REDUCE_MEAN, x, axes, true);
}

static irc_value variance_over(irc_onnx_node *n, irc_value x, irc_ints axes) {
  irc_value deviation = subtract(n, x, mean_over(n, x, axes));
  return mean_over(n, multiply(n, deviation, deviation), axes);
}

static irc_value normalise(irc_onnx_node *n, irc_op op, const irc_value *operands, int count,
                           int axis) {
  return irc_emit(n->b, op, operands, count,
                  IRC_ATTRS(irc_int_attr("axis", axis), irc_float_attr("epsilon", epsilon_of(n))));
}

// Whether a scale or a bias has exactly x's type over the normalised axes.
static bool covers_row(irc_onnx_node *n, irc_value factor, irc_value x, int axis) {
  bool covers = dtype_of(n, factor) == dtype_of(n, x) && rank_of(n, factor) == rank_of(n, x) - axis;
  for (int i = 0; covers && i < rank_of(n, factor); i++) {
    covers = size_of(n, factor, i) == size_of(n, x, axis + i);
  }
  return covers;
}

static irc_value import_row_norm(irc_onnx_node *n) {
  irc_op op = (irc_op)n->variant;
  irc_value x = input(n, 0);
  irc_value scale = input(n, 1);
  irc_value bias = optional_input(n, 2);
  int axis = axis_of(n, x, -1);
  if (n->output_count > 1) {
    irc_ints axes = irc_onnx_axis_range(n, axis, rank_of(n, x));
    irc_value stashed = cast(n, x, irc_onnx_dtype(n, "stash_type", IRC_F32));
    bool centres = op == IRC_OP_LAYER_NORM;
    irc_value spread = centres ? variance_over(n, stashed, axes)
                               : mean_over(n, multiply(n, stashed, stashed), axes);
    irc_onnx_set_output(n, 1, mean_over(n, stashed, axes));
    irc_onnx_set_output(n, centres ? 2 : 1, unary(n, IRC_OP_RSQRT, plus(n, spread, epsilon_of(n))));
  }
  if (covers_row(n, scale, x, axis) && (bias == IRC_NO_VALUE || covers_row(n, bias, x, axis))) {
    return normalise(n, op, (irc_value[]){x, scale, bias}, bias != IRC_NO_VALUE ? 3 : 2, axis);
  }
  irc_value factor = widened(n, scale);
  irc_value y = cast(n, normalise(n, op, IRC_OPERANDS(widened(n, x)), axis), dtype_of(n, factor));
  y = multiply(n, y, factor);
  return cast(n, bias != IRC_NO_VALUE ? add(n, y, widened(n, bias)) : y, dtype_of(n, scale));
}

static irc_value import_group_norm(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 2, IRC_MAX_RANK);
  int64_t groups = irc_onnx_size(n, "num_groups", 1, 0);
  int rank = rank_of(n, x);
  int64_t size = extent_of(n, x, 1) / groups;
  irc_value grouped = irc_onnx_regroup(n, x, 1, 1, IRC_INTS(groups, size));
  irc_value y = reshape_like(n, normalise(n, IRC_OP_LAYER_NORM, IRC_OPERANDS(grouped), 2), x);
  // Before opset 21, a group's channels share their scale and bias.
  int64_t sharing = n->opset < 21 && extent_of(n, input(n, 1), 0) == groups ? size : 1;
  irc_value scale = irc_onnx_repeat_each(n, input(n, 1), 0, sharing);
  irc_value bias = irc_onnx_repeat_each(n, input(n, 2), 0, sharing);
  y = multiply(n, y, irc_onnx_along(n, scale, 1, rank));
  return add(n, y, irc_onnx_along(n, bias, 1, rank));
}

static irc_value import_instance_norm(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 3, IRC_MAX_RANK);
  irc_value y = normalise(n, IRC_OP_LAYER_NORM, IRC_OPERANDS(x), 2);
  y = multiply(n, y, irc_onnx_along(n, input(n, 1), 1, rank_of(n, x)));
  return add(n, y, irc_onnx_along(n, input(n, 2), 1, rank_of(n, x)));
}

enum { X, SCALE, BIAS, MEAN, VARIANCE, BATCH_NORM_OPERANDS };

// Replaces the stored statistics by the batch's, and gives the running ones as outputs.
static void use_batch_statistics(irc_onnx_node *n, irc_value *operands) {
  int rank = rank_of(n, operands[X]);
  irc_value channels = irc_onnx_move_axis(n, operands[X], 1, 0);
  irc_ints axes = irc_onnx_axis_range(n, 1, rank);
  const irc_value measured[] = {mean_over(n, channels, axes), variance_over(n, channels, axes)};
  double momentum = irc_onnx_float(n, "momentum", 0.9);
  for (int i = 0; i < 2; i++) {
    irc_value statistic = irc_onnx_along(n, measured[i], 0, 1);
    irc_value running =
        add(n, times(n, operands[MEAN + i], momentum), times(n, statistic, 1 - momentum));
    irc_onnx_set_output(n, 1 + i, cast(n, running, dtype_of(n, input(n, MEAN + i))));
    operands[MEAN + i] = statistic;
  }
}

static irc_value import_batch_norm(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, X, 1, IRC_MAX_RANK);
  bool training =
      n->opset >= 14 ? irc_onnx_int(n, "training_mode", 0) != 0 : irc_onnx_wants_output(n, 1);
  irc_dtype common = training && irc_is_half(dtype_of(n, x)) ? IRC_F32 : dtype_of(n, x);
  for (int i = SCALE; i < BATCH_NORM_OPERANDS; i++) {
    common = dtype_of(n, input(n, i)) != common && irc_is_half(common) ? IRC_F32 : common;
  }
  irc_value operands[BATCH_NORM_OPERANDS];
  for (int i = X; i < BATCH_NORM_OPERANDS; i++) {
    operands[i] = cast(n, input(n, i), common);
  }
  // A vector is one channel. With `spatial` off, each element of an item is a channel.
  if (rank_of(n, x) == 1 || irc_onnx_int(n, "spatial", 1) == 0) {
    operands[X] = merge_axes(n, operands[X], 1, rank_of(n, x));
    for (int i = SCALE; i < BATCH_NORM_OPERANDS; i++) {
      operands[i] = irc_onnx_along(n, operands[i], 0, 1);
    }
  }
  if (training) {
    use_batch_statistics(n, operands);
  }
  irc_value y = irc_emit(n->b, IRC_OP_BATCH_NORM, operands, BATCH_NORM_OPERANDS,
                         IRC_ATTRS(irc_float_attr("epsilon", epsilon_of(n))));
  return reshape_like(n, cast(n, y, dtype_of(n, x)), x);
}

static irc_value import_mean_variance_norm(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_ints axes = irc_onnx_ints(n, "axes");
  const int64_t usual[] = {0, 2, 3};
  if (irc_onnx_attribute(n, "axes") == NULL) {
    axes = (irc_ints){usual, IRC_COUNT(usual)};
  }
  axes = irc_onnx_axes(n, axes, rank_of(n, x));
  irc_value deviation = unary(n, IRC_OP_SQRT, variance_over(n, x, axes));
  return divide(n, subtract(n, x, mean_over(n, x, axes)),
                plus(n, deviation, irc_onnx_float(n, "epsilon", 1e-9)));
}

static irc_value import_lp_norm(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  int axis = axis_of(n, x, -1);
  int64_t p = irc_onnx_int(n, "p", 2);
  REQUIRE(n, p == 1 || p == 2, "'p' should be 1 or 2");
  irc_value norm = sum_over(n, p == 1 ? unary(n, IRC_OP_ABS, x) : multiply(n, x, x), axis);
  norm = unsqueeze(n, p == 1 ? norm : unary(n, IRC_OP_SQRT, norm), axis);
  return masked(n, with_number(n, IRC_OP_NOT_EQUAL, norm, 0), divide(n, x, norm), 0);
}

static irc_value import_lrn(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 2, IRC_MAX_RANK);
  int last = rank_of(n, x) - 1;
  int64_t size = irc_onnx_size(n, "size", 1, 0);
  irc_value squares = irc_onnx_move_axis(n, multiply(n, x, x), 1, last);
  squares = irc_onnx_pad_axis(n, squares, last, (size - 1) / 2, size / 2, 0);
  squares = irc_emit(n->b, IRC_OP_WINDOW, IRC_OPERANDS(squares),
                     IRC_ATTRS(irc_ints_attr("sizes", &size, 1)));
  irc_value sums = irc_onnx_move_axis(n, sum_over(n, squares, last + 1), last, 1);
  sums = times(n, sums, irc_onnx_float(n, "alpha", 1e-4) / (double)size);
  sums = plus(n, sums, irc_onnx_float(n, "bias", 1));
  return divide(n, x, with_number(n, IRC_OP_POW, sums, irc_onnx_float(n, "beta", 0.75)));
}

static const irc_onnx_operator operators[] = {
    {"BatchNormalization", import_batch_norm, .label = "batch_norm"},
    {"GroupNormalization", import_group_norm, .widen = true, .label = "group_norm"},
    {"InstanceNormalization", import_instance_norm, .widen = true, .label = "instance_norm"},
    {"LRN", import_lrn, .widen = true},
    {"LayerNormalization", import_row_norm, IRC_OP_LAYER_NORM, .label = "layer_norm"},
    {"LpNormalization", import_lp_norm, .widen = true, .label = "lp_norm"},
    {"MeanVarianceNormalization", import_mean_variance_norm, .widen = true},
    {"RMSNormalization", import_row_norm, IRC_OP_RMS_NORM, .label = "rms_norm"},
    {"SimplifiedLayerNormalization", import_row_norm, IRC_OP_RMS_NORM, .label = "rms_norm",
     .note = "ONNX Runtime's, though in this domain"},
};

IRC_ONNX_FAMILY(irc_onnx_norms, "Normalisation", operators);
