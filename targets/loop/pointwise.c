// The IR's pointwise ops as loop IR: the cases that machine operations leave undefined, and casts.
#include "targets/loop/pointwise.h"

#include "targets/loop/maths.h"

#include <assert.h>
#include <math.h>

static irc_reg number_like(irc_loops *b, irc_reg x, double value) {
  return irc_loop_number(b, irc_loop_dtype(b, x), value);
}

static irc_reg is_nan(irc_loops *b, irc_reg x) {
  return irc_loop_binary(b, IRC_LOOP_NE, x, x);
}

static irc_reg is_integer(irc_loops *b, irc_reg x, int64_t value) {
  return irc_loop_binary_int(b, IRC_LOOP_EQ, x, value);
}

static bool is_ordinary_constant(const irc_loops *b, irc_reg x) {
  irc_scalar value;
  return irc_loop_is_constant(b, x, &value) && !isnan(value.f);
}

// The machine operation gives its second operand when either is NaN.
static irc_reg extremum(irc_loops *b, irc_loop_op op, irc_reg x, irc_reg y) {
  irc_dtype dtype = irc_loop_dtype(b, x);
  if (dtype == IRC_BOOL) {
    return irc_loop_binary(b, op == IRC_LOOP_MIN ? IRC_LOOP_AND : IRC_LOOP_OR, x, y);
  }
  if (!irc_is_float(dtype) || is_ordinary_constant(b, x)) {
    return irc_loop_binary(b, op, x, y);
  }
  if (is_ordinary_constant(b, y)) {
    return irc_loop_binary(b, op, y, x);
  }
  // With the selection last, LLVM would join the two tests, and not use the machine's own op.
  return irc_loop_binary(b, op, x, irc_loop_select(b, is_nan(b, x), x, y));
}

irc_reg irc_loop_combine(irc_loops *b, irc_op combiner, irc_reg x, irc_reg y) {
  if (combiner == IRC_OP_MIN || combiner == IRC_OP_MAX) {
    return extremum(b, combiner == IRC_OP_MIN ? IRC_LOOP_MIN : IRC_LOOP_MAX, x, y);
  }
  assert(combiner == IRC_OP_ADD || combiner == IRC_OP_MUL);
  return irc_loop_binary(b, combiner == IRC_OP_ADD ? IRC_LOOP_ADD : IRC_LOOP_MUL, x, y);
}

irc_reg irc_loop_combine_lanes(irc_loops *b, irc_op combiner, irc_reg x) {
  for (int lanes = irc_loop_lanes(b, x); lanes > 1; lanes /= 2) {
    assert(lanes % 2 == 0);
    irc_reg first = irc_loop_part(b, x, 0, lanes / 2);
    x = irc_loop_combine(b, combiner, first, irc_loop_part(b, x, lanes / 2, lanes / 2));
  }
  return x;
}

static irc_reg sign_of(irc_loops *b, irc_reg x) {
  irc_dtype dtype = irc_loop_dtype(b, x);
  if (irc_is_integer(dtype)) {
    x = irc_loop_binary_int(b, IRC_LOOP_MIN, x, 1);
    return irc_is_signed(dtype) ? irc_loop_binary_int(b, IRC_LOOP_MAX, x, -1) : x;
  }
  irc_reg zero = number_like(b, x, 0);
  irc_reg negative = irc_loop_binary(b, IRC_LOOP_LT, x, zero);
  irc_reg positive = irc_loop_binary(b, IRC_LOOP_LT, zero, x);
  irc_reg result = irc_loop_select(b, negative, number_like(b, x, -1), x);
  return irc_loop_select(b, positive, number_like(b, x, 1), result);
}

// The machine traps on a divisor of 0, and of -1 under the lowest value. Both divide by 1 instead,
// which already gives their remainder.
static irc_reg divide_integers(irc_loops *b, irc_loop_op op, irc_reg x, irc_reg y) {
  irc_reg by_zero = is_integer(b, y, 0);
  irc_reg by_minus_one =
      irc_is_signed(irc_loop_dtype(b, y)) ? is_integer(b, y, -1) : irc_loop_number(b, IRC_BOOL, 0);
  irc_reg one = number_like(b, y, 1);
  irc_reg divisor = irc_loop_select(b, by_zero, one, irc_loop_select(b, by_minus_one, one, y));
  irc_reg result = irc_loop_binary(b, op, x, divisor);
  if (op == IRC_LOOP_REM) {
    return result;
  }
  result = irc_loop_select(b, by_minus_one, irc_loop_unary(b, IRC_LOOP_NEG, x), result);
  return irc_loop_select(b, by_zero, number_like(b, x, 0), result);
}

