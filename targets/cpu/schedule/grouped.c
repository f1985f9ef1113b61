// Convolutions in groups of a few channels, with vectors that span groups.
//
// A lane is an input channel, so inputs are loaded as they lie. Diagonal d of a group's weights
// takes each channel to the one d further on, round the group. The products of one diagonal are
// summed over the taps, and only that sum is rotated into place.
#include "targets/cpu/schedule/tile.h"
#include "targets/plan/pack.h"

#include <math.h>

enum {
  DIAGONALS = 2, // in one pass. Higher: tiles get narrow. Lower: each input is loaded more often
  WIDEST_TILE = 11,
  WIDEST_WINDOW = 7,
  NARROW_WINDOW = 3, // its weights stay in registers while a tile's inputs go by
  MOST_TAPS = 512,
  MOST_BOUNDS = 4,
};

typedef struct {
  const irc_kernel *kernel;
  irc_loops *b;
  int left, load, right; // nodes; `left` is casts of `load`
  int output_axis, input_axis, group_axis, column_axis;
  int tap_axis; // along a row, or -1
  irc_axes tap_rows;
  int64_t size, channels, taps; // of a group, of all, and along a row
  int lanes;
  // The tests for padding: of whole rows of taps, and along a row.
  int row_bounds[MOST_BOUNDS], column_bounds[MOST_BOUNDS];
  int row_bound_count, column_bound_count;
  irc_reg weights;
  irc_range vectors; // of channels, in the task
} grouped;

static int64_t stride_of(const grouped *g, irc_index index, int axis) {
  return axis < 0 ? 0 : irc_index_stride(&g->kernel->indices, index, axis);
}

static irc_axes axis_set(int axis) {
  return axis < 0 ? 0 : irc_axis_bit(axis);
}

// Whether a tap of a column reads the input, and not its padding.
static bool is_inside(const grouped *g, int64_t column, int64_t tap) {
  for (int i = 0; i < g->column_bound_count; i++) {
    const irc_node *bound = irc_kernel_node(g->kernel, g->column_bounds[i]);
    int64_t at = irc_index_sum(&g->kernel->indices, bound->index).constant +
                 (column * stride_of(g, bound->index, g->column_axis)) +
                 (tap * stride_of(g, bound->index, g->tap_axis));
    if (at < 0 || at >= bound->value.i) {
      return false;
    }
  }
  return true;
}

static bool pad_alike(const grouped *g, int64_t first, int64_t other, int width) {
  for (int64_t i = 0; i < width * g->taps; i++) {
    if (is_inside(g, first + (i % width), i / width) !=
        is_inside(g, other + (i % width), i / width)) {
      return false;
    }
  }
  return true;
}

static irc_reg rotated(const grouped *g, irc_reg x, int distance) {
  int picks[IRC_MOST_LANES];
  int last = (int)g->size - 1;
  for (int lane = 0; lane < g->lanes; lane++) {
    picks[lane] = (lane & ~last) | ((lane - distance) & last);
  }
  return distance & last ? irc_loop_shuffle(g->b, x, IRC_NO_REG, picks, g->lanes) : x;
}

typedef struct {
  int64_t model; // the first column of a tile that is padded like this one
  int width;
  irc_reg sums[WIDEST_TILE][DIAGONALS]; // variables
} tile;

