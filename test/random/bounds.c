// A running error analysis. Each op adds what its own rounding may cost to what its operands'
// errors may do to it, so the tolerance is tight where the arithmetic is benign and 0 where it is
// exact, and no program has to be left out for being ill-conditioned.
#include "test/random/bounds.h"

#include "ir/interpreter.h"
#include "passes/support/constants.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <string.h>

enum {
  MOST_OPERANDS = 8,
  PLAIN_ULPS = 2,     // Vulkan's division and square root are not correctly rounded
  COSTLY_ULPS = 8,    // the polynomials
  WINOGRAD_ULPS = 64, // of the largest sum in the result, as a tile's elements share their errors
};

typedef struct {
  irc_module *module;
  const irc_instruction *instruction;
  bounded operands[MOST_OPERANDS];
  bounded *result;
  irc_precision precision;
  irc_store *store;
  irc_diag *diag;
} analysis;

static int64_t count_of(const bounded *x) {
  return irc_type_count(&x->value.type);
}

static double *new_doubles(const analysis *a, int64_t count) {
  double *data = irc_store_allocate(a->store, (size_t)count * sizeof *data, a->diag);
  if (data == NULL) {
    abort();
  }
  return data;
}

// The spacing of the type's numbers near 1. Half types compute in f32.
static double epsilon(irc_dtype dtype) {
  return dtype == IRC_F16    ? 0x1p-10
         : dtype == IRC_BF16 ? 0x1p-7
         : dtype == IRC_F32  ? FLT_EPSILON
                             : DBL_EPSILON;
}

static double working_epsilon(irc_dtype dtype) {
  return epsilon(irc_is_half(dtype) ? IRC_F32 : dtype);
}

// What storing a result costs: denormals may be flushed, and a value near overflow may go either
// way.
static double storage_error(irc_dtype dtype, double value, double error) {
  double largest = dtype == IRC_F16 ? 65504 : dtype == IRC_F64 ? DBL_MAX : 3e38;
  if (isfinite(value) && fabs(value) + 4 * error > largest) {
    return INFINITY;
  }
  double smallest = dtype == IRC_F16 ? 0x1p-24 : dtype == IRC_F64 ? DBL_MIN : 4 * FLT_MIN;
  return isfinite(value) ? epsilon(dtype) * fabs(value) + smallest : 0;
}

static double distance(double x, double y) {
  return x == y || (isnan(x) && isnan(y)) ? 0 : isnan(x - y) ? INFINITY : fabs(x - y);
}

static double own_error(irc_op op, irc_dtype dtype, const double *x, double y) {
  bool rounds = irc_op_is(op, IRC_TRAIT_COSTLY) || op == IRC_OP_SQRT || op == IRC_OP_DIV;
  if (!rounds || !isfinite(y)) {
    return 0;
  }
  double scale = fabs(y);
  if (op == IRC_OP_SIN || op == IRC_OP_COS) {
    scale = 1 + fabs(x[0]);
  } else if (op == IRC_OP_POW && y != 0) {
    scale *= 1 + fabs(log(fabs(y)));
  } else if (op == IRC_OP_REM) {
    scale = 0;
  }
  return (irc_op_is(op, IRC_TRAIT_COSTLY) ? COSTLY_ULPS : PLAIN_ULPS) * working_epsilon(dtype) *
         scale;
}

