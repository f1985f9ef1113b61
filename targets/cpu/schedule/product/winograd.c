// The code of a Winograd convolution: transform the input patches, multiply, transform back.
#include "targets/cpu/schedule/product/winograd.h"

enum { MOST_POINTS = IRC_WINOGRAD_MOST_POINTS, PREFETCH_ELEMENTS = 2048 };

typedef struct {
  irc_winograd w;
  irc_kernel *kernel;
  irc_loops *b;
  int64_t width; // of a panel

  // The inputs are [point][patch][depth], and the products [patch][point][column]. An extra cache
  // line in each outer stride keeps their many streams in different cache sets.
  irc_reg inputs, products;
  int64_t input_row, input_point, product_row, product_patch;
  irc_reg first_input, first_product; // the patches that they start at

  // Where the code being written stands.
  irc_range tiles;
  irc_reg group, point, panel;
} writer;

// The first pixel of a patch, and its first tap.
static irc_point at_patch(const writer *t, irc_reg patch) {
  irc_loops *b = t->b;
  irc_point point = irc_point_new(b, t->kernel);
  for (int d = 1; d >= 0; d--) {
    irc_reg place = irc_loop_remainder(b, patch, t->w.across[d]);
    point.at[t->w.pixel_axes[d]] = irc_loop_times(b, place, t->w.size);
    point.at[t->w.tap_axes[d]] = irc_loop_int(b, 0);
    patch = irc_loop_quotient(b, patch, t->w.across[d]);
  }
  irc_point_unflatten(&point, t->w.image_axes, patch);
  point.at[t->w.depth_axis] = irc_loop_int(b, 0);
  return point;
}

static int64_t pixels(const writer *t, int d) {
  return irc_axis_size(t->kernel, t->w.pixel_axes[d]);
}

// The results along a side that even the last patch has.
static int64_t sure_pixels(const writer *t, int d) {
  return irc_varies(pixels(t, d)) ? 1 : pixels(t, d) - ((t->w.across[d] - 1) * t->w.size);
}

// A patch that overhangs the image repeats the last input, which only unwanted results read.
static irc_point step_input(const writer *t, irc_point point, int d, int steps) {
  irc_reg *at = &point.at[t->w.pixel_axes[d]];
  int64_t last = irc_size_add(t->b->sizes, pixels(t, d), IRC_WINOGRAD_TAPS - 2);
  *at = irc_loop_plus(t->b, *at, steps);
  if (steps > sure_pixels(t, d) + IRC_WINOGRAD_TAPS - 2) {
    *at = irc_loop_binary_int(t->b, IRC_LOOP_MIN, *at, last);
  }
  return point;
}

static void transform_inputs(const writer *t, irc_range patches, irc_reg zeros) {
  irc_loops *b = t->b;
  const irc_winograd *w = &t->w;
  irc_reg patch = irc_loop_for(b, patches.begin, patches.end, 1);
  irc_point origin = at_patch(t, patch);
  irc_strip strips[MOST_POINTS][MOST_POINTS] = {0};
  for (int i = 0; i < w->side; i++) {
    for (int j = 0; j < w->side; j++) {
      irc_point pixel = step_input(t, step_input(t, origin, 0, i), 1, j);
      strips[i][j] = irc_load_strip(&pixel, w->left, w->depth_axis, zeros);
    }
  }
  irc_reg row = irc_loop_times(b, irc_loop_scaled(b, patch, t->first_input, -1), t->input_row);
  irc_reg to = irc_loop_advance(b, t->inputs, row);
  irc_reg k = irc_loop_for(b, irc_loop_int(b, 0), irc_loop_int(b, w->depth), w->lanes);
  irc_reg mask = irc_point_along(origin, w->depth_axis, k, w->lanes).mask;
  irc_reg rows[MOST_POINTS][MOST_POINTS] = {0};
  for (int i = 0; i < w->side; i++) {
    for (int j = 0; j < w->side; j++) {
      irc_reg offset = irc_loop_add(b, strips[i][j].offset, k);
      rows[i][j] = irc_loop_load(b, strips[i][j].memory, offset, w->lanes, mask);
    }
    irc_winograd_input(b, w->size, rows[i]);
  }
  for (int j = 0; j < w->side; j++) {
    irc_reg column[MOST_POINTS] = {0};
    for (int i = 0; i < w->side; i++) {
      column[i] = rows[i][j];
    }
    irc_winograd_input(b, w->size, column);
    for (int i = 0; i < w->side; i++) {
      irc_reg offset = irc_loop_plus(b, k, ((i * w->side) + j) * t->input_point);
      irc_loop_store(b, to, offset, column[i], IRC_NO_REG);
    }
  }
  irc_loop_end(b);
  irc_loop_end(b);
}

