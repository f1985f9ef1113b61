// From samples to where the time went.
#include "runtime/measure/sampler.h"

#include <math.h>

#define MS_PER_NS 1e-6

// One timed kind of run, averaged over the middle half of its rounds by their totals. Using the
// same rounds for every group makes the rows add up.
typedef struct {
  double *sums_ns;   // [round]
  const int *rounds; // the middle half
  int round_count;
  double *group_ms; // [group]
  double *busy_ms;  // [thread][group], or NULL
} typical_run;

static double *mean_over(const double *table, size_t width, const int *rounds, int count,
                         irc_arena *arena) {
  double *means = IRC_ARENA_NEW(arena, double, width);
  for (int i = 0; i < count; i++) {
    for (size_t j = 0; j < width; j++) {
      means[j] += table[(size_t)rounds[i] * width + j] * MS_PER_NS / count;
    }
  }
  return means;
}

static typical_run typical_of(const irc_sampler *sampler, const irc_readings *readings,
                              irc_arena *arena) {
  size_t groups = (size_t)sampler->probes.group_count;
  typical_run run = {IRC_ARENA_NEW(arena, double, sampler->rounds)};
  for (size_t i = 0; i < (size_t)sampler->rounds * groups; i++) {
    run.sums_ns[i / groups] += readings->group_ns[i];
  }
  int *order = irc_order_by_size(run.sums_ns, sampler->rounds);
  int cut = sampler->rounds / 4;
  run.round_count = sampler->rounds - 2 * cut;
  run.rounds = irc_arena_copy(arena, order + cut, (size_t)run.round_count * sizeof(int));
  free(order);
  run.group_ms = mean_over(readings->group_ns, groups, run.rounds, run.round_count, arena);
  if (readings->busy_ns != NULL) {
    run.busy_ms = mean_over(readings->busy_ns, groups * (size_t)sampler->executor->threads,
                            run.rounds, run.round_count, arena);
  }
  return run;
}

static irc_estimate in_ms(irc_estimate ns) {
  return (irc_estimate){ns.value * MS_PER_NS, ns.margin * MS_PER_NS};
}

static irc_estimate difference(const irc_sampler *sampler, int kind, int less_kind) {
  return in_ms(irc_paired_difference(sampler->total_ns[kind], sampler->total_ns[less_kind],
                                     sampler->rounds));
}

// What a round's run would take if its kernels ran one at a time, as the rows are timed. The
// barriers that it takes to make them do so are no part of the program, so their cost is taken off.
static double serial_ns_in(const irc_sampler *sampler, int round) {
  double *const *ns = sampler->total_ns;
  return !sampler->executor->overlaps
             ? ns[IRC_RUN_PLAIN][round]
             : ns[IRC_RUN_SERIAL][round] -
                   (ns[IRC_RUN_EMPTY_SERIAL][round] - ns[IRC_RUN_EMPTY][round]);
}

static void account_for_runs(const irc_sampler *sampler, irc_report *report) {
  report->samples_ms = IRC_ARENA_NEW(&report->arena, double, sampler->rounds);
  for (int i = 0; i < sampler->rounds; i++) {
    report->samples_ms[i] = sampler->total_ns[IRC_RUN_PLAIN][i] * MS_PER_NS;
  }
  report->total = irc_distribution_of(report->samples_ms, sampler->rounds);
  report->dry_run = in_ms(irc_trimmed_mean(sampler->total_ns[IRC_RUN_DRY], sampler->rounds));
  report->dispatch = difference(sampler, IRC_RUN_EMPTY, IRC_RUN_DRY);
  report->profiler_overhead = difference(sampler, IRC_RUN_TIMED, IRC_RUN_PLAIN);
  if (report->overlaps) {
    double *saved_ns = IRC_NEW(double, sampler->rounds);
    for (int i = 0; i < sampler->rounds; i++) {
      saved_ns[i] = serial_ns_in(sampler, i) - sampler->total_ns[IRC_RUN_PLAIN][i];
    }
    report->overlap = in_ms(irc_trimmed_mean(saved_ns, sampler->rounds));
    free(saved_ns);
  }
  if (sampler->kinds[sampler->kind_count - 1] == IRC_RUN_BARE) {
    report->submit_ms = difference(sampler, IRC_RUN_BARE, IRC_RUN_DRY).value;
  }
  report->decisions = sampler->path.decisions;
  if (report->decisions > 0) {
    report->decisions_ms =
        difference(sampler, IRC_RUN_DECIDING, IRC_RUN_DRY).value - report->submit_ms;
  }
}

