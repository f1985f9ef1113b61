// Questions that several passes ask of the graph.
#include "passes/support/match.h"

bool irc_is_scheduled(const irc_function *function) {
  for (irc_value v = 0; v < function->instructions.count; v++) {
    if (irc_at(function, v)->op == IRC_OP_KERNEL || irc_at(function, v)->has_layout) {
      return true;
    }
  }
  return false;
}

bool irc_is_plain_view(irc_op op) {
  return irc_op_is(op, IRC_TRAIT_VIEW) && op != IRC_OP_PAD;
}

irc_value irc_view_source(const irc_function *function, irc_value value) {
  for (int i = 0; i < IRC_LONGEST_VIEW_CHAIN && irc_is_plain_view(irc_at(function, value)->op);
       i++) {
    value = irc_at(function, value)->operands[0];
  }
  return value;
}

bool irc_is_private_constant(const irc_function *function, irc_value value, const int *uses) {
  irc_value source = irc_view_source(function, value);
  while (value != source && uses[value] == 1) {
    value = irc_at(function, value)->operands[0];
  }
  return uses[value] == 1 && irc_op_is(irc_at(function, value)->op, IRC_TRAIT_CONSTANT);
}

bool irc_uniform_number(const irc_function *function, irc_value value, double *number) {
  const irc_instruction *source = irc_at(function, irc_view_source(function, value));
  irc_scalar scalar;
  if (!irc_constant_uniform(source, &scalar)) {
    return false;
  }
  *number = irc_scalar_to_double(source->type.dtype, scalar);
  return true;
}

bool irc_is_pure(const irc_instruction *instruction) {
  irc_op op = instruction->op;
  return !irc_op_is(op, IRC_TRAIT_INTERNAL | IRC_TRAIT_OPAQUE | IRC_TRAIT_EFFECT) &&
         irc_body_count(instruction) == 0 && instruction->result_count == 1;
}

int irc_label_position(irc_ints labels, int64_t label) {
  for (int i = 0; i < labels.count; i++) {
    if (labels.items[i] == label) {
      return i;
    }
  }
  return -1;
}

int irc_varying_axis(const irc_type *operand, int rank) {
  int axis = rank;
  for (int d = 0; d < operand->rank; d++) {
    if (operand->dims[d] != 1) {
      axis = axis == rank ? d + rank - operand->rank : -1;
    }
  }
  return axis;
}

irc_value irc_reemit(irc_builder *b, const irc_instruction *instruction,
                     const irc_value *operands) {
  return irc_emit(b, instruction->op, operands, instruction->operand_count, instruction->attrs,
                  instruction->attr_count);
}

bool irc_is_dequantized(const irc_function *function, irc_value value) {
  return irc_at(function, irc_view_source(function, value))->op == IRC_OP_DEQUANTIZE;
}

bool *irc_find_compact_weights(const irc_function *function) {
  bool *compact = IRC_NEW(bool, function->instructions.count);
  bool *constant = IRC_NEW(bool, function->instructions.count);
  for (irc_value v = function->param_count; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    irc_op op = instruction->op;
    bool decodes = irc_op_is(op, IRC_TRAIT_DECODES);
    constant[v] = op == IRC_OP_GATHER || op == IRC_OP_IOTA ||
                  irc_op_is(op, IRC_TRAIT_CONSTANT | IRC_TRAIT_DECODES | IRC_TRAIT_VIEW |
                                    IRC_TRAIT_POINTWISE);
    for (int i = 0; i < instruction->operand_count; i++) {
      constant[v] &= constant[instruction->operands[i]];
      decodes |= compact[instruction->operands[i]];
    }
    compact[v] = constant[v] && decodes;
  }
  free(constant);
  return compact;
}

bool irc_same_labels(const irc_instruction *a, const irc_instruction *b) {
  static const char *const names[] = {"lhs", "rhs", "result"};
  bool same = true;
  for (int i = 0; i < IRC_COUNT(names); i++) {
    irc_ints first = irc_get_ints(a, names[i]);
    irc_ints second = irc_get_ints(b, names[i]);
    same &= first.count == second.count;
    for (int d = 0; same && d < first.count; d++) {
      same = first.items[d] == second.items[d];
    }
  }
  return same;
}

bool irc_is_fixed_slice(const irc_function *function, const irc_instruction *slice) {
  bool fixed = slice->op == IRC_OP_SLICE;
  for (int d = 0; fixed && d < slice->type.rank; d++) {
    int64_t start = irc_get_ints(slice, "starts").items[d];
    int64_t extent = slice->type.dims[d];
    bool whole = start == 0 && extent == irc_operand(function, slice, 0)->type.dims[d];
    fixed = start >= 0 && !irc_varies(start) && (whole || !irc_varies(extent));
  }
  return fixed;
}
