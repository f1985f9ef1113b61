// A contraction's factor seen as integer codes and the parameters that make numbers of them. Both
// targets' schedulers start from this description.
#ifndef IRC_TARGETS_KERNEL_FACTOR_H
#define IRC_TARGETS_KERNEL_FACTOR_H

#include "targets/kernel/kernel.h"

// Inclusive.
typedef struct {
  int64_t low, high;
} irc_bounds;

// The factor is (codes - zero) * scale + offset where `inside` holds, and 0 elsewhere. Any of these
// nodes but `codes` may be IRC_NO_NODE. `codes` and `zero` have their own types, and the others the
// sum's. A rounding of the result to 16 bits is left out.
typedef struct {
  int codes, zero, scale, offset, inside;
  irc_bounds bounds; // of the codes: at most 256 values
} irc_factor;

// Returns false if the node has another form.
bool irc_factor_of(const irc_kernel *kernel, int node, irc_factor *factor);

// Whether the node is a load whose index is one computed position, plus a constant.
bool irc_is_table_lookup(const irc_kernel *kernel, int node);

// What an integer node can hold. Bounds past 32 bits are cut off there.
irc_bounds irc_node_bounds(const irc_kernel *kernel, int node);

// The largest magnitude of codes - zero, or INT32_MAX if the zero may have a fraction.
int64_t irc_factor_reach(const irc_kernel *kernel, const irc_factor *factor);

// Whether all that the node reads is known while compiling. The buffers must have their data.
bool irc_node_is_constant(const irc_kernel *kernel, int node);

// Whether the node has one value everywhere that is known while compiling, and that value.
// IRC_NO_NODE counts as 0.
bool irc_node_is_uniform(const irc_kernel *kernel, int node, double *value);

// The node keeps its value along the axis from one multiple of this to the next. It is 0 if the
// node does not depend on the axis, or is IRC_NO_NODE.
int64_t irc_node_block(const irc_kernel *kernel, int node, int axis);

static inline irc_axes irc_node_axes(const irc_kernel *kernel, int node) {
  return node == IRC_NO_NODE ? 0 : irc_kernel_node(kernel, node)->axes;
}

#endif
