// Small sliding windows with the channels innermost: depthwise convolution and pooling.
// Neighbouring results are computed together, so that each load serves several of them, and only
// the tiles at the ends of a row test for padding along it.
#include "targets/cpu/schedule/rows.h"
#include "targets/cpu/schedule/schedule.h"
#include "targets/cpu/schedule/walk.h"

#include <string.h>

enum { WIDEST_TILE = 14, WIDEST_WINDOW = 63, NARROW_WINDOW = 5, MOST_TAPS = 4096, MOST_BOUNDS = 4 };

typedef struct {
  const irc_kernel *kernel;
  irc_loops *b;
  int channel_axis, column_axis, tap_axis;
  irc_axes tap_rows;
  int lanes;
  // The tests for padding: first those of whole rows of taps, then those along a row.
  irc_known bounds[2 * MOST_BOUNDS];
  int row_bounds, bound_count;
  irc_partition channels;
  irc_reg piece; // of the channels

  int width;  // of the current tile
  bool clear; // it lies clear of the padding
} stencil;

// Narrow windows go input by input, with their weights in registers, and wide ones tap by tap, with
// their inputs in registers. Either way a result takes its taps in order.
static void add_tap_row(const stencil *s, irc_point point, const irc_reg *totals,
                        const irc_known *bounds) {
  irc_loops *b = s->b;
  irc_reg first = point.at[s->column_axis];
  int64_t taps = s->kernel->axes[s->tap_axis].extent;
  int64_t skew = taps <= NARROW_WINDOW ? 1 : 0;
  for (int64_t step = 0; step < taps + (skew * s->width); step++) {
    for (int i = 0; i < s->width; i++) {
      int64_t tap = step - (skew * i);
      if (tap < 0 || tap >= taps) {
        continue;
      }
      point.at[s->tap_axis] = irc_loop_int(b, tap);
      point.at[s->column_axis] = irc_loop_plus(b, first, i);
      irc_reg total =
          irc_cpu_accumulate(&point, s->kernel->stages.items, irc_loop_get(b, totals[i]), bounds,
                             s->clear ? s->bound_count : s->row_bounds);
      irc_loop_set(b, totals[i], total);
    }
  }
}

// One branch for the row costs less than a test at each load.
static void add_guarded_row(const stencil *s, const irc_point *point, const irc_reg *totals) {
  if (s->row_bounds == 0) {
    add_tap_row(s, *point, totals, s->bounds);
    return;
  }
  irc_point scalar = *point;
  scalar.lanes = 1;
  scalar.mask = IRC_NO_REG;
  irc_known outside[2 * MOST_BOUNDS];
  memcpy(outside, s->bounds, sizeof outside);
  irc_reg inside = IRC_NO_REG;
  for (int i = 0; i < s->row_bounds; i++) {
    irc_reg test = irc_body_value(&scalar, s->bounds[i].node, NULL, 0);
    inside = irc_loop_both(s->b, inside, test);
    outside[i].value = s->row_bounds == 1 ? irc_loop_number(s->b, IRC_BOOL, 0) : test;
  }
  irc_loop_if(s->b, inside);
  add_tap_row(s, *point, totals, s->bounds);
  irc_loop_else(s->b);
  add_tap_row(s, *point, totals, outside);
  irc_loop_end(s->b);
}

static void emit_tile(void *context, const irc_point *origin) {
  const stencil *s = context;
  irc_loops *b = s->b;
  const irc_stage *stage = s->kernel->stages.items;
  irc_point point = *origin;
  irc_reg totals[WIDEST_TILE] = {0};
  for (int i = 0; i < s->width; i++) {
    totals[i] = irc_loop_variable(b, irc_cpu_stage_identity(&point, stage, point.lanes));
  }
  irc_point_unflatten(&point, s->tap_rows,
                      irc_loop_count(b, irc_kernel_points(s->kernel, s->tap_rows)));
  add_guarded_row(s, &point, totals);
  irc_loop_end(b);
  point = *origin;
  for (int i = 0; i < s->width; i++) {
    point.at[s->column_axis] = irc_loop_plus(b, origin->at[s->column_axis], i);
    irc_body_finish(&point, &(irc_known){stage->accumulator, irc_loop_get(b, totals[i])}, 1);
  }
}

static bool is_clear(const stencil *s, int64_t first, int64_t last) {
  const irc_indices *pool = &s->kernel->indices;
  for (int i = s->row_bounds; i < s->bound_count; i++) {
    const irc_node *bound = irc_kernel_node(s->kernel, s->bounds[i].node);
    int64_t step = irc_index_stride(pool, bound->index, s->column_axis);
    int64_t reach = irc_index_stride(pool, bound->index, s->tap_axis) *
                    (s->kernel->axes[s->tap_axis].extent - 1);
    int64_t start = irc_index_sum(pool, bound->index).constant;
    if (start + irc_min(first * step, last * step) + irc_min(reach, 0) < 0 ||
        start + irc_max(first * step, last * step) + irc_max(reach, 0) >= bound->value.i) {
      return false;
    }
  }
  return true;
}

