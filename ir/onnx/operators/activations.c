// Activation functions, and the softmax family.
#include "ir/onnx/operators/activations.h"

#include <strings.h>

typedef enum {
  AFFINE,
  CLIP,
  ELU,
  HARD_SIGMOID,
  HARD_SWISH,
  LEAKY_RELU,
  RELU,
  SCALED_TANH,
  SELU,
  SIGMOID,
  SOFTPLUS,
  SOFTSIGN,
  TANH,
  THRESHOLDED_RELU,
} activation_kind;

static const struct {
  const char *name;
  irc_onnx_activation defaults;
} named[] = {
    {"Affine", {AFFINE, 2, 1, 0}},
    {"Clip", {CLIP, 2, -INFINITY, INFINITY}},
    {"Elu", {ELU, 1, 1}},
    {"HardSigmoid", {HARD_SIGMOID, 2, 0.2, 0.5}},
    {"HardSwish", {HARD_SWISH}},
    {"LeakyRelu", {LEAKY_RELU, 1, 0.01}},
    {"Relu", {RELU}},
    {"ScaledTanh", {SCALED_TANH, 2, 1, 1}},
    {"Selu", {SELU, 2, 1.67326319217681884765625, 1.05070102214813232421875}},
    {"Sigmoid", {SIGMOID}},
    {"Softplus", {SOFTPLUS}},
    {"Softsign", {SOFTSIGN}},
    {"Tanh", {TANH}},
    {"ThresholdedRelu", {THRESHOLDED_RELU, 1, 1}},
};

irc_onnx_activation irc_onnx_find_activation(irc_onnx_node *n, const char *name) {
  for (int i = 0; i < IRC_COUNT(named); i++) {
    if (strcasecmp(named[i].name, name) == 0) {
      return named[i].defaults;
    }
  }
  REFUSE(n, "'%s' is not an activation function", name);
}

static irc_value if_negative(irc_onnx_node *n, irc_value x, irc_value replacement) {
  return where(n, with_number(n, IRC_OP_LESS, x, 0), replacement, x);
}

static irc_value elu(irc_onnx_node *n, irc_value x, double alpha) {
  return if_negative(n, x, times(n, unary(n, IRC_OP_EXPM1, x), alpha));
}

static irc_value hard_sigmoid(irc_onnx_node *n, irc_value x, double alpha, double beta) {
  return clamp(n, plus(n, times(n, x, alpha), beta), 0, 1);
}

irc_value irc_onnx_activate(irc_onnx_node *n, irc_onnx_activation activation, irc_value x) {
  double alpha = activation.alpha;
  double beta = activation.beta;
  switch ((activation_kind)activation.kind) {
  case AFFINE:
    return plus(n, times(n, x, alpha), beta);
  case CLIP:
    return clamp(n, x, alpha, beta);
  case ELU:
    return elu(n, x, alpha);
  case HARD_SIGMOID:
    return hard_sigmoid(n, x, alpha, beta);
  case HARD_SWISH:
    return multiply(n, x, hard_sigmoid(n, x, 1.0 / 6, 0.5));
  case LEAKY_RELU:
    return if_negative(n, x, times(n, x, alpha));
  case RELU:
    return unary(n, IRC_OP_RELU, x);
  case SCALED_TANH:
    return times(n, unary(n, IRC_OP_TANH, times(n, x, beta)), alpha);
  case SELU:
    return times(n, elu(n, x, alpha), beta);
  case SIGMOID:
    return unary(n, IRC_OP_SIGMOID, x);
  case SOFTPLUS:
    return unary(n, IRC_OP_SOFTPLUS, x);
  case SOFTSIGN:
    return divide(n, x, plus(n, unary(n, IRC_OP_ABS, x), 1));
  case TANH:
    return unary(n, IRC_OP_TANH, x);
  case THRESHOLDED_RELU:
    return masked(n, with_number(n, IRC_OP_GREATER, x, alpha), x, 0);
  }
  return IRC_NO_VALUE;
}

static irc_value import_named(irc_onnx_node *n) {
  irc_onnx_activation activation = irc_onnx_find_activation(n, n->proto->op_type);
  activation.alpha = irc_onnx_float(n, "alpha", activation.alpha);
  activation.beta = irc_onnx_float(n, activation.kind == SELU ? "gamma" : "beta", activation.beta);
  return irc_onnx_activate(n, activation, input(n, 0));
}

static irc_value import_celu(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  double alpha = irc_onnx_float(n, "alpha", 1);
  irc_value curve = unary(n, IRC_OP_EXPM1, with_number(n, IRC_OP_DIV, x, alpha));
  return if_negative(n, x, times(n, curve, alpha));
}

static irc_value import_prelu(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_value slope = input(n, 1);
  // Before opset 7, a vector holds a slope for each channel.
  if (n->opset < 7 && rank_of(n, slope) == 1 && rank_of(n, x) > 2) {
    slope = irc_onnx_along(n, slope, 1, rank_of(n, x));
  }
  return if_negative(n, x, multiply(n, x, slope));
}

