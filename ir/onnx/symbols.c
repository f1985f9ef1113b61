// Following shape arithmetic on sizes that vary. Each value of the draft is marked with what it
// depends on, and a small one that is made from sizes has a formula for each element.
#include "ir/interpreter.h"
#include "ir/onnx/importer.h"

#include <math.h>

enum { MOST_SYMBOLS = 64, MOST_DIVISOR = 1 << 20 };

// Far from where the arithmetic of sizes saturates.
static const int64_t most_magnitude = INT64_C(1) << 40;

static const irc_onnx_symbol unknown = {.from = IRC_NO_VALUE};

static irc_onnx_symbol whole(int64_t size) {
  return (irc_onnx_symbol){size, 1};
}

static bool is_small(const irc_type *type) {
  return !irc_type_varies(type) && irc_type_count(type) <= MOST_SYMBOLS;
}

// A float with such a divisor was never rounded.
static bool is_exact(irc_onnx_symbol x) {
  return x.divisor > 0 && (x.divisor & (x.divisor - 1)) == 0;
}

static bool fits(const irc_sizes *s, irc_onnx_symbol x, irc_dtype dtype) {
  int bits = dtype == IRC_F32 ? 24 : dtype == IRC_F16 ? 11 : dtype == IRC_BF16 ? 8 : 40;
  double low = -ldexp(1, bits);
  double high = ldexp(1, bits);
  if (!irc_is_float(dtype)) {
    low = fmax(low, irc_scalar_to_double(dtype, irc_scalar_lowest(dtype)));
    high = fmin(high, irc_scalar_to_double(dtype, irc_scalar_highest(dtype)));
  }
  return x.divisor > 0 && x.divisor <= MOST_DIVISOR && irc_size_is_valid(s, x.size) &&
         (double)irc_size_low(s, x.size) >= low && (double)irc_size_high(s, x.size) <= high;
}

static irc_onnx_symbol symbol_of_number(double number) {
  for (int64_t divisor = 1; divisor <= MOST_DIVISOR; divisor *= 2) {
    double size = number * (double)divisor;
    if (size == floor(size) && fabs(size) <= (double)most_magnitude) {
      return (irc_onnx_symbol){(int64_t)size, divisor};
    }
  }
  return unknown;
}

irc_onnx_symbol irc_onnx_symbol_at(irc_onnx_importer *importer, irc_value value, int index) {
  irc_onnx_fact fact = importer->facts.items[value];
  irc_onnx_symbol symbol = fact.symbols != NULL ? fact.symbols[index] : unknown;
  if (fact.depends == 0) {
    const irc_tensor *tensor = irc_onnx_evaluate(importer, value);
    irc_dtype dtype = tensor->type.dtype;
    symbol =
        symbol_of_number(irc_scalar_to_double(dtype, irc_scalar_load(dtype, tensor->data, index)));
  }
  if (symbol.divisor == 0 && symbol.from == IRC_NO_VALUE) {
    while (
        irc_at(importer->draft.function, value)->op == IRC_OP_RESHAPE &&
        is_small(&irc_operand(importer->draft.function, irc_at(importer->draft.function, value), 0)
                      ->type)) {
      value = irc_at(importer->draft.function, value)->operands[0];
    }
    symbol = (irc_onnx_symbol){.from = value, .index = index};
  }
  return symbol;
}

static int64_t truncated(irc_sizes *s, int64_t a, int64_t b) {
  return irc_size_choose(s, a, 0, irc_size_ceil_div(s, a, b), irc_size_div(s, a, b));
}

static int64_t equal(irc_sizes *s, int64_t a, int64_t b) {
  return irc_size_choose(s, a, b, 0, irc_size_choose(s, b, a, 0, 1));
}

static irc_onnx_symbol apply_unary(irc_sizes *s, const irc_instruction *at, irc_onnx_symbol x) {
  irc_op op = at->op;
  irc_dtype dtype = at->type.dtype;
  if (op == IRC_OP_FLOOR || op == IRC_OP_CEIL) {
    return whole((op == IRC_OP_FLOOR ? irc_size_div : irc_size_ceil_div)(s, x.size, x.divisor));
  }
  if (dtype == IRC_BOOL && (op == IRC_OP_CAST || op == IRC_OP_NOT)) {
    int64_t is_zero = equal(s, x.size, 0);
    return whole(op == IRC_OP_NOT ? is_zero : irc_size_sub(s, 1, is_zero));
  }
  if (op == IRC_OP_TRUNC || (op == IRC_OP_CAST && !irc_is_float(dtype))) {
    return whole(truncated(s, x.size, x.divisor));
  }
  int64_t negated = irc_size_sub(s, 0, x.size);
  x.size = op == IRC_OP_NEG    ? negated
           : op == IRC_OP_ABS  ? irc_size_max(s, x.size, negated)
           : op == IRC_OP_RELU ? irc_size_max(s, x.size, 0)
                               : x.size;
  return op == IRC_OP_CAST || op == IRC_OP_NEG || op == IRC_OP_ABS || op == IRC_OP_RELU ? x
                                                                                        : unknown;
}

