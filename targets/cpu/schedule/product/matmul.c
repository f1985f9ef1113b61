// The code of a matrix product or a convolution: register tiles over packed panels.
// A convolution's rows are its output pixels, across image rows too. Each tile finds a pointer for
// each pixel and tap, and points it at zeros where the tap is padding.
#include "targets/cpu/schedule/product/matmul.h"

#include "targets/cpu/schedule/product/panel.h"
#include "targets/cpu/schedule/product/winograd.h"
#include "targets/plan/pack.h"

typedef struct {
  irc_matmul m;
  const irc_kernel *kernel;
  irc_loops *b;
  int64_t width;  // of a panel
  irc_reg stored; // a constant right operand
  irc_reg packed; // what the tiles read: that, or scratch memory
  irc_reg waiting_sums, spill;

  // Where the code being written stands.
  irc_cpu_panel at;
  irc_reg block;
  irc_range tiles;
  irc_reg start; // in `packed`, of the panel's depth 0
} writer;

static irc_point at_row(const writer *w, irc_point point, irc_reg row) {
  irc_point_unflatten(&point, w->m.row_axes, row);
  return point;
}

static irc_reg block_start(const writer *w) {
  const irc_partition *blocks = &w->m.blocks;
  irc_reg column = irc_part_columns(w->b, blocks, w->block).begin;
  return irc_loop_scaled(w->b, column, irc_part_rows(w->b, blocks, w->block).begin,
                         blocks->columns);
}

static int64_t deepest_block(const irc_matmul *m) {
  return (m->blocks.rows == m->blocks.row_parts
              ? 1
              : irc_ceil_div(m->blocks.rows, m->blocks.row_parts)) *
         irc_min(m->blocks.part_columns, irc_size_bound(m->blocks.columns));
}

// Where the panel's depth 0 lies among those of all panels.
static irc_reg panel_start(const writer *w) {
  irc_reg number = irc_loop_scaled(w->b, w->at.panel, w->at.batch, w->m.panels);
  return irc_loop_times(w->b, number, w->m.depth * w->width);
}

// The tiles of a chunk share out the fetching of the block of weights that comes next in memory.
static void prefetch_weights(const writer *w, irc_tile_operands *operands, irc_reg place,
                             irc_reg outer_depth) {
  irc_loops *b = w->b;
  const irc_matmul *m = &w->m;
  int64_t depth = deepest_block(m);
  irc_reg start = block_start(w);
  irc_reg next = irc_loop_scaled(b, panel_start(w), irc_loop_plus(b, start, depth), w->width);
  irc_tile_operands stored = {.right = {w->stored, IRC_NO_REG, w->width * m->step.depth}};
  if (m->is_quantised) {
    // Its blocks do not lie end to end, so this is the same share of the next panel.
    next = irc_loop_plus(b, next, (m->depth - depth) * w->width);
    next = irc_loop_quotient(b, irc_loop_times(b, next, m->weights.bits), 32);
    stored.right.stride = irc_ceil_div(w->width * m->weights.bits, 32);
  }
  irc_tile_share_prefetch(b, &stored, next, depth / m->step.depth, place,
                          irc_size_div(b->sizes, m->tiling.count, m->run.chunks));
  irc_reg done = irc_loop_scaled(b, outer_depth, start, -1);
  operands->ahead = stored.ahead;
  operands->ahead_span = stored.ahead_span;
  operands->ahead.offset = irc_loop_scaled(
      b, stored.ahead.offset, done,
      irc_size_div(b->sizes, stored.ahead_span, (int64_t)IRC_CPU_UNROLL * m->step.depth));
}

// A product of one row streams its weights. A whole block ahead would be lost on the last of each
// thread's, and in small products that is much of them.
static bool streams_weights(const writer *w, int rows) {
  return rows == 1 && w->packed == w->stored && w->m.step.depth == 1 &&
         (w->m.rows == 1 || w->m.tiling.varying);
}

static void prefetch_stream(const writer *w, irc_tile_operands *operands) {
  int64_t size = irc_dtype_size(irc_loop_dtype(w->b, w->stored));
  operands->ahead_span = w->width * IRC_CPU_UNROLL;
  operands->ahead = (irc_strip){
      w->stored, irc_loop_plus(w->b, operands->right.offset, IRC_CPU_STREAM_READ_AHEAD / size),
      operands->ahead_span};
}

