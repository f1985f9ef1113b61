// Rearranging constant operands at compile time, into the order in which a kernel reads them.
#ifndef IRC_TARGETS_PLAN_PACK_H
#define IRC_TARGETS_PLAN_PACK_H

#include "targets/plan/plan.h"

// The packed order is [batch][panel][outer depth][inner depth][width]. The column axis is cut into
// panels of `width`, and the last is filled up with zeros.
typedef struct {
  irc_axes batch, outer_depth;
  int64_t inner_depth; // an axis, or -1
  int64_t column;      // an axis
  int64_t width;
  bool in_pairs; // of 16-bit elements: a column's depths go two together
} irc_packing;

// Whether the node reads a constant at regular strides, through nothing but casts.
bool irc_is_packable(const irc_kernel *kernel, int node);

// The node's value at an offset into the constant that it reads.
irc_scalar irc_packable_value(const irc_kernel *kernel, int node, int64_t offset);

// Adds to a derived constant's recipe the types that the node's elements pass through.
void irc_describe_casts(const irc_kernel *kernel, int node, irc_text *recipe);

// Adds to a derived constant's recipe what the node computes, and in what order it is packed. The
// kernel's other axes and buffers play no part, so products of any number of rows share a weight.
void irc_describe_packing(const irc_kernel *kernel, int node, const irc_packing *packing,
                          irc_text *recipe);

// How many threads should share so many elements, which come in so many pieces. Each is to take one
// run of the pieces, so that no two clear the same huge page.
int irc_packing_jobs(int64_t elements, int64_t pieces);

// Returns a buffer of the node's type, or -1 on failure.
int irc_pack(irc_plan *plan, irc_kernel *kernel, int node, const irc_packing *packing);

#endif