// Of two sizes over one divisor.
static irc_onnx_symbol apply_division(irc_sizes *s, irc_op op, bool is_float, int64_t a,
                                      int64_t b) {
  int64_t quotient = 0;
  if (irc_size_low(s, b) <= 0 || (is_float && op != IRC_OP_DIV)) {
    return unknown;
  }
  if (is_float) {
    return irc_size_quotient(s, a, b, &quotient) ? whole(quotient)
           : irc_varies(b)                       ? unknown
                                                 : (irc_onnx_symbol){a, b};
  }
  quotient = op == IRC_OP_MOD ? irc_size_div(s, a, b) : truncated(s, a, b);
  return whole(op == IRC_OP_DIV ? quotient : irc_size_sub(s, a, irc_size_mul(s, quotient, b)));
}

static irc_onnx_symbol apply_binary(irc_sizes *s, irc_op op, irc_dtype dtype, irc_onnx_symbol x,
                                    irc_onnx_symbol y) {
  if (!is_exact(x) || !is_exact(y)) {
    return unknown;
  }
  if (op == IRC_OP_MUL) {
    return (irc_onnx_symbol){irc_size_mul(s, x.size, y.size), x.divisor * y.divisor};
  }
  int64_t divisor = irc_max(x.divisor, y.divisor);
  int64_t a = irc_size_mul(s, x.size, divisor / x.divisor);
  int64_t b = irc_size_mul(s, y.size, divisor / y.divisor);
  switch (op) {
  case IRC_OP_ADD:
    return (irc_onnx_symbol){irc_size_add(s, a, b), divisor};
  case IRC_OP_SUB:
    return (irc_onnx_symbol){irc_size_sub(s, a, b), divisor};
  case IRC_OP_MIN:
    return (irc_onnx_symbol){irc_size_min(s, a, b), divisor};
  case IRC_OP_MAX:
    return (irc_onnx_symbol){irc_size_max(s, a, b), divisor};
  case IRC_OP_AND:
    return dtype == IRC_BOOL ? whole(irc_size_min(s, a, b)) : unknown;
  case IRC_OP_OR:
    return dtype == IRC_BOOL ? whole(irc_size_max(s, a, b)) : unknown;
  case IRC_OP_DIV:
  case IRC_OP_REM:
  case IRC_OP_MOD:
    return apply_division(s, op, irc_is_float(dtype), a, b);
  case IRC_OP_EQUAL:
    return whole(equal(s, a, b));
  case IRC_OP_NOT_EQUAL:
    return whole(irc_size_sub(s, 1, equal(s, a, b)));
  case IRC_OP_LESS:
  case IRC_OP_GREATER_EQUAL:
    return whole(irc_size_choose(s, a, b, op == IRC_OP_LESS, op != IRC_OP_LESS));
  case IRC_OP_GREATER:
  case IRC_OP_LESS_EQUAL:
    return whole(irc_size_choose(s, b, a, op == IRC_OP_GREATER, op != IRC_OP_GREATER));
  default:
    return unknown;
  }
}

static irc_onnx_symbol apply(irc_sizes *s, const irc_instruction *at, const irc_onnx_symbol *x) {
  irc_dtype dtype = at->type.dtype;
  if (x[0].divisor == 0) {
    return unknown;
  }
  if (at->op == IRC_OP_WHERE && !irc_varies(x[0].size)) {
    return x[x[0].size != 0 ? 1 : 2];
  }
  irc_onnx_symbol result = unknown;
  if (at->op == IRC_OP_WHERE && x[1].divisor == 1 && x[2].divisor == 1) {
    result = whole(irc_size_choose(s, 0, x[0].size, x[1].size, x[2].size));
  } else if (at->op == IRC_OP_CLAMP) {
    result =
        apply_binary(s, IRC_OP_MIN, dtype, apply_binary(s, IRC_OP_MAX, dtype, x[0], x[1]), x[2]);
  } else if (at->operand_count == 1) {
    result = apply_unary(s, at, x[0]);
  } else if (at->operand_count == 2) {
    result = apply_binary(s, at->op, dtype, x[0], x[1]);
  }
  return fits(s, result, dtype) ? result : unknown;
}