// Whether the op may jump, or turn back, between the ends of its operands' intervals. The signs of
// zeros and the bits of NaNs are not promised.
static bool is_unpredictable(irc_op op, irc_dtype from, const double *x, const double *errors) {
  if (!irc_is_float(from)) {
    return false;
  }
  bool may_be_zero = fabs(x[0]) <= errors[0];
  bool inexact = errors[0] + errors[1] > 0;
  if (op == IRC_OP_EQUAL || op == IRC_OP_NOT_EQUAL) {
    return inexact && fabs(x[0] - x[1]) <= errors[0] + errors[1];
  }
  if (op == IRC_OP_POW) {
    return (may_be_zero && (x[1] - errors[1] <= 0)) || (x[0] - errors[0] < 0 && errors[1] > 0);
  }
  if (op == IRC_OP_REM) {
    return inexact && (errors[0] + errors[1] * (1 + fabs(x[0] / x[1]))) * 8 > fabs(x[1]);
  }
  return (op == IRC_OP_DIV && fabs(x[1]) <= errors[1]) ||
         (op == IRC_OP_BITCAST && (inexact || isnan(x[0]) || fabs(x[0]) < FLT_MIN)) ||
         ((op == IRC_OP_SIN || op == IRC_OP_COS) && errors[0] > 0.1);
}

// The furthest that the op's result gets from its middle value, over the corners of the operands.
static double spread(irc_op op, irc_dtype to, int count, const double *x, const double *errors) {
  irc_dtype wide = irc_is_float(to) ? IRC_F64 : to;
  double middle = 0;
  double furthest = 0;
  for (int corner = -1; corner < 1 << count; corner++) {
    irc_scalar moved[3] = {0};
    for (int i = 0; i < count; i++) {
      moved[i].f = x[i] + (corner < 0 ? 0 : corner >> i & 1 ? errors[i] : -errors[i]);
    }
    double y = irc_scalar_to_double(wide, irc_evaluate_scalar(op, IRC_F64, wide, moved));
    middle = corner < 0 ? y : middle;
    furthest = fmax(furthest, distance(y, middle));
  }
  return furthest;
}

static double pointwise_error(const analysis *a, const double *x, const double *errors, double y) {
  irc_op op = a->instruction->op;
  irc_dtype from = a->operands[0].value.type.dtype;
  irc_dtype to = a->instruction->type.dtype;
  if (op == IRC_OP_WHERE) {
    return errors[0] > 0 ? INFINITY : errors[x[0] != 0 ? 1 : 2];
  }
  if (isinf(errors[0] + errors[1]) || is_unpredictable(op, from, x, errors) ||
      (op == IRC_OP_CAST && to == IRC_BOOL && errors[0] > 0 && fabs(x[0]) <= errors[0]) ||
      (op == IRC_OP_BITCAST && irc_is_float(to) && fabs(y) < FLT_MIN)) {
    return INFINITY;
  }
  double error =
      errors[0] + errors[1] > 0 ? spread(op, to, a->instruction->operand_count, x, errors) : 0;
  if (!irc_is_float(to)) {
    return error > 0 ? INFINITY : 0;
  }
  bool is_exact = (op >= IRC_OP_NEG && op <= IRC_OP_TRUNC) || op == IRC_OP_MIN ||
                  op == IRC_OP_MAX || op == IRC_OP_BITCAST ||
                  (op == IRC_OP_CAST && error == 0 && (y == 0 || fabs(y) > FLT_MIN));
  // A finite operand that gives an infinity has overflowed, perhaps only just.
  if (isinf(y) && isfinite(x[0]) && isfinite(x[1]) && x[0] != 0 && !is_exact) {
    return INFINITY;
  }
  return is_exact ? error : error + own_error(op, to, x, y) + storage_error(to, y, error);
}

static int64_t broadcast_position(const irc_type *operand, const irc_type *result,
                                  int64_t element) {
  int64_t position = 0;
  int64_t stride = 1;
  for (int back = 1; back <= operand->rank; back++) {
    int64_t extent = operand->dims[operand->rank - back];
    position += extent == 1 ? 0 : element % extent * stride;
    stride *= extent;
    element /= result->dims[result->rank - back];
  }
  return position;
}

static void bound_pointwise(const analysis *a) {
  for (int64_t element = 0, count = count_of(a->result); element < count; element++) {
    double x[3] = {0};
    double errors[3] = {0};
    for (int i = 0; i < a->instruction->operand_count; i++) {
      const bounded *operand = &a->operands[i];
      int64_t at = broadcast_position(&operand->value.type, &a->instruction->type, element);
      x[i] = irc_element(&operand->value, at);
      errors[i] = operand->errors[at];
    }
    a->result->errors[element] =
        pointwise_error(a, x, errors, irc_element(&a->result->value, element));
  }
}

