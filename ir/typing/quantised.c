// Type rules for the ops that turn floats into small integers, and back.
#include "ir/typing/rules.h"

bool irc_rule_unpack(irc_typing *t) {
  int64_t bits = irc_get_int(t->instruction, "bits");
  if (t->result->dtype != IRC_U8 || t->result->rank == 0) {
    return irc_rule_fail(t, "it takes u8 with at least one axis, not %s", IRC_OPERAND_TEXT(t, 0));
  }
  if (bits != 1 && bits != 2 && bits != 4 && bits != 8) {
    return irc_rule_fail(t, "'bits' is %" PRId64 ", but must be 1, 2, 4 or 8", bits);
  }
  int64_t *last = &t->result->dims[t->result->rank - 1];
  *last = irc_size_mul(t->sizes, *last, 8 / bits);
  t->result->dtype = irc_get_int(t->instruction, "signed") ? IRC_I8 : IRC_U8;
  return true;
}

static bool check_block(irc_typing *t, int64_t least) {
  int64_t block = irc_get_int(t->instruction, "block");
  return (block >= least && block <= INT32_MAX) ||
         irc_rule_fail(t, "'block' is %" PRId64 ", but must be from %" PRId64 " to %d", block,
                       least, INT32_MAX);
}

// Every operand after the first has an element for each block, or broadcasts to that.
static bool check_parameters(irc_typing *t) {
  irc_type blocks = *t->result;
  if (blocks.rank == 0) {
    irc_rule_attr(t, "axis")->integer = 0;
  }
  int axis = blocks.rank ? irc_rule_axis(t) : 0;
  if (axis < 0 || !check_block(t, 1)) {
    return false;
  }
  blocks.dims[axis] =
      irc_size_ceil_div(t->sizes, blocks.dims[axis], irc_get_int(t->instruction, "block"));
  for (int i = 1; i < t->instruction->operand_count; i++) {
    irc_type parameter = irc_parameter_shape(irc_rule_operand(t, i), axis, blocks.rank);
    if (parameter.dtype == IRC_BOOL || !irc_broadcasts_to(&parameter, &blocks)) {
      blocks.dtype = irc_rule_operand(t, 1)->dtype;
      return irc_rule_fail(t, "%s does not give a number for each block of %s, as %s would",
                           IRC_OPERAND_TEXT(t, i), IRC_OPERAND_TEXT(t, 0),
                           IRC_TYPE_TEXT(t, &blocks));
    }
  }
  return true;
}

bool irc_rule_dequantize(irc_typing *t) {
  if (!check_parameters(t)) {
    return false;
  }
  t->result->dtype = irc_rule_operand(t, 1)->dtype;
  return t->instruction->operand_count < 4 || irc_rule_operand(t, 3)->dtype == t->result->dtype ||
         irc_rule_fail(t, "the scales, %s, and the offsets, %s, have different element types",
                       IRC_OPERAND_TEXT(t, 1), IRC_OPERAND_TEXT(t, 3));
}

bool irc_rule_quantize(irc_typing *t) {
  if (!check_parameters(t) || !irc_rule_same_dtype(t, 0, 1)) {
    return false;
  }
  t->result->dtype = irc_rule_operand(t, 2)->dtype;
  return irc_is_integer(t->result->dtype) ||
         irc_rule_fail(t, "the zero points give the result its type, so must be integers, not %s",
                       IRC_OPERAND_TEXT(t, 2));
}

bool irc_rule_round_to_int8(irc_typing *t) {
  return irc_rule_axis(t) >= 0 && check_block(t, 0);
}
