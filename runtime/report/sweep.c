// A sweep's fitted lines, and its text.
#include "runtime/report/sweep.h"

#include "runtime/report/format.h"
#include "runtime/report/writers.h"

#include <inttypes.h>
#include <math.h>

// Beyond this distance from the line, the text warns that the fit is poor.
#define POOR_FIT 0.15

bool irc_sweep_fit_target(const irc_sweep *sweep, int target, irc_sweep_fit *fit) {
  int count = sweep->value_count;
  irc_arena scratch = {0};
  double *x = IRC_ARENA_NEW(&scratch, double, count);
  double *total = IRC_ARENA_NEW(&scratch, double, count);
  double *kernel = IRC_ARENA_NEW(&scratch, double, count);
  double *dispatch = IRC_ARENA_NEW(&scratch, double, count);
  bool varies = false;
  for (int i = 0; i < count; i++) {
    const irc_report *report = irc_sweep_at(sweep, target, i);
    x[i] = (double)sweep->values[i];
    total[i] = fmax(report->total.trimmed_mean.value, 1e-9);
    kernel[i] = report->kernel.value;
    dispatch[i] = irc_report_overhead_ms(report);
    varies = varies || x[i] != x[0];
  }
  *fit =
      (irc_sweep_fit){irc_fit_line(x, total, total, count), irc_fit_line(x, kernel, total, count),
                      irc_fit_line(x, dispatch, total, count)};
  for (int i = 0; i < count; i++) {
    double on_line = fit->total.intercept + fit->total.slope * x[i];
    fit->worst_error = fmax(fit->worst_error, fabs(on_line - total[i]) / total[i]);
  }
  irc_arena_free(&scratch);
  return varies;
}

double irc_sweep_step_ms(const irc_sweep *sweep, int target, int value) {
  double steps = (double)sweep->values[value] - (double)sweep->values[0];
  double ms = irc_sweep_at(sweep, target, value)->total.trimmed_mean.value -
              irc_sweep_at(sweep, target, 0)->total.trimmed_mean.value;
  return steps != 0 ? ms / steps : NAN;
}

static void write_cell(irc_text *text, double ms) {
  irc_text_format(text, " %10s", !(ms > 0) ? "-" : irc_duration(ms).text);
}

static void write_heading(const irc_sweep *sweep, irc_text *text) {
  for (int target = 0; target < sweep->target_count; target++) {
    irc_text_add_subject(text, "", irc_sweep_at(sweep, target, 0));
  }
  irc_text_format(text, "\n%10s", "");
  for (int target = 0; target < sweep->target_count; target++) {
    const char *name = irc_target_name(irc_sweep_at(sweep, target, 0)->target);
    irc_text_format(text, "  %s %.*s", name, 42 - irc_printable_width(name),
                    "------------------------------------------");
  }
  irc_text_format(text, "\n%*s", (int)irc_max(10 - irc_printable_width(sweep->dimension), 0), "");
  irc_text_add_column(text, sweep->dimension,
                      (int)irc_min(irc_printable_width(sweep->dimension), 10));
  for (int target = 0; target < sweep->target_count; target++) {
    irc_text_format(text, "  %10s %10s %10s %10s", "Total", "Kernel", "Dispatch", "Per step");
  }
  if (sweep->target_count == 1) {
    irc_text_format(text, "  %9s %9s %9s %11s", "Launches", "GFLOP/s", "GB/s", "Bound by");
  }
  irc_text_add(text, "\n");
}

// The rates are those inside the kernels, and the bound is the slowest row's.
static void write_rates(const irc_report *report, irc_text *text) {
  double flops = 0;
  double bytes = 0;
  const irc_row *slowest = NULL;
  for (int i = 0; i < report->rows.count; i++) {
    const irc_row *row = &report->rows.items[i];
    flops += row->flops;
    bytes += row->bytes;
    slowest = slowest == NULL || row->time.value > slowest->time.value ? row : slowest;
  }
  irc_text_format(text, "  %9" PRId64 " %9s %9s %11s", irc_report_launches(report),
                  irc_number_or_dash(irc_giga_rate(flops, report->kernel.value), 1, "").text,
                  irc_number_or_dash(irc_giga_rate(bytes, report->kernel.value), 1, "").text,
                  slowest != NULL && slowest->bound ? irc_row_limit(slowest) : "-");
}

// A line through noisy or curved points can start below zero, or fall.
static irc_figure fitted(double ms) {
  return ms > 0 ? irc_duration(ms) : (irc_figure){"uncertain"};
}

static void write_fit(const irc_sweep *sweep, int target, irc_text *text) {
  irc_sweep_fit fit;
  if (!irc_sweep_fit_target(sweep, target, &fit)) {
    return;
  }
  irc_text_format(text, "\nFit for %s:\n", irc_target_name(irc_sweep_at(sweep, target, 0)->target));
  irc_text_format(text, "  Fixed cost:    %10s (dispatch %s, kernel %s)\n",
                  fitted(fit.total.intercept).text, fitted(fit.dispatch.intercept).text,
                  fitted(fit.kernel.intercept).text);
  irc_text_format(text, "  Cost per step: %10s (dispatch %s, kernel %s)\n",
                  fitted(fit.total.slope).text, fitted(fit.dispatch.slope).text,
                  fitted(fit.kernel.slope).text);
  if (fit.worst_error > POOR_FIT) {
    irc_text_format(text, "  A straight line fits poorly: it misses one total by %.0f%%.\n",
                    100 * fit.worst_error);
  }
}

void irc_sweep_text(const irc_sweep *sweep, irc_text *text) {
  write_heading(sweep, text);
  for (int value = 0; value < sweep->value_count; value++) {
    irc_text_format(text, "%10" PRId64, sweep->values[value]);
    bool finite = true;
    for (int target = 0; target < sweep->target_count; target++) {
      const irc_report *report = irc_sweep_at(sweep, target, value);
      irc_text_add(text, " ");
      write_cell(text, report->total.trimmed_mean.value);
      write_cell(text, report->kernel.value >= IRC_RESOLUTION_MS ? report->kernel.value : NAN);
      write_cell(text, irc_report_overhead_ms(report));
      write_cell(text, irc_sweep_step_ms(sweep, target, value));
      finite = finite && report->non_finite.output == NULL;
    }
    if (sweep->target_count == 1) {
      write_rates(irc_sweep_at(sweep, 0, value), text);
    }
    irc_text_add(text, finite ? "\n" : "\n            An output holds NaN or an infinity.\n");
  }
  irc_text_add(text, "\nDispatch includes the dry run. Per step is the rise in the total since the "
                     "first row, over the steps.\n");
  for (int target = 0; target < sweep->target_count; target++) {
    write_fit(sweep, target, text);
  }
}
