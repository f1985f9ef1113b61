// Summaries of samples that hold up against the outliers of a busy machine.
#ifndef IRC_RUNTIME_REPORT_STATISTICS_H
#define IRC_RUNTIME_REPORT_STATISTICS_H

// The 95% confidence interval is value ± margin. One sample gives an infinite margin.
typedef struct {
  double value, margin;
} irc_estimate;

// Percentiles interpolate between neighbouring samples.
typedef struct {
  irc_estimate trimmed_mean;
  double min, max, mean, median, p25, p75, p90, p95, p99;
} irc_distribution;

// All of these need at least one sample.
irc_estimate irc_mean(const double *samples, int count);
// The mean of the middle half, which leaves out count / 4 samples at each end.
irc_estimate irc_trimmed_mean(const double *samples, int count);
// The same of a[i] - b[i].
irc_estimate irc_paired_difference(const double *a, const double *b, int count);
// That of a less that of b, where a[i] and b[i] were taken together.
irc_estimate irc_difference_of_trimmed_means(const double *a, const double *b, int count);
irc_distribution irc_distribution_of(const double *samples, int count);

// The positions of the values, from the largest value to the smallest; equal ones keep their order.
// Release it with free.
int *irc_order_by_size(const double *values, int count);

// The line through the points with the least squared error relative to `scale`, so that a point
// measured in seconds does not drown out one measured in microseconds.
typedef struct {
  double intercept, slope;
} irc_line_fit;
irc_line_fit irc_fit_line(const double *x, const double *y, const double *scale, int count);

#endif
