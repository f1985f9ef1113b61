// Quantising, dequantising, and products of quantised tensors.
#include "ir/onnx/operators/convolutions.h"

// Shapes a scale or a zero point, given for the whole tensor, for each slice or for each block, so
// that it broadcasts with x.
static irc_value spread(irc_onnx_node *n, irc_value parameter, irc_value x) {
  int64_t block = irc_onnx_size(n, "block_size", 0, 0);
  if (irc_type_count(type_of(n, parameter)) == 1) {
    return irc_reshape(n->b, parameter, NULL, 0);
  }
  int axis = axis_of(n, x, 1);
  if (block == 0) {
    return irc_onnx_along(n, parameter, axis, rank_of(n, x));
  }
  return slice(n, irc_onnx_repeat_each(n, parameter, axis, block), axis, 0, extent_of(n, x, axis));
}

// The cast saturates.
static irc_value to_levels(irc_onnx_node *n, irc_value steps, irc_value zero, irc_dtype dtype) {
  irc_value levels = unary(n, IRC_OP_ROUND, widened(n, steps));
  if (zero != IRC_NO_VALUE) {
    levels = add(n, levels, cast(n, zero, dtype_of(n, levels)));
  }
  return cast(n, levels, dtype);
}

static irc_value import_quantize(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_dtype precision = irc_onnx_dtype(n, "precision", dtype_of(n, input(n, 1)));
  precision = irc_is_float(precision) ? precision : IRC_F32;
  irc_value steps = divide(n, cast(n, x, precision), cast(n, spread(n, input(n, 1), x), precision));
  if (has_input(n, 2)) {
    return to_levels(n, steps, spread(n, input(n, 2), x), dtype_of(n, input(n, 2)));
  }
  return to_levels(n, steps, IRC_NO_VALUE, irc_onnx_dtype(n, "output_dtype", IRC_U8));
}

static irc_value import_dequantize(irc_onnx_node *n) {
  irc_value x = cast(n, irc_onnx_unpacked_input(n, 0), IRC_F32);
  irc_value scale = input(n, 1);
  if (has_input(n, 2)) {
    x = subtract(n, x, spread(n, cast(n, irc_onnx_unpacked_input(n, 2), IRC_F32), x));
  }
  return cast(n, multiply(n, x, spread(n, cast(n, scale, IRC_F32), x)),
              irc_onnx_dtype(n, "output_dtype", dtype_of(n, scale)));
}

static irc_value import_dynamic_quantize(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_ints axes = irc_onnx_axis_range(n, 0, rank_of(n, x));
  irc_value low = with_number(n, IRC_OP_MIN, reduce(n, IRC_OP_REDUCE_MIN, x, axes, false), 0);
  irc_value high = with_number(n, IRC_OP_MAX, reduce(n, IRC_OP_REDUCE_MAX, x, axes, false), 0);
  irc_value scale = with_number(n, IRC_OP_DIV, subtract(n, high, low), UINT8_MAX);
  scale = masked(n, with_number(n, IRC_OP_NOT_EQUAL, scale, 0), scale, 1);
  irc_value zero = to_levels(n, divide(n, unary(n, IRC_OP_NEG, low), scale), IRC_NO_VALUE, IRC_U8);
  irc_onnx_set_output(n, 1, scale);
  irc_onnx_set_output(n, 2, zero);
  return to_levels(n, divide(n, x, scale), zero, IRC_U8);
}

// A vector lies along the given axis, counted from the end; anything else broadcasts as it is.
static irc_value parameter_along(irc_onnx_node *n, int position, irc_dtype dtype, int from_end) {
  irc_value parameter = cast(n, input(n, position), dtype);
  if (irc_type_count(type_of(n, parameter)) == 1) {
    return irc_reshape(n->b, parameter, NULL, 0);
  }
  return rank_of(n, parameter) == 1 ? irc_onnx_along(n, parameter, 0, from_end) : parameter;
}

static irc_value centred(irc_onnx_node *n, int position, int zero_position, int from_end) {
  irc_value x = cast(n, input(n, position), IRC_I32);
  return has_input(n, zero_position)
             ? subtract(n, x, parameter_along(n, zero_position, IRC_I32, from_end))
             : x;
}

static irc_value import_matmul_integer(irc_onnx_node *n) {
  irc_value a = centred(n, 0, 2, 2);
  return binary(n, IRC_OP_MATMUL, a, centred(n, 1, 3, 1));
}

static irc_value import_conv_integer(irc_onnx_node *n) {
  irc_value x = centred(n, 0, 2, 1);
  return irc_onnx_convolve(n, x, centred(n, 1, 3, rank_of(n, x)), IRC_NO_VALUE);
}

// The inputs of QLinearMatMul and QLinearConv.
enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };

static irc_value requantise(irc_onnx_node *n, irc_value sums, int b_from_end) {
  irc_value scale = multiply(n, parameter_along(n, A_SCALE, IRC_F32, 2),
                             parameter_along(n, B_SCALE, IRC_F32, b_from_end));
  scale = divide(n, scale, parameter_along(n, Y_SCALE, IRC_F32, 2));
  return to_levels(n, multiply(n, cast(n, sums, IRC_F32), scale),
                   parameter_along(n, Y_ZERO, IRC_F32, 2), dtype_of(n, input(n, Y_ZERO)));
}

static irc_value import_qlinear_matmul(irc_onnx_node *n) {
  irc_value a = centred(n, A, A_ZERO, 2);
  return requantise(n, binary(n, IRC_OP_MATMUL, a, centred(n, B, B_ZERO, 1)), 1);
}

static irc_value import_qlinear_conv(irc_onnx_node *n) {
  irc_value x = centred(n, A, A_ZERO, 1);
  int rank = rank_of(n, x);
  irc_value weights = centred(n, B, B_ZERO, rank);
  return requantise(n, irc_onnx_convolve(n, x, weights, optional_input(n, BIAS)), rank - 1);
}

static const irc_onnx_operator operators[] = {
    {"ConvInteger", import_conv_integer},
    {"DequantizeLinear", import_dequantize, .note = "also 4-bit and 2-bit integer weights"},
    {"DynamicQuantizeLinear", import_dynamic_quantize},
    {"MatMulInteger", import_matmul_integer, .label = "matmul_integer"},
    {"QLinearConv", import_qlinear_conv},
    {"QLinearMatMul", import_qlinear_matmul, .label = "qlinear_matmul"},
    {"QuantizeLinear", import_quantize},
};

IRC_ONNX_FAMILY(irc_onnx_quantising, "Quantisation", operators);
