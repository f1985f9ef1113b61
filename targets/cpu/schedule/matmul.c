// The code of a matrix product or a convolution: register tiles over packed panels.
// A convolution's rows are its output pixels, across image rows too. Each tile finds a pointer for
// each pixel and tap, and points it at zeros where the tap is padding.
#include "targets/cpu/schedule/matmul.h"

#include "targets/cpu/schedule/winograd.h"
#include "targets/plan/pack.h"

typedef struct {
  irc_matmul m;
  const irc_kernel *kernel;
  irc_loops *b;
  int64_t width; // of a panel
  irc_reg packed, zeros, waiting_sums, spill;

  // Where the code being written stands.
  irc_point point; // has the batch
  irc_reg batch, panel, block;
  irc_range tiles;
  int vectors;
  irc_reg start; // in `packed`, of the panel's depth 0
} writer;

static irc_point at_row(const writer *w, irc_point point, irc_reg row) {
  irc_point_unflatten(&point, w->m.row_axes, row);
  return point;
}

static irc_point at_vector(const writer *w, irc_point point, int v) {
  irc_reg column =
      irc_loop_plus(w->b, irc_loop_times(w->b, w->panel, w->width), (int64_t)v * w->m.lanes);
  point = irc_point_along(point, w->m.column_axis, column, w->m.lanes);
  irc_scalar known;
  // Only the last panel is written with its number known, when it is not full.
  point.mask = irc_loop_is_constant(w->b, w->panel, &known) ? point.mask : IRC_NO_REG;
  return point;
}

static irc_reg block_start(const writer *w) {
  const irc_partition *blocks = &w->m.blocks;
  irc_reg column = irc_part_columns(w->b, blocks, w->block).begin;
  return irc_loop_scaled(w->b, column, irc_part_rows(w->b, blocks, w->block).begin,
                         blocks->columns);
}

static int64_t deepest_block(const irc_matmul *m) {
  return irc_ceil_div(m->blocks.rows, m->blocks.row_parts) *
         irc_min(m->blocks.part_columns, m->blocks.columns);
}

