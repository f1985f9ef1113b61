// A contraction seen as a matrix product, and how it is cut up. matmul_plan.c decides, and matmul.c
// writes the code.
#ifndef IRC_TARGETS_CPU_SCHEDULE_MATMUL_H
#define IRC_TARGETS_CPU_SCHEDULE_MATMUL_H

#include "targets/cpu/schedule/tile.h"

// result[batch, row, column] = sum over the depth of left[batch, row, k] * right[batch, k, column].
// The left operand is read where it lies, a scalar at a time. The right one is packed in panels as
// wide as a tile: at compile time if it is a constant, and otherwise by the task that needs it.
typedef struct {
  int left, right; // nodes; `left` is a load
  irc_dtype dtype;
  irc_axes batch_axes, row_axes;
  int column_axis;
  int64_t batches, rows, columns, depth;
  bool constant_right;

  int lanes, vectors;
  irc_tiling tiling;
  double cycles; // estimated
  int64_t panels;
  irc_partition blocks; // of the depth. Its inner axis is regular in `left`, and never padding

  // A task takes a chunk of the tiles through one panel, or each tile through all the panels.
  int64_t chunks;
  enum { IRC_PANELS_OUTSIDE, IRC_CHUNKS_OUTSIDE, IRC_PANELS_WITHIN } order;
} irc_matmul;

// Returns false if the kernel is better run as rows. May first copy an awkward left operand.
bool irc_plan_matmul(const irc_cpu_context *c, irc_kernel *kernel, irc_matmul *m);

#endif
