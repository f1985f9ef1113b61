// Attention with an online softmax. A task takes some rows of one head through the keys, a block at
// a time, so the scores never take more than a tile's rows of one block. Where there are too few
// rows to keep the threads busy, the keys are split too, and a second launch merges the parts.
#include "targets/cpu/schedule/attention.h"

#include "targets/loop/pointwise.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

static irc_strip make_strip_of(irc_attender *t, irc_dtype dtype, int64_t rows, int64_t columns) {
  // An odd number of vectors in a row spreads a column over all the cache's sets.
  int64_t stride = columns == 1 ? 1 : (irc_ceil_div(columns, t->lanes) | 1) * t->lanes;
  irc_reg memory = irc_loop_array(t->b, IRC_LOOP_SCRATCH, dtype, rows * stride);
  return (irc_strip){memory, irc_loop_int(t->b, 0), stride};
}

static irc_strip make_strip(irc_attender *t, int64_t rows, int64_t columns) {
  return make_strip_of(t, IRC_F32, rows, columns);
}

static irc_strip make_operands(irc_attender *t, int64_t rows, int64_t columns) {
  return make_strip_of(t, irc_attender_operand_type(t), rows, irc_ceil_div(columns, t->packed) + 1);
}

static irc_reg get(const irc_attender *t, irc_strip strip, irc_reg row, irc_reg column, int lanes) {
  return irc_loop_load(t->b, strip.memory, irc_strip_cell(t->b, strip, row, column), lanes,
                       IRC_NO_REG);
}

static void put(const irc_attender *t, irc_strip strip, irc_reg row, irc_reg column,
                irc_reg value) {
  irc_loop_store(t->b, strip.memory, irc_strip_cell(t->b, strip, row, column), value, IRC_NO_REG);
}

static irc_reg all_lanes(const irc_attender *t, double value) {
  return irc_loop_splat(t->b, irc_loop_number(t->b, IRC_F32, value), t->lanes);
}

static irc_reg each_column(const irc_attender *t) {
  return irc_loop_for(t->b, irc_loop_int(t->b, 0), irc_loop_int(t->b, t->sizes.width), t->lanes);
}

static irc_reg round_down(const irc_attender *t, irc_reg key) {
  return irc_loop_times(t->b, irc_loop_quotient(t->b, key, t->lanes), t->lanes);
}

// Rows past the last repeat it, to fill the last tile.
static irc_point at_row(const irc_attender *t, irc_reg row) {
  row = irc_loop_add(t->b, t->own.begin, row);
  return irc_attention_row(
      t->head, &t->sizes,
      irc_loop_binary_int(t->b, IRC_LOOP_MIN, row, irc_loop_less(t->b, t->sizes.run.rows, 1)));
}

// The keys that `count` of the task's rows see.
static irc_keys seen_by(const irc_attender *t, irc_reg top, int64_t count) {
  int axis = t->a->query_axis;
  return irc_attention_keys(
      &t->head, t->start, at_row(t, top).at[axis],
      at_row(t, irc_loop_plus(t->b, top, irc_loop_less(t->b, count, 1))).at[axis]);
}

static void begin_rows(const irc_attender *t) {
  irc_loops *b = t->b;
  irc_reg row = irc_loop_count(b, t->run_chunk);
  irc_point query = at_row(t, row);
  for (int64_t at = 0; at < t->sizes.depth; at += t->lanes) {
    irc_point part = irc_point_along(query, t->a->depth_axis, irc_loop_int(b, at), t->lanes);
    irc_reg value = irc_body_value(&part, t->a->query, NULL, 0);
    irc_attender_put_operand(t, t->query_rows, row, irc_loop_int(b, at),
                             part.mask ? irc_loop_select(b, part.mask, value, all_lanes(t, 0))
                                       : value);
  }
  if (t->online) {
    put(t, t->peaks, row, IRC_NO_REG, irc_loop_number(b, IRC_F32, -FLT_MAX));
    put(t, t->sums, row, IRC_NO_REG, all_lanes(t, 0));
    put(t, t->results, row, each_column(t), all_lanes(t, 0));
    irc_loop_end(b);
  }
  irc_loop_end(b);
}

