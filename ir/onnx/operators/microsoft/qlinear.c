// The 8-bit operators that ONNX Runtime's quantiser and optimiser write. All but the products
// dequantise, compute in f32, and quantise.
#include "ir/onnx/operators/activations.h"
#include "ir/onnx/operators/images/convolutions.h"
#include "ir/onnx/operators/products.h"
#include "ir/onnx/operators/quantising.h"
#include "ir/onnx/operators/recurrent.h"

// The input at this position, whose scale and zero point follow it.
static irc_value real_input(irc_onnx_node *n, int position) {
  return irc_onnx_dequantize(n, irc_onnx_quantised_input(n, position, position + 1, position + 2),
                             -1, 1);
}

// With the scale at this position, and the zero point after it. That is 0 if it is left out.
static irc_value quantised(irc_onnx_node *n, irc_value y, int position) {
  irc_value zero =
      has_input(n, position + 1) ? input(n, position + 1) : number_like(n, input(n, 0), 0);
  return irc_onnx_quantize(n, y, input(n, position), zero);
}

static irc_value import_binary(irc_onnx_node *n) {
  irc_value a = real_input(n, 0);
  return quantised(n, binary(n, (irc_op)n->variant, a, real_input(n, 3)), 6);
}

static irc_value import_activation(irc_onnx_node *n) {
  irc_onnx_activation f = irc_onnx_find_activation(n, n->proto->op_type + sizeof "QLinear" - 1);
  f.alpha = irc_onnx_float(n, "alpha", f.alpha);
  return quantised(n, irc_onnx_activate(n, f, real_input(n, 0)), 3);
}

static void require_inputs(irc_onnx_node *n, int first, int end) {
  for (int position = first; position < end; position++) {
    input(n, position);
  }
}

static irc_value import_softmax(irc_onnx_node *n) {
  require_inputs(n, 3, 5);
  irc_value x = real_input(n, 0);
  int axis = axis_of(n, x, -1);
  irc_value rows = irc_onnx_size(n, "opset", 1, 0) < 13 ? merge_axes(n, x, axis, rank_of(n, x)) : x;
  return quantised(n, reshape_like(n, on_axis(n, IRC_OP_SOFTMAX, rows, axis), x), 3);
}

static irc_value import_where(irc_onnx_node *n) {
  require_inputs(n, 0, 9);
  irc_value chosen = real_input(n, 1);
  return quantised(n, where(n, input(n, 0), chosen, real_input(n, 4)), 7);
}

// Each part is quantised on its own, so that only bytes are joined.
static irc_value import_concat(irc_onnx_node *n) {
  require_inputs(n, 0, 5);
  int count = n->input_count / 3;
  irc_value *parts = irc_onnx_allocate(n, count, sizeof *parts);
  for (int i = 0; i < count; i++) {
    parts[i] = quantised(n, real_input(n, 2 + 3 * i), 0);
  }
  return irc_onnx_concat(n, parts, count, irc_onnx_required(n, "axis")->integer);
}

static irc_value import_average_pool(irc_onnx_node *n) {
  int channels = irc_onnx_channel_axis(n);
  irc_value y =
      irc_onnx_pool(n, IRC_OP_AVG_POOL, irc_onnx_move_axis(n, real_input(n, 0), channels, 1));
  return irc_onnx_move_axis(n, quantised(n, y, 3), 1, channels);
}

static irc_value import_global_average_pool(irc_onnx_node *n) {
  require_inputs(n, 0, 5);
  irc_value x = real_input(n, 0);
  int first = irc_onnx_channel_axis(n) == 1 ? 2 : 1;
  irc_ints axes = irc_onnx_axis_range(n, first, first + rank_of(n, x) - 2);
  return quantised(n, reduce(n, IRC_OP_REDUCE_MEAN, x, axes, true), 3);
}

static irc_value import_reduce_mean(irc_onnx_node *n) {
  irc_value x = real_input(n, 0);
  irc_ints axes = irc_onnx_axes_or_all(n, irc_onnx_ints(n, "axes"), rank_of(n, x));
  return quantised(n, reduce(n, IRC_OP_REDUCE_MEAN, x, axes, irc_onnx_int(n, "keepdims", 1) != 0),
                   3);
}