static void add_tap_row(const grouped *g, const tile *t, const irc_point *point, irc_reg weights) {
  irc_loops *b = g->b;
  const irc_node *load = irc_kernel_node(g->kernel, g->load);
  irc_reg start = irc_body_index(point, load->index);
  irc_reg factors[WIDEST_WINDOW][DIAGONALS] = {0};
  for (int64_t step = 0; step < t->width * g->taps; step++) {
    int64_t i = g->taps <= NARROW_WINDOW ? step / g->taps : step % t->width;
    int64_t tap = g->taps <= NARROW_WINDOW ? step % g->taps : step / t->width;
    if (!is_inside(g, t->model + i, tap)) {
      continue;
    }
    irc_reg offset = irc_loop_plus(b, start,
                                   (i * stride_of(g, load->index, g->column_axis)) +
                                       (tap * stride_of(g, load->index, g->tap_axis)));
    irc_reg x =
        irc_loop_load(b, irc_body_buffer(point, load->buffer), offset, g->lanes, point->mask);
    irc_known loaded = {g->load, irc_loop_convert(b, x, irc_working_type(load->dtype))};
    x = irc_body_value(point, g->left, &loaded, 1);
    for (int d = 0; d < DIAGONALS; d++) {
      if (factors[tap][d] == IRC_NO_REG) {
        irc_reg at = irc_loop_plus(b, weights, ((tap * DIAGONALS) + d) * g->lanes);
        factors[tap][d] = irc_loop_load(b, g->weights, at, g->lanes, IRC_NO_REG);
      }
      irc_reg sum = t->sums[i][d];
      irc_loop_set(b, sum, irc_loop_fma(b, x, factors[tap][d], irc_loop_get(b, sum)));
    }
  }
}

// Passes go from the last diagonals to the first, and each rotates all that came before it further.
static void add_pass(const grouped *g, tile *t, irc_point point, irc_reg pass,
                     const irc_reg *totals) {
  irc_loops *b = g->b;
  irc_reg zero = irc_loop_splat(b, irc_loop_number(b, IRC_F32, 0), g->lanes);
  for (int i = 0; i < t->width; i++) {
    for (int d = 0; d < DIAGONALS; d++) {
      t->sums[i][d] =
          irc_loop_variable(b, d == 0 ? rotated(g, irc_loop_get(b, totals[i]), DIAGONALS) : zero);
    }
  }
  int64_t rows = irc_kernel_points(g->kernel, g->tap_rows);
  irc_reg row = irc_loop_count(b, rows);
  irc_point_unflatten(&point, g->tap_rows, row);
  irc_point scalar = point;
  scalar.lanes = 1;
  scalar.mask = IRC_NO_REG;
  irc_reg inside = IRC_NO_REG;
  for (int i = 0; i < g->row_bound_count; i++) {
    inside = irc_loop_both(b, inside, irc_body_value(&scalar, g->row_bounds[i], NULL, 0));
  }
  if (inside) {
    irc_loop_if(b, inside);
  }
  add_tap_row(
      g, t, &point,
      irc_loop_times(b, irc_loop_scaled(b, row, pass, rows), g->taps * DIAGONALS * g->lanes));
  if (inside) {
    irc_loop_end(b);
  }
  irc_loop_end(b);
  for (int i = 0; i < t->width; i++) {
    irc_reg total = irc_loop_get(b, t->sums[i][0]);
    for (int d = 1; d < DIAGONALS; d++) {
      total = irc_loop_add(b, total, rotated(g, irc_loop_get(b, t->sums[i][d]), d));
    }
    irc_loop_set(b, totals[i], total);
  }
}

static void emit_tile(const grouped *g, tile *t, irc_point point) {
  irc_loops *b = g->b;
  irc_reg first = point.at[g->column_axis];
  irc_reg vector = irc_loop_for(b, g->vectors.begin, g->vectors.end, 1);
  // The lanes run on past the end of the output axis, into the next groups.
  point.at[g->group_axis] = irc_loop_times(b, vector, g->lanes / g->size);
  point.vector_axis = g->output_axis;
  point.lanes = g->lanes;
  if (g->channels % g->lanes != 0) {
    irc_reg left = irc_loop_scaled(b, irc_loop_int(b, g->channels), vector, -g->lanes);
    point.mask = irc_first_lanes(b, left, g->lanes);
  }
  irc_reg totals[WIDEST_TILE] = {0};
  for (int i = 0; i < t->width; i++) {
    totals[i] = irc_loop_variable(b, irc_loop_splat(b, irc_loop_number(b, IRC_F32, 0), g->lanes));
  }
  int64_t passes = g->size / DIAGONALS;
  add_pass(g, t, point, irc_loop_scaled(b, irc_loop_count(b, passes), vector, passes), totals);
  irc_loop_end(b);
  for (int i = 0; i < t->width; i++) {
    irc_known sum = {g->kernel->stages.items[0].accumulator, irc_loop_get(b, totals[i])};
    point.at[g->column_axis] = irc_loop_plus(b, first, i);
    irc_body_finish(&point, &sum, 1);
  }
  irc_loop_end(b);
}

