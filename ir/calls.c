// The call graph, and the limits on it.
#include "ir/calls.h"

#include "runtime/base/limits.h"

typedef struct {
  bool listed;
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
    } else if (!add_call(s, &own, instruction, depth)) {
      irc_diag_at(s->diag, s->module, instruction);
      return false;
    }
  }
  s->summaries[position] = own;
  IRC_PUSH(*s->order, position);
  return true;
}

bool irc_order_functions(const irc_module *module, bool unused, irc_function_order *order,
                         irc_diag *diag) {
  search s = {module, IRC_NEW(summary, module->functions.count), order, diag};
  bool ok = true;
  for (int i = 0; ok && unused && i < module->functions.count; i++) {
    ok = i == module->main || visit(&s, i, 0);
  }
  ok = ok && visit(&s, module->main, 0);
  free(s.summaries);
  return ok;
}
