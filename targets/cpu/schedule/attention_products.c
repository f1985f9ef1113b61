// Attention's two products. For many rows, a block of keys and values is packed for register tiles.
// For a few, packing would cost as much as the products, so both are read once, where they lie.
#include "targets/cpu/schedule/attention.h"

static int64_t panel_width(const irc_attender *t) {
  return (int64_t)t->vectors * t->lanes;
}

static irc_panels make_panels(const irc_attender *t, int64_t depth, int64_t columns) {
  depth /= t->packed;
  int64_t count = depth * irc_round_up(columns, panel_width(t));
  return (irc_panels){irc_loop_array(t->b, IRC_LOOP_SCRATCH, irc_attender_operand_type(t), count),
                      depth};
}

void irc_attender_allocate_panels(irc_attender *t) {
  t->key_panels = make_panels(t, irc_round_up(t->sizes.depth, t->lanes), t->block);
  t->value_panels = make_panels(t, t->block, t->sizes.width);
}

// The rows of a panel, from one of its columns on.
static irc_strip panel_at(const irc_attender *t, irc_panels all, irc_reg column) {
  int64_t width = panel_width(t);
  irc_reg offset = irc_loop_scaled(t->b, irc_loop_remainder(t->b, column, width),
                                   irc_loop_quotient(t->b, column, width), all.depth * width);
  return (irc_strip){all.memory, offset, width};
}

static void put(irc_loops *b, irc_strip strip, irc_reg row, irc_reg column, irc_reg value) {
  irc_loop_store(b, strip.memory, irc_strip_cell(b, strip, row, column), value, IRC_NO_REG);
}

// A weight that is NaN may become any number, but has already reached its row's sum.
void irc_attender_put_operand(const irc_attender *t, irc_strip strip, irc_reg row, irc_reg column,
                              irc_reg value) {
  irc_loops *b = t->b;
  if (t->packed > 1) {
    int high[IRC_MOST_LANES];
    for (int lane = 0; lane < t->lanes; lane++) {
      high[lane] = (2 * lane) + 1;
    }
    irc_reg rounded =
        irc_loop_binary_int(b, IRC_LOOP_ADD, irc_loop_bitcast(b, value, IRC_I32), 0x8000);
    irc_reg halves = irc_loop_recut(b, rounded, IRC_I16);
    value = irc_loop_recut(b, irc_loop_shuffle(b, halves, halves, high, t->lanes), IRC_I32);
  }
  put(b, strip, row, irc_loop_quotient(b, column, t->packed), value);
}

// A row of a panel from `packed` vectors. Two are bf16s that were widened, with low halves of 0.
static irc_reg interleave(const irc_attender *t, const irc_reg *vectors) {
  irc_loops *b = t->b;
  if (t->packed == 1) {
    return vectors[0];
  }
  irc_reg low = irc_loop_binary_int(b, IRC_LOOP_SHR, irc_loop_bitcast(b, vectors[0], IRC_U32), 16);
  irc_reg both = irc_loop_binary(b, IRC_LOOP_OR, low, irc_loop_bitcast(b, vectors[1], IRC_U32));
  return irc_loop_bitcast(b, both, IRC_I32);
}

static irc_strip from_row(irc_loops *b, irc_strip strip, irc_reg row) {
  return (irc_strip){strip.memory, irc_strip_cell(b, strip, row, IRC_NO_REG), strip.stride};
}

static irc_point at_key(const irc_attender *t, irc_reg key) {
  irc_point point = t->head;
  point.at[t->a->key_axis] = key;
  return point;
}

// A vector of a key or a value, with zeros past its end.
static irc_reg read_vector(const irc_attender *t, irc_point point, int node, int axis, irc_reg at) {
  irc_scalar known;
  int64_t extent = t->kernel->axes[axis].extent;
  point = irc_point_along(point, axis, at, t->lanes);
  // Only the last vector has a constant place that is not all inside.
  if (!irc_loop_is_constant(t->b, at, &known) || known.i + t->lanes <= extent) {
    point.mask = IRC_NO_REG;
  }
  irc_reg value = irc_body_value(&point, node, NULL, 0);
  return point.mask ? irc_loop_select(t->b, point.mask, value, irc_loop_number(t->b, IRC_F32, 0))
                    : value;
}

