// A register tile over a panel of quantised weights. Integers are summed for as long as their
// scales hold: over the whole depth, or a block at a time into sums of floats.
#include "targets/cpu/schedule/product/panel.h"

typedef struct {
  const irc_cpu_panel *panel;
  const irc_matmul *m;
  irc_loops *b;
  int rows;
  irc_reg row, place;
  int64_t tiles;
  irc_strip left[IRC_CPU_MOST_TILE_ROWS]; // of the current tap
  // Too few sums would wait for each other, so then the steps take turns among several tiles.
  irc_tile sums[IRC_CPU_UNROLL];
  int turns;
  irc_tile totals; // of the finished blocks
  irc_scaling scalings[IRC_CPU_MOST_TILE_VECTORS];
} multiplier;

static irc_reg left_operand(const multiplier *t, int r, irc_depth at) {
  irc_loops *b = t->b;
  irc_strip strip = t->left[r];
  irc_reg k = irc_loop_plus(b, irc_loop_times(b, at.unit, t->m->weights.unit), at.ahead);
  irc_reg offset = irc_loop_scaled(b, strip.offset, k, strip.stride);
  if (t->m->step.depth == 1) {
    irc_reg element = irc_loop_load(b, strip.memory, offset, 1, IRC_NO_REG);
    if (t->m->is_integer) {
      return irc_loop_convert(b, element, IRC_I32);
    }
    double unshift = t->m->scales_sums ? 1.0 / (1 << (at.ahead % 4 * 8)) : 1;
    return irc_loop_binary(b, IRC_LOOP_MUL, irc_loop_splat(b, element, t->m->lanes),
                           irc_loop_number(b, t->m->dtype, unshift));
  }
  irc_reg words = irc_loop_view(b, strip.memory, offset, IRC_I32);
  return irc_loop_load(b, words, irc_loop_int(b, 0), 1, IRC_NO_REG);
}

static void add_step(const multiplier *t, irc_depth at, const irc_tile *tile) {
  irc_reg right[IRC_CPU_MOST_TILE_VECTORS] = {0};
  for (int v = 0; v < tile->vectors; v++) {
    right[v] = irc_cpu_panel_operand(t->panel, at, v, &t->scalings[v]);
  }
  for (int r = 0; r < t->rows; r++) {
    irc_tile_step(tile, &t->m->step, r, left_operand(t, r, at), right);
  }
}

// Pairs of bytes are summed in 16 bits for as many steps as cannot overflow.
static void add_pairs(const multiplier *t, irc_depth at, int64_t end) {
  irc_loops *b = t->b;
  const irc_tile *sums = &t->sums[0];
  irc_tile pairs = irc_tile_begin(b, IRC_I32, t->rows, sums->vectors, sums->lanes);
  for (; at.ahead < end; at.ahead += 4) {
    add_step(t, at, &pairs);
  }
  irc_reg ones = irc_loop_number(b, IRC_I32, 0x00010001);
  for (int r = 0; r < t->rows; r++) {
    for (int v = 0; v < sums->vectors; v++) {
      irc_reg halves = irc_loop_get(b, pairs.sums[r][v]);
      irc_reg sum = irc_loop_get(b, sums->sums[r][v]);
      irc_loop_set(b, sums->sums[r][v], irc_loop_dot(b, IRC_DOT_SHORTS, halves, ones, sum));
    }
  }
}