// Likewise for the block that is packed next, when it lies in rows too short for the hardware to
// prefetch. A tile takes one cache line from each of some of them.
static void prefetch_source(const writer *w, irc_tile_operands *operands, irc_reg place) {
  irc_loops *b = w->b;
  const irc_matmul *m = &w->m;
  int id = irc_kernel_load_under(w->kernel, m->right);
  int64_t stride = irc_read_stride(w->kernel, m->right, m->blocks.inner);
  if (id == IRC_NO_NODE || m->blocks.outer || stride == INT64_MAX ||
      irc_read_stride(w->kernel, m->right, m->column_axis) != 1) {
    return;
  }
  const irc_node *load = irc_kernel_node(w->kernel, id);
  int64_t blocks = m->blocks.column_parts;
  int64_t line = IRC_ALIGNMENT / irc_dtype_size(load->dtype);
  irc_reg next = irc_loop_plus(b, w->block, 1);
  irc_point point = w->at.point;
  point.at[m->column_axis] = point.at[m->blocks.inner] = irc_loop_int(b, 0);
  irc_reg column =
      irc_loop_times(b, irc_loop_add(b, w->at.panel, irc_loop_quotient(b, next, blocks)), w->width);
  irc_reg which = irc_loop_remainder(b, irc_loop_quotient(b, place, IRC_CPU_UNROLL),
                                     irc_ceil_div(w->width, line) + 1);
  irc_reg row = irc_loop_times(b, irc_loop_remainder(b, next, blocks), m->blocks.part_columns);
  row = irc_loop_scaled(b, irc_loop_add(b, row, irc_loop_remainder(b, place, IRC_CPU_UNROLL)),
                        operands->depth.begin, -1);
  irc_reg offset =
      irc_loop_add(b, irc_body_index(&point, load->index), irc_loop_scaled(b, column, which, line));
  operands->ahead = (irc_strip){irc_body_buffer(&point, load->buffer),
                                irc_loop_scaled(b, offset, row, stride), stride * IRC_CPU_UNROLL};
  operands->ahead_span = 1;
}

// Makes the operands count pairs of elements.
static void read_in_pairs(irc_loops *b, irc_tile_operands *operands, int rows) {
  for (int i = 0; i <= rows; i++) {
    irc_strip *strip = i < rows ? &operands->left[i] : &operands->right;
    strip->memory = irc_loop_view(b, strip->memory, strip->offset, IRC_I32);
    strip->offset = irc_loop_int(b, 0);
  }
  operands->depth.begin = irc_loop_quotient(b, operands->depth.begin, 2);
  operands->depth.end = irc_loop_quotient(b, operands->depth.end, 2);
}

static void accumulate_tap(const writer *w, const irc_tile *tile, irc_reg number, irc_point *points,
                           irc_reg tap) {
  irc_loops *b = w->b;
  const irc_partition *blocks = &w->m.blocks;
  irc_tile_operands operands = {.depth = irc_part_columns(b, blocks, w->block), .step = w->m.step};
  for (int r = 0; r < tile->rows; r++) {
    irc_point_unflatten(&points[r], blocks->outer, tap);
    operands.left[r] = irc_load_strip(&points[r], w->m.left, blocks->inner, w->at.padding);
  }
  irc_reg depth = irc_loop_times(b, tap, blocks->columns);
  operands.right = (irc_strip){w->packed, irc_loop_scaled(b, w->start, depth, w->width), w->width};
  irc_reg place = irc_loop_scaled(b, number, w->tiles.begin, -1);
  if (!w->stored) {
    prefetch_source(w, &operands, place);
  } else if (w->m.order != IRC_PANELS_WITHIN && !w->m.is_warm) {
    if (streams_weights(w, tile->rows)) {
      prefetch_stream(w, &operands);
    } else {
      prefetch_weights(w, &operands, place, depth);
    }
  }
  if (w->m.step.depth == 2) {
    read_in_pairs(b, &operands, tile->rows);
  }
  irc_tile_accumulate(tile, &operands);
}

