// Attention with an online softmax. A task takes some queries of one head through the keys, a block
// at a time, so the scores never take more than a tile's rows of one block.
#include "targets/cpu/schedule/tile.h"
#include "targets/loop/pointwise.h"

#include <float.h>
#include <math.h>

// A right operand, packed as [panel][depth][width of a tile].
typedef struct {
  irc_reg memory;
  int64_t depth;
} panels;

typedef struct {
  const irc_kernel *kernel;
  const irc_attention *a;
  irc_loops *b;
  irc_point head;
  int lanes, rows, vectors; // of a tile
  int64_t queries, keys, depth, width;
  int64_t chunk, block; // queries in a task, and keys in a block
  bool online;          // there is more than one block

  // Scratch memory, each a row for every element of the axis named.
  irc_strip query_rows, scores, results, sums, peaks;
  panels key_panels, value_panels;
  irc_range own; // the task's queries
} attender;

static irc_strip make_strip(attender *t, int64_t rows, int64_t columns) {
  // An odd number of vectors in a row spreads a column over all the cache's sets.
  int64_t stride = columns == 1 ? 1 : (irc_ceil_div(columns, t->lanes) | 1) * t->lanes;
  irc_reg memory = irc_loop_array(t->b, IRC_LOOP_SCRATCH, IRC_F32, rows * stride);
  return (irc_strip){memory, irc_loop_int(t->b, 0), stride};
}

static irc_reg cell(const attender *t, irc_strip strip, irc_reg row, irc_reg column) {
  return irc_loop_scaled(t->b, column ? column : strip.offset, row, strip.stride);
}

static irc_reg get(const attender *t, irc_strip strip, irc_reg row, irc_reg column, int lanes) {
  return irc_loop_load(t->b, strip.memory, cell(t, strip, row, column), lanes, IRC_NO_REG);
}

static void put(const attender *t, irc_strip strip, irc_reg row, irc_reg column, irc_reg value) {
  irc_loop_store(t->b, strip.memory, cell(t, strip, row, column), value, IRC_NO_REG);
}

static int64_t panel_width(const attender *t) {
  return (int64_t)t->vectors * t->lanes;
}

static panels make_panels(const attender *t, int64_t depth, int64_t columns) {
  int64_t count = depth * irc_round_up(columns, panel_width(t));
  return (panels){irc_loop_array(t->b, IRC_LOOP_SCRATCH, IRC_F32, count), depth};
}

// The rows of a panel, from one of its columns on.
static irc_strip panel_at(const attender *t, panels all, irc_reg column) {
  int64_t width = panel_width(t);
  irc_reg offset = irc_loop_scaled(t->b, irc_loop_remainder(t->b, column, width),
                                   irc_loop_quotient(t->b, column, width), all.depth * width);
  return (irc_strip){all.memory, offset, width};
}

static irc_reg all_lanes(const attender *t, double value) {
  return irc_loop_splat(t->b, irc_loop_number(t->b, IRC_F32, value), t->lanes);
}

static irc_reg each_vector(const attender *t, irc_reg end) {
  return irc_loop_for(t->b, irc_loop_int(t->b, 0), end, t->lanes);
}

// Rows past the last query repeat it, to fill the last tile.
static irc_point at_query(const attender *t, irc_reg row) {
  irc_point point = t->head;
  irc_reg query = irc_loop_add(t->b, t->own.begin, row);
  point.at[t->a->query_axis] = irc_loop_binary_int(t->b, IRC_LOOP_MIN, query, t->queries - 1);
  return point;
}

static void begin_queries(const attender *t) {
  irc_loops *b = t->b;
  irc_reg row = irc_loop_count(b, t->chunk);
  irc_point query = at_query(t, row);
  for (int64_t at = 0; at < t->depth; at += t->lanes) {
    irc_point part = irc_point_along(query, t->a->depth_axis, irc_loop_int(b, at), t->lanes);
    put(t, t->query_rows, row, irc_loop_int(b, at), irc_body_value(&part, t->a->query, NULL, 0));
  }
  if (t->online) {
    put(t, t->peaks, row, IRC_NO_REG, irc_loop_number(b, IRC_F32, -FLT_MAX));
    put(t, t->sums, row, IRC_NO_REG, all_lanes(t, 0));
    put(t, t->results, row, each_vector(t, irc_loop_int(b, t->width)), all_lanes(t, 0));
    irc_loop_end(b);
  }
  irc_loop_end(b);
}

