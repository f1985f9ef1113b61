// expand: writes composites as primitives, and so too any attention that has no kernel.
#include "ir/attention.h"
#include "passes/support/attention.h"
#include "passes/support/rewrite.h"

enum { WIDEST_CACHED_HEAD = 512 };

static bool expands(const irc_function *function, const irc_instruction *instruction,
                    const irc_pass_facts *facts) {
  if (instruction->op == IRC_OP_ATTENTION) {
    // Primitives would go over the whole of a cache, which is worse than any kernel.
    irc_pass_facts own = *facts;
    if (own.widest_attention && irc_attention_offset(function, instruction)) {
      own.widest_attention = WIDEST_CACHED_HEAD;
    }
    return !irc_attention_fits(&irc_operand(function, instruction, 0)->type,
                               &irc_operand(function, instruction, 2)->type, &own);
  }
  return irc_op_is(instruction->op, IRC_TRAIT_COMPOSITE);
}

static void expand_instruction(irc_rewrite *r) {
  irc_value *results = &r->mapped[r->value];
  irc_expand(&r->b, r->instruction, r->operands, results);
  for (int i = 1; i < r->instruction->result_count; i++) {
    if (results[i] >= r->first_built) {
      irc_at(r->b.function, results[i])->name = irc_at(r->old, r->value + i)->name;
    }
  }
  irc_rewrite_replace(r, results[0]);
}

bool irc_pass_expand(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                     irc_diag *diag) {
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  while (irc_rewrite_next(&r)) {
    if (expands(r.old, r.instruction, facts)) {
      expand_instruction(&r);
    } else if (r.instruction->op == IRC_OP_RESULT &&
               expands(r.old, irc_operand(r.old, r.instruction, 0), facts)) {
      irc_rewrite_drop(&r);
    }
  }
  return irc_rewrite_end(&r);
}