static void accumulate_block(const writer *w, const irc_tile *tile, irc_reg number, irc_reg row) {
  irc_loops *b = w->b;
  irc_point points[IRC_CPU_MOST_TILE_ROWS];
  for (int r = 0; r < tile->rows; r++) {
    points[r] = at_row(w, w->at.point, irc_loop_plus(b, row, r));
    points[r].at[w->m.blocks.inner] = irc_loop_int(b, 0);
  }
  irc_range taps = irc_part_rows(b, &w->m.blocks, w->block);
  accumulate_tap(w, tile, number, points, irc_loop_for(b, taps.begin, taps.end, 1));
  irc_loop_end(b);
}

static bool sums_raw_integers(const irc_matmul *m) {
  return m->is_integer && m->block == 0;
}

static void finish(const writer *w, const irc_point *point, irc_reg sum) {
  if (sums_raw_integers(&w->m)) {
    sum = irc_body_value(point, w->m.sum, &(irc_known){w->m.raw_sum, sum}, 1);
  }
  irc_body_finish(point, &(irc_known){w->kernel->stages.items[0].accumulator, sum}, 1);
}

// As one wide vector, a row's long chains of arithmetic interleave and share their constants. Its
// lanes are a power of two, since LLVM takes any other vector apart between blocks.
static void finish_row(const writer *w, const irc_tile *tile, const irc_point *row, irc_reg start) {
  irc_loops *b = w->b;
  bool whole =
      tile->lanes > 1 && irc_cpu_panel_vector(&w->at, *row, tile->vectors - 1).mask == IRC_NO_REG;
  for (int v = 0, joined = 1; v < tile->vectors; v += joined) {
    joined = whole ? (int)irc_min(tile->vectors - v, IRC_CPU_UNROLL) : 1;
    irc_point point = irc_cpu_panel_vector(&w->at, *row, v);
    if (joined > 1) {
      point.lanes *= joined == 2 ? 2 : IRC_CPU_UNROLL;
      point.mask = irc_first_lanes(b, irc_loop_int(b, (int64_t)joined * tile->lanes), point.lanes);
    }
    irc_reg offset = irc_loop_plus(b, start, (int64_t)v * tile->lanes);
    irc_reg sum = irc_loop_load(b, w->spill, offset, point.lanes, whole ? point.mask : IRC_NO_REG);
    finish(w, &point, sum);
  }
}

static void finish_tile(const writer *w, const irc_tile *tile, irc_reg row) {
  irc_loops *b = w->b;
  if (!w->spill) {
    for (int r = 0; r < tile->rows; r++) {
      irc_point point = at_row(w, w->at.point, irc_loop_plus(b, row, r));
      for (int v = 0; v < tile->vectors; v++) {
        irc_point vector = irc_cpu_panel_vector(&w->at, point, v);
        finish(w, &vector, irc_loop_get(b, tile->sums[r][v]));
      }
    }
    return;
  }
  irc_tile_store(tile, (irc_strip){w->spill, irc_loop_int(b, 0), w->width});
  irc_reg r = irc_loop_count(b, tile->rows);
  irc_point point = at_row(w, w->at.point, irc_loop_add(b, row, r));
  finish_row(w, tile, &point, irc_loop_times(b, r, w->width));
  irc_loop_end(b);
}

static void emit_tile(const void *context, irc_reg number, int rows) {
  const writer *w = context;
  irc_loops *b = w->b;
  irc_reg row = irc_first_row(b, &w->m.tiling, number);
  irc_reg place = irc_loop_scaled(b, number, w->tiles.begin, -1);
  if (irc_multiplies_codes(&w->m)) {
    int64_t sharers = w->m.order == IRC_PANELS_WITHIN ? 0 : w->m.usual_tiles;
    irc_tile tile = irc_cpu_panel_multiply(&w->at, row, rows, place, sharers);
    finish_tile(w, &tile, row);
    return;
  }
  irc_tile tile = irc_tile_begin(b, w->m.dtype, rows, w->at.vectors, w->m.lanes);
  accumulate_block(w, &tile, number, row);
  int64_t blocks = irc_partition_count(&w->m.blocks);
  if (blocks == 1) {
    finish_tile(w, &tile, row);
    return;
  }
  irc_strip waiting = {w->waiting_sums, irc_loop_times(b, place, w->m.tiling.rows * w->width),
                       w->width};
  irc_loop_if(b, irc_loop_binary_int(b, IRC_LOOP_NE, w->block, 0));
  irc_tile_add(&tile, waiting);
  irc_loop_end(b);
  irc_loop_if(b, irc_loop_below(b, w->block, irc_loop_less(b, blocks, 1)));
  irc_tile_store(&tile, waiting);
  irc_loop_else(b);
  finish_tile(w, &tile, row);
  irc_loop_end(b);
}

