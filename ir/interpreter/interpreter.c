// Running a function: the order of work, the lifetime of values, calls and checks.
#include "ir/interpreter.h"

#include "ir/attributes.h"
#include "ir/builder.h"
#include "ir/footprint.h"
#include "ir/interpreter/primitives.h"
#include "runtime/base/clock.h"

#include <string.h>

// A value, with the memory that it owns if it does not point into an input or a constant.
typedef struct {
  irc_tensor tensor;
  void *owned;
} slot;

// One run of an entry.
typedef struct {
  irc_module *module;
  void *const *states; // NULL for zeros
  slot *stored;        // the next value of each state
  int64_t *sizes;      // the values of the module's; NULL where nothing varies
} session;

static bool run_function(const session *s, const irc_function *function, const irc_tensor *inputs,
                         slot *outputs, const irc_observer *observer, irc_diag *diag);

static bool allocate(slot *value, const irc_type *type, irc_diag *diag) {
  size_t size = irc_type_bytes(type);
  bool fits = irc_memory_check((double)size, "a value", diag);
  value->owned = fits ? calloc(size ? size : 1, 1) : NULL;
  value->tensor = (irc_tensor){*type, value->owned};
  return value->owned != NULL ||
         irc_fail(diag, IRC_UNAVAILABLE, "not enough memory for %s", irc_type_name(type).text);
}

static bool duplicate(slot *value, const irc_tensor *tensor, irc_diag *diag) {
  bool ok = allocate(value, &tensor->type, diag);
  if (value->owned != NULL && irc_type_count(&tensor->type) > 0) {
    memcpy(value->owned, tensor->data, irc_type_bytes(&tensor->type));
  }
  return ok;
}

static void release(slot *values, int count) {
  for (int i = 0; i < count; i++) {
    free(values[i].owned);
    values[i].owned = NULL;
  }
}

static irc_evaluator *evaluator_of(irc_op op) {
  static irc_evaluator *const evaluators[IRC_OP_COUNT] = {
      [IRC_OP_IOTA] = irc_evaluate_iota,
      [IRC_OP_SIZE] = irc_evaluate_size,
      [IRC_OP_BITCAST] = irc_evaluate_copy,
      [IRC_OP_RESHAPE] = irc_evaluate_copy,
      [IRC_OP_TRANSPOSE] = irc_evaluate_transpose,
      [IRC_OP_BROADCAST] = irc_evaluate_broadcast,
      [IRC_OP_SLICE] = irc_evaluate_slice,
      [IRC_OP_PAD] = irc_evaluate_pad,
      [IRC_OP_WINDOW] = irc_evaluate_window,
      [IRC_OP_UNPACK] = irc_evaluate_unpack,
      [IRC_OP_DEQUANTIZE] = irc_evaluate_dequantize,
      [IRC_OP_CONTRACT] = irc_evaluate_contract,
      [IRC_OP_CONV] = irc_evaluate_conv,
      [IRC_OP_GATHER] = irc_evaluate_gather,
      [IRC_OP_GATHER_ELEMENTS] = irc_evaluate_gather_elements,
      [IRC_OP_CONCAT] = irc_evaluate_concat,
      [IRC_OP_UPDATE_SLICE] = irc_evaluate_update_slice,
      [IRC_OP_SCATTER] = irc_evaluate_scatter,
      [IRC_OP_CUMSUM] = irc_evaluate_scan,
      [IRC_OP_CUMPROD] = irc_evaluate_scan,
      [IRC_OP_ARG_SORT] = irc_evaluate_arg_sort,
      [IRC_OP_COPY] = irc_evaluate_copy,
      [IRC_OP_DELAY] = irc_evaluate_copy,
  };
  if (evaluators[op] == NULL && irc_op_is(op, IRC_TRAIT_POINTWISE | IRC_TRAIT_REDUCTION)) {
    return irc_op_is(op, IRC_TRAIT_POINTWISE) ? irc_evaluate_pointwise : irc_evaluate_reduce;
  }
  return evaluators[op];
}

