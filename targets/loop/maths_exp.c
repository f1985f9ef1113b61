// exp, and the functions that level off as it does: expm1, tanh and erf.
#include "targets/loop/maths.h"
#include "targets/loop/pointwise.h"

#include <math.h>

// (exp(r) - 1 - r) / r^2 for |r| <= ln 2 / 2.
static const irc_polynomial exp_tail[2] = {
    {6, {0.5, 0.166666657, 0.0416663624, 0.00833338965, 0.00139406545, 0.000198458991}},
    {11,
     {0.5, 0.16666666666666677, 0.04166666666666651, 0.008333333333321669, 0.001388888888896248,
      0.00019841269886032445, 2.4801587172377748e-05, 2.7557244299232563e-06, 2.755740272621955e-07,
      2.5109007539661892e-08, 2.087532283996771e-09}}};

// exp(r) on the same interval, to 1e-7: two terms shorter, for the hot path.
static const irc_polynomial quick_exp = {
    6, {1, 0.999999702, 0.499991477, 0.166676372, 0.0418980978, 0.00829029549}};

// x = n ln 2 + r, for a whole n.
typedef struct {
  irc_reg r;
  irc_reg n, rough_r; // r before the second part of ln 2 is taken off, which is exact
  irc_reg scale;      // 2^(n - halvings), or 0 when that is just below the normal range
} reduced;

// Adding a number whose last place is 1 rounds to a whole number, and leaves it in the low bits.
static reduced reduce(const irc_maths *m, irc_reg x, int halvings) {
  irc_reg shifter = number(m, ldexp(1.5, m->fraction_bits) + m->bias - halvings);
  irc_reg shifted = times_plus(m, x, number(m, M_LOG2E), shifter);
  irc_reg n = minus(m, shifted, shifter);
  irc_reg rough_r = times_plus(m, n, number(m, -m->ln2[0]), x);
  irc_reg r = times_plus(m, n, number(m, -m->ln2[1]), rough_r);
  irc_reg exponent = with_integer(m, IRC_LOOP_SHL, bits_of(m, shifted), m->fraction_bits);
  return (reduced){r, n, rough_r, from_bits(m, exponent)};
}

// The largest results have an n one above the largest exponent. So the scale is halved, and the
// other factor doubled. Outside this range the result is 0 or infinite.
static reduced reduce_any(const irc_maths *m, irc_reg x) {
  return reduce(m, at_most(m, at_least(m, x, (1 - m->bias) * M_LN2), (m->bias + 1.25) * M_LN2), 1);
}

static irc_reg small_expm1(const irc_maths *m, irc_reg r) {
  irc_reg square = times(m, r, r);
  return times_plus(m, square, evaluate(m, &exp_tail[m->wide], r), r);
}

irc_reg irc_maths_exp(irc_loops *b, irc_reg x) {
  const irc_maths *m = IRC_MATHS(b, x);
  reduced parts = reduce_any(m, x);
  if (m->wide) {
    irc_reg two = number(m, 2);
    return times(m, times_plus(m, small_expm1(m, parts.r), two, two), parts.scale);
  }
  irc_polynomial doubled = quick_exp;
  for (int i = 0; i < doubled.count; i++) {
    doubled.terms[i] *= 2;
  }
  return times(m, evaluate(m, &doubled, parts.r), parts.scale);
}

irc_reg irc_loop_exp_nonpositive(irc_loops *b, irc_reg x) {
  const irc_maths *m = IRC_MATHS(b, x);
  if (m->wide) {
    return irc_maths_exp(b, x);
  }
  reduced parts = reduce(m, at_least(m, x, -m->bias * M_LN2), 0);
  return times(m, evaluate(m, &quick_exp, parts.r), parts.scale);
}

irc_reg irc_maths_exp_pair(irc_loops *b, irc_pair x) {
  const irc_maths *m = IRC_MATHS(b, x.high);
  reduced parts = reduce_any(m, x.high);
  // The low part is only this large where the high one was clamped.
  irc_reg low = at_most(m, at_least(m, x.low, -0x1p-10), 0x1p-10);
  irc_pair r = exact_sum(m, parts.rough_r, times_plus(m, parts.n, number(m, -m->ln2[1]), low));
  irc_pair head = exact_sum(m, number(m, 1), r.high);
  irc_reg rest = times_plus(m, r.low, head.high, head.low);
  irc_reg square = times(m, r.high, r.high);
  rest = times_plus(m, square, evaluate(m, &exp_tail[m->wide], r.high), rest);
  irc_reg sum = plus(m, head.high, rest);
  return times(m, plus(m, sum, sum), parts.scale);
}

