// dce: removes the instructions and functions that no output and no effect needs.
#include "passes/optimise/dce.h"

#include "passes/pass.h"
#include "passes/support/rewrite.h"

typedef enum { EFFECT_UNKNOWN, EFFECT_NONE, EFFECT_SOME } effect;

// `known` has an entry for each function.
static bool has_effect(const irc_module *module, const irc_instruction *instruction,
                       effect *known) {
  bool found = irc_op_is(instruction->op, IRC_TRAIT_EFFECT);
  for (int i = 0; i < irc_body_count(instruction); i++) {
    effect *own = &known[irc_body_position(instruction, i)];
    const irc_function *body = irc_nth_body(module, instruction, i);
    if (*own == EFFECT_UNKNOWN) {
      *own = EFFECT_NONE;
      for (irc_value v = 0; v < body->instructions.count; v++) {
        *own = has_effect(module, irc_at(body, v), known) ? EFFECT_SOME : *own;
      }
    }
    found |= *own == EFFECT_SOME;
  }
  return found;
}

void irc_want_effects(const irc_module *module, const irc_function *function, bool *wanted) {
  effect *effects = IRC_NEW(effect, module->functions.count);
  for (irc_value v = 0; v < function->instructions.count; v++) {
    wanted[v] |= has_effect(module, irc_at(function, v), effects);
  }
  free(effects);
}

bool *irc_find_live(const irc_module *module, const irc_function *function) {
  bool *live = IRC_NEW(bool, function->instructions.count);
  effect *effects = IRC_NEW(effect, module->functions.count);
  for (int i = 0; i < function->outputs.count; i++) {
    live[function->outputs.items[i].value] = true;
  }
  for (irc_value v = function->instructions.count - 1; v >= 0; v--) {
    const irc_instruction *instruction = irc_at(function, v);
    if (!live[v] && !has_effect(module, instruction, effects)) {
      continue;
    }
    for (int i = 0; i < irc_max(instruction->result_count, 1); i++) {
      live[v + i] = true;
    }
    for (int i = 0; i < instruction->operand_count; i++) {
      live[instruction->operands[i]] = true;
    }
  }
  free(effects);
  return live;
}

static void mark_function(const irc_module *module, int64_t index, bool *used) {
  if (used[index]) {
    return;
  }
  used[index] = true;
  const irc_function *function = module->functions.items[index];
  for (irc_value v = 0; v < function->instructions.count; v++) {
    for (int i = 0; i < irc_body_count(irc_at(function, v)); i++) {
      mark_function(module, irc_body_position(irc_at(function, v), i), used);
    }
  }
}

static void renumber_bodies(irc_function *function, const int *position) {
  for (irc_value v = 0; v < function->instructions.count; v++) {
    irc_instruction *instruction = irc_at(function, v);
    irc_attr *attrs = irc_arena_copy(&function->arena, instruction->attrs,
                                     (size_t)instruction->attr_count * sizeof *attrs);
    for (int i = 0; i < instruction->attr_count; i++) {
      if (attrs[i].kind == IRC_ATTR_FUNCTION) {
        attrs[i].integer = position[attrs[i].integer];
      }
    }
    instruction->attrs = attrs;
  }
}

void irc_remove_unused_functions(irc_module *module) {
  bool *used = IRC_NEW(bool, module->functions.count);
  int *position = IRC_NEW(int, module->functions.count);
  for (int i = 0; i < irc_entry_count(module); i++) {
    mark_function(module, irc_entry_position(module, i), used);
  }
  int kept = 0;
  for (int i = 0; i < module->functions.count; i++) {
    if (used[i]) {
      position[i] = kept;
      module->functions.items[kept++] = module->functions.items[i];
    } else {
      irc_function_free(module->functions.items[i]);
    }
  }
  for (int i = 0; kept < module->functions.count && i < kept; i++) {
    renumber_bodies(module->functions.items[i], position);
  }
  module->functions.count = kept;
  module->main = position[module->main];
  for (int i = 0; i < module->other_entries.count; i++) {
    module->other_entries.items[i] = position[module->other_entries.items[i]];
  }
  free(used);
  free(position);
}

static bool remove_dead_instructions(irc_module *module, irc_function *function, const bool *live,
                                     irc_diag *diag) {
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  while (irc_rewrite_next(&r)) {
    if (!live[r.value]) {
      irc_rewrite_drop(&r);
    }
  }
  return irc_rewrite_end(&r);
}

bool irc_pass_dce(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                  irc_diag *diag) {
  (void)facts;
  bool *live = irc_find_live(module, function);
  bool all_live = true;
  for (irc_value v = function->param_count; v < function->instructions.count; v++) {
    all_live = all_live && live[v];
  }
  bool ok = all_live || remove_dead_instructions(module, function, live, diag);
  free(live);
  irc_remove_unused_functions(module);
  return ok;
}