// Several tiles share out the fetching of the next panel. A single one reads ahead in each vector's
// words, and on into those that the vector will have in the next panel.
static void prefetch_ahead(const multiplier *t, irc_depth at, int64_t length) {
  enum { LINE = IRC_ALIGNMENT / 4 };
  irc_loops *b = t->b;
  const irc_matmul *m = t->m;
  int64_t units = irc_ceil_div(m->blocks.columns, m->weights.unit);
  int64_t unit_words = (int64_t)irc_unit_words(&m->weights) * m->lanes;
  int64_t vector_words = m->blocks.rows * units * unit_words;
  irc_reg zero = irc_loop_int(b, 0);
  irc_reg start = irc_cpu_panel_words(t->panel, (irc_depth){zero, zero}, 0);
  irc_reg done =
      irc_loop_scaled(b, irc_loop_plus(b, at.unit, at.ahead / m->weights.unit), at.tap, units);
  int streams = t->tiles > 1 ? 1 : t->panel->vectors;
  int64_t share = t->tiles > 1 ? irc_ceil_div(unit_words * m->vectors, t->tiles) : unit_words;
  irc_reg ahead = IRC_NO_REG;
  if (t->tiles > 1) {
    done = irc_loop_scaled(b, done, t->place, m->blocks.rows * units);
    ahead = irc_loop_plus(b, irc_loop_times(b, done, share), vector_words * m->vectors);
  } else {
    int64_t distance = irc_min(IRC_CPU_WEIGHTS_READ_AHEAD / 4 / m->vectors, vector_words);
    ahead = irc_loop_plus(b, irc_loop_times(b, done, share), distance);
    ahead = irc_loop_select(b, irc_loop_below(b, ahead, vector_words), ahead,
                            irc_loop_plus(b, ahead, vector_words * (m->vectors - 1)));
  }
  irc_reg memory = irc_body_buffer(&t->panel->point, m->weights.codes);
  for (int v = 0; v < streams; v++) {
    for (int64_t word = 0; word < irc_ceil_div(length, m->weights.unit) * share; word += LINE) {
      irc_reg offset = irc_loop_plus(b, irc_loop_add(b, start, ahead), (v * vector_words) + word);
      irc_loop_prefetch(b, memory, offset, t->tiles > 1 ? 2 : 1);
    }
  }
}

// Straight code for so much of the depth.
static void add_steps(const multiplier *t, irc_depth at, int64_t length) {
  const irc_step *step = &t->m->step;
  if (t->tiles > 0 && at.ahead % t->m->weights.unit == 0) {
    prefetch_ahead(t, at, length);
  }
  int64_t stride = step->chain ? step->chain * 4 : step->depth;
  for (int64_t end = at.ahead + length; at.ahead < end; at.ahead += stride) {
    if (step->chain) {
      add_pairs(t, at, irc_min(at.ahead + stride, end));
    } else {
      add_step(t, at, &t->sums[at.ahead / stride % t->turns]);
    }
  }
}

// A stretch that is longer than a unit starts at one.
static void add_stretch(const multiplier *t, irc_depth at, int64_t length) {
  irc_loops *b = t->b;
  const irc_step *step = &t->m->step;
  int64_t unit = t->m->weights.unit;
  int64_t steps = step->chain || t->m->block ? 2 * IRC_CPU_UNROLL : IRC_CPU_UNROLL;
  int64_t trip = irc_max(unit, steps * step->depth);
  int64_t looped = length / trip > 1 ? length / trip * trip : 0;
  if (looped) {
    irc_depth each = at;
    irc_reg units =
        irc_loop_for(b, irc_loop_int(b, 0), irc_loop_int(b, looped / unit), trip / unit);
    each.unit = irc_loop_add(b, at.unit, units);
    add_steps(t, each, trip);
    irc_loop_end(b);
  }
  at.ahead += looped;
  add_steps(t, at, length - looped);
}

// One of the two words that irc_matmul.left_sums has for a block of the tile's row.
static irc_reg left_word(const multiplier *t, irc_depth at, int r, int word, irc_dtype dtype) {
  irc_loops *b = t->b;
  const irc_matmul *m = t->m;
  int64_t blocks = irc_blocks_in_tap(m);
  irc_reg depth = irc_loop_plus(b, irc_loop_times(b, at.unit, m->weights.unit), at.ahead);
  irc_reg block = irc_loop_scaled(b, irc_loop_quotient(b, depth, m->block), at.tap, blocks);
  irc_reg row = irc_loop_scaled(b, t->row, t->panel->batch, m->left_batches > 1 ? m->run.rows : 0);
  irc_reg number = irc_loop_scaled(b, block, irc_loop_plus(b, row, r), m->blocks.rows * blocks);
  irc_reg words = irc_loop_view(b, irc_body_buffer(&t->panel->point, m->left_sums),
                                irc_loop_times(b, number, 2), dtype);
  return irc_loop_load(b, words, irc_loop_int(b, word), 1, IRC_NO_REG);
}

