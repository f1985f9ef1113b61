// An executor and a clock whose every cost is known, so that tests of measuring are exact.
#ifndef IRC_TEST_UNIT_FAKE_MACHINE_H
#define IRC_TEST_UNIT_FAKE_MACHINE_H

#include "runtime/base/text.h"
#include "runtime/measure/measure.h"
#include "runtime/program/walk.h"
#include "test/unit/check_main.h"

#include <string.h>

// Nanoseconds.
enum { CLOCK_NS = 20, WALK_NS = 100, LAUNCH_NS = 50, PROBE_NS = 30, FLUSH_NS = 77777 };
enum { FAKE_LAUNCHES = 1000 };

#define ASSERT_NS(ms, ns) ck_assert_double_eq_tol((ms) * 1e6, ns, 1e-4)

typedef struct fake_machine fake_machine;

typedef struct {
  irc_executor base;
  fake_machine *machine;
  irc_executable *executable;
  int64_t kernel_ns[FAKE_LAUNCHES];
  int64_t submit_ns;  // once for each run that is not dry
  int64_t overlap_ns; // what a plain run saves
  int64_t barrier_ns; // what a run pays for not letting its launches overlap
  int64_t hidden_ns;  // what a plain run spends that no timestamp sees
  int64_t cold_ns;    // what the first launch adds after a flush, or after another launch
  // What a launch adds in the n-th run that computes. May be NULL.
  int64_t (*noise_ns)(int launch, int run);
  // Of an entry with steps: what each read costs, and what the reads of a run give in turn.
  int64_t decision_ns;
  const int64_t *answers;
  int next_answer;
  int runs, last_launch;
} fake_executor;

struct fake_machine {
  int64_t now_ns, slept_ns;
  double starved_threads;
  irc_clock clock;
  irc_text log; // a digit for the kind of each run
  fake_executor executors[2];
};

static inline int64_t fake_now(void *context) {
  return ((fake_machine *)context)->now_ns += CLOCK_NS;
}

static inline void fake_sleep(void *context, double ms) {
  fake_machine *machine = context;
  machine->now_ns += (int64_t)(ms * 1e6);
  machine->slept_ns += (int64_t)(ms * 1e6);
}

static inline int64_t fake_starved(void *context) {
  const fake_machine *machine = context;
  return (int64_t)(machine->starved_threads * (double)machine->now_ns);
}

static inline int64_t fake_kernel_ns(fake_executor *fake, int launch) {
  bool cold = launch == 0 && fake->last_launch != 0;
  fake->last_launch = launch;
  return fake->kernel_ns[launch] + (cold ? fake->cold_ns : 0) +
         (fake->noise_ns ? fake->noise_ns(launch, fake->runs) : 0);
}

// Of a launch that is shared, the second thread does a quarter as much as the first.
static inline bool fake_launch_range(void *context, const irc_run *run, int64_t rounds,
                                     irc_diag *diag) {
  (void)rounds;
  (void)diag;
  fake_executor *fake = context;
  fake_machine *machine = fake->machine;
  if (run->kind == IRC_RUN_DRY) {
    return true;
  }
  bool empty = run->kind == IRC_RUN_EMPTY || run->kind == IRC_RUN_EMPTY_TIMED ||
               run->kind == IRC_RUN_EMPTY_SERIAL;
  int end = run->end ? run->end : irc_main_entry(fake->executable)->launches.count;
  int64_t group_ns = 0;
  for (int i = run->first, group = 0; i < end; i++) {
    int64_t kernel_ns = empty ? 0 : fake_kernel_ns(fake, i);
    group_ns += LAUNCH_NS + kernel_ns;
    if (run->probes != NULL && run->probes->busy_ns != NULL) {
      run->probes->busy_ns[group] += (double)kernel_ns;
      run->probes->busy_ns[run->probes->busy_stride + group] += (double)kernel_ns / 4;
    }
    if (run->probes != NULL && run->probes->group_ends[group] == i + 1) {
      run->probes->group_ns[group++] = (double)(group_ns + PROBE_NS);
      machine->now_ns += group_ns + PROBE_NS;
      group_ns = 0;
    }
  }
  machine->now_ns += group_ns;
  return true;
}