// Without `seen`, the row sees all these keys.
static void scale_scores(const irc_attender *t, irc_reg r, irc_point query, irc_reg first,
                         irc_range keys, const irc_keys *seen, irc_reg peak) {
  irc_loops *b = t->b;
  irc_reg key = irc_loop_for(b, keys.begin, keys.end, t->lanes);
  irc_reg position = irc_loop_add(b, first, key);
  irc_point point = irc_point_along(query, t->a->key_axis, position, t->lanes);
  point.mask = seen ? point.mask : IRC_NO_REG;
  irc_known dot = {t->kernel->stages.items[0].accumulator, get(t, t->scores, r, key, t->lanes)};
  irc_reg score = irc_body_value(&point, t->a->score, &dot, 1);
  score = seen ? irc_attention_hide(b, score, position, *seen) : score;
  put(t, t->scores, r, key, score);
  irc_loop_set(b, peak, irc_loop_binary(b, IRC_LOOP_MAX, score, irc_loop_get(b, peak)));
  irc_loop_end(b);
}

// Scales and masks a row's scores, and returns the largest so far. That is never below -FLT_MAX, so
// a block that is all masked gives weights of 0 and no NaN. A NaN score reaches the sum through
// exp.
static irc_reg find_peak(const irc_attender *t, irc_reg r, irc_reg row, irc_reg first,
                         irc_range keys) {
  irc_loops *b = t->b;
  irc_reg start = t->online ? get(t, t->peaks, row, IRC_NO_REG, 1) : all_lanes(t, -FLT_MAX);
  irc_reg peak = irc_loop_variable(b, irc_loop_splat(b, start, t->lanes));
  irc_point query = at_row(t, row);
  irc_keys seen = seen_by(t, row, 1);
  if (irc_attention_is_positional(t->a) ||
      !irc_kernel_divides(t->kernel, irc_axis_bit(t->a->key_axis), t->lanes)) {
    irc_reg whole =
        irc_loop_binary(b, IRC_LOOP_MIN, irc_loop_scaled(b, seen.end, first, -1), keys.end);
    whole = round_down(t, irc_loop_binary(b, IRC_LOOP_MAX, whole, keys.begin));
    if (t->a->window) {
      irc_reg begun =
          irc_loop_binary(b, IRC_LOOP_LE, seen.begin, irc_loop_add(b, first, keys.begin));
      whole = irc_loop_select(b, begun, whole, keys.begin);
    }
    scale_scores(t, r, query, first, (irc_range){whole, keys.end}, &seen, peak);
    keys.end = whole;
  }
  scale_scores(t, r, query, first, keys, NULL, peak);
  irc_reg largest = irc_loop_get(b, peak);
  for (int half = t->lanes / 2; half > 0; half /= 2) {
    irc_reg low = irc_loop_part(b, largest, 0, half);
    largest = irc_loop_binary(b, IRC_LOOP_MAX, low, irc_loop_part(b, largest, half, half));
  }
  return largest;
}

static void raise_peak(const irc_attender *t, irc_reg row, irc_reg peak) {
  irc_loops *b = t->b;
  if (t->online) {
    irc_reg fall = irc_loop_binary(b, IRC_LOOP_SUB, get(t, t->peaks, row, IRC_NO_REG, 1), peak);
    irc_reg scale = irc_loop_exp_nonpositive(b, irc_loop_splat(b, fall, t->lanes));
    irc_reg sum = get(t, t->sums, row, IRC_NO_REG, t->lanes);
    put(t, t->sums, row, IRC_NO_REG, irc_loop_binary(b, IRC_LOOP_MUL, sum, scale));
    irc_reg column = each_column(t);
    irc_reg result = get(t, t->results, row, column, t->lanes);
    put(t, t->results, row, column, irc_loop_binary(b, IRC_LOOP_MUL, result, scale));
    irc_loop_end(b);
  }
  put(t, t->peaks, row, IRC_NO_REG, peak);
}

