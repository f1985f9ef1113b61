// Evaluating the part of the draft that decides a shape, an axis or a branch.
#include "ir/interpreter.h"
#include "ir/onnx/importer.h"

// Shape arithmetic is tiny. These stop a shape that hangs on the model's real work, which would
// take the interpreter minutes and hold for one input only.
enum {
  MOST_FROZEN_ELEMENTS = 1 << 16,
  MOST_EVALUATED_ELEMENTS = 1 << 25,
};

static const irc_tensor *keep(irc_onnx_importer *importer, irc_tensor tensor) {
  return irc_arena_copy(&importer->arena, &tensor, sizeof tensor);
}

static const irc_tensor *freeze(irc_onnx_importer *importer, irc_value value) {
  const irc_instruction *param = irc_at(importer->draft.function, value);
  const irc_tensor *given = importer->facts.items[value].given;
  int64_t count = irc_type_count(&param->type);
  if (count > MOST_FROZEN_ELEMENTS) {
    irc_onnx_fail(importer,
                  "it needs a value when compiling that depends on the data in input '%s'",
                  param->name);
  }
  if (given == NULL) {
    irc_onnx_fail(importer,
                  "it needs the value of input '%s' when compiling: give it with --input %s=FILE",
                  param->name, param->name);
  }
  irc_dtype from = given->type.dtype;
  irc_dtype to = param->type.dtype;
  void *data = irc_arena_allocate(&importer->arena, irc_type_bytes(&param->type));
  for (int64_t i = 0; i < count; i++) {
    irc_scalar element = irc_scalar_load(from, given->data, i);
    irc_scalar_store(to, data, i, irc_scalar_cast(element, from, to));
  }
  irc_onnx_note(importer,
                "input '%s' is frozen at the value given, as node '%s' needs it when compiling",
                param->name, importer->node->source->name);
  return keep(importer, (irc_tensor){param->type, data});
}

// A bound on the elements that the interpreter visits.
static double cost_of(const irc_function *draft, const irc_instruction *instruction) {
  double cost = (double)irc_type_count(&instruction->type);
  irc_op op = instruction->op;
  if (irc_op_is(op, IRC_TRAIT_VIEW) || op == IRC_OP_GATHER) {
    return cost;
  }
  double largest = 0;
  for (int i = 0; i < instruction->operand_count; i++) {
    double count = (double)irc_type_count(&irc_operand(draft, instruction, i)->type);
    largest = count > largest ? count : largest;
  }
  bool nested = irc_op_is(op, IRC_TRAIT_CONTRACTION) || op == IRC_OP_MATMUL ||
                op == IRC_OP_CONV_TRANSPOSE || op == IRC_OP_MAX_POOL || op == IRC_OP_AVG_POOL;
  return nested ? cost * largest : cost + largest;
}

static void charge(irc_onnx_importer *importer, double cost) {
  if (cost > (double)(MOST_EVALUATED_ELEMENTS - importer->elements_evaluated)) {
    irc_onnx_fail(importer, "it needs a value when compiling that takes a large computation");
  }
  importer->elements_evaluated += (int64_t)cost;
}

static void compute(irc_onnx_importer *importer, irc_value value) {
  irc_function *draft = importer->draft.function;
  irc_instruction *instruction = irc_at(draft, value);
  irc_onnx_fact *facts = importer->facts.items;
  bool is_carried = instruction->op == IRC_OP_PARAM && value >= draft->param_count;
  if (is_carried || instruction->op == IRC_OP_FOR || instruction->op == IRC_OP_WHILE) {
    irc_onnx_fail(importer, "it needs a value when compiling that a loop computes as it runs");
  }
  bool may_set_sizes = instruction->op == IRC_OP_IF && importer->module->sizes->nodes.count > 0;
  if (may_set_sizes || irc_instruction_varies(draft, instruction)) {
    irc_onnx_fail(importer, "it needs a value when compiling that depends on a size that varies");
  }
  if (instruction->op == IRC_OP_PARAM) {
    facts[value].value = freeze(importer, value);
    return;
  }
  if (instruction->op == IRC_OP_STATE) {
    irc_onnx_fail(importer, "it needs a value when compiling that changes from run to run");
  }
  if (instruction->op == IRC_OP_CONST) {
    charge(importer, instruction->splat ? cost_of(draft, instruction) : 0);
    const void *data = irc_constant_data(importer->module, instruction, importer->diag);
    irc_onnx_check(importer);
    facts[value].value = keep(importer, (irc_tensor){instruction->type, data});
    return;
  }
  // What is folded at the end is small, and is never a reason to refuse a model.
  charge(importer, importer->node != NULL ? cost_of(draft, instruction) : 0);
  irc_tensor *operands = IRC_NEW(irc_tensor, instruction->operand_count + 1);
  irc_tensor *results = IRC_ARENA_NEW(&importer->arena, irc_tensor, instruction->result_count);
  for (int i = 0; i < instruction->operand_count; i++) {
    operands[i] = *facts[instruction->operands[i]].value;
  }
  irc_evaluate(importer->module, instruction, operands, results, &importer->evaluated,
               importer->diag);
  free(operands);
  irc_onnx_check(importer);
  for (int i = 0; i < instruction->result_count; i++) {
    facts[value + i].value = &results[i];
  }
}

const irc_tensor *irc_onnx_evaluate(irc_onnx_importer *importer, irc_value value) {
  irc_onnx_check(importer);
  irc_onnx_record_sources(importer);
  const irc_onnx_fact *facts = importer->facts.items;
  IRC_PUSH(importer->pending, value);
  while (importer->pending.count > 0) {
    int depth = importer->pending.count;
    irc_value next = importer->pending.items[depth - 1];
    const irc_instruction *instruction = irc_at(importer->draft.function, next);
    for (int i = 0; facts[next].value == NULL && i < instruction->operand_count; i++) {
      if (facts[instruction->operands[i]].value == NULL) {
        IRC_PUSH(importer->pending, instruction->operands[i]);
      }
    }
    if (importer->pending.count == depth) {
      importer->pending.count--;
      if (facts[next].value == NULL) {
        compute(importer, next);
        for (int i = 0; i < instruction->result_count; i++) {
          IRC_PUSH(importer->evaluations, next + i);
        }
      }
    }
  }
  return facts[value].value;
}
