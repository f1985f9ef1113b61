// Type rules of the ops that run a function.
#include "ir/typing/rules.h"

static const irc_type *output_type(const irc_function *function, int position) {
  return &irc_at(function, function->outputs.items[position].value)->type;
}

static bool check_arguments(irc_typing *t, const irc_function *body, int first) {
  int count = t->instruction->operand_count - first;
  if (count != body->param_count) {
    return irc_rule_fail(t, "'%s' takes %d argument%s, but has %d", body->name, body->param_count,
                         body->param_count == 1 ? "" : "s", count);
  }
  for (int i = 0; i < count; i++) {
    if (!irc_same_type(&irc_at(body, i)->type, irc_rule_operand(t, first + i))) {
      return irc_rule_fail(t, "argument %d of '%s' must be %s, not %s", i + 1, body->name,
                           IRC_TYPE_TEXT(t, &irc_at(body, i)->type),
                           IRC_OPERAND_TEXT(t, first + i));
    }
  }
  return true;
}

static bool check_passing_on(irc_typing *t, const irc_function *body, int first) {
  if (body->outputs.count > body->param_count) {
    return irc_rule_fail(t, "'%s' has more results than arguments to pass them on as", body->name);
  }
  for (int i = 0; i < body->outputs.count; i++) {
    if (!irc_same_type(output_type(body, i), irc_rule_operand(t, first + i))) {
      return irc_rule_fail(t, "result %d of '%s' is %s, so it cannot be passed on as %s", i + 1,
                           body->name, IRC_TYPE_TEXT(t, output_type(body, i)),
                           IRC_OPERAND_TEXT(t, first + i));
    }
  }
  return true;
}

static bool check_one(irc_typing *t, int position, irc_dtype dtype, const char *role) {
  const irc_type *type = irc_rule_operand(t, position);
  return (type->dtype == dtype && irc_type_count(type) == 1 && !irc_type_varies(type)) ||
         irc_rule_fail(t, "the %s must be one %s, not %s", role, irc_dtype_name(dtype),
                       IRC_OPERAND_TEXT(t, position));
}

static bool take_results(irc_typing *t, const irc_function *body) {
  t->instruction->result_count = body->outputs.count;
  *t->result = body->outputs.count ? *output_type(body, 0) : (irc_type){IRC_F32};
  return true;
}

bool irc_rule_call(irc_typing *t) {
  const irc_function *body = irc_body(t->module, t->instruction);
  if (!check_arguments(t, body, 0)) {
    return false;
  }
  if (t->instruction->op != IRC_OP_REPEAT) {
    return take_results(t, body);
  }
  if (irc_get_int(t->instruction, "times") < 0) {
    return irc_rule_fail(t, "'times' must not be negative");
  }
  return check_passing_on(t, body, 0) && take_results(t, body);
}

bool irc_rule_branch(irc_typing *t) {
  const irc_function *taken = irc_nth_body(t->module, t->instruction, 0);
  const irc_function *other = irc_nth_body(t->module, t->instruction, 1);
  if (!check_one(t, 0, IRC_BOOL, "condition") || !check_arguments(t, taken, 1) ||
      !check_arguments(t, other, 1)) {
    return false;
  }
  if (taken->outputs.count != other->outputs.count) {
    return irc_rule_fail(t, "'%s' has %d result%s, but '%s' has %d", taken->name,
                         taken->outputs.count, taken->outputs.count == 1 ? "" : "s", other->name,
                         other->outputs.count);
  }
  for (int i = 0; i < taken->outputs.count; i++) {
    if (!irc_same_type(output_type(taken, i), output_type(other, i))) {
      return irc_rule_fail(t, "result %d is %s in '%s', but %s in '%s'", i + 1,
                           IRC_TYPE_TEXT(t, output_type(taken, i)), taken->name,
                           IRC_TYPE_TEXT(t, output_type(other, i)), other->name);
    }
  }
  return take_results(t, taken);
}

bool irc_rule_loop(irc_typing *t) {
  const irc_function *body = irc_body(t->module, t->instruction);
  bool is_while = t->instruction->op == IRC_OP_WHILE;
  if (!check_one(t, 0, IRC_I64, is_while ? "limit" : "count") ||
      (is_while && !check_one(t, 1, IRC_BOOL, "condition")) || !check_arguments(t, body, 1)) {
    return false;
  }
  if (is_while && body->outputs.count == 0) {
    return irc_rule_fail(t, "'%s' must return the next condition first", body->name);
  }
  return check_passing_on(t, body, 1) && take_results(t, body);
}