static irc_value import_mish(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  return multiply(n, x, unary(n, IRC_OP_TANH, unary(n, IRC_OP_SOFTPLUS, x)));
}

irc_value irc_onnx_swish(irc_onnx_node *n, irc_value x, double alpha) {
  return alpha == 1 ? unary(n, IRC_OP_SILU, x)
                    : multiply(n, x, unary(n, IRC_OP_SIGMOID, times(n, x, alpha)));
}

static irc_value import_swish(irc_onnx_node *n) {
  return irc_onnx_swish(n, input(n, 0), irc_onnx_float(n, "alpha", 1));
}

static irc_value import_gelu(irc_onnx_node *n) {
  const char *form = irc_onnx_choice(n, "approximate", "none tanh") == 1 ? "tanh" : "none";
  return irc_emit(n->b, IRC_OP_GELU, IRC_OPERANDS(input(n, 0)),
                  IRC_ATTRS(irc_string_attr("approximate", form)));
}

static irc_value import_geglu(irc_onnx_node *n) {
  return multiply(n, import_gelu(n), input(n, 1));
}

static irc_value import_swiglu(irc_onnx_node *n) {
  return multiply(n, import_swish(n), input(n, 1));
}

static irc_value import_shrink(irc_onnx_node *n) {
  irc_dtype dtype = dtype_of(n, input(n, 0));
  irc_value x = cast(n, input(n, 0), irc_is_float(dtype) ? dtype : IRC_F64);
  double bias = irc_onnx_float(n, "bias", 0);
  double limit = irc_onnx_float(n, "lambd", 0.5);
  irc_value above = masked(n, with_number(n, IRC_OP_GREATER, x, limit), plus(n, x, -bias), 0);
  return cast(n, where(n, with_number(n, IRC_OP_LESS, x, -limit), plus(n, x, bias), above), dtype);
}

static irc_value clip_bound(irc_onnx_node *n, const char *name, int position) {
  if (n->opset >= 11) {
    return has_input(n, position) ? irc_reshape(n->b, input(n, position), NULL, 0) : IRC_NO_VALUE;
  }
  return irc_onnx_attribute(n, name) ? number_like(n, input(n, 0), irc_onnx_float(n, name, 0))
                                     : IRC_NO_VALUE;
}

static irc_value import_clip(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_value low = clip_bound(n, "min", 1);
  irc_value high = clip_bound(n, "max", 2);
  if (low != IRC_NO_VALUE && high != IRC_NO_VALUE) {
    return irc_emit(n->b, IRC_OP_CLAMP, IRC_OPERANDS(x, low, high), IRC_NO_ATTRS);
  }
  x = low != IRC_NO_VALUE ? binary(n, IRC_OP_MAX, x, low) : x;
  return high != IRC_NO_VALUE ? binary(n, IRC_OP_MIN, x, high) : x;
}

static irc_value hardmax(irc_onnx_node *n, irc_value x, int axis) {
  irc_value winner = unsqueeze(n, on_axis(n, IRC_OP_ARG_MAX, x, axis), axis);
  irc_value places = irc_onnx_positions(n, IRC_I64, size_of(n, x, axis), axis, rank_of(n, x));
  return cast(n, binary(n, IRC_OP_EQUAL, places, winner), dtype_of(n, x));
}

// Before opset 13 these work over all the axes from `axis` on.
static irc_value import_softmax(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  int axis = axis_of(n, x, n->opset < 13 ? 1 : -1);
  irc_value rows = n->opset < 13 ? merge_axes(n, x, axis, rank_of(n, x)) : x;
  irc_op op = (irc_op)n->variant;
  return reshape_like(n, op == IRC_OP_ARG_MAX ? hardmax(n, rows, axis) : on_axis(n, op, rows, axis),
                      x);
}

static const irc_onnx_operator operators[] = {
    {"Celu", import_celu, .widen = true},
    {"Clip", import_clip, .label = "clamp"},
    {"Elu", import_named, .widen = true},
    {"GeGLU", import_geglu, .widen = true, .label = "geglu"},
    {"Gelu", import_gelu},
    {"HardSigmoid", import_named, .widen = true},
    {"HardSwish", import_named, .widen = true},
    {"Hardmax", import_softmax, IRC_OP_ARG_MAX},
    {"LeakyRelu", import_named, .widen = true},
    {"LogSoftmax", import_softmax, IRC_OP_LOG_SOFTMAX},
    {"Mish", import_mish, .widen = true},
    {"PRelu", import_prelu},
    {"Relu", import_named},
    {"Selu", import_named, .widen = true},
    {"Shrink", import_shrink, .widen = true},
    {"Sigmoid", import_named},
    {"Softmax", import_softmax, IRC_OP_SOFTMAX},
    {"Softplus", import_named},
    {"Softsign", import_named, .widen = true},
    {"SwiGLU", import_swiglu, .widen = true, .label = "swiglu"},
    {"Swish", import_swish, .widen = true},
    {"ThresholdedRelu", import_named, .widen = true},
};

IRC_ONNX_FAMILY(irc_onnx_activations, "Activations", operators);
