// Arithmetic, logic, comparisons, elementary functions and casts.
#include "ir/onnx/node/node.h"

static irc_value import_unary(irc_onnx_node *n) {
  return unary(n, (irc_op)n->variant, input(n, 0));
}

// Before opset 7, the second operand lines up with the first at `axis`, not at its end.
static irc_value second_operand(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_value y = input(n, 1);
  if (n->opset < 7 && irc_onnx_int(n, "broadcast", 0) != 0 && irc_onnx_attribute(n, "axis")) {
    for (int axis = axis_of(n, x, 0) + rank_of(n, y); axis < rank_of(n, x); axis++) {
      y = unsqueeze(n, y, rank_of(n, y));
    }
  }
  return y;
}

static irc_value import_binary(irc_onnx_node *n) {
  return binary(n, (irc_op)n->variant, input(n, 0), second_operand(n));
}

static irc_value import_variadic(irc_onnx_node *n) {
  irc_value result = input(n, 0);
  for (int i = 1; i < n->input_count; i++) {
    result = binary(n, (irc_op)n->variant, result, input(n, i));
  }
  return result;
}

// One addition rounds once as it is.
static irc_value import_sum(irc_onnx_node *n) {
  irc_dtype dtype = dtype_of(n, input(n, 0));
  for (int i = 0; n->input_count > 2 && i < n->input_count; i++) {
    n->inputs[i].tensor = widened(n, input(n, i));
  }
  return cast(n, import_variadic(n), dtype);
}

static irc_value import_mean(irc_onnx_node *n) {
  return with_number(n, IRC_OP_DIV, import_variadic(n), n->input_count);
}

static irc_value import_pow(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_value y = second_operand(n);
  irc_dtype base = dtype_of(n, x);
  irc_dtype exponent = dtype_of(n, y);
  if (base == exponent) {
    return binary(n, IRC_OP_POW, x, y);
  }
  if (irc_is_float(base) || !irc_is_float(exponent)) {
    x = widened(n, x);
    return cast(n, binary(n, IRC_OP_POW, x, cast(n, y, dtype_of(n, x))), base);
  }
  // Truncating a float power that falls just short of a whole number would be off by one.
  y = widened(n, y);
  irc_value whole = binary(n, IRC_OP_EQUAL, y, unary(n, IRC_OP_TRUNC, y));
  return where(n, whole, binary(n, IRC_OP_POW, x, cast(n, y, base)),
               cast(n, binary(n, IRC_OP_POW, cast(n, x, dtype_of(n, y)), y), base));
}

static irc_value import_mod(irc_onnx_node *n) {
  return binary(n, irc_onnx_int(n, "fmod", 0) ? IRC_OP_REM : IRC_OP_MOD, input(n, 0), input(n, 1));
}

static irc_value import_bit_shift(irc_onnx_node *n) {
  irc_onnx_required(n, "direction");
  bool right = irc_onnx_choice(n, "direction", "LEFT RIGHT") == 1;
  return binary(n, right ? IRC_OP_SHIFT_RIGHT : IRC_OP_SHIFT_LEFT, input(n, 0), input(n, 1));
}

// Integers are whole already.
static irc_value import_rounding(irc_onnx_node *n) {
  return irc_is_float(dtype_of(n, input(n, 0))) ? import_unary(n) : input(n, 0);
}

static irc_value import_reciprocal(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  return divide(n, number_like(n, x, 1), x);
}

static irc_value import_is_inf(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  bool negative = irc_onnx_int(n, "detect_negative", 1) != 0;
  bool positive = irc_onnx_int(n, "detect_positive", 1) != 0;
  if (!negative && !positive) {
    return broadcast_like(n, irc_number(n->b, IRC_BOOL, 0), x);
  }
  x = negative && positive ? unary(n, IRC_OP_ABS, x) : x;
  return with_number(n, IRC_OP_EQUAL, x, positive ? INFINITY : -INFINITY);
}

static irc_value import_where(irc_onnx_node *n) {
  return where(n, input(n, 0), input(n, 1), input(n, 2));
}

static irc_value import_tan(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  return divide(n, unary(n, IRC_OP_SIN, x), unary(n, IRC_OP_COS, x));
}

