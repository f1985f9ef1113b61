// Small sliding windows with the channels innermost: depthwise convolution and pooling.
// Neighbouring results are computed together, so that each load serves several of them, and only
// the tiles at the ends of a row test for padding along it.
#include "targets/cpu/rows.h"
#include "targets/cpu/schedule.h"
#include "targets/cpu/walk.h"

enum { WIDEST_TILE = 14, WIDEST_WINDOW = 15, MOST_TAPS = 1024, MOST_BOUNDS = 4 };

typedef struct {
  const irc_kernel *kernel;
  irc_loops *b;
  int channel_axis, column_axis, tap_axis;
  irc_axes tap_rows;
  int lanes;
  irc_known bounds[MOST_BOUNDS]; // the tests for padding along a row
  int bound_count;

  int width;  // of the current tile
  bool clear; // it lies clear of the padding
} stencil;

static void add_tap_row(const stencil *s, irc_point point, const irc_reg *totals) {
  irc_loops *b = s->b;
  irc_reg first = point.at[s->column_axis];
  for (int64_t tap = 0; tap < s->kernel->axes[s->tap_axis].extent; tap++) {
    point.at[s->tap_axis] = irc_loop_int(b, tap);
    for (int i = 0; i < s->width; i++) {
      point.at[s->column_axis] = irc_loop_plus(b, first, i);
      irc_reg total =
          irc_cpu_accumulate(&point, s->kernel->stages.items, irc_loop_get(b, totals[i]), s->bounds,
                             s->clear ? s->bound_count : 0);
      irc_loop_set(b, totals[i], total);
    }
  }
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
  add_tap_row(s, point, totals);
  irc_loop_end(b);
  point = *origin;
  for (int i = 0; i < s->width; i++) {
    point.at[s->column_axis] = irc_loop_plus(b, origin->at[s->column_axis], i);
    irc_body_finish(&point, &(irc_known){stage->accumulator, irc_loop_get(b, totals[i])}, 1);
  }
}

static bool is_clear(const stencil *s, int64_t first, int64_t last) {
  const irc_indices *pool = &s->kernel->indices;
  for (int i = 0; i < s->bound_count; i++) {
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

static void emit_row(stencil *s, irc_point point, int tile) {
  irc_loops *b = s->b;
  int64_t columns = s->kernel->axes[s->column_axis].extent;
  irc_partition channels =
      irc_partition_axes(s->kernel, irc_axis_bit(s->channel_axis), s->channel_axis, 1, 1);
  irc_visitor visitor = {emit_tile, s, s->lanes, s->lanes};
  for (int64_t first = 0, end = 0; first < columns; first = end) {
    s->width = (int)irc_min(tile, columns - first);
    s->clear = is_clear(s, first, first + s->width - 1);
    end = first + s->width;
    while (end + tile <= columns && is_clear(s, end, end + tile - 1) == s->clear) {
      end += tile;
    }
    irc_reg begin = irc_loop_int(b, first);
    point.at[s->column_axis] = irc_loop_for(b, begin, irc_loop_int(b, end), tile);
    irc_walk_part(point, &channels, irc_loop_int(b, 0), &visitor);
    irc_loop_end(b);
  }
}

static void find_bounds(stencil *s) {
  const irc_kernel *kernel = s->kernel;
  irc_axes along = irc_axis_bit(s->column_axis) | irc_axis_bit(s->tap_axis);
  for (int id = 0; id < kernel->nodes.count && s->bound_count < MOST_BOUNDS; id++) {
    const irc_node *node = irc_kernel_node(kernel, id);
    if (node->kind == IRC_NODE_IN_RANGE && (node->axes & ~along) == 0 &&
        irc_index_sum(&kernel->indices, node->index).tangled == 0) {
      s->bounds[s->bound_count++] = (irc_known){id, irc_loop_number(s->b, IRC_BOOL, 1)};
    }
  }
}

bool irc_cpu_stencil(const irc_cpu_context *c, const irc_kernel *kernel) {
  irc_axes parallel = irc_kernel_axes(kernel, false);
  irc_axes reduced = irc_kernel_axes(kernel, true);
  stencil s = {kernel, .channel_axis = irc_last_axis(parallel), .tap_axis = irc_last_axis(reduced),
               .lanes = irc_cpu_lanes(c, kernel)};
  s.column_axis = s.channel_axis - 1;
  s.tap_rows = reduced & ~irc_axis_bit(s.tap_axis);
  int64_t taps = irc_kernel_points(kernel, reduced);
  int input = kernel->stages.items[0].input;
  if (s.column_axis < 0 || kernel->stages.count > 1 || taps > MOST_TAPS ||
      kernel->axes[s.tap_axis].extent > WIDEST_WINDOW ||
      (irc_index_sum(&kernel->indices, kernel->store).axes & reduced) ||
      irc_read_stride(kernel, input, s.channel_axis) != 1 || irc_kernel_cost(kernel, input) > 16) {
    return false;
  }
  int64_t columns = kernel->axes[s.column_axis].extent;
  int64_t widest = c->machine->vector_registers / 4;
  int tile = (int)irc_ceil_div(columns, irc_ceil_div(columns, widest));
  irc_axes outer = parallel & ~irc_axis_bit(s.channel_axis) & ~irc_axis_bit(s.column_axis);
  int64_t rows = irc_kernel_points(kernel, outer);
  double vectors = (double)irc_kernel_points(kernel, parallel) / s.lanes;
  int64_t wanted =
      irc_cpu_tasks(c, vectors * (double)(taps + irc_kernel_cost(kernel, kernel->result)));
  if (rows < irc_min(wanted, c->options->threads)) {
    return false;
  }
  int64_t tasks = irc_min(rows, wanted);

  irc_loops *b = s.b = irc_loops_new(IRC_I64);
  find_bounds(&s);
  irc_point point = irc_point_new(b, kernel);
  irc_range share = irc_even_share(b, irc_loop_id_of(b, IRC_ID_GROUP_X), tasks, rows);
  irc_point_unflatten(&point, outer, irc_loop_for(b, share.begin, share.end, 1));
  emit_row(&s, point, tile);
  irc_loop_end(b);
  irc_cpu_launch(c, kernel, b, (irc_launch_shape){{tasks}}, "window, %d columns x %d lanes", tile,
                 s.lanes);
  return true;
}