irc_reg irc_maths_expm1(irc_loops *b, irc_reg x) {
  const irc_maths *m = IRC_MATHS(b, x);
  reduced parts = reduce_any(m, x);
  irc_reg offset = minus(m, parts.scale, number(m, 0.5));
  irc_reg half = times_plus(m, small_expm1(m, parts.r), parts.scale, offset);
  irc_reg tiny = less(m, magnitude(m, x), number(m, 0x1p-60));
  return choose(m, tiny, x, plus(m, half, half));
}

// x P(x^2) / Q(x^2), which is within an ulp of 1 at x = limit. Beyond that only the factor x grows,
// so the last clamp gives exactly 1.
static irc_reg saturating_ratio(const irc_maths *m, irc_reg x, const irc_polynomial ratio[2],
                                double limit) {
  irc_reg square = at_most(m, times(m, x, x), limit * limit);
  irc_reg top = times(m, x, evaluate(m, &ratio[0], square));
  return at_most(m, at_least(m, over(m, top, evaluate(m, &ratio[1], square)), -1), 1);
}

irc_reg irc_maths_tanh(irc_loops *b, irc_reg x) {
  static const irc_polynomial ratio[2] = {
      {5, {1, 0.133839816, 0.00349899475, 2.06612458e-05, 1.34197986e-08}},
      {5, {1, 0.46717304, 0.0258902051, 0.000329103641, 7.80471851e-07}}};
  const irc_maths *m = IRC_MATHS(b, x);
  if (!m->wide) {
    return saturating_ratio(m, x, ratio, 9);
  }
  irc_reg size = at_most(m, magnitude(m, x), 20);
  irc_reg grown = irc_maths_expm1(b, plus(m, size, size));
  return times_sign(m, over(m, grown, plus(m, grown, number(m, 2))), x);
}

static irc_reg wide_erf(const irc_maths *m, irc_reg x) {
  // erf(x) / x, of x^2, for x <= 1.
  static const irc_polynomial near = {
      12,
      {1.12837916709551256, -0.3761263890318355, 0.11283791670945251, -0.026866170643276,
       0.005223977607422121, -0.0008548325989646998, 0.00012055295319351913,
       -1.4924744646838985e-05, 1.6447517530877445e-06, -1.620917515547855e-07,
       1.3722974371390673e-08, -7.801187568010668e-10}};
  // erfc(x) exp(x^2), of (x - 2) / (x + 2), for 1 <= x <= 6.
  static const irc_polynomial far = {
      14,
      {0.25539567631050575, -0.42718584741395826, 0.2416581942424582, -0.07897858101587538,
       0.003732892405162479, 0.006997461763514134, -0.0008471431957497121, -0.0009819781246143263,
       4.35493647341162e-05, 0.0001743693947704015, 2.7666183261231747e-05, -2.731273582684971e-05,
       -1.4599304998557253e-05, -1.621212094149648e-06}};
  irc_reg size = at_most(m, magnitude(m, x), 6);
  irc_reg square = times(m, size, size);
  irc_reg small = times(m, size, evaluate(m, &near, square));
  irc_reg two = number(m, 2);
  irc_reg top = minus(m, size, two);
  irc_reg factor = evaluate(m, &far, over(m, top, plus(m, size, two)));
  irc_reg one = number(m, 1);
  irc_reg large = minus(m, one, times(m, factor, irc_maths_exp(m->b, negated(m, square))));
  return times_sign(m, choose(m, less(m, size, one), small, large), x);
}

// odds / (1 + odds) keeps its last digits near 1 too, which GELU's tail is made of.
irc_reg irc_maths_erf(irc_loops *b, irc_reg x) {
  // 8 (erfc(x)^(-1/8) - 1) / x, for x >= 0.
  static const irc_polynomial root = {8,
                                      {1.12837898, 0.716211081, 0.196143776, 0.0278550014,
                                       0.00882369376, 0.00405920018, -0.000877264424,
                                       0.000301645806}};
  const irc_maths *m = IRC_MATHS(b, x);
  if (m->wide) {
    return wide_erf(m, x);
  }
  irc_reg size = magnitude(m, x);
  irc_reg odds = times(m, size, evaluate(m, &root, size));
  // Each round squares 1 + odds / n, and halves n.
  for (int n = 8; n > 1; n /= 2) {
    odds = times_plus(m, odds, times(m, odds, number(m, 0.5 / n)), odds);
  }
  // Far out only the top grows, so the clamp gives exactly 1, however a GPU divides.
  irc_reg whole = at_most(m, plus(m, odds, number(m, 1)), 0x1p24);
  return times_sign(m, at_most(m, over(m, odds, whole), 1), x);
}
