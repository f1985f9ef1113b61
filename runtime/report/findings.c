// What a report's figures say is worth fixing. Each rule stays silent unless the data supports it.
#include "runtime/report/findings.h"

#include "runtime/report/format.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// Fractions of the total time, unless they say otherwise.
#define OVERHEAD_THRESHOLD 0.2
#define CEILING_GAP_THRESHOLD 0.04
#define CEILING_SPEED_THRESHOLD 0.6 // of the ceiling
#define COPY_THRESHOLD 0.02
#define WAIT_THRESHOLD 0.1
#define NOISE_THRESHOLD 0.05
#define SLOW_RUN_THRESHOLD 0.1
#define UNATTRIBUTED_THRESHOLD 0.05
// Past this much unattributed time, the rows are of other runs than the total is.
#define UNCLOSED_THRESHOLD 0.5
// Past this share of time without a CPU, rows say more about the scheduler than about kernels.
#define STARVED_THRESHOLD 0.2
// A launch on one thread that is shorter than this has little to gain from more.
#define WORTH_SHARING_MS 0.05

enum { MOST_CEILING_FINDINGS = 3, ROUNDS_FOR_A_SHAPE = 20 };

static double total_ms(const irc_report *report) {
  return report->total.trimmed_mean.value;
}

double irc_accounted_ms(const irc_report *report) {
  double rows_ms = 0;
  for (int i = 0; i < report->rows.count; i++) {
    rows_ms += fmax(report->rows.items[i].time.value, 0);
  }
  return fmax(total_ms(report), rows_ms + fmax(report->dispatch.value, 0) + report->dry_run.value);
}

static double percent_of_total(const irc_report *report, double ms) {
  return 100 * ms / total_ms(report);
}

static double percent_of_run(const irc_report *report, double ms) {
  return 100 * ms / irc_accounted_ms(report);
}

void irc_add_finding(irc_report *report, irc_finding finding) {
  IRC_PUSH(report->findings, finding);
  irc_finding *findings = report->findings.items;
  for (int i = report->findings.count - 1; i > 0 && findings[i - 1].stake_ms < finding.stake_ms;
       i--) {
    findings[i] = findings[i - 1];
    findings[i - 1] = finding;
  }
}

const char *irc_row_label(irc_report *report, int index) {
  const irc_row *row = &report->rows.items[index];
  return irc_arena_format(&report->arena, "row %d (%s)", index, row->name);
}

// The rows that one rule is about.
typedef struct {
  int count, worst;
  double ms, worst_ms;
} tally;

static void count_row(tally *rows, int index, double ms) {
  if (rows->count++ == 0 || ms > rows->worst_ms) {
    rows->worst = index;
    rows->worst_ms = ms;
  }
  rows->ms += ms;
}

static void find_non_finite(irc_report *report) {
  const irc_non_finite *found = &report->non_finite;
  if (found->output == NULL) {
    return;
  }
  const char *cause = "";
  if (found->input != NULL) {
    cause = irc_arena_format(&report->arena, " Input %s already holds one.", found->input);
  } else if (found->row >= 0) {
    cause = irc_arena_format(&report->arena, " The first is made by %s.",
                             irc_row_label(report, found->row));
  }
  IRC_FIND(report, "non_finite", total_ms(report),
           "Output %s holds %s in %" PRId64 " of its %" PRId64 " elements.%s", found->output,
           found->nans ? "NaN" : "an infinity", found->nans ? found->nans : found->infinities,
           found->elements, cause);
}

static void find_overhead(irc_report *report) {
  double ms = report->dispatch.value + report->dry_run.value;
  double margin = report->dispatch.margin + report->dry_run.margin;
  if (report->rows.count == 0 || ms - margin < OVERHEAD_THRESHOLD * total_ms(report)) {
    return;
  }
  bool once_a_run =
      irc_report_launches(report) == 1 || report->submit_ms + report->dry_run.value > ms / 2;
  IRC_FIND(report, "overhead", ms, "Overhead takes %.0f%% of a run, %s", percent_of_run(report, ms),
           report->decisions_ms > ms / 2
               ? "mostly in waits for conditions. Give loops their counts, or each round more work."
           : once_a_run
               ? "mostly to start and finish it. Give each run more work, as a larger --batch does."
               : "mostly in launches. Fuse more, or give each launch more work.");
}

