// Deciding where the timestamps go. A timestamp after a launch that is hardly longer than the
// timestamp itself would measure the probe, so neighbouring launches of that kind share a pair.
#include "runtime/measure/sampler.h"

#include <math.h>
#include <string.h>

enum {
  MOST_PILOT_RUNS = 15,
  PILOT_NS = 50000000,
  // A launch is too short for timestamps of its own when its kernel takes fewer probes' time than
  // this. On a CPU, reading the clock also keeps neighbouring kernels from overlapping.
  SHORT_ON_CPU = 8,
  SHORT_ON_GPU = 1,
  // A group is closed when it is this many probes long. Higher lowers the profiler's overhead, and
  // makes the rows of a group rougher.
  GROUP_PROBES = 100,
};

typedef struct {
  int launches;
  double *kernel_ns, *empty_ns; // for each launch
  double probe_ns;
} pilot;

// Sets each launch's median time between timestamps of its own, for one of its turns.
static bool time_each_launch(irc_sampler *sampler, irc_run_kind kind, double *medians,
                             irc_diag *diag) {
  size_t launches = (size_t)sampler->probes.group_count;
  double *readings = IRC_NEW(double, launches *MOST_PILOT_RUNS);
  int runs = 0;
  bool fine = true;
  for (double spent = 0, ns = 0; runs < MOST_PILOT_RUNS && spent < PILOT_NS && fine; spent += ns) {
    fine = irc_sampler_time(sampler, &(irc_run){kind, &sampler->probes}, 1, &ns, diag);
    for (size_t i = 0; i < launches; i++) {
      readings[i * MOST_PILOT_RUNS + runs] = sampler->probes.group_ns[i];
    }
    runs++;
  }
  for (size_t i = 0; i < launches; i++) {
    medians[i] = irc_trimmed_mean(readings + i * MOST_PILOT_RUNS, runs).value /
                 (double)irc_max(irc_sampler_count(sampler, (int)i), 1);
  }
  free(readings);
  return fine;
}

// Launches of one kernel take much the same time, and their mean is finer than the clock.
static void average_by_kernel(const irc_sampler *sampler, pilot *times) {
  const irc_executor *executor = sampler->executor;
  const irc_executable *executable = executor->executable;
  double *sums = IRC_NEW(double, executable->kernels.count);
  int *counts = IRC_NEW(int, executable->kernels.count);
  for (int pass = 0; pass < 2; pass++) {
    for (int i = 0; i < times->launches; i++) {
      int kernel = executor->entry->launches.items[i].kernel;
      if (irc_sampler_count(sampler, i) == 0 || kernel < 0 || kernel >= executable->kernels.count ||
          times->kernel_ns[i] > GROUP_PROBES * times->probe_ns) {
        continue;
      }
      if (pass == 0) {
        sums[kernel] += times->kernel_ns[i];
        counts[kernel]++;
      } else {
        times->kernel_ns[i] = sums[kernel] / counts[kernel];
      }
    }
  }
  free(sums);
  free(counts);
}

static bool is_short(const irc_sampler *sampler, const pilot *times, int launch) {
  const irc_executable *executable = sampler->executor->executable;
  int probes = executable->target == IRC_TARGET_VULKAN ? SHORT_ON_GPU : SHORT_ON_CPU;
  return irc_sampler_count(sampler, launch) > 0 &&
         times->kernel_ns[launch] < probes * times->probe_ns &&
         sampler->executor->entry->launches.items[launch].kernel != IRC_KERNEL_DELAY &&
         !irc_launch_is_shared(sampler->executor, launch) && !sampler->subject->options.sync_each;
}

static double weight_of(const pilot *times, int launch) {
  return fmax(times->kernel_ns[launch], times->probe_ns / 16) + 1e-9;
}

// Marks the launches that start a step, and so a group. The caller frees the array.
static bool *find_step_starts(const irc_entry *entry) {
  bool *starts = IRC_NEW(bool, entry->launches.count + 1);
  for (int i = 0; i < entry->steps.count; i++) {
    starts[entry->steps.items[i].first] = true;
  }
  return starts;
}

static void form_groups(irc_sampler *sampler, const pilot *times) {
  bool *starts_step = find_step_starts(sampler->executor->entry);
  sampler->probes.group_count = 0;
  for (int first = 0, end = 0; first < times->launches; first = end) {
    double weight = 0;
    do {
      sampler->estimated[end] = is_short(sampler, times, end);
      weight += weight_of(times, end++);
    } while (end < times->launches && !starts_step[end] && sampler->estimated[first] &&
             is_short(sampler, times, end) && weight < GROUP_PROBES * times->probe_ns);
    for (int i = first; i < end; i++) {
      sampler->group_shares[i] = weight_of(times, i) / weight;
    }
    sampler->group_ends[sampler->probes.group_count++] = end;
  }
  free(starts_step);
}

// On a GPU, about half of an empty launch between timestamps is the timestamp.
static double cost_of_probe(const irc_sampler *sampler, const pilot *times) {
  if (sampler->executor->executable->target != IRC_TARGET_VULKAN) {
    return sampler->clock_ns;
  }
  double *empty_ns = IRC_NEW(double, times->launches);
  int count = 0;
  for (int i = 0; i < times->launches; i++) {
    empty_ns[count] = times->empty_ns[i];
    count += irc_sampler_count(sampler, i) > 0;
  }
  double ns = count > 0 ? irc_trimmed_mean(empty_ns, count).value / 2 : 0;
  free(empty_ns);
  return ns;
}

bool irc_sampler_choose_groups(irc_sampler *sampler, irc_diag *diag) {
  const irc_executable *executable = sampler->executor->executable;
  int launches = sampler->executor->entry->launches.count;
  sampler->group_ends = IRC_NEW(int, launches);
  sampler->group_shares = IRC_NEW(double, launches);
  sampler->estimated = IRC_NEW(bool, launches);
  sampler->probes = (irc_probes){sampler->group_ends, launches, IRC_NEW(double, launches)};
  for (int i = 0; i < launches; i++) {
    sampler->group_ends[i] = i + 1;
  }
  pilot times = {launches, IRC_NEW(double, launches), IRC_NEW(double, launches)};
  bool fine = time_each_launch(sampler, IRC_RUN_TIMED, times.kernel_ns, diag) &&
              time_each_launch(sampler, IRC_RUN_EMPTY_TIMED, times.empty_ns, diag);
  if (fine && launches > 0) {
    times.probe_ns = cost_of_probe(sampler, &times);
    for (int i = 0; i < launches; i++) {
      times.kernel_ns[i] -= times.empty_ns[i];
    }
    average_by_kernel(sampler, &times);
    form_groups(sampler, &times);
    sampler->probes_outside = executable->target == IRC_TARGET_CPU && sampler->repeats > 1 &&
                              sampler->probes.group_count == 1 && sampler->estimated[0];
  }
  free(times.kernel_ns);
  free(times.empty_ns);
  return fine;
}