// The tests along a row are linear, so they hold for a tile if they do at its corners.
static irc_reg is_clear_in_run(const stencil *s, irc_point point, int tile) {
  irc_loops *b = s->b;
  irc_reg first = point.at[s->column_axis];
  irc_reg last = irc_loop_plus(b, first, tile - 1);
  irc_reg clear = irc_loop_below(b, last, irc_axis_size(s->kernel, s->column_axis));
  for (int corner = 0; corner < 4; corner++) {
    point.at[s->column_axis] = corner / 2 ? last : first;
    point.at[s->tap_axis] = irc_loop_int(b, corner % 2 * (s->kernel->axes[s->tap_axis].extent - 1));
    for (int i = s->row_bounds; i < s->bound_count; i++) {
      clear = irc_loop_both(b, clear, irc_body_value(&point, s->bounds[i].node, NULL, 0));
    }
  }
  return clear;
}

// How many columns at the start of a row are known to touch the padding.
static int64_t count_leading(const stencil *s) {
  const irc_indices *pool = &s->kernel->indices;
  int64_t count = 0;
  for (int i = s->row_bounds; i < s->bound_count; i++) {
    irc_index index = irc_kernel_node(s->kernel, s->bounds[i].node)->index;
    int64_t step = irc_index_stride(pool, index, s->column_axis);
    int64_t before = -irc_index_sum(pool, index).constant;
    count = step > 0 && before > 0 ? irc_max(count, irc_ceil_div(before, step)) : count;
  }
  return count;
}

// Tiles that touch the padding or the end go a column at a time. The first starts before the row,
// so that the next is just clear.
static void emit_varying_row(stencil *s, irc_point point, int tile) {
  irc_loops *b = s->b;
  irc_visitor visitor = {emit_tile, s, s->lanes, s->lanes};
  irc_reg columns = irc_loop_int(b, irc_axis_size(s->kernel, s->column_axis));
  int64_t leading = count_leading(s);
  irc_reg start = irc_loop_int(b, leading - irc_round_up(leading, tile));
  irc_reg first = point.at[s->column_axis] = irc_loop_for(b, start, columns, tile);
  irc_reg inside = irc_loop_binary(b, IRC_LOOP_LT, irc_loop_int(b, -1), first);
  irc_loop_if(b, irc_loop_both(b, inside, is_clear_in_run(s, point, tile)));
  s->width = tile;
  s->clear = true;
  irc_walk_part(point, &s->channels, s->piece, &visitor);
  irc_loop_else(b);
  irc_reg end = irc_loop_binary(b, IRC_LOOP_MIN, irc_loop_plus(b, first, tile), columns);
  point.at[s->column_axis] =
      irc_loop_for(b, irc_loop_binary_int(b, IRC_LOOP_MAX, first, 0), end, 1);
  s->width = 1;
  s->clear = false;
  irc_walk_part(point, &s->channels, s->piece, &visitor);
  irc_loop_end(b);
  irc_loop_end(b);
  irc_loop_end(b);
}

static bool row_varies(const stencil *s) {
  bool varies = s->kernel->axes[s->column_axis].varying != 0;
  for (int i = s->row_bounds; i < s->bound_count; i++) {
    const irc_node *bound = irc_kernel_node(s->kernel, s->bounds[i].node);
    varies |= irc_varies(bound->value.i) || irc_index_sum(&s->kernel->indices, bound->index).varies;
  }
  return varies;
}

static void emit_row(stencil *s, irc_point point, int tile) {
  irc_loops *b = s->b;
  int64_t columns = s->kernel->axes[s->column_axis].extent;
  irc_visitor visitor = {emit_tile, s, s->lanes, s->lanes};
  for (int64_t first = 0, end = 0; first < columns; first = end) {
    s->width = (int)irc_min(tile, columns - first);
    s->clear = is_clear(s, first, first + s->width - 1);
    end = first + s->width;
    // A few tiles at the ends are written one by one, so that their tests fold away.
    bool inner = irc_min(first, columns - end) / tile > 2;
    while (end + tile <= columns && (s->clear || inner) &&
           is_clear(s, end, end + tile - 1) == s->clear) {
      end += tile;
    }
    irc_reg begin = irc_loop_int(b, first);
    point.at[s->column_axis] = irc_loop_for(b, begin, irc_loop_int(b, end), tile);
    irc_walk_part(point, &s->channels, s->piece, &visitor);
    irc_loop_end(b);
  }
}

