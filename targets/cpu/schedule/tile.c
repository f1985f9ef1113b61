// Register tiles: sums of products, and blocks transposed in registers.
#include "targets/cpu/schedule/tile.h"

irc_tile irc_tile_begin(irc_loops *b, irc_dtype dtype, int rows, int vectors, int lanes) {
  irc_tile tile = {b, rows, vectors, lanes};
  irc_reg zero = irc_loop_splat(b, irc_loop_number(b, dtype, 0), lanes);
  for (int r = 0; r < rows; r++) {
    for (int v = 0; v < vectors; v++) {
      tile.sums[r][v] = irc_loop_variable(b, zero);
    }
  }
  return tile;
}

static irc_reg element(irc_loops *b, irc_strip strip, irc_reg k, int64_t further) {
  return irc_loop_plus(b, irc_loop_scaled(b, strip.offset, k, strip.stride), further);
}

void irc_tile_step(const irc_tile *tile, const irc_step *step, int r, irc_reg left,
                   const irc_reg *right) {
  irc_loops *b = tile->b;
  for (int v = 0; v < tile->vectors; v++) {
    irc_reg x = step->swapped ? right[v] : left;
    irc_reg y = step->swapped ? left : right[v];
    irc_reg sum = irc_loop_get(b, tile->sums[r][v]);
    irc_loop_set(b, tile->sums[r][v],
                 step->depth > 1 ? irc_loop_dot(b, step->dot, x, y, sum)
                                 : irc_loop_fma(b, x, y, sum));
  }
}

int irc_tile_turns(const irc_tile *tile, irc_tile *turns) {
  int count = 1;
  turns[0] = *tile;
  while (count < IRC_CPU_UNROLL &&
         2 * count * tile->rows * tile->vectors <= IRC_CPU_SUMS_IN_FLIGHT) {
    count *= 2;
  }
  for (int i = 1; i < count; i++) {
    turns[i] = irc_tile_begin(tile->b, irc_loop_dtype(tile->b, tile->sums[0][0]), tile->rows,
                              tile->vectors, tile->lanes);
  }
  return count;
}

void irc_tile_join(const irc_tile *turns, int count) {
  irc_loops *b = turns->b;
  for (int i = 1; i < count; i++) {
    for (int r = 0; r < turns->rows; r++) {
      for (int v = 0; v < turns->vectors; v++) {
        irc_reg sum = irc_loop_get(b, turns->sums[r][v]);
        irc_reg other = irc_loop_get(b, turns[i].sums[r][v]);
        irc_loop_set(b, turns->sums[r][v], irc_loop_binary(b, IRC_LOOP_ADD, sum, other));
      }
    }
  }
}

static void accumulate_step(const irc_tile *tile, const irc_tile_operands *o, irc_reg k) {
  irc_loops *b = tile->b;
  irc_reg right[IRC_CPU_MOST_TILE_VECTORS] = {0};
  for (int v = 0; v < tile->vectors; v++) {
    irc_reg offset = element(b, o->right, k, (int64_t)v * tile->lanes);
    right[v] = irc_loop_load(b, o->right.memory, offset, tile->lanes, IRC_NO_REG);
    right[v] = irc_loop_convert(b, right[v], irc_working_type(irc_loop_dtype(b, right[v])));
  }
  for (int r = 0; r < tile->rows; r++) {
    irc_reg left = irc_loop_load(b, o->left[r].memory, element(b, o->left[r], k, 0), 1, IRC_NO_REG);
    irc_tile_step(tile, &o->step, r, left, right);
  }
}