// Packs the current block of a right operand that is not a constant.
static void pack_block(const writer *w) {
  irc_loops *b = w->b;
  const irc_matmul *m = &w->m;
  int inner = m->blocks.inner;
  bool transposes = irc_read_stride(w->kernel, m->right, inner) == 1 &&
                    irc_read_stride(w->kernel, m->right, m->column_axis) != 1 &&
                    m->blocks.columns >= m->lanes / 2;
  irc_range outer = irc_part_rows(b, &m->blocks, w->block);
  irc_range depths = irc_part_columns(b, &m->blocks, w->block);
  irc_point point = w->at.point;
  irc_reg tap = irc_loop_for(b, outer.begin, outer.end, 1);
  irc_point_unflatten(&point, m->blocks.outer, tap);
  point.at[inner] = irc_loop_for(b, depths.begin, depths.end, transposes ? m->lanes : 1);
  irc_reg depth = irc_loop_scaled(b, point.at[inner], tap, m->blocks.columns);
  irc_reg offset = irc_loop_scaled(b, w->start, depth, w->width);
  for (int v = 0; v < w->at.vectors; v++) {
    irc_point source = irc_cpu_panel_vector(&w->at, point, v);
    irc_reg vectors[IRC_MOST_LANES];
    if (transposes) {
      irc_load_block(&source, m->right, inner, vectors);
    } else {
      vectors[0] = irc_body_value(&source, m->right, NULL, 0);
    }
    // Rows past the end of one tap's depth are overwritten by the next tap's.
    for (int i = 0; i < (transposes ? m->lanes : 1); i++) {
      irc_reg at = irc_loop_plus(b, offset, (i * w->width) + ((int64_t)v * m->lanes));
      irc_loop_store(b, w->packed, at, vectors[i], IRC_NO_REG);
    }
  }
  irc_loop_end(b);
  irc_loop_end(b);
}

// Decodes the current block of a compact constant to floats.
static void decode_block(const writer *w) {
  irc_loops *b = w->b;
  const irc_matmul *m = &w->m;
  irc_range outer = irc_part_rows(b, &m->blocks, w->block);
  irc_range depths = irc_part_columns(b, &m->blocks, w->block);
  irc_reg tap = irc_loop_for(b, outer.begin, outer.end, 1);
  irc_reg first = irc_loop_times(b, tap, m->blocks.columns * w->width);
  irc_strip to = {w->packed, irc_loop_add(b, w->start, first), w->width};
  if (m->is_quantised) {
    irc_cpu_panel_decode(&w->at, tap, depths, to);
  } else {
    irc_reg row = irc_loop_times(b, irc_loop_for(b, depths.begin, depths.end, 1), w->width);
    for (int v = 0; v < w->at.vectors; v++) {
      irc_reg offset = irc_loop_plus(b, row, (int64_t)v * m->lanes);
      irc_reg from = irc_loop_add(b, irc_loop_add(b, panel_start(w), first), offset);
      irc_reg halves = irc_loop_load(b, w->stored, from, m->lanes, IRC_NO_REG);
      irc_loop_store(b, to.memory, irc_loop_add(b, to.offset, offset),
                     irc_loop_convert(b, halves, IRC_F32), IRC_NO_REG);
    }
    irc_loop_end(b);
  }
  irc_loop_end(b);
}

