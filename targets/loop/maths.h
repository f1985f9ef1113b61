// Elementary functions of f32 and f64 as loop IR, and the notation that they are written in.
//
// They hold over the whole range whether or not FMA is fused, and the f32 ones use only 32-bit
// types. They rely on every other float operation being rounded on its own, in the order written.
// The polynomials are minimax fits. docs/numerics.md gives the error bounds.
#ifndef IRC_TARGETS_LOOP_MATHS_H
#define IRC_TARGETS_LOOP_MATHS_H

#include "targets/loop/loop.h"

irc_reg irc_maths_exp(irc_loops *b, irc_reg x);
irc_reg irc_maths_expm1(irc_loops *b, irc_reg x);
irc_reg irc_maths_tanh(irc_loops *b, irc_reg x);
irc_reg irc_maths_erf(irc_loops *b, irc_reg x);
irc_reg irc_maths_log(irc_loops *b, irc_reg x);
irc_reg irc_maths_log1p(irc_loops *b, irc_reg x);
irc_reg irc_maths_pow(irc_loops *b, irc_reg x, irc_reg y);
irc_reg irc_maths_atan(irc_loops *b, irc_reg x);
// These three hold a loop, which runs on only for a huge angle or quotient.
irc_reg irc_maths_sin(irc_loops *b, irc_reg x);
irc_reg irc_maths_cos(irc_loops *b, irc_reg x);
irc_reg irc_maths_rem(irc_loops *b, irc_reg x, irc_reg y);

// Whether any lane of a bool is true.
irc_reg irc_maths_any(irc_loops *b, irc_reg condition);

// A number held as an unevaluated sum, with about twice the type's precision.
typedef struct {
  irc_reg high, low;
} irc_pair;

// exp(x.high + x.low), nearly always correctly rounded.
irc_reg irc_maths_exp_pair(irc_loops *b, irc_pair x);

typedef struct {
  int count;
  double terms[20]; // from the constant one up
} irc_polynomial;

// The builder, and the format of the values being computed with.
typedef struct {
  irc_loops *b;
  irc_dtype dtype, word; // `word` is the signed integer of the same size
  int fraction_bits, bias;
  double least_normal;
  bool wide;     // f64: an index into tables that have a row for each format
  double ln2[2]; // a sum, whose first part is so short that its product with any exponent is exact
} irc_maths;

static inline irc_maths maths_for(irc_loops *b, irc_reg x) {
  return irc_loop_dtype(b, x) == IRC_F64
             ? (irc_maths){b,    IRC_F64,   IRC_I64, 52,
                           1023, 0x1p-1022, true,    {0x1.62e42fefa4p-1, -0x1.8432a1b0e2634p-43}}
             : (irc_maths){b,   IRC_F32,  IRC_I32, 23,
                           127, 0x1p-126, false,   {0x1.62e4p-1, 0x1.7f7d1cp-20}};
}

// A pointer that lasts until the end of the enclosing block.
#define IRC_MATHS(b, x) ((const irc_maths[]){maths_for(b, x)})

static inline irc_reg number(const irc_maths *m, double value) {
  return irc_loop_number(m->b, m->dtype, value);
}

#define IRC_MATHS_UNARY(name, op)                                                                  \
  static inline irc_reg name(const irc_maths *m, irc_reg x) {                                      \
    return irc_loop_unary(m->b, IRC_LOOP_##op, x);                                                 \
  }
IRC_MATHS_UNARY(negated, NEG)
IRC_MATHS_UNARY(magnitude, ABS)
IRC_MATHS_UNARY(nearest, ROUND)

#define IRC_MATHS_BINARY(name, op)                                                                 \
  static inline irc_reg name(const irc_maths *m, irc_reg x, irc_reg y) {                           \
    return irc_loop_binary(m->b, IRC_LOOP_##op, x, y);                                             \
  }
IRC_MATHS_BINARY(plus, ADD)
IRC_MATHS_BINARY(minus, SUB)
IRC_MATHS_BINARY(times, MUL)
IRC_MATHS_BINARY(over, DIV)
IRC_MATHS_BINARY(less, LT)
IRC_MATHS_BINARY(equal, EQ)
IRC_MATHS_BINARY(unequal, NE)
IRC_MATHS_BINARY(both, AND)
IRC_MATHS_BINARY(either, OR)

static inline irc_reg times_plus(const irc_maths *m, irc_reg x, irc_reg y, irc_reg addend) {
  return irc_loop_fma(m->b, x, y, addend);
}

static inline irc_reg choose(const irc_maths *m, irc_reg condition, irc_reg x, irc_reg y) {
  return irc_loop_select(m->b, condition, x, y);
}

// These two pass NaN on.
static inline irc_reg at_most(const irc_maths *m, irc_reg x, double limit) {
  return irc_loop_binary(m->b, IRC_LOOP_MIN, number(m, limit), x);
}

static inline irc_reg at_least(const irc_maths *m, irc_reg x, double limit) {
  return irc_loop_binary(m->b, IRC_LOOP_MAX, number(m, limit), x);
}

static inline irc_reg bits_of(const irc_maths *m, irc_reg x) {
  return irc_loop_bitcast(m->b, x, m->word);
}

static inline irc_reg from_bits(const irc_maths *m, irc_reg bits) {
  return irc_loop_bitcast(m->b, bits, m->dtype);
}

static inline irc_reg with_integer(const irc_maths *m, irc_loop_op op, irc_reg x, int64_t y) {
  return irc_loop_binary_int(m->b, op, x, y);
}

// x, negated if the sign bit of `sign` is set.
static inline irc_reg times_sign(const irc_maths *m, irc_reg x, irc_reg sign) {
  irc_reg bit = with_integer(m, IRC_LOOP_AND, bits_of(m, sign), m->wide ? INT64_MIN : INT32_MIN);
  return from_bits(m, irc_loop_binary(m->b, IRC_LOOP_XOR, bits_of(m, x), bit));
}

static inline irc_reg evaluate(const irc_maths *m, const irc_polynomial *polynomial, irc_reg x) {
  irc_reg sum = number(m, polynomial->terms[polynomial->count - 1]);
  for (int i = polynomial->count - 2; i >= 0; i--) {
    sum = times_plus(m, sum, x, number(m, polynomial->terms[i]));
  }
  return sum;
}

// Two halves so short that their products with other halves are exact.
static inline irc_pair halves(const irc_maths *m, irc_reg x) {
  int64_t kept = -(INT64_C(1) << (m->fraction_bits / 2 + 1));
  irc_reg high = from_bits(m, with_integer(m, IRC_LOOP_AND, bits_of(m, x), kept));
  return (irc_pair){high, minus(m, x, high)};
}

// The rounded sum, and what the rounding lost (Knuth's two-sum).
static inline irc_pair exact_sum(const irc_maths *m, irc_reg x, irc_reg y) {
  irc_reg sum = plus(m, x, y);
  irc_reg y_taken = minus(m, sum, x);
  irc_reg x_lost = minus(m, x, minus(m, sum, y_taken));
  return (irc_pair){sum, plus(m, x_lost, minus(m, y, y_taken))};
}

#endif