static const char *bound_text(irc_report *report, const irc_row *row) {
  int kind = irc_narrow_kind(row->dtype);
  if (row->level != NULL) {
    return irc_arena_format(&report->arena, "%s bandwidth", row->level);
  }
  return kind >= 0 && report->ceilings.machine.narrow_per_s[kind] > 0
             ? irc_arena_format(&report->arena, "compute, on %s", irc_narrow_units_at(kind)->name)
             : "compute";
}

static void find_distance_from_ceiling(irc_report *report) {
  int count = 0;
  irc_summary_group *groups = irc_report_summarise(report, IRC_BY_OP, &count);
  double *gaps = IRC_NEW(double, count);
  for (int i = 0; i < count; i++) {
    const irc_row *slowest = &report->rows.items[groups[i].slowest_row];
    bool judged = slowest->bound == IRC_BOUND_COMPUTE || slowest->bound == IRC_BOUND_MEMORY;
    if (judged && slowest->ceiling_ms > 0 && !slowest->estimated &&
        isfinite(slowest->time.margin) &&
        groups[i].ceiling_ms < CEILING_SPEED_THRESHOLD * groups[i].ms) {
      gaps[i] = groups[i].ms - groups[i].ceiling_ms;
    }
  }
  int *order = irc_order_by_size(gaps, count);
  for (int i = 0; i < count && i < MOST_CEILING_FINDINGS; i++) {
    const irc_summary_group *group = &groups[order[i]];
    const irc_row *slowest = &report->rows.items[group->slowest_row];
    if (gaps[order[i]] > CEILING_GAP_THRESHOLD * total_ms(report)) {
      IRC_FIND(report, "ceiling", gaps[order[i]],
               "%s runs at %.0f%% of its ceiling. Its %s is %s, which is bound by %s.", group->op,
               irc_percent_of_ceiling(group->ceiling_ms, group->ms),
               group->count == 1 ? "one launch" : "slowest launch",
               irc_row_label(report, group->slowest_row), bound_text(report, slowest));
    }
  }
  free(order);
  free(gaps);
  free(groups);
}

static void find_copies(irc_report *report) {
  tally copies = {0};
  bool computes = false;
  for (int i = 0; i < report->rows.count; i++) {
    const irc_row *row = &report->rows.items[i];
    if (row->count > 0 && strcmp(row->op, "copy") == 0) {
      count_row(&copies, i, row->time.value);
    } else {
      computes = computes || row->count > 0;
    }
  }
  if (computes && copies.ms > COPY_THRESHOLD * total_ms(report)) {
    IRC_FIND(report, "copies", copies.ms,
             "%d %s data, into another layout or a copy, in %.0f%% of a run. The largest is %s.",
             copies.count, copies.count == 1 ? "launch only moves" : "launches only move",
             percent_of_run(report, copies.ms), irc_row_label(report, copies.worst));
  }
}

static void find_idle_threads(irc_report *report) {
  tally waits = {0};
  tally serial = {0};
  for (int i = 0; i < report->rows.count && report->thread_times != NULL; i++) {
    const irc_row *row = &report->rows.items[i];
    if (row->shared) {
      count_row(&waits, i, row->wait_ms);
    } else if (!row->is_delay && row->count > 0 &&
               row->time.value > WORTH_SHARING_MS * (double)row->count) {
      count_row(&serial, i, row->time.value * (1 - 1.0 / report->threads));
    }
  }
  if (waits.ms > WAIT_THRESHOLD * total_ms(report)) {
    IRC_FIND(report, "imbalance", waits.ms,
             "Threads wait for each other for %.0f%% of a run, longest in %s. Tasks are uneven or "
             "too few, or a core is busy with something else. --explore tries fewer threads.",
             percent_of_run(report, waits.ms), irc_row_label(report, waits.worst));
  }
  if (serial.ms > WAIT_THRESHOLD * total_ms(report)) {
    IRC_FIND(report, "serial", serial.ms, "%d long %s on one thread of %d. The longest is %s.",
             serial.count, serial.count == 1 ? "launch runs" : "launches run", report->threads,
             irc_row_label(report, serial.worst));
  }
}

static void find_noise(irc_report *report) {
  double spread = report->total.p75 - report->total.p25;
  if (report->rounds >= ROUNDS_FOR_A_SHAPE && spread > NOISE_THRESHOLD * total_ms(report)) {
    IRC_FIND(report, "noise", spread,
             "The machine is noisy: the middle half of the runs spans %.0f%% of the total. Judge a "
             "change with --compare on two models, which alternates them.",
             percent_of_total(report, spread));
  }
}