// The inverse functions take 1 - x and 1 + x apart, as 1 - x^2 loses digits near the ends.
static irc_value import_asin(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_value cosine = unary(n, IRC_OP_SQRT, multiply(n, subtract_from(n, 1, x), plus(n, x, 1)));
  return unary(n, IRC_OP_ATAN, divide(n, x, cosine));
}

static irc_value import_acos(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_value half_tangent = unary(n, IRC_OP_SQRT, divide(n, subtract_from(n, 1, x), plus(n, x, 1)));
  return times(n, unary(n, IRC_OP_ATAN, half_tangent), 2);
}

// Both go by the half argument, as exp(x) overflows before they do.
static irc_value import_sinh(irc_onnx_node *n) {
  irc_value half = times(n, input(n, 0), 0.5);
  irc_value up = unary(n, IRC_OP_EXPM1, half);
  irc_value down = unary(n, IRC_OP_EXPM1, unary(n, IRC_OP_NEG, half));
  return multiply(n, times(n, subtract(n, up, down), 0.5), plus(n, add(n, up, down), 2));
}

static irc_value import_cosh(irc_onnx_node *n) {
  irc_value root = unary(n, IRC_OP_EXP, times(n, unary(n, IRC_OP_ABS, input(n, 0)), 0.5));
  irc_value large = multiply(n, times(n, root, 0.5), root);
  return add(n, large, divide(n, number_like(n, large, 0.25), large));
}

// Far from zero, asinh and acosh are log(2x) to the last digit, and their formulas overflow.
static irc_value log_twice_if_large(irc_onnx_node *n, irc_value x, irc_value otherwise) {
  return where(n, with_number(n, IRC_OP_GREATER, x, 1e9), plus(n, unary(n, IRC_OP_LOG, x), M_LN2),
               otherwise);
}

static irc_value import_asinh(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_value size = unary(n, IRC_OP_ABS, x);
  irc_value square = multiply(n, x, x);
  irc_value excess = divide(n, square, plus(n, unary(n, IRC_OP_SQRT, plus(n, square, 1)), 1));
  irc_value result = log_twice_if_large(n, size, unary(n, IRC_OP_LOG1P, add(n, size, excess)));
  return multiply(n, unary(n, IRC_OP_SIGN, x), result);
}

static irc_value import_acosh(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_value below = plus(n, x, -1);
  irc_value root = multiply(n, unary(n, IRC_OP_SQRT, below), unary(n, IRC_OP_SQRT, plus(n, x, 1)));
  return log_twice_if_large(n, x, unary(n, IRC_OP_LOG1P, add(n, below, root)));
}

static irc_value import_atanh(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_value down = unary(n, IRC_OP_LOG1P, unary(n, IRC_OP_NEG, x));
  return times(n, subtract(n, unary(n, IRC_OP_LOG1P, x), down), 0.5);
}

static irc_dtype target_type(irc_onnx_node *n) {
  REQUIRE(n, irc_onnx_int(n, "to", 0) != 0, "the attribute 'to' is missing");
  return irc_onnx_dtype(n, "to", IRC_F32);
}

// To integers of `bits` bits, a wider one keeps its low bits. A float that is out of range, which
// the specification leaves open, gives 0, as in ONNX's evaluator.
static irc_value cast_to(irc_onnx_node *n, irc_dtype dtype, int bits) {
  irc_value x = irc_onnx_unpacked_input(n, 0);
  if (bits != 0) {
    double offset = irc_is_signed(dtype) ? 1 << (bits - 1) : 0;
    irc_value whole = cast(n, x, IRC_I32);
    irc_value low =
        plus(n, with_number(n, IRC_OP_AND, plus(n, whole, offset), (1 << bits) - 1), -offset);
    x = irc_is_float(dtype_of(n, x)) ? masked(n, binary(n, IRC_OP_EQUAL, low, whole), low, 0) : low;
  }
  return irc_onnx_give_packed(n, cast(n, x, dtype), bits);
}

static irc_value import_cast(irc_onnx_node *n) {
  irc_dtype dtype = IRC_F32;
  int bits = irc_narrow_type_from_onnx(irc_onnx_int(n, "to", 0), &dtype);
  return cast_to(n, bits != 0 ? dtype : target_type(n), bits);
}

