// A contraction seen as a matrix product, and how it is cut up. matmul_plan.c decides, and matmul.c
// writes the code.
#ifndef IRC_TARGETS_CPU_SCHEDULE_PRODUCT_MATMUL_H
#define IRC_TARGETS_CPU_SCHEDULE_PRODUCT_MATMUL_H

#include "targets/cpu/schedule/tile.h"
#include "targets/plan/compact.h"

// result[batch, row, column] = sum over the depth of left[batch, row, k] * right[batch, k, column].
// The left operand is read where it lies, a scalar at a time. The right one is packed in panels as
// wide as a tile: at compile time if it is a constant, and otherwise by the task that needs it.
// A constant's panels do not depend on the number of rows, so products of any number share them.
typedef struct {
  int left, right; // nodes; `left` is a load
  irc_dtype dtype;
  irc_axes batch_axes, row_axes;
  int column_axis;
  int64_t batches, rows, columns, depth; // at the bounds
  bool constant_right;
  int stored_right; // of a constant that is not quantised: the node that is packed
  bool expands;     // each task decodes compact weights into scratch memory, for its tiles to share
  bool is_warm; // a loop keeps the weights in the caches, where prefetching only takes bandwidth
  irc_step step;

  // When the right operand is a quantised constant. matmul_quantised.c fills these in.
  bool is_quantised;
  irc_compact weights;
  bool is_integer; // codes are multiplied, and `left` is the left factor's
  int padding;     // then, the node that stands for it where its guard fails
  // The inner depth over which a weight is its stored code times the node `scale`, plus `bias`,
  // which may be IRC_NO_NODE. With 0, integers are summed over the whole depth, and `sum` is the
  // kernel's accumulator in terms of that `raw_sum`.
  int64_t block;
  bool scales_sums; // stored codes are summed through a block, and only then scaled
  int scale, bias, raw_sum, sum;
  int64_t shift; // in place of a bias: what every stored integer code lacks
  // A buffer about the left operand, less any zero point. With `scales_sums`, each block of each
  // row has two words: its f32 scale, and its f32 sum or else the i32 of that times `shift`.
  // Otherwise each row has the i32 sum.
  int left_sums;
  int64_t left_batches; // in it: 1 if all batches have the same left factor

  int lanes, vectors;
  irc_tiling tiling;
  double cycles; // estimated
  int64_t panels;
  irc_partition blocks; // of the depth. Its inner axis is regular in `left`, and never padding

  // A task takes a chunk of the tiles through a span of panels, or each tile through all of them.
  int64_t chunks, span;
  enum { IRC_PANELS_OUTSIDE, IRC_CHUNKS_OUTSIDE, IRC_PANELS_WITHIN } order;
  int64_t chunk_tiles; // the most in a chunk
  int64_t usual_tiles; // and the fewest, in a usual run

  // What the code goes by, as sizes.
  struct {
    int64_t batches, rows, panels, chunks, span;
    int64_t by_rows; // 1 unless the panels are outside
  } run;
} irc_matmul;

static inline int64_t irc_matmul_width(const irc_matmul *m) {
  return (int64_t)m->vectors * m->lanes;
}

// Whether the tiles are those of panel.h, and not ones of decoded floats.
static inline bool irc_multiplies_codes(const irc_matmul *m) {
  return m->is_quantised && (m->is_integer || !m->expands);
}

static inline int64_t irc_blocks_in_tap(const irc_matmul *m) {
  return irc_ceil_div(m->blocks.columns, m->block);
}

// Returns false if the kernel is better run as rows. May first copy an awkward left operand.
bool irc_plan_matmul(const irc_cpu_context *c, irc_kernel *kernel, irc_matmul *m);

// The part of that for quantised weights, which it packs. Returns false after an error.
bool irc_plan_quantised(const irc_cpu_context *c, irc_kernel *kernel, irc_matmul *m);

// matmul_tasks.c: the width, up to `vectors`, whose panels go most evenly among the threads.
int irc_shareable_vectors(const irc_cpu_context *c, const irc_matmul *m, int vectors);
// Sets the order, the chunks and the span, and fits the tiling and the blocks to them.
void irc_plan_matmul_tasks(const irc_cpu_context *c, const irc_kernel *kernel, irc_matmul *m);

// The reduced axis for the innermost loop over a load, or -1 if none will do.
int irc_inner_axis(const irc_kernel *kernel, const irc_node *load);

// These make m->left a load, of a temporary that a launch fills. Copying takes any node. Converting
// takes casts of a load, and converts its whole buffer, which is far less than a convolution reads.
// A step may read past the end of either.
void irc_copy_left(const irc_cpu_context *c, irc_kernel *kernel, irc_matmul *m);
void irc_convert_left(const irc_cpu_context *c, irc_kernel *kernel, irc_matmul *m);

// Does whichever of those is needed, and returns the inner axis.
int irc_prepare_left(const irc_cpu_context *c, irc_kernel *kernel, irc_matmul *m);

#endif