// The tiles of a chunk share out the fetching of the block of weights that comes next in memory.
static void prefetch_weights(const writer *w, irc_tile_operands *operands, irc_reg place,
                             irc_reg outer_depth) {
  irc_loops *b = w->b;
  int64_t depth = deepest_block(&w->m);
  irc_reg start = block_start(w);
  irc_reg next = irc_loop_scaled(b, w->start, irc_loop_plus(b, start, depth), w->width);
  irc_tile_share_prefetch(b, operands, next, depth, place, w->m.tiling.count / w->m.chunks);
  irc_reg done = irc_loop_scaled(b, outer_depth, start, -1);
  operands->ahead.offset =
      irc_loop_scaled(b, operands->ahead.offset, done, operands->ahead_span / IRC_CPU_UNROLL);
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
  irc_point point = w->point;
  point.at[m->column_axis] = point.at[m->blocks.inner] = irc_loop_int(b, 0);
  irc_reg column =
      irc_loop_times(b, irc_loop_add(b, w->panel, irc_loop_quotient(b, next, blocks)), w->width);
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

static void accumulate_tap(const writer *w, const irc_tile *tile, irc_reg number, irc_point *points,
                           irc_reg tap) {
  irc_loops *b = w->b;
  const irc_partition *blocks = &w->m.blocks;
  irc_tile_operands operands = {.depth = irc_part_columns(b, blocks, w->block)};
  for (int r = 0; r < tile->rows; r++) {
    irc_point_unflatten(&points[r], blocks->outer, tap);
    operands.left[r] = irc_load_strip(&points[r], w->m.left, blocks->inner, w->zeros);
  }
  irc_reg depth = irc_loop_times(b, tap, blocks->columns);
  operands.right = (irc_strip){w->packed, irc_loop_scaled(b, w->start, depth, w->width), w->width};
  irc_reg place = irc_loop_scaled(b, number, w->tiles.begin, -1);
  if (!w->m.constant_right) {
    prefetch_source(w, &operands, place);
  } else if (w->m.order != IRC_PANELS_WITHIN) {
    prefetch_weights(w, &operands, place, depth);
  }
  irc_tile_accumulate(tile, &operands);
}

static void accumulate_block(const writer *w, const irc_tile *tile, irc_reg number, irc_reg row) {
  irc_loops *b = w->b;
  irc_point points[IRC_CPU_MOST_TILE_ROWS];
  for (int r = 0; r < tile->rows; r++) {
    points[r] = at_row(w, w->point, irc_loop_plus(b, row, r));
    points[r].at[w->m.blocks.inner] = irc_loop_int(b, 0);
  }
  irc_range taps = irc_part_rows(b, &w->m.blocks, w->block);
  accumulate_tap(w, tile, number, points, irc_loop_for(b, taps.begin, taps.end, 1));
  irc_loop_end(b);
}

static void finish_vector(const writer *w, const irc_point *row, int v, irc_reg sum) {
  irc_point point = at_vector(w, *row, v);
  irc_body_finish(&point, &(irc_known){w->kernel->stages.items[0].accumulator, sum}, 1);
}

// As one wide vector, a row's long chains of arithmetic interleave and share their constants. Its
// lanes are a power of two, since LLVM takes any other vector apart between blocks.
static void finish_row(const writer *w, const irc_tile *tile, const irc_point *row, irc_reg start) {
  irc_loops *b = w->b;
  bool whole = tile->lanes > 1 && at_vector(w, *row, tile->vectors - 1).mask == IRC_NO_REG;
  for (int v = 0, joined = 1; v < tile->vectors; v += joined) {
    joined = whole ? (int)irc_min(tile->vectors - v, IRC_CPU_UNROLL) : 1;
    irc_point point = at_vector(w, *row, v);
    if (joined > 1) {
      point.lanes *= joined == 2 ? 2 : IRC_CPU_UNROLL;
      point.mask = irc_first_lanes(b, irc_loop_int(b, (int64_t)joined * tile->lanes), point.lanes);
    }
    irc_reg offset = irc_loop_plus(b, start, (int64_t)v * tile->lanes);
    irc_reg sum = irc_loop_load(b, w->spill, offset, point.lanes, whole ? point.mask : IRC_NO_REG);
    irc_body_finish(&point, &(irc_known){w->kernel->stages.items[0].accumulator, sum}, 1);
  }
}

static void finish_tile(const writer *w, const irc_tile *tile, irc_reg row) {
  irc_loops *b = w->b;
  if (!w->spill) {
    for (int r = 0; r < tile->rows; r++) {
      irc_point point = at_row(w, w->point, irc_loop_plus(b, row, r));
      for (int v = 0; v < tile->vectors; v++) {
        finish_vector(w, &point, v, irc_loop_get(b, tile->sums[r][v]));
      }
    }
    return;
  }
  irc_tile_store(tile, (irc_strip){w->spill, irc_loop_int(b, 0), w->width});
  irc_reg r = irc_loop_count(b, tile->rows);
  irc_point point = at_row(w, w->point, irc_loop_add(b, row, r));
  finish_row(w, tile, &point, irc_loop_times(b, r, w->width));
  irc_loop_end(b);
}

static void emit_tile(const void *context, irc_reg number, int rows) {
  const writer *w = context;
  irc_loops *b = w->b;
  irc_reg row = irc_first_row(b, &w->m.tiling, number);
  irc_tile tile = irc_tile_begin(b, w->m.dtype, rows, w->vectors, w->m.lanes);
  accumulate_block(w, &tile, number, row);
  int64_t blocks = irc_partition_count(&w->m.blocks);
  if (blocks == 1) {
    finish_tile(w, &tile, row);
    return;
  }
  irc_reg place = irc_loop_scaled(b, number, w->tiles.begin, -1);
  irc_strip waiting = {w->waiting_sums, irc_loop_times(b, place, w->m.tiling.rows * w->width),
                       w->width};
  irc_loop_if(b, irc_loop_binary_int(b, IRC_LOOP_NE, w->block, 0));
  irc_tile_add(&tile, waiting);
  irc_loop_end(b);
  irc_loop_if(b, irc_loop_below(b, w->block, blocks - 1));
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
  irc_point point = w->point;
  irc_reg tap = irc_loop_for(b, outer.begin, outer.end, 1);
  irc_point_unflatten(&point, m->blocks.outer, tap);
  point.at[inner] = irc_loop_for(b, depths.begin, depths.end, transposes ? m->lanes : 1);
  irc_reg depth = irc_loop_scaled(b, point.at[inner], tap, m->blocks.columns);
  irc_reg offset = irc_loop_scaled(b, w->start, depth, w->width);
  for (int v = 0; v < w->vectors; v++) {
    irc_point source = at_vector(w, point, v);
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

static void set_panel(writer *w, irc_reg panel) {
  const irc_matmul *m = &w->m;
  irc_scalar known;
  bool last = irc_loop_is_constant(w->b, panel, &known) && known.i == m->panels - 1;
  w->panel = panel;
  w->vectors = last ? (int)irc_ceil_div(m->columns - (known.i * w->width), m->lanes) : m->vectors;
  irc_reg number = irc_loop_scaled(w->b, panel, w->batch, m->panels);
  w->start = irc_loop_times(w->b, number, m->depth * w->width);
}

static void emit_panel(writer *w, irc_reg panel) {
  set_panel(w, panel);
  w->block = irc_loop_count(w->b, irc_partition_count(&w->m.blocks));
  if (!w->m.constant_right) {
    w->start = irc_loop_times(w->b, block_start(w), -w->width);
    pack_block(w);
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

static int64_t emit_task(writer *w) {
  irc_loops *b = w->b;
  const irc_matmul *m = &w->m;
  int64_t panels = m->order == IRC_PANELS_WITHIN ? 1 : m->panels;
  irc_reg task = irc_loop_id_of(b, IRC_ID_GROUP_X);
  int64_t inner = m->order == IRC_PANELS_OUTSIDE ? m->chunks : panels;
  irc_reg fast = irc_loop_remainder(b, task, inner);
  irc_reg slow =
      irc_loop_remainder(b, irc_loop_quotient(b, task, inner), panels * m->chunks / inner);
  irc_reg panel = m->order == IRC_PANELS_OUTSIDE ? slow : fast;
  w->tiles =
      irc_even_share(b, m->order == IRC_PANELS_OUTSIDE ? fast : slow, m->chunks, m->tiling.count);
  w->batch = m->batches == 1 ? irc_loop_int(b, 0) : irc_loop_quotient(b, task, panels * m->chunks);
  irc_point_unflatten(&w->point, m->batch_axes, w->batch);
  int64_t full = m->columns / w->width;
  if (m->order == IRC_PANELS_WITHIN) {
    irc_each_tile(b, &m->tiling, w->tiles, emit_all_panels, w);
  } else if (full == m->panels || full == 0) {
    emit_panel(w, panel);
  } else {
    irc_loop_if(b, irc_loop_below(b, panel, full));
    emit_panel(w, panel);
    irc_loop_else(b);
    emit_panel(w, irc_loop_int(b, full));
    irc_loop_end(b);
  }
  return m->batches * panels * m->chunks;
}

static bool find_memory(const irc_cpu_context *c, irc_kernel *kernel, writer *w) {
  irc_loops *b = w->b;
  const irc_matmul *m = &w->m;
  int packed = 0;
  if (m->constant_right) {
    irc_packing packing = {m->batch_axes, m->blocks.outer, m->blocks.inner, m->column_axis,
                           w->width};
    packed = irc_pack(c->plan, kernel, m->right, &packing);
  }
  w->zeros = irc_padding_zeros(c, kernel, b, m->left, m->blocks.inner);
  if (irc_failed(irc_plan_diag(c->plan))) {
    return false;
  }
  w->packed = m->constant_right ? irc_body_buffer(&w->point, packed)
                                : irc_loop_array(b, IRC_LOOP_SCRATCH, m->dtype,
                                                 (deepest_block(m) + m->lanes) * w->width);
  if (irc_partition_count(&m->blocks) > 1) {
    int64_t rows = irc_ceil_div(m->tiling.count, m->chunks) * m->tiling.rows;
    w->waiting_sums = irc_loop_array(b, IRC_LOOP_SCRATCH, m->dtype, rows * w->width);
  }
  if (irc_kernel_cost(kernel, kernel->result) > IRC_CPU_INLINE_EPILOGUE) {
    w->spill = irc_loop_array(b, IRC_LOOP_SCRATCH, m->dtype, m->tiling.rows * w->width);
  }
  return true;
}

bool irc_cpu_matmul(const irc_cpu_context *c, irc_kernel *kernel) {
  writer w = {.kernel = kernel};
  if (!irc_plan_matmul(c, kernel, &w.m)) {
    return false;
  }
  if (irc_cpu_winograd(c, kernel, &w.m)) {
    return true;
  }
  w.b = irc_loops_new(IRC_I64);
  w.point = irc_point_new(w.b, kernel);
  w.width = (int64_t)w.m.vectors * w.m.lanes;
  if (!find_memory(c, kernel, &w)) {
    irc_loops_free(w.b);
    return true;
  }
  static const char *const orders[] = {"by panel", "by rows", "resident"};
  int64_t tasks = emit_task(&w);
  irc_cpu_launch(c, kernel, w.b, (irc_launch_shape){{tasks}}, "%dx%d tiles, depth %d, %s%s",
                 w.m.tiling.rows, (int)w.width, (int)deepest_block(&w.m), orders[w.m.order],
                 w.m.constant_right ? "" : ", packed as it runs");
  return true;
}
