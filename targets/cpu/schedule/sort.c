// Sorting one line by its keys, in the thread's scratch memory. Each element of a short line counts
// those that come before it. A long one is sorted by radix, a byte of each key at a time from the
// lowest, skipping a byte that all the keys share.
#include "targets/cpu/schedule/sort.h"

#include "targets/cpu/schedule/walk.h"
#include "targets/loop/line.h"

enum { DIGIT_BITS = 8, BUCKETS = 1 << DIGIT_BITS };

// Each array has two halves, and a pass goes from one to the other.
typedef struct {
  irc_loops *b;
  int64_t extent; // a size
  irc_reg keys, places, counts;
  irc_reg from; // a variable: where the half that is in use starts
} sorter;

static irc_reg load(irc_loops *b, irc_reg memory, irc_reg offset) {
  return irc_loop_load(b, memory, offset, 1, IRC_NO_REG);
}

// An unsigned number in the element's order. NaN comes last, and the two zeros are equal.
static irc_reg key_of(irc_loops *b, irc_reg x, irc_dtype unsigned_type) {
  irc_dtype dtype = irc_loop_dtype(b, x);
  bool wide = unsigned_type == IRC_U64;
  irc_reg top =
      irc_loop_constant(b, unsigned_type, (irc_scalar){.u = UINT64_C(1) << (wide ? 63 : 31)});
  if (!irc_is_float(dtype)) {
    irc_reg bits = irc_loop_convert(b, x, unsigned_type);
    return irc_is_signed(dtype) ? irc_loop_binary(b, IRC_LOOP_XOR, bits, top) : bits;
  }
  irc_reg zero = irc_loop_number(b, dtype, 0);
  irc_reg bits = irc_loop_bitcast(b, x, unsigned_type);
  irc_reg key = irc_loop_select(b, irc_loop_binary(b, IRC_LOOP_LT, x, zero),
                                irc_loop_unary(b, IRC_LOOP_NOT, bits),
                                irc_loop_binary(b, IRC_LOOP_OR, bits, top));
  key = irc_loop_select(b, irc_loop_binary(b, IRC_LOOP_EQ, x, zero), top, key);
  return irc_loop_select(b, irc_loop_binary(b, IRC_LOOP_EQ, x, x), key,
                         irc_loop_constant(b, unsigned_type, irc_scalar_highest(unsigned_type)));
}

static irc_dtype key_type_of(const irc_kernel *kernel) {
  return irc_dtype_size(irc_kernel_node(kernel, kernel->line.input)->dtype) == 8 ? IRC_U64
                                                                                 : IRC_U32;
}

static irc_reg key_at(const irc_point *point) {
  const irc_line *line = &point->kernel->line;
  irc_reg element = irc_body_value(point, line->input, NULL, 0);
  irc_reg key = key_of(point->b, element, key_type_of(point->kernel));
  return line->descending ? irc_loop_unary(point->b, IRC_LOOP_NOT, key) : key;
}

static irc_reg digit_of(irc_loops *b, irc_reg key, irc_reg shift) {
  key = irc_loop_binary(b, IRC_LOOP_SHR, key, irc_loop_convert(b, shift, irc_loop_dtype(b, key)));
  return irc_loop_convert(b, irc_loop_binary_int(b, IRC_LOOP_AND, key, BUCKETS - 1), b->index_type);
}

// Returns the count from before.
static irc_reg count_one(const sorter *s, irc_reg digit) {
  irc_reg count = load(s->b, s->counts, digit);
  irc_loop_store(s->b, s->counts, digit, irc_loop_binary_int(s->b, IRC_LOOP_ADD, count, 1),
                 IRC_NO_REG);
  return count;
}

