// Building loop IR: statements, reuse of equal values, and folding.
#include "targets/loop/loop.h"

#include <assert.h>

static const struct {
  const char *name;
  bool pure;
} loop_ops[] = {
#define IRC_LOOP(id, name, pure) {name, pure},
#include "targets/loop/loop.def"
#undef IRC_LOOP
};

// Stands on the stack of open blocks for a loop that runs once, and so was left out.
enum { ELIDED_LOOP = -1 };

const char *irc_loop_op_name(irc_loop_op op) {
  return loop_ops[op].name;
}

irc_loops *irc_loops_new(irc_dtype index_type) {
  irc_loops *b = IRC_NEW(irc_loops, 1);
  b->index_type = index_type;
  IRC_PUSH(b->blocks, IRC_NO_REG);
  irc_loop_add_statement(b, (irc_statement){IRC_LOOP_NOTHING});
  return b;
}

void irc_loops_free(irc_loops *b) {
  if (b == NULL) {
    return;
  }
  free(b->statements.items);
  free(b->shuffles.items);
  free(b->parameters.items);
  free(b->loaded_sizes.items);
  free(b->blocks.items);
  free(b->homes.items);
  irc_table_free(&b->known);
  free(b);
}

static bool in_scope(const irc_loops *b, irc_reg reg) {
  for (int i = 0; i < b->blocks.count; i++) {
    if (b->blocks.items[i] == b->homes.items[reg]) {
      return true;
    }
  }
  return false;
}

static irc_reg add_statement(irc_loops *b, irc_statement statement, bool pure) {
  irc_reg reg = b->statements.count;
  if (pure) {
    irc_reg known = irc_table_find(&b->known, &statement, sizeof statement);
    if (known >= 0 && in_scope(b, known)) {
      return known;
    }
    irc_table_put(&b->known, &statement, sizeof statement, reg);
  }
  int depth = b->blocks.count - 1;
  while (b->blocks.items[depth] == ELIDED_LOOP) {
    depth--;
  }
  IRC_PUSH(b->homes, b->blocks.items[depth]);
  IRC_PUSH(b->statements, statement);
  return reg;
}

irc_reg irc_loop_add_statement(irc_loops *b, irc_statement statement) {
  return add_statement(b, statement, loop_ops[statement.op].pure);
}

static irc_reg add(irc_loops *b, irc_loop_op op, irc_dtype dtype, int lanes, irc_reg x, irc_reg y,
                   int64_t immediate) {
  return irc_loop_add_statement(b, (irc_statement){op, dtype, lanes, 0, {x, y}, {.i = immediate}});
}

// A value of the same kind as `like`, which may be a matrix fragment.
static irc_reg add_like(irc_loops *b, irc_loop_op op, irc_reg like, irc_reg x, irc_reg y,
                        irc_reg z) {
  const irc_statement *model = irc_loop_at(b, like);
  return irc_loop_add_statement(
      b, (irc_statement){op, model->dtype, model->lanes, model->shape, {x, y, z}, {.i = 0}});
}

irc_reg irc_loop_constant(irc_loops *b, irc_dtype dtype, irc_scalar value) {
  return add(b, IRC_LOOP_CONSTANT, dtype, 1, 0, 0, irc_scalar_cast(value, dtype, dtype).i);
}

irc_reg irc_loop_number(irc_loops *b, irc_dtype dtype, double value) {
  return irc_loop_constant(b, dtype, irc_scalar_from_double(dtype, value));
}

// What is known to divide a size stays in the code, where it tells of alignment.
static irc_reg load_size(irc_loops *b, int64_t size) {
  int64_t divisor = irc_size_divisor(b->sizes, size);
  int64_t multiple = divisor & -divisor;
  size = irc_size_div(b->sizes, size, multiple);
  int64_t slot = 0;
  while (slot < b->loaded_sizes.count && b->loaded_sizes.items[slot] != size) {
    slot++;
  }
  if (slot == b->loaded_sizes.count) {
    IRC_PUSH(b->loaded_sizes, size);
  }
  irc_reg memory = irc_loop_buffer(b, IRC_SIZES_BUFFER, b->index_type);
  irc_reg offset = irc_loop_int(b, slot * (int64_t)sizeof size / irc_dtype_size(b->index_type));
  irc_reg value = add_statement(
      b, (irc_statement){IRC_LOOP_LOAD, b->index_type, 1, 0, {memory, offset}, {.i = 0}}, true);
  return irc_loop_binary_int(b, IRC_LOOP_MUL, value, multiple);
}