// The tile's rows go side by side, as each one's exponentials are a long chain. Meanwhile the tiles
// share out the fetching of the block that is packed next.
static void weigh(const irc_attender *t, irc_reg top, irc_reg first, irc_range keys) {
  irc_loops *b = t->b;
  irc_reg sums[IRC_CPU_MOST_TILE_ROWS] = {0};
  for (int r = 0; r < t->rows; r++) {
    irc_reg row = irc_loop_plus(b, top, r);
    sums[r] = irc_loop_variable(b, t->online ? get(t, t->sums, row, IRC_NO_REG, t->lanes)
                                             : all_lanes(t, 0));
  }
  irc_reg key = irc_loop_for(b, keys.begin, keys.end, t->lanes);
  if (t->packs && t->contiguous && t->sizes.keys > t->block) {
    int64_t vectors = t->block / t->lanes;
    irc_reg step = irc_loop_scaled(b, irc_loop_quotient(b, key, t->lanes),
                                   irc_loop_quotient(b, top, t->rows), vectors);
    irc_attender_prefetch(t, irc_loop_plus(b, first, t->block), step, t->chunk / t->rows * vectors);
  }
  for (int r = 0; r < t->rows; r++) {
    irc_reg peak = get(t, t->peaks, irc_loop_plus(b, top, r), IRC_NO_REG, 1);
    irc_reg score = get(t, t->scores, irc_loop_int(b, r), key, t->lanes);
    irc_reg weight = irc_loop_exp_nonpositive(b, irc_loop_binary(b, IRC_LOOP_SUB, score, peak));
    irc_attender_put_operand(t, t->weights, irc_loop_int(b, r), key, weight);
    irc_loop_set(b, sums[r], irc_loop_binary(b, IRC_LOOP_ADD, irc_loop_get(b, sums[r]), weight));
  }
  irc_loop_end(b);
  for (int r = 0; r < t->rows; r++) {
    put(t, t->sums, irc_loop_plus(b, top, r), IRC_NO_REG, irc_loop_get(b, sums[r]));
  }
}

static void attend_tile(const irc_attender *t, irc_reg top, irc_reg first, irc_reg count) {
  irc_loops *b = t->b;
  irc_range keys = {irc_loop_int(b, 0), count};
  if (irc_attention_is_positional(t->a)) {
    irc_keys seen = seen_by(t, top, t->rows);
    keys.end = irc_loop_binary(b, IRC_LOOP_MIN, count, irc_loop_scaled(b, seen.end, first, -1));
    if (t->a->window) {
      keys.begin =
          irc_loop_binary_int(b, IRC_LOOP_MAX, irc_loop_scaled(b, seen.begin, first, -1), 0);
    }
    irc_loop_if(b, irc_loop_binary(b, IRC_LOOP_LT, keys.begin, keys.end));
  }
  irc_range vectors = {round_down(t, keys.begin), keys.end};
  irc_attender_multiply_keys(t, top, first, vectors);
  irc_reg r = irc_loop_count(b, t->rows);
  irc_reg row = irc_loop_add(b, top, r);
  raise_peak(t, row, find_peak(t, r, row, first, vectors));
  irc_loop_end(b);
  weigh(t, top, first, vectors);
  irc_attender_multiply_values(t, top, first, keys);
  if (irc_attention_is_positional(t->a)) {
    irc_loop_end(b);
  }
}

static void finish(const irc_attender *t, irc_point query, irc_reg column, irc_reg sums,
                   irc_reg total) {
  irc_point point = irc_point_along(query, t->a->value_axis, column, t->lanes);
  irc_known mean = {t->kernel->stages.items[1].accumulator,
                    irc_attention_normalise(t->b, t->a, sums, total)};
  irc_body_finish(&point, &mean, 1);
}

// A part of a row is its sums in whole vectors, then its peak and its total. No two share a line.
static int64_t peak_column(const irc_attender *t) {
  return irc_round_up(t->sizes.width, t->lanes);
}

static int64_t part_size(const irc_attender *t) {
  return irc_round_up(peak_column(t) + 2, IRC_ALIGNMENT / (int64_t)sizeof(float));
}

