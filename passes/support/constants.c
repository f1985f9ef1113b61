// Computing, while compiling, values that depend on no input.
#include "passes/support/constants.h"

#include "ir/interpreter.h"
#include "passes/support/match.h"

#include <math.h>
#include <string.h>

enum {
  MOST_INSTRUCTIONS = 64, // behind one value that is tried
  SORT_STEPS = 16,        // for each element
  LONGEST_DECODED = 1 << 14,
};

// The products that make one element of a contraction.
static double summed_extent(const irc_function *function, const irc_instruction *contract) {
  irc_ints result = irc_get_ints(contract, "result");
  irc_ints sides[] = {irc_get_ints(contract, "lhs"), irc_get_ints(contract, "rhs")};
  double extent = 1;
  for (int side = 0; side < 2; side++) {
    for (int d = 0; d < sides[side].count; d++) {
      int64_t label = sides[side].items[d];
      if (irc_label_position(result, label) < 0 &&
          (side == 0 || irc_label_position(sides[0], label) < 0)) {
        extent *= (double)irc_max(irc_operand(function, contract, side)->type.dims[d], 1);
      }
    }
  }
  return extent;
}

double irc_evaluation_work(const irc_function *function, const irc_instruction *instruction) {
  irc_op op = instruction->op;
  if (irc_instruction_varies(function, instruction)) {
    return INFINITY;
  }
  double count = (double)irc_type_count(&instruction->type);
  if (!irc_is_pure(instruction) || irc_op_is(op, IRC_TRAIT_COMPOSITE) || op == IRC_OP_ATTENTION) {
    return INFINITY;
  }
  // Weights stay compact. A bias or a short table is better decoded once.
  if (irc_op_is(op, IRC_TRAIT_DECODES)) {
    return instruction->type.rank <= 1 && count <= LONGEST_DECODED ? count : INFINITY;
  }
  if (irc_op_is(op, IRC_TRAIT_CONSTANT)) {
    return instruction->splat || instruction->data == NULL ? count : 0;
  }
  if (op == IRC_OP_CONTRACT) {
    return count * summed_extent(function, instruction);
  }
  if (op == IRC_OP_CONV) {
    const irc_type *weights = &irc_operand(function, instruction, 1)->type;
    return count * (1 + (double)irc_type_count(weights) / (double)irc_max(weights->dims[0], 1));
  }
  if (irc_op_is(op, IRC_TRAIT_REDUCTION) || op == IRC_OP_SCATTER) {
    int read = instruction->operand_count - 1;
    return count + (double)irc_type_count(&irc_operand(function, instruction, read)->type);
  }
  return op == IRC_OP_ARG_SORT ? count * SORT_STEPS : count;
}

bool irc_constant_tensor(irc_module *module, irc_instruction *constant, irc_store *store,
                         irc_tensor *tensor, irc_diag *diag) {
  tensor->type = constant->type;
  if (!constant->splat) {
    tensor->data = irc_constant_data(module, constant, diag);
    return !irc_failed(diag);
  }
  void *data = irc_store_allocate(store, irc_type_bytes(&constant->type), diag);
  if (data != NULL) {
    irc_constant_write(constant, data);
  }
  tensor->data = data;
  return data != NULL;
}

static bool is_affordable(const irc_function *function, irc_value value, int *instructions_left,
                          double *work_left) {
  const irc_instruction *instruction = irc_at(function, value);
  *work_left -= irc_evaluation_work(function, instruction);
  bool affordable = --*instructions_left >= 0 && *work_left >= 0;
  for (int i = 0; affordable && i < instruction->operand_count; i++) {
    affordable = is_affordable(function, instruction->operands[i], instructions_left, work_left);
  }
  return affordable;
}

static bool evaluate(irc_module *module, const irc_function *function, irc_value value,
                     irc_store *store, irc_tensor *tensor, irc_diag *diag) {
  irc_instruction *instruction = irc_at(function, value);
  if (irc_op_is(instruction->op, IRC_TRAIT_CONSTANT)) {
    return irc_constant_tensor(module, instruction, store, tensor, diag);
  }
  irc_tensor *operands = IRC_NEW(irc_tensor, instruction->operand_count);
  bool ok = true;
  for (int i = 0; ok && i < instruction->operand_count; i++) {
    ok = evaluate(module, function, instruction->operands[i], store, &operands[i], diag);
  }
  ok = ok && irc_evaluate(module, instruction, operands, tensor, store, diag);
  free(operands);
  return ok;
}

bool irc_try_evaluate(irc_module *module, const irc_function *function, irc_value value,
                      double most_work, irc_store *store, irc_tensor *tensor) {
  int instructions_left = MOST_INSTRUCTIONS;
  if (!is_affordable(function, value, &instructions_left, &most_work)) {
    return false;
  }
  irc_diag ignored = {0};
  return evaluate(module, function, value, store, tensor, &ignored);
}

void *irc_derived_data(irc_builder *b, const irc_tensor *source, irc_dtype dtype, int64_t variant,
                       size_t size, bool *is_new) {
  irc_module *module = b->module;
  int id = module->derived.count;
  if (source != NULL) {
    int64_t key[IRC_MAX_RANK + 4] = {(int64_t)(intptr_t)source->data, source->type.dtype, dtype,
                                     variant};
    memcpy(key + 4, source->type.dims, sizeof source->type.dims);
    id = irc_table_intern(&module->derived_ids, key, sizeof key, id);
  }
  *is_new = id == module->derived.count;
  if (*is_new) {
    IRC_PUSH(module->derived, irc_store_allocate(&module->store, size, b->diag));
  }
  return module->derived.items[id];
}