irc_reg irc_loop_int(irc_loops *b, int64_t value) {
  return irc_loop_is_size(b, value) ? load_size(b, value)
                                    : irc_loop_constant(b, b->index_type, (irc_scalar){.i = value});
}

bool irc_loop_is_constant(const irc_loops *b, irc_reg reg, irc_scalar *value) {
  const irc_statement *statement = irc_loop_at(b, reg);
  if (statement->op == IRC_LOOP_SPLAT) {
    statement = irc_loop_at(b, statement->args[0]);
  }
  if (statement->op != IRC_LOOP_CONSTANT) {
    return false;
  }
  *value = statement->immediate;
  return true;
}

irc_reg irc_loop_id_of(irc_loops *b, irc_loop_id id) {
  return add(b, IRC_LOOP_ID, b->index_type, 1, 0, 0, id);
}

irc_reg irc_loop_unary(irc_loops *b, irc_loop_op op, irc_reg x) {
  return add_like(b, op, x, x, 0, 0);
}

static bool is_comparison(irc_loop_op op) {
  return op == IRC_LOOP_EQ || op == IRC_LOOP_NE || op == IRC_LOOP_LT || op == IRC_LOOP_LE;
}

static bool fold_integers(irc_loop_op op, irc_dtype dtype, irc_scalar x, irc_scalar y,
                          irc_scalar *result) {
  bool less = irc_is_signed(dtype) ? x.i < y.i : x.u < y.u;
  bool divisible = x.i >= 0 && y.i > 0;
  const struct {
    irc_loop_op op;
    bool defined;
    uint64_t value;
  } rules[] = {
      {IRC_LOOP_ADD, true, x.u + y.u},
      {IRC_LOOP_SUB, true, x.u - y.u},
      {IRC_LOOP_MUL, true, x.u * y.u},
      {IRC_LOOP_QUOTIENT, divisible, divisible ? x.u / y.u : 0},
      {IRC_LOOP_REMAINDER, divisible, divisible ? x.u % y.u : 0},
      {IRC_LOOP_MIN, true, less ? x.u : y.u},
      {IRC_LOOP_MAX, true, less ? y.u : x.u},
      {IRC_LOOP_AND, true, x.u & y.u},
      {IRC_LOOP_EQ, true, x.u == y.u},
      {IRC_LOOP_NE, true, x.u != y.u},
      {IRC_LOOP_LT, true, less},
      {IRC_LOOP_LE, true, less || x.u == y.u},
  };
  for (int i = 0; i < IRC_COUNT(rules); i++) {
    if (rules[i].op == op && rules[i].defined) {
      result->u = rules[i].value;
      return true;
    }
  }
  return false;
}

// x op constant, where that is x itself or a constant; otherwise IRC_NO_REG.
static irc_reg fold_identity(irc_loops *b, irc_loop_op op, irc_reg x, irc_scalar constant) {
  irc_dtype dtype = irc_loop_dtype(b, x);
  bool conjunction = op == IRC_LOOP_AND && dtype == IRC_BOOL;
  if ((constant.u == 0 && (op == IRC_LOOP_ADD || op == IRC_LOOP_SUB)) ||
      (constant.u == 1 && (op == IRC_LOOP_MUL || op == IRC_LOOP_QUOTIENT || conjunction))) {
    return x;
  }
  if ((constant.u == 0 && (op == IRC_LOOP_MUL || op == IRC_LOOP_AND)) ||
      (constant.u == 1 && op == IRC_LOOP_REMAINDER)) {
    return irc_loop_number(b, dtype, 0);
  }
  return IRC_NO_REG;
}

