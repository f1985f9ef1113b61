// The least time that the machine's ceilings allow each row, and so what bounds it.
#include "runtime/report/report.h"

#include <math.h>

// In the order of their kernels: see irc_ceiling_kernel.
static const irc_narrow_units narrow_units[IRC_NARROW_KINDS] = {
    {IRC_F16, "f16 matrices", "matrix_gflops"},
    {IRC_BF16, "bf16 dots", "bf16_gflops"},
    {IRC_I16, "int16 dots", "int16_gops"},
    {IRC_I8, "int8 dots", "int8_gops"},
};

const irc_narrow_units *irc_narrow_units_at(int kind) {
  return &narrow_units[kind];
}

int irc_narrow_kind(irc_dtype dtype) {
  int kind = IRC_NARROW_KINDS - 1;
  while (kind >= 0 && narrow_units[kind].dtype != dtype) {
    kind--;
  }
  return kind;
}

// Returns 0 when no measured ceiling applies to the row's arithmetic.
static double flops_per_s(const irc_report *report, const irc_row *row, const irc_limits *limits) {
  int kind = irc_narrow_kind(row->dtype);
  if (kind >= 0 && limits->narrow_per_s[kind] > 0) {
    return limits->narrow_per_s[kind];
  }
  if (row->dtype == IRC_F64) {
    return report->target == IRC_TARGET_CPU ? limits->flops_per_s / 2 : 0;
  }
  return irc_is_float(row->dtype) ? limits->flops_per_s : 0;
}

// The time for the bytes that cannot be in the caches nearer than a level. Activations may have
// just been written, but a weight was last read a whole run ago, so all the weights share those
// caches. A loop's later rounds find theirs where the round before left them.
static double level_ms(const irc_report *report, const irc_row *row, const irc_level *level,
                       double nearer) {
  double weights_held = report->cold ? 0 : nearer / fmax(report->read_weight_bytes, 1);
  double count = fmax((double)row->count, 1);
  double weights = row->weight_bytes / count * (1 - fmin(weights_held, 1));
  double moved = fmax(row->bytes - (count * nearer), weights);
  double read = fmax(row->bytes - row->written_bytes - (count * nearer), weights);
  return 1e3 * fmax(moved / level->bytes_per_s, read / level->read_bytes_per_s);
}

static void bound_row(const irc_report *report, irc_row *row) {
  bool one_thread = report->target == IRC_TARGET_CPU && !row->shared;
  const irc_limits *limits = one_thread ? &report->ceilings.one_thread : &report->ceilings.machine;
  double peak = flops_per_s(report, row, limits);
  // Arithmetic with no measured peak has no ceiling, but if it would bound the row at the rate of
  // f32, memory is not to blame.
  row->ceiling_ms = 1e3 * row->issued_flops / (peak > 0 ? peak : limits->flops_per_s);
  row->bound = IRC_BOUND_COMPUTE;
  row->level = NULL;
  double nearer = 0;
  for (int i = 0; i < limits->level_count; i++) {
    const irc_level *level = &limits->levels[i];
    double ms = level_ms(report, row, level, nearer);
    if (ms > row->ceiling_ms) {
      row->ceiling_ms = ms;
      row->bound = IRC_BOUND_MEMORY;
      row->level = level->name;
    }
    nearer += level->capacity;
  }
  row->ceiling_ms = peak == 0 && row->bound == IRC_BOUND_COMPUTE ? 0 : row->ceiling_ms;
  if (row->dispatch_ms >= row->ceiling_ms && row->dispatch_ms >= row->time.value / 4) {
    row->bound = IRC_BOUND_LAUNCH;
    row->level = NULL;
  }
}

void irc_report_apply_ceilings(irc_report *report, const irc_ceilings *ceilings) {
  report->has_ceilings = true;
  report->ceilings = *ceilings;
  for (int i = 0; i < report->rows.count; i++) {
    if (!report->rows.items[i].is_delay && report->rows.items[i].count > 0) {
      bound_row(report, &report->rows.items[i]);
    }
  }
}
