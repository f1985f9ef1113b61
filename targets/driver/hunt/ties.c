// Finding a program's roundings, and comparing their results.
#include "targets/driver/hunt/ties.h"

#include "ir/interpreter.h"
#include "passes/support/constants.h"

#include <math.h>

enum { LONGEST_CHAIN = 5 }; // a round, its zero point, two limits and a cast

// Whether the result moves by no more than the first operand does.
static bool keeps_steps(const irc_function *function, const irc_instruction *instruction) {
  irc_op op = instruction->op;
  return (op == IRC_OP_ADD || op == IRC_OP_MIN || op == IRC_OP_MAX || op == IRC_OP_CAST) &&
         irc_is_float(irc_operand(function, instruction, 0)->type.dtype) &&
         irc_same_shape(&irc_operand(function, instruction, 0)->type, &instruction->type);
}

// The rounding whose steps the value has, or IRC_NO_VALUE.
static irc_value rounding_under(const irc_trace *trace, irc_value value) {
  const irc_function *function = trace->function;
  const irc_instruction *instruction = irc_at(function, value);
  if (trace->has_precision && instruction->op == IRC_OP_CAST &&
      irc_is_half(instruction->type.dtype) &&
      irc_operand(function, instruction, 0)->type.dtype == IRC_F32) {
    return value;
  }
  for (int i = 1; i < LONGEST_CHAIN && keeps_steps(function, irc_at(function, value)); i++) {
    value = irc_at(function, value)->operands[0];
  }
  return irc_at(function, value)->op == IRC_OP_ROUND ? value : IRC_NO_VALUE;
}

int irc_check_roundings(const irc_trace *trace, irc_role *roles) {
  int count = 0;
  bool *has_codes = IRC_NEW(bool, trace->function->instructions.count);
  for (irc_value v = trace->function->instructions.count - 1; v >= 0; v--) {
    irc_value rounding = trace->is_constant[v] ? IRC_NO_VALUE : rounding_under(trace, v);
    bool is_codes = irc_is_integer(irc_at(trace->function, v)->type.dtype);
    if (rounding != IRC_NO_VALUE && (is_codes || (rounding == v && !has_codes[v]))) {
      has_codes[rounding] = true;
      roles[v] = IRC_CHECKED;
      count++;
    }
  }
  free(has_codes);
  return count;
}

// How far apart the results are for the ends of the operand's tolerance.
static double doubt(const irc_instruction *rounding, double operand, irc_tolerance tolerance) {
  double margin = tolerance.atol + (tolerance.rtol * fabs(operand));
  irc_scalar ends[] = {{.f = operand - margin}, {.f = operand + margin}};
  return irc_evaluate_scalar(rounding->op, IRC_F64, rounding->type.dtype, &ends[1]).f -
         irc_evaluate_scalar(rounding->op, IRC_F64, rounding->type.dtype, &ends[0]).f;
}

irc_tie_count irc_compare_with_ties(const irc_trace *trace, irc_value value, const irc_tensor *got,
                                    void *adopted) {
  const irc_tensor *want = &trace->values[value];
  irc_dtype dtype = want->type.dtype;
  irc_value under = rounding_under(trace, value);
  irc_tolerance own = irc_tolerance_for(trace->accuracy, want);
  if (under == IRC_NO_VALUE) {
    return (irc_tie_count){irc_tensor_compare(got, want, own).mismatches};
  }
  own = under == value ? (irc_tolerance){0} : own;
  const irc_instruction *rounding = irc_at(trace->function, under);
  const irc_tensor *operand = &trace->values[rounding->operands[0]];
  // What the user gives is in the outputs' units, and this is in steps.
  irc_tolerance tolerance =
      irc_tolerance_for((irc_accuracy){{-1, -1}, trace->accuracy.precision}, operand);
  irc_tie_count count = {.rounded = irc_type_count(&want->type)};
  for (int64_t i = 0; i < count.rounded; i++) {
    double x = irc_element(got, i);
    double y = irc_element(want, i);
    double excess = fabs(x - y) - own.atol - (own.rtol * fabs(y));
    if (x == y || (isnan(x) && isnan(y)) || excess <= 0) {
      continue;
    }
    bool is_tie = excess <= doubt(rounding, irc_element(operand, i), tolerance);
    count.ties += is_tie;
    count.wrong += !is_tie;
    if (is_tie && adopted != NULL) {
      irc_scalar_store(dtype, adopted, i, irc_scalar_load(dtype, got->data, i));
    }
  }
  return count;
}