static void set_panel(writer *w, irc_reg panel) {
  const irc_matmul *m = &w->m;
  irc_scalar known;
  bool last = irc_loop_is_constant(w->b, panel, &known) && known.i == m->panels - 1;
  w->at.panel = panel;
  w->at.vectors =
      last ? (int)irc_ceil_div(m->columns - (known.i * w->width), m->lanes) : m->vectors;
  w->start = panel_start(w);
}

static void emit_panel(writer *w, irc_reg panel) {
  set_panel(w, panel);
  w->block = irc_loop_count(w->b, irc_partition_count(&w->m.blocks));
  if (w->at.operands) {
    irc_cpu_panel_expand(&w->at);
  } else if (w->packed != w->stored) {
    w->start = irc_loop_times(w->b, block_start(w), -w->width);
    (w->stored ? decode_block : pack_block)(w);
  }
  irc_each_tile(w->b, &w->m.tiling, w->tiles, emit_tile, w);
  irc_loop_end(w->b);
}

static void emit_all_panels(const void *context, irc_reg tile, int rows) {
  writer w = *(const writer *)context;
  int64_t full = w.m.columns / w.width;
  w.block = irc_loop_int(w.b, 0);
  if (full > 0) {
    set_panel(&w, irc_loop_count(w.b, full));
    emit_tile(&w, tile, rows);
    irc_loop_end(w.b);
  }
  if (full < w.m.panels) {
    set_panel(&w, irc_loop_int(w.b, full));
    emit_tile(&w, tile, rows);
  }
}

static void emit_span(writer *w, irc_reg span) {
  irc_loops *b = w->b;
  const irc_matmul *m = &w->m;
  int64_t full = m->columns / w->width;
  int64_t spans = irc_size_ceil_div(b->sizes, m->run.panels, m->run.span);
  irc_range panels = irc_even_share(b, span, spans, m->run.panels);
  irc_reg panel = m->run.span == 1 ? span : irc_loop_for(b, panels.begin, panels.end, 1);
  if (full == m->panels || full == 0 || w->kernel->axes[m->column_axis].varying) {
    emit_panel(w, panel);
  } else {
    irc_loop_if(b, irc_loop_below(b, panel, full));
    emit_panel(w, panel);
    irc_loop_else(b);
    emit_panel(w, irc_loop_int(b, full));
    irc_loop_end(b);
  }
  if (m->run.span != 1) {
    irc_loop_end(b);
  }
}

static int64_t emit_task(writer *w) {
  irc_loops *b = w->b;
  const irc_matmul *m = &w->m;
  irc_sizes *s = b->sizes;
  int64_t spans =
      m->order == IRC_PANELS_WITHIN ? 1 : irc_size_ceil_div(s, m->run.panels, m->run.span);
  int64_t in_batch = irc_size_mul(s, spans, m->run.chunks);
  irc_reg task = irc_loop_id_of(b, IRC_ID_GROUP_X);
  int64_t inner = irc_size_choose(s, 0, m->run.by_rows, spans, m->run.chunks);
  int64_t outer = irc_size_choose(s, 0, m->run.by_rows, m->run.chunks, spans);
  irc_reg fast = irc_loop_remainder(b, task, inner);
  irc_reg slow = irc_loop_remainder(b, irc_loop_quotient(b, task, inner), outer);
  irc_reg by_panel = irc_loop_binary_int(b, IRC_LOOP_EQ, irc_loop_int(b, m->run.by_rows), 0);
  irc_reg panel = spans == 1 ? irc_loop_int(b, 0) : irc_loop_select(b, by_panel, slow, fast);
  w->tiles =
      irc_even_share(b, irc_loop_select(b, by_panel, fast, slow), m->run.chunks, m->tiling.count);
  w->at.batch = m->run.batches == 1 ? irc_loop_int(b, 0) : irc_loop_quotient(b, task, in_batch);
  irc_point_unflatten(&w->at.point, m->batch_axes, w->at.batch);
  if (m->order == IRC_PANELS_WITHIN) {
    irc_each_tile(b, &m->tiling, w->tiles, emit_all_panels, w);
  } else {
    emit_span(w, panel);
  }
  return irc_size_mul(s, m->run.batches, in_batch);
}