static void emit_pass(const sorter *s, irc_reg shift) {
  irc_loops *b = s->b;
  irc_reg from = irc_loop_get(b, s->from);
  irc_reg to = irc_loop_scaled(b, irc_loop_int(b, s->extent), from, -1);
  irc_reg zero = irc_loop_number(b, IRC_I32, 0);
  irc_reg first = irc_loop_for(b, irc_loop_int(b, 0), irc_loop_int(b, BUCKETS), 16);
  irc_loop_store(b, s->counts, first, irc_loop_splat(b, zero, 16), IRC_NO_REG);
  irc_loop_end(b);

  irc_reg i = irc_loop_count(b, s->extent);
  count_one(s, digit_of(b, load(b, s->keys, irc_loop_add(b, from, i)), shift));
  irc_loop_end(b);

  irc_reg total = irc_loop_variable(b, zero);
  irc_reg bucket = irc_loop_count(b, BUCKETS);
  irc_reg count = load(b, s->counts, bucket);
  irc_reg before = irc_loop_get(b, total);
  irc_loop_store(b, s->counts, bucket, before, IRC_NO_REG);
  irc_loop_set(b, total, irc_loop_binary(b, IRC_LOOP_ADD, before, count));
  irc_loop_end(b);

  i = irc_loop_add(b, from, irc_loop_count(b, s->extent));
  irc_reg key = load(b, s->keys, i);
  irc_reg place = irc_loop_add(
      b, to, irc_loop_convert(b, count_one(s, digit_of(b, key, shift)), b->index_type));
  irc_loop_store(b, s->keys, place, key, IRC_NO_REG);
  irc_loop_store(b, s->places, place, load(b, s->places, i), IRC_NO_REG);
  irc_loop_end(b);
  irc_loop_set(b, s->from, to);
}

// Returns the bits in which some keys differ.
static irc_reg emit_keys(const sorter *s, irc_point point, irc_dtype key_type) {
  irc_loops *b = s->b;
  const irc_kernel *kernel = point.kernel;
  irc_reg in_some = irc_loop_variable(b, irc_loop_number(b, key_type, 0));
  irc_reg in_all =
      irc_loop_variable(b, irc_loop_constant(b, key_type, irc_scalar_highest(key_type)));
  irc_reg i = irc_loop_count(b, s->extent);
  point.at[irc_last_axis(irc_kernel_axes(kernel, true))] = i;
  irc_reg key = key_at(&point);
  irc_loop_store(b, s->keys, i, key, IRC_NO_REG);
  irc_loop_store(b, s->places, i, irc_loop_convert(b, i, IRC_I32), IRC_NO_REG);
  irc_loop_set(b, in_some, irc_loop_binary(b, IRC_LOOP_OR, irc_loop_get(b, in_some), key));
  irc_loop_set(b, in_all, irc_loop_binary(b, IRC_LOOP_AND, irc_loop_get(b, in_all), key));
  irc_loop_end(b);
  irc_reg some = irc_loop_get(b, in_some);
  return irc_loop_binary(b, IRC_LOOP_XOR, some, irc_loop_get(b, in_all));
}

void irc_emit_radix_sort(const irc_point *point) {
  irc_loops *b = point->b;
  const irc_kernel *kernel = point->kernel;
  irc_dtype key_type = key_type_of(kernel);
  bool wide = key_type == IRC_U64;
  int64_t room = 2 * irc_size_bound(kernel->line.extent);
  sorter s = {b, kernel->line.extent};
  s.counts = irc_loop_array(b, IRC_LOOP_SCRATCH, IRC_I32, BUCKETS);
  s.keys = irc_loop_array(b, IRC_LOOP_SCRATCH, key_type, room);
  s.places = irc_loop_array(b, IRC_LOOP_SCRATCH, IRC_I32, room);
  s.from = irc_loop_variable(b, irc_loop_int(b, 0));
  irc_reg differing = emit_keys(&s, *point, key_type);

  irc_reg shift = irc_loop_for(b, irc_loop_int(b, 0), irc_loop_int(b, wide ? 64 : 32), DIGIT_BITS);
  irc_loop_if(b, irc_loop_binary_int(b, IRC_LOOP_NE, digit_of(b, differing, shift), 0));
  emit_pass(&s, shift);
  irc_loop_end(b);
  irc_loop_end(b);

  irc_reg from = irc_loop_get(b, s.from);
  irc_reg start = irc_body_index(point, kernel->store);
  irc_reg output = irc_body_buffer(point, kernel->output);
  irc_reg i = irc_loop_count(b, s.extent);
  irc_reg place =
      irc_loop_convert(b, load(b, s.places, irc_loop_add(b, from, i)), irc_loop_dtype(b, output));
  irc_loop_store(b, output, irc_loop_scaled(b, start, i, kernel->line.stride), place, IRC_NO_REG);
  irc_loop_end(b);
}

