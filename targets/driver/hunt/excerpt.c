// Excerpts: parts of a program, made into programs of their own with the interpreter's values.
#include "targets/driver/hunt/excerpt.h"

#include "ir/origin.h"

// Whether a value that is not omitted reads each one. The caller frees the array.
static bool *find_operands(const irc_function *function, const irc_role *roles) {
  bool *is_read = IRC_NEW(bool, function->instructions.count);
  for (irc_value v = 0; v < function->instructions.count; v++) {
    for (int i = 0; roles[v] != IRC_OMITTED && i < irc_at(function, v)->operand_count; i++) {
      is_read[irc_at(function, v)->operands[i]] = true;
    }
  }
  return is_read;
}

int irc_excerpt_trim(const irc_trace *trace, irc_role *roles) {
  const irc_function *function = trace->function;
  bool *needed = IRC_NEW(bool, function->instructions.count);
  int count = 0;
  for (irc_value v = function->instructions.count - 1; v >= 0; v--) {
    const irc_instruction *instruction = irc_at(function, v);
    bool is_given =
        instruction->op == IRC_OP_PARAM || instruction->op == IRC_OP_STATE ||
        irc_op_is(instruction->op, IRC_TRAIT_CONSTANT | IRC_TRAIT_NO_RESULT) ||
        (instruction->op == IRC_OP_RESULT && roles[instruction->operands[0]] == IRC_OMITTED);
    if (is_given || (roles[v] == IRC_COMPUTED && !needed[v])) {
      roles[v] = IRC_OMITTED;
    }
    for (int i = 0; roles[v] != IRC_OMITTED && i < instruction->operand_count; i++) {
      needed[instruction->operands[i]] = true;
    }
    count += roles[v] != IRC_OMITTED;
  }
  free(needed);
  return count;
}

static void take_origin(irc_builder *b, const irc_trace *trace, const irc_instruction *original) {
  if (original->origin == 0) {
    b->origin = irc_origin_new(b->module, (irc_source){"%input"}, "copy");
    return;
  }
  irc_origin_entry first = irc_origin_first(trace->module, original->origin);
  b->origin = irc_origin_new(b->module, first.source, first.op);
}

static irc_value clone(irc_builder *b, const irc_trace *trace, const irc_instruction *original,
                       const irc_value *mapped);

// Returns the copy's position.
static int clone_function(const irc_builder *outer, const irc_trace *trace,
                          const irc_function *original) {
  irc_builder b = {outer->module, irc_function_new(original->name), outer->diag};
  irc_value *mapped = IRC_NEW(irc_value, original->instructions.count);
  for (irc_value v = 0; v < original->instructions.count; v++) {
    if (v >= original->param_count) {
      take_origin(&b, trace, irc_at(original, v));
    }
    mapped[v] = clone(&b, trace, irc_at(original, v), mapped);
  }
  b.function->param_count = original->param_count;
  for (int i = 0; i < original->outputs.count; i++) {
    irc_return(&b, mapped[original->outputs.items[i].value], original->outputs.items[i].name);
  }
  free(mapped);
  IRC_PUSH(b.module->functions, b.function);
  return b.module->functions.count - 1;
}

static irc_value clone(irc_builder *b, const irc_trace *trace, const irc_instruction *original,
                       const irc_value *mapped) {
  irc_value *operands = IRC_NEW(irc_value, original->operand_count);
  for (int i = 0; i < original->operand_count; i++) {
    operands[i] = mapped[original->operands[i]];
  }
  irc_instruction copy = *original;
  copy.origin = b->origin;
  copy.line = copy.column = 0;
  irc_attr bodies[2];
  for (int i = 0; i < irc_body_count(original); i++) {
    bodies[i] = original->attrs[i];
    bodies[i].integer = clone_function(b, trace, irc_nth_body(trace->module, original, i));
    copy.attrs = bodies;
  }
  irc_value value = irc_clone(b, &copy, operands);
  free(operands);
  return value;
}

// A value that the excerpt reads and does not compute.
static irc_value supply(irc_builder *b, const irc_trace *trace, irc_value v) {
  const irc_instruction *original = irc_at(trace->function, v);
  if (original->op == IRC_OP_RANDOM || original->op == IRC_OP_CONST) {
    return clone(b, trace, original, &(irc_value){IRC_NO_VALUE});
  }
  irc_origin origin = b->origin;
  b->origin = 0;
  irc_value value = irc_const(b, &trace->values[v]);
  b->origin = origin;
  value = trace->is_constant[v] ? value : irc_unary(b, IRC_OP_COPY, value);
  if (original->name != NULL) {
    irc_set_name(b, value, original->name);
  }
  return value;
}

static void check(irc_builder *b, const irc_trace *trace, irc_value v, irc_value got) {
  irc_tolerance tolerance = irc_tolerance_for(trace->accuracy, &trace->values[v]);
  b->origin = 0;
  irc_value want = irc_const(b, &trace->values[v]);
  irc_set_name(b, want, "want");
  irc_emit(
      b, IRC_OP_EXPECT, IRC_OPERANDS(got, want),
      IRC_ATTRS(irc_float_attr("atol", tolerance.atol), irc_float_attr("rtol", tolerance.rtol)));
}

bool irc_excerpt_build(const irc_trace *trace, const irc_role *roles, bool closed,
                       irc_excerpt *excerpt, irc_diag *diag) {
  const irc_function *function = trace->function;
  irc_module *module = irc_module_new(trace->module->path);
  irc_builder b = {module, irc_function_new("main"), diag};
  IRC_PUSH(module->functions, b.function);
  module->main = 0;
  *excerpt = (irc_excerpt){module};
  bool *is_read = find_operands(function, roles);
  irc_value *mapped = IRC_NEW(irc_value, function->instructions.count);
  for (irc_value v = 0; v < function->instructions.count; v++) {
    if (!closed && is_read[v] && roles[v] == IRC_OMITTED && !trace->is_constant[v]) {
      const char *name = irc_arena_format(&module->arena, "input_%d", excerpt->inputs.count);
      mapped[v] = irc_param(&b, name, &trace->values[v].type);
      IRC_PUSH(excerpt->inputs, trace->values[v]);
      is_read[v] = false;
    }
  }
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *original = irc_at(function, v);
    irc_value producer = original->op == IRC_OP_RESULT ? original->operands[0] : v;
    if (roles[producer] != IRC_OMITTED || is_read[v]) {
      take_origin(&b, trace, original);
      mapped[v] = roles[producer] != IRC_OMITTED ? clone(&b, trace, original, mapped)
                                                 : supply(&b, trace, v);
    }
  }
  for (irc_value v = 0; v < function->instructions.count; v++) {
    if (roles[v] == IRC_CHECKED && closed) {
      check(&b, trace, v, mapped[v]);
    } else if (roles[v] == IRC_CHECKED) {
      irc_return(&b, mapped[v],
                 irc_arena_format(&module->arena, "output_%d", b.function->outputs.count));
    }
  }
  free(is_read);
  free(mapped);
  return !irc_failed(diag);
}

void irc_excerpt_free(irc_excerpt *excerpt) {
  irc_module_free(excerpt->module);
  free(excerpt->inputs.items);
  *excerpt = (irc_excerpt){0};
}
