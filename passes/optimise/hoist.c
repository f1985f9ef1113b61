// hoist: computes before a loop what is the same in every round.
#include "ir/extract.h"
#include "passes/optimise/dce.h"
#include "passes/pass.h"
#include "passes/support/bodies.h"
#include "passes/support/match.h"

#include <string.h>

// Kernels read through these at no cost, so they stay in the body, as do compact weights.
static bool is_free(const irc_instruction *instruction) {
  return instruction->op == IRC_OP_CAST || instruction->operand_count == 0 ||
         irc_op_is(instruction->op, IRC_TRAIT_VIEW | IRC_TRAIT_DECODES);
}

// A pure op may rely on a size that an effect before it has set, so those stay in their order.
// An op whose shapes may not fit stays too, as the loop may make no round when they do not.
static bool *find_hoistable(const irc_module *module, const irc_function *body) {
  int count = body->instructions.count;
  bool *hoistable = IRC_NEW(bool, count);
  bool *is_invariant = IRC_NEW(bool, count);
  bool *is_effect = IRC_NEW(bool, count);
  bool *is_compact = irc_find_compact_weights(body);
  irc_want_effects(module, body, is_effect);
  for (irc_value v = body->carried; v < count && !is_effect[v]; v++) {
    const irc_instruction *instruction = irc_at(body, v);
    is_invariant[v] = v < body->param_count || (irc_is_pure(instruction) && instruction->need == 0);
    for (int i = 0; i < instruction->operand_count; i++) {
      is_invariant[v] &= is_invariant[instruction->operands[i]];
    }
    hoistable[v] = is_invariant[v] && !is_free(instruction) && !is_compact[v];
  }
  free(is_invariant);
  free(is_effect);
  free(is_compact);
  return hoistable;
}

// Marks what the body still needs, if it is given the hoistable values.
static bool *find_needed(const irc_module *module, const irc_function *body,
                         const bool *hoistable) {
  bool *needed = IRC_NEW(bool, body->instructions.count);
  irc_value *given = irc_new_value_map(body);
  for (irc_value v = 0; v < body->instructions.count; v++) {
    given[v] = hoistable[v] ? v : IRC_NO_VALUE;
  }
  for (int i = 0; i < body->outputs.count; i++) {
    needed[body->outputs.items[i].value] = true;
  }
  irc_want_effects(module, body, needed);
  irc_want_operands(body, given, needed);
  free(given);
  return needed;
}

static void rebuild(irc_rewrite *r, const irc_function *body, const bool *hoisted, bool *needed) {
  int count = body->instructions.count;
  irc_value *outer = irc_new_value_map(body);
  bool *wanted = memcpy(IRC_NEW(bool, count), hoisted, (size_t)count);
  memcpy(outer, r->operands + 1, (size_t)body->param_count * sizeof *outer);
  irc_extract(&r->b, body, outer, wanted);

  irc_builder b = irc_begin_body(&r->b, body->name, body->carried);
  irc_value *inner = irc_new_value_map(body);
  IRC_VECTOR(irc_value) operands = {0};
  IRC_PUSH(operands, r->operands[0]);
  for (irc_value v = 0; v < count; v++) {
    if (hoisted[v] || v < body->carried || (v < body->param_count && needed[v])) {
      inner[v] = irc_param(&b, irc_at(body, v)->name, &irc_at(body, v)->type);
      IRC_PUSH(operands, outer[v]);
    }
  }
  irc_extract(&b, body, inner, needed);
  for (int i = 0; i < body->outputs.count; i++) {
    irc_return(&b, inner[body->outputs.items[i].value], body->outputs.items[i].name);
  }
  irc_value first = irc_emit_control(&r->b, r->instruction->op, operands.items, operands.count,
                                     &(int){b.module->functions.count - 1});
  for (int i = 0; first != IRC_NO_VALUE && i < r->instruction->result_count; i++) {
    irc_rewrite_result(r, i, first + i);
  }
  irc_rewrite_drop(r);
  free(operands.items);
  free(inner);
  free(wanted);
  free(outer);
}

// Returns whether it has replaced the loop.
static bool hoist_from(irc_rewrite *r) {
  const irc_function *body = irc_body(r->b.module, r->instruction);
  bool *hoisted = find_hoistable(r->b.module, body);
  bool *needed = find_needed(r->b.module, body, hoisted);
  bool any = false;
  for (irc_value v = 0; v < body->instructions.count; v++) {
    hoisted[v] &= needed[v];
    any |= hoisted[v];
  }
  if (any) {
    rebuild(r, body, hoisted, needed);
  }
  free(hoisted);
  free(needed);
  return any;
}

bool irc_pass_hoist(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                    irc_diag *diag) {
  (void)facts;
  if (!irc_has_bodies(module, function) || irc_is_scheduled(function)) {
    return true;
  }
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  for (irc_value replaced = IRC_NO_VALUE; irc_rewrite_next(&r);) {
    if (irc_owns_bodies(module, r.instruction) && r.instruction->op != IRC_OP_IF) {
      replaced = hoist_from(&r) ? r.value : IRC_NO_VALUE;
    } else if (irc_follows_replaced(&r, replaced)) {
      irc_rewrite_drop(&r);
    }
  }
  bool ok = irc_rewrite_end(&r);
  irc_remove_unused_functions(module);
  return ok;
}