static void find_contention(irc_report *report) {
  if (report->starved > IRC_BUSY_MACHINE) {
    IRC_FIND(
        report, "contention", report->starved * total_ms(report),
        "Threads were ready but had no CPU for %.0f%% of the time. Other programs are running, or "
        "--threads is more than the free cores.",
        100 * report->starved);
  }
}

// A percentile means something once a sample lies beyond it.
static void find_too_few_samples(irc_report *report) {
  int percentile = report->rounds < 10 ? 90 : report->rounds < 20 ? 95 : 99;
  if (report->rounds < 100) {
    IRC_FIND(report, "samples", 0, "%d %s too few for the %dth percentile: use --iterations 100.",
             report->rounds, report->rounds == 1 ? "sample is" : "samples are", percentile);
  }
}

// The median, over the slowest runs, of how much longer than usual a group took. The median keeps
// one stray interrupt from being blamed on the instruction that it hit.
static double growth_of_group(const irc_report *report, int group, double usual_ms,
                              const int *slowest, int count) {
  double *growths = IRC_NEW(double, count);
  for (int i = 0; i < count; i++) {
    growths[i] = report->group_samples_ms[(size_t)slowest[i] * report->group_count + group];
    growths[i] -= usual_ms;
  }
  double growth = irc_distribution_of(growths, count).median;
  free(growths);
  return growth;
}

static void find_growth_in_slow_runs(irc_report *report) {
  if (report->rounds < 2 * ROUNDS_FOR_A_SHAPE || report->group_count < 2) {
    return;
  }
  double *totals = IRC_NEW(double, report->rounds);
  for (size_t i = 0; i < (size_t)report->rounds * report->group_count; i++) {
    totals[i / report->group_count] += report->group_samples_ms[i];
  }
  int *slowest = irc_order_by_size(totals, report->rounds);
  int count = report->rounds / 10;
  double excess = totals[slowest[count / 2]] - report->kernel.value;
  tally growth = {0};
  for (int i = 0; i < report->rows.count; i++) {
    const irc_row *row = &report->rows.items[i];
    if (!row->estimated) {
      count_row(&growth, i, growth_of_group(report, row->group, row->time.value, slowest, count));
    }
  }
  double usual_ms = growth.count ? report->rows.items[growth.worst].time.value : 0;
  // A machine that slows down as a whole makes the largest row grow most, which is no news.
  bool stands_out = growth.worst_ms > excess / 2 &&
                    growth.worst_ms * (report->kernel.value - usual_ms) >
                        2 * usual_ms * (excess - growth.worst_ms) &&
                    usual_ms < 0.9 * report->kernel.value;
  if (excess > SLOW_RUN_THRESHOLD * total_ms(report) && stands_out) {
    IRC_FIND(report, "slow_runs", growth.worst_ms / 10,
             "The slowest tenth of the runs take %s longer, mostly because %s grows from %s to %s.",
             irc_duration(excess).text, irc_row_label(report, growth.worst),
             irc_duration(usual_ms).text, irc_duration(usual_ms + growth.worst_ms).text);
  }
  free(slowest);
  free(totals);
}

static void find_unattributed(irc_report *report) {
  double ms = fabs(report->unattributed.value);
  if (ms - report->unattributed.margin > UNATTRIBUTED_THRESHOLD * total_ms(report)) {
    IRC_FIND(report, "unattributed", ms,
             "The rows and overheads add up to %.0f%% %s than the total: timing changes how these "
             "launches run, so trust the total over the rows.",
             percent_of_total(report, ms), report->unattributed.value > 0 ? "less" : "more");
  } else if (ms > UNCLOSED_THRESHOLD * total_ms(report)) {
    IRC_FIND(report, "unattributed", ms,
             "The timed runs and the plain ones are too unlike for their number, so the rows are "
             "uncertain. A larger --iterations or --budget would settle them.");
  }
}

void irc_report_find(irc_report *report) {
  report->findings.count = 0;
  find_non_finite(report);
  find_too_few_samples(report);
  find_contention(report);
  if (total_ms(report) <= 0) {
    return;
  }
  find_overhead(report);
  find_copies(report);
  find_noise(report);
  find_unattributed(report);
  if (report->starved < STARVED_THRESHOLD &&
      fabs(report->unattributed.value) < UNCLOSED_THRESHOLD * total_ms(report)) {
    irc_find_odd_layers(report);
    irc_find_narrower_precision(report);
    find_distance_from_ceiling(report);
    find_idle_threads(report);
    find_growth_in_slow_runs(report);
  }
}
