// The parts of the pass `simplify`.
#ifndef IRC_PASSES_OPTIMISE_SIMPLIFY_H
#define IRC_PASSES_OPTIMISE_SIMPLIFY_H

#include "passes/support/match.h"

// A rule sees one instruction, whose operands are already simplified and in the new function.
typedef struct {
  irc_builder *b;
  const irc_instruction *instruction;
  const irc_value *operands;
  irc_origin absorbed; // of the instructions that the rule looked through
} irc_simplifier;

static inline const irc_instruction *irc_definition(const irc_simplifier *s, irc_value value) {
  return irc_at(s->b->function, value);
}

// The first operand of the value's instruction, whose work the replacement takes over.
irc_value irc_look_through(irc_simplifier *s, irc_value value);

// Each returns an equal value of the same type, or IRC_NO_VALUE to keep the instruction.
irc_value irc_simplify_pointwise(irc_simplifier *s);
irc_value irc_simplify_view(irc_simplifier *s);
irc_value irc_simplify_gather(irc_simplifier *s);

#endif
