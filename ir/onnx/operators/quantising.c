// Quantising, dequantising, and products of quantised tensors.
#include "ir/onnx/operators/quantising.h"

#include "ir/onnx/operators/images/convolutions.h"

irc_onnx_quantised irc_onnx_quantised_input(irc_onnx_node *n, int codes, int scale, int zero) {
  return (irc_onnx_quantised){irc_onnx_unpacked_input(n, codes), input(n, scale),
                              has_input(n, zero) ? irc_onnx_unpacked_input(n, zero) : IRC_NO_VALUE};
}

static bool is_single(irc_onnx_node *n, irc_value parameter) {
  return parameter == IRC_NO_VALUE || irc_type_count(type_of(n, parameter)) == 1;
}

static irc_value scalar_if_single(irc_onnx_node *n, irc_value parameter) {
  return parameter != IRC_NO_VALUE && is_single(n, parameter)
             ? irc_reshape(n->b, parameter, NULL, 0)
             : parameter;
}

static irc_value convert(irc_onnx_node *n, irc_op op, irc_onnx_quantised x, int axis,
                         int64_t block) {
  const irc_value operands[] = {x.codes, scalar_if_single(n, x.scale), scalar_if_single(n, x.zero)};
  return irc_emit(n->b, op, operands, x.zero != IRC_NO_VALUE ? 3 : 2,
                  IRC_ATTRS(irc_int_attr("axis", axis), irc_int_attr("block", block)));
}

irc_value irc_onnx_dequantize(irc_onnx_node *n, irc_onnx_quantised x, int axis, int64_t block) {
  return convert(n, IRC_OP_DEQUANTIZE, x, axis, block);
}

irc_value irc_onnx_quantize(irc_onnx_node *n, irc_value x, irc_value scale, irc_value zero) {
  return convert(n, IRC_OP_QUANTIZE, (irc_onnx_quantised){x, scale, zero}, -1, 1);
}

// The attribute `axis` means nothing, and may be out of range, if one scale serves the whole
// tensor.
static int parameter_axis(irc_onnx_node *n, irc_onnx_quantised x) {
  return is_single(n, x.scale) && is_single(n, x.zero) ? -1 : axis_of(n, x.codes, 1);
}

static int64_t block_size(irc_onnx_node *n) {
  return irc_max(irc_onnx_size(n, "block_size", 0, 0), 1);
}

static irc_value zero_point(irc_onnx_node *n, int *bits) {
  irc_dtype dtype = IRC_U8;
  *bits = has_input(n, 2) ? irc_onnx_any_input(n, 2).packed
                          : irc_narrow_type_from_onnx(irc_onnx_int(n, "output_dtype", 0), &dtype);
  return has_input(n, 2)
             ? irc_onnx_unpacked_input(n, 2)
             : irc_number(n->b, *bits != 0 ? dtype : irc_onnx_dtype(n, "output_dtype", dtype), 0);
}

irc_value irc_onnx_import_quantize(irc_onnx_node *n) {
  irc_dtype precision = irc_onnx_dtype(n, "precision", dtype_of(n, input(n, 1)));
  precision = irc_is_float(precision) ? precision : IRC_F32;
  int bits = 0;
  irc_onnx_quantised y = {cast(n, input(n, 0), precision), cast(n, input(n, 1), precision)};
  y.zero = zero_point(n, &bits);
  irc_value codes = convert(n, IRC_OP_QUANTIZE, y, parameter_axis(n, y), block_size(n));
  if (bits != 0) {
    int lowest = irc_is_signed(dtype_of(n, codes)) ? -(1 << (bits - 1)) : 0;
    codes = clamp(n, codes, lowest, lowest + (1 << bits) - 1);
  }
  return irc_onnx_give_packed(n, codes, bits);
}

irc_value irc_onnx_import_dequantize(irc_onnx_node *n) {
  irc_onnx_quantised x = irc_onnx_quantised_input(n, 0, 1, 2);
  irc_dtype dtype = irc_onnx_dtype(n, "output_dtype", dtype_of(n, x.scale));
  // A bias is no smaller as i32 codes, so it is left for the passes to fold.
  if (dtype_of(n, x.codes) == IRC_I32 && rank_of(n, x.codes) == 1 && block_size(n) == 1) {
    irc_value codes = x.zero != IRC_NO_VALUE ? subtract(n, x.codes, x.zero) : x.codes;
    return cast(n, multiply(n, cast(n, codes, IRC_F32), cast(n, x.scale, IRC_F32)), dtype);
  }
  x.scale = dtype == dtype_of(n, x.scale) ? x.scale : cast(n, x.scale, IRC_F32);
  return cast(n, irc_onnx_dequantize(n, x, parameter_axis(n, x), block_size(n)), dtype);
}

irc_onnx_quantised irc_onnx_quantize_dynamically(irc_onnx_node *n, irc_value x) {
  irc_ints axes = irc_onnx_axis_range(n, 0, rank_of(n, x));
  irc_value low = with_number(n, IRC_OP_MIN, reduce(n, IRC_OP_REDUCE_MIN, x, axes, false), 0);
  irc_value high = with_number(n, IRC_OP_MAX, reduce(n, IRC_OP_REDUCE_MAX, x, axes, false), 0);
  irc_value scale = with_number(n, IRC_OP_DIV, subtract(n, high, low), UINT8_MAX);
  scale = masked(n, with_number(n, IRC_OP_NOT_EQUAL, scale, 0), scale, 1);
  irc_value zero =
      irc_onnx_quantize(n, unary(n, IRC_OP_NEG, low), scale, irc_number(n->b, IRC_U8, 0));
  return (irc_onnx_quantised){irc_onnx_quantize(n, x, scale, zero), scale, zero};
}

