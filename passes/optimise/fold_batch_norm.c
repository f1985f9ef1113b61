// fold_batch_norm: moves a constant scale and shift of each channel into the weights and the bias
// of the convolution or contraction before it.
#include "ir/origin.h"
#include "passes/pass.h"
#include "passes/support/constants.h"
#include "passes/support/match.h"
#include "passes/support/rewrite.h"

#include <math.h>

enum {
  MOST_STEPS = 6,              // a bias, a batch norm and a scale; longer chains keep their order
  MOST_CONSTANT_WORK = 1 << 20 // spent on checking one step's constant
};

// An old value that equals `producer`, without its bias, times `scale` plus `shift`. These two are
// new values with one element for each channel, or IRC_NO_VALUE.
typedef struct {
  const irc_instruction *producer; // NULL for any other value
  int axis;                        // of the channels, in the result
  int weight_axis;
  irc_value scale, shift;
  int steps;
  irc_origin origin;
} affine;

// A contraction's channels are the last axis of its result that only the weights have.
static bool find_channels(const irc_instruction *contract, affine *a) {
  irc_ints result = irc_get_ints(contract, "result");
  for (a->axis = result.count - 1; a->axis >= 0; a->axis--) {
    int64_t label = result.items[a->axis];
    a->weight_axis = irc_label_position(irc_get_ints(contract, "rhs"), label);
    if (irc_label_position(irc_get_ints(contract, "lhs"), label) < 0) {
      return true;
    }
  }
  return false;
}

// Weights in half precision would lose accuracy, and shared ones would be copied.
static affine start_chain(const irc_rewrite *r, const int *uses) {
  const irc_instruction *producer = r->instruction;
  irc_dtype dtype = producer->type.dtype;
  affine a = {producer, 1, 0, IRC_NO_VALUE, IRC_NO_VALUE, 0, producer->origin};
  bool fits = (dtype == IRC_F32 || dtype == IRC_F64) &&
              irc_is_private_constant(r->old, producer->operands[1], uses) &&
              (producer->op == IRC_OP_CONV || find_channels(producer, &a));
  if (producer->operand_count == 3) {
    a.shift = r->operands[2];
  }
  return fits ? a : (affine){0};
}

// Factors near the ends of the type's range could overflow in the weights and not in the result.
static bool is_moderate_constant(const irc_rewrite *r, irc_value value, bool is_factor) {
  irc_store store = {0};
  irc_tensor tensor;
  bool moderate = irc_try_evaluate(r->b.module, r->old, value, MOST_CONSTANT_WORK, &store, &tensor);
  for (int64_t i = 0; moderate && i < irc_type_count(&tensor.type); i++) {
    double size = fabs(irc_element(&tensor, i));
    moderate = size <= 1e12 &&
               (!is_factor || size >= 1e-12 || (size == 0 && r->instruction->op == IRC_OP_MUL));
  }
  irc_store_free(&store);
  return moderate;
}

// Whether the current instruction scales or shifts the channels of its operand at `position`.
static bool extends_chain(const irc_rewrite *r, const affine *a, int position) {
  irc_op op = r->instruction->op;
  const irc_type *type = &r->instruction->type;
  if (a->producer == NULL || a->steps == MOST_STEPS || !irc_same_shape(type, &a->producer->type) ||
      (position == 1 && !irc_op_is(op, IRC_TRAIT_COMMUTATIVE))) {
    return false;
  }
  irc_value other = r->instruction->operands[1 - position];
  int axis = irc_varying_axis(&irc_at(r->old, other)->type, type->rank);
  bool is_factor = op == IRC_OP_MUL || op == IRC_OP_DIV;
  // One factor for the whole result is free in the kernel, and not worth a copy of the weights.
  bool is_worthwhile = axis == a->axis || !is_factor || a->scale != IRC_NO_VALUE;
  return (axis == a->axis || axis == type->rank) && is_worthwhile &&
         is_moderate_constant(r, other, is_factor);
}

