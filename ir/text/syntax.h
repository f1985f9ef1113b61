// The rules of IR text that the parser and the printer share.
#ifndef IRC_IR_TEXT_SYNTAX_H
#define IRC_IR_TEXT_SYNTAX_H

#include "ir/op.h"

// Whether this operand is a condition or an index, whose type does not follow the other operands'.
static inline bool irc_is_selector(irc_op op, int position) {
  bool indexes = op == IRC_OP_GATHER || op == IRC_OP_GATHER_ELEMENTS || op == IRC_OP_SCATTER;
  return (op == IRC_OP_WHERE && position == 0) || (indexes && position == 1) ||
         (op == IRC_OP_UPDATE_SLICE && position == 2);
}

// Whether the op's first argument is its type.
static inline bool irc_takes_type(irc_op op) {
  return op == IRC_OP_IOTA || irc_op_is(op, IRC_TRAIT_CONSTANT);
}

#endif
