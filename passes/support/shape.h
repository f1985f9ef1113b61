// How the axes on the two sides of a reshape correspond.
#ifndef IRC_PASSES_SUPPORT_SHAPE_H
#define IRC_PASSES_SUPPORT_SHAPE_H

#include "runtime/tensor/type.h"

// Runs of axes, one in each shape, that hold the same elements and cannot be divided further.
// Neither begins with an axis of extent 1. Zero it to start.
typedef struct {
  int from_begin, from_end;
  int to_begin, to_end;
} irc_axis_run;

// Moves to the next pair of runs. The shapes have equal counts, above 0.
static inline bool irc_next_axis_run(const irc_type *from, const irc_type *to, irc_axis_run *run) {
  int f = run->from_end;
  int t = run->to_end;
  while (f < from->rank && from->dims[f] == 1) {
    f++;
  }
  while (t < to->rank && to->dims[t] == 1) {
    t++;
  }
  if (f == from->rank) {
    return false;
  }
  *run = (irc_axis_run){f, f + 1, t, t + 1};
  for (int64_t left = from->dims[f], right = to->dims[t]; left != right;) {
    if (left < right) {
      left *= from->dims[run->from_end++];
    } else {
      right *= to->dims[run->to_end++];
    }
  }
  return true;
}

#endif
