// How the axes on the two sides of a reshape correspond.
#ifndef IRC_PASSES_SUPPORT_SHAPE_H
#define IRC_PASSES_SUPPORT_SHAPE_H

#include "ir/size.h"

// Runs of axes, one in each shape, that hold the same elements and cannot be divided further.
// Neither begins with an axis of extent 1. Zero it to start.
typedef struct {
  int from_begin, from_end;
  int to_begin, to_end;
} irc_axis_run;

// Moves to the next pair of runs. The shapes have equal counts, above 0. Where that is known only
// at run time, the last pair has all the axes that are left.
bool irc_next_axis_run(irc_sizes *sizes, const irc_type *from, const irc_type *to,
                       irc_axis_run *run);

// Whether two types are known to have as many elements.
bool irc_same_count(irc_sizes *sizes, const irc_type *a, const irc_type *b);

#endif
