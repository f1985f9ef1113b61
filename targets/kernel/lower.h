// From a `kernel` instruction to kernels: views become indices, and ops become scalar expressions.
#ifndef IRC_TARGETS_KERNEL_LOWER_H
#define IRC_TARGETS_KERNEL_LOWER_H

#include "passes/lower/parts.h"
#include "targets/kernel/kernel.h"

typedef IRC_VECTOR(irc_kernel *) irc_kernels;

// Adds the kernels that compute the entry's `kernel` instruction, in order: none for an empty
// result, one for each part of a concatenation that is not there already, and otherwise one. An
// update that is not `in_place` starts with one more, which writes its destination. Buffer i is
// operand i, and the result's comes next. Their bindings and data are left to the caller.
void irc_lower_kernels(const irc_module *module, const irc_function *entry, const irc_site *sites,
                       irc_value value, bool in_place, irc_kernels *kernels);

#endif
