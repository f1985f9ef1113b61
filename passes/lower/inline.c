// inline: replaces each `call` and `repeat` by copies of its body. A long `repeat` becomes a `for`.
// Each branch and loop gets bodies of its own, which call nothing and take states as arguments.
#include "ir/calls.h"
#include "ir/origin.h"
#include "passes/optimise/dce.h"
#include "passes/pass.h"
#include "passes/support/bodies.h"

#include <string.h>

// Builds one function.
typedef struct {
  irc_builder *b;
  const irc_call_summary *summaries;
  int function_count; // before this pass
  irc_value **values; // for each function: the new value of each of its own, in the latest copy
  irc_value *states;  // in a body: the parameter that stands for each state that it reads
  const char *caller; // the module path of the copy in hand, or NULL
  int *copies;        // of each function so far, which numbers them; -1 for one with a single use
} inliner;

static inliner inliner_for(irc_builder *b, const irc_call_summary *summaries, int function_count,
                           int *copies) {
  return (inliner){b, summaries, function_count, IRC_NEW(irc_value *, function_count),
                   .copies = copies};
}

// The caller frees the array.
static int *find_repeated(const irc_module *module) {
  int *copies = IRC_NEW(int, module->functions.count);
  for (int f = 0; f < module->functions.count; f++) {
    const irc_function *function = module->functions.items[f];
    for (irc_value v = 0; v < function->instructions.count; v++) {
      const irc_instruction *call = irc_at(function, v);
      if (call->op == IRC_OP_CALL || call->op == IRC_OP_REPEAT) {
        copies[irc_body_position(call, 0)] += call->op == IRC_OP_CALL ? 1 : 2;
      }
    }
  }
  for (int f = 0; f < module->functions.count; f++) {
    copies[f] = copies[f] > 1 ? 0 : -1;
  }
  return copies;
}

// An importer's functions are its own invention, and no modules of the user's.
static const char *path_of_copy(inliner *in, int64_t index) {
  irc_module *module = in->b->module;
  if (module->source == NULL) {
    return NULL;
  }
  const char *outer = in->caller != NULL ? in->caller : "";
  const char *slash = in->caller != NULL ? "/" : "";
  const char *name = module->functions.items[index]->name;
  return in->copies[index] < 0
             ? irc_arena_format(&module->arena, "%.200s%s%.50s", outer, slash, name)
             : irc_arena_format(&module->arena, "%.200s%s%.50s/%d", outer, slash, name,
                                in->copies[index]++);
}

static void inliner_free(inliner *in) {
  for (int i = 0; i < in->function_count; i++) {
    free(in->values[i]);
  }
  free((void *)in->values);
  free(in->states);
}

static bool is_replaced(const irc_module *module, const irc_instruction *instruction) {
  return instruction->op == IRC_OP_CALL || instruction->op == IRC_OP_REPEAT ||
         (irc_op_is(instruction->op, IRC_TRAIT_CONTROL) && !irc_owns_bodies(module, instruction));
}

static void replace(inliner *in, const irc_instruction *instruction, irc_value *operands,
                    irc_value *results);

// Sets values[v], and those of any further results.
static void copy_instruction(inliner *in, const irc_function *body, irc_value v,
                             irc_value *values) {
  const irc_instruction *instruction = irc_at(body, v);
  irc_value *operands = IRC_NEW(irc_value, instruction->operand_count);
  for (int i = 0; i < instruction->operand_count; i++) {
    operands[i] = values[instruction->operands[i]];
  }
  if (is_replaced(in->b->module, instruction)) {
    replace(in, instruction, operands, &values[v]);
  } else if (instruction->op == IRC_OP_STATE && in->states != NULL) {
    values[v] = in->states[irc_get_int(instruction, "state")];
  } else {
    irc_instruction copy = *instruction;
    copy.origin = irc_origin_fork_within(in->b->module, instruction->origin, in->caller);
    values[v] = irc_clone(in->b, &copy, operands);
  }
  free(operands);
}

// All copies share the function's constants. `results` may be `arguments`.
static void copy_function(inliner *in, int64_t index, const irc_value *arguments,
                          irc_value *results) {
  const irc_function *body = in->b->module->functions.items[index];
  bool first_copy = in->values[index] == NULL;
  if (first_copy) {
    in->values[index] = IRC_NEW(irc_value, body->instructions.count);
  }
  const char *caller = in->caller;
  in->caller = path_of_copy(in, index);
  irc_value *values = in->values[index];
  memcpy(values, arguments, (size_t)body->param_count * sizeof *values);
  for (irc_value v = body->param_count; v < body->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(body, v);
    bool is_set = instruction->op == IRC_OP_RESULT
                      ? is_replaced(in->b->module, irc_operand(body, instruction, 0))
                      : !first_copy && irc_op_is(instruction->op, IRC_TRAIT_CONSTANT);
    if (!is_set) {
      copy_instruction(in, body, v, values);
    }
  }
  for (int i = 0; i < body->outputs.count; i++) {
    results[i] = values[body->outputs.items[i].value];
  }
  in->caller = caller;
}

// Each copy's results overwrite the first arguments.
static void unroll(inliner *in, int64_t index, int64_t times, irc_value *arguments) {
  for (; times > 0 && !irc_failed(in->b->diag); times--) {
    copy_function(in, index, arguments, arguments);
  }
}