// Adds the tests that depend on no axes but these.
static void find_bounds(stencil *s, irc_axes axes) {
  const irc_kernel *kernel = s->kernel;
  bool *needed = IRC_NEW(bool, kernel->nodes.count);
  irc_kernel_mark(kernel, kernel->stages.items[0].input, needed);
  int most = s->bound_count + MOST_BOUNDS;
  for (int id = 0; id < kernel->nodes.count && s->bound_count < most; id++) {
    const irc_node *node = irc_kernel_node(kernel, id);
    if (needed[id] && node->kind == IRC_NODE_IN_RANGE && (node->axes & ~axes) == 0 &&
        irc_index_sum(&kernel->indices, node->index).tangled == 0) {
      s->bounds[s->bound_count++] = (irc_known){id, irc_loop_number(s->b, IRC_BOOL, 1)};
    }
  }
  free(needed);
}

// The taps that neighbouring results share. Where the vectors lie along an image's rows, not its
// channels, a tile goes down the image, and so do these.
static int choose_tap_axis(const irc_kernel *kernel) {
  irc_axes reduced = irc_kernel_axes(kernel, true);
  int last = irc_last_axis(reduced);
  int before = irc_last_axis(reduced & ~irc_axis_bit(last));
  bool follows_vectors = irc_read_stride(kernel, kernel->stages.items[0].input, last) == 1;
  return before >= 0 && follows_vectors ? before : last;
}

bool irc_cpu_stencil(const irc_cpu_context *c, const irc_kernel *kernel) {
  irc_axes parallel = irc_kernel_axes(kernel, false);
  irc_axes reduced = irc_kernel_axes(kernel, true);
  stencil s = {kernel, .channel_axis = irc_last_axis(parallel), .lanes = irc_cpu_lanes(c, kernel)};
  s.column_axis = s.channel_axis - 1;
  s.tap_axis = choose_tap_axis(kernel);
  s.tap_rows = reduced & ~irc_axis_bit(s.tap_axis);
  int64_t taps = irc_kernel_points(kernel, reduced);
  int input = kernel->stages.items[0].input;
  int64_t stride = irc_read_stride(kernel, input, s.channel_axis);
  if (s.column_axis < 0 ||
      (irc_kernel_varying(kernel) & (reduced | irc_axis_bit(s.channel_axis))) ||
      kernel->stages.count > 1 || taps > MOST_TAPS ||
      kernel->axes[s.tap_axis].extent > WIDEST_WINDOW ||
      (irc_index_sum(&kernel->indices, kernel->store).axes & reduced) ||
      (stride != 1 && stride != 2) || irc_kernel_cost(kernel, input) > 16) {
    return false;
  }
  int64_t columns = kernel->axes[s.column_axis].extent;
  int64_t widest = c->machine->vector_registers * 7 / 16;
  widest /= kernel->axes[s.column_axis].varying ? 2 : 1;
  int tile = (int)irc_ceil_div(columns, irc_ceil_div(columns, widest));
  irc_axes outer = parallel & ~irc_axis_bit(s.channel_axis) & ~irc_axis_bit(s.column_axis);
  int64_t rows = irc_kernel_points(kernel, outer);
  double vectors = (double)irc_kernel_points(kernel, parallel) / s.lanes;
  double cycles = vectors * (double)(taps + irc_kernel_cost(kernel, kernel->result));
  // Cutting the channels too evens out a few rows among the threads.
  int64_t threads = irc_cpu_threads(c, cycles);
  int64_t pieces = rows % threads != 0 && rows < 16 * threads ? threads : 1;
  s.channels = irc_partition_axes(kernel, irc_axis_bit(s.channel_axis), s.channel_axis, pieces,
                                  irc_max(s.lanes, 16));
  pieces = s.channels.column_parts;
  if (rows * pieces < threads) {
    return false;
  }
  irc_sizes *sizes = kernel->indices.sizes;
  int64_t units = irc_size_mul(sizes, irc_kernel_size(kernel, outer), pieces);
  int64_t tasks = irc_size_min(sizes, units, irc_cpu_run_tasks(c, kernel, parallel, cycles));

  irc_loops *b = s.b = irc_loops_for(kernel, IRC_I64);
  find_bounds(&s, outer | s.tap_rows);
  s.row_bounds = s.bound_count;
  find_bounds(&s, irc_axis_bit(s.column_axis) | irc_axis_bit(s.tap_axis));
  irc_point point = irc_point_new(b, kernel);
  point.loads_unaligned = true;
  irc_range share = irc_even_share(b, irc_loop_id_of(b, IRC_ID_GROUP_X), tasks, units);
  irc_reg unit = irc_loop_for(b, share.begin, share.end, 1);
  irc_point_unflatten(&point, outer, irc_loop_quotient(b, unit, pieces));
  s.piece = irc_loop_remainder(b, unit, pieces);
  (row_varies(&s) ? emit_varying_row : emit_row)(&s, point, tile);
  irc_loop_end(b);
  irc_cpu_launch(c, kernel, b, (irc_launch_shape){{tasks}}, "window, %d columns x %d lanes", tile,
                 s.lanes);
  return true;
}
