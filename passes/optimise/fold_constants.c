// fold_constants: computes what depends on no input, within bounds on work and on growth.
//
// It finds the values that could be computed, then those among them that the rest of the program
// reads, and stores only these. The steps towards them are freed as soon as they have been used.
#include "ir/interpreter.h"
#include "ir/origin.h"
#include "passes/pass.h"
#include "passes/support/constants.h"
#include "passes/support/match.h"
#include "passes/support/rewrite.h"

#include <math.h>
#include <string.h>

enum {
  SMALL_ELEMENTS = 4096, // a larger view or iota costs a kernel less than its copy costs memory
  FREE_WORK = 64,        // always folded, whatever has been spent
  MOST_WORK = 1 << 20, // for one instruction, unless it is in proportion to the data that it reads
  BASE_BUDGET = 1 << 24, // for the whole program...
  BUDGET_PER_WEIGHT = 8, // ...plus this much for each element of its constants
};

typedef struct {
  bool foldable;
  bool uniform; // all its elements are `scalar`
  irc_scalar scalar;
  double weights; // the stored elements that it comes from

  bool wanted; // read by something that stays
  bool stored; // becomes a constant
  int readers; // evaluations that have yet to read it

  irc_origin origin;
  irc_tensor tensor;
  irc_store store;
} value_state;

static bool is_leaf(const irc_instruction *instruction) {
  return irc_op_is(instruction->op, IRC_TRAIT_CONSTANT);
}

static bool find_uniform(const irc_function *function, const irc_instruction *instruction,
                         const value_state *states, irc_scalar *scalar) {
  if (is_leaf(instruction)) {
    return irc_constant_uniform(instruction, scalar);
  }
  bool is_view = irc_is_plain_view(instruction->op);
  if ((!is_view && !irc_op_is(instruction->op, IRC_TRAIT_POINTWISE)) ||
      irc_type_varies(&instruction->type)) {
    return false;
  }
  irc_scalar operands[3] = {0};
  for (int i = 0; i < instruction->operand_count; i++) {
    if (!states[instruction->operands[i]].uniform) {
      return false;
    }
    operands[i] = states[instruction->operands[i]].scalar;
  }
  irc_dtype from = irc_operand(function, instruction, instruction->operand_count - 1)->type.dtype;
  *scalar = is_view ? operands[0]
                    : irc_evaluate_scalar(instruction->op, from, instruction->type.dtype, operands);
  return true;
}

static void find_foldable(const irc_function *function, value_state *states) {
  double budget = BASE_BUDGET;
  for (irc_value v = function->param_count; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    value_state *state = &states[v];
    double count = (double)irc_type_count(&instruction->type);
    state->uniform = find_uniform(function, instruction, states, &state->scalar);
    state->foldable = true;
    if (state->uniform || is_leaf(instruction)) {
      state->weights = state->uniform ? 1 : count;
      budget += BUDGET_PER_WEIGHT * state->weights;
      continue;
    }
    double weights = 0;
    double splats = 0;
    for (int i = 0; i < instruction->operand_count; i++) {
      const value_state *operand = &states[instruction->operands[i]];
      state->foldable &= operand->foldable;
      weights += operand->weights;
      splats += operand->uniform
                    ? (double)irc_type_count(&irc_operand(function, instruction, i)->type)
                    : 0;
    }
    double work = fmax(irc_evaluation_work(function, instruction), splats);
    state->foldable &= work <= FREE_WORK || work <= fmin(budget, fmax(MOST_WORK, 2 * weights));
    state->weights = fmin(weights, count);
    budget -= state->foldable ? work : 0;
  }
}

// Kernels read through views and widening casts at no cost. Weights in half precision stay so.
static bool is_worth_storing(const irc_function *function, const irc_instruction *instruction) {
  irc_op op = instruction->op;
  bool is_small = irc_type_count(&instruction->type) <= SMALL_ELEMENTS;
  if (op == IRC_OP_CAST) {
    irc_dtype from = irc_operand(function, instruction, 0)->type.dtype;
    return irc_dtype_size(instruction->type.dtype) <= irc_dtype_size(from) ||
           (is_small && !irc_is_half(from));
  }
  if (op == IRC_OP_BROADCAST) {
    return false;
  }
  // Axes that are merged out of order could not be read at one stride.
  if (op == IRC_OP_RESHAPE && irc_operand(function, instruction, 0)->op == IRC_OP_TRANSPOSE &&
      irc_operand(function, instruction, 0)->type.rank > instruction->type.rank) {
    return true;
  }
  return is_small || !(op == IRC_OP_IOTA || irc_op_is(op, IRC_TRAIT_VIEW));
}