static bool is_index(const analysis *a, int position) {
  irc_op op = a->instruction->op;
  return op == IRC_OP_UPDATE_SLICE
             ? position == 2
             : position == 1 &&
                   (op == IRC_OP_GATHER || op == IRC_OP_GATHER_ELEMENTS || op == IRC_OP_SCATTER);
}

typedef enum { ERRORS, SIZES, LARGEST_SIZES, ONES } measure;

// The most that --precision int8 moves an element: half a step of the coarsest scale.
static double half_step(const bounded *x) {
  double largest = 0;
  for (int64_t i = 0, count = count_of(x); i < count; i++) {
    double size = fabs(irc_element(&x->value, i)) + x->errors[i];
    largest = isnan(size) ? INFINITY : fmax(largest, size);
  }
  return (largest / (2 * INT8_MAX)) + (2 * INT8_MAX * FLT_MIN);
}

static double *measure_operand(const analysis *a, int position, measure kind) {
  const bounded *x = &a->operands[position];
  assert(x->errors != NULL);
  bool is_factor =
      irc_op_is(a->instruction->op, IRC_TRAIT_CONTRACTION) && x->value.type.dtype == IRC_F32;
  irc_dtype narrow = is_factor ? irc_precision_type(a->precision) : IRC_F32;
  double step_error = narrow == IRC_I8 ? half_step(x) : 0;
  double *data = new_doubles(a, count_of(x));
  for (int64_t i = 0, count = count_of(x); i < count; i++) {
    double size = fabs(irc_element(&x->value, i));
    double error =
        x->errors[i] + (irc_is_half(narrow) ? storage_error(narrow, size, 0) : step_error);
    data[i] = kind == ERRORS ? error : kind == SIZES ? size : kind == ONES ? 1 : size + error;
  }
  return data;
}

// Runs `op`, with the instruction's attributes, on a measure of each operand.
static const double *apply(const analysis *a, irc_op op, const char *reduction, measure kind) {
  irc_instruction instruction = *a->instruction;
  irc_attr attrs[8];
  for (int i = 0; i < instruction.attr_count; i++) {
    attrs[i] = instruction.attrs[i];
    if (reduction != NULL && strcmp(attrs[i].name, "reduction") == 0) {
      attrs[i].string = reduction;
    }
  }
  instruction.op = op;
  instruction.attrs = attrs;
  instruction.type.dtype = IRC_F64;
  irc_tensor operands[MOST_OPERANDS];
  for (int i = 0; i < instruction.operand_count; i++) {
    operands[i] = a->operands[i].value;
    if (!is_index(a, i)) {
      operands[i].type.dtype = IRC_F64;
      operands[i].data = measure_operand(a, i, kind);
    }
  }
  irc_tensor result;
  if (!irc_evaluate(a->module, &instruction, operands, &result, a->store, a->diag)) {
    abort();
  }
  return result.data;
}

static double largest_of(const double *data, int64_t count) {
  assert(data != NULL);
  double largest = 0;
  for (int64_t i = 0; i < count; i++) {
    largest = isnan(data[i]) ? INFINITY : fmax(largest, data[i]);
  }
  return largest;
}

static double largest_operand(const analysis *a, int position) {
  return largest_of(measure_operand(a, position, LARGEST_SIZES), count_of(&a->operands[position]));
}

static bool may_use_winograd(const analysis *a) {
  const irc_type *filters = &a->operands[1].value.type;
  return a->instruction->op == IRC_OP_CONV && filters->rank == 4 && filters->dims[2] == 3 &&
         filters->dims[3] == 3 && irc_get_int(a->instruction, "groups") == 1;
}