// A pair may take in a key beside those that are seen. Its weight is 0, but its value could be NaN.
static void pack_values(const irc_attender *t, irc_reg first, irc_reg count) {
  irc_loops *b = t->b;
  irc_reg key = irc_loop_for(b, irc_loop_int(b, 0), count, t->packed);
  irc_reg last = irc_loop_plus(b, irc_loop_add(b, first, count), -1);
  for (int64_t at = 0; at < t->sizes.width; at += t->lanes) {
    irc_reg column = irc_loop_int(b, at);
    irc_reg vectors[2] = {0};
    for (int i = 0; i < t->packed; i++) {
      irc_reg own = irc_loop_plus(b, irc_loop_add(b, first, key), i);
      irc_reg read = i == 0 ? own : irc_loop_binary(b, IRC_LOOP_MIN, own, last);
      vectors[i] = read_vector(t, at_key(t, read), t->a->value, t->a->value_axis, column);
      if (t->packed > 1) {
        irc_reg seen = i == 0 ? irc_loop_binary(b, IRC_LOOP_LE, t->first_seen, own)
                              : irc_loop_binary(b, IRC_LOOP_LE, own, last);
        vectors[i] = irc_loop_select(b, seen, vectors[i], irc_loop_number(b, IRC_F32, 0));
      }
    }
    put(b, panel_at(t, t->value_panels, column), irc_loop_quotient(b, key, t->packed), IRC_NO_REG,
        interleave(t, vectors));
  }
  irc_loop_end(b);
}

void irc_attender_pack(const irc_attender *t, irc_reg first, irc_reg count) {
  irc_loops *b = t->b;
  irc_reg zero = irc_loop_int(b, 0);
  irc_reg key = irc_loop_for(b, zero, count, t->lanes);
  irc_point point = irc_point_along(t->head, t->a->key_axis, irc_loop_add(b, first, key), t->lanes);
  irc_reg depth = irc_loop_for(b, zero, irc_loop_int(b, t->sizes.depth), t->lanes);
  point.at[t->a->depth_axis] = depth;
  irc_reg vectors[IRC_MOST_LANES];
  irc_load_block(&point, t->a->key, t->a->depth_axis, vectors);
  irc_reg row = irc_loop_quotient(b, depth, t->packed);
  for (int i = 0; i < t->lanes; i += t->packed) {
    put(b, panel_at(t, t->key_panels, key), irc_loop_plus(b, row, i / t->packed), IRC_NO_REG,
        interleave(t, &vectors[i]));
  }
  irc_loop_end(b);
  irc_loop_end(b);
  pack_values(t, first, count);
}

// to[rows, columns] (+)= left[rows, depth] * right[depth, columns]
typedef struct {
  irc_strip to, left;
  irc_panels right;
  irc_range depth;
  bool adds;
} product;

static void store_tile(const irc_tile *tile, irc_strip to, irc_reg column, bool adds) {
  to.offset = irc_loop_add(tile->b, to.offset, column);
  if (adds) {
    irc_tile_add(tile, to);
  }
  irc_tile_store(tile, to);
}

static void multiply_tile(const irc_attender *t, const product *p, irc_reg column, int vectors) {
  irc_loops *b = t->b;
  irc_tile tile = irc_tile_begin(b, IRC_F32, t->rows, vectors, t->lanes);
  irc_tile_operands operands = {.right = panel_at(t, p->right, column),
                                .step = {t->packed, IRC_DOT_BF16}};
  operands.depth.begin = irc_loop_quotient(b, p->depth.begin, t->packed);
  operands.depth.end =
      irc_loop_quotient(b, irc_loop_plus(b, p->depth.end, t->packed - 1), t->packed);
  for (int r = 0; r < t->rows; r++) {
    operands.left[r] =
        (irc_strip){p->left.memory, irc_loop_plus(b, p->left.offset, r * p->left.stride), 1};
  }
  irc_tile_accumulate(&tile, &operands);
  store_tile(&tile, p->to, column, p->adds);
}

// In whole tiles, and then in single vectors.
static void multiply_packed(const irc_attender *t, const product *p, irc_range columns) {
  irc_loops *b = t->b;
  int64_t panel = panel_width(t);
  irc_reg begin = irc_loop_times(b, irc_loop_quotient(b, columns.begin, panel), panel);
  irc_reg whole = irc_loop_times(
      b, irc_loop_quotient(b, irc_loop_plus(b, columns.end, t->lanes - 1), panel), panel);
  irc_scalar done;
  irc_scalar all;
  bool known = irc_loop_is_constant(b, whole, &done) && irc_loop_is_constant(b, columns.end, &all);
  if (!known || done.i > 0) {
    multiply_tile(t, p, irc_loop_for(b, begin, whole, panel), t->vectors);
    irc_loop_end(b);
  }
  if (!known) {
    multiply_tile(t, p, irc_loop_for(b, whole, columns.end, t->lanes), 1);
    irc_loop_end(b);
  } else if (done.i < all.i) {
    multiply_tile(t, p, whole, (int)irc_ceil_div(all.i - done.i, t->lanes));
  }
}