static inline bool fake_decide(void *context, const irc_binding *binding, void *data,
                               irc_diag *diag) {
  (void)diag;
  fake_executor *fake = context;
  fake->machine->now_ns += fake->decision_ns;
  irc_scalar_store(binding->dtype, data, 0, (irc_scalar){.i = fake->answers[fake->next_answer++]});
  return true;
}

static inline bool fake_run(irc_executor *executor, const irc_run *run, irc_diag *diag) {
  fake_executor *fake = (fake_executor *)executor;
  fake_machine *machine = fake->machine;
  irc_text_format(&machine->log, "%d", run->kind);
  machine->now_ns += WALK_NS;
  fake->next_answer = 0;
  if (irc_is_walked(executor, run)) {
    irc_walk(executor, run, &(irc_walker){fake, fake_launch_range, fake_decide}, diag);
  } else {
    fake_launch_range(fake, run, 1, diag);
  }
  machine->now_ns += run->kind != IRC_RUN_DRY ? fake->submit_ns : 0;
  machine->now_ns += run->kind == IRC_RUN_PLAIN ? fake->hidden_ns - fake->overlap_ns : 0;
  machine->now_ns +=
      run->kind == IRC_RUN_SERIAL || run->kind == IRC_RUN_EMPTY_SERIAL ? fake->barrier_ns : 0;
  fake->runs +=
      run->kind == IRC_RUN_PLAIN || run->kind == IRC_RUN_TIMED || run->kind == IRC_RUN_SERIAL;
  return true;
}

static inline bool fake_flush(irc_executor *executor, irc_diag *diag) {
  (void)diag;
  fake_executor *fake = (fake_executor *)executor;
  fake->machine->now_ns += FLUSH_NS;
  fake->last_launch = -1;
  return true;
}

static inline fake_machine *fake_machine_new(void) {
  static const irc_executor_methods methods = {.run = fake_run, .flush_caches = fake_flush};
  fake_machine *machine = IRC_NEW(fake_machine, 1);
  machine->clock = (irc_clock){fake_now, fake_sleep, fake_starved, machine};
  for (int i = 0; i < IRC_COUNT(machine->executors); i++) {
    irc_executable *executable = irc_executable_new(IRC_TARGET_CPU);
    machine->executors[i] =
        (fake_executor){{&methods, executable, irc_main_entry(executable), "fake", .threads = 2},
                        machine,
                        executable};
  }
  return machine;
}

static inline void fake_machine_free(fake_machine *machine) {
  irc_executable_free(machine->executors[0].executable);
  irc_executable_free(machine->executors[1].executable);
  irc_text_free(&machine->log);
  free(machine);
}

// Adds a launch with a kernel of its own. Each letter of `sources` names a source node.
static inline irc_launch *fake_launch(fake_executor *fake, const char *sources, int64_t ns) {
  irc_executable *executable = fake->executable;
  int index = irc_main_entry(executable)->launches.count;
  irc_launch launch = {index, {1, 1, 1}, .name = sources, .op = sources, .dtype = IRC_F32};
  launch.source_count = (int)strlen(sources);
  launch.sources = IRC_ARENA_NEW(&executable->arena, irc_source, launch.source_count);
  for (int i = 0; i < launch.source_count; i++) {
    launch.sources[i].name = irc_arena_format(&executable->arena, "%c", sources[i]);
  }
  fake->kernel_ns[index] = ns;
  IRC_PUSH(executable->kernels, (irc_code){"kernel"});
  IRC_PUSH(irc_main_entry(executable)->launches, launch);
  return &irc_main_entry(executable)->launches.items[index];
}

static inline irc_subject fake_subject(fake_executor *fake, irc_measure_options options) {
  options.clock = &fake->machine->clock;
  options.fixed_warmup = true;
  return (irc_subject){&fake->base, .options = options};
}

static inline irc_report *fake_measure(fake_executor *fake, irc_measure_options options) {
  irc_diag diag = {0};
  irc_subject subject = fake_subject(fake, options);
  irc_report *report = irc_measure(&subject, &diag);
  ck_assert_msg(report != NULL, "%s", diag.message);
  return report;
}

#endif
