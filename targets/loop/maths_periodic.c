// Functions of angles, and the remainder: sin, cos, atan and rem.
#include "targets/loop/maths.h"
#include "targets/loop/pointwise.h"

#include <math.h>
#include <string.h>

// x = (quadrant + 4 k) pi/2 + r, for a whole k and |r| <= pi/4.
typedef struct {
  irc_reg quadrant, r;
} angle;

// Below these, the number of quadrants times each of the first three parts of pi/2 is exact.
static const double moderate_angle[2] = {0x1p12, 0x1p23};
static const double half_pi_parts[2][4] = {
    {0x1.922p+0, -0x1.2aep-18, -0x1.deap-31, 0x1.184698p-44},
    {0x1.921fb548p+0, -0x1.de973dc8p-31, -0x1.9d9cceb8p-62, -0x1.1fc8f8cbb5bf7p-93}};

static const char two_over_pi_hex[] =
    "a2f9836e4e441529fc2757d1f534ddc0db6295993c439041fe5163abdebbc561b7246e3a424dd2e006492eea09"
    "d1921cfe1deb1cb129a73ee88235f52ebb4484e99c7026b45f7e413991d639835339f49c845f8bbdf9283b1ff8"
    "97ffde05980fef2f118b5a0a6d1f6d367ecf27cb09b74f463f669e5fea2d7527bac7ebe5f17b3d0739f78a5292"
    "ea6bfb5fb11f8d5d0856033046fc7b";

irc_reg irc_maths_any(irc_loops *b, irc_reg condition) {
  int lanes = irc_loop_lanes(b, condition);
  if ((lanes & (lanes - 1)) == 0) {
    return irc_loop_combine_lanes(b, IRC_OP_MAX, condition);
  }
  irc_reg any = irc_loop_extract(b, condition, 0);
  for (int lane = 1; lane < lanes; lane++) {
    any = irc_loop_binary(b, IRC_LOOP_OR, any, irc_loop_extract(b, condition, lane));
  }
  return any;
}

static angle reduce_moderate(const irc_maths *m, irc_reg x) {
  angle result = {nearest(m, times(m, x, number(m, M_2_PI))), x};
  for (int i = 0; i < 4; i++) {
    result.r = times_plus(m, result.quadrant, number(m, -half_pi_parts[m->wide][i]), result.r);
  }
  return result;
}

// An array of the first digits of 2/pi, in base 16^width.
static irc_reg two_over_pi_digits(const irc_maths *m, int width, int count) {
  irc_reg digits = irc_loop_array(m->b, IRC_LOOP_LOCAL, m->dtype, count);
  for (int i = 0; i < count; i++) {
    char digit[8] = {0};
    memcpy(digit, two_over_pi_hex + (ptrdiff_t)i * width, (size_t)width);
    irc_reg value = number(m, (double)strtol(digit, NULL, 16));
    irc_loop_store(m->b, digits, irc_loop_int(m->b, i), value, IRC_NO_REG);
  }
  return digits;
}

// Variables that hold a number of quadrants: a whole part, and a fraction of double precision.
typedef struct {
  irc_reg whole, high, low;
} quadrant_sum;

static void add_quadrants(const irc_maths *m, const quadrant_sum *total, irc_reg term) {
  irc_loops *b = m->b;
  irc_reg turns = nearest(m, times(m, term, number(m, 0.25)));
  term = times_plus(m, turns, number(m, -4), term);
  irc_reg whole = nearest(m, term);
  irc_reg fraction = minus(m, term, whole);
  irc_pair sum = exact_sum(m, irc_loop_get(b, total->high), fraction);
  irc_reg carry = nearest(m, sum.high);
  whole = plus(m, whole, carry);
  irc_loop_set(b, total->whole, plus(m, irc_loop_get(b, total->whole), whole));
  irc_loop_set(b, total->high, minus(m, sum.high, carry));
  irc_loop_set(b, total->low, plus(m, irc_loop_get(b, total->low), sum.low));
}

