// The host's walk over an entry's branches and loops, which is the same for every target.
#ifndef IRC_RUNTIME_PROGRAM_WALK_H
#define IRC_RUNTIME_PROGRAM_WALK_H

#include "runtime/program/executor.h"

// The way that one run took. A run that computes nothing has nothing to decide by, so it takes this
// way too, and still waits for and reads all that the real one did.
struct irc_path {
  bool is_recording;           // the next run that computes is to fill in the rest
  IRC_VECTOR(int64_t) choices; // of each branch, whether it was taken; of each loop, its rounds
  int64_t *counts;             // how often each launch ran
  int64_t decisions;           // the values that the host read
};

// Sets the path up to be recorded.
void irc_path_begin(irc_path *path, const irc_entry *entry);
void irc_path_free(irc_path *path);

typedef struct {
  void *context;
  // Starts a range of launches, this many times over. A timed range gives its groups' sums.
  bool (*launch)(void *context, const irc_run *range, int64_t rounds, irc_diag *diag);
  // Waits for all that has been started, and reads a condition or a count.
  bool (*read)(void *context, const irc_binding *binding, void *data, irc_diag *diag);
  // `rounds` is a power of two, and is 1 unless the rounds together have no more launches than
  // this.
  int most_launches;
} irc_walker;

// Makes a whole run of the executor's entry, which has steps. No group of its probes may reach
// from one step into another. With no path to follow, a run that computes nothing goes through each
// step once.
bool irc_walk(irc_executor *executor, const irc_run *run, const irc_walker *walker, irc_diag *diag);

// Makes a whole run of any entry by calling `run_one` for each launch in its turn.
typedef bool irc_launch_runner(void *context, int launch, irc_diag *diag);
bool irc_walk_singly(irc_executor *executor, irc_launch_runner *run_one, void *context,
                     irc_diag *diag);

// Whether an entry's steps, which may have come from a file, are a tree over its launches.
bool irc_steps_are_sound(const irc_entry *entry);

// Whether this is a whole run of an entry with steps.
static inline bool irc_is_walked(const irc_executor *executor, const irc_run *run) {
  return executor->entry->steps.count > 0 && run->first == 0 && run->end == 0;
}

#endif