static void multiply_tile(const void *context, irc_reg number, int rows) {
  const writer *t = context;
  const irc_winograd *w = &t->w;
  irc_loops *b = t->b;
  irc_reg patch = irc_first_row(b, &w->tiling, number);
  irc_reg block = irc_loop_scaled(b, t->panel, irc_loop_scaled(b, t->point, t->group, w->points),
                                  w->group_panels);
  irc_tile_operands operands = {.right = {irc_loop_buffer(b, w->weights, IRC_F32),
                                          irc_loop_times(b, block, w->depth * t->width), t->width},
                                .depth = {irc_loop_int(b, 0), irc_loop_int(b, w->depth)}};
  irc_reg row = irc_loop_times(b, irc_loop_scaled(b, patch, t->first_input, -1), t->input_row);
  irc_reg left = irc_loop_advance(b, t->inputs, irc_loop_scaled(b, row, t->point, t->input_point));
  for (int r = 0; r < rows; r++) {
    operands.left[r] = (irc_strip){left, irc_loop_int(b, r * t->input_row), 1};
  }
  irc_reg ahead =
      irc_loop_plus(b, operands.right.offset, irc_max(w->depth * t->width, PREFETCH_ELEMENTS));
  irc_tile_share_prefetch(b, &operands, ahead, w->depth,
                          irc_loop_scaled(b, number, t->tiles.begin, -1),
                          irc_size_div(b->sizes, w->tiling.count, w->chunks));
  irc_tile tile = irc_tile_begin(b, IRC_F32, rows, w->vectors, w->lanes);
  irc_tile_accumulate(&tile, &operands);
  irc_reg to = irc_loop_scaled(b, irc_loop_times(b, t->panel, t->width), t->point, t->product_row);
  to = irc_loop_scaled(b, to, irc_loop_scaled(b, patch, t->first_product, -1), t->product_patch);
  irc_tile_store(&tile, (irc_strip){t->products, to, t->product_patch});
}

// Transforms a line of a patch's points, `apart` points apart.
static void transform_line(const writer *t, irc_reg products, irc_reg offset, int apart,
                           irc_reg *values) {
  for (int i = 0; i < t->w.side; i++) {
    irc_reg at = irc_loop_plus(t->b, offset, t->product_row * apart * i);
    values[i] = irc_loop_load(t->b, products, at, t->w.lanes, IRC_NO_REG);
  }
  irc_winograd_output(t->b, t->w.size, values);
}

static void finish_row(const writer *t, irc_point point, irc_reg products, irc_reg offset) {
  irc_loops *b = t->b;
  const irc_winograd *w = &t->w;
  irc_reg values[MOST_POINTS] = {0};
  transform_line(t, products, offset, 1, values);
  irc_reg first = point.at[w->pixel_axes[1]];
  int tests = 0;
  for (int j = 0; j < w->size; j++) {
    irc_reg x = point.at[w->pixel_axes[1]] = irc_loop_plus(b, first, j);
    if (j == sure_pixels(t, 1) || (j > 0 && irc_varies(pixels(t, 1)))) {
      tests++;
      irc_loop_if(b, irc_loop_below(b, x, pixels(t, 1)));
    }
    irc_body_finish(&point, &(irc_known){t->kernel->stages.items[0].accumulator, values[j]}, 1);
  }
  for (; tests > 0; tests--) {
    irc_loop_end(b);
  }
}

static void transform_products(const writer *t, irc_range patches) {
  irc_loops *b = t->b;
  const irc_winograd *w = &t->w;
  irc_reg zero = irc_loop_int(b, 0);
  irc_reg patch = irc_loop_for(b, patches.begin, patches.end, 1);
  irc_reg place = irc_loop_scaled(b, patch, t->first_product, -1);
  irc_reg products = irc_loop_advance(b, t->products, irc_loop_times(b, place, t->product_patch));
  irc_reg values[MOST_POINTS] = {0};
  irc_reg offset = irc_loop_for(b, zero, irc_loop_int(b, w->side * t->product_row), w->lanes);
  transform_line(t, products, offset, w->side, values);
  for (int i = 0; i < w->size; i++) {
    irc_reg at = irc_loop_plus(b, offset, t->product_row * w->side * i);
    irc_loop_store(b, products, at, values[i], IRC_NO_REG);
  }
  irc_loop_end(b);

  irc_point point = at_patch(t, patch);
  irc_reg top = point.at[w->pixel_axes[0]];
  irc_reg bottom =
      irc_loop_binary_int(b, IRC_LOOP_MIN, irc_loop_plus(b, top, w->size), pixels(t, 0));
  irc_reg y = point.at[w->pixel_axes[0]] = irc_loop_for(b, top, bottom, 1);
  irc_reg row = irc_loop_times(b, irc_loop_scaled(b, y, top, -1), w->side * t->product_row);
  irc_reg first = irc_loop_times(b, t->group, t->product_row);
  irc_reg end =
      irc_loop_binary_int(b, IRC_LOOP_MIN, irc_loop_plus(b, first, t->product_row), w->columns);
  irc_reg column = irc_loop_for(b, first, end, w->lanes);
  finish_row(t, irc_point_along(point, w->column_axis, column, w->lanes), products,
             irc_loop_add(b, row, irc_loop_scaled(b, column, first, -1)));
  irc_loop_end(b);
  irc_loop_end(b);
  irc_loop_end(b);
}