static bool stays(const value_state *state) {
  return !state->foldable || (state->wanted && !state->stored);
}

static bool is_evaluated(const value_state *state) {
  return state->readers > 0 || (state->stored && !state->uniform);
}

static void choose_stored(const irc_function *function, value_state *states) {
  for (int i = 0; i < function->outputs.count; i++) {
    states[function->outputs.items[i].value].wanted = true;
  }
  for (irc_value v = function->instructions.count - 1; v >= function->param_count; v--) {
    const irc_instruction *instruction = irc_at(function, v);
    value_state *state = &states[v];
    state->stored = state->foldable && state->wanted && !is_leaf(instruction) &&
                    (state->uniform || is_worth_storing(function, instruction));
    for (int i = 0; i < instruction->operand_count; i++) {
      states[instruction->operands[i]].wanted |= stays(state);
      states[instruction->operands[i]].readers += is_evaluated(state) && !state->uniform;
    }
  }
}

static void release(irc_module *module, value_state *state) {
  if (--state->readers == 0) {
    irc_store_evict(&module->store, state->tensor.data, irc_type_bytes(&state->tensor.type));
    irc_store_free(&state->store);
  }
}

static bool evaluate(irc_rewrite *r, value_state *states) {
  irc_module *module = r->b.module;
  irc_instruction *instruction = irc_at(r->old, r->value);
  value_state *state = &states[r->value];
  if (state->uniform) {
    uint64_t element = 0;
    irc_scalar_store(instruction->type.dtype, &element, 0, state->scalar);
    irc_instruction splat = {IRC_OP_CONST, instruction->type, .data = &element, .splat = true};
    return irc_constant_tensor(module, &splat, &state->store, &state->tensor, r->b.diag);
  }
  if (is_leaf(instruction)) {
    return irc_constant_tensor(module, instruction, &state->store, &state->tensor, r->b.diag);
  }
  irc_tensor *operands = IRC_NEW(irc_tensor, instruction->operand_count);
  for (int i = 0; i < instruction->operand_count; i++) {
    operands[i] = states[instruction->operands[i]].tensor;
  }
  bool ok = irc_evaluate(module, instruction, operands, &state->tensor,
                         state->stored ? &module->store : &state->store, r->b.diag);
  for (int i = 0; i < instruction->operand_count; i++) {
    release(module, &states[instruction->operands[i]]);
  }
  free(operands);
  return ok;
}

static irc_value build_constant(irc_builder *b, const irc_type *type, const value_state *state) {
  b->origin = state->origin;
  if (state->uniform) {
    return irc_splat(b, type, state->scalar);
  }
  const char *data = state->tensor.data;
  size_t size = (size_t)irc_dtype_size(type->dtype);
  size_t bytes = irc_type_bytes(type);
  if (bytes > size && memcmp(data, data + size, bytes - size) == 0) {
    return irc_splat(b, type, irc_scalar_load(type->dtype, data, 0));
  }
  return irc_const(b, &state->tensor);
}

static void fold(irc_rewrite *r, value_state *states) {
  value_state *state = &states[r->value];
  state->origin = r->instruction->origin;
  for (int i = 0; i < r->instruction->operand_count; i++) {
    state->origin =
        irc_origin_merge(r->b.module, state->origin, states[r->instruction->operands[i]].origin);
  }
  if (is_evaluated(state) && !evaluate(r, states)) {
    return;
  }
  if (state->stored) {
    irc_rewrite_replace(r, build_constant(&r->b, &r->instruction->type, state));
  } else if (!stays(state)) {
    irc_rewrite_drop(r);
  }
}

bool irc_pass_fold_constants(irc_module *module, irc_function *function,
                             const irc_pass_facts *facts, irc_diag *diag) {
  (void)facts;
  if (irc_is_scheduled(function)) {
    return true;
  }
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  value_state *states = IRC_NEW(value_state, r.old->instructions.count);
  find_foldable(r.old, states);
  choose_stored(r.old, states);
  while (irc_rewrite_next(&r)) {
    if (states[r.value].foldable) {
      fold(&r, states);
    }
  }
  for (irc_value v = 0; irc_failed(diag) && v < r.old->instructions.count; v++) {
    irc_store_free(&states[v].store);
  }
  free(states);
  return irc_rewrite_end(&r);
}
