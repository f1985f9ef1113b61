// The optional operands of `attention`, which their types tell apart.
#ifndef IRC_IR_ATTENTION_H
#define IRC_IR_ATTENTION_H

#include "ir/module.h"

// The offset's place among the operands, or 0 if there is none.
static inline int irc_attention_offset(const irc_function *function,
                                       const irc_instruction *attention) {
  int last = attention->operand_count - 1;
  irc_dtype dtype = irc_operand(function, attention, last)->type.dtype;
  return last > 2 && (dtype == IRC_I32 || dtype == IRC_I64) ? last : 0;
}

// Likewise for the mask.
static inline int irc_attention_mask(const irc_function *function,
                                     const irc_instruction *attention) {
  return attention->operand_count > 3 && irc_attention_offset(function, attention) != 3 ? 3 : 0;
}

#endif
