// Taking samples.
#include "runtime/measure/sampler.h"

#include "runtime/base/clock.h"
#include "runtime/base/host.h"

#include <errno.h>
#include <math.h>
#include <string.h>

enum {
  // Long enough for processors and GPUs to raise their clock rates.
  WARMUP_NS = 100000000,
  MOST_WARMUP_RUNS = 100000,
  // A sample lasts at least this many clock reads. Higher hides the tail of short programs.
  CLOCK_READS_PER_SAMPLE = 300,
  MOST_REPEATS = 10000,
  // Limits on the rounds, when the user gives no number.
  MOST_ROUNDS = 2000,
  MOST_SAMPLE_BYTES = 128 << 20,
};

static int64_t system_now(void *context) {
  (void)context;
  return irc_now_ns();
}

static void system_sleep(void *context, double ms) {
  (void)context;
  struct timespec left = {(time_t)(ms / 1e3), (long)(fmod(ms, 1e3) * 1e6)};
  while (nanosleep(&left, &left) != 0 && errno == EINTR) {
  }
}

static int64_t system_starved(void *context) {
  (void)context;
  return irc_host_starved_ns();
}

static double cost_of_clock(const irc_sampler *sampler) {
  enum { READS = 16, TRIES = 8 };
  int64_t least = INT64_MAX;
  for (int attempt = 0; attempt < TRIES; attempt++) {
    int64_t start = irc_sampler_now(sampler);
    for (int i = 1; i < READS; i++) {
      irc_sampler_now(sampler);
    }
    least = irc_min(least, irc_sampler_now(sampler) - start);
  }
  return (double)least / READS;
}

// Adds the time that they take to *ns.
static bool time_in_a_row(const irc_sampler *sampler, const irc_run *run, int repeats, double *ns,
                          irc_diag *diag) {
  irc_executor *executor = sampler->executor;
  bool fine = true;
  int64_t start = irc_sampler_now(sampler);
  for (int i = 0; i < repeats && fine; i++) {
    fine = executor->methods->run(executor, run, diag);
  }
  *ns += (double)(irc_sampler_now(sampler) - start) - sampler->clock_ns;
  return fine;
}

// Runs that compute nothing are undone too, so that every kind is timed in the same way.
bool irc_sampler_time(const irc_sampler *sampler, const irc_run *run, int repeats, double *ns,
                      irc_diag *diag) {
  bool undoes = sampler->checkpoint.changed.count > 0 && run->end == 0;
  double total = 0;
  bool fine = undoes || time_in_a_row(sampler, run, repeats, &total, diag);
  for (int i = 0; undoes && i < repeats && fine; i++) {
    fine = time_in_a_row(sampler, run, 1, &total, diag) &&
           irc_checkpoint_undo_run(&sampler->checkpoint, diag);
  }
  *ns = fmax(total, 0) / repeats;
  return fine;
}

static bool run_untimed(const irc_sampler *sampler, const irc_run *run, irc_diag *diag) {
  return sampler->executor->methods->run(sampler->executor, run, diag) &&
         irc_checkpoint_undo_run(&sampler->checkpoint, diag);
}

int irc_sampler_repeats_for(const irc_sampler *sampler, double run_ns) {
  double repeats = ceil(CLOCK_READS_PER_SAMPLE * sampler->clock_ns / fmax(run_ns, 1));
  return (int)fmax(fmin(repeats, MOST_REPEATS), 1);
}

