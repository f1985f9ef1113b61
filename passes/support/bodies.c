// What the passes over branches and loops share.
#include "passes/support/bodies.h"

bool irc_has_bodies(const irc_module *module, const irc_function *function) {
  for (irc_value v = 0; v < function->instructions.count; v++) {
    if (irc_owns_bodies(module, irc_at(function, v))) {
      return true;
    }
  }
  return false;
}

irc_builder irc_begin_body(const irc_builder *outer, const char *name, int carried) {
  irc_builder b = {outer->module, irc_function_new(name), outer->diag};
  b.function->is_body = true;
  b.function->carried = carried;
  IRC_PUSH(b.module->functions, b.function);
  return b;
}

irc_value irc_emit_control(irc_builder *b, irc_op op, const irc_value *operands, int operand_count,
                           const int *bodies) {
  if (op == IRC_OP_IF) {
    return irc_emit(b, op, operands, operand_count,
                    IRC_ATTRS(irc_int_attr("then", bodies[0]), irc_int_attr("else", bodies[1])));
  }
  return irc_emit(b, op, operands, operand_count, IRC_ATTRS(irc_int_attr("body", bodies[0])));
}

void irc_rewrite_result(irc_rewrite *r, int result, irc_value value) {
  r->settled = true;
  r->mapped[r->value + result] = value;
  const char *name = irc_at(r->old, r->value + result)->name;
  if (value >= r->first_built && name != NULL) {
    irc_at(r->b.function, value)->name = name;
  }
}
