// The kernels that measure a machine's limits.
#include "targets/plan/ceilings.h"

enum { MOST_ACCUMULATORS = 24, MOST_ACCESSES = 8, READ_STREAMS = 4 };

typedef struct {
  irc_loops *b;
  irc_ceiling_shape shape;
  irc_reg x, y, passes, blocks;
  irc_reg first, end; // this thread's first element, and the end of its task's
} ceiling;

static irc_reg size_at(irc_loops *b, irc_reg sizes, int position) {
  irc_reg size = irc_loop_load(b, sizes, irc_loop_int(b, position), 1, IRC_NO_REG);
  return irc_loop_convert(b, size, b->index_type);
}

static ceiling begin(irc_loops *b, irc_ceiling_shape shape) {
  irc_reg sizes = irc_loop_buffer(b, 0, IRC_I32);
  ceiling c = {b, shape};
  c.x = irc_loop_buffer(b, 1, IRC_F32);
  c.y = irc_loop_buffer(b, 2, IRC_F32);
  c.passes = size_at(b, sizes, 1);
  // Through its blocks, so that the accesses are known to be aligned.
  c.blocks = irc_loop_quotient(b, size_at(b, sizes, 0), IRC_CEILING_BLOCK);
  irc_reg before = irc_loop_binary(b, IRC_LOOP_MUL, irc_loop_id_of(b, IRC_ID_GROUP_X), c.blocks);
  c.first = irc_loop_times(b, before, IRC_CEILING_BLOCK);
  c.end = irc_loop_scaled(b, c.first, c.blocks, IRC_CEILING_BLOCK);
  if (shape.threads > 1) {
    c.first = irc_loop_scaled(b, c.first, irc_loop_id_of(b, IRC_ID_THREAD), shape.lanes);
  }
  return c;
}

static irc_reg filled_with(const ceiling *c, double value) {
  return irc_loop_splat(c->b, irc_loop_number(c->b, IRC_F32, value), c->shape.lanes);
}

// The store never happens, but the compiler cannot know it, and so keeps the work.
static void keep_alive(const ceiling *c, const irc_reg *variables, int count) {
  irc_loops *b = c->b;
  irc_reg sum = irc_loop_get(b, variables[0]);
  for (int i = 1; i < count; i++) {
    sum = irc_loop_binary(b, IRC_LOOP_ADD, sum, irc_loop_get(b, variables[i]));
  }
  sum = irc_loop_bitcast(b, sum, IRC_F32);
  irc_reg total = irc_loop_extract(b, sum, 0);
  for (int lane = 1; lane < c->shape.lanes; lane++) {
    total = irc_loop_binary(b, IRC_LOOP_ADD, total, irc_loop_extract(b, sum, lane));
  }
  irc_loop_if(b, irc_loop_binary(b, IRC_LOOP_EQ, total, irc_loop_number(b, IRC_F32, -1.25)));
  irc_loop_store(b, c->y, c->first, total, IRC_NO_REG);
  irc_loop_end(b);
}

// The sum is also a factor, or the products would be computed once.
static irc_reg next_sum(const ceiling *c, irc_ceiling_kernel kernel, irc_reg sum, irc_reg seed) {
  irc_loops *b = c->b;
  if (kernel == IRC_CEILING_FMA) {
    return irc_loop_fma(b, sum, seed, filled_with(c, 0.5));
  }
  irc_dot_kind kind = kernel == IRC_CEILING_BF16    ? IRC_DOT_BF16
                      : kernel == IRC_CEILING_INT16 ? IRC_DOT_SHORTS
                                                    : c->shape.byte_dot;
  irc_reg words = irc_loop_bitcast(b, sum, IRC_I32);
  return irc_loop_dot(b, kind, words, irc_loop_bitcast(b, seed, IRC_I32), sum);
}

