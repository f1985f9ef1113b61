// Measuring one program or two: how many rounds to take, and what becomes of them.
#include "runtime/measure/sampler.h"
#include "runtime/report/compare.h"

#include <math.h>
#include <sys/resource.h>

enum {
  FEWEST_ROUNDS = 4, // even past the budget: the least that sets an outlier aside
  // The total may be called stable once there are enough rounds for the 99th percentile, or once
  // PATIENCE_S has gone by and there are enough for an interval.
  ROUNDS_FOR_TAIL = 100,
  ROUNDS_FOR_INTERVAL = 20,
};
#define SHORTEST_S 0.1
#define SHORTEST_FOR_LIMIT_S 0.5
#define PATIENCE_S 5.0
// The total is stable when its 95% margins are within this fraction of it.
#define STABLE_MARGIN 0.005

// A limit is looked at many times, so it is only passed by this many 95% margins.
#define MARGINS_TO_SETTLE 2

static irc_change change_so_far(const irc_sampler samplers[2]) {
  return irc_paired_change(samplers[0].total_ns[IRC_RUN_PLAIN], samplers[1].total_ns[IRC_RUN_PLAIN],
                           samplers[0].rounds);
}

static bool is_settled(const irc_sampler samplers[2], double limit_percent) {
  irc_change change = change_so_far(samplers);
  return fabs(change.percent - limit_percent) > MARGINS_TO_SETTLE * (change.high - change.percent);
}

static bool is_stable(const irc_sampler *samplers, int count) {
  const double *plain_ns = samplers[0].total_ns[IRC_RUN_PLAIN];
  int rounds = samplers[0].rounds;
  if (count == 2) {
    irc_change change = change_so_far(samplers);
    return (100 + change.high) / (100 + change.percent) - 1 <= STABLE_MARGIN;
  }
  irc_estimate total = irc_trimmed_mean(plain_ns, rounds);
  irc_estimate probe = irc_paired_difference(samplers->total_ns[IRC_RUN_TIMED], plain_ns, rounds);
  return fmax(total.margin, probe.margin) <= STABLE_MARGIN * total.value;
}

static bool has_enough(const irc_sampler *samplers, int count, double spent_s) {
  const irc_measure_options *options = &samplers[0].subject->options;
  if (count == 2 && options->has_limit && spent_s >= SHORTEST_FOR_LIMIT_S &&
      is_settled(samplers, options->limit_percent)) {
    return true;
  }
  return (samplers[0].rounds >= ROUNDS_FOR_TAIL || spent_s >= PATIENCE_S) &&
         is_stable(samplers, count);
}

// The program that goes first changes each round. Each starts with a run that is not timed, which
// wakes its threads and takes the caches back.
static bool take_round(irc_sampler *samplers, int count, irc_diag *diag) {
  if (count == 1) {
    return irc_sampler_round(samplers, diag);
  }
  int first = samplers[0].rounds % 2;
  for (int i = 0; i < 2; i++) {
    irc_sampler *sampler = &samplers[first ^ i];
    irc_executor_rest(samplers[first ^ i ^ 1].executor);
    irc_executor_rest(sampler->executor);
    double ns = 0;
    if (!irc_sampler_time(sampler, &(irc_run){IRC_RUN_PLAIN}, sampler->repeats, &ns, diag) ||
        !irc_sampler_round(sampler, diag)) {
      return false;
    }
  }
  return true;
}

static bool take_rounds(irc_sampler *samplers, int count, irc_diag *diag) {
  const irc_measure_options *options = &samplers[0].subject->options;
  double budget_s = count * (options->budget_s > 0 ? options->budget_s : IRC_DEFAULT_BUDGET_S);
  int most = (int)irc_min(samplers[0].capacity, samplers[count - 1].capacity);
  int next_check = ROUNDS_FOR_INTERVAL;
  int64_t start = irc_sampler_now(samplers);
  while (samplers[0].rounds < most) {
    if (!take_round(samplers, count, diag)) {
      return false;
    }
    int rounds = samplers[0].rounds;
    double spent_s = (double)(irc_sampler_now(samplers) - start) / 1e9;
    double done = fmax((double)rounds / most, options->iterations ? 0 : spent_s / budget_s);
    if (!irc_progress_go_on(&options->progress, "measuring", fmin(done, 1), diag)) {
      return false;
    }
    if (options->iterations != 0) {
      continue;
    }
    if (spent_s >= budget_s && rounds >= FEWEST_ROUNDS) {
      break;
    }
    if (rounds >= next_check && spent_s >= SHORTEST_S) {
      if (has_enough(samplers, count, spent_s)) {
        break;
      }
      next_check =
          (int)irc_min(rounds + rounds / 4, rounds < ROUNDS_FOR_TAIL ? ROUNDS_FOR_TAIL : most);
    }
  }
  return true;
}

// Sets the mean number of threads that were waiting for a CPU meanwhile.
static bool take_watched_rounds(irc_sampler *samplers, int count, double *starved_threads,
                                irc_diag *diag) {
  const irc_clock *clock = &samplers[0].clock;
  int64_t start = irc_sampler_now(samplers);
  int64_t before = clock->starved_ns(clock->context);
  bool fine = take_rounds(samplers, count, diag);
  *starved_threads = (double)irc_max(clock->starved_ns(clock->context) - before, 0) /
                     (double)irc_max(irc_sampler_now(samplers) - start, 1);
  return fine;
}

static double peak_bytes(void) {
  struct rusage usage = {0};
  getrusage(RUSAGE_SELF, &usage);
  return 1024.0 * (double)usage.ru_maxrss;
}

static bool measure(const irc_subject *subjects, int count, irc_report **reports, irc_diag *diag) {
  irc_sampler samplers[2] = {0};
  bool fine = true;
  for (int i = 0; i < count; i++) {
    irc_executor_rest(subjects[i].executor);
  }
  for (int i = 0; i < count; i++) {
    fine = fine && irc_sampler_start(&samplers[i], &subjects[i], diag);
    reports[i] = irc_report_describe(&subjects[i]);
    reports[i]->peak_bytes = peak_bytes();
    if (i + 1 < count) {
      irc_executor_rest(subjects[i].executor);
    }
  }
  double starved_threads = 0;
  fine = fine && take_watched_rounds(samplers, count, &starved_threads, diag);
  for (int i = 0; i < count && fine; i++) {
    if (reports[i]->target == IRC_TARGET_CPU) {
      reports[i]->starved = fmin(starved_threads / reports[i]->threads, 1);
    }
    irc_sampler_account(&samplers[i], reports[i]);
    fine = irc_sampler_scale_work(&samplers[i], reports[i], diag) &&
           irc_sampler_inspect(&samplers[i], reports[i], diag);
    irc_executor_rest(subjects[i].executor);
    irc_report_find(reports[i]);
  }
  for (int i = 0; i < count; i++) {
    fine = irc_checkpoint_restore(&samplers[i].checkpoint, diag) && fine;
  }
  for (int i = 0; i < count; i++) {
    irc_sampler_free(&samplers[i]);
    if (!fine) {
      irc_report_free(reports[i]);
      reports[i] = NULL;
    }
  }
  return fine;
}

irc_report *irc_measure(const irc_subject *subject, irc_diag *diag) {
  irc_report *report = NULL;
  measure(subject, 1, &report, diag);
  return report;
}

bool irc_measure_pair(const irc_subject subjects[2], irc_report *reports[2], irc_diag *diag) {
  return measure(subjects, 2, reports, diag);
}