// The vector, shaped to broadcast along one axis of a tensor.
static irc_value along_axis(irc_builder *b, irc_value vector, int axis, int rank) {
  int64_t shape[IRC_MAX_RANK];
  for (int d = axis; d < rank; d++) {
    shape[d - axis] = d == axis ? irc_type_of(b, vector)->dims[0] : 1;
  }
  return irc_reshape(b, vector, shape, rank - axis);
}

static void extend_chain(irc_rewrite *r, affine *a, irc_value constant) {
  irc_builder *b = &r->b;
  irc_op op = r->instruction->op;
  irc_dtype dtype = r->instruction->type.dtype;
  irc_value flat = irc_reshape(b, constant, IRC_INTS(irc_type_count(irc_type_of(b, constant))));
  irc_value vector = irc_broadcast(b, flat, &a->producer->type.dims[a->axis], 1);
  bool is_factor = op == IRC_OP_MUL || op == IRC_OP_DIV;
  if (is_factor) {
    irc_value scale = a->scale == IRC_NO_VALUE ? irc_number(b, dtype, 1) : a->scale;
    a->scale = irc_binary(b, op, scale, vector);
  }
  if (!is_factor || a->shift != IRC_NO_VALUE) {
    irc_value shift = a->shift == IRC_NO_VALUE ? irc_number(b, dtype, 0) : a->shift;
    a->shift = irc_binary(b, op, shift, vector);
  }
  a->steps++;
  a->origin = irc_origin_merge(b->module, a->origin, r->instruction->origin);
}

static irc_value build_producer(irc_rewrite *r, const affine *a) {
  irc_builder *b = &r->b;
  const irc_instruction *producer = a->producer;
  irc_value operands[] = {r->mapped[producer->operands[0]], r->mapped[producer->operands[1]],
                          a->shift};
  if (a->scale != IRC_NO_VALUE) {
    irc_value scale = along_axis(b, a->scale, a->weight_axis, irc_type_of(b, operands[1])->rank);
    operands[1] = irc_binary(b, IRC_OP_MUL, operands[1], scale);
  }
  bool takes_bias = producer->op == IRC_OP_CONV && a->shift != IRC_NO_VALUE;
  b->origin = a->origin;
  irc_value result = irc_emit(b, producer->op, operands, takes_bias ? 3 : 2, producer->attrs,
                              producer->attr_count);
  if (takes_bias || a->shift == IRC_NO_VALUE) {
    return result;
  }
  return irc_binary(b, IRC_OP_ADD, result, along_axis(b, a->shift, a->axis, producer->type.rank));
}

// Each step builds the producer anew. Only the last one stays alive.
static void fold_step(irc_rewrite *r, const int *uses, affine *chains) {
  for (int position = 0; position < 2; position++) {
    irc_value operand = r->instruction->operands[position];
    if (uses[operand] == 1 && extends_chain(r, &chains[operand], position)) {
      affine *a = &chains[r->value];
      *a = chains[operand];
      extend_chain(r, a, r->operands[1 - position]);
      if (a->producer->op == IRC_OP_CONV || a->scale != IRC_NO_VALUE) {
        irc_rewrite_replace(r, build_producer(r, a));
      }
      return;
    }
  }
}

bool irc_pass_fold_batch_norm(irc_module *module, irc_function *function,
                              const irc_pass_facts *facts, irc_diag *diag) {
  if (facts->fusion == IRC_FUSE_WITHIN_SOURCE || irc_is_scheduled(function)) {
    return true;
  }
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  int *uses = irc_count_uses(r.old);
  affine *chains = IRC_NEW(affine, r.old->instructions.count);
  while (irc_rewrite_next(&r)) {
    irc_op op = r.instruction->op;
    if (op == IRC_OP_CONV || op == IRC_OP_CONTRACT) {
      chains[r.value] = start_chain(&r, uses);
    } else if (op == IRC_OP_ADD || op == IRC_OP_SUB || op == IRC_OP_MUL || op == IRC_OP_DIV) {
      fold_step(&r, uses, chains);
    }
  }
  free(uses);
  free(chains);
  return irc_rewrite_end(&r);
}