// Payne and Hanek's idea, in floating point: each half of x times each digit of 2/pi is exact, so
// whole turns can be dropped from every such term.
static angle reduce_huge(const irc_maths *m, irc_reg x) {
  irc_loops *b = m->b;
  int width = m->wide ? 6 : 3;
  int count = m->wide ? 50 : 16;
  irc_reg digits = two_over_pi_digits(m, width, count);
  irc_reg zero = irc_loop_splat(b, number(m, 0), irc_loop_lanes(b, x));
  quadrant_sum total = {irc_loop_variable(b, zero)};
  total.high = irc_loop_variable(b, zero);
  total.low = irc_loop_variable(b, zero);
  irc_reg scaled = irc_loop_variable(b, x);

  irc_reg i = irc_loop_count(b, count);
  irc_reg weight = irc_loop_get(b, scaled);
  weight = times(m, weight, number(m, ldexp(1, -4 * width)));
  irc_loop_set(b, scaled, weight);
  irc_pair parts = halves(m, weight);
  irc_reg digit = irc_loop_load(b, digits, i, 1, IRC_NO_REG);
  add_quadrants(m, &total, times(m, parts.high, digit));
  add_quadrants(m, &total, times(m, parts.low, digit));
  irc_loop_end(b);

  irc_reg half_pi = number(m, M_PI_2);
  irc_reg small = times(m, irc_loop_get(b, total.low), half_pi);
  irc_reg r = times_plus(m, irc_loop_get(b, total.high), half_pi, small);
  return (angle){irc_loop_get(b, total.whole), r};
}

static angle reduce_angle(const irc_maths *m, irc_reg size) {
  irc_loops *b = m->b;
  angle moderate = reduce_moderate(m, size);
  irc_reg quadrant = irc_loop_variable(b, moderate.quadrant);
  irc_reg r = irc_loop_variable(b, moderate.r);
  irc_reg is_huge = less(m, number(m, moderate_angle[m->wide]), size);
  irc_loop_if(b, irc_maths_any(b, is_huge));
  angle huge = reduce_huge(m, size);
  irc_loop_set(b, quadrant, choose(m, is_huge, huge.quadrant, moderate.quadrant));
  irc_loop_set(b, r, choose(m, is_huge, huge.r, moderate.r));
  irc_loop_end(b);
  quadrant = irc_loop_convert(b, irc_loop_get(b, quadrant), IRC_I32);
  return (angle){quadrant, irc_loop_get(b, r)};
}

static irc_reg has_bit(const irc_maths *m, irc_reg x, int bit) {
  return with_integer(m, IRC_LOOP_NE, with_integer(m, IRC_LOOP_AND, x, bit), 0);
}

// sin(|x| + lead pi/2).
static irc_reg shifted_sine(const irc_maths *m, irc_reg x, int lead) {
  // (sin(r) / r - 1) / r^2 and (cos(r) - 1) / r^2, of r^2.
  static const irc_polynomial sine_tail[2] = {
      {3, {-0.166666552, 0.00833217427, -0.000195167013}},
      {6,
       {-0.16666666666666632, 0.008333333333322323, -0.0001984126982973177, 2.7557313664417758e-06,
        -2.5050753646371154e-08, 1.5896527753106435e-10}}};
  static const irc_polynomial cosine_tail[2] = {
      {4, {-0.5, 0.0416666232, -0.00138867565, 2.43896939e-05}},
      {7,
       {-0.5, 0.041666666666666484, -0.001388888888886368, 2.4801587284887275e-05,
        -2.755731330662541e-07, 2.087560439130435e-09, -1.1354305496200356e-11}}};
  angle a = reduce_angle(m, magnitude(m, x));
  irc_reg square = times(m, a.r, a.r);
  irc_reg sine = times(m, square, evaluate(m, &sine_tail[m->wide], square));
  sine = times_plus(m, a.r, sine, a.r);
  irc_reg cosine = evaluate(m, &cosine_tail[m->wide], square);
  cosine = times_plus(m, square, cosine, number(m, 1));
  irc_reg quadrant = with_integer(m, IRC_LOOP_ADD, a.quadrant, lead);
  irc_reg result = choose(m, has_bit(m, quadrant, 1), cosine, sine);
  irc_reg flips = has_bit(m, quadrant, 2);
  return choose(m, flips, negated(m, result), result);
}

irc_reg irc_maths_sin(irc_loops *b, irc_reg x) {
  const irc_maths *m = IRC_MATHS(b, x);
  return times_sign(m, shifted_sine(m, x, 0), x);
}

irc_reg irc_maths_cos(irc_loops *b, irc_reg x) {
  return shifted_sine(IRC_MATHS(b, x), x, 1);
}

