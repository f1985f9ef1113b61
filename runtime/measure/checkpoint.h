// Keeping the states that an entry writes, so that every run can start from the same ones.
//
// Equal runs change the same bytes, so only those are put back between runs. That costs what the
// run wrote, not what the states hold, and leaves the caches much as the run left them.
#ifndef IRC_RUNTIME_MEASURE_CHECKPOINT_H
#define IRC_RUNTIME_MEASURE_CHECKPOINT_H

#include "runtime/program/executor.h"

typedef struct {
  irc_executor *executor;
  IRC_VECTOR(irc_state_part) saved; // none if the entry writes no state
  IRC_VECTOR(irc_state_part) changed;
  size_t changed_bytes;
  char *scratch;
  irc_store store;
} irc_checkpoint;

// Free it whether or not this fails.
bool irc_checkpoint_take(irc_checkpoint *checkpoint, irc_executor *executor, irc_diag *diag);
void irc_checkpoint_free(irc_checkpoint *checkpoint);

// Finds all that has changed, and puts it back.
bool irc_checkpoint_restore(irc_checkpoint *checkpoint, irc_diag *diag);

// Puts back what the last irc_checkpoint_restore did, without looking.
bool irc_checkpoint_undo_run(const irc_checkpoint *checkpoint, irc_diag *diag);

#endif