static irc_reg fold_binary(irc_loops *b, irc_loop_op op, irc_reg x, irc_reg y) {
  irc_dtype dtype = irc_loop_dtype(b, x);
  irc_scalar left;
  irc_scalar right;
  irc_scalar result;
  bool left_known = irc_loop_is_constant(b, x, &left);
  bool right_known = irc_loop_is_constant(b, y, &right);
  if (left_known && right_known && fold_integers(op, dtype, left, right, &result)) {
    return irc_loop_constant(b, is_comparison(op) ? IRC_BOOL : dtype, result);
  }
  if (right_known) {
    return fold_identity(b, op, x, right);
  }
  if (left_known && (op == IRC_LOOP_ADD || op == IRC_LOOP_MUL || op == IRC_LOOP_AND)) {
    return fold_identity(b, op, y, left);
  }
  return IRC_NO_REG;
}

static int widest(const irc_loops *b, irc_reg x, irc_reg y, irc_reg z) {
  return (int)irc_max(irc_loop_lanes(b, x), irc_max(irc_loop_lanes(b, y), irc_loop_lanes(b, z)));
}

irc_reg irc_loop_binary(irc_loops *b, irc_loop_op op, irc_reg x, irc_reg y) {
  assert(irc_loop_dtype(b, x) == irc_loop_dtype(b, y));
  int lanes = widest(b, x, y, IRC_NO_REG);
  irc_reg folded = irc_is_float(irc_loop_dtype(b, x)) ? IRC_NO_REG : fold_binary(b, op, x, y);
  if (folded) {
    return irc_loop_splat(b, folded, lanes);
  }
  x = irc_loop_splat(b, x, lanes);
  y = irc_loop_splat(b, y, lanes);
  return is_comparison(op) ? add(b, op, IRC_BOOL, lanes, x, y, 0) : add_like(b, op, x, x, y, 0);
}

irc_reg irc_loop_binary_int(irc_loops *b, irc_loop_op op, irc_reg x, int64_t constant) {
  irc_dtype dtype = irc_loop_dtype(b, x);
  if (irc_loop_is_size(b, constant)) {
    // A size of 0 divides only in lanes that are masked.
    bool divides = op == IRC_LOOP_QUOTIENT || op == IRC_LOOP_REMAINDER;
    irc_reg size = irc_loop_int(b, divides ? irc_size_max(b->sizes, constant, 1) : constant);
    return irc_loop_binary(b, op, x, irc_loop_convert(b, size, dtype));
  }
  irc_scalar value = irc_scalar_cast((irc_scalar){.i = constant}, IRC_I64, dtype);
  return irc_loop_binary(b, op, x, irc_loop_constant(b, dtype, value));
}

irc_reg irc_loop_fma(irc_loops *b, irc_reg x, irc_reg y, irc_reg addend) {
  if (!irc_is_float(irc_loop_dtype(b, x))) {
    return irc_loop_binary(b, IRC_LOOP_ADD, irc_loop_binary(b, IRC_LOOP_MUL, x, y), addend);
  }
  int lanes = widest(b, x, y, addend);
  x = irc_loop_splat(b, x, lanes);
  y = irc_loop_splat(b, y, lanes);
  return add_like(b, IRC_LOOP_FMA, x, x, y, irc_loop_splat(b, addend, lanes));
}

irc_reg irc_loop_select(irc_loops *b, irc_reg condition, irc_reg x, irc_reg y) {
  assert(irc_loop_dtype(b, x) == irc_loop_dtype(b, y));
  if (irc_loop_lanes(b, x) > 0) {
    int lanes = widest(b, condition, x, y);
    x = irc_loop_splat(b, x, lanes);
    y = irc_loop_splat(b, y, lanes);
  }
  irc_scalar known;
  if (irc_loop_is_constant(b, condition, &known)) {
    return known.u ? x : y;
  }
  return add_like(b, IRC_LOOP_SELECT, x, condition, x, y);
}