static bool warm_up(irc_sampler *sampler, irc_diag *diag) {
  const irc_measure_options *options = &sampler->subject->options;
  const irc_run plain = {IRC_RUN_PLAIN};
  irc_progress_step(&options->progress, "warming up", 0);
  if (!irc_checkpoint_take(&sampler->checkpoint, sampler->executor, diag) ||
      !irc_sampler_time(sampler, &plain, 1, &sampler->first_run_ns, diag) ||
      !irc_checkpoint_restore(&sampler->checkpoint, diag)) {
    return false;
  }
  double shortest = sampler->first_run_ns;
  double spent = sampler->first_run_ns;
  int runs = options->fixed_warmup ? options->warmup : MOST_WARMUP_RUNS;
  for (int i = 0; i < runs && (options->fixed_warmup || spent < WARMUP_NS); i++) {
    double ns = 0;
    if (!irc_sampler_time(sampler, &plain, 1, &ns, diag)) {
      return false;
    }
    shortest = fmin(shortest, ns);
    spent += ns + sampler->clock_ns;
  }
  bool back_to_back = !options->cold && options->pause_ms <= 0;
  sampler->repeats = back_to_back ? irc_sampler_repeats_for(sampler, shortest) : 1;
  return true;
}

static irc_run request_for(irc_sampler *sampler, int kind) {
  if (kind == IRC_RUN_BARE) {
    return (irc_run){IRC_RUN_EMPTY, .first = 1, .end = 1};
  }
  if (kind != IRC_RUN_TIMED && kind != IRC_RUN_EMPTY_TIMED) {
    return (irc_run){kind};
  }
  if (sampler->probes_outside) {
    return (irc_run){kind == IRC_RUN_TIMED ? IRC_RUN_PLAIN : IRC_RUN_EMPTY};
  }
  return (irc_run){kind, &sampler->probes};
}

static void choose_kinds(irc_sampler *sampler) {
  const irc_executable *executable = sampler->executor->executable;
  for (int kind = 0; kind < IRC_SAMPLED_KINDS; kind++) {
    bool wanted = kind == IRC_RUN_SERIAL || kind == IRC_RUN_EMPTY_SERIAL
                      ? sampler->executor->overlaps
                  : kind == IRC_RUN_BARE ? executable->target == IRC_TARGET_VULKAN &&
                                               sampler->executor->entry->launches.count > 0
                                         : true;
    if (wanted && (kind != IRC_RUN_DECIDING || sampler->executor->entry->steps.count > 0)) {
      sampler->kinds[sampler->kind_count++] = kind;
    }
  }
}

static double *allocate_numbers(irc_sampler *sampler, size_t count, irc_diag *diag) {
  return irc_store_allocate(&sampler->store, count * sizeof(double), diag);
}

static size_t busy_count(const irc_sampler *sampler) {
  for (int i = 0; i < sampler->executor->entry->launches.count; i++) {
    if (irc_launch_is_shared(sampler->executor, i)) {
      return (size_t)sampler->probes.group_count * (size_t)sampler->executor->threads;
    }
  }
  return 0;
}

static bool allocate_samples(irc_sampler *sampler, irc_diag *diag) {
  size_t groups = (size_t)sampler->probes.group_count;
  size_t busy = busy_count(sampler);
  size_t round_bytes = (IRC_SAMPLED_KINDS + 2 * (groups + busy)) * sizeof(double);
  int asked = sampler->subject->options.iterations;
  sampler->capacity =
      asked ? asked : (int)irc_max(irc_min(MOST_ROUNDS, MOST_SAMPLE_BYTES / round_bytes), 10);
  size_t rounds = (size_t)sampler->capacity;
  double *next = allocate_numbers(sampler, rounds * round_bytes / sizeof(double) + busy, diag);
  if (next == NULL) {
    irc_diag_prefix(diag, "cannot keep %d rounds of samples: ", sampler->capacity);
    return false;
  }
  for (int kind = 0; kind < IRC_SAMPLED_KINDS; kind++, next += rounds) {
    sampler->total_ns[kind] = next;
  }
  sampler->timed = (irc_readings){next, busy ? next + rounds * groups : NULL};
  next += rounds * (groups + busy);
  sampler->empty = (irc_readings){next, busy ? next + rounds * groups : NULL};
  next += rounds * (groups + busy);
  sampler->probes.busy_ns = busy ? next : NULL;
  sampler->probes.busy_stride = sampler->probes.group_count;
  return true;
}

