// The generator's random choices, its operands, and the loop that strings steps together.
#include "test/random/generator.h"

#include "ir/origin.h"
#include "passes/lower/in_place.h"
#include "passes/support/constants.h"

#include <math.h>
#include <string.h>

enum { MOST_WORK = 6000000, ATTEMPTS = 20 };

int64_t between(generator *g, int64_t low, int64_t high) {
  g->state = g->state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
  return high <= low ? low : low + (int64_t)((g->state >> 33) % (uint64_t)(high - low + 1));
}

bool chance(generator *g, int percent) {
  return between(g, 0, 99) < percent;
}

int64_t pick_from(generator *g, const int64_t *items, int count) {
  return items[between(g, 0, count - 1)];
}

int64_t or_dimension(generator *g, int64_t extent) {
  if (g->dim_count == 0 || chance(g, 55)) {
    return extent;
  }
  int64_t dim = pick_from(g, g->dims, g->dim_count);
  bool fills_vectors = irc_size_bound(dim) < 20 && chance(g, 25);
  return fills_vectors ? irc_size_mul(g->b.module->sizes, dim, 16) : dim;
}

int64_t pick_extent(generator *g) {
  if (chance(g, 1)) {
    return 0;
  }
  return or_dimension(
      g, chance(g, 70) ? PICK(g, 1, 1, 2, 3, 4, 5, 6, 7, 7, 8, 12, 16)
                       : PICK(g, 9, 17, 24, 31, 32, 33, 48, 64, 65, 96, 128, 197, 197, 600, 4099));
}

irc_dtype pick_float(generator *g) {
  return chance(g, 92) ? g->usual : (irc_dtype)between(g, IRC_F32, IRC_BF16);
}

irc_dtype pick_dtype(generator *g) {
  return chance(g, 70) ? pick_float(g) : (irc_dtype)between(g, 0, IRC_DTYPE_COUNT - 1);
}

irc_type pick_type(generator *g, irc_dtype dtype, int rank) {
  irc_type type = {dtype, rank};
  do {
    for (int d = 0; d < rank; d++) {
      type.dims[d] = pick_extent(g);
    }
  } while (irc_type_count(&type) > MOST_ELEMENTS / 2);
  return type;
}

void pick_permutation(generator *g, int64_t *perm, int count) {
  for (int i = 0; i < count; i++) {
    int64_t j = between(g, 0, i);
    perm[i] = i;
    perm[i] = perm[j];
    perm[j] = i;
  }
}

static bool is_too_large(generator *g, const irc_type *type) {
  double count = 1;
  for (int d = 0; d < type->rank; d++) {
    count *= (double)irc_max(irc_size_bound(type->dims[d]), 1);
  }
  return count > 2 * MOST_ELEMENTS && !irc_fail(g->b.diag, IRC_BAD_INPUT, "too large");
}

irc_value new_constant(generator *g, irc_type type, double scale) {
  if (is_too_large(g, &type) || irc_failed(g->b.diag)) {
    return IRC_NO_VALUE;
  }
  if (!irc_type_check_in(g->b.module->sizes, &type, g->b.diag)) {
    return IRC_NO_VALUE;
  }
  irc_type largest = irc_type_at_bounds(g->b.module->sizes, &type);
  irc_value x = irc_random(&g->b, &largest, between(g, 1, 9999), scale);
  for (int d = 0; d < type.rank; d++) {
    x = irc_varies(type.dims[d]) ? irc_slice_axis(&g->b, x, d, 0, type.dims[d], 1) : x;
  }
  return x;
}

static irc_value any_state(generator *g, const irc_type *type) {
  irc_module *module = g->b.module;
  for (int i = 0; i < module->states.count; i++) {
    if (irc_same_type(&module->states.items[i].type, type) && chance(g, 50)) {
      return irc_read_state(&g->b, i);
    }
  }
  const char *name = irc_arena_format(&module->arena, "s%d", module->states.count);
  irc_type whole = {type->dtype, type->rank};
  memcpy(whole.dims, type->dims, (size_t)type->rank * sizeof *whole.dims);
  return irc_read_state(&g->b, irc_add_state(module, name, &whole));
}

