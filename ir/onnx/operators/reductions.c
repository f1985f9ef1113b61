// Reductions, running totals and selection along an axis.
#include "ir/onnx/node/node.h"

#include <string.h>

static irc_value reduce_as_asked(irc_onnx_node *n, irc_op op, irc_value x, bool keep_dims) {
  irc_ints axes =
      irc_onnx_list(n, "axes", 1, strcmp(n->proto->op_type, "ReduceSum") == 0 ? 13 : 18);
  if (axes.count == 0 && irc_onnx_int(n, "noop_with_empty_axes", 0) == 0) {
    axes = irc_onnx_axis_range(n, 0, rank_of(n, x));
  }
  return reduce(n, op, x, irc_onnx_axes(n, axes, rank_of(n, x)), keep_dims);
}

static irc_value reduced(irc_onnx_node *n, irc_op op, irc_value x) {
  return reduce_as_asked(n, op, x, irc_onnx_int(n, "keepdims", 1) != 0);
}

static irc_value import_reduce(irc_onnx_node *n) {
  return reduced(n, (irc_op)n->variant, input(n, 0));
}

static irc_value import_l1(irc_onnx_node *n) {
  return reduced(n, IRC_OP_REDUCE_SUM, unary(n, IRC_OP_ABS, input(n, 0)));
}

static irc_value import_sum_square(irc_onnx_node *n) {
  return reduced(n, IRC_OP_REDUCE_SUM, multiply(n, input(n, 0), input(n, 0)));
}

static irc_value as_float(irc_onnx_node *n, irc_value x) {
  return irc_is_float(dtype_of(n, x)) ? x : cast(n, x, IRC_F64);
}

static irc_value as_input_type(irc_onnx_node *n, irc_value x) {
  return cast(n, x, dtype_of(n, input(n, 0)));
}

static irc_value import_l2(irc_onnx_node *n) {
  irc_value x = as_float(n, input(n, 0));
  return as_input_type(n, unary(n, IRC_OP_SQRT, reduced(n, IRC_OP_REDUCE_SUM, multiply(n, x, x))));
}

static irc_value import_log_sum(irc_onnx_node *n) {
  irc_value sum = reduced(n, IRC_OP_REDUCE_SUM, as_float(n, input(n, 0)));
  return as_input_type(n, unary(n, IRC_OP_LOG, sum));
}

// What to subtract before exponentiating: the largest term, unless that would give inf - inf.
static irc_value finite_or_zero(irc_onnx_node *n, irc_value largest) {
  return masked(n, with_number(n, IRC_OP_LESS, unary(n, IRC_OP_ABS, largest), INFINITY), largest,
                0);
}

static irc_value import_log_sum_exp(irc_onnx_node *n) {
  irc_value x = as_float(n, input(n, 0));
  irc_value shift = finite_or_zero(n, reduce_as_asked(n, IRC_OP_REDUCE_MAX, x, true));
  irc_value sum = reduced(n, IRC_OP_REDUCE_SUM, unary(n, IRC_OP_EXP, subtract(n, x, shift)));
  return as_input_type(n, add(n, unary(n, IRC_OP_LOG, sum), reshape_like(n, shift, sum)));
}

static irc_value import_arg(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  return irc_emit(n->b, (irc_op)n->variant, IRC_OPERANDS(x),
                  IRC_ATTRS(irc_int_attr("axis", axis_of(n, x, 0)),
                            irc_int_attr("keep_dims", irc_onnx_int(n, "keepdims", 1) != 0),
                            irc_int_attr("last", irc_onnx_int(n, "select_last_index", 0) != 0)));
}

static int64_t wanted_count(irc_onnx_node *n, irc_value x, int axis) {
  irc_ints k = irc_onnx_size_list(n, 1, IRC_ONNX_FREEZE_GIVEN);
  REQUIRE(n, k.count == 1, "'K' should be one number, but is %s", type_text(n, input(n, 1)).text);
  return k.items[0] != IRC_ONNX_COMPUTED
             ? k.items[0]
             : irc_onnx_extent_from(n, input(n, 1), 0, size_of(n, x, axis), axis);
}