static bool find_memory(const irc_cpu_context *c, irc_kernel *kernel, writer *w) {
  irc_loops *b = w->b;
  const irc_matmul *m = &w->m;
  int stored = m->weights.codes;
  if (m->constant_right) {
    irc_packing packing = {m->batch_axes,  m->blocks.outer, m->blocks.inner,
                           m->column_axis, w->width,        m->step.depth == 2};
    stored = irc_pack(c->plan, kernel, m->stored_right, &packing);
  }
  if (!m->is_integer) {
    w->at.padding = irc_padding_zeros(c, kernel, b, m->left, m->blocks.inner);
  }
  if (irc_failed(irc_plan_diag(c->plan))) {
    return false;
  }
  if (m->constant_right || m->is_quantised) {
    w->packed = w->stored = irc_body_buffer(&w->at.point, stored);
  }
  if (!w->stored || (m->expands && !m->is_integer)) {
    w->packed =
        irc_loop_array(b, IRC_LOOP_SCRATCH, m->dtype, (deepest_block(m) + m->lanes) * w->width);
  }
  irc_cpu_panel_prepare(&w->at);
  if (irc_partition_count(&m->blocks) > 1) {
    int64_t rows = m->chunk_tiles * m->tiling.rows;
    w->waiting_sums = irc_loop_array(b, IRC_LOOP_SCRATCH, m->dtype, rows * w->width);
  }
  bool raw = sums_raw_integers(m);
  if (irc_kernel_cost(kernel, kernel->result) + (raw ? irc_kernel_cost(kernel, m->sum) : 0) >
      IRC_CPU_INLINE_EPILOGUE) {
    w->spill =
        irc_loop_array(b, IRC_LOOP_SCRATCH, raw ? IRC_I32 : m->dtype, m->tiling.rows * w->width);
  }
  return true;
}

static void describe_weights(const irc_matmul *m, irc_text *text) {
  if (m->is_quantised) {
    irc_text_format(text, ", %d-bit weights", m->weights.bits);
  } else if (!m->constant_right) {
    irc_text_add(text, ", packed as it runs");
  } else if (m->stored_right != m->right) {
    irc_text_add(text, ", 16-bit weights");
  }
  if (m->is_integer && m->block) {
    irc_text_format(text, " in blocks of %d", (int)m->block);
  }
  static const char *const dots[] = {
      [IRC_DOT_MIXED_BYTES] = "byte",    [IRC_DOT_SIGNED_BYTES] = "byte",
      [IRC_DOT_UNSIGNED_BYTES] = "byte", [IRC_DOT_BYTE_PAIRS] = "byte-pair",
      [IRC_DOT_SHORTS] = "16-bit",       [IRC_DOT_BF16] = "bf16"};
  if (m->is_integer || m->step.depth > 1) {
    irc_text_format(text, ", %s dots", dots[m->step.dot]);
  }
}

bool irc_cpu_matmul(const irc_cpu_context *c, irc_kernel *kernel) {
  writer w = {.kernel = kernel};
  const irc_matmul *m = &w.m;
  if (!irc_plan_matmul(c, kernel, &w.m)) {
    return irc_failed(irc_plan_diag(c->plan));
  }
  if (m->step.depth == 1 && irc_cpu_winograd(c, kernel, m)) {
    return true;
  }
  w.b = irc_loops_for(kernel, IRC_I64);
  w.at = (irc_cpu_panel){m, irc_point_new(w.b, kernel)};
  w.width = irc_matmul_width(m);
  if (!find_memory(c, kernel, &w)) {
    irc_loops_free(w.b);
    return true;
  }
  static const char *const orders[] = {"by panel", "by rows", "resident"};
  irc_launch_shape shape = {{emit_task(&w)}};
  shape.units = m->step.depth == 4   ? IRC_I8
                : m->step.depth == 2 ? m->step.left
                : m->is_integer      ? IRC_I32
                                     : IRC_F32;
  irc_text weights = {0};
  describe_weights(m, &weights);
  irc_cpu_launch(c, kernel, w.b, shape, "%dx%d tiles, depth %d, %s%s", m->tiling.rows, (int)w.width,
                 (int)deepest_block(m), orders[m->order], irc_text_string(&weights));
  irc_text_free(&weights);
  return true;
}
