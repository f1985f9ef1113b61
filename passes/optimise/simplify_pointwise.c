// simplify's rules for pointwise ops: algebra, and moving broadcasts after them.
#include "passes/optimise/simplify.h"

#include <math.h>

static bool is_constant(const irc_simplifier *s, irc_value value, irc_scalar want) {
  irc_scalar scalar;
  return irc_constant_uniform(irc_definition(s, value), &scalar) && scalar.u == want.u;
}

// The right operand that leaves the left one as it is. For a sum of floats it is -0: -0 + 0 is 0.
static bool find_neutral(irc_op op, irc_dtype dtype, irc_scalar *neutral) {
  if (op == IRC_OP_ADD) {
    *neutral = irc_scalar_from_double(dtype, -0.0);
  } else if (op == IRC_OP_SUB || op == IRC_OP_OR || op == IRC_OP_XOR || op == IRC_OP_SHIFT_LEFT ||
             op == IRC_OP_SHIFT_RIGHT) {
    *neutral = irc_scalar_from_double(dtype, 0);
  } else if (op == IRC_OP_MUL || op == IRC_OP_DIV || op == IRC_OP_POW ||
             (op == IRC_OP_AND && dtype == IRC_BOOL)) {
    *neutral = irc_scalar_from_double(dtype, 1);
  } else if (op == IRC_OP_MIN || op == IRC_OP_MAX) {
    *neutral = irc_op_identity(op, dtype);
  } else {
    return false;
  }
  return true;
}

// Whether the right operand decides the result.
static bool is_absorbing(const irc_simplifier *s, irc_op op, irc_value y) {
  irc_dtype dtype = irc_type_of(s->b, y)->dtype;
  if (op == IRC_OP_OR) {
    return dtype == IRC_BOOL && is_constant(s, y, (irc_scalar){.u = 1});
  }
  return (op == IRC_OP_AND || op == IRC_OP_MUL) && !irc_is_float(dtype) &&
         is_constant(s, y, (irc_scalar){.u = 0});
}

// pow(x, 0.5) and sqrt(x) differ at -0 and at -inf.
static irc_value square_root(irc_builder *b, irc_value x) {
  irc_value root = irc_unary(b, IRC_OP_ABS, irc_unary(b, IRC_OP_SQRT, x));
  irc_value is_lowest = irc_binary_number(b, IRC_OP_EQUAL, x, -INFINITY);
  return irc_where(b, is_lowest, irc_number(b, irc_type_of(b, x)->dtype, INFINITY), root);
}

static irc_value simplify_power(irc_builder *b, irc_value x, double exponent) {
  irc_dtype dtype = irc_type_of(b, x)->dtype;
  if (exponent == 2) {
    return irc_binary(b, IRC_OP_MUL, x, x);
  }
  if (exponent == 3) {
    irc_value wide = irc_cast(b, x, irc_is_half(dtype) ? IRC_F32 : dtype);
    irc_value square = irc_binary(b, IRC_OP_MUL, wide, wide);
    return irc_cast(b, irc_binary(b, IRC_OP_MUL, square, wide), dtype);
  }
  if (irc_is_float(dtype) && exponent == -1) {
    return irc_binary(b, IRC_OP_DIV, irc_number(b, dtype, 1), x);
  }
  return exponent == 0.5 ? square_root(b, x) : IRC_NO_VALUE;
}

// A power of two, within a range where the reciprocal is a normal number of the type.
static bool has_exact_reciprocal(irc_dtype dtype, double number) {
  int exponent = 0;
  return irc_is_float(dtype) && fabs(frexp(number, &exponent)) == 0.5 &&
         abs(exponent - 1) <= (dtype == IRC_F16 ? 14 : 126);
}

// A norm divides a whole row by one square root, whose reciprocal never overflows or vanishes.
static irc_value divide_by_root(irc_simplifier *s, irc_value x, irc_value y) {
  const irc_instruction *root = irc_definition(s, y);
  if (root->op != IRC_OP_SQRT || irc_is_half(root->type.dtype) ||
      irc_type_count(&root->type) >= irc_type_count(irc_type_of(s->b, x))) {
    return IRC_NO_VALUE;
  }
  irc_value reciprocal = irc_binary(s->b, IRC_OP_DIV, irc_number(s->b, root->type.dtype, 1), y);
  return irc_binary(s->b, IRC_OP_MUL, x, reciprocal);
}

static irc_value simplify_binary(irc_simplifier *s, irc_value x, irc_value y) {
  irc_op op = s->instruction->op;
  irc_dtype dtype = irc_type_of(s->b, x)->dtype;
  irc_scalar neutral;
  double number = 0;
  if (find_neutral(op, dtype, &neutral) && is_constant(s, y, neutral)) {
    return x;
  }
  if (is_absorbing(s, op, y) ||
      (x == y && (op == IRC_OP_MIN || op == IRC_OP_MAX || op == IRC_OP_AND || op == IRC_OP_OR))) {
    return y;
  }
  if (!irc_uniform_number(s->b->function, y, &number)) {
    return op == IRC_OP_DIV ? divide_by_root(s, x, y) : IRC_NO_VALUE;
  }
  if (op == IRC_OP_DIV && has_exact_reciprocal(dtype, number)) {
    return irc_binary_number(s->b, IRC_OP_MUL, x, 1 / number);
  }
  return op == IRC_OP_POW ? simplify_power(s->b, x, number) : IRC_NO_VALUE;
}