static irc_value import_top_k(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  int axis = axis_of(n, x, -1);
  int64_t k = n->opset < 10 ? irc_onnx_size(n, "k", 0, -1) : wanted_count(n, x, axis);
  irc_value values =
      irc_emit(n->b, IRC_OP_TOP_K, IRC_OPERANDS(x),
               IRC_ATTRS(irc_int_attr("k", k), irc_int_attr("axis", axis),
                         irc_int_attr("largest", irc_onnx_int(n, "largest", 1) != 0)));
  irc_onnx_set_output(n, 1, values + 1);
  return values;
}

static irc_value shifted(irc_onnx_node *n, irc_value x, int axis, int64_t distance, double fill) {
  int64_t extent = size_of(n, x, axis);
  distance = size_min(n, distance, extent);
  return irc_onnx_pad_axis(n, slice(n, x, axis, 0, size_sub(n, extent, distance)), axis, distance,
                           0, fill);
}

static irc_value import_cumulative(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_op op = (irc_op)n->variant;
  int axis = irc_onnx_axis(n, irc_onnx_known_int(n, 1), rank_of(n, x));
  bool reverse = irc_onnx_int(n, "reverse", 0) != 0;
  x = reverse ? irc_onnx_reverse(n, x, axis) : x;
  if (irc_onnx_int(n, "exclusive", 0) != 0) {
    x = shifted(n, x, axis, 1, op == IRC_OP_CUMPROD);
  }
  x = on_axis(n, op, x, axis);
  return reverse ? irc_onnx_reverse(n, x, axis) : x;
}

// Each round doubles the number of terms that an element covers.
static irc_value import_log_cum_sum_exp(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  int axis = axis_of(n, x, 0);
  for (int64_t distance = 1; distance < irc_size_bound(size_of(n, x, axis)); distance *= 2) {
    irc_value earlier = shifted(n, x, axis, distance, -INFINITY);
    irc_value larger = binary(n, IRC_OP_MAX, x, earlier);
    irc_value gap = subtract(n, binary(n, IRC_OP_MIN, x, earlier), finite_or_zero(n, larger));
    x = add(n, larger, unary(n, IRC_OP_LOG1P, unary(n, IRC_OP_EXP, gap)));
  }
  return x;
}

static const irc_onnx_operator operators[] = {
    {"ArgMax", import_arg, IRC_OP_ARG_MAX},
    {"ArgMin", import_arg, IRC_OP_ARG_MIN},
    {"CumProd", import_cumulative, IRC_OP_CUMPROD, .label = "cumprod", .known = "axis"},
    {"CumSum", import_cumulative, IRC_OP_CUMSUM, .label = "cumsum", .known = "axis"},
    {"LogCumSumExp", import_log_cum_sum_exp, .widen = true},
    {"ReduceL1", import_l1, .known = "axes"},
    {"ReduceL2", import_l2, .widen = true, .known = "axes"},
    {"ReduceLogSum", import_log_sum, .widen = true, .known = "axes"},
    {"ReduceLogSumExp", import_log_sum_exp, .widen = true, .known = "axes"},
    {"ReduceMax", import_reduce, IRC_OP_REDUCE_MAX, .known = "axes"},
    {"ReduceMean", import_reduce, IRC_OP_REDUCE_MEAN, .known = "axes"},
    {"ReduceMin", import_reduce, IRC_OP_REDUCE_MIN, .known = "axes"},
    {"ReduceProd", import_reduce, IRC_OP_REDUCE_PROD, .known = "axes"},
    {"ReduceSum", import_reduce, IRC_OP_REDUCE_SUM, .known = "axes"},
    {"ReduceSumSquare", import_sum_square, .widen = true, .known = "axes"},
    {"TopK", import_top_k},
};

IRC_ONNX_FAMILY(irc_onnx_reductions, "Reductions", operators);