static void emit_row(const grouped *g, irc_point point, int width) {
  irc_loops *b = g->b;
  int64_t columns = g->kernel->axes[g->column_axis].extent;
  for (int64_t first = 0, end = 0; first < columns; first = end) {
    tile t = {first, (int)irc_min(width, columns - first)};
    end = first + t.width;
    while (end + width <= columns && pad_alike(g, first, end, width)) {
      end += width;
    }
    point.at[g->column_axis] = irc_loop_for(b, irc_loop_int(b, first), irc_loop_int(b, end), width);
    emit_tile(g, &t, point);
    irc_loop_end(b);
  }
}

// The weight that takes a channel to the one `diagonal` further on.
static float weight_at(const grouped *g, int64_t channel, int64_t diagonal, int64_t tap) {
  const irc_kernel *kernel = g->kernel;
  irc_index index = irc_kernel_node(kernel, irc_kernel_load_under(kernel, g->right))->index;
  int64_t offset = irc_index_sum(&kernel->indices, index).constant +
                   (channel / g->size * stride_of(g, index, g->group_axis)) +
                   (channel % g->size * stride_of(g, index, g->input_axis)) +
                   ((channel + diagonal) % g->size * stride_of(g, index, g->output_axis));
  for (int axis = kernel->axis_count - 1; axis >= 0; axis--) {
    if (kernel->axes[axis].reduced && axis != g->input_axis) {
      offset += tap % kernel->axes[axis].extent * stride_of(g, index, axis);
      tap /= kernel->axes[axis].extent;
    }
  }
  return (float)irc_packable_value(kernel, g->right, offset).f;
}

static int64_t all_taps(const grouped *g) {
  return irc_kernel_points(g->kernel, g->tap_rows) * g->taps;
}

// Taps in the padding are skipped, which is right only if they would add 0.
static bool has_finite_weights(const grouped *g) {
  for (int64_t channel = 0; channel < g->channels; channel++) {
    for (int64_t i = 0; i < all_taps(g) * g->size; i++) {
      if (!isfinite(weight_at(g, channel, i % g->size, i / g->size))) {
        return false;
      }
    }
  }
  return true;
}

// As [vector][pass][tap][diagonal][lane]. Returns the buffer, or -1 on failure.
static int pack_diagonals(const irc_cpu_context *c, irc_kernel *kernel, const grouped *g) {
  irc_text recipe = {0};
  irc_text_add(&recipe, "diagonals");
  irc_packing packing = {irc_axis_bit(g->group_axis), g->tap_rows | axis_set(g->tap_axis),
                         g->input_axis, g->output_axis, g->lanes};
  irc_describe_packing(kernel, g->right, &packing, &recipe);
  int source = irc_kernel_node(kernel, irc_kernel_load_under(kernel, g->right))->buffer;
  int64_t taps = all_taps(g);
  void *data = NULL;
  int buffer =
      irc_plan_derived(c->plan, kernel, source, (irc_bytes){recipe.data, recipe.size}, IRC_F32,
                       irc_round_up(g->channels, g->lanes) * g->size * taps, &data);
  irc_text_free(&recipe);
  float *next = data;
  for (int64_t first = 0; data != NULL && first < g->channels; first += g->lanes) {
    for (int64_t diagonal = g->size - DIAGONALS; diagonal >= 0; diagonal -= DIAGONALS) {
      for (int64_t i = 0; i < taps * DIAGONALS; i++, next += g->lanes) {
        for (int lane = 0; lane < irc_min(g->lanes, g->channels - first); lane++) {
          next[lane] = weight_at(g, first + lane, diagonal + (i % DIAGONALS), i / DIAGONALS);
        }
      }
    }
  }
  return buffer;
}