// The most roundings that one element of a sum or a product goes through.
static double terms_of(const analysis *a) {
  const irc_instruction *instruction = a->instruction;
  if (instruction->op == IRC_OP_CONTRACT || instruction->op == IRC_OP_CONV) {
    return largest_of(apply(a, instruction->op, NULL, ONES), count_of(a->result));
  }
  const irc_type *read = &a->operands[instruction->operand_count - 1].value.type;
  if (irc_op_is(instruction->op, IRC_TRAIT_REDUCTION)) {
    return (double)irc_type_count(read) / (double)irc_max(count_of(a->result), 1);
  }
  return (double)read->dims[irc_get_int(instruction, "axis")];
}

// Sums and products only grow with the sizes of their terms, so the same op on those sizes bounds
// both the effect of the operands' errors and the partial results that are rounded.
static void bound_accumulation(const analysis *a, bool is_product) {
  irc_op op = a->instruction->op;
  irc_dtype dtype = a->instruction->type.dtype;
  int64_t count = count_of(a->result);
  const double *sizes = apply(a, op, NULL, SIZES);
  const double *largest = apply(a, op, NULL, LARGEST_SIZES);
  const double *linear =
      op == IRC_OP_REDUCE_SUM || op == IRC_OP_CUMSUM ? apply(a, op, NULL, ERRORS) : NULL;
  double terms = terms_of(a);
  // Rounding errors of mixed signs add up as a random walk. A scatter rounds to its type each time.
  double rounding = (op == IRC_OP_SCATTER ? epsilon(dtype) : working_epsilon(dtype)) *
                    (is_product ? terms : 1 + sqrt(terms));
  double shared =
      may_use_winograd(a) ? WINOGRAD_ULPS * working_epsilon(dtype) * largest_of(largest, count) : 0;
  // In another order, a product may overflow or vanish on the way.
  double factor = is_product ? largest_operand(a, a->instruction->operand_count - 1) : 0;
  bool may_overflow =
      is_product && factor > 1 && terms * log2(factor) > (dtype == IRC_F16 ? 15 : 30);
  for (int64_t i = 0; i < count; i++) {
    double y = irc_element(&a->result->value, i);
    double error = linear != NULL ? linear[i] : largest[i] - sizes[i];
    if (!irc_is_float(dtype)) {
      error = isfinite(largest[i]) || error == 0 ? 0 : INFINITY;
    } else if (may_overflow ||
               (isfinite(sizes[i]) &&
                storage_error(irc_is_half(dtype) ? IRC_F32 : dtype, sizes[i], 0) == INFINITY)) {
      error = INFINITY;
    } else if (isfinite(y)) {
      error += rounding * largest[i] + shared +
               (is_product ? 0x1p30 : terms) * (dtype == IRC_F64 ? DBL_MIN : FLT_MIN);
      error += storage_error(dtype, y, error);
    } else {
      error = linear != NULL && isfinite(error) && !isfinite(sizes[i]) ? 0 : INFINITY;
    }
    a->result->errors[i] = isnan(error) ? INFINITY : error;
  }
}

// (|code| + |zero| + a byte's range) * |scale| + |offset|. A kernel may move the codes by up to
// that range, and round before it takes it off again.
static const double *decoded_sizes(const analysis *a, measure kind) {
  irc_instruction instruction = *a->instruction;
  instruction.type.dtype = IRC_F64;
  irc_tensor operands[MOST_OPERANDS];
  for (int i = 0; i < instruction.operand_count; i++) {
    double *data = measure_operand(a, i, kind);
    for (int64_t k = 0, count = count_of(&a->operands[i]); k < count; k++) {
      data[k] = i == 0 ? data[k] + UINT8_MAX : i == 2 ? -data[k] : data[k];
    }
    operands[i] = (irc_tensor){a->operands[i].value.type, data};
    operands[i].type.dtype = IRC_F64;
  }
  irc_tensor result;
  if (!irc_evaluate(a->module, &instruction, operands, &result, a->store, a->diag)) {
    abort();
  }
  return result.data;
}

