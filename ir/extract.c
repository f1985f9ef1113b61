// Copying a part of one function into another.
#include "ir/extract.h"

irc_value *irc_new_value_map(const irc_function *function) {
  irc_value *map = IRC_NEW(irc_value, function->instructions.count);
  for (irc_value v = 0; v < function->instructions.count; v++) {
    map[v] = IRC_NO_VALUE;
  }
  return map;
}

void irc_want_operands(const irc_function *from, const irc_value *map, bool *wanted) {
  for (irc_value v = from->instructions.count - 1; v >= 0; v--) {
    if (!wanted[v] || map[v] != IRC_NO_VALUE) {
      continue;
    }
    const irc_instruction *instruction = irc_at(from, v);
    for (int i = 0; i < instruction->operand_count; i++) {
      wanted[instruction->operands[i]] = true;
    }
    for (int i = 1; i < instruction->result_count; i++) {
      wanted[v + i] = true;
    }
  }
}

void irc_extract(irc_builder *b, const irc_function *from, irc_value *map, bool *wanted) {
  irc_want_operands(from, map, wanted);
  IRC_VECTOR(irc_value) operands = {0};
  for (irc_value v = 0; v < from->instructions.count; v++) {
    if (!wanted[v] || map[v] != IRC_NO_VALUE) {
      continue;
    }
    const irc_instruction *instruction = irc_at(from, v);
    operands.count = 0;
    for (int i = 0; i < instruction->operand_count; i++) {
      IRC_PUSH(operands, map[instruction->operands[i]]);
    }
    map[v] = irc_clone(b, instruction, operands.items);
  }
  free(operands.items);
}
