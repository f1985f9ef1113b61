// Summaries of samples.
#include "runtime/report/statistics.h"

#include "runtime/base/memory.h"

#include <math.h>
#include <string.h>

static int compare_values(const void *a, const void *b) {
  double x = *(const double *)a;
  double y = *(const double *)b;
  return (x > y) - (x < y);
}

static double *sorted_copy(const double *samples, int count) {
  double *sorted = memcpy(IRC_NEW(double, count), samples, (size_t)count * sizeof *samples);
  qsort(sorted, (size_t)count, sizeof *sorted, compare_values);
  return sorted;
}

// The 97.5th percentile of Student's t: exact for few degrees of freedom, then within 0.5%.
static double student_t(int degrees) {
  static const double exact[] = {12.706, 4.303, 3.182, 2.776};
  if (degrees <= IRC_COUNT(exact)) {
    return exact[degrees - 1];
  }
  return 1.96 + 2.372 / degrees + 3.3 / ((double)degrees * degrees);
}

static int kept_of(int count) {
  return count - 2 * (count / 4);
}

static double mean_of_middle(const double *sorted, int count) {
  double sum = 0;
  for (int i = count / 4; i < count - count / 4; i++) {
    sum += sorted[i];
  }
  return sum / kept_of(count);
}

// A sample that the trimming leaves out counts as the nearest one that it keeps.
static double pulled_in(double sample, const double *sorted, int count) {
  return fmin(fmax(sample, sorted[count / 4]), sorted[count - count / 4 - 1]);
}

// The interval is Yuen's, from the spread of values that have been pulled in. When all are kept,
// it is Student's.
static double margin_of(const double *pulled, int count, int kept) {
  if (kept < 2) {
    return INFINITY;
  }
  // Distances are taken from the first value, so that equal values give exactly none.
  double centre = 0;
  for (int i = 0; i < count; i++) {
    centre += (pulled[i] - pulled[0]) / count;
  }
  double squares = 0;
  for (int i = 0; i < count; i++) {
    double distance = pulled[i] - pulled[0] - centre;
    squares += distance * distance;
  }
  return student_t(kept - 1) * sqrt(squares / kept / (kept - 1));
}

irc_estimate irc_mean(const double *samples, int count) {
  double sum = 0;
  for (int i = 0; i < count; i++) {
    sum += samples[i];
  }
  return (irc_estimate){sum / count, margin_of(samples, count, count)};
}

static irc_estimate trimmed_mean_of_sorted(const double *sorted, int count) {
  double *pulled = IRC_NEW(double, count);
  for (int i = 0; i < count; i++) {
    pulled[i] = pulled_in(sorted[i], sorted, count);
  }
  irc_estimate estimate = {mean_of_middle(sorted, count), margin_of(pulled, count, kept_of(count))};
  free(pulled);
  return estimate;
}

irc_estimate irc_difference_of_trimmed_means(const double *a, const double *b, int count) {
  double *sorted_a = sorted_copy(a, count);
  double *sorted_b = sorted_copy(b, count);
  double *pulled = IRC_NEW(double, count);
  for (int i = 0; i < count; i++) {
    pulled[i] = pulled_in(a[i], sorted_a, count) - pulled_in(b[i], sorted_b, count);
  }
  irc_estimate estimate = {mean_of_middle(sorted_a, count) - mean_of_middle(sorted_b, count),
                           margin_of(pulled, count, kept_of(count))};
  free(pulled);
  free(sorted_a);
  free(sorted_b);
  return estimate;
}

irc_estimate irc_trimmed_mean(const double *samples, int count) {
  double *sorted = sorted_copy(samples, count);
  irc_estimate estimate = trimmed_mean_of_sorted(sorted, count);
  free(sorted);
  return estimate;
}

irc_estimate irc_paired_difference(const double *a, const double *b, int count) {
  double *differences = IRC_NEW(double, count);
  for (int i = 0; i < count; i++) {
    differences[i] = a[i] - b[i];
  }
  irc_estimate estimate = irc_trimmed_mean(differences, count);
  free(differences);
  return estimate;
}

static double percentile(const double *sorted, int count, double percent) {
  double position = (count - 1) * percent / 100;
  int below = (int)position;
  int above = (int)irc_min(below + 1, count - 1);
  return sorted[below] + (position - below) * (sorted[above] - sorted[below]);
}

irc_distribution irc_distribution_of(const double *samples, int count) {
  double *sorted = sorted_copy(samples, count);
  irc_distribution distribution = {
      .trimmed_mean = trimmed_mean_of_sorted(sorted, count),
      .min = sorted[0],
      .max = sorted[count - 1],
      .mean = irc_mean(sorted, count).value,
      .median = percentile(sorted, count, 50),
      .p25 = percentile(sorted, count, 25),
      .p75 = percentile(sorted, count, 75),
      .p90 = percentile(sorted, count, 90),
      .p95 = percentile(sorted, count, 95),
      .p99 = percentile(sorted, count, 99),
  };
  free(sorted);
  return distribution;
}

static int compare_positions(const void *a, const void *b, void *values) {
  int i = *(const int *)a;
  int j = *(const int *)b;
  int order = compare_values((const double *)values + j, (const double *)values + i);
  return order ? order : i - j;
}

int *irc_order_by_size(const double *values, int count) {
  int *order = IRC_NEW(int, count);
  for (int i = 0; i < count; i++) {
    order[i] = i;
  }
  qsort_r(order, (size_t)count, sizeof *order, compare_positions, (void *)values);
  return order;
}

irc_line_fit irc_fit_line(const double *x, const double *y, const double *scale, int count) {
  double weights = 0;
  double mean_x = 0;
  double mean_y = 0;
  for (int i = 0; i < count; i++) {
    double weight = 1 / (scale[i] * scale[i]);
    weights += weight;
    mean_x += weight * x[i];
    mean_y += weight * y[i];
  }
  mean_x /= weights;
  mean_y /= weights;
  double covariance = 0;
  double variance = 0;
  for (int i = 0; i < count; i++) {
    double weight = 1 / (scale[i] * scale[i]);
    covariance += weight * (x[i] - mean_x) * (y[i] - mean_y);
    variance += weight * (x[i] - mean_x) * (x[i] - mean_x);
  }
  double slope = variance > 0 ? covariance / variance : 0;
  return (irc_line_fit){mean_y - slope * mean_x, slope};
}
