// prepare_codes: spells the arithmetic around products of 8-bit codes as their kernels like it.
//
//   - Activations' codes take the signedness that the machine multiplies by signed weights.
//   - A product's result is requantised by a multiplication, where the program divides.
//   - A depthwise convolution sums its codes, and scales the sum.
#include "passes/pass.h"
#include "passes/support/match.h"
#include "passes/support/rewrite.h"

#include <math.h>
#include <string.h>

enum {
  HALF_RANGE = 128,
  MOST_EXACT_TAPS = 256, // of products of codes, whose sum an f32 holds
};

typedef struct {
  irc_rewrite r;
  const bool *compact;
  bool *from_product; // the value is a quantised product, or pointwise floats after one
} preparer;

static bool multiplies_codes(const irc_function *function, const irc_instruction *product) {
  return (product->op == IRC_OP_CONTRACT || product->op == IRC_OP_CONV) &&
         irc_is_dequantized(function, product->operands[0]) &&
         irc_is_dequantized(function, product->operands[1]);
}

static bool is_whole_number(const irc_function *function, irc_value value) {
  const irc_instruction *instruction = irc_at(function, value);
  double number = 0;
  if (instruction->op == IRC_OP_ADD) {
    return irc_operand(function, instruction, 0)->op == IRC_OP_ROUND &&
           irc_uniform_number(function, instruction->operands[1], &number) &&
           number == round(number);
  }
  return instruction->op == IRC_OP_ROUND;
}

static irc_value flip_top_bit(irc_builder *b, irc_value codes, irc_dtype to) {
  irc_value bits = irc_emit(b, IRC_OP_BITCAST, &codes, 1, IRC_ATTRS(irc_int_attr("to", to)));
  return irc_binary_number(b, IRC_OP_XOR, bits, to == IRC_U8 ? HALF_RANGE : -HALF_RANGE);
}

// The old codes, moved by half their range into the other type. This goes ahead of any views, where
// their producer can absorb it.
static irc_value shift_codes(preparer *p, irc_value codes, irc_dtype to, int depth) {
  const irc_function *old = p->r.old;
  const irc_instruction *source = irc_at(old, codes);
  irc_builder b = p->r.b;
  b.origin = source->op == IRC_OP_PARAM ? b.origin : source->origin;
  irc_value shifted = IRC_NO_VALUE;
  if (irc_is_plain_view(source->op) && depth < IRC_LONGEST_VIEW_CHAIN) {
    irc_value operand = shift_codes(p, source->operands[0], to, depth + 1);
    shifted = irc_reemit(&b, source, &operand);
  } else if (source->op == IRC_OP_CAST && p->from_product[source->operands[0]] &&
             is_whole_number(old, source->operands[0])) {
    const irc_instruction *levels = irc_operand(old, source, 0);
    irc_value rounded = levels->op == IRC_OP_ADD ? levels->operands[0] : source->operands[0];
    double zero = 0;
    if (levels->op == IRC_OP_ADD) {
      irc_uniform_number(old, levels->operands[1], &zero);
    }
    zero += to == IRC_U8 ? HALF_RANGE : -HALF_RANGE;
    irc_value moved = p->r.mapped[rounded];
    shifted = irc_cast(&b, zero == 0 ? moved : irc_binary_number(&b, IRC_OP_ADD, moved, zero), to);
    shifted = irc_broadcast(&b, shifted, source->type.dims, source->type.rank);
  } else {
    shifted = flip_top_bit(&b, p->r.mapped[codes], to);
  }
  if (shifted != IRC_NO_VALUE && source->op != IRC_OP_PARAM) {
    irc_at(b.function, shifted)->name = source->name;
  }
  return shifted;
}

static void change_signedness(preparer *p, irc_dtype to) {
  irc_rewrite *r = &p->r;
  const irc_instruction *dequantize = r->instruction;
  irc_dtype from = to == IRC_U8 ? IRC_I8 : IRC_U8;
  int count = dequantize->operand_count;
  if (p->compact[r->value] || irc_operand(r->old, dequantize, 0)->type.dtype != from || count > 3 ||
      irc_type_count(&irc_operand(r->old, dequantize, 1)->type) != 1 ||
      (count == 3 && irc_operand(r->old, dequantize, 2)->type.dtype != from)) {
    return;
  }
  irc_value zero = count == 3 ? r->operands[2] : irc_number(&r->b, from, 0);
  irc_value operands[] = {shift_codes(p, dequantize->operands[0], to, 0), r->operands[1],
                          flip_top_bit(&r->b, zero, to)};
  irc_rewrite_replace(r, irc_emit(&r->b, IRC_OP_DEQUANTIZE, operands, IRC_COUNT(operands),
                                  dequantize->attrs, dequantize->attr_count));
}