static int64_t odd_lines(int64_t elements) {
  int64_t line = IRC_ALIGNMENT / 4;
  return (irc_ceil_div(elements, line) | 1) * line;
}

// Returns the buffer of the transformed inputs.
static int launch_inputs(const irc_cpu_context *c, writer *t) {
  const irc_winograd *w = &t->w;
  irc_loops *b = t->b = irc_loops_for(t->kernel, IRC_I64);
  t->input_point = odd_lines(irc_size_bound(w->patches) * t->input_row);
  int buffer = irc_plan_temporary(c->plan, t->kernel, IRC_F32, w->points * t->input_point);
  t->inputs = irc_loop_buffer(b, buffer, IRC_F32);
  t->first_input = irc_loop_int(b, 0);
  double vectors = (double)w->points * (double)t->input_point / w->lanes;
  int64_t tasks =
      irc_size_min(b->sizes, w->patches,
                   irc_cpu_run_tasks(c, t->kernel, irc_kernel_axes(t->kernel, false), 4 * vectors));
  transform_inputs(t, irc_even_share(b, irc_loop_id_of(b, IRC_ID_GROUP_X), tasks, w->patches),
                   irc_padding_zeros(c, t->kernel, b, w->left, w->depth_axis));
  irc_cpu_launch(c, t->kernel, b, (irc_launch_shape){{tasks}, .step = "transform"},
                 "Winograd %dx%d inputs", w->size, w->size);
  return buffer;
}

static void emit_task(const irc_cpu_context *c, writer *t, int inputs) {
  const irc_winograd *w = &t->w;
  irc_loops *b = t->b = irc_loops_for(t->kernel, IRC_I64);
  irc_reg task = irc_loop_id_of(b, IRC_ID_GROUP_X);
  t->group = w->groups == 1 ? irc_loop_int(b, 0) : irc_loop_quotient(b, task, w->chunks);
  t->tiles = irc_even_share(b, irc_loop_remainder(b, task, w->chunks), w->chunks, w->tiling.count);
  irc_range patches = {irc_first_row(b, &w->tiling, t->tiles.begin),
                       irc_first_row(b, &w->tiling, t->tiles.end)};
  int64_t most_patches = w->chunk_tiles * w->tiling.rows;
  t->products = irc_loop_array(b, IRC_LOOP_SCRATCH, IRC_F32, most_patches * t->product_patch);
  t->first_product = patches.begin;
  if (inputs < 0) {
    t->input_point = odd_lines(most_patches * t->input_row);
    t->inputs = irc_loop_array(b, IRC_LOOP_SCRATCH, IRC_F32, w->points * t->input_point);
    t->first_input = patches.begin;
    transform_inputs(t, patches, irc_padding_zeros(c, t->kernel, b, w->left, w->depth_axis));
  } else {
    t->inputs = irc_loop_buffer(b, inputs, IRC_F32);
    t->first_input = irc_loop_int(b, 0);
  }
  t->point = irc_loop_count(b, w->points);
  t->panel = irc_loop_count(b, w->group_panels);
  irc_each_tile(b, &w->tiling, t->tiles, multiply_tile, t);
  irc_loop_end(b);
  irc_loop_end(b);
  transform_products(t, patches);
}

bool irc_cpu_winograd(const irc_cpu_context *c, irc_kernel *kernel, const irc_matmul *m) {
  writer t = {.kernel = kernel};
  const irc_winograd *w = &t.w;
  if (!irc_plan_winograd(c, kernel, m, &t.w)) {
    return false;
  }
  if (w->weights < 0) {
    return true;
  }
  t.width = (int64_t)w->vectors * w->lanes;
  t.input_row = irc_round_up(w->depth, w->lanes);
  t.product_row = w->group_panels * t.width;
  t.product_patch = odd_lines(w->points * t.product_row);
  emit_task(c, &t, w->groups == 1 ? -1 : launch_inputs(c, &t));
  double flops =
      2.0 * w->points * (double)irc_size_bound(w->patches) * (double)w->depth * (double)w->columns;
  irc_cpu_launch(
      c, kernel, t.b,
      (irc_launch_shape){{irc_size_mul(t.b->sizes, w->groups, w->chunks)}, .issued_flops = flops},
      "Winograd %dx%d, %dx%d tiles", w->size, w->size, w->tiling.rows, (int)t.width);
  return true;
}