// Asks for one of `steps` pieces of the block of keys or values that starts at `key`. In place,
// each product's loop does so for the other, and memory is then always busy.
static void prefetch(const irc_attender *t, int node, int axis, irc_reg key, irc_reg step,
                     int64_t steps) {
  irc_loops *b = t->b;
  const irc_node *load = irc_kernel_node(t->kernel, irc_kernel_load_under(t->kernel, node));
  int64_t extent = t->kernel->axes[axis].extent;
  int64_t span = irc_ceil_div(t->block * extent, steps);
  irc_reg count =
      irc_loop_binary_int(b, IRC_LOOP_MIN, irc_loop_scaled(b, t->keys.end, key, -1), t->block);
  irc_reg size = irc_loop_times(b, irc_loop_binary_int(b, IRC_LOOP_MAX, count, 0), extent);
  irc_point point = at_key(t, key);
  point.at[axis] = irc_loop_binary(b, IRC_LOOP_MIN, irc_loop_times(b, step, span), size);
  if (irc_index_step(&t->kernel->indices, load->index, t->a->key_axis) != extent) {
    point.at[t->a->key_axis] = irc_loop_add(b, key, irc_loop_quotient(b, point.at[axis], extent));
    point.at[axis] = irc_loop_remainder(b, point.at[axis], extent);
  }
  irc_reg offset = irc_body_index(&point, load->index);
  for (int64_t at = 0; at < span; at += IRC_ALIGNMENT / irc_dtype_size(load->dtype)) {
    irc_loop_prefetch(b, irc_body_buffer(&point, load->buffer), irc_loop_plus(b, offset, at), 2);
  }
}

// The tile has a vector of partial sums for each row and key.
static void add_key_products(const irc_attender *t, const irc_tile *tile, irc_strip queries,
                             const irc_reg *keys, irc_reg depth) {
  irc_loops *b = t->b;
  for (int k = 0; k < tile->vectors; k++) {
    irc_reg key = read_vector(t, at_key(t, keys[k]), t->a->key, t->a->depth_axis, depth);
    for (int r = 0; r < tile->rows; r++) {
      irc_reg offset = irc_loop_plus(b, irc_loop_add(b, queries.offset, depth), r * queries.stride);
      irc_reg query = irc_loop_load(b, queries.memory, offset, t->lanes, IRC_NO_REG);
      irc_reg sum = tile->sums[r][k];
      irc_loop_set(b, sum, irc_loop_fma(b, query, key, irc_loop_get(b, sum)));
    }
  }
}

// Adds the lanes that differ in one bit: x's sums go where that bit is 0, and y's where it is 1.
static irc_reg fold(irc_loops *b, irc_reg x, irc_reg y, int bit) {
  int lanes = irc_loop_lanes(b, x);
  int own[IRC_MOST_LANES];
  int other[IRC_MOST_LANES];
  for (int lane = 0; lane < lanes; lane++) {
    own[lane] = lane & bit ? lanes + lane : lane;
    other[lane] = own[lane] ^ bit;
  }
  return irc_loop_binary(b, IRC_LOOP_ADD, irc_loop_shuffle(b, x, y, own, lanes),
                         irc_loop_shuffle(b, x, y, other, lanes));
}

// Sets a vector for each row, which holds partial sums of its products with `count` keys: those of
// key k are in the lanes that are k modulo `count`.
static void dot_keys(const irc_attender *t, irc_strip queries, irc_reg block, irc_reg key,
                     int count, irc_reg *dots) {
  irc_loops *b = t->b;
  irc_reg sums[IRC_CPU_MOST_TILE_ROWS][IRC_CPU_MOST_TILE_VECTORS];
  if (count > t->vectors) {
    irc_reg later[IRC_CPU_MOST_TILE_ROWS];
    dot_keys(t, queries, block, key, count / 2, dots);
    dot_keys(t, queries, block, irc_loop_plus(b, key, count / 2), count / 2, later);
    for (int r = 0; r < t->rows; r++) {
      dots[r] = fold(b, dots[r], later[r], count / 2);
    }
    return;
  }
  irc_reg keys[IRC_CPU_MOST_TILE_VECTORS];
  for (int k = 0; k < count; k++) {
    keys[k] = irc_loop_plus(b, irc_loop_add(b, block, key), k);
    if (!irc_kernel_divides(t->kernel, irc_axis_bit(t->a->key_axis), t->lanes)) {
      keys[k] =
          irc_loop_binary_int(b, IRC_LOOP_MIN, keys[k], irc_loop_less(b, t->sizes.run.keys, 1));
    }
  }
  irc_tile tile = irc_tile_begin(b, IRC_F32, t->rows, count, t->lanes);
  int64_t whole = t->sizes.depth / t->lanes * t->lanes;
  if (whole > 0) {
    int64_t steps = whole / t->lanes;
    irc_reg step = irc_loop_count(b, steps);
    prefetch(t, t->a->value, t->a->value_axis, block,
             irc_loop_scaled(b, step, irc_loop_quotient(b, key, count), steps),
             t->block / count * steps);
    add_key_products(t, &tile, queries, keys, irc_loop_times(b, step, t->lanes));
    irc_loop_end(b);
  }
  if (whole < t->sizes.depth) {
    add_key_products(t, &tile, queries, keys, irc_loop_int(b, whole));
  }
  for (int r = 0; r < t->rows; r++) {
    for (int k = 0; k < count; k++) {
      sums[r][k] = irc_loop_get(b, tile.sums[r][k]);
    }
    for (int bit = 1; bit < count; bit *= 2) {
      for (int k = 0; k < count; k += 2 * bit) {
        sums[r][k] = fold(b, sums[r][k], sums[r][k + bit], bit);
      }
    }
    dots[r] = sums[r][0];
  }
}