static void prefetch_ahead(irc_loops *b, const irc_tile_operands *o, irc_reg k) {
  int64_t line = IRC_ALIGNMENT / irc_dtype_size(irc_loop_dtype(b, o->ahead.memory));
  int64_t each_step = 0;
  irc_reg place = irc_size_quotient(b->sizes, o->ahead.stride, IRC_CPU_UNROLL, &each_step)
                      ? irc_loop_times(b, k, each_step)
                      : irc_loop_times(b, irc_loop_quotient(b, k, IRC_CPU_UNROLL), o->ahead.stride);
  irc_reg first = irc_loop_add(b, o->ahead.offset, place);
  if (irc_varies(o->ahead_span)) {
    irc_loop_prefetch(b, o->ahead.memory, first, 2);
    irc_reg at = irc_loop_for(b, irc_loop_int(b, line), irc_loop_int(b, o->ahead_span), line);
    irc_loop_prefetch(b, o->ahead.memory, irc_loop_add(b, first, at), 2);
    irc_loop_end(b);
    return;
  }
  for (int64_t at = 0; at < o->ahead_span; at += line) {
    irc_loop_prefetch(b, o->ahead.memory, irc_loop_plus(b, first, at), 2);
  }
}

void irc_tile_accumulate(const irc_tile *tile, const irc_tile_operands *o) {
  irc_loops *b = tile->b;
  irc_reg length = irc_loop_scaled(b, o->depth.end, o->depth.begin, -1);
  irc_scalar count = {0};
  bool known = irc_loop_is_constant(b, length, &count);
  bool even = irc_loop_known_multiple(b, o->depth.begin) >= IRC_CPU_UNROLL &&
              irc_loop_known_multiple(b, o->depth.end) >= IRC_CPU_UNROLL;
  irc_reg spare = irc_loop_remainder(b, length, IRC_CPU_UNROLL);
  irc_reg rest = even ? o->depth.end : irc_loop_scaled(b, o->depth.end, spare, -1);
  if (!known || count.i >= IRC_CPU_UNROLL) {
    irc_tile turns[IRC_CPU_UNROLL];
    int turn_count = irc_tile_turns(tile, turns);
    irc_reg k = irc_loop_for(b, o->depth.begin, rest, IRC_CPU_UNROLL);
    if (o->ahead.memory) {
      prefetch_ahead(b, o, k);
    }
    for (int u = 0; u < IRC_CPU_UNROLL; u++) {
      accumulate_step(&turns[u % turn_count], o, irc_loop_plus(b, k, u));
    }
    irc_loop_end(b);
    irc_tile_join(turns, turn_count);
  }
  if (known) {
    for (int u = 0; u < count.i % IRC_CPU_UNROLL; u++) {
      accumulate_step(tile, o, irc_loop_plus(b, rest, u));
    }
  } else if (!even) {
    accumulate_step(tile, o, irc_loop_for(b, rest, o->depth.end, 1));
    irc_loop_end(b);
  }
}

void irc_tile_share_prefetch(irc_loops *b, irc_tile_operands *operands, irc_reg offset,
                             int64_t depth, irc_reg place, int64_t tiles) {
  int64_t each_step = irc_size_ceil_div(b->sizes, operands->right.stride, tiles);
  operands->ahead_span = irc_size_mul(b->sizes, each_step, IRC_CPU_UNROLL);
  operands->ahead =
      (irc_strip){operands->right.memory,
                  irc_loop_scaled(b, offset, place, irc_size_mul(b->sizes, depth, each_step)),
                  operands->ahead_span};
}

static irc_reg tile_offset(const irc_tile *tile, irc_strip rows, int r, int v) {
  return irc_loop_plus(tile->b, rows.offset, (r * rows.stride) + ((int64_t)v * tile->lanes));
}

void irc_tile_store(const irc_tile *tile, irc_strip rows) {
  for (int r = 0; r < tile->rows; r++) {
    for (int v = 0; v < tile->vectors; v++) {
      irc_reg sum = irc_loop_get(tile->b, tile->sums[r][v]);
      irc_loop_store(tile->b, rows.memory, tile_offset(tile, rows, r, v), sum, IRC_NO_REG);
    }
  }
}

