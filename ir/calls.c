// The call graph, and the limits on it.
#include "ir/calls.h"

#include "runtime/base/limits.h"

#include <math.h>

enum {
  // A `repeat` becomes a loop from this many steps, if they have this many instructions in all.
  // Lower: layers stop fusing with their neighbours. Higher: compiling takes longer.
  FEWEST_LOOPED_STEPS = 64,
  FEWEST_LOOPED_INSTRUCTIONS = 4096,
  // A round takes as many short steps as one kernel could hold.
  ROUND_INSTRUCTIONS = 256,
};

// Repeating a function that does nothing still takes time.
static double step_size(const irc_call_summary *step) {
  return fmax(step->size, 1);
}

int64_t irc_steps_per_round(const irc_call_summary *step, int64_t times) {
  double total = step_size(step) * (double)times;
  bool is_long = times >= FEWEST_LOOPED_STEPS && total >= FEWEST_LOOPED_INSTRUCTIONS;
  return is_long && step->effect == NULL ? (int64_t)fmax(ROUND_INSTRUCTIONS / step_size(step), 1)
                                         : 0;
}

static double copies_of(const irc_instruction *call, const irc_call_summary *callee) {
  int64_t times = call->op == IRC_OP_REPEAT ? irc_get_int(call, "times") : 1;
  int64_t per_round = irc_steps_per_round(callee, times);
  return (double)(per_round > 0 ? per_round + (times % per_round) : times);
}

typedef struct {
  const irc_module *module;
  irc_call_summary *summaries;
  irc_function_order *order;
  irc_diag *diag;
} search;

static bool visit(search *s, int position, int depth);

static bool add_call(search *s, irc_call_summary *caller, const irc_instruction *call, int position,
                     int depth) {
  const irc_call_summary *callee = &s->summaries[position];
  if (depth < IRC_MAX_NESTING && !visit(s, position, depth + 1)) {
    return false;
  }
  if (depth + callee->height >= IRC_MAX_NESTING) {
    return irc_fail(s->diag, IRC_BAD_INPUT, "calls nest past the limit of %d deep",
                    IRC_MAX_NESTING);
  }
  caller->height = (int)irc_max(caller->height, callee->height + 1);
  caller->stores |= callee->stores;
  caller->effect = caller->effect != NULL ? caller->effect : callee->effect;
  if (callee->effect != NULL && irc_op_is(call->op, IRC_TRAIT_CONTROL)) {
    irc_fail(s->diag, IRC_BAD_INPUT,
             "%s cannot run under '%s': return the value, and %s it outside",
             irc_op_name(callee->effect->op), irc_op_name(call->op),
             callee->effect->op == IRC_OP_STORE ? "store" : "check");
    irc_diag_at(s->diag, s->module, callee->effect);
    return false;
  }
  caller->size += step_size(callee) * copies_of(call, callee);
  return caller->size <= IRC_MAX_INSTRUCTIONS ||
         irc_fail(s->diag, IRC_BAD_INPUT,
                  "inlining this gives %.0f instructions, which is past the limit of %d",
                  caller->size, IRC_MAX_INSTRUCTIONS);
}

static bool visit(search *s, int position, int depth) {
  if (s->summaries[position].listed) {
    return true;
  }
  const irc_function *function = s->module->functions.items[position];
  irc_call_summary own = {.listed = true};
  for (irc_value v = function->param_count; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    irc_op op = instruction->op;
    own.size += irc_body_count(instruction) == 0;
    own.stores |= op == IRC_OP_STORE;
    if (own.effect == NULL && (op == IRC_OP_STORE || op == IRC_OP_EXPECT || op == IRC_OP_ASSUME)) {
      own.effect = instruction;
    }
    for (int i = 0; i < irc_body_count(instruction); i++) {
      if (!add_call(s, &own, instruction, irc_body_position(instruction, i), depth)) {
        irc_diag_at(s->diag, s->module, instruction);
        return false;
      }
    }
  }
  s->summaries[position] = own;
  IRC_PUSH(*s->order, position);
  return true;
}

// `stores` has the `store` that each state has met so far.
static bool check_stores(const search *s, const irc_function *function,
                         const irc_instruction **stores) {
  for (irc_value v = 0; v < function->instructions.count && !irc_failed(s->diag); v++) {
    const irc_instruction *instruction = irc_at(function, v);
    const irc_function *body = irc_body(s->module, instruction);
    if (body != NULL && s->summaries[irc_body_position(instruction, 0)].stores) {
      int64_t times = instruction->op == IRC_OP_REPEAT ? irc_get_int(instruction, "times") : 1;
      for (int64_t i = 0; i < irc_min(times, 2); i++) {
        check_stores(s, body, stores);
      }
    } else if (instruction->op == IRC_OP_STORE) {
      int64_t state = irc_get_int(instruction, "state");
      const char *name = s->module->states.items[state].name;
      if (stores[state] == instruction) {
        irc_fail(s->diag, IRC_BAD_INPUT,
                 "'%%%s' is stored more than once in a run, since '%s' is called more than once",
                 name, function->name);
      } else if (stores[state] != NULL) {
        irc_fail(s->diag, IRC_BAD_INPUT, "'%%%s' is already stored, on line %d", name,
                 stores[state]->line);
      }
      if (irc_failed(s->diag)) {
        irc_diag_at(s->diag, s->module, instruction);
      }
      stores[state] = instruction;
    }
  }
  return !irc_failed(s->diag);
}

static bool visit_entry(search *s, int position) {
  const irc_instruction **stores = IRC_NEW(const irc_instruction *, s->module->states.count);
  bool ok =
      visit(s, position, 0) && (!s->summaries[position].stores ||
                                check_stores(s, s->module->functions.items[position], stores));
  free((void *)stores);
  return ok;
}

static irc_call_summary *search_module(const irc_module *module, bool unused,
                                       irc_function_order *order, irc_diag *diag) {
  search s = {module, IRC_NEW(irc_call_summary, module->functions.count), order, diag};
  bool ok = true;
  for (int i = 0; ok && unused && i < module->functions.count; i++) {
    ok = i == module->main || visit(&s, i, 0);
  }
  for (int i = 0; ok && i < module->other_entries.count; i++) {
    ok = visit_entry(&s, module->other_entries.items[i]);
  }
  if (!ok || !visit_entry(&s, module->main)) {
    free(s.summaries);
    return NULL;
  }
  return s.summaries;
}

bool irc_order_functions(const irc_module *module, bool unused, irc_function_order *order,
                         irc_diag *diag) {
  irc_call_summary *summaries = search_module(module, unused, order, diag);
  bool ok = summaries != NULL;
  free(summaries);
  return ok;
}

irc_call_summary *irc_summarise_calls(const irc_module *module, irc_diag *diag) {
  irc_function_order order = {0};
  irc_call_summary *summaries = search_module(module, false, &order, diag);
  free(order.items);
  return summaries;
}