static irc_reg multiply_if_odd(irc_loops *b, irc_reg product, irc_reg factor, irc_reg exponent) {
  irc_reg odd = is_integer(b, irc_loop_binary_int(b, IRC_LOOP_AND, exponent, 1), 1);
  return irc_loop_select(b, odd, irc_loop_binary(b, IRC_LOOP_MUL, product, factor), product);
}

// By squaring. A negative power is the truncated quotient, so 0 unless the base is 1 or -1.
static irc_reg integer_power(irc_loops *b, irc_reg x, irc_reg y, int lanes) {
  irc_dtype dtype = irc_loop_dtype(b, x);
  irc_reg zero = number_like(b, x, 0);
  irc_reg one = irc_loop_splat(b, number_like(b, x, 1), lanes);
  irc_reg product = irc_loop_variable(b, one);
  irc_reg square = irc_loop_variable(b, irc_loop_splat(b, x, lanes));
  irc_reg bits = irc_loop_variable(b, y);
  irc_loop_count(b, 8 * (int64_t)irc_dtype_size(dtype));
  irc_reg exponent = irc_loop_get(b, bits);
  irc_reg unfinished = irc_maths_any(b, irc_loop_binary(b, IRC_LOOP_LT, zero, exponent));
  irc_loop_break_if(b, irc_loop_unary(b, IRC_LOOP_NOT, unfinished));
  irc_reg factor = irc_loop_get(b, square);
  irc_loop_set(b, product, multiply_if_odd(b, irc_loop_get(b, product), factor, exponent));
  irc_loop_set(b, square, irc_loop_binary(b, IRC_LOOP_MUL, factor, factor));
  irc_loop_set(b, bits, irc_loop_binary_int(b, IRC_LOOP_SHR, exponent, 1));
  irc_loop_end(b);
  irc_reg result = irc_loop_get(b, product);
  if (!irc_is_signed(dtype)) {
    return result;
  }
  irc_reg unit = is_integer(b, irc_loop_unary(b, IRC_LOOP_ABS, x), 1);
  irc_reg inverse = irc_loop_select(b, unit, multiply_if_odd(b, one, x, y), zero);
  return irc_loop_select(b, irc_loop_binary(b, IRC_LOOP_LT, y, zero), inverse, result);
}

// A negative count is as one beyond the width.
static irc_reg shift(irc_loops *b, irc_loop_op op, irc_reg x, irc_reg count) {
  irc_dtype dtype = irc_loop_dtype(b, x);
  int most = 8 * irc_dtype_size(dtype) - 1;
  irc_reg bounded = irc_loop_binary_int(b, IRC_LOOP_AND, count, most);
  irc_reg within = irc_loop_binary(b, IRC_LOOP_EQ, bounded, count);
  irc_reg emptied = op == IRC_LOOP_SHR && irc_is_signed(dtype)
                        ? irc_loop_binary_int(b, IRC_LOOP_SHR, x, most)
                        : number_like(b, x, 0);
  return irc_loop_select(b, within, irc_loop_binary(b, op, x, bounded), emptied);
}

static irc_reg saturate_to_integer(irc_loops *b, irc_reg x, irc_dtype to) {
  int precision = irc_loop_dtype(b, x) == IRC_F64 ? 53 : 24;
  int bits = 8 * irc_dtype_size(to) - irc_is_signed(to);
  irc_reg lowest = number_like(b, x, irc_scalar_to_double(to, irc_scalar_lowest(to)));
  // The largest float that the type holds.
  irc_reg highest = number_like(b, x, ldexp(1, bits) - ldexp(1, (int)irc_max(bits - precision, 0)));
  irc_reg bounded = irc_loop_binary(b, IRC_LOOP_MAX, x, lowest); // `lowest` for NaN
  irc_reg result = irc_loop_convert(b, irc_loop_binary(b, IRC_LOOP_MIN, bounded, highest), to);
  if (bits > precision) {
    irc_reg beyond = irc_loop_binary(b, IRC_LOOP_LT, highest, x);
    result = irc_loop_select(b, beyond, irc_loop_constant(b, to, irc_scalar_highest(to)), result);
  }
  if (irc_is_signed(to)) {
    irc_reg zero = irc_loop_number(b, to, 0);
    result = irc_loop_select(b, is_nan(b, x), zero, result);
  }
  return result;
}

