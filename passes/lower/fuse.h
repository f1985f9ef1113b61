// Fusion, in two steps: decide which values are stored, then make a kernel for each.
#ifndef IRC_PASSES_LOWER_FUSE_H
#define IRC_PASSES_LOWER_FUSE_H

#include "passes/pass.h"

// For each value, whether it is in memory. The others are computed inside the kernels that use
// them. The caller frees the array.
//
// A kernel is its stored value and all that this needs, back to other stored values. It has one of:
//   - a contraction, from which only pointwise ops and reshapes lead to the result. Products of few
//     rows may be two, and may have reductions before them: see passes/lower/few_rows.h;
//   - reductions that all divide the same number of elements into the same rows. The result has an
//     element for each row or for each element, and a reduction is only read by its own row;
//   - a concatenation or a sequential op, as its result;
//   - none of these.
// An `update_slice` is always a kernel's result, and what leads to its update is like a kernel of
// its own, with a contraction or reductions.
bool *irc_choose_stored(irc_sizes *sizes, const irc_function *function,
                        const irc_pass_facts *facts);

// Whether the function has been through `fuse`.
bool irc_is_fused(const irc_function *function);

#endif