// The parts of a row, which counts through all the heads.
static irc_strip parts_of(const irc_attender *t, irc_reg row) {
  irc_reg offset = irc_loop_times(t->b, row, t->splits * part_size(t));
  return (irc_strip){irc_loop_buffer(t->b, t->partials, IRC_F32), offset, part_size(t)};
}

static void end_rows(const irc_attender *t, irc_reg head, irc_reg split, irc_reg count) {
  irc_loops *b = t->b;
  irc_reg row = irc_loop_for(b, irc_loop_int(b, 0), count, 1);
  irc_reg total = irc_loop_combine_lanes(b, IRC_OP_ADD, get(t, t->sums, row, IRC_NO_REG, t->lanes));
  if (t->splits == 1) {
    irc_point query = at_row(t, row);
    irc_reg column = each_column(t);
    finish(t, query, column, get(t, t->results, row, column, t->lanes), total);
  } else {
    irc_reg own = irc_loop_add(b, t->own.begin, row);
    irc_strip parts = parts_of(t, irc_loop_scaled(b, own, head, t->sizes.run.rows));
    irc_reg peak = irc_loop_plus(b, parts.offset, peak_column(t));
    put(t, parts, split, peak, get(t, t->peaks, row, IRC_NO_REG, 1));
    put(t, parts, split, irc_loop_plus(b, peak, 1), total);
    irc_reg column = each_column(t);
    put(t, parts, split, irc_loop_add(b, parts.offset, column),
        get(t, t->results, row, column, t->lanes));
  }
  irc_loop_end(b);
  irc_loop_end(b);
}

// A unit is one split of one chunk of one head.
static void emit_unit(irc_attender *t, irc_reg unit) {
  irc_loops *b = t->b;
  int64_t chunks = irc_size_ceil_div(b->sizes, t->sizes.run.rows, t->run_chunk);
  irc_reg zero = irc_loop_int(b, 0);
  irc_reg split = irc_loop_remainder(b, unit, t->splits);
  irc_reg chunk = irc_loop_quotient(b, unit, t->splits);
  irc_reg head = irc_loop_quotient(b, chunk, chunks);
  t->head = irc_point_new(b, t->kernel);
  irc_point_unflatten(&t->head, t->sizes.head_axes, head);
  t->start = irc_attention_start(&t->head);
  t->own.begin = irc_loop_times(b, irc_loop_remainder(b, chunk, chunks), t->run_chunk);
  t->own.end = irc_loop_binary_int(b, IRC_LOOP_MIN, irc_loop_plus(b, t->own.begin, t->run_chunk),
                                   t->sizes.run.rows);
  t->query_rows = make_operands(t, t->chunk, t->sizes.depth);
  if (t->packs) {
    irc_attender_allocate_panels(t);
  }
  t->scores = make_strip(t, t->rows, t->block);
  t->weights = t->packed == 1 ? t->scores : make_operands(t, t->rows, t->block);
  t->results = make_strip(t, t->chunk, t->sizes.width + 1);
  t->sums = make_strip(t, t->chunk, t->lanes);
  t->peaks = make_strip(t, t->chunk, 1);
  begin_rows(t);

  irc_keys keys = t->online ? seen_by(t, zero, t->run_chunk)
                            : (irc_keys){zero, irc_loop_int(b, t->sizes.run.keys)};
  t->first_seen = keys.begin;
  keys.begin = round_down(t, keys.begin);
  keys = t->keys = irc_attention_part(b, keys, split, t->splits, t->lanes);
  irc_reg rows = irc_loop_scaled(b, t->own.end, t->own.begin, -1);
  irc_reg first = irc_loop_for(b, keys.begin, keys.end, t->block);
  bool even = !irc_attention_is_positional(t->a) && t->splits == 1 &&
              irc_kernel_divides(t->kernel, irc_axis_bit(t->a->key_axis), t->block);
  irc_reg count = even ? irc_loop_int(b, t->block)
                       : irc_loop_binary_int(b, IRC_LOOP_MIN,
                                             irc_loop_scaled(b, keys.end, first, -1), t->block);
  if (t->packs) {
    irc_attender_pack(t, first, count);
  }
  attend_tile(t, irc_loop_for(b, zero, rows, t->rows), first, count);
  irc_loop_end(b);
  irc_loop_end(b);
  end_rows(t, head, split, rows);
}