// Whether casting through `middle` gives what a direct cast to `to` would. An integer wraps where a
// float saturates, so an integer may pass through a float only on its way to a float or home.
static bool is_transparent(irc_dtype from, irc_dtype middle, irc_dtype to) {
  bool widens = irc_dtype_size(middle) > irc_dtype_size(from);
  if (from == IRC_BOOL) {
    return true;
  }
  if (irc_is_float(from)) {
    return irc_is_float(middle) && widens;
  }
  if (irc_is_float(middle)) {
    return widens && (to == from || irc_is_float(to));
  }
  return widens && (irc_is_signed(middle) || !irc_is_signed(from));
}

// GELU, spelt out, divides by sqrt(2). One more rounding is lost in the error of erf itself.
static irc_value erf_of_quotient(irc_simplifier *s, irc_value x) {
  const irc_instruction *quotient = irc_definition(s, x);
  double divisor = 0;
  if (quotient->op != IRC_OP_DIV || irc_is_half(quotient->type.dtype) ||
      !irc_uniform_number(s->b->function, quotient->operands[1], &divisor) ||
      !(fabs(divisor) >= 1e-6 && fabs(divisor) <= 1e6)) {
    return IRC_NO_VALUE;
  }
  irc_value product = irc_binary_number(s->b, IRC_OP_MUL, irc_look_through(s, x), 1 / divisor);
  return irc_unary(s->b, IRC_OP_ERF, product);
}

static irc_value simplify_unary(irc_simplifier *s, irc_value x) {
  irc_op op = s->instruction->op;
  irc_dtype to = s->instruction->type.dtype;
  const irc_instruction *inner = irc_definition(s, x);
  if ((op == IRC_OP_CAST || op == IRC_OP_BITCAST) && inner->type.dtype == to) {
    return x;
  }
  if (inner->op != op) {
    return op == IRC_OP_ERF ? erf_of_quotient(s, x) : IRC_NO_VALUE;
  }
  if (op == IRC_OP_NEG || op == IRC_OP_NOT) {
    return irc_look_through(s, x);
  }
  if (op == IRC_OP_CAST &&
      is_transparent(irc_type_of(s->b, inner->operands[0])->dtype, inner->type.dtype, to)) {
    return irc_cast(s->b, irc_look_through(s, x), to);
  }
  bool idempotent = op == IRC_OP_ABS || op == IRC_OP_SIGN || op == IRC_OP_FLOOR ||
                    op == IRC_OP_CEIL || op == IRC_OP_ROUND || op == IRC_OP_TRUNC;
  return idempotent ? x : IRC_NO_VALUE;
}

static irc_value simplify_where(irc_simplifier *s, const irc_value *operands) {
  double condition = 0;
  if (operands[1] == operands[2] || irc_uniform_number(s->b->function, operands[0], &condition)) {
    return operands[condition != 0 ? 1 : 2];
  }
  if (irc_definition(s, operands[0])->op == IRC_OP_NOT) {
    return irc_where(s->b, irc_look_through(s, operands[0]), operands[2], operands[1]);
  }
  return IRC_NO_VALUE;
}

// The result may have a smaller shape than the instruction, to which it broadcasts.
static irc_value apply_algebra(irc_simplifier *s, const irc_value *operands) {
  if (s->instruction->operand_count == 1) {
    return simplify_unary(s, operands[0]);
  }
  if (s->instruction->operand_count == 3) {
    return simplify_where(s, operands);
  }
  irc_value result = simplify_binary(s, operands[0], operands[1]);
  if (result == IRC_NO_VALUE && irc_op_is(s->instruction->op, IRC_TRAIT_COMMUTATIVE)) {
    result = simplify_binary(s, operands[1], operands[0]);
  }
  return result;
}

// Operands broadcast by themselves.
static irc_value without_broadcast(irc_simplifier *s, irc_value value) {
  if (irc_definition(s, value)->op == IRC_OP_BROADCAST) {
    value = irc_look_through(s, value);
  }
  const irc_instruction *instruction = irc_definition(s, value);
  irc_scalar scalar;
  if (instruction->type.rank == 0 || !irc_constant_uniform(instruction, &scalar)) {
    return value;
  }
  irc_builder constants = *s->b;
  constants.origin = instruction->origin;
  return irc_splat(&constants, &(irc_type){instruction->type.dtype}, scalar);
}

irc_value irc_simplify_pointwise(irc_simplifier *s) {
  irc_value operands[3] = {0};
  bool changed = false;
  for (int i = 0; i < s->instruction->operand_count; i++) {
    operands[i] = without_broadcast(s, s->operands[i]);
    changed |= operands[i] != s->operands[i];
  }
  irc_value result = apply_algebra(s, operands);
  if (result == IRC_NO_VALUE && changed) {
    result = irc_reemit(s->b, s->instruction, operands);
    if (result != IRC_NO_VALUE) {
      irc_at(s->b->function, result)->name = s->instruction->name;
    }
  }
  const irc_type *type = &s->instruction->type;
  return result == IRC_NO_VALUE ? result : irc_broadcast(s->b, result, type->dims, type->rank);
}