static void pack_keys(const attender *t, irc_reg first, irc_reg count) {
  irc_loops *b = t->b;
  irc_reg key = each_vector(t, count);
  irc_point point = irc_point_along(t->head, t->a->key_axis, irc_loop_add(b, first, key), t->lanes);
  irc_reg depth = point.at[t->a->depth_axis] = each_vector(t, irc_loop_int(b, t->depth));
  irc_reg vectors[IRC_MOST_LANES];
  irc_load_block(&point, t->a->key, t->a->depth_axis, vectors);
  for (int i = 0; i < t->lanes; i++) {
    put(t, panel_at(t, t->key_panels, key), irc_loop_plus(b, depth, i), IRC_NO_REG, vectors[i]);
  }
  irc_loop_end(b);
  irc_loop_end(b);

  key = irc_loop_for(b, irc_loop_int(b, 0), count, 1);
  point = t->head;
  point.at[t->a->key_axis] = irc_loop_add(b, first, key);
  for (int64_t at = 0; at < t->width; at += t->lanes) {
    irc_point part = irc_point_along(point, t->a->value_axis, irc_loop_int(b, at), t->lanes);
    put(t, panel_at(t, t->value_panels, irc_loop_int(b, at)), key, IRC_NO_REG,
        irc_body_value(&part, t->a->value, NULL, 0));
  }
  irc_loop_end(b);
}

static irc_strip from(const attender *t, irc_strip strip, irc_reg row, irc_reg column) {
  return (irc_strip){strip.memory, cell(t, strip, row, column), strip.stride};
}

// to[rows, column...] (+)= left[rows, depth] * right[depth, column...]
static void multiply(const attender *t, irc_strip to, irc_strip left, panels right, irc_reg column,
                     int vectors, irc_reg depth, bool adds) {
  irc_loops *b = t->b;
  irc_tile tile = irc_tile_begin(b, IRC_F32, t->rows, vectors, t->lanes);
  irc_tile_operands operands = {.right = panel_at(t, right, column),
                                .depth = {irc_loop_int(b, 0), depth}};
  for (int r = 0; r < t->rows; r++) {
    operands.left[r] = (irc_strip){left.memory, irc_loop_plus(b, left.offset, r * left.stride), 1};
  }
  irc_tile_accumulate(&tile, &operands);
  to.offset = irc_loop_add(b, to.offset, column);
  if (adds) {
    irc_tile_add(&tile, to);
  }
  irc_tile_store(&tile, to);
}

// The same over `columns`, in whole tiles and then in single vectors.
static void multiply_all(const attender *t, irc_strip to, irc_strip left, panels right,
                         irc_reg columns, irc_reg depth, bool adds) {
  irc_loops *b = t->b;
  int64_t panel = panel_width(t);
  irc_reg whole = irc_loop_times(
      b, irc_loop_quotient(b, irc_loop_plus(b, columns, t->lanes - 1), panel), panel);
  irc_scalar done;
  irc_scalar all;
  bool known = irc_loop_is_constant(b, whole, &done) && irc_loop_is_constant(b, columns, &all);
  if (!known || done.i > 0) {
    multiply(t, to, left, right, irc_loop_for(b, irc_loop_int(b, 0), whole, panel), t->vectors,
             depth, adds);
    irc_loop_end(b);
  }
  if (!known) {
    multiply(t, to, left, right, irc_loop_for(b, whole, columns, t->lanes), 1, depth, adds);
    irc_loop_end(b);
  } else if (done.i < all.i) {
    multiply(t, to, left, right, whole, (int)irc_ceil_div(all.i - done.i, t->lanes), depth, adds);
  }
}

// Scales and masks a row's scores, and returns the largest so far. That is never below -FLT_MAX, so
// a block that is all masked gives weights of 0 and no NaN. A NaN score reaches the sum through
// exp.
static irc_reg find_peak(const attender *t, irc_reg r, irc_reg row, irc_reg first, irc_reg count) {
  irc_loops *b = t->b;
  irc_reg start = t->online ? get(t, t->peaks, row, IRC_NO_REG, 1) : all_lanes(t, -FLT_MAX);
  irc_reg peak = irc_loop_variable(b, irc_loop_splat(b, start, t->lanes));
  irc_point query = at_query(t, row);
  irc_reg key = each_vector(t, count);
  irc_point point = irc_point_along(query, t->a->key_axis, irc_loop_add(b, first, key), t->lanes);
  irc_known dot = {t->kernel->stages.items[0].accumulator, get(t, t->scores, r, key, t->lanes)};
  irc_reg score = irc_body_value(&point, t->a->score, &dot, 1);
  if (point.mask) {
    score = irc_loop_select(b, point.mask, score, all_lanes(t, -INFINITY));
  }
  put(t, t->scores, r, key, score);
  irc_loop_set(b, peak, irc_loop_binary(b, IRC_LOOP_MAX, score, irc_loop_get(b, peak)));
  irc_loop_end(b);
  irc_reg largest = irc_loop_get(b, peak);
  for (int half = t->lanes / 2; half > 0; half /= 2) {
    irc_reg low = irc_loop_part(b, largest, 0, half);
    largest = irc_loop_binary(b, IRC_LOOP_MAX, low, irc_loop_part(b, largest, half, half));
  }
  return largest;
}