// Weighs each part of a row by how far its peak is below the highest.
static void emit_merge(irc_attender *t, irc_reg row) {
  irc_loops *b = t->b;
  irc_strip parts = parts_of(t, row);
  irc_reg peaks = irc_loop_plus(b, parts.offset, peak_column(t));
  irc_reg peak = irc_loop_variable(b, irc_loop_number(b, IRC_F32, -FLT_MAX));
  irc_reg own = get(t, parts, irc_loop_count(b, t->splits), peaks, 1);
  irc_loop_set(b, peak, irc_loop_binary(b, IRC_LOOP_MAX, own, irc_loop_get(b, peak)));
  irc_loop_end(b);

  irc_strip weights = make_strip(t, t->splits, 1);
  irc_reg total = irc_loop_variable(b, irc_loop_number(b, IRC_F32, 0));
  irc_reg split = irc_loop_count(b, t->splits);
  irc_reg weight = irc_loop_exp_nonpositive(
      b, irc_loop_binary(b, IRC_LOOP_SUB, get(t, parts, split, peaks, 1), irc_loop_get(b, peak)));
  put(t, weights, split, IRC_NO_REG, weight);
  own = get(t, parts, split, irc_loop_plus(b, peaks, 1), 1);
  irc_loop_set(b, total, irc_loop_fma(b, weight, own, irc_loop_get(b, total)));
  irc_loop_end(b);

  irc_point query = irc_point_new(b, t->kernel);
  irc_point_unflatten(&query, t->sizes.head_axes, irc_loop_quotient(b, row, t->sizes.run.rows));
  query = irc_attention_row(query, &t->sizes, irc_loop_remainder(b, row, t->sizes.run.rows));
  irc_reg column = each_column(t);
  irc_reg sums = irc_loop_variable(b, all_lanes(t, 0));
  split = irc_loop_count(b, t->splits);
  own = get(t, parts, split, irc_loop_add(b, parts.offset, column), t->lanes);
  weight = get(t, weights, split, IRC_NO_REG, 1);
  irc_loop_set(b, sums, irc_loop_fma(b, weight, own, irc_loop_get(b, sums)));
  irc_loop_end(b);
  finish(t, query, column, irc_loop_get(b, sums), irc_loop_get(b, total));
  irc_loop_end(b);
}

static bool is_contiguous(const irc_kernel *kernel, int node, int axis) {
  return irc_kernel_load_under(kernel, node) != IRC_NO_NODE &&
         irc_read_stride(kernel, node, axis) == 1 &&
         !irc_index_sum(&kernel->indices,
                        irc_kernel_node(kernel, irc_kernel_load_under(kernel, node))->index)
              .irregular;
}

static bool is_widened_bf16(const irc_kernel *kernel, int id) {
  const irc_node *node = irc_kernel_node(kernel, id);
  return node->kind == IRC_NODE_POINTWISE && node->op == IRC_OP_CAST &&
         irc_kernel_node(kernel, node->operands[0])->dtype == IRC_BF16;
}