static bool run_primitive(const irc_instruction *instruction, const irc_tensor *operands,
                          void *result, irc_diag *diag) {
  int64_t end_ns = 0;
  if (instruction->op == IRC_OP_DELAY) {
    double us = irc_get_float(instruction, "us") * (double)irc_get_int(instruction, "tasks");
    end_ns = irc_now_ns() + (int64_t)(us * 1e3);
  }
  irc_store scratch = {0};
  if (irc_type_count(&instruction->type) > 0) {
    irc_evaluation e = {instruction, &instruction->type, operands, result, &scratch, diag};
    evaluator_of(instruction->op)(&e);
  }
  irc_store_free(&scratch);
  while (end_ns != 0 && irc_now_ns() < end_ns) {
  }
  return !irc_failed(diag);
}

static bool run_constant(const irc_instruction *constant, slot *result, irc_diag *diag) {
  if (constant->data != NULL && (!constant->splat || constant->written_out)) {
    result->tensor = (irc_tensor){constant->type, constant->data};
    return true;
  }
  if (!allocate(result, &constant->type, diag)) {
    return false;
  }
  irc_constant_write(constant, result->owned);
  return true;
}

static bool run_check(const irc_instruction *check, const irc_tensor *operands, irc_diag *diag) {
  if (check->op == IRC_OP_EXPECT) {
    irc_tolerance tolerance = {irc_get_float(check, "atol"), irc_get_float(check, "rtol")};
    return irc_tensor_expect(&operands[0], &operands[1], tolerance, diag);
  }
  return irc_tensor_compare(&operands[0], &operands[1], (irc_tolerance){0}).mismatches == 0 ||
         irc_fail(diag, IRC_BAD_INPUT, "an input differs from the value that the program assumes");
}

static bool run_state(const session *s, const irc_instruction *instruction,
                      const irc_tensor *operands, slot *result, irc_diag *diag) {
  int64_t state = irc_get_int(instruction, "state");
  if (s->states == NULL) {
    return instruction->op == IRC_OP_STORE || allocate(result, &instruction->type, diag);
  }
  if (instruction->op == IRC_OP_STORE) {
    return duplicate(&s->stored[state], &operands[0], diag);
  }
  result->tensor = (irc_tensor){instruction->type, s->states[state]};
  return true;
}

// The expansion is built in a module of its own, which leaves the user's as it was.
static bool run_composite(const irc_instruction *composite, const irc_tensor *operands,
                          slot *results, irc_diag *diag) {
  irc_builder b = {irc_module_new(NULL), irc_function_new("expansion"), diag};
  IRC_PUSH(b.module->functions, b.function);
  b.module->path = NULL;
  irc_value *values = IRC_NEW(irc_value, composite->operand_count + composite->result_count);
  for (int i = 0; i < composite->operand_count; i++) {
    values[i] = irc_param(&b, NULL, &operands[i].type);
  }
  irc_expand(&b, composite, values, values + composite->operand_count);
  for (int i = 0; i < composite->result_count; i++) {
    irc_return(&b, values[composite->operand_count + i], NULL);
  }
  bool ok = !irc_failed(diag) &&
            run_function(&(session){b.module}, b.function, operands, results, NULL, diag);
  free(values);
  irc_module_free(b.module);
  return ok;
}

static int64_t number_in(const irc_tensor *one) {
  return irc_scalar_load(one->type.dtype, one->data, 0).i;
}

// `operands` are the function's first arguments.
static bool run_loop(const session *s, const irc_instruction *loop, int64_t limit,
                     const irc_tensor *operands, slot *results, irc_diag *diag) {
  const irc_function *body = irc_body(s->module, loop);
  int count = loop->result_count;
  irc_tensor *arguments = IRC_NEW(irc_tensor, body->param_count);
  slot *next = IRC_NEW(slot, count);
  bool ok = true;
  for (int i = 0; i < count && ok; i++) {
    ok = duplicate(&results[i], &operands[i], diag);
  }
  for (int64_t left = limit;
       left > 0 && ok && (loop->op != IRC_OP_WHILE || number_in(&results[0].tensor) != 0); left--) {
    for (int i = 0; i < body->param_count; i++) {
      arguments[i] = i < count ? results[i].tensor : operands[i];
    }
    ok = run_function(s, body, arguments, next, NULL, diag);
    release(results, count);
    memcpy(results, next, (size_t)count * sizeof *next);
    memset(next, 0, (size_t)count * sizeof *next);
  }
  free(next);
  free(arguments);
  return ok;
}