static void emit_multiply_adds(const ceiling *c, irc_ceiling_kernel kernel) {
  irc_loops *b = c->b;
  irc_ceiling_shape shape = c->shape;
  irc_reg seed = irc_loop_load(b, c->x, c->first, shape.lanes, IRC_NO_REG);
  irc_reg chains[MOST_ACCUMULATORS] = {0};
  for (int i = 0; i < shape.accumulators; i++) {
    irc_reg start = irc_loop_binary(b, IRC_LOOP_ADD, seed, filled_with(c, i + 1));
    chains[i] = irc_loop_variable(
        b, irc_loop_bitcast(b, start, kernel >= IRC_CEILING_INT16 ? IRC_I32 : IRC_F32));
  }
  // A GPU's thread has few steps to a pass, which then need no loop.
  int steps = IRC_CEILING_FMAS / (shape.threads * shape.lanes * shape.accumulators);
  int unrolled = shape.threads > 1 ? steps : 2;
  irc_loop_for(b, irc_loop_int(b, 0), irc_loop_times(b, c->passes, steps / unrolled), 1);
  for (int i = 0; i < unrolled * shape.accumulators; i++) {
    irc_reg chain = chains[i % shape.accumulators];
    irc_loop_set(b, chain, next_sum(c, kernel, irc_loop_get(b, chain), seed));
  }
  irc_loop_end(b);
  keep_alive(c, chains, shape.accumulators);
}

static void emit_moves(const ceiling *c, irc_ceiling_kernel kernel) {
  irc_loops *b = c->b;
  int lanes = c->shape.lanes;
  int64_t stride = (int64_t)lanes * c->shape.threads;
  int accesses = (int)irc_min(IRC_CEILING_BLOCK / stride, MOST_ACCESSES);
  irc_reg sums[MOST_ACCESSES] = {0};
  for (int i = 0; i < accesses && kernel == IRC_CEILING_READ; i++) {
    sums[i] = irc_loop_variable(b, filled_with(c, 0));
  }
  int streams = kernel == IRC_CEILING_READ && c->shape.streams ? READ_STREAMS : 1;
  int each = (int)irc_max(accesses / streams, 1);
  irc_reg length = irc_loop_times(b, c->blocks, IRC_CEILING_BLOCK / streams);
  irc_loop_for(b, irc_loop_int(b, 0), c->passes, 1);
  irc_reg start =
      irc_loop_for(b, c->first, irc_loop_scaled(b, c->end, length, 1 - streams), each * stride);
  for (int i = 0; i < accesses; i++) {
    irc_reg offset =
        irc_loop_plus(b, irc_loop_scaled(b, start, length, i / each), i % each * stride);
    irc_reg x = irc_loop_load(b, c->x, offset, lanes, IRC_NO_REG);
    if (kernel == IRC_CEILING_READ) {
      irc_loop_set(b, sums[i], irc_loop_binary(b, IRC_LOOP_ADD, irc_loop_get(b, sums[i]), x));
    } else if (kernel == IRC_CEILING_UPDATE) {
      irc_reg y = irc_loop_load(b, c->y, offset, lanes, IRC_NO_REG);
      irc_loop_store(b, c->y, offset, irc_loop_binary(b, IRC_LOOP_ADD, x, y), IRC_NO_REG);
    } else if (c->shape.streams) {
      irc_loop_stream(b, c->y, offset, x);
    } else {
      irc_loop_store(b, c->y, offset, x, IRC_NO_REG);
    }
  }
  irc_loop_end(b);
  irc_loop_end(b);
  if (kernel == IRC_CEILING_READ) {
    keep_alive(c, sums, accesses);
  }
}

void irc_emit_ceiling(irc_loops *b, irc_ceiling_kernel kernel, irc_ceiling_shape shape) {
  ceiling c = begin(b, shape);
  if (kernel == IRC_CEILING_FMA || kernel > IRC_CEILING_MATRIX) {
    emit_multiply_adds(&c, kernel);
  } else {
    emit_moves(&c, kernel);
  }
}
