// Taking samples: rounds of every kind of run, kept in memory in the order run.
#ifndef IRC_RUNTIME_MEASURE_SAMPLER_H
#define IRC_RUNTIME_MEASURE_SAMPLER_H

#include "runtime/measure/checkpoint.h"
#include "runtime/measure/measure.h"
#include "runtime/program/run_sizes.h"
#include "runtime/program/walk.h"

// After the executor's own kinds: a submit and wait with nothing in it, on Vulkan.
enum { IRC_RUN_BARE = IRC_RUN_EMPTY_SERIAL + 1, IRC_SAMPLED_KINDS };

// What the timestamps of one timed kind of run read.
typedef struct {
  double *group_ns; // [round][group]
  double *busy_ns;  // [round][thread][group]; NULL unless threads share launches
} irc_readings;

// Times are nanoseconds for one run.
typedef struct {
  const irc_subject *subject;
  irc_executor *executor;
  irc_checkpoint checkpoint; // the states are at it between whole runs
  irc_path path;             // of every whole run, if the entry has steps
  irc_clock clock;
  double clock_ns; // what reading the clock costs
  double first_run_ns;
  int repeats; // runs in a sample

  int kinds[IRC_SAMPLED_KINDS], kind_count;
  irc_probes probes;
  int *group_ends;
  double *group_shares; // for each launch, its part of its group's time
  bool *estimated;      // for each launch
  bool probes_outside;  // the one group is timed round a whole batch of runs

  int rounds, capacity;
  double *total_ns[IRC_SAMPLED_KINDS]; // [round]
  irc_readings timed, empty;
  irc_store store;
} irc_sampler;

// Makes the first run, warms up, and settles batches and groups. Free it whether or not it fails.
bool irc_sampler_start(irc_sampler *sampler, const irc_subject *subject, irc_diag *diag);
bool irc_sampler_round(irc_sampler *sampler, irc_diag *diag);
void irc_sampler_free(irc_sampler *sampler);

static inline int64_t irc_sampler_now(const irc_sampler *sampler) {
  return sampler->clock.now_ns(sampler->clock.context);
}

// The time of one of `repeats` runs in a row. A whole run's changes to the states are undone after
// it, outside the time.
bool irc_sampler_time(const irc_sampler *sampler, const irc_run *run, int repeats, double *ns,
                      irc_diag *diag);

// How many runs of this length make a sample that the clock resolves well.
int irc_sampler_repeats_for(const irc_sampler *sampler, double run_ns);

// How often a launch runs in one run.
static inline int64_t irc_sampler_count(const irc_sampler *sampler, int launch) {
  if (sampler->subject->launch_counts != NULL) {
    return sampler->subject->launch_counts[launch];
  }
  return sampler->path.counts != NULL
             ? sampler->path.counts[launch]
             : irc_launch_runs(sampler->executor,
                               &sampler->executor->entry->launches.items[launch]);
}

static inline bool irc_launch_is_shared(const irc_executor *executor, int launch) {
  return executor->executable->target == IRC_TARGET_CPU && executor->threads > 1 &&
         irc_grid_in_run(executor, &executor->entry->launches.items[launch], 0) > 1;
}

// groups.c: times each launch a few times, and gives those that are too short common timestamps.
bool irc_sampler_choose_groups(irc_sampler *sampler, irc_diag *diag);

// describe.c: a report with all that is known of the subject once a run has settled its sizes.
irc_report *irc_report_describe(const irc_subject *subject);

// work.c: fits the rows' FLOPs and bytes to the values of the run, and to their counts.
bool irc_sampler_scale_work(const irc_sampler *sampler, irc_report *report, irc_diag *diag);

// account.c: fills in where the time went.
void irc_sampler_account(const irc_sampler *sampler, irc_report *report);

// inspect.c: times transfers and launches alone, and looks at the outputs.
bool irc_sampler_inspect(irc_sampler *sampler, irc_report *report, irc_diag *diag);

#endif
