// The least time that the machine's ceilings allow each row, and so what bounds it.
#include "runtime/report/report.h"

#include <math.h>

// Returns 0 when no measured ceiling applies to the row's arithmetic.
static double flops_per_s(const irc_report *report, const irc_row *row, const irc_limits *limits) {
  if (!irc_is_float(row->dtype)) {
    return 0;
  }
  if (report->target == IRC_TARGET_CPU) {
    return limits->flops_per_s / (row->dtype == IRC_F64 ? 2 : 1);
  }
  if (row->dtype == IRC_F64) {
    return 0;
  }
  return irc_is_half(row->dtype) && limits->matrix_flops_per_s > 0 ? limits->matrix_flops_per_s
                                                                   : limits->flops_per_s;
}

// The bytes that cannot be in the caches nearer than a level. Activations may have just been
// written, but a weight was last read a whole run ago, so all the weights share those caches.
static double bytes_from_beyond(const irc_report *report, const irc_row *row, double nearer) {
  double weights_held = report->cold ? 0 : nearer / fmax(report->read_weight_bytes, 1);
  return fmax(row->bytes - nearer, row->weight_bytes * (1 - fmin(weights_held, 1)));
}

static void bound_row(const irc_report *report, irc_row *row) {
  bool one_thread = report->target == IRC_TARGET_CPU && !row->shared;
  const irc_limits *limits = one_thread ? &report->ceilings.one_thread : &report->ceilings.machine;
  double peak = flops_per_s(report, row, limits);
  row->ceiling_ms = peak > 0 ? 1e3 * row->issued_flops / peak : 0;
  row->bound = IRC_BOUND_COMPUTE;
  row->level = NULL;
  double nearer = 0;
  for (int i = 0; i < limits->level_count; i++) {
    const irc_level *level = &limits->levels[i];
    double ms = 1e3 * bytes_from_beyond(report, row, nearer) / level->bytes_per_s;
    if (ms > row->ceiling_ms) {
      row->ceiling_ms = ms;
      row->bound = IRC_BOUND_MEMORY;
      row->level = level->name;
    }
    nearer += level->capacity;
  }
  if (row->dispatch_ms >= row->ceiling_ms && row->dispatch_ms >= row->time.value / 4) {
    row->bound = IRC_BOUND_LAUNCH;
    row->level = NULL;
  }
}

void irc_report_apply_ceilings(irc_report *report, const irc_ceilings *ceilings) {
  report->has_ceilings = true;
  report->ceilings = *ceilings;
  for (int i = 0; i < report->rows.count; i++) {
    if (!report->rows.items[i].is_delay) {
      bound_row(report, &report->rows.items[i]);
    }
  }
}