void irc_attender_prefetch(const irc_attender *t, irc_reg first, irc_reg step, int64_t steps) {
  prefetch(t, t->a->key, t->a->depth_axis, first, step, steps);
  prefetch(t, t->a->value, t->a->value_axis, first, step, steps);
}

void irc_attender_multiply_keys(const irc_attender *t, irc_reg top, irc_reg first, irc_range keys) {
  irc_loops *b = t->b;
  irc_strip queries = from_row(b, t->query_rows, top);
  if (t->packs) {
    irc_range depth = {irc_loop_int(b, 0), irc_loop_int(b, t->sizes.depth)};
    multiply_packed(t, &(product){t->scores, queries, t->key_panels, depth}, keys);
    return;
  }
  irc_reg key = irc_loop_for(b, keys.begin, keys.end, t->lanes);
  irc_reg dots[IRC_CPU_MOST_TILE_ROWS];
  dot_keys(t, queries, first, key, t->lanes, dots);
  for (int r = 0; r < t->rows; r++) {
    put(b, t->scores, irc_loop_int(b, r), key, dots[r]);
  }
  irc_loop_end(b);
}

// Adds the values' columns from `column` on to the results.
static void add_values(const irc_attender *t, irc_strip results, irc_reg first, irc_range keys,
                       irc_reg column, int vectors) {
  irc_loops *b = t->b;
  irc_tile tile = irc_tile_begin(b, IRC_F32, t->rows, vectors, t->lanes);
  irc_reg key = irc_loop_for(b, keys.begin, keys.end, 1);
  irc_point point = at_key(t, irc_loop_add(b, first, key));
  irc_reg step = irc_loop_scaled(b, key, irc_loop_quotient(b, column, panel_width(t)), t->block);
  prefetch(t, t->a->key, t->a->depth_axis, irc_loop_plus(b, first, t->block), step,
           t->block * irc_ceil_div(t->sizes.width, panel_width(t)));
  for (int v = 0; v < vectors; v++) {
    irc_reg at = irc_loop_plus(b, column, (int64_t)v * t->lanes);
    irc_reg value = read_vector(t, point, t->a->value, t->a->value_axis, at);
    for (int r = 0; r < t->rows; r++) {
      irc_reg offset = irc_strip_cell(b, t->scores, irc_loop_int(b, r), key);
      irc_reg weight = irc_loop_load(b, t->scores.memory, offset, 1, IRC_NO_REG);
      irc_reg sum = tile.sums[r][v];
      irc_loop_set(b, sum, irc_loop_fma(b, weight, value, irc_loop_get(b, sum)));
    }
  }
  irc_loop_end(b);
  store_tile(&tile, results, column, t->online);
}

void irc_attender_multiply_values(const irc_attender *t, irc_reg top, irc_reg first,
                                  irc_range keys) {
  irc_loops *b = t->b;
  irc_strip results = from_row(b, t->results, top);
  irc_reg zero = irc_loop_int(b, 0);
  int64_t width = t->sizes.width;
  if (t->packs) {
    multiply_packed(t, &(product){results, t->weights, t->value_panels, keys, t->online},
                    (irc_range){zero, irc_loop_int(b, width)});
    return;
  }
  int64_t whole = width / panel_width(t) * panel_width(t);
  if (whole > 0) {
    add_values(t, results, first, keys,
               irc_loop_for(b, zero, irc_loop_int(b, whole), panel_width(t)), t->vectors);
    irc_loop_end(b);
  }
  if (whole < width) {
    add_values(t, results, first, keys, irc_loop_int(b, whole),
               (int)irc_ceil_div(width - whole, t->lanes));
  }
}