// False unless the guard is made of tests that either go along a row, or do not change along one.
static bool find_bounds(grouped *g, int guard) {
  if (guard == IRC_NO_NODE) {
    return true;
  }
  const irc_node *node = irc_kernel_node(g->kernel, guard);
  if (node->kind == IRC_NODE_POINTWISE && node->op == IRC_OP_AND) {
    return find_bounds(g, node->operands[0]) && find_bounds(g, node->operands[1]);
  }
  if (node->kind != IRC_NODE_IN_RANGE || irc_varies(node->value.i) ||
      irc_max(g->row_bound_count, g->column_bound_count) == MOST_BOUNDS) {
    return false;
  }
  irc_sum sum = irc_index_sum(&g->kernel->indices, node->index);
  irc_axes along = irc_axis_bit(g->column_axis) | axis_set(g->tap_axis);
  if ((node->axes & along) == 0) {
    g->row_bounds[g->row_bound_count++] = guard;
    return (node->axes & (irc_axis_bit(g->group_axis) | irc_axis_bit(g->input_axis))) == 0;
  }
  g->column_bounds[g->column_bound_count++] = guard;
  // Each tile that meets the padding has code of its own.
  int64_t padding = irc_max(-sum.low, sum.high - node->value.i);
  return (node->axes & ~along) == 0 && sum.tangled == 0 && !sum.varies &&
         padding <= (int64_t)4 * WIDEST_TILE;
}

// Whether the next group comes straight after the last output channel of this one.
static bool runs_on(const grouped *g, irc_index index) {
  irc_axes channels = irc_axis_bit(g->group_axis) | irc_axis_bit(g->output_axis);
  return !(irc_index_sum(&g->kernel->indices, index).tangled & channels) &&
         stride_of(g, index, g->group_axis) == g->size * stride_of(g, index, g->output_axis);
}

static bool result_runs_on(const grouped *g) {
  const irc_kernel *kernel = g->kernel;
  bool *needed = IRC_NEW(bool, kernel->nodes.count);
  irc_kernel_mark(kernel, kernel->result, needed);
  bool runs = runs_on(g, kernel->store);
  for (int id = 0; id < kernel->nodes.count; id++) {
    const irc_node *node = irc_kernel_node(kernel, id);
    bool has_index = node->kind == IRC_NODE_LOAD || node->kind == IRC_NODE_INDEX ||
                     node->kind == IRC_NODE_IN_RANGE;
    runs = runs && (!needed[id] || !has_index || runs_on(g, node->index));
  }
  free(needed);
  return runs;
}

static bool find_axes(grouped *g) {
  const irc_kernel *kernel = g->kernel;
  irc_axes reduced = irc_kernel_axes(kernel, true);
  g->output_axis = irc_last_axis(irc_kernel_axes(kernel, false));
  g->group_axis = g->output_axis - 1;
  g->column_axis = g->output_axis - 2;
  g->input_axis = irc_last_axis(reduced);
  if (g->column_axis < 0 || g->input_axis < 0) {
    return false;
  }
  reduced &= ~irc_axis_bit(g->input_axis);
  g->tap_axis = irc_last_axis(reduced);
  g->tap_rows = reduced & ~axis_set(g->tap_axis);
  g->taps = irc_kernel_points(kernel, axis_set(g->tap_axis));
  g->size = kernel->axes[g->output_axis].extent;
  g->channels = g->size * kernel->axes[g->group_axis].extent;
  return g->size >= DIAGONALS && g->lanes % g->size == 0 &&
         kernel->axes[g->input_axis].extent == g->size && g->taps <= WIDEST_WINDOW &&
         all_taps(g) <= MOST_TAPS;
}

