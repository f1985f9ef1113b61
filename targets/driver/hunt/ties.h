// Roundings, where a right target may be a whole step from the interpreter: what they round may lie
// so near a tie that its last bits decide.
#ifndef IRC_TARGETS_DRIVER_HUNT_TIES_H
#define IRC_TARGETS_DRIVER_HUNT_TIES_H

#include "targets/driver/hunt/excerpt.h"

// Gives the role of being checked to the result of each rounding, and returns how many there are.
// Of a quantisation, that is the codes, which a target stores anyway.
int irc_check_roundings(const irc_trace *trace, irc_role *roles);

typedef struct {
  int64_t wrong, ties, rounded; // elements; `ties` are those that differ and are not wrong
} irc_tie_count;

// Compares with the trace's value. Unless `adopted` is NULL, the ties are written there.
irc_tie_count irc_compare_with_ties(const irc_trace *trace, irc_value value, const irc_tensor *got,
                                    void *adopted);

#endif
