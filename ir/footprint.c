// Lower bounds on the memory that a program takes.
#include "ir/footprint.h"

#include <math.h>

irc_value *irc_find_last_uses(const irc_function *function) {
  irc_value *last = IRC_NEW(irc_value, function->instructions.count);
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    last[v] = v;
    for (int i = 0; i < instruction->operand_count; i++) {
      last[instruction->operands[i]] = v;
    }
  }
  for (int i = 0; i < function->outputs.count; i++) {
    last[function->outputs.items[i].value] = function->instructions.count;
  }
  return last;
}

double irc_interpreted_bytes(const irc_function *function) {
  irc_value *last = irc_find_last_uses(function);
  double *freed_after = IRC_NEW(double, function->instructions.count + 1);
  double held = 0;
  double peak = 0;
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    if (instruction->result_count > 0 && !instruction->written_out) {
      double bytes = (double)irc_type_bytes(&instruction->type);
      held += bytes;
      freed_after[last[v]] += bytes;
    }
    peak = fmax(peak, held);
    held -= freed_after[v];
  }
  free(freed_after);
  free(last);
  return peak;
}

double irc_generated_bytes(const irc_function *function) {
  irc_value *last = irc_find_last_uses(function);
  bool *varies = IRC_NEW(bool, function->instructions.count + 1);
  varies[function->instructions.count] = true;
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    varies[v] = v < function->param_count;
    for (int i = 0; i < instruction->operand_count; i++) {
      varies[v] = varies[v] || varies[instruction->operands[i]];
    }
  }
  double bytes = 0;
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    if (instruction->op == IRC_OP_RANDOM && !instruction->written_out && last[v] != v) {
      bool stored = varies[irc_min(last[v], function->instructions.count)];
      bytes += (double)irc_type_bytes(&instruction->type) * (stored ? 2 : 1);
    }
  }
  free(varies);
  free(last);
  return bytes;
}