static bool is_grouped(grouped *g) {
  const irc_kernel *kernel = g->kernel;
  if (g->load == IRC_NO_NODE || irc_kernel_node(kernel, g->left)->dtype != IRC_F32 ||
      irc_kernel_varying(kernel) || !irc_is_packable(kernel, g->right) || !find_axes(g)) {
    return false;
  }
  const irc_node *load = irc_kernel_node(kernel, g->load);
  irc_sum index = irc_index_sum(&kernel->indices, load->index);
  irc_axes output = irc_axis_bit(g->output_axis);
  irc_axes weights = irc_kernel_axes(kernel, true) | irc_axis_bit(g->group_axis) | output;
  // A group that fills a vector is better as a product, unless neighbours share their inputs.
  bool slides = stride_of(g, load->index, g->column_axis) == stride_of(g, load->index, g->tap_axis);
  return (g->size < g->lanes || slides) && index.tangled == 0 && !(load->axes & output) &&
         stride_of(g, load->index, g->input_axis) == 1 &&
         stride_of(g, load->index, g->group_axis) == g->size &&
         (irc_kernel_node(kernel, g->right)->axes & ~weights) == 0 && find_bounds(g, load->guard) &&
         result_runs_on(g) && has_finite_weights(g);
}

bool irc_cpu_grouped(const irc_cpu_context *c, irc_kernel *kernel) {
  grouped g = {kernel, .left = kernel->lhs, .load = irc_kernel_load_under(kernel, kernel->lhs),
               .right = kernel->rhs, .lanes = c->machine->vector_bytes / (int)sizeof(float)};
  if (!is_grouped(&g)) {
    return false;
  }
  int weights = pack_diagonals(c, kernel, &g);
  if (weights < 0) {
    return true;
  }
  int64_t spare = c->machine->vector_registers - (irc_min(g.taps, NARROW_WINDOW) * DIAGONALS) - 2;
  int64_t columns = kernel->axes[g.column_axis].extent;
  int64_t widest = irc_min(spare / DIAGONALS, WIDEST_TILE);
  int width = (int)irc_ceil_div(columns, irc_ceil_div(columns, widest));
  irc_axes outer = irc_axis_bit(g.column_axis) - 1;
  int64_t rows = irc_kernel_points(kernel, outer);
  int64_t vectors = irc_ceil_div(g.channels, g.lanes);
  double each = (0.6 * (double)(all_taps(&g) * g.size)) + irc_kernel_cost(kernel, kernel->result);
  int64_t tasks = irc_cpu_tasks(c, each * (double)(rows * columns * vectors));
  // Cutting the channels too evens out a few rows among the threads.
  int64_t threads = irc_min(tasks, c->options->threads);
  int64_t pieces = rows % threads != 0 && rows < 16 * threads ? irc_min(threads, vectors) : 1;
  tasks = irc_min(tasks, rows * pieces);

  irc_loops *b = g.b = irc_loops_for(kernel, IRC_I64);
  g.weights = irc_loop_buffer(b, weights, IRC_F32);
  irc_point point = irc_point_new(b, kernel);
  for (int axis = g.output_axis; axis < kernel->axis_count; axis++) {
    point.at[axis] = irc_loop_int(b, 0);
  }
  irc_range share = irc_even_share(b, irc_loop_id_of(b, IRC_ID_GROUP_X), tasks, rows * pieces);
  irc_reg unit = irc_loop_for(b, share.begin, share.end, 1);
  irc_point_unflatten(&point, outer, irc_loop_quotient(b, unit, pieces));
  g.vectors = irc_even_share(b, irc_loop_remainder(b, unit, pieces), pieces, vectors);
  emit_row(&g, point, width);
  irc_loop_end(b);
  irc_cpu_launch(c, kernel, b, (irc_launch_shape){{tasks}}, "groups of %d, %d columns x %d lanes",
                 (int)g.size, width, g.lanes);
  return true;
}