irc_reg irc_loop_convert(irc_loops *b, irc_reg x, irc_dtype to) {
  irc_statement from = *irc_loop_at(b, x);
  if (from.dtype == to) {
    return x;
  }
  if (from.op == IRC_LOOP_CONSTANT) {
    return irc_loop_constant(b, to, irc_scalar_cast(from.immediate, from.dtype, to));
  }
  if (from.op == IRC_LOOP_CONVERT && irc_is_half(to) && irc_loop_dtype(b, from.args[0]) == to) {
    return from.args[0]; // widening lost nothing
  }
  if (from.op == IRC_LOOP_CONVERT && from.dtype == IRC_U8 && to == IRC_F32 &&
      irc_loop_dtype(b, from.args[0]) == to) {
    return irc_loop_unary(b, IRC_LOOP_TRUNC, from.args[0]); // codes that are decoded at once
  }
  return irc_loop_add_statement(
      b, (irc_statement){IRC_LOOP_CONVERT, to, from.lanes, from.shape, {x}, {.i = 0}});
}

irc_reg irc_loop_bitcast(irc_loops *b, irc_reg x, irc_dtype to) {
  const irc_statement *from = irc_loop_at(b, x);
  if (from->op == IRC_LOOP_CONSTANT && irc_is_integer(from->dtype) && irc_is_integer(to)) {
    return irc_loop_convert(b, x, to);
  }
  return from->dtype == to ? x : add(b, IRC_LOOP_BITCAST, to, from->lanes, x, 0, 0);
}

irc_reg irc_loop_recut(irc_loops *b, irc_reg x, irc_dtype to) {
  int bytes = irc_loop_lanes(b, x) * irc_dtype_size(irc_loop_dtype(b, x));
  return add(b, IRC_LOOP_BITCAST, to, bytes / irc_dtype_size(to), x, 0, 0);
}

irc_reg irc_loop_dot(irc_loops *b, irc_dot_kind kind, irc_reg x, irc_reg y, irc_reg sum) {
  int lanes = irc_loop_lanes(b, sum);
  x = irc_loop_splat(b, x, lanes);
  y = irc_loop_splat(b, y, lanes);
  return irc_loop_add_statement(
      b, (irc_statement){IRC_LOOP_DOT, irc_loop_dtype(b, sum), lanes, 0, {x, y, sum}, {.i = kind}});
}

irc_reg irc_loop_lookup(irc_loops *b, irc_reg table, irc_reg places) {
  return add_like(b, IRC_LOOP_LOOKUP, places, table, places, 0);
}

irc_reg irc_loop_both(irc_loops *b, irc_reg x, irc_reg y) {
  if (!x || !y) {
    return x ? x : y;
  }
  return irc_loop_binary(b, IRC_LOOP_AND, x, y);
}

irc_reg irc_loop_splat(irc_loops *b, irc_reg x, int lanes) {
  if (irc_loop_lanes(b, x) == lanes) {
    return x;
  }
  assert(irc_loop_lanes(b, x) == 1);
  return add(b, IRC_LOOP_SPLAT, irc_loop_dtype(b, x), lanes, x, 0, 0);
}

irc_reg irc_loop_ramp(irc_loops *b, irc_dtype dtype, int lanes) {
  return lanes == 1 ? irc_loop_number(b, dtype, 0) : add(b, IRC_LOOP_RAMP, dtype, lanes, 0, 0, 0);
}

irc_reg irc_loop_extract(irc_loops *b, irc_reg x, int lane) {
  const irc_statement *vector = irc_loop_at(b, x);
  if (vector->op == IRC_LOOP_SPLAT) {
    return vector->args[0];
  }
  return vector->lanes == 1 ? x : add(b, IRC_LOOP_EXTRACT, vector->dtype, 1, x, 0, lane);
}

