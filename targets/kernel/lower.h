// From a `kernel` instruction to kernels: views become indices, and ops become scalar expressions.
#ifndef IRC_TARGETS_KERNEL_LOWER_H
#define IRC_TARGETS_KERNEL_LOWER_H

#include "ir/module.h"
#include "targets/kernel/kernel.h"

typedef IRC_VECTOR(irc_kernel *) irc_kernels;

// Adds the kernels that compute main's instruction `call`, in order: none for an empty result, one
// for each part of a concatenation, two for a scatter, and otherwise one. Buffer i is operand i,
// and the result's comes next. Their bindings and data are left to the caller.
void irc_lower_kernels(const irc_module *module, const irc_instruction *call, irc_kernels *kernels);

#endif