// The caller releases the results, even after an error.
static bool run_instruction(const session *s, const irc_instruction *instruction,
                            const irc_tensor *operands, slot *results, irc_diag *diag) {
  irc_op op = instruction->op;
  if (evaluator_of(op) != NULL) {
    return allocate(results, &instruction->type, diag) &&
           run_primitive(instruction, operands, results->owned, diag);
  }
  if (irc_op_is(op, IRC_TRAIT_CONSTANT)) {
    return run_constant(instruction, results, diag);
  }
  if (op == IRC_OP_STATE || op == IRC_OP_STORE) {
    return run_state(s, instruction, operands, results, diag);
  }
  if (irc_op_is(op, IRC_TRAIT_NO_RESULT)) {
    return run_check(instruction, operands, diag);
  }
  if (op == IRC_OP_REPEAT) {
    return run_loop(s, instruction, irc_get_int(instruction, "times"), operands, results, diag);
  }
  if (op == IRC_OP_FOR || op == IRC_OP_WHILE) {
    return run_loop(s, instruction, number_in(operands), operands + 1, results, diag);
  }
  if (op == IRC_OP_IF) {
    return run_function(s, irc_nth_body(s->module, instruction, number_in(operands) == 0),
                        operands + 1, results, NULL, diag);
  }
  const irc_function *body = irc_body(s->module, instruction);
  return body ? run_function(s, body, operands, results, NULL, diag)
              : run_composite(instruction, operands, results, diag);
}

// Runs a copy of the instruction that has this run's numbers in place of its sizes.
static bool run_varying(const session *s, const irc_instruction *instruction,
                        const irc_tensor *operands, slot *results, irc_diag *diag) {
  const irc_sizes *sizes = s->module->sizes;
  if (irc_size_in(s->sizes, instruction->need) < 0 && irc_body(s->module, instruction) == NULL) {
    return irc_sizes_refuse(sizes, s->sizes, instruction->need, irc_op_name(instruction->op), diag);
  }
  if (instruction->op == IRC_OP_SET_DIM) {
    bool ok = irc_sizes_set(sizes, s->sizes, irc_get_int(instruction, "dim"),
                            irc_scalar_load(IRC_I64, operands[0].data, 0).i, diag);
    irc_sizes_evaluate(sizes, s->sizes);
    return ok;
  }
  irc_arena arena = {0};
  irc_instruction fixed = *instruction;
  irc_attr *attrs = IRC_ARENA_NEW(&arena, irc_attr, fixed.attr_count);
  fixed.type = irc_type_in(s->sizes, &fixed.type);
  fixed.attrs = attrs;
  for (int i = 0; i < fixed.attr_count; i++) {
    attrs[i] = irc_attr_copy(&arena, &instruction->attrs[i]);
    irc_ints numbers = irc_attr_numbers(&attrs[i]);
    for (int64_t *n = (int64_t *)numbers.items; n < numbers.items + numbers.count; n++) {
      *n = irc_size_node_of(sizes, *n) ? irc_size_in(s->sizes, *n) : *n;
    }
  }
  bool ok = run_instruction(s, &fixed, operands, results, diag);
  irc_arena_free(&arena);
  return ok;
}

static bool run_step(const session *s, const irc_function *function, irc_value value, slot *values,
                     irc_diag *diag) {
  const irc_instruction *instruction = irc_at(function, value);
  irc_tensor *operands = IRC_NEW(irc_tensor, instruction->operand_count);
  for (int i = 0; i < instruction->operand_count; i++) {
    operands[i] = values[instruction->operands[i]].tensor;
  }
  bool varies = irc_instruction_varies(function, instruction);
  bool ok =
      (varies ? run_varying : run_instruction)(s, instruction, operands, &values[value], diag);
  if (!ok) {
    irc_diag_at(diag, s->module, instruction);
  }
  free(operands);
  return ok;
}

