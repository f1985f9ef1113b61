// What a layout means for memory.
#ifndef IRC_PASSES_LOWER_LAYOUT_H
#define IRC_PASSES_LOWER_LAYOUT_H

#include "ir/module.h"

// The distance in elements between neighbours along each axis of the value's buffer.
void irc_layout_strides(const irc_instruction *instruction, int64_t *strides);

// Those are at the bounds. These are the strides of a run, as sizes.
void irc_layout_steps(irc_sizes *sizes, const irc_instruction *instruction, int64_t *steps);

#endif