static irc_value import_nhwc_max_pool(irc_onnx_node *n) {
  irc_value y = irc_onnx_pool(n, IRC_OP_MAX_POOL, irc_onnx_move_axis(n, input(n, 0), -1, 1));
  return irc_onnx_move_axis(n, y, 1, -1);
}

static irc_value import_gemm(irc_onnx_node *n) {
  enum { A, B = 3, BIAS = 6, Y_SCALE };
  require_inputs(n, A, BIAS);
  irc_onnx_quantised a = irc_onnx_quantised_input(n, A, A + 1, A + 2);
  irc_onnx_quantised b = irc_onnx_quantised_input(n, B, B + 1, B + 2);
  a.codes = irc_onnx_transposed_if(n, a.codes, "transA");
  b.codes = irc_onnx_transposed_if(n, b.codes, "transB");
  a.scale = times(n, a.scale, irc_onnx_float(n, "alpha", 1));
  if (!has_input(n, Y_SCALE)) {
    return irc_onnx_quantised_product(n, a, b, optional_input(n, BIAS));
  }
  b.scale = divide(n, b.scale, irc_reshape(n->b, input(n, Y_SCALE), NULL, 0));
  irc_value steps = irc_onnx_quantised_product(n, a, b, optional_input(n, BIAS));
  return irc_onnx_quantize(n, steps, number_like(n, steps, 1), input(n, Y_SCALE + 1));
}

static irc_value float_product(irc_onnx_node *n, irc_onnx_quantised a, irc_onnx_quantised b,
                               int bias) {
  irc_value y = irc_onnx_quantised_product(n, a, b, IRC_NO_VALUE);
  return has_input(n, bias) ? add(n, y, input(n, bias)) : y;
}

static irc_value import_dynamic_matmul(irc_onnx_node *n) {
  return float_product(n, irc_onnx_quantize_dynamically(n, input(n, 0)),
                       irc_onnx_quantised_input(n, 1, 2, 3), 4);
}

static irc_value import_matmul_to_float(irc_onnx_node *n) {
  irc_onnx_quantised a = irc_onnx_quantised_input(n, 0, 2, 4);
  // Its scales broadcast with the result, and the optimiser may write them in either order.
  a.scale =
      rank_of(n, a.scale) == 1 && extent_of(n, a.scale, 0) > 1 ? unsqueeze(n, a.scale, 0) : a.scale;
  return float_product(n, a, irc_onnx_quantised_input(n, 1, 3, 5), 6);
}

static const irc_onnx_operator operators[] = {
    {"DequantizeLinear", irc_onnx_import_dequantize},
    {"DynamicQuantizeLSTM", irc_onnx_import_quantised_lstm},
    {"DynamicQuantizeMatMul", import_dynamic_matmul, .label = "dynamic_quantize_matmul"},
    {"MatMulIntegerToFloat", import_matmul_to_float, .widen = true,
     .label = "matmul_integer_to_float"},
    {"NhwcMaxPool", import_nhwc_max_pool, .label = "max_pool"},
    {"QGemm", import_gemm},
    {"QLinearAdd", import_binary, IRC_OP_ADD},
    {"QLinearAveragePool", import_average_pool},
    {"QLinearConcat", import_concat},
    {"QLinearConv", irc_onnx_import_qlinear_conv},
    {"QLinearGlobalAveragePool", import_global_average_pool},
    {"QLinearLeakyRelu", import_activation},
    {"QLinearMul", import_binary, IRC_OP_MUL},
    {"QLinearReduceMean", import_reduce_mean},
    {"QLinearSigmoid", import_activation},
    {"QLinearSoftmax", import_softmax},
    {"QLinearWhere", import_where},
    {"QuantizeLinear", irc_onnx_import_quantize},
};

IRC_ONNX_MICROSOFT_FAMILY(irc_onnx_qlinear, "8-bit operators", operators);
