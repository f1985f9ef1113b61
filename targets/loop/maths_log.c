// log, log1p and pow.
#include "targets/loop/maths.h"

#include <math.h>

// With s = f / (2 + f), log(1 + f) = 2 s + s^3 (2/3 + s^2 P(s^2)). This is P.
static const irc_polynomial log_tail[2] = {
    {3, {0.400001526, 0.28547129, 0.234186828}},
    {7,
     {0.40000000000002256, 0.2857142857009924, 0.222222225199768, 0.1818178436282573,
      0.15386757513107618, 0.13256813825785968, 0.13196362625916697}}};

// x = 2^exponent (1 + f), with 1 + f between the square roots of 1/2 and 2.
typedef struct {
  irc_reg exponent, f;
} decomposed;

static decomposed decompose(const irc_maths *m, irc_reg x) {
  irc_reg bits = bits_of(m, x);
  irc_reg moved = minus(m, bits, bits_of(m, number(m, M_SQRT1_2)));
  irc_reg exponent = with_integer(m, IRC_LOOP_SHR, moved, m->fraction_bits);
  irc_reg rest = minus(m, bits, with_integer(m, IRC_LOOP_SHL, exponent, m->fraction_bits));
  irc_reg f = minus(m, from_bits(m, rest), number(m, 1));
  return (decomposed){irc_loop_convert(m->b, irc_loop_convert(m->b, exponent, IRC_I32), m->dtype),
                      f};
}

// log(x) + nudge, where the nudge is tiny or IRC_NO_REG. Since 2 s = f - s f, the division's error
// only reaches a small correction.
static irc_reg nudged_log(const irc_maths *m, irc_reg x, irc_reg nudge) {
  decomposed parts = decompose(m, x);
  irc_reg s = over(m, parts.f, plus(m, parts.f, number(m, 2)));
  irc_reg square = times(m, s, s);
  irc_reg tail = evaluate(m, &log_tail[m->wide], square);
  tail = times_plus(m, square, tail, number(m, 2.0 / 3));
  tail = times_plus(m, square, tail, negated(m, parts.f));
  irc_reg small = times(m, parts.exponent, number(m, m->ln2[1]));
  small = times_plus(m, s, tail, nudge != IRC_NO_REG ? plus(m, small, nudge) : small);
  irc_reg sum = plus(m, small, parts.f);
  irc_reg result = times_plus(m, parts.exponent, number(m, m->ln2[0]), sum);

  result = choose(m, less(m, x, number(m, INFINITY)), result, x);
  irc_reg vanishes = less(m, x, number(m, m->least_normal));
  result = choose(m, vanishes, number(m, -INFINITY), result);
  irc_reg negative = less(m, x, number(m, 0));
  return choose(m, negative, number(m, NAN), result);
}

irc_reg irc_maths_log(irc_loops *b, irc_reg x) {
  return nudged_log(IRC_MATHS(b, x), x, IRC_NO_REG);
}

irc_reg irc_maths_log1p(irc_loops *b, irc_reg x) {
  const irc_maths *m = IRC_MATHS(b, x);
  irc_reg one = number(m, 1);
  irc_reg sum = plus(m, x, one);
  irc_reg lost = minus(m, x, minus(m, sum, one));
  irc_reg result = nudged_log(m, sum, over(m, lost, sum));
  return choose(m, equal(m, sum, one), x, result);
}

// The rounded product, and what the rounding lost (Dekker's).
static irc_pair exact_product(const irc_maths *m, irc_reg x, irc_reg y) {
  irc_pair left = halves(m, x);
  irc_pair right = halves(m, y);
  irc_reg product = times(m, x, y);
  irc_reg lost = times_plus(m, left.high, right.high, negated(m, product));
  lost = times_plus(m, left.high, right.low, lost);
  lost = times_plus(m, left.low, right.high, lost);
  return (irc_pair){product, times_plus(m, left.low, right.low, lost)};
}

static irc_pair pair_product(const irc_maths *m, irc_pair x, irc_pair y) {
  irc_pair product = exact_product(m, x.high, y.high);
  product.low = times_plus(m, x.low, y.high, times_plus(m, x.high, y.low, product.low));
  return product;
}

static irc_pair pair_sum(const irc_maths *m, irc_pair x, irc_pair y) {
  irc_pair sum = exact_sum(m, x.high, y.high);
  sum.low = plus(m, sum.low, plus(m, x.low, y.low));
  return sum;
}