// An f32 that rounds to the same half as x does. It is rounded to odd, which keeps the trace of
// lost bits that rounding to nearest twice would drop.
static irc_reg narrow_for_half(irc_loops *b, irc_reg x, irc_dtype half) {
  irc_dtype from = irc_loop_dtype(b, x);
  if (from == IRC_F32 || irc_dtype_size(from) < 4 || (half == IRC_F16 && from != IRC_F64)) {
    return irc_loop_convert(b, x, IRC_F32);
  }
  if (irc_dtype_size(from) == 4) {
    irc_reg sticky = irc_loop_plus(b, irc_loop_binary_int(b, IRC_LOOP_AND, x, 0xff), 0xff);
    irc_reg odd = irc_loop_binary(b, IRC_LOOP_OR, x, sticky);
    odd = irc_loop_convert(b, irc_loop_binary_int(b, IRC_LOOP_AND, odd, ~0xff), IRC_F32);
    irc_reg plain = irc_loop_convert(b, x, IRC_F32);
    irc_reg size = irc_loop_unary(b, IRC_LOOP_ABS, plain);
    irc_reg exact = irc_loop_binary(b, IRC_LOOP_LT, size, number_like(b, size, 0x1p24));
    return irc_loop_select(b, exact, plain, odd);
  }
  x = irc_loop_convert(b, x, IRC_F64);
  irc_reg rounded = irc_loop_convert(b, x, IRC_F32);
  irc_reg size = irc_loop_unary(b, IRC_LOOP_ABS, x);
  irc_reg new_size = irc_loop_unary(b, IRC_LOOP_ABS, irc_loop_convert(b, rounded, IRC_F64));
  irc_reg grew = irc_loop_convert(b, irc_loop_binary(b, IRC_LOOP_LT, size, new_size), IRC_I32);
  irc_reg changed = irc_loop_convert(b, irc_loop_binary(b, IRC_LOOP_NE, size, new_size), IRC_I32);
  irc_reg bits = irc_loop_binary(b, IRC_LOOP_SUB, irc_loop_bitcast(b, rounded, IRC_I32), grew);
  return irc_loop_bitcast(b, irc_loop_binary(b, IRC_LOOP_OR, bits, changed), IRC_F32);
}

static irc_reg cast(irc_loops *b, irc_reg x, irc_dtype to) {
  if (irc_is_half(to)) {
    return narrow_for_half(b, x, to);
  }
  if (irc_is_float(irc_loop_dtype(b, x)) && irc_is_integer(to)) {
    return saturate_to_integer(b, x, to);
  }
  return irc_loop_convert(b, x, to);
}

static irc_reg bitcast(irc_loops *b, irc_reg x, irc_dtype from, irc_dtype to) {
  irc_reg result = irc_loop_bitcast(b, irc_loop_convert(b, x, from), to);
  return irc_loop_convert(b, result, irc_working_type(to));
}

// The ops that are one machine operation, whatever the type.
static const struct {
  irc_op op;
  irc_loop_op machine_op;
  int operand_count;
  bool swapped;
} direct_ops[] = {
    {IRC_OP_NEG, IRC_LOOP_NEG, 1},
    {IRC_OP_ABS, IRC_LOOP_ABS, 1},
    {IRC_OP_FLOOR, IRC_LOOP_FLOOR, 1},
    {IRC_OP_CEIL, IRC_LOOP_CEIL, 1},
    {IRC_OP_ROUND, IRC_LOOP_ROUND, 1},
    {IRC_OP_TRUNC, IRC_LOOP_TRUNC, 1},
    {IRC_OP_SQRT, IRC_LOOP_SQRT, 1},
    {IRC_OP_NOT, IRC_LOOP_NOT, 1},
    {IRC_OP_ADD, IRC_LOOP_ADD, 2},
    {IRC_OP_SUB, IRC_LOOP_SUB, 2},
    {IRC_OP_MUL, IRC_LOOP_MUL, 2},
    {IRC_OP_AND, IRC_LOOP_AND, 2},
    {IRC_OP_OR, IRC_LOOP_OR, 2},
    {IRC_OP_XOR, IRC_LOOP_XOR, 2},
    {IRC_OP_EQUAL, IRC_LOOP_EQ, 2},
    {IRC_OP_NOT_EQUAL, IRC_LOOP_NE, 2},
    {IRC_OP_LESS, IRC_LOOP_LT, 2},
    {IRC_OP_LESS_EQUAL, IRC_LOOP_LE, 2},
    {IRC_OP_GREATER, IRC_LOOP_LT, 2, true},
    {IRC_OP_GREATER_EQUAL, IRC_LOOP_LE, 2, true},
};

