// A language model's tokens, and the runs of its entries that put them in its cache.
#ifndef IRC_RUNTIME_LANGUAGE_SEQUENCE_H
#define IRC_RUNTIME_LANGUAGE_SEQUENCE_H

#include "runtime/program/executor.h"

// What an executable's ports say of it. docs/language-models.md describes them.
typedef struct {
  irc_target target;
  int prefill; // the entry's number; main decodes
  int32_t vocabulary, context, chunk;
  bool all_logits; // prefill gives a row for each token
  // How many launches it takes to write the caches; 0 if the entry must run whole.
  int main_writes, prefill_writes;
} irc_language_model;

// False for any other kind of program.
bool irc_language_model_of(const irc_executable *executable, irc_language_model *model);

// One run of an entry, on the tokens from `first` to `end`.
typedef struct {
  int entry;
  int32_t first, end;
  int launches; // the first so many, if its logits are not wanted and need the rest; 0 for all
} irc_language_step;

// The next step, when the cache holds `done` tokens and is to hold `end`. It may start before
// `done`. `all_logits` says that each token's are wanted.
irc_language_step irc_next_step(const irc_language_model *model, int32_t done, int32_t end,
                                bool all_logits);

// The same, by prefill however few the tokens.
irc_language_step irc_prefill_step(const irc_language_model *model, int32_t done, int32_t end);

// Writes a step's `tokens` input, which has room for its entry's.
void irc_step_tokens(const irc_language_model *model, irc_language_step step, const int32_t *tokens,
                     int32_t *padded);

void irc_make_up_tokens(const irc_language_model *model, uint64_t seed, int32_t *tokens,
                        int64_t count);

// These fail with a message for people.
bool irc_check_room(const irc_language_model *model, int64_t count, irc_diag *diag);
bool irc_check_token(const irc_language_model *model, int64_t token, irc_diag *diag);

typedef struct {
  irc_executor *executor;
  irc_language_model model;
  int32_t *tokens; // [context]
  int32_t *padded; // [chunk]
  float *logits;   // the output of the last step that was read
  irc_store store;
} irc_sequence;

// The executor must be using its own memory for every port. Close it whether or not this fails.
bool irc_sequence_open(irc_sequence *sequence, irc_executor *executor, irc_diag *diag);
void irc_sequence_close(irc_sequence *sequence);

// Chooses the step's entry, and writes its inputs.
bool irc_sequence_load(const irc_sequence *sequence, irc_language_step step, irc_diag *diag);
// After that has run: the logits of its last token, which follow any others. NULL on failure.
const float *irc_sequence_read(const irc_sequence *sequence, irc_language_step step,
                               irc_diag *diag);

// Puts the tokens from `done` to `end` in the cache, and gives the last one's logits. `all_logits`
// may be NULL.
const float *irc_sequence_feed(const irc_sequence *sequence, int32_t done, int32_t end,
                               float *all_logits, irc_diag *diag);

#endif