// pow multiplies the logarithm's relative error by as much as the largest argument of exp.
static irc_pair precise_log(const irc_maths *m, irc_reg x) {
  decomposed parts = decompose(m, x);
  irc_pair divisor = exact_sum(m, number(m, 2), parts.f);
  irc_pair s = {over(m, parts.f, divisor.high)};
  irc_pair back = exact_product(m, s.high, divisor.high);
  irc_reg left = minus(m, minus(m, parts.f, back.high), back.low);
  s.low = over(m, times_plus(m, negated(m, s.high), divisor.low, left), divisor.high);

  irc_pair square = pair_product(m, s, s);
  irc_reg rest = times(m, square.high, evaluate(m, &log_tail[m->wide], square.high));
  irc_pair tail = exact_sum(m, number(m, 2.0 / 3), rest);
  double third_lost = m->wide ? 0x1p-53 / 3 : -0x1p-24 / 3; // in rounding 2/3
  tail.low = plus(m, tail.low, number(m, third_lost));
  tail = pair_product(m, pair_product(m, square, s), tail);

  irc_pair twice = {plus(m, s.high, s.high), plus(m, s.low, s.low)};
  irc_pair whole = {times(m, parts.exponent, number(m, m->ln2[0])),
                    times(m, parts.exponent, number(m, m->ln2[1]))};
  return pair_sum(m, whole, pair_sum(m, twice, tail));
}

// |x|^y, unless x is NaN or y is 0.
static irc_reg power_of_magnitude(const irc_maths *m, irc_reg x, irc_reg y) {
  irc_reg size = magnitude(m, x);
  // No base but 1 has a finite, non-zero power beyond this.
  irc_reg bounded = at_most(m, at_least(m, y, -0x1p70), 0x1p70);
  irc_pair exponent = pair_product(m, precise_log(m, size), (irc_pair){bounded, number(m, 0)});
  irc_reg result = irc_maths_exp_pair(m->b, exact_sum(m, exponent.high, exponent.low));

  irc_reg infinity = number(m, INFINITY);
  irc_reg zero = number(m, 0);
  irc_reg vanishes = less(m, size, number(m, m->least_normal));
  irc_reg direction = choose(m, vanishes, negated(m, y), y);
  irc_reg limit = choose(m, less(m, direction, zero), zero, times(m, direction, infinity));
  return choose(m, either(m, vanishes, equal(m, size, infinity)), limit, result);
}

// The exponents that models use, or IRC_NO_REG.
static irc_reg simple_power(const irc_maths *m, irc_reg x, double y) {
  if (y == 1 || y == 2 || y == 3 || y == 4) {
    irc_reg square = y == 1 ? x : times(m, x, x);
    return y <= 2 ? square : times(m, square, y == 3 ? x : square);
  }
  if (y == -1) {
    return over(m, number(m, 1), x);
  }
  if (fabs(y) != 0.5) {
    return IRC_NO_REG;
  }
  irc_reg root = irc_loop_unary(m->b, IRC_LOOP_SQRT, x);
  root = magnitude(m, choose(m, equal(m, x, number(m, -INFINITY)), x, root));
  return y > 0 ? root : over(m, number(m, 1), root);
}

irc_reg irc_maths_pow(irc_loops *b, irc_reg x, irc_reg y) {
  const irc_maths *m = IRC_MATHS(b, x);
  irc_scalar known;
  irc_reg result = irc_loop_is_constant(b, y, &known) ? simple_power(m, x, known.f) : IRC_NO_REG;
  if (result != IRC_NO_REG) {
    return result;
  }
  result = power_of_magnitude(m, x, y);
  irc_reg half = times(m, y, number(m, 0.5));
  irc_reg fractional = unequal(m, nearest(m, y), y);
  irc_reg even = equal(m, nearest(m, half), half);
  result = choose(m, either(m, fractional, even), result, times_sign(m, result, x));

  irc_reg negative = less(m, x, number(m, 0));
  negative = both(m, negative, less(m, number(m, -INFINITY), x));
  irc_reg undefined = both(m, negative, fractional);
  undefined = either(m, undefined, unequal(m, x, x));
  result = choose(m, undefined, number(m, NAN), result);
  irc_reg one = number(m, 1);
  irc_reg trivial = equal(m, y, number(m, 0));
  return choose(m, either(m, trivial, equal(m, x, one)), one, result);
}