// Parameters must come first, so until `finish` an input is a `param` anywhere in the list.
irc_value new_input(generator *g, irc_type type) {
  if (g->has_states && chance(g, 45) && !irc_type_varies(&type) && !is_too_large(g, &type) &&
      irc_type_check(&type, g->b.diag)) {
    return any_state(g, &type);
  }
  // Made-up integer inputs are small and not negative.
  if (irc_is_integer(type.dtype) && chance(g, 60)) {
    double widest = ldexp(1, (int)irc_min(8 * irc_dtype_size(type.dtype) - 1, 50)) - 1;
    return irc_unary(&g->b, IRC_OP_COPY, new_constant(g, type, chance(g, 70) ? 9 : widest));
  }
  if (is_too_large(g, &type) || irc_failed(g->b.diag) ||
      !irc_type_check_in(g->b.module->sizes, &type, g->b.diag)) {
    return IRC_NO_VALUE;
  }
  return irc_clone(&g->b, &(irc_instruction){IRC_OP_PARAM, type, .result_count = 1, .offset = -1},
                   NULL);
}

irc_value earlier(generator *g, int rank) {
  for (int i = 0; g->pool.count > 0 && i < 3; i++) {
    int back = i == 0 && chance(g, 70) ? 0 : (int)between(g, 0, g->pool.count - 1);
    irc_value value = g->pool.items[g->pool.count - 1 - back];
    const irc_type *type = irc_type_of(&g->b, value);
    if (type->rank >= rank && (irc_type_count(type) > 1 || chance(g, 30))) {
      return value;
    }
  }
  irc_dtype dtype = pick_dtype(g);
  int64_t any_rank = PICK(g, 0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5);
  return new_input(g, pick_type(g, dtype, (int)irc_max(any_rank, rank)));
}

irc_value earlier_float(generator *g, int rank) {
  irc_value x = earlier(g, rank);
  return irc_is_float(irc_type_of(&g->b, x)->dtype) ? x : irc_cast(&g->b, x, pick_float(g));
}

static irc_value transposed_value(generator *g, irc_type type) {
  int64_t perm[IRC_MAX_RANK] = {0};
  pick_permutation(g, perm, type.rank);
  irc_type source = type;
  for (int d = 0; d < type.rank; d++) {
    source.dims[perm[d]] = type.dims[d];
  }
  return irc_transpose(&g->b, any_value(g, source), perm, type.rank);
}

static irc_value sliced_value(generator *g, irc_type type) {
  int axis = (int)between(g, 0, type.rank - 1);
  int64_t start = between(g, 0, 3);
  int64_t step = PICK(g, 1, 1, 2);
  type.dims[axis] = irc_size_affine(g->b.module->sizes, type.dims[axis], step, start);
  return irc_slice_axis(&g->b, any_value(g, type), axis, start, type.dims[axis], step);
}

irc_value any_value(generator *g, irc_type type) {
  if (is_too_large(g, &type)) {
    return IRC_NO_VALUE;
  }
  for (int i = g->pool.count - 1; i >= 0; i--) {
    irc_value value = g->pool.items[i];
    if (irc_size_count(g->b.module->sizes, irc_type_of(&g->b, value)) ==
            irc_size_count(g->b.module->sizes, &type) &&
        chance(g, 50)) {
      return irc_cast(&g->b, irc_reshape(&g->b, value, type.dims, type.rank), type.dtype);
    }
  }
  if (type.rank > 0 && chance(g, 25)) {
    return chance(g, 65) ? transposed_value(g, type) : sliced_value(g, type);
  }
  return chance(g, 70) ? new_input(g, type)
                       : new_constant(g, type, irc_is_float(type.dtype) ? 1 : 9);
}

irc_value any_operand(generator *g, irc_type type) {
  if (chance(g, 20)) {
    static const double numbers[] = {0, 1, 1, 2, 3, 4, -1, 0.5, 0.25, -0.0, 7, 0.1};
    return irc_number(&g->b, type.dtype, numbers[between(g, 0, IRC_COUNT(numbers) - 1)]);
  }
  irc_type narrow = type;
  if (chance(g, 50)) {
    narrow.rank = (int)between(g, type.rank > 0, type.rank);
    for (int d = 0; d < narrow.rank; d++) {
      narrow.dims[d] = chance(g, 40) ? 1 : type.dims[d + type.rank - narrow.rank];
    }
  }
  if (narrow.rank > 0 && type.dtype != IRC_BOOL && chance(g, 6)) {
    return irc_iota(&g->b, &narrow, (int)between(g, 0, narrow.rank - 1));
  }
  return any_value(g, narrow);
}

