// Letting a gather read the copy of a table that a product has packed, so that the table itself
// stays out of the executable.
#ifndef IRC_TARGETS_PLAN_PACKED_COPY_H
#define IRC_TARGETS_PLAN_PACKED_COPY_H

#include "targets/plan/pack.h"

// Two expressions of one matrix. Its rows are the packing's batches and columns, and its depth the
// packing's depths.
typedef struct {
  irc_kernel *kernel; // has those two axes
  int original;
  int packed;
  // For building `packed`: the buffer, and where the element is in the packing.
  int buffer;
  irc_index run; // among [batch][panel][outer depth]
  irc_index depth, lane;
} irc_packed_copy;

// Notes that `buffer` is a packing of `node`. The caller sets `packed` at once. Returns NULL unless
// the plan is packing its tied tables.
irc_packed_copy *irc_note_packed_copy(irc_plan *plan, const irc_kernel *kernel, int node,
                                      const irc_packing *packing, int buffer);

// Of a buffer that is [run][count][width], the offset of the element at `place` in the copy's run.
irc_index irc_packed_offset(const irc_packed_copy *copy, irc_index place, int64_t count,
                            int64_t width);

// Makes the kernel read whole rows or columns from packed copies, wherever there are any.
void irc_read_packed_copies(const irc_plan *plan, irc_kernel *kernel);

#endif
