// Measuring a language model's phases on seeded tokens.
#ifndef IRC_RUNTIME_LANGUAGE_MEASURE_H
#define IRC_RUNTIME_LANGUAGE_MEASURE_H

#include "runtime/measure/measure.h"

typedef struct {
  irc_subject subject; // with no inputs. Its first output, if it has one, gets a phase's logits
  int64_t tokens[IRC_PHASE_COUNT]; // 0 leaves a phase out
  uint64_t seed;
} irc_language_subject;

// Measures one model, or two in alternate rounds, and writes over their caches. Each report has
// phases.
bool irc_measure_phases(const irc_language_subject *subjects, int count, irc_report **reports,
                        irc_diag *diag);

#endif