static const struct {
  step_function *run;
  int weight;
} step_table[] = {
    {step_unary, 12},        {step_binary, 18},    {step_select, 5},       {step_cast, 5},
    {step_special, 1},       {step_reshape, 9},    {step_transpose, 9},    {step_broadcast, 3},
    {step_slice, 6},         {step_pad, 4},        {step_window, 2},       {step_concat, 5},
    {step_gather, 5},        {step_scatter, 2},    {step_reduce, 9},       {step_normalise, 6},
    {step_scan, 3},          {step_matmul, 7},     {step_contract, 3},     {step_projections, 1},
    {step_conv, 7},          {step_pool, 3},       {step_attention, 4},    {step_conv_layers, 2},
    {step_large_product, 1}, {step_long_chain, 1}, {step_update_slice, 4}, {step_quantise, 2},
    {step_unpack, 1},        {step_embedding, 2},  {step_control, 6},      {step_draw, 1},
    {step_grouped_conv, 2},  {step_growth, 3},
};

static step_function *pick_step(generator *g) {
  if ((g->has_states || g->depth > 0) && chance(g, 35)) {
    return chance(g, 75) ? step_update_slice : step_scatter;
  }
  if (g->is_quantised && chance(g, 45)) {
    static step_function *const steps[] = {step_matmul,  step_large_product, step_large_product,
                                           step_conv,    step_conv_layers,   step_contract,
                                           step_quantise};
    return steps[between(g, 0, IRC_COUNT(steps) - 1)];
  }
  for (;;) {
    int64_t row = between(g, 0, IRC_COUNT(step_table) - 1);
    if (between(g, 1, 18) <= step_table[row].weight) {
      return step_table[row].run;
    }
  }
}

static bool is_affordable(generator *g, irc_value first) {
  const irc_function *function = g->b.function;
  for (irc_value v = first; v < function->instructions.count; v++) {
    double work = irc_evaluation_work(function, irc_at(function, v));
    if (is_too_large(g, &irc_at(function, v)->type) || irc_at(function, v)->type.rank > 7 ||
        (isfinite(work) && work > MOST_WORK)) {
      return false;
    }
  }
  return true;
}

void add_step(generator *g) {
  step_function *step = pick_step(g);
  for (int i = 0; i < ATTEMPTS; i++) {
    irc_value first = g->b.function->instructions.count;
    int pool_count = g->pool.count;
    irc_module *module = g->b.module;
    int function_count = module->functions.count;
    irc_value result = step(g);
    if (!irc_failed(g->b.diag) && result >= first && is_affordable(g, first)) {
      IRC_PUSH(g->pool, result);
      return;
    }
    g->b.function->instructions.count = first;
    g->pool.count = pool_count;
    while (module->functions.count > function_count) {
      irc_function_free(module->functions.items[--module->functions.count]);
    }
    *g->b.diag = (irc_diag){0};
  }
}

static bool is_update_of(const irc_function *function, irc_value value, int state) {
  const irc_instruction *instruction = irc_at(function, value);
  if (!irc_is_update(instruction->op)) {
    return false;
  }
  irc_value old = irc_before_reshapes(function, instruction->operands[0]);
  instruction = irc_at(function, old);
  return instruction->op == IRC_OP_STATE ? irc_get_int(instruction, "state") == state
                                         : is_update_of(function, old, state);
}

// Mostly an update of the state, if there is one.
static void add_store(generator *g, int state) {
  irc_type type = g->b.module->states.items[state].type;
  irc_value first = g->b.function->instructions.count;
  irc_value value = first - 1;
  while (value >= 0 && !(is_update_of(g->b.function, value, state) && chance(g, 85))) {
    value--;
  }
  value = value >= 0 ? irc_reshape(&g->b, value, type.dims, type.rank) : any_value(g, type);
  irc_store_state(&g->b, state, value);
  if (irc_failed(g->b.diag)) {
    g->b.function->instructions.count = first;
    *g->b.diag = (irc_diag){0};
  }
}