void irc_tile_add(const irc_tile *tile, irc_strip rows) {
  irc_loops *b = tile->b;
  for (int r = 0; r < tile->rows; r++) {
    for (int v = 0; v < tile->vectors; v++) {
      irc_reg earlier =
          irc_loop_load(b, rows.memory, tile_offset(tile, rows, r, v), tile->lanes, IRC_NO_REG);
      irc_reg sum = tile->sums[r][v];
      irc_loop_set(b, sum, irc_loop_binary(b, IRC_LOOP_ADD, irc_loop_get(b, sum), earlier));
    }
  }
}

int irc_tile_most_rows(const irc_cpu_machine *machine, int vectors) {
  // One register holds the broadcast. Another holds the product, or with FMA the next broadcast:
  // LLVM loads that early, and would spill a sum to make room.
  int spare = machine->vector_registers - vectors - 2;
  return (int)irc_min(spare / vectors, IRC_CPU_MOST_TILE_ROWS);
}

// Two FMAs and two loads start each cycle, and an FMA takes four. Loads disturb the FMAs a little,
// and so does the loop.
double irc_tile_cycles(int rows, int vectors) {
  double issue = (double)irc_max(irc_max((int64_t)rows * vectors, rows + vectors), 8) / 2;
  return issue + (0.1 * (rows + vectors + 1));
}

static irc_tiling share_rows(int64_t rows, int64_t count) {
  int64_t each = irc_ceil_div(rows, count);
  return (irc_tiling){(int)each, count, rows - (count * (each - 1))};
}

static int64_t all_rows(const irc_tiling *tiling) {
  return (tiling->count * (tiling->rows - 1)) + tiling->tall;
}

irc_tiling irc_tile_rows(int64_t rows, int64_t most_rows) {
  return share_rows(rows, irc_ceil_div(rows, most_rows));
}

irc_tiling irc_tiling_in_parts(const irc_tiling *tiling, int64_t parts) {
  int64_t rows = all_rows(tiling);
  return share_rows(rows, irc_min(irc_round_up(tiling->count, parts), rows));
}

irc_tiling irc_tile_varying_rows(irc_sizes *s, int64_t rows, int64_t most_rows, int64_t parts) {
  int64_t count = irc_size_round_up(s, irc_size_ceil_div(s, rows, most_rows), parts);
  return (irc_tiling){(int)irc_min(most_rows, irc_size_bound(rows)), irc_size_min(s, count, rows),
                      .varying = rows};
}

double irc_tiling_cycles(const irc_tiling *tiling, int vectors) {
  return ((double)tiling->tall * irc_tile_cycles(tiling->rows, vectors)) +
         ((double)(tiling->count - tiling->tall) * irc_tile_cycles(tiling->rows - 1, vectors));
}

irc_reg irc_first_row(irc_loops *b, const irc_tiling *tiling, irc_reg tile) {
  if (tiling->varying) {
    return irc_loop_quotient(b, irc_loop_times(b, tile, tiling->varying), tiling->count);
  }
  // Counting the short ones, which are few, keeps the product in range.
  irc_reg shorter =
      irc_loop_quotient(b, irc_loop_times(b, tile, tiling->count - tiling->tall), tiling->count);
  return irc_loop_scaled(b, irc_loop_times(b, tile, tiling->rows), shorter, -1);
}

void irc_each_tile(irc_loops *b, const irc_tiling *tiling, irc_range tiles,
                   void (*emit)(const void *context, irc_reg tile, int rows), const void *context) {
  irc_reg tile = irc_loop_for(b, tiles.begin, tiles.end, 1);
  int shortest = tiling->varying ? 1 : tiling->rows - (tiling->tall < tiling->count);
  irc_reg height = IRC_NO_REG;
  if (shortest < tiling->rows) {
    irc_reg next = irc_first_row(b, tiling, irc_loop_plus(b, tile, 1));
    height = irc_loop_scaled(b, next, irc_first_row(b, tiling, tile), -1);
  }
  for (int rows = tiling->rows; rows > shortest; rows--) {
    irc_loop_if(b, irc_loop_binary_int(b, IRC_LOOP_EQ, height, rows));
    emit(context, tile, rows);
    irc_loop_else(b);
  }
  emit(context, tile, shortest);
  for (int rows = tiling->rows; rows >= shortest; rows--) {
    irc_loop_end(b);
  }
}