// The outputs own their memory. The caller releases them, even after an error.
static bool run_function(const session *s, const irc_function *function, const irc_tensor *inputs,
                         slot *outputs, const irc_observer *observer, irc_diag *diag) {
  slot *values = IRC_NEW(slot, function->instructions.count);
  irc_value *last = irc_find_last_uses(function);
  bool ok = true;
  for (irc_value v = 0; v < function->instructions.count && ok; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    if (v < function->param_count) {
      values[v].tensor = inputs[v];
    } else if (instruction->op != IRC_OP_RESULT) {
      ok = run_step(s, function, v, values, diag);
    }
    if (ok && observer != NULL && instruction->result_count > 0) {
      observer->value(observer->context, v, &values[v].tensor);
    }
    for (int i = 0; i < instruction->operand_count; i++) {
      release(&values[instruction->operands[i]], last[instruction->operands[i]] == v);
    }
    release(&values[v], last[v] == v);
  }
  for (int i = 0; i < function->outputs.count && ok; i++) {
    slot *value = &values[function->outputs.items[i].value];
    outputs[i] = *value;
    ok = value->owned != NULL || duplicate(&outputs[i], &value->tensor, diag);
    value->owned = NULL;
  }
  release(values, function->instructions.count);
  free(last);
  free(values);
  return ok;
}

// Copies the values to the store, unless there was an error, and frees them.
static bool deliver(slot *values, int count, irc_tensor *tensors, irc_store *store,
                    irc_diag *diag) {
  for (int i = 0; i < count && !irc_failed(diag); i++) {
    size_t size = irc_type_bytes(&values[i].tensor.type);
    void *data = irc_store_allocate(store, size, diag);
    tensors[i] = (irc_tensor){values[i].tensor.type, data};
    if (data != NULL && values[i].tensor.data != NULL) {
      memcpy(data, values[i].tensor.data, size);
    }
    release(&values[i], 1);
  }
  release(values, count);
  free(values);
  return !irc_failed(diag);
}

static bool bind_sizes(const session *s, const irc_function *function, const irc_tensor *inputs,
                       irc_diag *diag) {
  irc_sized_input *sized = IRC_NEW(irc_sized_input, function->param_count);
  for (irc_value v = 0; v < function->param_count; v++) {
    const irc_instruction *param = irc_at(function, v);
    sized[v] = (irc_sized_input){param->name ? param->name : "", param->type, inputs[v].type};
  }
  bool ok = irc_sizes_bind(s->module->sizes, s->sizes, sized, function->param_count, diag);
  free(sized);
  return ok;
}

bool irc_interpret_entry(irc_module *module, int entry, void *const *states,
                         const irc_tensor *inputs, irc_tensor *outputs, irc_store *store,
                         const irc_observer *observer, irc_diag *diag) {
  const irc_function *function = irc_entry_function(module, entry);
  session s = {module, states, IRC_NEW(slot, module->states.count),
               .sizes = irc_sizes_new_values(module->sizes)};
  slot *values = IRC_NEW(slot, function->outputs.count);
  if (module->sizes->nodes.count == 0 || bind_sizes(&s, function, inputs, diag)) {
    run_function(&s, function, inputs, values, observer, diag);
  }
  for (int i = 0; observer != NULL && i < observer->size_count; i++) {
    observer->sizes[i] = s.sizes[i];
  }
  free(s.sizes);
  bool ok = deliver(values, function->outputs.count, outputs, store, diag) &&
            irc_store_check_files(&module->store, diag);
  for (int i = 0; ok && states != NULL && i < module->states.count; i++) {
    if (s.stored[i].owned != NULL) {
      memcpy(states[i], s.stored[i].owned, irc_type_bytes(&module->states.items[i].type));
    }
  }
  release(s.stored, module->states.count);
  free(s.stored);
  return ok;
}

void **irc_interpreter_states(const irc_module *module, irc_store *store, irc_diag *diag) {
  void **states =
      (void **)irc_store_allocate(store, (size_t)module->states.count * sizeof *states, diag);
  for (int i = 0; !irc_failed(diag) && i < module->states.count; i++) {
    states[i] = irc_store_allocate(store, irc_type_bytes(&module->states.items[i].type), diag);
  }
  return irc_failed(diag) ? NULL : states;
}

bool irc_evaluate(irc_module *module, const irc_instruction *instruction,
                  const irc_tensor *operands, irc_tensor *results, irc_store *store,
                  irc_diag *diag) {
  if (evaluator_of(instruction->op) != NULL) {
    void *data = irc_store_allocate(store, irc_type_bytes(&instruction->type), diag);
    bool ok = data != NULL && run_primitive(instruction, operands, data, diag);
    results[0] = (irc_tensor){instruction->type, data};
    return ok;
  }
  slot *values = IRC_NEW(slot, instruction->result_count);
  run_instruction(&(session){module}, instruction, operands, values, diag);
  return deliver(values, instruction->result_count, results, store, diag);
}
