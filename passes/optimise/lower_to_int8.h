// The part of lower_precision that makes a product's factors 8-bit.
#ifndef IRC_PASSES_OPTIMISE_LOWER_TO_INT8_H
#define IRC_PASSES_OPTIMISE_LOWER_TO_INT8_H

#include "passes/support/rewrite.h"

// Changes r->operands of the current `contract` or `conv`. `compact` marks the old function's
// compact weights. Float weights are left as they are, with their activations, unless
// `quantises_weights`. `rounded` remembers the activations from one call to the next.
void irc_lower_to_int8(irc_rewrite *r, const bool *compact, bool quantises_weights,
                       irc_table *rounded);

#endif