static void raise_peak(const attender *t, irc_reg row, irc_reg peak) {
  irc_loops *b = t->b;
  if (t->online) {
    irc_reg fall = irc_loop_binary(b, IRC_LOOP_SUB, get(t, t->peaks, row, IRC_NO_REG, 1), peak);
    irc_reg scale = irc_loop_exp_nonpositive(b, irc_loop_splat(b, fall, t->lanes));
    irc_reg sum = get(t, t->sums, row, IRC_NO_REG, t->lanes);
    put(t, t->sums, row, IRC_NO_REG, irc_loop_binary(b, IRC_LOOP_MUL, sum, scale));
    irc_reg column = each_vector(t, irc_loop_int(b, t->width));
    irc_reg result = get(t, t->results, row, column, t->lanes);
    put(t, t->results, row, column, irc_loop_binary(b, IRC_LOOP_MUL, result, scale));
    irc_loop_end(b);
  }
  put(t, t->peaks, row, IRC_NO_REG, peak);
}

// The tile's rows go side by side, as each one's exponentials are a long chain.
static void weigh(const attender *t, irc_reg top, irc_reg count) {
  irc_loops *b = t->b;
  irc_reg sums[IRC_CPU_MOST_TILE_ROWS] = {0};
  for (int r = 0; r < t->rows; r++) {
    irc_reg row = irc_loop_plus(b, top, r);
    sums[r] = irc_loop_variable(b, t->online ? get(t, t->sums, row, IRC_NO_REG, t->lanes)
                                             : all_lanes(t, 0));
  }
  irc_reg key = each_vector(t, count);
  for (int r = 0; r < t->rows; r++) {
    irc_reg peak = get(t, t->peaks, irc_loop_plus(b, top, r), IRC_NO_REG, 1);
    irc_reg score = get(t, t->scores, irc_loop_int(b, r), key, t->lanes);
    irc_reg weight = irc_loop_exp_nonpositive(b, irc_loop_binary(b, IRC_LOOP_SUB, score, peak));
    put(t, t->scores, irc_loop_int(b, r), key, weight);
    irc_loop_set(b, sums[r], irc_loop_binary(b, IRC_LOOP_ADD, irc_loop_get(b, sums[r]), weight));
  }
  irc_loop_end(b);
  for (int r = 0; r < t->rows; r++) {
    put(t, t->sums, irc_loop_plus(b, top, r), IRC_NO_REG, irc_loop_get(b, sums[r]));
  }
}

static void attend_tile(const attender *t, irc_reg top, irc_reg first, irc_reg count) {
  irc_loops *b = t->b;
  if (t->a->causal) {
    irc_reg seen = irc_loop_plus(b, irc_loop_add(b, t->own.begin, top), t->rows);
    count = irc_loop_binary(b, IRC_LOOP_MIN, count, irc_loop_scaled(b, seen, first, -1));
    irc_loop_if(b, irc_loop_binary(b, IRC_LOOP_LT, irc_loop_int(b, 0), count));
  }
  multiply_all(t, t->scores, from(t, t->query_rows, top, IRC_NO_REG), t->key_panels, count,
               irc_loop_int(b, t->depth), false);
  irc_reg r = irc_loop_count(b, t->rows);
  irc_reg row = irc_loop_add(b, top, r);
  raise_peak(t, row, find_peak(t, r, row, first, count));
  irc_loop_end(b);
  weigh(t, top, count);
  multiply_all(t, from(t, t->results, top, IRC_NO_REG), t->scores, t->value_panels,
               irc_loop_int(b, t->width), count, t->online);
  if (t->a->causal) {
    irc_loop_end(b);
  }
}

static void finish_queries(const attender *t, irc_reg count) {
  irc_loops *b = t->b;
  irc_reg row = irc_loop_for(b, irc_loop_int(b, 0), count, 1);
  irc_reg sum = irc_loop_combine_lanes(b, IRC_OP_ADD, get(t, t->sums, row, IRC_NO_REG, t->lanes));
  irc_reg scale = irc_loop_binary(b, IRC_LOOP_DIV, irc_loop_number(b, IRC_F32, 1), sum);
  irc_point query = at_query(t, row);
  irc_reg column = each_vector(t, irc_loop_int(b, t->width));
  irc_point point = irc_point_along(query, t->a->value_axis, column, t->lanes);
  irc_reg value =
      irc_loop_binary(b, IRC_LOOP_MUL, get(t, t->results, row, column, t->lanes), scale);
  if (t->a->zero_masked_rows) {
    irc_reg zero = irc_loop_number(b, IRC_F32, 0);
    value = irc_loop_select(b, irc_loop_binary(b, IRC_LOOP_LT, zero, sum), value, zero);
  }
  irc_body_finish(&point, &(irc_known){t->kernel->stages.items[1].accumulator, value}, 1);
  irc_loop_end(b);
  irc_loop_end(b);
}