static int index_before_broadcast(const irc_type *from, const irc_type *to, int64_t index) {
  int64_t source = 0;
  int64_t stride = 1;
  for (int back = 1; back <= from->rank; back++) {
    int64_t extent = from->dims[from->rank - back];
    source += index % to->dims[to->rank - back] % extent * stride;
    index /= to->dims[to->rank - back];
    stride *= extent;
  }
  return (int)source;
}

static void follow_pointwise(irc_onnx_importer *importer, const irc_instruction *at,
                             irc_onnx_symbol *results) {
  for (int i = 0; i < irc_type_count(&at->type); i++) {
    irc_onnx_symbol x[3] = {unknown, unknown, unknown};
    for (int j = 0; j < at->operand_count; j++) {
      const irc_type *type = irc_type_of(&importer->draft, at->operands[j]);
      x[j] =
          irc_onnx_symbol_at(importer, at->operands[j], index_before_broadcast(type, &at->type, i));
    }
    results[i] = apply(importer->module->sizes, at, x);
  }
}

static void follow_reduction(irc_onnx_importer *importer, const irc_instruction *at,
                             irc_onnx_symbol *result) {
  irc_sizes *s = importer->module->sizes;
  irc_value x = at->operands[0];
  *result = irc_onnx_symbol_at(importer, x, 0);
  for (int i = 1; i < irc_type_count(irc_type_of(&importer->draft, x)); i++) {
    *result = apply_binary(s, irc_op_combiner(at->op), at->type.dtype, *result,
                           irc_onnx_symbol_at(importer, x, i));
    *result = fits(s, *result, at->type.dtype) ? *result : unknown;
  }
}

// The interpreter moves tags in the elements' place: positions in a list of the operands' symbols,
// which starts with the 0 of padding.
static void follow_movement(irc_onnx_importer *importer, const irc_instruction *at,
                            irc_onnx_symbol *results) {
  irc_arena *arena = &importer->arena;
  irc_tensor *operands = IRC_ARENA_NEW(arena, irc_tensor, at->operand_count);
  int64_t count = 1;
  for (int j = 0; j < at->operand_count; j++) {
    operands[j].type = *irc_type_of(&importer->draft, at->operands[j]);
    operands[j].type.dtype = IRC_I64;
    count += irc_type_count(&operands[j].type);
  }
  irc_onnx_symbol *symbols = IRC_ARENA_NEW(arena, irc_onnx_symbol, count);
  int64_t *tags = IRC_ARENA_NEW(arena, int64_t, count);
  symbols[0] = whole(0);
  for (int j = 0, next = 1; j < at->operand_count; j++) {
    operands[j].data = tags + next;
    bool indexes = at->op == IRC_OP_GATHER && j == 1;
    for (int i = 0; i < irc_type_count(&operands[j].type); i++, next++) {
      symbols[next] = irc_onnx_symbol_at(importer, at->operands[j], i);
      tags[next] = indexes ? symbols[next].size : next;
      if (indexes && (symbols[next].divisor != 1 || irc_varies(symbols[next].size))) {
        return;
      }
    }
  }
  irc_instruction mover = *at;
  mover.type.dtype = IRC_I64;
  irc_tensor moved;
  irc_evaluate(importer->module, &mover, operands, &moved, &importer->evaluated, importer->diag);
  irc_onnx_check(importer);
  for (int i = 0; i < irc_type_count(&at->type); i++) {
    results[i] = symbols[irc_scalar_load(IRC_I64, moved.data, i).i];
  }
}

static bool moves_elements(irc_op op) {
  return irc_op_is(op, IRC_TRAIT_VIEW) || op == IRC_OP_CONCAT || op == IRC_OP_GATHER;
}

static bool is_pointwise(irc_op op) {
  return irc_op_is(op, IRC_TRAIT_POINTWISE) || op == IRC_OP_CLAMP || op == IRC_OP_MOD ||
         op == IRC_OP_RELU;
}

// A list that joins constants to computed numbers is followed too, as it may be a shape.
static bool is_worth_following(const irc_onnx_importer *importer, const irc_instruction *at) {
  const irc_function *draft = importer->draft.function;
  bool is_list = at->op == IRC_OP_CONCAT && at->type.rank == 1;
  bool has_symbols = false;
  for (int i = 0; i < at->operand_count; i++) {
    const irc_onnx_fact *fact = &importer->facts.items[at->operands[i]];
    if (!is_small(&irc_operand(draft, at, i)->type)) {
      return false;
    }
    has_symbols |= fact->symbols != NULL || (is_list && fact->depends == 0);
  }
  return has_symbols && is_small(&at->type) && irc_type_count(&at->type) > 0 &&
         !irc_instruction_varies(draft, at);
}