void copy_draft(irc_builder *b, const irc_function *draft, irc_value *mapped) {
  for (irc_value v = 0; v < draft->instructions.count; v++) {
    irc_instruction instruction = *irc_at(draft, v);
    irc_value *operands = IRC_NEW(irc_value, instruction.operand_count);
    for (int i = 0; i < instruction.operand_count; i++) {
      operands[i] = mapped[instruction.operands[i]];
    }
    if (instruction.op != IRC_OP_PARAM) {
      instruction.name = irc_arena_format(&b->module->arena, "v%d", v);
      mapped[v] = irc_clone(b, &instruction, operands);
    }
    free(operands);
  }
}

// Copies the draft with its parameters first. It returns what nothing reads, and a little more.
static void finish(generator *g, const irc_function *draft) {
  irc_builder *b = &g->b;
  irc_value *mapped = IRC_NEW(irc_value, draft->instructions.count);
  bool *is_read = IRC_NEW(bool, draft->instructions.count);
  for (irc_value v = 0; v < draft->instructions.count; v++) {
    if (irc_at(draft, v)->op == IRC_OP_PARAM) {
      mapped[v] =
          irc_param(b, irc_arena_format(&b->module->arena, "x%d", v), &irc_at(draft, v)->type);
    }
  }
  copy_draft(b, draft, mapped);
  for (irc_value v = 0; v < draft->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(draft, v);
    for (int i = 0; instruction->op != IRC_OP_RESULT && i < instruction->operand_count; i++) {
      is_read[instruction->operands[i]] = true;
    }
  }
  for (int i = 0; i < g->pool.count; i++) {
    irc_value value = g->pool.items[i];
    if (chance(g, 12) || !is_read[value]) {
      irc_return(b, mapped[value], irc_arena_format(&b->module->arena, "y%d", i));
    }
  }
  // An output may also be an input, a constant, or the same as another output.
  irc_value any = (irc_value)between(g, 0, draft->instructions.count - 1);
  if (chance(g, 15) && draft->instructions.count > 0 && irc_at(draft, any)->result_count > 0) {
    irc_return(b, mapped[any], "extra");
  }
  free(mapped);
  free(is_read);
}

static void add_entry(generator *g, const char *name, int steps) {
  irc_module *module = g->b.module;
  irc_function *draft = g->b.function = irc_function_new("draft");
  g->pool.count = 0;
  for (int i = 0; i < g->dim_count; i++) {
    new_input(g, (irc_type){g->usual, 1, {g->dims[i]}});
  }
  for (int i = 0; i < module->states.count; i++) {
    if (chance(g, 60)) {
      IRC_PUSH(g->pool, irc_read_state(&g->b, i));
    }
  }
  for (int64_t left = irc_min(between(g, 1, MOST_STEPS), steps); left > 0; left--) {
    add_step(g);
  }
  for (int i = 0, count = module->states.count; i < count; i++) {
    if (chance(g, 85)) {
      add_store(g, i);
    }
  }
  g->b.function = irc_function_new(name);
  irc_add_entry(module, g->b.function);
  finish(g, draft);
  irc_function_free(draft);
}

static void add_dimensions(generator *g) {
  static const char *const names[] = {"a", "b", "c"};
  irc_module *module = g->b.module;
  for (int64_t count = between(g, 1, IRC_COUNT(names)); g->dim_count < count; g->dim_count++) {
    int64_t low = PICK(g, 0, 1, 1, 1, 2);
    int64_t high = irc_max(low + 1, PICK(g, 1, 3, 5, 8, 16, 17, 24, 40, 70, 150, 300));
    g->dims[g->dim_count] = irc_size_dim(module->sizes, names[g->dim_count], low, high);
    IRC_PUSH(module->dims, (irc_dim){names[g->dim_count], g->dims[g->dim_count]});
  }
}

irc_module *generate_program(uint64_t seed, int steps) {
  irc_diag diag = {0};
  generator g = {{irc_module_new("random.ir"), NULL, &diag}, irc_hash(&seed, sizeof seed)};
  g.usual = chance(&g, 76) ? IRC_F32 : (irc_dtype)between(&g, IRC_F64, IRC_BF16);
  g.has_states = chance(&g, 30);
  g.is_quantised = chance(&g, 30);
  if (seed % 3 == 2) {
    add_dimensions(&g);
  }
  add_entry(&g, "main", steps);
  if (chance(&g, g.has_states ? 50 : 5)) {
    add_entry(&g, "other", steps);
  }
  free(g.pool.items);
  return g.b.module;
}
