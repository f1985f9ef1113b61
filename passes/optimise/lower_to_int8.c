// --precision int8: weights get a scale for each output channel, and activations one for each row,
// pixel or block, which is found at run time.
#include "passes/optimise/lower_to_int8.h"

#include "ir/interpreter/walk.h"
#include "ir/origin.h"
#include "passes/support/constants.h"
#include "passes/support/match.h"

#include <float.h>
#include <math.h>

enum {
  // Sums shorter than this gain nothing from 8-bit activations, and lose the most accuracy.
  SHORTEST_ROUNDED_RUN = 16,
  SMALLEST_BLOCK = 32, // smaller blocks of weights share one of activations
  CHUNK = 256,
};

// The axes of an operand that the product sums over, as bits.
static unsigned summed_axes(const irc_instruction *product, const irc_type *type, int side) {
  if (product->op == IRC_OP_CONV) {
    return side == 0 ? 1U << 1 : (1U << type->rank) - 2;
  }
  irc_ints labels = irc_get_ints(product, side ? "rhs" : "lhs");
  unsigned axes = 0;
  for (int d = 0; d < labels.count; d++) {
    bool kept = irc_label_position(irc_get_ints(product, "result"), labels.items[d]) >= 0;
    axes |= kept ? 0 : 1U << d;
  }
  return axes;
}

// With no codes, raises each scale to the largest magnitude that it serves.
static void walk_weights(const irc_tensor *weights, const irc_type *scales_type, float *scales,
                         int8_t *codes) {
  const irc_type *type = &weights->type;
  irc_walk walk = {0};
  for (int d = 0; d < type->rank; d++) {
    IRC_WALK_AXIS(&walk, type->dims[d], irc_stride(type, d),
                  irc_broadcast_stride(scales_type, type->rank, d));
  }
  irc_scalar row[CHUNK];
  while (irc_walk_next(&walk)) {
    for (int64_t done = 0; done < walk.length; done += CHUNK) {
      int64_t count = irc_min(CHUNK, walk.length - done);
      int64_t first = walk.offsets[0] + (done * walk.steps[0]);
      irc_load_row(type->dtype, weights->data, first, walk.steps[0], count, row);
      for (int64_t i = 0; i < count; i++) {
        float *scale = &scales[walk.offsets[1] + ((done + i) * walk.steps[1])];
        float size = fabsf((float)row[i].f);
        if (codes == NULL) {
          *scale = size > *scale || isnan(size) ? size : *scale;
        } else if (*scale > 0 && *scale < INFINITY) {
          float steps = size / *scale;
          int code = steps < INT8_MAX ? (int)(steps + 0.5F) : INT8_MAX;
          codes[first + (i * walk.steps[0])] = (int8_t)(row[i].f < 0 ? -code : code);
        }
      }
    }
  }
}

// Entries that share the tensor share its codes too, if it is the module's own.
static irc_value quantise_weights(irc_builder *b, const irc_tensor *weights, unsigned summed,
                                  bool is_shared) {
  irc_tensor scales = {weights->type};
  irc_tensor codes = {weights->type};
  scales.type.dtype = IRC_F32;
  codes.type.dtype = IRC_I8;
  for (int d = 0; d < weights->type.rank; d++) {
    scales.type.dims[d] = summed >> d & 1 ? 1 : scales.type.dims[d];
  }
  size_t scales_size = (size_t)irc_round_up((int64_t)irc_type_bytes(&scales.type), IRC_ALIGNMENT);
  bool is_new = false;
  char *data = irc_derived_data(b, is_shared ? weights : NULL, IRC_I8, summed,
                                scales_size + irc_type_bytes(&codes.type), &is_new);
  if (data == NULL) {
    return IRC_NO_VALUE;
  }
  if (is_new) {
    float *steps = (float *)data;
    walk_weights(weights, &scales.type, steps, NULL);
    for (int64_t i = 0; i < irc_type_count(&scales.type); i++) {
      steps[i] /= INT8_MAX;
    }
    walk_weights(weights, &scales.type, steps, (int8_t *)data + scales_size);
    irc_store_evict(&b->module->store, weights->data, irc_type_bytes(&weights->type));
  }
  scales.data = data;
  codes.data = data + scales_size;
  irc_value operands[] = {irc_const(b, &codes), irc_const(b, &scales)};
  return irc_emit(b, IRC_OP_DEQUANTIZE, operands, IRC_COUNT(operands), IRC_NO_ATTRS);
}