static void emit_task(attender *t) {
  irc_loops *b = t->b;
  t->query_rows = make_strip(t, t->chunk, t->depth + 1);
  t->key_panels = make_panels(t, irc_round_up(t->depth, t->lanes), t->block);
  t->value_panels = make_panels(t, t->block, t->width);
  t->scores = make_strip(t, t->rows, t->block);
  t->results = make_strip(t, t->chunk, t->width + 1);
  t->sums = make_strip(t, t->chunk, t->lanes);
  t->peaks = make_strip(t, t->chunk, 1);
  begin_queries(t);
  irc_reg queries = irc_loop_scaled(b, t->own.end, t->own.begin, -1);
  irc_reg keys = irc_loop_int(b, t->keys);
  irc_reg end =
      t->a->causal && t->online ? irc_loop_binary(b, IRC_LOOP_MIN, keys, t->own.end) : keys;
  irc_reg first = irc_loop_for(b, irc_loop_int(b, 0), end, t->block);
  irc_reg count =
      t->keys % t->block == 0
          ? irc_loop_int(b, t->block)
          : irc_loop_binary_int(b, IRC_LOOP_MIN, irc_loop_scaled(b, keys, first, -1), t->block);
  pack_keys(t, first, count);
  attend_tile(t, irc_loop_for(b, irc_loop_int(b, 0), queries, t->rows), first, count);
  irc_loop_end(b);
  irc_loop_end(b);
  finish_queries(t, queries);
}

void irc_cpu_attention(const irc_cpu_context *c, const irc_kernel *kernel) {
  const irc_attention *a = &kernel->attention;
  attender t = {kernel, a, irc_loops_new(IRC_I64), .lanes = c->machine->vector_bytes / 4};
  t.vectors = c->machine->vector_registers / 8;
  t.queries = kernel->axes[a->query_axis].extent;
  t.keys = kernel->axes[a->key_axis].extent;
  t.depth = kernel->axes[a->depth_axis].extent;
  t.width = kernel->axes[a->value_axis].extent;
  t.rows = (int)irc_ceil_div(t.queries,
                             irc_ceil_div(t.queries, irc_tile_most_rows(c->machine, t.vectors)));
  int64_t blocks = irc_ceil_div(t.keys, IRC_CPU_ATTENTION_KEYS);
  t.block = irc_round_up(irc_ceil_div(t.keys, blocks), blocks > 1 ? panel_width(&t) : t.lanes);
  t.online = t.keys > t.block;

  irc_axes head_axes =
      irc_kernel_axes(kernel, false) & ~irc_axis_bit(a->query_axis) & ~irc_axis_bit(a->value_axis);
  int64_t heads = irc_kernel_points(kernel, head_axes);
  double cycles = (double)heads * (double)t.queries * (double)t.keys *
                  (double)(t.depth + t.width + 40) / (2 * t.lanes);
  int64_t wanted = irc_min(irc_cpu_tasks(c, cycles), (int64_t)c->options->threads * 3);
  int64_t chunks =
      irc_max(irc_ceil_div(wanted, heads), irc_ceil_div(t.queries, IRC_CPU_ATTENTION_QUERIES));
  t.chunk = irc_round_up(irc_ceil_div(t.queries, chunks), t.rows);
  chunks = irc_ceil_div(t.queries, t.chunk);
  // Small heads go several to a task, and all to one if a second thread is not worth waking.
  int64_t tasks = irc_min(heads * chunks, irc_cpu_tasks(c, cycles));

  irc_loops *b = t.b;
  irc_range share = irc_even_share(b, irc_loop_id_of(b, IRC_ID_GROUP_X), tasks, heads * chunks);
  irc_reg unit = irc_loop_for(b, share.begin, share.end, 1);
  t.head = irc_point_new(b, kernel);
  irc_point_unflatten(&t.head, head_axes, irc_loop_quotient(b, unit, chunks));
  t.own.begin = irc_loop_times(b, irc_loop_remainder(b, unit, chunks), t.chunk);
  t.own.end =
      irc_loop_binary_int(b, IRC_LOOP_MIN, irc_loop_plus(b, t.own.begin, t.chunk), t.queries);
  emit_task(&t);
  irc_loop_end(b);
  irc_cpu_launch(c, kernel, b, (irc_launch_shape){{tasks}}, "%dx%d tiles, %d queries x %d keys%s",
                 t.rows, t.vectors * t.lanes, (int)t.chunk, (int)t.block,
                 a->causal ? ", causal" : "");
}
