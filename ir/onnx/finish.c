// Turning the draft into the module's main function: small constant expressions become constants,
// what only decided shapes is left behind, and the nodes that remain get their origins.
#include "ir/onnx/importer.h"
#include "ir/origin.h"

#include <string.h>

// Enough for any shape arithmetic. Larger expressions are the passes' business: folding them here
// would copy weights.
enum { MOST_FOLDED_ELEMENTS = 256 };

typedef struct {
  bool folds; // it is, or will become, a small constant
  bool needed;
  irc_value copy;
} outcome;

static void find_folds(const irc_function *draft, outcome *outcomes) {
  for (irc_value value = draft->param_count; value < draft->instructions.count; value++) {
    const irc_instruction *instruction = irc_at(draft, value);
    bool folds =
        irc_type_count(&instruction->type) <= MOST_FOLDED_ELEMENTS &&
        !irc_instruction_varies(draft, instruction) &&
        !irc_op_is(instruction->op, IRC_TRAIT_DECODES | IRC_TRAIT_INTERNAL | IRC_TRAIT_CONTROL);
    for (int i = 0; i < instruction->operand_count; i++) {
      folds = folds && outcomes[instruction->operands[i]].folds;
    }
    outcomes[value].folds = folds && instruction->result_count == 1;
  }
}

static void find_needed(irc_onnx_importer *importer, outcome *outcomes) {
  const irc_function *draft = importer->draft.function;
  for (int i = 0; i < draft->outputs.count; i++) {
    outcomes[draft->outputs.items[i].value].needed = true;
  }
  for (irc_value value = draft->instructions.count - 1; value >= 0; value--) {
    const irc_instruction *instruction = irc_at(draft, value);
    outcomes[value].needed |=
        instruction->op == IRC_OP_STORE ||
        (instruction->op == IRC_OP_SET_DIM && importer->facts.items[value].owner == NULL);
    if (outcomes[value].needed && instruction->op == IRC_OP_PARAM && value >= draft->param_count) {
      irc_onnx_fail(importer, "it changes from one round of a loop to the next");
    }
    if (!outcomes[value].needed || outcomes[value].folds) {
      continue;
    }
    for (int i = 0; i < instruction->operand_count; i++) {
      outcomes[instruction->operands[i]].needed = true;
    }
    for (int i = 1; i < instruction->result_count; i++) {
      outcomes[value + i].needed = true;
    }
  }
}

static irc_value copy_of_tensor(irc_onnx_importer *importer, irc_builder *b,
                                const irc_tensor *tensor) {
  size_t size = irc_type_bytes(&tensor->type);
  void *data = irc_arena_allocate(&importer->module->arena, size);
  if (size != 0) {
    memcpy(data, tensor->data, size);
  }
  return irc_const(b, &(irc_tensor){tensor->type, data});
}

static bool is_leaf(const irc_instruction *instruction) {
  return instruction->op == IRC_OP_CONST || instruction->op == IRC_OP_PARAM ||
         instruction->op == IRC_OP_STATE;
}

void irc_onnx_give_origin(irc_onnx_importer *importer, irc_value value) {
  irc_instruction *instruction = irc_at(importer->draft.function, value);
  irc_onnx_source *source = importer->facts.items[value].source;
  if (!is_leaf(instruction) && source != NULL) {
    if (source->origin == 0) {
      source->origin = irc_origin_new(importer->module, (irc_source){source->name}, source->op);
      irc_origin_place(importer->module, source->origin, source->module);
    }
    instruction->origin = source->origin;
  }
}

static irc_value copy_instruction(irc_onnx_importer *importer, irc_builder *b, irc_value value,
                                  const outcome *outcomes) {
  irc_instruction *instruction = irc_at(importer->draft.function, value);
  if (!is_leaf(instruction) && outcomes[value].folds) {
    irc_value constant = copy_of_tensor(importer, b, irc_onnx_evaluate(importer, value));
    if (instruction->name != NULL) {
      irc_set_name(b, constant, instruction->name);
    }
    return constant;
  }
  irc_onnx_give_origin(importer, value);
  irc_value *operands = IRC_ARENA_NEW(&importer->arena, irc_value, instruction->operand_count);
  for (int i = 0; i < instruction->operand_count; i++) {
    operands[i] = outcomes[instruction->operands[i]].copy;
  }
  return irc_clone(b, instruction, operands);
}

static void copy_params(irc_onnx_importer *importer, irc_builder *b, outcome *outcomes) {
  const irc_function *draft = importer->draft.function;
  for (irc_value value = 0; value < draft->param_count; value++) {
    outcomes[value].copy = irc_param(b, irc_at(draft, value)->name, &irc_at(draft, value)->type);
  }
  for (irc_value value = 0; value < draft->param_count; value++) {
    const irc_tensor *frozen = importer->facts.items[value].value;
    if (frozen != NULL) {
      irc_value constant = copy_of_tensor(importer, b, frozen);
      irc_emit(b, IRC_OP_ASSUME, IRC_OPERANDS(outcomes[value].copy, constant), IRC_NO_ATTRS);
    }
  }
}

void irc_onnx_finish(irc_onnx_importer *importer) {
  irc_module *module = importer->module;
  const irc_function *draft = importer->draft.function;
  irc_onnx_record_sources(importer);
  outcome *outcomes = IRC_ARENA_NEW(&importer->arena, outcome, draft->instructions.count);
  find_folds(draft, outcomes);
  find_needed(importer, outcomes);

  irc_builder b = {module, irc_function_new("main"), importer->diag};
  module->main = module->functions.count;
  IRC_PUSH(module->functions, b.function);
  copy_params(importer, &b, outcomes);
  for (irc_value value = draft->param_count; value < draft->instructions.count; value++) {
    if (outcomes[value].needed) {
      outcomes[value].copy = copy_instruction(importer, &b, value, outcomes);
      irc_onnx_check(importer);
    }
  }
  for (int i = 0; i < draft->outputs.count; i++) {
    irc_return(&b, outcomes[draft->outputs.items[i].value].copy, draft->outputs.items[i].name);
  }
}
