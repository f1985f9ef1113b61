// The call graph, and the limits on it.
#include "ir/calls.h"

#include "runtime/base/limits.h"

typedef struct {
  bool listed;
  bool stores; // it or a function below it has a `store`
  int height;  // of the calls below it
  double size; // its instructions once inlined
} summary;

typedef struct {
  const irc_module *module;
  summary *summaries;
  irc_function_order *order;
  irc_diag *diag;
} search;

static bool visit(search *s, int position, int depth);

static bool add_call(search *s, summary *caller, const irc_instruction *call, int depth) {
  int position = (int)irc_get_int(call, "body");
  const summary *callee = &s->summaries[position];
  if (depth < IRC_MAX_NESTING && !visit(s, position, depth + 1)) {
    return false;
  }
  if (depth + callee->height >= IRC_MAX_NESTING) {
    return irc_fail(s->diag, IRC_BAD_INPUT, "calls nest past the limit of %d deep",
                    IRC_MAX_NESTING);
  }
  caller->height = (int)irc_max(caller->height, callee->height + 1);
  caller->stores |= callee->stores;
  // Repeating a function that does nothing still takes time.
  double each = callee->size < 1 ? 1 : callee->size;
  caller->size += call->op == IRC_OP_REPEAT ? each * (double)irc_get_int(call, "times") : each;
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
  summary own = {.listed = true};
  for (irc_value v = function->param_count; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    if (irc_body(s->module, instruction) == NULL) {
      own.size++;
      own.stores |= instruction->op == IRC_OP_STORE;
    } else if (!add_call(s, &own, instruction, depth)) {
      irc_diag_at(s->diag, s->module, instruction);
      return false;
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
    if (body != NULL && s->summaries[irc_get_int(instruction, "body")].stores) {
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

bool irc_order_functions(const irc_module *module, bool unused, irc_function_order *order,
                         irc_diag *diag) {
  search s = {module, IRC_NEW(summary, module->functions.count), order, diag};
  bool ok = true;
  for (int i = 0; ok && unused && i < module->functions.count; i++) {
    ok = i == module->main || visit(&s, i, 0);
  }
  for (int i = 0; ok && i < module->other_entries.count; i++) {
    ok = visit_entry(&s, module->other_entries.items[i]);
  }
  ok = ok && visit_entry(&s, module->main);
  free(s.summaries);
  return ok;
}