static void choose_tiles(const irc_cpu_context *c, irc_attender *t) {
  const irc_attention_sizes *s = &t->sizes;
  t->contiguous = is_contiguous(t->kernel, t->a->key, t->a->depth_axis) &&
                  is_contiguous(t->kernel, t->a->value, t->a->value_axis);
  t->packs = s->rows > IRC_CPU_ATTENTION_FEW_ROWS || !t->contiguous;
  bool in_pairs = t->packs && (c->machine->dots & IRC_CPU_DOTS_BF16) && s->depth % 2 == 0 &&
                  is_widened_bf16(t->kernel, t->a->query) &&
                  is_widened_bf16(t->kernel, t->a->key) && is_widened_bf16(t->kernel, t->a->value);
  t->packed = in_pairs ? 2 : 1;
  int registers = c->machine->vector_registers;
  t->vectors = t->packs ? registers / 8 : 4;
  // In place, a register holds each row's weight, or its part of the query.
  int most_rows = t->packs ? irc_tile_most_rows(c->machine, t->vectors) : (registers - 1) / 5;
  if (!t->packs && s->rows % most_rows != 0 && s->rows > most_rows) {
    t->vectors = 2;
    most_rows = (registers - 1) / 3;
  }
  t->rows = irc_tile_rows(s->rows, most_rows).rows;
  if (!t->packs && t->rows == 1) {
    t->vectors = (int)irc_min(t->lanes, IRC_CPU_MOST_TILE_VECTORS);
  }
  int64_t most_keys = t->packs ? IRC_CPU_ATTENTION_KEYS : IRC_CPU_ATTENTION_KEYS_IN_PLACE;
  int64_t blocks = irc_ceil_div(s->keys, most_keys);
  t->block = irc_round_up(irc_ceil_div(s->keys, blocks),
                          blocks > 1 ? (int64_t)t->vectors * t->lanes : t->lanes);
}

// The cycles of all the tasks.
static double estimate_cycles(const irc_attender *t) {
  const irc_attention_sizes *s = &t->sizes;
  double each = ((double)(s->depth + s->width) / t->packed + 40) / (2 * t->lanes);
  // Reading a key from memory takes as long as a few rows' arithmetic.
  return (double)s->heads * (double)(s->rows + 2) * (double)s->usually_seen * each;
}

static double merge_cycles(const irc_attender *t, int64_t splits) {
  return (double)(t->sizes.heads * t->sizes.rows * splits) * (30 + (double)t->sizes.width / 2);
}

static double chunk_cycles(const irc_attender *t, int64_t chunk, int rows) {
  return (double)irc_ceil_div(chunk, rows) * irc_tile_cycles(rows, t->vectors);
}

// A chunk is whole tiles, which may be a little shorter so that it has about the rows wanted.
static void set_chunk(irc_attender *t, int64_t wanted) {
  int tallest = t->rows;
  for (int rows = tallest - 1;
       t->packs && !irc_varies(t->sizes.run.rows) && 3 * rows >= 2 * tallest; rows--) {
    t->rows = chunk_cycles(t, wanted, rows) < chunk_cycles(t, wanted, t->rows) ? rows : t->rows;
  }
  t->chunk = irc_round_up(wanted, t->rows);
}

static void choose_units(const irc_cpu_context *c, irc_attender *t) {
  const irc_attention_sizes *s = &t->sizes;
  double cycles = estimate_cycles(t);
  int64_t threads = irc_cpu_threads(c, cycles);
  int64_t wanted = irc_min(irc_cpu_tasks(c, cycles), threads * 3);
  // Each chunk reads all the keys, which takes few rows longer than their arithmetic.
  int64_t chunks =
      irc_min(irc_ceil_div(wanted, s->heads), irc_ceil_div(s->rows, IRC_CPU_ATTENTION_FEWEST_ROWS));
  chunks = irc_max(chunks, irc_ceil_div(s->rows, IRC_CPU_ATTENTION_ROWS));
  // A few more may go round the threads evenly.
  int64_t even = irc_round_up(chunks, threads / irc_common_divisor(s->heads, threads));
  if (even <= irc_min(2 * chunks, irc_ceil_div(s->rows, IRC_CPU_ATTENTION_FEWEST_ROWS))) {
    chunks = even;
  }
  set_chunk(t, irc_ceil_div(s->rows, chunks));
  t->run_chunk = t->chunk;
  int64_t units = s->heads * irc_ceil_div(s->rows, t->chunk);
  double best = INFINITY;
  for (int64_t splits = 1; splits <= threads; splits++) {
    double time = cycles * (double)irc_ceil_div(units * splits, threads) / (double)(units * splits);
    if (splits > 1) {
      time = (time * 1.1) + (IRC_CPU_CYCLES_TO_SHARE / 2.0) +
             merge_cycles(t, splits) / (double)threads;
    }
    if (time < best) {
      best = time;
      t->splits = splits;
    }
  }
  t->online = s->keys > t->block || t->splits > 1 || t->a->window || t->a->offset != IRC_NO_NODE;
}