// The unary ops that take several.
static const struct {
  irc_op op;
  irc_reg (*build)(irc_loops *b, irc_reg x);
} functions[] = {
    {IRC_OP_SIGN, sign_of},          {IRC_OP_IS_NAN, is_nan},       {IRC_OP_EXP, irc_maths_exp},
    {IRC_OP_EXPM1, irc_maths_expm1}, {IRC_OP_LOG, irc_maths_log},   {IRC_OP_LOG1P, irc_maths_log1p},
    {IRC_OP_TANH, irc_maths_tanh},   {IRC_OP_ERF, irc_maths_erf},   {IRC_OP_SIN, irc_maths_sin},
    {IRC_OP_COS, irc_maths_cos},     {IRC_OP_ATAN, irc_maths_atan},
};

static irc_reg from_tables(irc_loops *b, irc_op op, const irc_reg *operands) {
  for (int i = 0; i < IRC_COUNT(direct_ops); i++) {
    if (direct_ops[i].op == op) {
      bool swapped = direct_ops[i].swapped;
      return direct_ops[i].operand_count == 1
                 ? irc_loop_unary(b, direct_ops[i].machine_op, operands[0])
                 : irc_loop_binary(b, direct_ops[i].machine_op, operands[swapped],
                                   operands[!swapped]);
    }
  }
  for (int i = 0; i < IRC_COUNT(functions); i++) {
    if (functions[i].op == op) {
      return functions[i].build(b, operands[0]);
    }
  }
  assert(!"a pointwise op has no loop IR");
  abort();
}

static irc_reg power(irc_loops *b, irc_reg x, irc_reg y) {
  int lanes = (int)irc_max(irc_loop_lanes(b, x), irc_loop_lanes(b, y));
  return irc_is_float(irc_loop_dtype(b, x)) ? irc_loop_splat(b, irc_maths_pow(b, x, y), lanes)
                                            : integer_power(b, x, y, lanes);
}

static irc_reg unrounded(irc_loops *b, irc_op op, irc_dtype from, irc_dtype to,
                         const irc_reg *operands) {
  irc_reg x = operands[0];
  switch (op) {
  case IRC_OP_CAST:
    return cast(b, x, to);
  case IRC_OP_BITCAST:
    return bitcast(b, x, from, to);
  case IRC_OP_DIV:
    return irc_is_float(from) ? irc_loop_binary(b, IRC_LOOP_DIV, x, operands[1])
                              : divide_integers(b, IRC_LOOP_DIV, x, operands[1]);
  case IRC_OP_REM:
    return irc_is_float(from) ? irc_maths_rem(b, x, operands[1])
                              : divide_integers(b, IRC_LOOP_REM, x, operands[1]);
  case IRC_OP_POW:
    return power(b, x, operands[1]);
  case IRC_OP_MIN:
  case IRC_OP_MAX:
    return irc_loop_combine(b, op, x, operands[1]);
  case IRC_OP_SHIFT_LEFT:
    return shift(b, IRC_LOOP_SHL, x, operands[1]);
  case IRC_OP_SHIFT_RIGHT:
    return shift(b, IRC_LOOP_SHR, x, operands[1]);
  case IRC_OP_WHERE:
    return irc_loop_select(b, x, operands[1], operands[2]);
  default:
    return from_tables(b, op, operands);
  }
}

// Whether the op's result is a half whenever its operands are.
static bool is_exact(irc_op op) {
  return op == IRC_OP_NEG || op == IRC_OP_ABS || op == IRC_OP_SIGN || op == IRC_OP_MIN ||
         op == IRC_OP_MAX || op == IRC_OP_WHERE || op == IRC_OP_BITCAST;
}

irc_reg irc_loop_pointwise(irc_loops *b, irc_op op, irc_dtype from, irc_dtype to,
                           const irc_reg *operands) {
  irc_reg result = unrounded(b, op, from, to, operands);
  if (irc_is_half(to) && !is_exact(op)) {
    result = irc_loop_convert(b, irc_loop_convert(b, result, to), IRC_F32);
  }
  return result;
}
