// Winograd's transforms. F(2, 3) evaluates polynomials at 0, 1, -1 and infinity, and F(4, 3) at 0,
// NEAR, -NEAR, FAR, -FAR and infinity.
#include "targets/cpu/schedule/product/winograd_transform.h"

// Nearly reciprocal points round several times less than 1 and 2. Their powers are exact in f32.
#define NEAR 0.625
#define FAR 1.5

irc_winograd_filter irc_winograd_filter_matrix(int size) {
  irc_winograd_filter matrix = {0};
  static const double small[] = {0, 1, -1};
  static const double large[] = {0, NEAR, -NEAR, FAR, -FAR};
  const double *at = size == 2 ? small : large;
  for (int i = 0; i <= size; i++) {
    double spread = 1;
    for (int j = 0; j <= size; j++) {
      spread *= i == j ? 1 : at[i] - at[j];
    }
    matrix.factors[0][i] = 1 / spread;
    matrix.factors[1][i] = at[i] / spread;
    matrix.factors[2][i] = at[i] * at[i] / spread;
  }
  matrix.factors[2][size + 1] = 1;
  return matrix;
}

static irc_reg sum(irc_loops *b, irc_reg x, irc_reg y) {
  return irc_loop_binary(b, IRC_LOOP_ADD, x, y);
}

static irc_reg difference(irc_loops *b, irc_reg x, irc_reg y) {
  return irc_loop_binary(b, IRC_LOOP_SUB, x, y);
}

// base + factor * x
static irc_reg scaled(irc_loops *b, irc_reg base, double factor, irc_reg x) {
  return irc_loop_fma(b, x, irc_loop_number(b, IRC_F32, factor), base);
}

static irc_reg times(irc_loops *b, double factor, irc_reg x) {
  return irc_loop_binary(b, IRC_LOOP_MUL, x, irc_loop_number(b, IRC_F32, factor));
}

void irc_winograd_input(irc_loops *b, int size, irc_reg *values) {
  irc_reg d[IRC_WINOGRAD_MOST_POINTS] = {0};
  for (int i = 0; i < size + 2; i++) {
    d[i] = values[i];
  }
  if (size == 2) {
    values[0] = difference(b, d[2], d[0]);
    values[1] = sum(b, d[2], d[1]);
    values[2] = difference(b, d[2], d[1]);
    values[3] = difference(b, d[3], d[1]);
    return;
  }
  static const double pairs[] = {NEAR, FAR};
  for (int i = 0; i < 2; i++) {
    double other = pairs[1 - i] * pairs[1 - i];
    irc_reg even = scaled(b, d[4], -other, d[2]);
    irc_reg odd = scaled(b, d[3], -other, d[1]);
    values[1 + (2 * i)] = scaled(b, even, pairs[i], odd);
    values[2 + (2 * i)] = scaled(b, even, -pairs[i], odd);
    irc_reg upper = scaled(b, d[4 + i], -((NEAR * NEAR) + (FAR * FAR)), d[2 + i]);
    values[i == 0 ? 0 : 5] = scaled(b, upper, NEAR * NEAR * FAR * FAR, d[i]);
  }
}

void irc_winograd_output(irc_loops *b, int size, irc_reg *values) {
  irc_reg near_even = sum(b, values[1], values[2]);
  irc_reg near_odd = difference(b, values[1], values[2]);
  if (size == 2) {
    values[0] = sum(b, values[0], near_even);
    values[1] = sum(b, values[3], near_odd);
    return;
  }
  irc_reg far_even = sum(b, values[3], values[4]);
  irc_reg far_odd = difference(b, values[3], values[4]);
  values[0] = sum(b, sum(b, values[0], near_even), far_even);
  values[1] = scaled(b, times(b, NEAR, near_odd), FAR, far_odd);
  values[2] = scaled(b, times(b, NEAR * NEAR, near_even), FAR * FAR, far_even);
  values[3] =
      scaled(b, scaled(b, values[5], NEAR * NEAR * NEAR, near_odd), FAR * FAR * FAR, far_odd);
}