static void bound_dequantize(const analysis *a) {
  irc_dtype dtype = a->instruction->type.dtype;
  const double *sizes = decoded_sizes(a, SIZES);
  const double *largest = decoded_sizes(a, LARGEST_SIZES);
  for (int64_t i = 0, count = count_of(a->result); i < count; i++) {
    double error = largest[i] - sizes[i];
    if (irc_is_float(dtype)) {
      error += storage_error(irc_working_type(dtype), largest[i], 0) + (2 * UINT8_MAX * FLT_MIN);
      error += storage_error(dtype, irc_element(&a->result->value, i), error);
    }
    bool is_bounded = isfinite(error) && isfinite(irc_element(&a->result->value, i));
    a->result->errors[i] = is_bounded ? error : INFINITY;
  }
}

static void bound_unpack(const analysis *a) {
  int64_t fields = 8 / irc_get_int(a->instruction, "bits");
  for (int64_t i = 0, count = count_of(a->result); i < count; i++) {
    a->result->errors[i] = a->operands[0].errors[i / fields];
  }
}

static void bound_instruction(const analysis *a) {
  irc_op op = a->instruction->op;
  int64_t count = count_of(a->result);
  const char *reduction = op == IRC_OP_SCATTER ? irc_get_string(a->instruction, "reduction") : "";
  bool is_product =
      op == IRC_OP_REDUCE_PROD || op == IRC_OP_CUMPROD || strcmp(reduction, "mul") == 0;
  const bounded *decider = op == IRC_OP_ARG_SORT ? &a->operands[0]
                           : is_index(a, 1)      ? &a->operands[1]
                           : is_index(a, 2)      ? &a->operands[2]
                                                 : NULL;
  if (decider != NULL && largest_of(decider->errors, count_of(decider)) > 0) {
    for (int64_t i = 0; i < count; i++) {
      a->result->errors[i] = INFINITY;
    }
  } else if (op == IRC_OP_DEQUANTIZE) {
    bound_dequantize(a);
  } else if (op == IRC_OP_UNPACK) {
    bound_unpack(a);
  } else if (irc_op_is(op, IRC_TRAIT_POINTWISE)) {
    bound_pointwise(a);
  } else if (is_product || op == IRC_OP_REDUCE_SUM || op == IRC_OP_CUMSUM ||
             irc_op_is(op, IRC_TRAIT_CONTRACTION) || strcmp(reduction, "add") == 0) {
    bound_accumulation(a, is_product);
  } else if (a->instruction->operand_count > 0 && op != IRC_OP_ARG_SORT) {
    // The rest choose among their operands' elements.
    const double *chosen = apply(a, op == IRC_OP_REDUCE_MIN ? IRC_OP_REDUCE_MAX : op,
                                 strcmp(reduction, "min") == 0 ? "max" : NULL, ERRORS);
    for (int64_t i = 0; i < count; i++) {
      a->result->errors[i] = fmax(chosen[i], 0);
    }
  }
}

typedef struct {
  irc_module *module;
  bounded *states;
  irc_precision precision;
  bool *all_finite;
  irc_store *store;
  irc_diag *diag;
} session;

static void run_function(const session *s, const irc_function *function, const bounded *inputs,
                         bounded *outputs);

// Sets `is_unsure` if rounding could change it.
static int64_t decide(const bounded *one, bool *is_unsure) {
  *is_unsure |= one->errors[0] > 0;
  return irc_scalar_load(one->value.type.dtype, one->value.data, 0).i;
}

