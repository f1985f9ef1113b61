// How the axes on the two sides of a reshape correspond.
#include "passes/support/shape.h"

bool irc_next_axis_run(irc_sizes *sizes, const irc_type *from, const irc_type *to,
                       irc_axis_run *run) {
  int f = run->from_end;
  int t = run->to_end;
  while (f < from->rank && from->dims[f] == 1) {
    f++;
  }
  while (t < to->rank && to->dims[t] == 1) {
    t++;
  }
  if (f == from->rank || t == to->rank) {
    return false;
  }
  *run = (irc_axis_run){f, f + 1, t, t + 1};
  for (int64_t left = from->dims[f], right = to->dims[t]; left != right;) {
    // A side that the other divides has enough.
    bool left_is_short = irc_varies(left) || irc_varies(right)
                             ? !irc_size_quotient(sizes, left, right, NULL)
                             : left < right;
    if (run->from_end < from->rank && (left_is_short || run->to_end == to->rank)) {
      left = irc_size_mul(sizes, left, from->dims[run->from_end++]);
    } else if (run->to_end < to->rank) {
      right = irc_size_mul(sizes, right, to->dims[run->to_end++]);
    } else {
      break;
    }
  }
  return true;
}

bool irc_same_count(irc_sizes *sizes, const irc_type *a, const irc_type *b) {
  return irc_size_count(sizes, a) == irc_size_count(sizes, b);
}
