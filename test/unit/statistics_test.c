// The statistics and the printing of numbers, against values worked out by hand.
#include "runtime/report/format.h"
#include "test/unit/check_main.h"

#include <math.h>

START_TEST(the_trimmed_mean_is_that_of_the_middle_half) {
  irc_estimate mean = irc_trimmed_mean((const double[]){1000, 4, 1, 6, 3, 2, 5, 7}, 8);
  ck_assert_double_eq(mean.value, 4.5);
  // Pulled in, they are 3 3 3 4 5 6 6 6, whose squared distances from 4.5 come to 14.
  ck_assert_double_eq_tol(mean.margin, 3.182 * sqrt(14.0 / (4 * 3)), 1e-12);
  ck_assert_double_infinite(irc_trimmed_mean((const double[]){3}, 1).margin);
  ck_assert_double_eq(irc_trimmed_mean((const double[]){1, 2, 9}, 3).value, 4);
}
END_TEST

START_TEST(a_drift_that_both_samples_share_cancels) {
  const double a[] = {11, 21, 31, 41, 51, 61};
  const double b[] = {10, 20, 30, 40, 50, 60};
  irc_estimate estimates[] = {irc_paired_difference(a, b, 6),
                              irc_difference_of_trimmed_means(a, b, 6)};
  for (int i = 0; i < IRC_COUNT(estimates); i++) {
    ck_assert_double_eq(estimates[i].value, 1);
    ck_assert_double_eq(estimates[i].margin, 0);
  }
}
END_TEST

START_TEST(intervals_cover_the_truth_19_times_in_20) {
  enum { TRIALS = 4000, SAMPLES = 24 };
  unsigned short state[3] = {1, 2, 3};
  int covered = 0;
  for (int trial = 0; trial < TRIALS; trial++) {
    double runs[2][SAMPLES];
    for (int i = 0; i < 2 * SAMPLES; i++) {
      runs[i % 2][i / 2] = 10 - log(1 - erand48(state)); // with the long tail of a real machine
    }
    irc_estimate difference = irc_paired_difference(runs[0], runs[1], SAMPLES);
    covered += fabs(difference.value) <= difference.margin;
  }
  ck_assert_double_eq_tol((double)covered / TRIALS, 0.955, 0.015);
}
END_TEST

START_TEST(percentiles_interpolate) {
  irc_distribution d = irc_distribution_of((const double[]){50, 10, 40, 20, 130}, 5);
  ck_assert_double_eq(d.min, 10);
  ck_assert_double_eq(d.max, 130);
  ck_assert_double_eq(d.mean, 50);
  ck_assert_double_eq(d.median, 40);
  ck_assert_double_eq_tol(d.p90, 98, 1e-9);
  ck_assert_double_eq_tol(d.p95, 114, 1e-9);
  ck_assert_double_eq_tol(d.p99, 126.8, 1e-9);
}
END_TEST

START_TEST(a_fit_keeps_the_fixed_cost_beside_long_runs) {
  const double steps[] = {1, 10, 1000};
  const double ms[] = {7, 25, 2005 * 1.02};
  irc_line_fit line = irc_fit_line(steps, ms, ms, 3);
  ck_assert_double_eq_tol(line.intercept, 5, 0.1);
  ck_assert_double_eq_tol(line.slope, 2, 0.04);
}
END_TEST

START_TEST(shares_add_up_to_a_hundred) {
  int *shares = irc_shares_in_tenths((const double[]){1, 1, -5, 1}, 4);
  ck_assert_mem_eq(shares, ((const int[]){334, 333, 0, 333}), 4 * sizeof(int));
  free(shares);
}
END_TEST

START_TEST(times_have_four_digits_and_zero_has_no_sign) {
  irc_figure figures[] = {irc_duration(12.3456), irc_duration(0.2), irc_duration(-5e-5),
                          irc_duration_interval((irc_estimate){-1e-6, 0.25}, true)};
  ck_assert_str_eq(figures[0].text, "12.35 ms");
  ck_assert_str_eq(figures[1].text, "200.0 us");
  ck_assert_str_eq(figures[2].text, "-50.0 ns");
  ck_assert_str_eq(figures[3].text, "+0.0 us ± 250.0");
}
END_TEST

IRC_TEST_MAIN(the_trimmed_mean_is_that_of_the_middle_half, a_drift_that_both_samples_share_cancels,
              intervals_cover_the_truth_19_times_in_20, percentiles_interpolate,
              a_fit_keeps_the_fixed_cost_beside_long_runs, shares_add_up_to_a_hundred,
              times_have_four_digits_and_zero_has_no_sign)
