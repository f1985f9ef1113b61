// lower_precision: for --precision f16, rounds the factors of contractions, convolutions and
// attention to f16. Each is cast back to f32 just before the op, so sums and results stay f32, and
// a scheduler that sees the pair of casts may multiply in f16.
#include "passes/pass.h"
#include "passes/support/match.h"
#include "passes/support/rewrite.h"

static irc_value round_constant(irc_builder *b, irc_instruction *constant) {
  irc_type type = constant->type;
  type.dtype = IRC_F16;
  irc_scalar value;
  if (irc_constant_uniform(constant, &value)) {
    return irc_splat(b, &type, irc_scalar_cast(value, IRC_F32, IRC_F16));
  }
  irc_store *store = &b->module->store;
  const void *wide = irc_constant_data(b->module, constant, b->diag);
  uint16_t *rounded = wide ? irc_store_allocate(store, irc_type_bytes(&type), b->diag) : NULL;
  if (rounded == NULL) {
    return IRC_NO_VALUE;
  }
  irc_round_to_f16(wide, rounded, irc_type_count(&type));
  irc_store_evict(store, wide, irc_type_bytes(&constant->type));
  return irc_const(b, &(irc_tensor){type, rounded});
}

// The old value in f16. The cast goes ahead of any views, where the value's producer can absorb it.
// `halves` remembers each result, plus one.
static irc_value round_value(irc_rewrite *r, irc_value value, irc_value *halves, int depth) {
  if (halves[value] > 0) {
    return halves[value] - 1;
  }
  irc_instruction *instruction = irc_at(r->old, value);
  irc_builder b = r->b;
  b.origin = instruction->op == IRC_OP_PARAM ? b.origin : instruction->origin;
  irc_value half = IRC_NO_VALUE;
  if (irc_op_is(instruction->op, IRC_TRAIT_CONSTANT)) {
    half = round_constant(&b, instruction);
  } else if (irc_is_plain_view(instruction->op) && depth < IRC_LONGEST_VIEW_CHAIN) {
    irc_value operand = round_value(r, instruction->operands[0], halves, depth + 1);
    half = irc_reemit(&b, instruction, &operand);
  } else if (instruction->op == IRC_OP_CAST &&
             irc_operand(r->old, instruction, 0)->type.dtype == IRC_F16) {
    return r->mapped[instruction->operands[0]];
  } else {
    half = irc_cast(&b, r->mapped[value], IRC_F16);
  }
  if (half != IRC_NO_VALUE && instruction->op != IRC_OP_PARAM) {
    irc_at(b.function, half)->name = instruction->name;
  }
  halves[value] = half + 1;
  return half;
}

bool irc_pass_lower_precision(irc_module *module, irc_function *function,
                              const irc_pass_facts *facts, irc_diag *diag) {
  if (!facts->half_precision || irc_is_scheduled(function)) {
    return true;
  }
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  irc_value *halves = IRC_NEW(irc_value, r.old->instructions.count);
  while (irc_rewrite_next(&r)) {
    const irc_instruction *instruction = r.instruction;
    if (!irc_op_is(instruction->op, IRC_TRAIT_CONTRACTION) || instruction->type.dtype != IRC_F32) {
      continue;
    }
    for (int i = 0; i < (instruction->op == IRC_OP_ATTENTION ? 3 : 2); i++) {
      r.operands[i] = irc_cast(&r.b, round_value(&r, instruction->operands[i], halves, 0), IRC_F32);
    }
  }
  free(halves);
  return irc_rewrite_end(&r);
}