bool irc_sampler_start(irc_sampler *sampler, const irc_subject *subject, irc_diag *diag) {
  *sampler = (irc_sampler){.subject = subject, .executor = subject->executor};
  static const irc_clock system_clock = {system_now, system_sleep, system_starved};
  sampler->clock = subject->options.clock ? *subject->options.clock : system_clock;
  sampler->clock_ns = cost_of_clock(sampler);
  choose_kinds(sampler);
  if (sampler->executor->entry->steps.count > 0) {
    irc_path_begin(&sampler->path, sampler->executor->entry);
    sampler->executor->path = &sampler->path;
  }
  if (!warm_up(sampler, diag) || !irc_sampler_choose_groups(sampler, diag) ||
      !allocate_samples(sampler, diag)) {
    return false;
  }
  // A GPU records each kind on its first use, which no sample may include.
  bool fine = true;
  for (int i = 0; i < sampler->kind_count && fine; i++) {
    irc_run run = request_for(sampler, sampler->kinds[i]);
    fine = sampler->executor->executable->target != IRC_TARGET_VULKAN ||
           run_untimed(sampler, &run, diag);
  }
  return fine;
}

// Of a batch, the last run's timestamps stand for all; the busy times were added up.
static void keep_readings(irc_sampler *sampler, const irc_readings *readings, double total_ns) {
  const irc_probes *probes = &sampler->probes;
  size_t groups = (size_t)probes->group_count;
  size_t round = (size_t)sampler->rounds;
  memcpy(readings->group_ns + round * groups,
         sampler->probes_outside ? &total_ns : probes->group_ns, groups * sizeof(double));
  size_t busy = readings->busy_ns ? groups * (size_t)sampler->executor->threads : 0;
  for (size_t i = 0; i < busy; i++) {
    readings->busy_ns[round * busy + i] = probes->busy_ns[i] / sampler->repeats;
  }
}

static bool take_sample(irc_sampler *sampler, int kind, irc_diag *diag) {
  const irc_measure_options *options = &sampler->subject->options;
  irc_executor *executor = sampler->executor;
  irc_run run = request_for(sampler, kind);
  // A short program is still changing the processor's predictions during its first run.
  if ((sampler->repeats > 1 && !run_untimed(sampler, &run, diag)) ||
      (options->cold && !executor->methods->flush_caches(executor, diag))) {
    return false;
  }
  if (run.probes != NULL && run.probes->busy_ns != NULL) {
    memset(run.probes->busy_ns, 0,
           (size_t)run.probes->group_count * (size_t)executor->threads * sizeof(double));
  }
  if (options->pause_ms > 0) {
    sampler->clock.sleep(sampler->clock.context, options->pause_ms);
  }
  double *total_ns = &sampler->total_ns[kind][sampler->rounds];
  if (!irc_sampler_time(sampler, &run, sampler->repeats, total_ns, diag)) {
    return false;
  }
  if (kind == IRC_RUN_TIMED || kind == IRC_RUN_EMPTY_TIMED) {
    keep_readings(sampler, kind == IRC_RUN_TIMED ? &sampler->timed : &sampler->empty, *total_ns);
  }
  return true;
}

// The order rotates and reverses each round, so that no kind always has the same place or the same
// predecessor, and a steady drift cancels within the few rounds that a long program gets.
bool irc_sampler_round(irc_sampler *sampler, irc_diag *diag) {
  if (sampler->subject->begin_round != NULL) {
    sampler->subject->begin_round(sampler->executor);
  }
  int count = sampler->kind_count;
  int step = sampler->rounds % 2 ? count - 1 : 1;
  for (int i = 0; i < count; i++) {
    if (!take_sample(sampler, sampler->kinds[(sampler->rounds + i * step) % count], diag)) {
      return false;
    }
  }
  sampler->rounds++;
  return true;
}

void irc_sampler_free(irc_sampler *sampler) {
  if (sampler->path.counts != NULL) {
    sampler->executor->path = NULL;
  }
  irc_path_free(&sampler->path);
  free(sampler->group_ends);
  free(sampler->group_shares);
  free(sampler->estimated);
  free(sampler->probes.group_ns);
  irc_checkpoint_free(&sampler->checkpoint);
  irc_store_free(&sampler->store);
}