// The same choice of chunks in each run, where its rows or its heads vary.
static void follow_run(const irc_cpu_context *c, irc_attender *t) {
  irc_sizes *s = t->kernel->indices.sizes;
  int64_t rows = t->sizes.run.rows;
  int64_t tasks =
      irc_cpu_run_tasks(c, t->kernel, irc_kernel_varying(t->kernel), estimate_cycles(t));
  int64_t wanted = irc_size_min(s, tasks, 3 * (int64_t)c->options->threads);
  int64_t chunks = irc_size_min(s, irc_size_ceil_div(s, wanted, t->sizes.run.heads),
                                irc_size_ceil_div(s, rows, IRC_CPU_ATTENTION_FEWEST_ROWS));
  t->chunk = irc_round_up(irc_min(t->sizes.rows, IRC_CPU_ATTENTION_ROWS), t->rows);
  chunks = irc_size_max(s, chunks, irc_size_ceil_div(s, rows, t->chunk));
  t->run_chunk = irc_size_round_up(s, irc_size_ceil_div(s, rows, chunks), t->rows);
}

// Small units go several to a task, and all to one if a second thread is not worth waking.
static void launch(const irc_cpu_context *c, irc_attender *t, int64_t units, double cycles,
                   void (*emit)(irc_attender *t, irc_reg unit), const char *step) {
  irc_loops *b = t->b = irc_loops_for(t->kernel, IRC_I64);
  irc_axes axes = step ? irc_kernel_axes(t->kernel, false) : irc_kernel_varying(t->kernel);
  int64_t tasks = irc_size_min(b->sizes, units, irc_cpu_run_tasks(c, t->kernel, axes, cycles));
  irc_range share = irc_even_share(b, irc_loop_id_of(b, IRC_ID_GROUP_X), tasks, units);
  emit(t, irc_loop_for(b, share.begin, share.end, 1));
  irc_loop_end(b);
  char split[32] = "";
  if (t->splits > 1) {
    snprintf(split, sizeof split, ", split %d", (int)t->splits);
  }
  bool dots = t->packed > 1 && step == NULL;
  irc_launch_shape shape = {{tasks}, .step = step, .units = dots ? IRC_BF16 : IRC_F32};
  irc_cpu_launch(c, t->kernel, b, shape, "%dx%d tiles%s, %d queries x %d keys%s%s%s", t->rows,
                 t->vectors * t->lanes, t->packs ? "" : " in place", (int)t->chunk, (int)t->block,
                 t->a->causal ? ", causal" : "", split, dots ? ", bf16 dots" : "");
}

void irc_cpu_attention(const irc_cpu_context *c, irc_kernel *kernel) {
  irc_attender t = {kernel, &kernel->attention, irc_attention_measure(kernel),
                    .lanes = c->machine->vector_bytes / 4};
  choose_tiles(c, &t);
  choose_units(c, &t);
  if (irc_kernel_varying(kernel) & irc_kernel_axes(kernel, false)) {
    follow_run(c, &t);
  }
  irc_sizes *s = kernel->indices.sizes;
  int64_t rows = irc_size_mul(s, t.sizes.run.heads, t.sizes.run.rows);
  if (t.splits > 1) {
    t.partials = irc_plan_temporary(c->plan, kernel, IRC_F32,
                                    irc_size_mul(s, rows, t.splits * part_size(&t)));
  }
  int64_t units = irc_size_mul(s, irc_size_mul(s, t.sizes.run.heads, t.splits),
                               irc_size_ceil_div(s, t.sizes.run.rows, t.run_chunk));
  launch(c, &t, units, estimate_cycles(&t), emit_unit, NULL);
  if (t.splits > 1) {
    launch(c, &t, rows, merge_cycles(&t, t.splits), emit_merge, "merge");
  }
}