// Returns the margin of each group's kernel time. The rounds behind that time were picked by their
// totals, so they may hold a stall of this one group, which its margin has to own up to.
static double *keep_group_samples(const irc_sampler *sampler, irc_report *report,
                                  const typical_run *timed, irc_arena *scratch) {
  size_t groups = (size_t)sampler->probes.group_count;
  report->group_count = (int)groups;
  report->group_samples_ms = IRC_ARENA_NEW(&report->arena, double, groups * sampler->rounds);
  double *margins = IRC_ARENA_NEW(scratch, double, groups);
  double *series = IRC_ARENA_NEW(scratch, double, sampler->rounds);
  double *picked = IRC_ARENA_NEW(scratch, double, timed->round_count);
  for (size_t group = 0; group < groups; group++) {
    for (int round = 0; round < sampler->rounds; round++) {
      size_t at = (size_t)round * groups + group;
      series[round] = (sampler->timed.group_ns[at] - sampler->empty.group_ns[at]) * MS_PER_NS;
      report->group_samples_ms[at] = series[round];
    }
    for (int i = 0; i < timed->round_count; i++) {
      picked[i] = series[timed->rounds[i]];
    }
    margins[group] = fmax(irc_trimmed_mean(series, sampler->rounds).margin,
                          irc_mean(picked, timed->round_count).margin);
  }
  return margins;
}

// A thread waits for whatever part of a shared launch's kernel time it is not busy.
static void account_for_threads(irc_report *report, irc_row *row, const typical_run *timed,
                                const typical_run *empty) {
  if (!row->shared) {
    report->thread_times[0].busy_ms += row->time.value;
    return;
  }
  row->busy_ms = IRC_ARENA_NEW(&report->arena, double, report->threads);
  for (int thread = 0; thread < report->threads; thread++) {
    size_t at = (size_t)thread * report->group_count + row->group;
    double busy_ms = fmax(timed->busy_ms[at] - empty->busy_ms[at], 0);
    double wait_ms = fmax(row->time.value - busy_ms, 0);
    row->busy_ms[thread] = busy_ms;
    row->wait_ms += wait_ms / report->threads;
    report->thread_times[thread].busy_ms += busy_ms;
    report->thread_times[thread].wait_ms += wait_ms;
  }
  report->wait_ms += row->wait_ms;
}

static void account_for_rows(const irc_sampler *sampler, irc_report *report,
                             const typical_run *timed, const typical_run *empty,
                             const double *margins) {
  // Each launch's dispatch is its empty time, less an equal part of what the probes add.
  double probes_ms = report->submit_ms + report->decisions_ms - report->dispatch.value;
  double probes = 0;
  for (int group = 0; group < report->group_count; group++) {
    probes_ms += empty->group_ms[group];
    probes += (double)irc_sampler_count(sampler, sampler->group_ends[group] - 1);
  }
  for (int group = 0, first = 0; group < report->group_count;
       first = sampler->group_ends[group++]) {
    int end = sampler->group_ends[group];
    for (int i = first; i < end; i++) {
      irc_row *row = &report->rows.items[i];
      double share = sampler->group_shares[i];
      row->count = irc_sampler_count(sampler, i);
      row->group = group;
      row->group_share = share;
      row->estimated = sampler->estimated[i];
      row->time.value = (timed->group_ms[group] - empty->group_ms[group]) * share;
      row->time.margin = margins[group] * share;
      row->raw_ms = row->time.value + empty->group_ms[group] / (end - first);
      row->dispatch_ms =
          (empty->group_ms[group] - probes_ms * (double)row->count / fmax(probes, 1)) /
          (end - first);
      report->kernel.value += row->time.value;
      report->raw_ms += row->raw_ms;
      if (report->thread_times != NULL) {
        account_for_threads(report, row, timed, empty);
      }
    }
  }
}

// Its value follows from the printed figures, and its margin from the same sum within each round.
static void account_for_remainder(const irc_sampler *sampler, irc_report *report,
                                  const typical_run *timed, const typical_run *empty,
                                  irc_arena *scratch) {
  double *serial_ns = IRC_ARENA_NEW(scratch, double, sampler->rounds);
  double *explained_ns = IRC_ARENA_NEW(scratch, double, sampler->rounds);
  for (int i = 0; i < sampler->rounds; i++) {
    serial_ns[i] = serial_ns_in(sampler, i);
    explained_ns[i] = timed->sums_ns[i] - empty->sums_ns[i] + sampler->total_ns[IRC_RUN_EMPTY][i];
  }
  report->kernel.margin =
      in_ms(irc_paired_difference(timed->sums_ns, empty->sums_ns, sampler->rounds)).margin;
  report->unattributed.margin =
      in_ms(irc_difference_of_trimmed_means(serial_ns, explained_ns, sampler->rounds)).margin;
  report->unattributed.value = report->total.trimmed_mean.value - report->kernel.value -
                               report->dispatch.value - report->dry_run.value +
                               report->overlap.value;
}

void irc_sampler_account(const irc_sampler *sampler, irc_report *report) {
  report->rounds = sampler->rounds;
  report->repeats = sampler->repeats;
  report->first_run_ms = sampler->first_run_ns * MS_PER_NS;
  if (report->target == IRC_TARGET_CPU) {
    report->thread_times = IRC_ARENA_NEW(&report->arena, irc_thread_time, report->threads);
  }
  irc_arena scratch = {0};
  typical_run timed = typical_of(sampler, &sampler->timed, &scratch);
  typical_run empty = typical_of(sampler, &sampler->empty, &scratch);
  account_for_runs(sampler, report);
  account_for_rows(sampler, report, &timed, &empty,
                   keep_group_samples(sampler, report, &timed, &scratch));
  account_for_remainder(sampler, report, &timed, &empty, &scratch);
  irc_arena_free(&scratch);
}
