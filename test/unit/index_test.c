// Index expressions: the forms that they simplify to, and their values against plain arithmetic.
#include "targets/kernel/index.h"
#include "test/unit/check_main.h"
#include "test/unit/index_value.h"

START_TEST(equal_sums_have_equal_ids) {
  irc_indices pool = {0};
  irc_index i = irc_index_axis(&pool, 0, 7);
  irc_index j = irc_index_axis(&pool, 1, 5);
  irc_index flat = irc_index_add(&pool, j, i, 5);
  ck_assert_int_eq(flat, irc_index_add(&pool, irc_index_affine(&pool, i, 5, 0), j, 1));
  ck_assert_int_eq(irc_index_add(&pool, flat, flat, -1), irc_index_constant(&pool, 0));
  ck_assert_int_eq(irc_index_axis(&pool, 2, 1), irc_index_constant(&pool, 0));
  ck_assert_int_eq(irc_index_stride(&pool, flat, 0), 5);
  ck_assert_int_eq(irc_index_stride(&pool, j, 0), 0);

  irc_sum reversed = irc_index_sum(&pool, irc_index_affine(&pool, flat, -2, 3));
  ck_assert_int_eq(reversed.low, -65);
  ck_assert_int_eq(reversed.high, 3);
  irc_indices_free(&pool);
}
END_TEST

START_TEST(reshapes_cancel) {
  irc_indices pool = {0};
  irc_index i = irc_index_axis(&pool, 0, 12);
  irc_index j = irc_index_axis(&pool, 1, 64);
  irc_index flat = irc_index_add(&pool, j, i, 64);
  ck_assert_int_eq(irc_index_div(&pool, flat, 64), i);
  ck_assert_int_eq(irc_index_mod(&pool, flat, 64), j);
  ck_assert_int_eq(irc_index_div(&pool, flat, 256), irc_index_div(&pool, i, 4));

  irc_index row = irc_index_div(&pool, flat, 7);
  irc_index column = irc_index_mod(&pool, flat, 7);
  ck_assert_uint_eq(irc_index_sum(&pool, row).tangled, 3);
  ck_assert_int_eq(irc_index_add(&pool, column, row, 7), flat);
  irc_indices_free(&pool);
}
END_TEST

enum { ROWS = 12, COLUMNS = 8, POINTS = ROWS * COLUMNS, STEPS = 10 };

// An expression, and its value at each point as plain arithmetic gives it.
typedef struct {
  irc_index index;
  int64_t values[POINTS];
} sample;

static int64_t next_below(uint64_t *state, int64_t limit) {
  ++*state;
  return (int64_t)(irc_hash(state, sizeof *state) % (uint64_t)limit);
}

static sample combine_samples(irc_indices *pool, const sample *x, const sample *y,
                              uint64_t *state) {
  enum { ADD, AFFINE, DIV, MOD, KINDS };
  int64_t kind = next_below(state, KINDS);
  int64_t divisor = 1 + next_below(state, 16);
  int64_t factor = next_below(state, 25) - 8;
  sample result = {kind == ADD      ? irc_index_add(pool, x->index, y->index, factor)
                   : kind == AFFINE ? irc_index_affine(pool, x->index, factor, -divisor)
                   : kind == DIV    ? irc_index_div(pool, x->index, divisor)
                                    : irc_index_mod(pool, x->index, divisor)};
  for (int p = 0; p < POINTS; p++) {
    int64_t value = x->values[p];
    int64_t remainder = ((value % divisor) + divisor) % divisor;
    result.values[p] = kind == ADD      ? value + (y->values[p] * factor)
                       : kind == AFFINE ? (value * factor) - divisor
                       : kind == DIV    ? (value - remainder) / divisor
                                        : remainder;
  }
  return result;
}

static bool is_right_everywhere(const irc_indices *pool, const sample *x) {
  irc_sum sum = irc_index_sum(pool, x->index);
  for (int p = 0; p < POINTS; p++) {
    int64_t value = index_value(pool, x->index, (int64_t[]){p / COLUMNS, p % COLUMNS});
    if (value != x->values[p] || value < sum.low || value > sum.high) {
      return false;
    }
  }
  return true;
}

START_TEST(random_expressions_keep_their_values_and_bounds) {
  uint64_t state = 0;
  for (int trial = 0; trial < 2000; trial++) {
    irc_indices pool = {0};
    sample samples[STEPS] = {{irc_index_axis(&pool, 0, ROWS)}};
    samples[1].index = irc_index_axis(&pool, 1, COLUMNS);
    for (int p = 0; p < POINTS; p++) {
      samples[0].values[p] = p / COLUMNS;
      samples[1].values[p] = p % COLUMNS;
    }
    int step = 2;
    for (bool right = true; right && step < STEPS; step += right) {
      const sample *other = &samples[next_below(&state, step)];
      samples[step] = combine_samples(&pool, &samples[step - 1], other, &state);
      right = is_right_everywhere(&pool, &samples[step]);
    }
    ck_assert_msg(step == STEPS, "trial %d is wrong at step %d", trial, step);
    irc_indices_free(&pool);
  }
}
END_TEST

IRC_TEST_MAIN(equal_sums_have_equal_ids, reshapes_cancel,
              random_expressions_keep_their_values_and_bounds)
