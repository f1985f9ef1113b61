// Type rules for leaves, ops that keep or broadcast their operands' shape, and calls.
#include "ir/typing/rules.h"

#include <math.h>
#include <string.h>

static bool check_amount(irc_typing *t, const char *name) {
  double amount = irc_get_float(t->instruction, name);
  return (amount >= 0 && isfinite(amount)) ||
         irc_rule_fail(t, "'%s' must be finite and not negative", name);
}

bool irc_rule_leaf(irc_typing *t) {
  if (irc_op_is(t->instruction->op, IRC_TRAIT_CONSTANT) && irc_type_varies(t->result)) {
    return irc_rule_fail(t, "a constant's shape cannot vary, as %s does; slice or broadcast one",
                         IRC_TYPE_TEXT(t, t->result));
  }
  return t->instruction->op != IRC_OP_RANDOM || check_amount(t, "scale");
}

bool irc_rule_iota(irc_typing *t) {
  return irc_rule_axis(t) >= 0;
}

bool irc_rule_size(irc_typing *t) {
  *t->result = (irc_type){IRC_I64};
  return irc_size_is_valid(t->sizes, irc_get_int(t->instruction, "of")) ||
         irc_rule_fail(t, "'of' is past the limit of 2^40");
}

bool irc_rule_set_dim(irc_typing *t) {
  int64_t dim = irc_get_int(t->instruction, "dim");
  if (!irc_size_is_dim(t->sizes, dim)) {
    return irc_rule_fail(t, "'dim' must name a dimension that has a range, but is %s",
                         IRC_SIZE_TEXT(t, dim));
  }
  return (t->result->dtype == IRC_I64 && irc_type_count(t->result) == 1) ||
         irc_rule_fail(t, "the value must be one i64, not %s", IRC_OPERAND_TEXT(t, 0));
}

static bool broadcast_operands(irc_typing *t) {
  for (int i = 1; i < t->instruction->operand_count; i++) {
    if (!irc_broadcast_shape(t->result, irc_rule_operand(t, i))) {
      return irc_rule_fail(t, "the shapes of %s and %s do not broadcast",
                           IRC_TYPE_TEXT(t, t->result), IRC_OPERAND_TEXT(t, i));
    }
  }
  return true;
}

bool irc_rule_pointwise(irc_typing *t) {
  return irc_rule_same_dtype(t, 0, 2) && broadcast_operands(t);
}

bool irc_rule_predicate(irc_typing *t) {
  bool ok = irc_rule_pointwise(t);
  t->result->dtype = IRC_BOOL;
  return ok;
}

bool irc_rule_cast(irc_typing *t) {
  irc_dtype to = (irc_dtype)irc_get_int(t->instruction, "to");
  if (t->instruction->op == IRC_OP_BITCAST &&
      (to == IRC_BOOL || irc_dtype_size(to) != irc_dtype_size(t->result->dtype))) {
    return irc_rule_fail(t, "%s is not a number type of the same size as %s", irc_dtype_name(to),
                         irc_dtype_name(t->result->dtype));
  }
  t->result->dtype = to;
  return true;
}

bool irc_rule_where(irc_typing *t) {
  if (t->result->dtype != IRC_BOOL) {
    return irc_rule_fail(t, "the condition must be bool, not %s", IRC_OPERAND_TEXT(t, 0));
  }
  bool ok = irc_rule_same_dtype(t, 1, 2) && broadcast_operands(t);
  t->result->dtype = irc_rule_operand(t, 1)->dtype;
  return ok;
}

static bool check_delay(irc_typing *t) {
  int64_t tasks = irc_get_int(t->instruction, "tasks");
  if (tasks < 1 || tasks > IRC_MAX_DELAY_TASKS) {
    return irc_rule_fail(t, "'tasks' must be from 1 to %d", IRC_MAX_DELAY_TASKS);
  }
  int64_t limit = IRC_MAX_DELAY_US / tasks;
  return check_amount(t, "us") && (irc_get_float(t->instruction, "us") <= (double)limit ||
                                   irc_rule_fail(t, "'us' is past the limit of %" PRId64, limit));
}