irc_reg irc_loop_insert(irc_loops *b, irc_reg x, int lane, irc_reg scalar) {
  int lanes = irc_loop_lanes(b, x);
  return lanes == 1 ? scalar
                    : add(b, IRC_LOOP_INSERT, irc_loop_dtype(b, x), lanes, x, scalar, lane);
}

irc_reg irc_loop_shuffle(irc_loops *b, irc_reg x, irc_reg y, const int *picks, int lanes) {
  int width = irc_loop_lanes(b, x);
  if (lanes == 1) {
    return irc_loop_extract(b, picks[0] < width ? x : y, picks[0] % width);
  }
  assert(width > 1);
  int first = b->shuffles.count;
  for (int lane = 0; lane < lanes; lane++) {
    IRC_PUSH(b->shuffles, picks[lane]);
  }
  return add(b, IRC_LOOP_SHUFFLE, irc_loop_dtype(b, x), lanes, x, y ? y : x, first);
}

irc_reg irc_loop_part(irc_loops *b, irc_reg x, int first, int lanes) {
  if (lanes == irc_loop_lanes(b, x)) {
    return x;
  }
  int *picks = IRC_NEW(int, lanes);
  for (int lane = 0; lane < lanes; lane++) {
    picks[lane] = first + lane;
  }
  irc_reg part = irc_loop_shuffle(b, x, x, picks, lanes);
  free(picks);
  return part;
}

irc_reg irc_loop_variable(irc_loops *b, irc_reg initial) {
  return add_like(b, IRC_LOOP_VARIABLE, initial, initial, 0, 0);
}

irc_reg irc_loop_get(irc_loops *b, irc_reg variable) {
  return add_like(b, IRC_LOOP_GET, variable, variable, 0, 0);
}

void irc_loop_set(irc_loops *b, irc_reg variable, irc_reg value) {
  assert(irc_loop_dtype(b, variable) == irc_loop_dtype(b, value));
  value = irc_loop_splat(b, value, irc_loop_lanes(b, variable));
  add(b, IRC_LOOP_SET, irc_loop_dtype(b, value), 0, variable, value, 0);
}

irc_reg irc_loop_buffer(irc_loops *b, int kernel_buffer, irc_dtype dtype) {
  int parameter = 0;
  while (parameter < b->parameters.count &&
         b->parameters.items[parameter].buffer != kernel_buffer) {
    parameter++;
  }
  if (parameter == b->parameters.count) {
    IRC_PUSH(b->parameters, (irc_loop_parameter){kernel_buffer, false});
  }
  return add(b, IRC_LOOP_BUFFER, dtype, 0, 0, 0, parameter);
}

irc_reg irc_loop_array(irc_loops *b, irc_loop_op space, irc_dtype dtype, int64_t count) {
  if (space != IRC_LOOP_SCRATCH) {
    return add(b, space, dtype, 0, 0, 0, count);
  }
  int64_t start = (int64_t)b->scratch_size;
  b->scratch_size += (size_t)irc_round_up(count * irc_dtype_size(dtype), 64);
  return add(b, space, dtype, 0, 0, 0, start);
}

irc_reg irc_loop_advance(irc_loops *b, irc_reg memory, irc_reg offset) {
  return irc_loop_view(b, memory, offset, irc_loop_dtype(b, memory));
}

irc_reg irc_loop_view(irc_loops *b, irc_reg memory, irc_reg offset, irc_dtype dtype) {
  return add(b, IRC_LOOP_ADVANCE, dtype, 0, memory, offset, 0);
}

// Drops a mask that is always true. Returns false if it is never true.
static bool settle_mask(const irc_loops *b, irc_reg *mask) {
  irc_scalar known = {.u = 1};
  if (irc_loop_is_constant(b, *mask, &known)) {
    *mask = IRC_NO_REG;
  } else if (irc_loop_at(b, *mask)->op == IRC_LOOP_SPLAT) {
    *mask = irc_loop_at(b, *mask)->args[0];
  }
  return known.u;
}

