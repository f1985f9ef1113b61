// inline: replaces each `call` and `repeat` by copies of its body.
#include "ir/calls.h"
#include "ir/origin.h"
#include "passes/optimise/dce.h"
#include "passes/pass.h"
#include "passes/support/rewrite.h"

#include <string.h>

typedef struct {
  irc_builder *b;
  irc_value **values; // for each function: the new value of each of its own, in the latest copy
} inliner;

static bool is_call(const irc_instruction *instruction) {
  return instruction->op == IRC_OP_CALL || instruction->op == IRC_OP_REPEAT;
}

static int64_t times_of(const irc_instruction *call) {
  return call->op == IRC_OP_REPEAT ? irc_get_int(call, "times") : 1;
}

static void inline_call(inliner *in, const irc_instruction *call, irc_value *arguments,
                        irc_value *results);

// Sets values[v], and those of any further results.
static void copy_instruction(inliner *in, const irc_function *body, irc_value v,
                             irc_value *values) {
  const irc_instruction *instruction = irc_at(body, v);
  irc_value *operands = IRC_NEW(irc_value, instruction->operand_count);
  for (int i = 0; i < instruction->operand_count; i++) {
    operands[i] = values[instruction->operands[i]];
  }
  if (is_call(instruction)) {
    inline_call(in, instruction, operands, &values[v]);
  } else {
    irc_instruction copy = *instruction;
    copy.origin = irc_origin_fork(in->b->module, instruction->origin);
    values[v] = irc_clone(in->b, &copy, operands);
  }
  free(operands);
}

// Returns the new value of each of the body's. All copies share the body's constants.
static const irc_value *copy_body(inliner *in, int64_t index, const irc_value *arguments) {
  const irc_function *body = in->b->module->functions.items[index];
  bool first_copy = in->values[index] == NULL;
  if (first_copy) {
    in->values[index] = IRC_NEW(irc_value, body->instructions.count);
  }
  irc_value *values = in->values[index];
  memcpy(values, arguments, (size_t)body->param_count * sizeof *values);
  for (irc_value v = body->param_count; v < body->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(body, v);
    bool is_set = instruction->op == IRC_OP_RESULT
                      ? is_call(irc_operand(body, instruction, 0))
                      : !first_copy && irc_op_is(instruction->op, IRC_TRAIT_CONSTANT);
    if (!is_set) {
      copy_instruction(in, body, v, values);
    }
  }
  return values;
}

// A repeat overwrites its first arguments.
static void inline_call(inliner *in, const irc_instruction *call, irc_value *arguments,
                        irc_value *results) {
  int64_t index = irc_get_int(call, "body");
  const irc_function *body = in->b->module->functions.items[index];
  irc_value *destination = call->op == IRC_OP_REPEAT ? arguments : results;
  for (int64_t left = times_of(call); left > 0 && !irc_failed(in->b->diag); left--) {
    const irc_value *values = copy_body(in, index, arguments);
    for (int i = 0; i < body->outputs.count; i++) {
      destination[i] = values[body->outputs.items[i].value];
    }
  }
  memmove(results, destination, (size_t)body->outputs.count * sizeof *results);
}

bool irc_pass_inline(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                     irc_diag *diag) {
  (void)facts;
  if (module->functions.count == 1) {
    return true;
  }
  irc_function_order order = {0};
  bool within_limits = irc_order_functions(module, false, &order, diag);
  free(order.items);
  if (!within_limits) {
    return false;
  }
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  inliner in = {&r.b, IRC_NEW(irc_value *, module->functions.count)};
  while (irc_rewrite_next(&r)) {
    if (is_call(r.instruction)) {
      inline_call(&in, r.instruction, r.operands, &r.mapped[r.value]);
      irc_rewrite_drop(&r);
    } else if (r.instruction->op == IRC_OP_RESULT &&
               is_call(irc_operand(r.old, r.instruction, 0))) {
      irc_rewrite_drop(&r);
    }
  }
  for (int i = 0; i < module->functions.count; i++) {
    free(in.values[i]);
  }
  free((void *)in.values);
  if (!irc_rewrite_end(&r)) {
    return false;
  }
  irc_remove_unused_functions(module);
  return true;
}