irc_strip irc_load_strip(const irc_point *point, int load, int axis, irc_reg zeros) {
  irc_loops *b = point->b;
  const irc_node *node = irc_kernel_node(point->kernel, load);
  irc_strip strip = {irc_body_buffer(point, node->buffer), irc_body_index(point, node->index),
                     irc_index_stride(&point->kernel->indices, node->index, axis)};
  if (zeros) {
    irc_reg inside = irc_body_value(point, node->guard, NULL, 0);
    strip.memory =
        irc_loop_select(b, inside, irc_loop_advance(b, strip.memory, strip.offset), zeros);
    strip.offset = irc_loop_int(b, 0);
  }
  return strip;
}

irc_reg irc_padding_zeros(const irc_cpu_context *c, irc_kernel *kernel, irc_loops *b, int load,
                          int axis) {
  const irc_node *node = irc_kernel_node(kernel, load);
  if (node->guard == IRC_NO_NODE) {
    return IRC_NO_REG;
  }
  void *unused = NULL;
  int64_t reach = kernel->axes[axis].extent * irc_index_stride(&kernel->indices, node->index, axis);
  int zeros =
      irc_plan_derived(c->plan, kernel, -1, (irc_bytes){0}, node->dtype, reach + 1, &unused);
  return zeros < 0 ? IRC_NO_REG : irc_loop_buffer(b, zeros, node->dtype);
}

// Each round swaps one bit of the vector's number with the same bit of the lane's.
static void transpose(irc_loops *b, irc_reg *vectors, int lanes) {
  for (int bit = 1; bit < lanes; bit *= 2) {
    int low[IRC_MOST_LANES];
    int high[IRC_MOST_LANES];
    for (int lane = 0; lane < lanes; lane++) {
      low[lane] = lane & bit ? lanes + lane - bit : lane;
      high[lane] = low[lane] + bit;
    }
    for (int i = 0; i < lanes; i++) {
      if ((i & bit) == 0) {
        irc_reg first = vectors[i];
        vectors[i] = irc_loop_shuffle(b, first, vectors[i + bit], low, lanes);
        vectors[i + bit] = irc_loop_shuffle(b, first, vectors[i + bit], high, lanes);
      }
    }
  }
}

void irc_load_block(const irc_point *point, int node, int row_axis, irc_reg *vectors) {
  irc_loops *b = point->b;
  const irc_kernel *kernel = point->kernel;
  int lanes = point->lanes;
  bool transposed = irc_read_stride(kernel, node, row_axis) == 1 &&
                    irc_read_stride(kernel, node, point->vector_axis) != 1;
  int along = transposed ? row_axis : point->vector_axis;
  int across = transposed ? point->vector_axis : row_axis;
  int64_t extent = irc_axis_size(kernel, across);
  irc_point source = irc_point_along(*point, along, point->at[along], lanes);
  for (int i = 0; i < lanes; i++) {
    source.at[across] = irc_loop_plus(b, point->at[across], i);
    if (irc_varies(extent) || (extent % lanes != 0 && i >= extent % lanes)) {
      source.at[across] =
          irc_loop_binary_int(b, IRC_LOOP_MIN, source.at[across], irc_loop_less(b, extent, 1));
    }
    vectors[i] = i < extent ? irc_body_value(&source, node, NULL, 0) : vectors[0];
  }
  if (transposed) {
    transpose(b, vectors, lanes);
  }
}