// Changes r->operands[side] to its centred codes, and returns the scales that it had.
static irc_value take_scales(irc_rewrite *r, int side) {
  const irc_instruction *dequantize = irc_at(r->b.function, r->operands[side]);
  irc_value operands[IRC_MOST_DEQUANTIZE_OPERANDS];
  memcpy(operands, dequantize->operands, (size_t)dequantize->operand_count * sizeof *operands);
  operands[1] = irc_number(&r->b, IRC_F32, 1);
  r->operands[side] = irc_reemit(&r->b, dequantize, operands);
  return dequantize->operands[1];
}

static bool has_scale_by_filter(const irc_function *function, const irc_instruction *dequantize,
                                bool only_one) {
  if (dequantize->op != IRC_OP_DEQUANTIZE || dequantize->operand_count > 3 ||
      irc_dtype_size(irc_operand(function, dequantize, 0)->type.dtype) > 1) {
    return false;
  }
  irc_type scales =
      irc_parameter_shape(&irc_operand(function, dequantize, 1)->type,
                          (int)irc_get_int(dequantize, "axis"), dequantize->type.rank);
  int64_t count = irc_type_count(&scales);
  return count == 1 || (!only_one && count == scales.dims[0] && count == dequantize->type.dims[0]);
}

static void scale_depthwise_sums(irc_rewrite *r) {
  const irc_instruction *conv = r->instruction;
  const irc_instruction *filters = irc_operand(r->old, conv, 1);
  if (conv->type.dtype != IRC_F32 || filters->type.dims[1] != 1 ||
      irc_get_int(conv, "groups") == 1 ||
      irc_type_count(&filters->type) > MOST_EXACT_TAPS * filters->type.dims[0] ||
      !has_scale_by_filter(r->old, irc_operand(r->old, conv, 0), true) ||
      !has_scale_by_filter(r->old, filters, false)) {
    return;
  }
  irc_builder *b = &r->b;
  int64_t shape[IRC_MAX_RANK] = {-1};
  int rank = conv->type.rank - 1;
  for (int d = 1; d < rank; d++) {
    shape[d] = 1;
  }
  irc_value scale = irc_reshape(b, take_scales(r, 0), NULL, 0);
  scale = irc_binary(b, IRC_OP_MUL, irc_reshape(b, take_scales(r, 1), shape, rank), scale);
  irc_value sums = irc_emit(b, IRC_OP_CONV, r->operands, 2, conv->attrs, conv->attr_count);
  irc_value result = irc_binary(b, IRC_OP_MUL, sums, scale);
  if (conv->operand_count > 2) {
    result = irc_binary(b, IRC_OP_ADD, result, irc_reshape(b, r->operands[2], shape, rank));
  }
  irc_rewrite_replace(r, result);
}

// The sum before it is rounded in an order of the kernel's choosing anyway.
static void multiply_by_reciprocal(irc_rewrite *r) {
  const irc_instruction *quotient = irc_operand(r->old, r->instruction, 0);
  double scale = 0;
  if (quotient->op != IRC_OP_DIV || !irc_uniform_number(r->old, quotient->operands[1], &scale) ||
      !isnormal((float)(1 / scale)) ||
      !irc_same_type(&irc_operand(r->old, quotient, 0)->type, &quotient->type)) {
    return;
  }
  irc_builder b = r->b;
  b.origin = quotient->origin;
  r->operands[0] = irc_binary_number(&b, IRC_OP_MUL, r->mapped[quotient->operands[0]], 1 / scale);
}

// Returns whether there are any products of codes.
static bool find_products(const irc_function *function, bool *from_product) {
  bool any = false;
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    bool found = multiplies_codes(function, instruction);
    any |= found;
    for (int i = 0; i < instruction->operand_count; i++) {
      found |=
          irc_op_is(instruction->op, IRC_TRAIT_POINTWISE) && from_product[instruction->operands[i]];
    }
    from_product[v] = found && instruction->type.dtype == IRC_F32;
  }
  return any;
}

bool irc_pass_prepare_codes(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                            irc_diag *diag) {
  bool *from_product = IRC_NEW(bool, function->instructions.count);
  if (irc_is_scheduled(function) || !find_products(function, from_product)) {
    free(from_product);
    return true;
  }
  bool *compact = irc_find_compact_weights(function);
  preparer p = {irc_rewrite_begin(module, function, diag), compact, from_product};
  irc_rewrite *r = &p.r;
  while (irc_rewrite_next(r)) {
    if (r->instruction->op == IRC_OP_DEQUANTIZE && irc_is_integer(facts->activation_codes)) {
      change_signedness(&p, facts->activation_codes);
    } else if (r->instruction->op == IRC_OP_CONV) {
      scale_depthwise_sums(r);
    } else if (r->instruction->op == IRC_OP_ROUND && from_product[r->value]) {
      multiply_by_reciprocal(r);
    }
  }
  free(compact);
  free(from_product);
  return irc_rewrite_end(r);
}
