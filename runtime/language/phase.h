// A phase of a language model as an executor, so that it is measured as any program is.
//
// One run of prefill is every step of a prompt. One run of decode is one token. Either includes
// writing the inputs and reading the last logits.
#ifndef IRC_RUNTIME_LANGUAGE_PHASE_H
#define IRC_RUNTIME_LANGUAGE_PHASE_H

#include "runtime/language/sequence.h"

typedef struct {
  irc_executor base;
  // A view of the model with one entry, which has the launches of prefill and then those of main,
  // if a run uses them. It has no states: a run writes the same values each time.
  irc_executable executable;
  irc_entry entry;
  irc_port tokens, logits;

  const irc_sequence *sequence;
  IRC_VECTOR(irc_language_step) steps;
  IRC_VECTOR(int64_t) counts; // how often each launch runs in one run of the phase
  int prefill_launches;
  int32_t start, length; // of the positions that decode visits
  uint32_t rounds;
  const float *last; // logits
} irc_phase_executor;

// The phase of the tokens from `start` to `end`. Decode needs all of them in the cache already. It
// must not move, and goes with `destroy`.
void irc_phase_open(irc_phase_executor *phase, const irc_sequence *sequence, bool decodes,
                    int32_t start, int32_t end);

// Moves decode to another position. However many rounds there are, they cover the range evenly.
void irc_phase_next_round(irc_executor *executor);

#endif