irc_reg irc_loop_load(irc_loops *b, irc_reg memory, irc_reg offset, int lanes, irc_reg mask) {
  irc_dtype dtype = irc_loop_dtype(b, memory);
  if (!settle_mask(b, &mask)) {
    return irc_loop_splat(b, irc_loop_number(b, dtype, 0), lanes);
  }
  return irc_loop_add_statement(
      b, (irc_statement){IRC_LOOP_LOAD, dtype, lanes, 0, {memory, offset, mask}, {.i = 0}});
}

void irc_loop_mark_written(irc_loops *b, irc_reg memory) {
  const irc_statement *base = irc_loop_at(b, memory);
  while (base->op == IRC_LOOP_ADVANCE) {
    base = irc_loop_at(b, base->args[0]);
  }
  if (base->op == IRC_LOOP_BUFFER) {
    b->parameters.items[base->immediate.i].written = true;
  }
}

static void add_store(irc_loops *b, irc_loop_op op, irc_reg memory, irc_reg offset, irc_reg value,
                      irc_reg mask) {
  irc_dtype dtype = irc_loop_dtype(b, memory);
  assert(dtype == irc_loop_dtype(b, value));
  if (settle_mask(b, &mask)) {
    irc_loop_mark_written(b, memory);
    irc_loop_add_statement(
        b, (irc_statement){op, dtype, 0, 0, {memory, offset, mask, value}, {.i = 0}});
  }
}

void irc_loop_store(irc_loops *b, irc_reg memory, irc_reg offset, irc_reg value, irc_reg mask) {
  add_store(b, IRC_LOOP_STORE, memory, offset, value, mask);
}

void irc_loop_stream(irc_loops *b, irc_reg memory, irc_reg offset, irc_reg value) {
  add_store(b, IRC_LOOP_STREAM, memory, offset, value, IRC_NO_REG);
}

void irc_loop_prefetch(irc_loops *b, irc_reg memory, irc_reg offset, int cache_level) {
  add(b, IRC_LOOP_PREFETCH, irc_loop_dtype(b, memory), 0, memory, offset, cache_level);
}

irc_reg irc_loop_for(irc_loops *b, irc_reg begin, irc_reg end, int64_t step) {
  irc_scalar first;
  irc_scalar limit;
  if (irc_loop_is_constant(b, begin, &first) && irc_loop_is_constant(b, end, &limit) &&
      first.i < limit.i && first.i + step >= limit.i) {
    IRC_PUSH(b->blocks, ELIDED_LOOP);
    return begin;
  }
  irc_reg counter = add(b, IRC_LOOP_FOR, irc_loop_dtype(b, begin), 1, begin, end, step);
  IRC_PUSH(b->blocks, counter);
  return counter;
}

irc_reg irc_loop_count(irc_loops *b, int64_t count) {
  irc_reg zero = irc_loop_int(b, 0);
  return irc_loop_for(b, zero, irc_loop_int(b, count), 1);
}

void irc_loop_if(irc_loops *b, irc_reg condition) {
  irc_reg block = add(b, IRC_LOOP_IF, IRC_BOOL, 0, condition, 0, 0);
  IRC_PUSH(b->blocks, block);
}

void irc_loop_else(irc_loops *b) {
  b->blocks.items[b->blocks.count - 1] = add(b, IRC_LOOP_ELSE, IRC_BOOL, 0, 0, 0, 0);
}

void irc_loop_break_if(irc_loops *b, irc_reg condition) {
  for (int depth = b->blocks.count - 1;; depth--) {
    assert(depth > 0 && b->blocks.items[depth] != ELIDED_LOOP);
    if (irc_loop_at(b, b->blocks.items[depth])->op == IRC_LOOP_FOR) {
      break;
    }
  }
  add(b, IRC_LOOP_BREAK_IF, IRC_BOOL, 0, condition, 0, 0);
}

void irc_loop_end(irc_loops *b) {
  assert(b->blocks.count > 1);
  if (b->blocks.items[--b->blocks.count] != ELIDED_LOOP) {
    add(b, IRC_LOOP_END, IRC_BOOL, 0, 0, 0, 0);
  }
}