static irc_value import_cast_like(irc_onnx_node *n) {
  return cast_to(n, dtype_of(n, irc_onnx_unpacked_input(n, 1)), irc_onnx_any_input(n, 1).packed);
}

static irc_value import_bit_cast(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_dtype to = target_type(n);
  irc_dtype from = dtype_of(n, x);
  if ((from == IRC_BOOL || to == IRC_BOOL) && irc_dtype_size(from) == irc_dtype_size(to)) {
    return cast(n, x, to);
  }
  return irc_emit(n->b, IRC_OP_BITCAST, IRC_OPERANDS(x), IRC_ATTRS(irc_int_attr("to", to)));
}

static const irc_onnx_operator operators[] = {
    {"Abs", import_unary, IRC_OP_ABS},
    {"Acos", import_acos, .widen = true},
    {"Acosh", import_acosh, .widen = true},
    {"Add", import_binary, IRC_OP_ADD},
    {"And", import_binary, IRC_OP_AND},
    {"Asin", import_asin, .widen = true},
    {"Asinh", import_asinh, .widen = true},
    {"Atan", import_unary, IRC_OP_ATAN},
    {"Atanh", import_atanh, .widen = true},
    {"BitCast", import_bit_cast, .label = "bitcast"},
    {"BitShift", import_bit_shift},
    {"BitwiseAnd", import_binary, IRC_OP_AND},
    {"BitwiseNot", import_unary, IRC_OP_NOT},
    {"BitwiseOr", import_binary, IRC_OP_OR},
    {"BitwiseXor", import_binary, IRC_OP_XOR},
    {"Cast", import_cast},
    {"CastLike", import_cast_like, .label = "cast"},
    {"Ceil", import_rounding, IRC_OP_CEIL},
    {"Cos", import_unary, IRC_OP_COS},
    {"Cosh", import_cosh, .widen = true},
    {"Div", import_binary, IRC_OP_DIV},
    {"Equal", import_binary, IRC_OP_EQUAL},
    {"Erf", import_unary, IRC_OP_ERF},
    {"Exp", import_unary, IRC_OP_EXP},
    {"Expm1", import_unary, IRC_OP_EXPM1},
    {"Floor", import_rounding, IRC_OP_FLOOR},
    {"Greater", import_binary, IRC_OP_GREATER},
    {"GreaterOrEqual", import_binary, IRC_OP_GREATER_EQUAL, .label = "greater_equal"},
    {"IsInf", import_is_inf},
    {"IsNaN", import_unary, IRC_OP_IS_NAN, .label = "is_nan"},
    {"Less", import_binary, IRC_OP_LESS},
    {"LessOrEqual", import_binary, IRC_OP_LESS_EQUAL, .label = "less_equal"},
    {"Log", import_unary, IRC_OP_LOG},
    {"Log1p", import_unary, IRC_OP_LOG1P},
    {"Max", import_variadic, IRC_OP_MAX},
    {"Mean", import_mean, IRC_OP_ADD, .widen = true},
    {"Min", import_variadic, IRC_OP_MIN},
    {"Mod", import_mod},
    {"Mul", import_binary, IRC_OP_MUL},
    {"Neg", import_unary, IRC_OP_NEG},
    {"Not", import_unary, IRC_OP_NOT},
    {"Or", import_binary, IRC_OP_OR},
    {"Pow", import_pow},
    {"Reciprocal", import_reciprocal},
    {"Round", import_rounding, IRC_OP_ROUND},
    {"Sign", import_unary, IRC_OP_SIGN},
    {"Sin", import_unary, IRC_OP_SIN},
    {"Sinh", import_sinh, .widen = true},
    {"Sqrt", import_unary, IRC_OP_SQRT},
    {"Sub", import_binary, IRC_OP_SUB},
    {"Sum", import_sum, IRC_OP_ADD},
    {"Tan", import_tan, .widen = true},
    {"Tanh", import_unary, IRC_OP_TANH},
    {"Where", import_where},
    {"Xor", import_binary, IRC_OP_XOR},
};

IRC_ONNX_FAMILY(irc_onnx_arithmetic, "Arithmetic and logic", operators);
