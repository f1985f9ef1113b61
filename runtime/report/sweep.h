// Reports on one model at several values of a dimension, and the lines fitted through them.
#ifndef IRC_RUNTIME_REPORT_SWEEP_H
#define IRC_RUNTIME_REPORT_SWEEP_H

#include "runtime/report/report.h"

// It owns nothing.
typedef struct {
  const char *dimension;
  const int64_t *values;
  int value_count, target_count;
  irc_report *const *reports; // [target_count][value_count]
} irc_sweep;

// Each intercept is a fixed cost, and each slope a cost per step of the dimension.
typedef struct {
  irc_line_fit total, kernel;
  irc_line_fit dispatch; // with the dry run
  double worst_error;    // the furthest that a total lies from its line, as a fraction of it
} irc_sweep_fit;

static inline const irc_report *irc_sweep_at(const irc_sweep *sweep, int target, int value) {
  return sweep->reports[target * sweep->value_count + value];
}

static inline double irc_report_overhead_ms(const irc_report *report) {
  return report->dispatch.value + report->dry_run.value;
}

// Returns false when there are not two different values.
bool irc_sweep_fit_target(const irc_sweep *sweep, int target, irc_sweep_fit *fit);

// (T(n) - T(first)) / (n - first), which counts kernel time and dispatch alike. NaN at the first.
double irc_sweep_step_ms(const irc_sweep *sweep, int target, int value);

#endif