// The stored floats that a value is a cast or a view of, or IRC_NO_VALUE.
static irc_value float_constant_under(const irc_function *function, irc_value value) {
  const irc_instruction *source = irc_at(function, irc_view_source(function, value));
  value = irc_view_source(function, source->op == IRC_OP_CAST ? source->operands[0] : value);
  source = irc_at(function, value);
  return irc_op_is(source->op, IRC_TRAIT_CONSTANT) && irc_is_float(source->type.dtype) &&
                 !source->splat
             ? value
             : IRC_NO_VALUE;
}

static bool quantise_operand(irc_rewrite *r, int side) {
  irc_value value = r->instruction->operands[side];
  const irc_instruction *operand = irc_at(r->old, value);
  irc_value constant = float_constant_under(r->old, value);
  if (constant == IRC_NO_VALUE ||
      irc_type_count(&operand->type) > irc_type_count(&irc_at(r->old, constant)->type)) {
    return false;
  }
  value = operand->op == IRC_OP_CAST ? operand->operands[0] : value;
  irc_store store = {0};
  irc_tensor weights;
  bool known = irc_try_evaluate(r->b.module, r->old, value, DBL_MAX, &store, &weights);
  if (known) {
    irc_builder b = r->b;
    b.origin = irc_at(r->old, constant)->origin;
    r->operands[side] = quantise_weights(
        &b, &weights, summed_axes(r->instruction, &operand->type, side), value == constant);
  }
  irc_store_free(&store);
  return known;
}

// The block of the `dequantize` that a compact weight ends with, or 0 if it has none.
static int64_t block_of(const irc_function *function, irc_value weights) {
  const irc_instruction *source = irc_at(function, irc_view_source(function, weights));
  int64_t block = source->op == IRC_OP_DEQUANTIZE ? irc_get_int(source, "block") : 1;
  return block > 1 ? irc_max(block, SMALLEST_BLOCK) : 0;
}

// The report shows the rounding as an op of its own, of the first product's source.
static irc_value round_activations(irc_rewrite *r, int side, int axis, int64_t block,
                                   irc_table *rounded) {
  int64_t key[] = {r->operands[side], axis, block};
  irc_value result = irc_table_find(rounded, key, sizeof key);
  if (result >= 0) {
    return result;
  }
  const irc_instruction *activations = irc_operand(r->old, r->instruction, side);
  irc_builder b = r->b;
  if (b.origin != 0) {
    b.origin = irc_origin_step(b.module, b.origin, "quantize");
  }
  result = irc_round_to_int8(&b, r->operands[side], axis, block);
  if (result != IRC_NO_VALUE && activations->name != NULL) {
    const irc_instruction *dequantize = irc_at(b.function, irc_view_source(b.function, result));
    for (int i = 0; i < 2; i++) {
      irc_operand(b.function, dequantize, i)->name =
          irc_arena_format(&b.module->arena, "%s.%s", activations->name, i ? "scales" : "codes");
    }
  }
  irc_table_put(rounded, key, sizeof key, result);
  return result;
}

void irc_lower_to_int8(irc_rewrite *r, const bool *compact, bool quantises_weights,
                       irc_table *rounded) {
  const irc_instruction *product = r->instruction;
  if (irc_type_count(&product->type) == 0) {
    return;
  }
  int side = 1;
  while (!compact[product->operands[side]] && !(quantises_weights && quantise_operand(r, side))) {
    if (side-- == 0 || product->op == IRC_OP_CONV) {
      return;
    }
  }
  const irc_instruction *activations = irc_operand(r->old, product, 1 - side);
  unsigned summed = summed_axes(product, &activations->type, 1 - side);
  if (summed == 0 || irc_type_count(&activations->type) == 0 ||
      irc_is_dequantized(r->old, product->operands[1 - side])) {
    return;
  }
  int axis = 31 - __builtin_clz(summed);
  int64_t run = activations->type.dims[axis];
  int64_t block = block_of(r->old, product->operands[side]);
  if (product->op == IRC_OP_CONV) {
    run = block = irc_operand(r->old, product, 1)->type.dims[1];
  }
  if (run >= SHORTEST_ROUNDED_RUN) {
    r->operands[1 - side] = round_activations(r, 1 - side, axis, block, rounded);
  }
}