static void begin_block(multiplier *t, irc_depth at) {
  const irc_matmul *m = t->m;
  irc_tile *sums = &t->sums[0];
  *sums = irc_tile_begin(t->b, m->is_integer ? IRC_I32 : m->dtype, t->rows, t->panel->vectors,
                         m->lanes);
  for (int r = 0; r < t->rows && m->shift; r++) {
    irc_reg start = irc_loop_splat(t->b, left_word(t, at, r, 1, IRC_I32), m->lanes);
    for (int v = 0; v < sums->vectors; v++) {
      irc_loop_set(t->b, sums->sums[r][v], start);
    }
  }
}

static void scale_block(const multiplier *t, irc_depth at) {
  irc_loops *b = t->b;
  for (int v = 0; v < t->totals.vectors; v++) {
    irc_scaling right = irc_cpu_panel_scaling(t->panel, at, v);
    for (int r = 0; r < t->rows; r++) {
      irc_reg sum = irc_loop_convert(b, irc_loop_get(b, t->sums[0].sums[r][v]), IRC_F32);
      sum = irc_loop_binary(b, IRC_LOOP_MUL, sum, right.scale);
      if (right.bias) {
        sum = irc_loop_fma(b, left_word(t, at, r, 1, IRC_F32), right.bias, sum);
      }
      irc_reg total = irc_loop_get(b, t->totals.sums[r][v]);
      total = irc_loop_fma(b, left_word(t, at, r, 0, IRC_F32), sum, total);
      irc_loop_set(b, t->totals.sums[r][v], total);
    }
  }
}

static void add_blocks(multiplier *t, irc_depth at, int64_t length) {
  const irc_matmul *m = t->m;
  for (; at.ahead < length; at.ahead += m->block) {
    if (m->scales_sums) {
      begin_block(t, at);
    }
    for (int v = 0; v < t->panel->vectors && !m->scales_sums; v++) {
      t->scalings[v] = irc_cpu_panel_scaling(t->panel, at, v);
    }
    add_stretch(t, at, irc_min(m->block, length - at.ahead));
    if (m->scales_sums) {
      scale_block(t, at);
    }
  }
}

static void add_tap(multiplier *t, irc_reg tap) {
  irc_loops *b = t->b;
  const irc_matmul *m = t->m;
  int64_t length = m->blocks.columns;
  irc_reg zero = irc_loop_int(b, 0);
  if (m->block == 0) {
    add_stretch(t, (irc_depth){tap, zero}, length);
    return;
  }
  int64_t span = irc_max(m->block, m->weights.unit);
  irc_reg end = irc_loop_int(b, length / span * span / m->weights.unit);
  if (length >= span) {
    add_blocks(t, (irc_depth){tap, irc_loop_for(b, zero, end, span / m->weights.unit)}, span);
    irc_loop_end(b);
  }
  add_blocks(t, (irc_depth){tap, end}, length % span);
}

irc_tile irc_cpu_panel_multiply(const irc_cpu_panel *panel, irc_reg row, int rows, irc_reg place,
                                int64_t tiles) {
  irc_loops *b = panel->point.b;
  const irc_matmul *m = panel->m;
  multiplier t = {panel, m, b, rows, row, place, tiles};
  bool whole = m->is_integer && m->block == 0;
  t.totals = irc_tile_begin(b, whole ? IRC_I32 : m->dtype, rows, panel->vectors, m->lanes);
  t.sums[0] = t.totals;
  t.turns = m->is_integer || m->scales_sums ? 1 : irc_tile_turns(&t.totals, t.sums);
  irc_point points[IRC_CPU_MOST_TILE_ROWS];
  for (int r = 0; r < rows; r++) {
    points[r] = panel->point;
    irc_point_unflatten(&points[r], m->row_axes, irc_loop_plus(b, row, r));
    points[r].at[m->blocks.inner] = irc_loop_int(b, 0);
  }
  irc_reg tap = irc_loop_count(b, m->blocks.rows);
  for (int r = 0; r < rows; r++) {
    irc_point_unflatten(&points[r], m->blocks.outer, tap);
    t.left[r] = irc_load_strip(&points[r], m->left, m->blocks.inner, panel->padding);
  }
  add_tap(&t, tap);
  irc_loop_end(b);
  irc_tile_join(t.sums, t.turns);
  return t.totals;
}
