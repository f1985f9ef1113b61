// Updates in place, and values that lie in a state's memory.
//
// The graph is pure, and stays so. Where a value lies is worked out from the fused program by
// irc_find_residences, which alone decides what is safe. The rest arranges a program in its favour.
//
// A body has states of its own kind, one for each output. Their memory is that of the results of
// its branch or loop, and the carried parameters are their old values.
#ifndef IRC_PASSES_LOWER_IN_PLACE_H
#define IRC_PASSES_LOWER_IN_PLACE_H

#include "passes/support/match.h"

// What the value is a reshape of, or the value itself. It stops at a reshape that a run may refuse.
irc_value irc_before_reshapes(const irc_function *function, irc_value value);

// Whether a launch puts the value in memory: a kernel, a delay, or those of a branch or a loop.
bool irc_is_computed(const irc_instruction *instruction);

enum { IRC_NO_STATE = -1 };

// Kernels that update in place form a chain, whose values take turns in one piece of memory. So do
// a carried argument and its result.
typedef struct {
  irc_value first, last; // of the value's chain; both are the value itself if it is in none
  int state;             // the state whose memory the chain lies in, or IRC_NO_STATE
} irc_residence;

// For each value of a fused function. The caller frees the array.
irc_residence *irc_find_residences(const irc_module *module, const irc_function *function);

// Before fusion. A value that is on its way from a state back to that state keeps the state's
// memory, and whoever else needs it gets a copy.
bool irc_reserve_states(irc_module *module, irc_function *function, irc_diag *diag);

#endif
