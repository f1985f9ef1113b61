// What the passes over branches and loops share.
#ifndef IRC_PASSES_SUPPORT_BODIES_H
#define IRC_PASSES_SUPPORT_BODIES_H

#include "passes/support/rewrite.h"

// Whether the function has a branch or a loop that `inline` has given bodies of its own.
bool irc_has_bodies(const irc_module *module, const irc_function *function);

// A builder of a new body, which is the last of the module's functions.
irc_builder irc_begin_body(const irc_builder *outer, const char *name, int carried);

// A branch or a loop, on the bodies at these positions. Returns its first result.
irc_value irc_emit_control(irc_builder *b, irc_op op, const irc_value *operands, int operand_count,
                           const int *bodies);

// Gives a result of the current instruction its new value, which takes its name.
void irc_rewrite_result(irc_rewrite *r, int result, irc_value value);

// Whether the current instruction is a `result` of one that has been replaced.
static inline bool irc_follows_replaced(const irc_rewrite *r, irc_value replaced) {
  return r->instruction->op == IRC_OP_RESULT && r->instruction->operands[0] == replaced;
}

#endif
