// lower_precision: for --precision f16 and bf16, rounds the factors of contractions, convolutions
// and attention. Each is cast back to f32 just before the op, so sums and results stay f32, and a
// scheduler that sees the pair of casts may multiply in 16 bits.
#include "passes/optimise/lower_to_int8.h"
#include "passes/pass.h"
#include "passes/support/constants.h"
#include "passes/support/match.h"
#include "passes/support/rewrite.h"

static irc_value round_constant(irc_builder *b, irc_instruction *constant, irc_dtype half) {
  irc_type type = constant->type;
  type.dtype = half;
  irc_scalar value;
  if (irc_constant_uniform(constant, &value)) {
    return irc_splat(b, &type, irc_scalar_cast(value, IRC_F32, half));
  }
  irc_tensor wide = {constant->type, irc_constant_data(b->module, constant, b->diag)};
  bool is_new = false;
  uint16_t *rounded =
      wide.data ? irc_derived_data(b, &wide, half, 0, irc_type_bytes(&type), &is_new) : NULL;
  if (rounded == NULL) {
    return IRC_NO_VALUE;
  }
  if (is_new) {
    irc_round_to_half(half, wide.data, rounded, irc_type_count(&type));
    irc_store_evict(&b->module->store, wide.data, irc_type_bytes(&wide.type));
  }
  return irc_const(b, &(irc_tensor){type, rounded});
}

// The old value in 16 bits. The cast goes ahead of any views, where the value's producer can absorb
// it. `halves` remembers each result, plus one.
static irc_value round_value(irc_rewrite *r, irc_value value, irc_dtype to, irc_value *halves,
                             int depth) {
  if (halves[value] > 0) {
    return halves[value] - 1;
  }
  irc_instruction *instruction = irc_at(r->old, value);
  irc_builder b = r->b;
  b.origin = instruction->op == IRC_OP_PARAM ? b.origin : instruction->origin;
  irc_value half = IRC_NO_VALUE;
  if (irc_op_is(instruction->op, IRC_TRAIT_CONSTANT)) {
    half = round_constant(&b, instruction, to);
  } else if (irc_is_plain_view(instruction->op) && depth < IRC_LONGEST_VIEW_CHAIN) {
    irc_value operand = round_value(r, instruction->operands[0], to, halves, depth + 1);
    half = irc_reemit(&b, instruction, &operand);
  } else if (instruction->op == IRC_OP_CAST &&
             irc_operand(r->old, instruction, 0)->type.dtype == to) {
    return r->mapped[instruction->operands[0]];
  } else {
    half = irc_cast(&b, r->mapped[value], to);
  }
  if (half != IRC_NO_VALUE && instruction->op != IRC_OP_PARAM) {
    irc_at(b.function, half)->name = instruction->name;
  }
  halves[value] = half + 1;
  return half;
}

bool irc_pass_lower_precision(irc_module *module, irc_function *function,
                              const irc_pass_facts *facts, irc_diag *diag) {
  if (facts->precision == IRC_PRECISION_F32 || irc_is_scheduled(function)) {
    return true;
  }
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  irc_value *halves = IRC_NEW(irc_value, r.old->instructions.count);
  bool *compact = irc_find_compact_weights(function);
  irc_table rounded_to_int8 = {0};
  irc_dtype half = irc_precision_type(facts->precision);
  while (irc_rewrite_next(&r)) {
    const irc_instruction *instruction = r.instruction;
    if (!irc_op_is(instruction->op, IRC_TRAIT_CONTRACTION) || instruction->type.dtype != IRC_F32) {
      continue;
    }
    bool is_attention = instruction->op == IRC_OP_ATTENTION;
    if (half == IRC_I8 && !is_attention) {
      irc_lower_to_int8(&r, compact, facts->precision == IRC_PRECISION_INT8, &rounded_to_int8);
    }
    // A product of codes is narrower already.
    if (half == IRC_I8 ||
        (!is_attention && irc_is_dequantized(function, instruction->operands[0]) &&
         irc_is_dequantized(function, instruction->operands[1]))) {
      continue;
    }
    for (int i = 0; i < (is_attention ? 3 : 2); i++) {
      irc_value rounded = round_value(&r, instruction->operands[i], half, halves, 0);
      r.operands[i] = irc_cast(&r.b, rounded, IRC_F32);
    }
  }
  irc_table_free(&rounded_to_int8);
  free(compact);
  free(halves);
  return irc_rewrite_end(&r);
}