bool irc_rule_same(irc_typing *t) {
  if (t->instruction->op == IRC_OP_DELAY) {
    return check_delay(t);
  }
  if (t->instruction->op == IRC_OP_GELU) {
    const char *form = irc_get_string(t->instruction, "approximate");
    return strcmp(form, "none") == 0 || strcmp(form, "tanh") == 0 ||
           irc_rule_fail(t, "'approximate' is none or tanh, not '%s'", form);
  }
  return true;
}

bool irc_rule_draw(irc_typing *t) {
  return irc_same_type(irc_rule_operand(t, 1), &(irc_type){IRC_U64}) ||
         irc_rule_fail(t, "the key must be u64[], not %s", IRC_OPERAND_TEXT(t, 1));
}

bool irc_rule_expect(irc_typing *t) {
  if (!irc_same_shape(t->result, irc_rule_operand(t, 1))) {
    return irc_rule_fail(t, "%s and %s have different shapes", IRC_OPERAND_TEXT(t, 0),
                         IRC_OPERAND_TEXT(t, 1));
  }
  return check_amount(t, "atol") && check_amount(t, "rtol");
}

bool irc_rule_assume(irc_typing *t) {
  if (irc_operand(t->function, t->instruction, 0)->op != IRC_OP_PARAM ||
      !irc_op_is(irc_operand(t->function, t->instruction, 1)->op, IRC_TRAIT_CONSTANT)) {
    return irc_rule_fail(t, "the operands must be an input and a constant");
  }
  return irc_same_type(t->result, irc_rule_operand(t, 1)) ||
         irc_rule_fail(t, "%s and %s are different types", IRC_OPERAND_TEXT(t, 0),
                       IRC_OPERAND_TEXT(t, 1));
}

bool irc_rule_state(irc_typing *t) {
  int64_t position = irc_get_int(t->instruction, "state");
  if (position < 0 || position >= t->module->states.count) {
    return irc_rule_fail(t, "the program has no such state");
  }
  const irc_state *state = &t->module->states.items[position];
  *t->result = state->type;
  if (t->instruction->op == IRC_OP_STATE) {
    return true;
  }
  const irc_type *stored = irc_rule_operand(t, 0);
  bool same_elements = stored->dtype == state->type.dtype && !irc_type_varies(stored) &&
                       irc_type_count(stored) == irc_type_count(&state->type);
  return (t->module->lowered ? same_elements : irc_same_type(t->result, stored)) ||
         irc_rule_fail(t, "the state '%%%s' is %s, not %s", state->name,
                       IRC_TYPE_TEXT(t, t->result), IRC_OPERAND_TEXT(t, 0));
}

bool irc_rule_norm(irc_typing *t) {
  for (int i = 1; i < t->instruction->operand_count; i++) {
    if (!irc_broadcasts_to(irc_rule_operand(t, i), t->result)) {
      return irc_rule_fail(t, "the %s, %s, does not broadcast to %s", i == 1 ? "scale" : "bias",
                           IRC_OPERAND_TEXT(t, i), IRC_OPERAND_TEXT(t, 0));
    }
  }
  return irc_rule_same_dtype(t, 0, 2) && irc_rule_axis(t) >= 0 && check_amount(t, "epsilon");
}

bool irc_rule_batch_norm(irc_typing *t) {
  static const char *const roles[] = {"input", "scale", "bias", "mean", "variance"};
  if (t->result->rank < 2) {
    return irc_rule_fail(t, "%s needs a batch axis and a channel axis", IRC_OPERAND_TEXT(t, 0));
  }
  irc_type channels = {t->result->dtype, 1, {t->result->dims[1]}};
  for (int i = 1; i < IRC_COUNT(roles); i++) {
    if (!irc_same_type(irc_rule_operand(t, i), &channels)) {
      return irc_rule_fail(t, "the %s must be %s, not %s", roles[i], IRC_TYPE_TEXT(t, &channels),
                           IRC_OPERAND_TEXT(t, i));
    }
  }
  return check_amount(t, "epsilon");
}