static const irc_onnx_symbol *find_symbols(irc_onnx_importer *importer, const irc_instruction *at) {
  if (at->op != IRC_OP_SIZE && !is_worth_following(importer, at)) {
    return NULL;
  }
  int64_t count = irc_type_count(&at->type);
  irc_onnx_symbol symbols[MOST_SYMBOLS];
  for (int i = 0; i < MOST_SYMBOLS; i++) {
    symbols[i] = unknown;
  }
  if (at->op == IRC_OP_SIZE) {
    symbols[0] = whole(irc_get_int(at, "of"));
  } else if (moves_elements(at->op)) {
    follow_movement(importer, at, symbols);
  } else if (is_pointwise(at->op)) {
    follow_pointwise(importer, at, symbols);
  } else if (irc_op_is(at->op, IRC_TRAIT_REDUCTION) && count == 1) {
    follow_reduction(importer, at, symbols);
  }
  for (int i = 0; i < count; i++) {
    if (symbols[i].divisor != 0) {
      return irc_arena_copy(&importer->arena, symbols, (size_t)count * sizeof *symbols);
    }
  }
  return NULL;
}

static int find_dependence(const irc_onnx_importer *importer, irc_value value) {
  const irc_function *draft = importer->draft.function;
  const irc_instruction *at = irc_at(draft, value);
  const irc_onnx_fact *facts = importer->facts.items;
  int depends = irc_instruction_varies(draft, at) ? IRC_ONNX_ON_SIZES : 0;
  if (value < draft->param_count && is_small(&at->type)) {
    return facts[value].given != NULL ? IRC_ONNX_ON_ARGUMENTS : IRC_ONNX_ON_MISSING;
  }
  for (int i = 0; i < at->operand_count; i++) {
    depends |= facts[at->operands[i]].depends;
  }
  if (at->op == IRC_OP_PARAM || at->op == IRC_OP_STATE || irc_op_is(at->op, IRC_TRAIT_CONTROL)) {
    return depends | IRC_ONNX_ON_DATA;
  }
  bool measures = at->op == IRC_OP_CAST && irc_is_float(irc_operand(draft, at, 0)->type.dtype) &&
                  !irc_is_float(at->type.dtype);
  bool is_simple = is_small(&at->type) && (moves_elements(at->op) || is_pointwise(at->op));
  if ((depends & (IRC_ONNX_ON_ARGUMENTS | IRC_ONNX_ON_MISSING)) && (measures || !is_simple)) {
    depends |= IRC_ONNX_ON_DATA;
  }
  bool is_large = !is_small(&at->type) && !irc_op_is(at->op, IRC_TRAIT_CONSTANT);
  return depends | (is_large ? IRC_ONNX_ON_WEIGHTS : 0);
}

int irc_onnx_dependence(irc_onnx_importer *importer, irc_value value) {
  irc_onnx_check(importer);
  irc_onnx_record_sources(importer);
  while (importer->followed <= value) {
    irc_value next = importer->followed++;
    int depends = importer->facts.items[next].depends = find_dependence(importer, next);
    if ((depends & ~IRC_ONNX_ON_WEIGHTS) != 0) {
      importer->facts.items[next].symbols =
          find_symbols(importer, irc_at(importer->draft.function, next));
    }
  }
  return importer->facts.items[value].depends & ~IRC_ONNX_ON_WEIGHTS;
}

irc_value irc_onnx_simplify(irc_onnx_importer *importer, irc_value value) {
  irc_builder *b = &importer->draft;
  if (importer->module->sizes->nodes.count == 0 || irc_onnx_dependence(importer, value) == 0 ||
      importer->facts.items[value].symbols == NULL) {
    return value;
  }
  const irc_onnx_symbol *symbols = importer->facts.items[value].symbols;
  const irc_type *type = irc_type_of(b, value);
  if (irc_type_count(type) == 1 && symbols->divisor == 1 && irc_varies(symbols->size)) {
    return irc_reshape(b, irc_size_number(b, type->dtype, symbols->size), type->dims, type->rank);
  }
  for (int i = 0; i < irc_type_count(type); i++) {
    if (symbols[i].divisor == 0 || irc_varies(symbols[i].size)) {
      return value;
    }
  }
  void *data = irc_arena_allocate(&importer->module->arena, irc_type_bytes(type));
  for (int i = 0; i < irc_type_count(type); i++) {
    double number = (double)symbols[i].size / (double)symbols[i].divisor;
    irc_scalar_store(type->dtype, data, i, irc_scalar_from_double(type->dtype, number));
  }
  return irc_const(b, &(irc_tensor){*type, data});
}