irc_reg irc_maths_atan(irc_loops *b, irc_reg x) {
  // (atan(t) / t - 1) / t^2, of t^2, for t <= 1.
  static const irc_polynomial tail[2] = {
      {8,
       {-0.333331674, 0.199941367, -0.142142072, 0.106789358, -0.0758057311, 0.0435535163,
        -0.0165811926, 0.00297459797}},
      {20, {-0.33333333333333093,  0.1999999999995544,    -0.1428571428280261,
            0.11111111013663717,   -0.09090907119492103,  0.07692281189495462,
            -0.06666415019243256,  0.05880592680356587,   -0.05253806100236008,
            0.04723295179454504,   -0.04221722475022419,  0.03669361916927338,
            -0.02998571086949173,  0.0220853180192994,    -0.013995142306562073,
            0.00726346845748393,   -0.002919400174926975, 0.0008435058075327031,
            -0.000154801805894863, 1.3489772772347722e-05}}};
  const irc_maths *m = IRC_MATHS(b, x);
  irc_reg size = magnitude(m, x);
  irc_reg one = number(m, 1);
  irc_reg steep = less(m, one, size);
  irc_reg t = choose(m, steep, over(m, one, size), size);
  irc_reg square = times(m, t, t);
  irc_reg result = times_plus(m, t, times(m, square, evaluate(m, &tail[m->wide], square)), t);
  return times_sign(m, choose(m, steep, minus(m, number(m, M_PI_2), result), result), x);
}

static irc_reg whole_significand(const irc_maths *m, irc_reg bits) {
  int64_t leading = INT64_C(1) << m->fraction_bits;
  return with_integer(m, IRC_LOOP_OR, with_integer(m, IRC_LOOP_AND, bits, leading - 1), leading);
}

// (dividend * 2^gap) mod divisor, by long division, as many bits at a time as a word has spare.
static irc_reg shifted_remainder(const irc_maths *m, irc_reg dividend, irc_reg gap,
                                 irc_reg divisor) {
  irc_loops *b = m->b;
  int spare = 8 * irc_dtype_size(m->word) - m->fraction_bits - 1;
  irc_reg remainder = irc_loop_variable(b, irc_loop_splat(b, dividend, irc_loop_lanes(b, gap)));
  irc_reg left = irc_loop_variable(b, gap);
  irc_loop_count(b, irc_ceil_div(2 * (int64_t)m->bias, spare));
  irc_reg before = irc_loop_get(b, left);
  irc_reg step = with_integer(m, IRC_LOOP_MIN, before, spare);
  irc_reg shifted = irc_loop_binary(b, IRC_LOOP_SHL, irc_loop_get(b, remainder), step);
  irc_loop_set(b, remainder, irc_loop_binary(b, IRC_LOOP_REMAINDER, shifted, divisor));
  irc_loop_set(b, left, minus(m, before, step));
  irc_reg unfinished = irc_maths_any(b, less(m, step, before));
  irc_loop_break_if(b, irc_loop_unary(b, IRC_LOOP_NOT, unfinished));
  irc_loop_end(b);
  return irc_loop_get(b, remainder);
}

irc_reg irc_maths_rem(irc_loops *b, irc_reg x, irc_reg y) {
  const irc_maths *m = IRC_MATHS(b, x);
  irc_reg top = magnitude(m, x);
  irc_reg bottom = magnitude(m, y);
  irc_reg top_exponent = with_integer(m, IRC_LOOP_SHR, bits_of(m, top), m->fraction_bits);
  irc_reg exponent = with_integer(m, IRC_LOOP_SHR, bits_of(m, bottom), m->fraction_bits);
  irc_reg gap = with_integer(m, IRC_LOOP_MAX, minus(m, top_exponent, exponent), 0);
  irc_reg dividend = whole_significand(m, bits_of(m, top));
  irc_reg remainder = shifted_remainder(m, dividend, gap, whole_significand(m, bits_of(m, bottom)));

  irc_reg result = irc_loop_convert(b, remainder, m->dtype);
  result = times(m, result, number(m, ldexp(1, -m->fraction_bits)));
  result =
      times(m, result, from_bits(m, with_integer(m, IRC_LOOP_SHL, exponent, m->fraction_bits)));
  result = times_sign(m, result, x);
  result = choose(m, less(m, top, bottom), x, result);
  irc_reg defined = less(m, top, number(m, INFINITY));
  defined = both(m, defined, irc_loop_binary(b, IRC_LOOP_LE, number(m, m->least_normal), bottom));
  return choose(m, defined, result, number(m, NAN));
}
