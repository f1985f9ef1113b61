// One model under several sets of options: how fast, how large and how far from exact each is.
#ifndef IRC_RUNTIME_REPORT_EXPLORATION_H
#define IRC_RUNTIME_REPORT_EXPLORATION_H

#include "runtime/report/compare.h"

typedef struct {
  const char *options; // the flags that give it
  const irc_report *report;
  irc_change change; // from the reference, with which it took turns
  double error;      // relative, in the 2-norm, of the worst output; infinite if it cannot be told
} irc_variant;

// It owns nothing.
typedef struct {
  const irc_variant *variants; // the first is the reference, in strict f32
  int count;
  double reference_ms; // over all of its turns
  double max_error;
} irc_exploration;

// By its ratio to the reference, so that the machine's drift between variants cancels.
static inline double irc_variant_ms(const irc_exploration *exploration, int variant) {
  return exploration->reference_ms * (1 + (exploration->variants[variant].change.percent / 100));
}

// The fastest variant within the limit of error that is clearly faster than the reference; else 0.
int irc_exploration_best(const irc_exploration *exploration);

#endif