// Adds to each lane of `ranks` how many of a range of keys pass the test against that lane of
// `own`.
static void count_keys(const sorter *s, irc_reg ranks, irc_reg own, irc_range range,
                       irc_loop_op test, bool breaks_ties) {
  irc_loops *b = s->b;
  irc_reg i = irc_loop_for(b, range.begin, range.end, 1);
  irc_reg key = load(b, s->keys, i);
  irc_reg ahead = irc_loop_binary(b, test, key, own);
  if (breaks_ties) {
    irc_reg lane = irc_loop_convert(b, irc_loop_scaled(b, i, range.begin, -1), IRC_I32);
    irc_reg lanes = irc_loop_ramp(b, IRC_I32, irc_loop_lanes(b, own));
    irc_reg wins_tie = irc_loop_both(b, irc_loop_binary(b, IRC_LOOP_LE, key, own),
                                     irc_loop_binary(b, IRC_LOOP_LT, lane, lanes));
    ahead = irc_loop_binary(b, IRC_LOOP_OR, ahead, wins_tie);
  }
  irc_reg count = irc_loop_get(b, ranks);
  irc_reg one = irc_loop_convert(b, ahead, irc_loop_dtype(b, count));
  irc_loop_set(b, ranks, irc_loop_binary(b, IRC_LOOP_ADD, count, one));
  irc_loop_end(b);
}

void irc_emit_rank_sort(const irc_point *point, int vector_bytes) {
  irc_loops *b = point->b;
  const irc_kernel *kernel = point->kernel;
  irc_dtype key_type = key_type_of(kernel);
  sorter s = {b, kernel->line.extent};
  int lanes = vector_bytes / irc_dtype_size(key_type);
  int tile = irc_size_bound(s.extent) > lanes ? 2 * lanes : lanes;
  int64_t room = irc_round_up(irc_size_bound(s.extent), tile);
  s.keys = irc_loop_array(b, IRC_LOOP_SCRATCH, key_type, room);
  s.places = irc_loop_array(b, IRC_LOOP_SCRATCH, key_type, room);
  irc_reg zero = irc_loop_int(b, 0);
  irc_reg end = irc_loop_int(b, s.extent);
  irc_reg first = irc_loop_for(b, zero, end, lanes);
  irc_point run =
      irc_point_along(*point, irc_last_axis(irc_kernel_axes(kernel, true)), first, lanes);
  irc_loop_store(b, s.keys, first, key_at(&run), IRC_NO_REG);
  irc_loop_end(b);

  first = irc_loop_for(b, zero, end, tile);
  irc_reg next = irc_loop_binary(b, IRC_LOOP_MIN, irc_loop_plus(b, first, tile), end);
  irc_reg own = irc_loop_load(b, s.keys, first, tile, IRC_NO_REG);
  irc_reg ranks = irc_loop_variable(b, irc_loop_splat(b, irc_loop_number(b, key_type, 0), tile));
  count_keys(&s, ranks, own, (irc_range){zero, first}, IRC_LOOP_LE, false);
  count_keys(&s, ranks, own, (irc_range){first, next}, IRC_LOOP_LT, true);
  count_keys(&s, ranks, own, (irc_range){next, end}, IRC_LOOP_LT, false);
  irc_loop_store(b, s.places, first, irc_loop_get(b, ranks), IRC_NO_REG);
  irc_loop_end(b);

  irc_reg i = irc_loop_count(b, s.extent);
  irc_line_store(point, irc_loop_convert(b, load(b, s.places, i), b->index_type), i);
  irc_loop_end(b);
}