static void run_control(const session *s, const irc_instruction *control, const bounded *values,
                        bounded *results) {
  bounded *arguments = IRC_NEW(bounded, control->operand_count);
  for (int i = 1; i < control->operand_count; i++) {
    arguments[i - 1] = values[control->operands[i]];
  }
  bool is_unsure = false;
  int64_t decision = decide(&values[control->operands[0]], &is_unsure);
  if (control->op == IRC_OP_IF) {
    run_function(s, irc_nth_body(s->module, control, decision == 0), arguments, results);
  } else {
    for (; decision > 0 && !irc_failed(s->diag) &&
           (control->op == IRC_OP_FOR || decide(arguments, &is_unsure) != 0);
         decision--) {
      run_function(s, irc_body(s->module, control), arguments, arguments);
    }
    memcpy(results, arguments, (size_t)control->result_count * sizeof *results);
  }
  // The way not taken may have convolutions of anything.
  *s->all_finite &= !is_unsure;
  for (int i = 0; is_unsure && !irc_failed(s->diag) && i < control->result_count; i++) {
    int64_t count = count_of(&results[i]);
    results[i].errors = irc_store_allocate(s->store, (size_t)count * sizeof(double), s->diag);
    for (int64_t j = 0; j < count; j++) {
      results[i].errors[j] = INFINITY;
    }
  }
  free(arguments);
}

static void run_function(const session *s, const irc_function *function, const bounded *inputs,
                         bounded *outputs) {
  irc_module *module = s->module;
  bounded *states = s->states;
  irc_store *store = s->store;
  irc_diag *diag = s->diag;
  bounded *values = IRC_NEW(bounded, function->instructions.count);
  for (irc_value v = 0; v < function->instructions.count && !irc_failed(diag); v++) {
    irc_instruction *instruction = irc_at(function, v);
    if (irc_op_is(instruction->op, IRC_TRAIT_CONTROL)) {
      run_control(s, instruction, values, &values[v]);
      v += instruction->result_count - 1;
      continue;
    }
    analysis a = {module, instruction, .result = &values[v], s->precision, store, diag};
    irc_tensor operands[MOST_OPERANDS];
    for (int i = 0; i < instruction->operand_count; i++) {
      a.operands[i] = values[instruction->operands[i]];
      operands[i] = a.operands[i].value;
    }
    values[v].errors = new_doubles(&a, irc_type_count(&instruction->type));
    if (v < function->param_count) {
      values[v] = inputs[v];
    } else if (instruction->op == IRC_OP_STATE) {
      values[v] = states[irc_get_int(instruction, "state")];
    } else if (instruction->op == IRC_OP_STORE) {
      values[v] = a.operands[0];
    } else if (irc_op_is(instruction->op, IRC_TRAIT_CONSTANT)) {
      irc_constant_tensor(module, instruction, store, &values[v].value, diag);
    } else if (irc_evaluate(module, instruction, operands, &values[v].value, store, diag)) {
      bound_instruction(&a);
      *s->all_finite &= instruction->op != IRC_OP_CONV ||
                        (largest_operand(&a, 0) < 1e15 && largest_operand(&a, 1) < 1e15);
    }
  }
  for (irc_value v = 0; v < function->instructions.count; v++) {
    if (irc_at(function, v)->op == IRC_OP_STORE) {
      states[irc_get_int(irc_at(function, v), "state")] = values[v];
    }
  }
  for (int i = 0; i < function->outputs.count; i++) {
    outputs[i] = values[function->outputs.items[i].value];
  }
  free(values);
}

bool interpret_with_bounds(irc_module *module, int entry, bounded *states, const irc_tensor *inputs,
                           irc_precision precision, bounded *outputs, bool *all_finite,
                           irc_store *store, irc_diag *diag) {
  const irc_function *function = irc_entry_function(module, entry);
  bounded *exact = IRC_NEW(bounded, function->param_count);
  for (int i = 0; i < function->param_count; i++) {
    size_t size = (size_t)irc_type_count(&inputs[i].type) * sizeof(double);
    exact[i] = (bounded){inputs[i], irc_store_allocate(store, size, diag)};
  }
  run_function(&(session){module, states, precision, all_finite, store, diag}, function, exact,
               outputs);
  free(exact);
  return !irc_failed(diag);
}
