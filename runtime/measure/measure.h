// Measuring a program. docs/report.md explains the method.
#ifndef IRC_RUNTIME_MEASURE_MEASURE_H
#define IRC_RUNTIME_MEASURE_MEASURE_H

#include "runtime/program/inputs.h"
#include "runtime/program/outputs.h"
#include "runtime/report/report.h"

typedef struct {
  int64_t (*now_ns)(void *context);
  void (*sleep)(void *context, double ms);
  int64_t (*starved_ns)(void *context); // as irc_host_starved_ns
  void *context;
} irc_clock;

// Zero is the default for each.
typedef struct {
  int iterations; // rounds; 0: until the total is stable, or the budget is spent
  bool fixed_warmup;
  int warmup;      // with fixed_warmup: plain runs after the first and before any other
  double budget_s; // for the rounds of one program; 0: IRC_DEFAULT_BUDGET_S
  double pause_ms; // idle before each run
  bool cold;       // flush the caches before each run
  bool isolate;
  // Of a pair: stop as soon as it is clear on which side of limit_percent the change lies.
  bool has_limit;
  double limit_percent;
  bool sync_each;         // the executor was made so
  const irc_clock *clock; // NULL: the system's
  irc_progress progress;
} irc_measure_options;

enum { IRC_DEFAULT_BUDGET_S = 10, IRC_MOST_ITERATIONS = 10000000 };

typedef struct {
  irc_executor *executor;   // with its inputs written, and not yet run
  const irc_inputs *inputs; // what was written; NULL leaves uploads untimed
  double compile_ms;
  irc_measure_options options;
  const irc_outputs *outputs;                  // room for the visible ones, or NULL to make some
  void (*begin_round)(irc_executor *executor); // may be NULL
  const int64_t *launch_counts;                // in a run that is made of several; else NULL
} irc_subject;

// Afterwards the executor holds the outputs of a whole run, and the states that it had before.
irc_report *irc_measure(const irc_subject *subject, irc_diag *diag);

// Measures two programs in alternate rounds, as many as the first one's options ask for.
bool irc_measure_pair(const irc_subject subjects[2], irc_report *reports[2], irc_diag *diag);

#endif
