// Checking an instruction and inferring its type, for the builder and the verifier.
#ifndef IRC_IR_TYPING_TYPING_H
#define IRC_IR_TYPING_TYPING_H

#include "ir/module.h"

// Takes an instruction with its op, its operands in `function`, any attributes and, for a leaf, its
// type. Sets its type and result count, and gives it attributes in normal form, held in `arena`.
bool irc_infer(const irc_module *module, const irc_function *function, irc_instruction *instruction,
               irc_arena *arena, irc_diag *diag);

#endif
