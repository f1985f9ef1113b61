// The frame of a pass: read a function, and build its successor.
#include "passes/support/rewrite.h"

#include "ir/origin.h"

irc_rewrite irc_rewrite_begin(irc_module *module, irc_function *old, irc_diag *diag) {
  irc_rewrite r = {.b = {module, irc_function_new(old->name), diag},
                   .old = old,
                   .mapped = IRC_NEW(irc_value, old->instructions.count),
                   .reads = IRC_NEW(irc_value, module->states.count),
                   .value = old->param_count - 1,
                   .settled = true};
  int64_t most_operands = 0;
  for (irc_value v = 0; v < old->instructions.count; v++) {
    most_operands = irc_max(most_operands, irc_at(old, v)->operand_count);
    r.mapped[v] = v < old->param_count ? irc_clone(&r.b, irc_at(old, v), NULL) : IRC_NO_VALUE;
  }
  r.b.function->param_count = old->param_count;
  r.b.function->is_body = old->is_body;
  r.b.function->carried = old->carried;
  r.operands = IRC_NEW(irc_value, most_operands);
  return r;
}

bool irc_rewrite_next(irc_rewrite *r) {
  if (!r->settled) {
    irc_rewrite_keep(r);
  }
  if (irc_failed(r->b.diag) || r->value + 1 == r->old->instructions.count) {
    return false;
  }
  r->instruction = irc_at(r->old, ++r->value);
  for (int i = 0; i < r->instruction->operand_count; i++) {
    r->operands[i] = r->mapped[r->instruction->operands[i]];
  }
  r->b.origin = r->instruction->origin;
  r->b.line = r->instruction->line;
  r->b.column = r->instruction->column;
  r->first_built = r->b.function->instructions.count;
  r->settled = false;
  return true;
}

irc_value irc_rewrite_keep(irc_rewrite *r) {
  r->settled = true;
  bool is_read = r->instruction->op == IRC_OP_STATE;
  irc_value *read = is_read ? &r->reads[irc_get_int(r->instruction, "state")] : &(irc_value){0};
  if (*read == 0) {
    *read = irc_clone(&r->b, r->instruction, r->operands) + 1;
  }
  r->mapped[r->value] = *read - 1;
  return r->mapped[r->value];
}

void irc_rewrite_replace(irc_rewrite *r, irc_value replacement) {
  r->settled = true;
  r->mapped[r->value] = replacement;
  if (replacement == IRC_NO_VALUE) {
    return;
  }
  irc_instruction *instruction = irc_at(r->b.function, replacement);
  if (replacement >= r->first_built) {
    instruction->name = r->instruction->name;
  } else if (instruction->op != IRC_OP_PARAM && instruction->op != IRC_OP_STATE) {
    instruction->origin = irc_origin_merge(r->b.module, instruction->origin, r->b.origin);
  }
}

void irc_rewrite_drop(irc_rewrite *r) {
  r->settled = true;
}

bool irc_rewrite_end(irc_rewrite *r) {
  irc_module *module = r->b.module;
  bool ok = !irc_failed(r->b.diag);
  if (ok) {
    for (int i = r->b.function->outputs.count; i < r->old->outputs.count; i++) {
      irc_output output = r->old->outputs.items[i];
      irc_return(&r->b, r->mapped[output.value], output.name);
    }
    irc_function built = *r->b.function;
    *r->b.function = *r->old;
    *r->old = built;
  } else if (r->instruction != NULL) {
    irc_diag_at(r->b.diag, module, r->instruction);
  }
  irc_function_free(r->b.function);
  free(r->reads);
  free(r->mapped);
  free(r->operands);
  return ok;
}

int *irc_count_uses(const irc_function *function) {
  int *uses = IRC_NEW(int, function->instructions.count);
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    for (int i = 0; i < instruction->operand_count; i++) {
      uses[instruction->operands[i]]++;
    }
  }
  for (int i = 0; i < function->outputs.count; i++) {
    uses[function->outputs.items[i].value]++;
  }
  return uses;
}