static irc_value import_dynamic_quantize(irc_onnx_node *n) {
  irc_onnx_quantised y = irc_onnx_quantize_dynamically(n, input(n, 0));
  irc_onnx_set_output(n, 1, y.scale);
  irc_onnx_set_output(n, 2, y.zero);
  return y.codes;
}

// A vector lies along the given axis, counted from the end; anything else broadcasts as it is.
static irc_value scale_along(irc_onnx_node *n, irc_value scale, int from_end) {
  scale = scalar_if_single(n, cast(n, scale, IRC_F32));
  return rank_of(n, scale) == 1 ? irc_onnx_along(n, scale, 0, from_end) : scale;
}

// The codes less their zero points, as i32. A vector of those lies along the axis.
static irc_value centred(irc_onnx_node *n, irc_value codes, irc_value zero, int axis) {
  irc_onnx_quantised x = {codes, irc_number(n->b, IRC_I32, 1), zero};
  return irc_onnx_dequantize(n, x, is_single(n, zero) ? -1 : axis, 1);
}

static irc_value integer_product(irc_onnx_node *n, irc_onnx_quantised a, irc_onnx_quantised b) {
  irc_value rows = centred(n, a.codes, a.zero, -2);
  return binary(n, IRC_OP_MATMUL, rows, centred(n, b.codes, b.zero, -1));
}

static irc_value integer_convolution(irc_onnx_node *n, irc_onnx_quantised x, irc_onnx_quantised w,
                                     irc_value bias) {
  irc_value image = centred(n, x.codes, x.zero, -1);
  return irc_onnx_convolve(n, image, centred(n, w.codes, w.zero, 0), bias);
}

static irc_value product_scale(irc_onnx_node *n, irc_onnx_quantised a, irc_onnx_quantised b,
                               int b_from_end) {
  irc_value rows = scale_along(n, a.scale, 2);
  return multiply(n, rows, scale_along(n, b.scale, b_from_end));
}

irc_value irc_onnx_quantised_product(irc_onnx_node *n, irc_onnx_quantised a, irc_onnx_quantised b,
                                     irc_value bias) {
  irc_value sums = integer_product(n, a, b);
  sums = cast(n, bias != IRC_NO_VALUE ? add(n, sums, bias) : sums, IRC_F32);
  return multiply(n, sums, product_scale(n, a, b, 1));
}

// An operand of MatMulInteger or ConvInteger.
static irc_onnx_quantised unscaled_input(irc_onnx_node *n, int position) {
  return (irc_onnx_quantised){input(n, position), IRC_NO_VALUE, optional_input(n, 2 + position)};
}

static irc_value import_matmul_integer(irc_onnx_node *n) {
  return integer_product(n, unscaled_input(n, 0), unscaled_input(n, 1));
}

static irc_value import_conv_integer(irc_onnx_node *n) {
  return integer_convolution(n, unscaled_input(n, 0), unscaled_input(n, 1), IRC_NO_VALUE);
}

// The inputs of QLinearMatMul and QLinearConv. Each operand's scale and zero point follow it.
enum { A, B = 3, Y_SCALE = 6, Y_ZERO, BIAS };

static irc_onnx_quantised operand(irc_onnx_node *n, int position) {
  return (irc_onnx_quantised){input(n, position), input(n, position + 1), input(n, position + 2)};
}

// The scales are combined first, which leaves one multiplication for each sum.
static irc_value requantise(irc_onnx_node *n, irc_value sums, int b_from_end) {
  irc_value scale = product_scale(n, operand(n, A), operand(n, B), b_from_end);
  scale = divide(n, scale, scale_along(n, input(n, Y_SCALE), 2));
  irc_onnx_quantised y = {multiply(n, cast(n, sums, IRC_F32), scale), irc_number(n->b, IRC_F32, 1),
                          input(n, Y_ZERO)};
  return convert(n, IRC_OP_QUANTIZE, y, is_single(n, y.zero) ? -1 : -2, 1);
}

static irc_value import_qlinear_matmul(irc_onnx_node *n) {
  return requantise(n, integer_product(n, operand(n, A), operand(n, B)), 1);
}

irc_value irc_onnx_import_qlinear_conv(irc_onnx_node *n) {
  int channels = irc_onnx_channel_axis(n);
  irc_onnx_quantised x = operand(n, A);
  x.codes = irc_onnx_move_axis(n, x.codes, channels, 1);
  irc_value sums = integer_convolution(n, x, operand(n, B), optional_input(n, BIAS));
  return irc_onnx_move_axis(n, requantise(n, sums, rank_of(n, sums) - 1), 1, channels);
}

static const irc_onnx_operator operators[] = {
    {"ConvInteger", import_conv_integer},
    {"DequantizeLinear", irc_onnx_import_dequantize},
    {"DynamicQuantizeLinear", import_dynamic_quantize},
    {"MatMulInteger", import_matmul_integer, .label = "matmul_integer"},
    {"QLinearConv", irc_onnx_import_qlinear_conv},
    {"QLinearMatMul", import_qlinear_matmul, .label = "qlinear_matmul"},
    {"QuantizeLinear", irc_onnx_import_quantize},
};

IRC_ONNX_FAMILY(irc_onnx_quantising, "Quantisation", operators);