static void find_states(const irc_module *module, const irc_instruction *instruction, bool *visited,
                        bool *is_read) {
  if (instruction->op == IRC_OP_STATE) {
    is_read[irc_get_int(instruction, "state")] = true;
  }
  for (int i = 0; i < irc_body_count(instruction); i++) {
    if (!visited[irc_body_position(instruction, i)]) {
      visited[irc_body_position(instruction, i)] = true;
      const irc_function *body = irc_nth_body(module, instruction, i);
      for (irc_value v = 0; v < body->instructions.count; v++) {
        find_states(module, irc_at(body, v), visited, is_read);
      }
    }
  }
}

// A body of `times` copies of a function. Returns its position.
static int build_body(const inliner *outer, irc_op op, int index, int64_t times,
                      const bool *is_read) {
  irc_module *module = outer->b->module;
  const irc_function *source = module->functions.items[index];
  int position = module->functions.count;
  irc_builder b =
      irc_begin_body(outer->b, source->name, op == IRC_OP_IF ? 0 : source->outputs.count);
  inliner in = inliner_for(&b, outer->summaries, outer->function_count, outer->copies);
  in.caller = outer->caller;
  irc_value *values = IRC_NEW(irc_value, source->param_count + source->outputs.count);
  for (irc_value v = 0; v < source->param_count; v++) {
    values[v] = irc_param(&b, irc_at(source, v)->name, &irc_at(source, v)->type);
  }
  in.states = IRC_NEW(irc_value, module->states.count + 1);
  for (int i = 0; i < module->states.count; i++) {
    const irc_state *state = &module->states.items[i];
    in.states[i] = is_read[i] ? irc_param(&b, state->name, &state->type) : IRC_NO_VALUE;
  }
  unroll(&in, index, times, values);
  for (int i = 0; i < source->outputs.count; i++) {
    irc_return(&b, values[i], source->outputs.items[i].name);
  }
  free(values);
  inliner_free(&in);
  return position;
}

// A branch or a loop on the functions of `model`, each `times` over.
static void build_control(inliner *in, irc_op op, const irc_instruction *model, int64_t times,
                          irc_value decider, const irc_value *arguments, irc_value *results) {
  irc_module *module = in->b->module;
  bool *visited = IRC_NEW(bool, in->function_count);
  bool *is_read = IRC_NEW(bool, module->states.count);
  find_states(module, model, visited, is_read);
  irc_builder b = {module,      in->b->function,
                   in->b->diag, irc_origin_fork(module, model->origin),
                   model->line, model->column};
  IRC_VECTOR(irc_value) operands = {0};
  IRC_PUSH(operands, decider);
  for (int i = 0; i < irc_body(module, model)->param_count; i++) {
    IRC_PUSH(operands, arguments[i]);
  }
  for (int i = 0; i < module->states.count; i++) {
    if (is_read[i]) {
      IRC_PUSH(operands, in->states != NULL ? in->states[i] : irc_read_state(&b, i));
    }
  }
  int bodies[2] = {0};
  for (int i = 0; i < irc_body_count(model); i++) {
    bodies[i] = build_body(in, op, irc_body_position(model, i), times, is_read);
  }
  irc_value first = irc_emit_control(&b, op, operands.items, operands.count, bodies);
  for (int i = 0; i < model->result_count; i++) {
    results[i] = first == IRC_NO_VALUE ? first : first + i;
  }
  irc_set_name(&b, model->result_count > 0 ? first : IRC_NO_VALUE, model->name);
  free(operands.items);
  free(is_read);
  free(visited);
}

static void replace(inliner *in, const irc_instruction *instruction, irc_value *operands,
                    irc_value *results) {
  int index = irc_body_position(instruction, 0);
  if (instruction->op == IRC_OP_CALL) {
    copy_function(in, index, operands, results);
    return;
  }
  if (instruction->op != IRC_OP_REPEAT) {
    build_control(in, instruction->op, instruction, 1, operands[0], operands + 1, results);
    return;
  }
  int64_t times = irc_get_int(instruction, "times");
  int64_t per_round = irc_steps_per_round(&in->summaries[index], times);
  if (per_round > 0) {
    irc_value rounds = irc_splat(in->b, &(irc_type){IRC_I64}, (irc_scalar){.i = times / per_round});
    build_control(in, IRC_OP_FOR, instruction, per_round, rounds, operands, operands);
    times %= per_round;
  }
  unroll(in, index, times, operands);
  memcpy(results, operands, (size_t)instruction->result_count * sizeof *results);
}

bool irc_pass_inline(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                     irc_diag *diag) {
  (void)facts;
  if (module->functions.count == 1 || function->is_body) {
    return true;
  }
  irc_call_summary *summaries = irc_summarise_calls(module, diag);
  if (summaries == NULL) {
    return false;
  }
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  inliner in = inliner_for(&r.b, summaries, module->functions.count, find_repeated(module));
  while (irc_rewrite_next(&r)) {
    if (is_replaced(module, r.instruction)) {
      replace(&in, r.instruction, r.operands, &r.mapped[r.value]);
      irc_rewrite_drop(&r);
    } else if (r.instruction->op == IRC_OP_RESULT &&
               is_replaced(module, irc_operand(r.old, r.instruction, 0))) {
      irc_rewrite_drop(&r);
    }
  }
  free(in.copies);
  inliner_free(&in);
  free(summaries);
  if (!irc_rewrite_end(&r)) {
    return false;
  }
  irc_remove_unused_functions(module);
  return true;
}
