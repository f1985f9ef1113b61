// Recognises a convolution that Winograd's algorithm speeds up, cuts it up, and transforms its
// weights.
#include "targets/cpu/schedule/product/winograd.h"
#include "targets/plan/pack.h"

#include <math.h>
#include <string.h>

// Whether a step along the pixels is the same as one along the taps, in the load and in its guard.
static bool slides(const irc_kernel *kernel, int left, int pixel_axis, int tap_axis) {
  bool *needed = IRC_NEW(bool, kernel->nodes.count);
  irc_kernel_mark(kernel, left, needed);
  bool same = true;
  for (int id = 0; id < kernel->nodes.count; id++) {
    irc_index index = irc_kernel_node(kernel, id)->index;
    same = same && (!needed[id] || (irc_index_sum(&kernel->indices, index).irregular == 0 &&
                                    irc_index_step(&kernel->indices, index, pixel_axis) ==
                                        irc_index_step(&kernel->indices, index, tap_axis)));
  }
  free(needed);
  return same;
}

static bool find_axes(const irc_kernel *kernel, const irc_matmul *m, irc_winograd *w) {
  irc_axes taps = m->blocks.outer;
  if (__builtin_popcountll(taps) != 2 || irc_read_stride(kernel, m->left, m->blocks.inner) != 1) {
    return false;
  }
  w->image_axes = m->row_axes;
  for (int d = 1; d >= 0; d--) {
    int tap = w->tap_axes[d] = irc_last_axis(taps);
    taps &= ~irc_axis_bit(tap);
    int pixel = irc_last_axis(w->image_axes);
    while (pixel >= 0 && !slides(kernel, m->left, pixel, tap)) {
      pixel = irc_last_axis(w->image_axes & (irc_axis_bit(pixel) - 1));
    }
    if (pixel < 0 || kernel->axes[tap].extent != IRC_WINOGRAD_TAPS) {
      return false;
    }
    w->pixel_axes[d] = pixel;
    w->image_axes &= ~irc_axis_bit(pixel);
  }
  return true;
}

static double with_weights(const irc_cpu_context *c, double cycles, double weight_bytes) {
  double threads = (double)c->options->threads;
  return irc_cpu_with_fetching(cycles, weight_bytes * threads /
                                           fmin(threads, IRC_CPU_THREADS_THAT_FILL_MEMORY));
}

// Returns the estimated cycles.
static double set_size(const irc_cpu_context *c, const irc_kernel *kernel, irc_winograd *w,
                       int size) {
  w->size = size;
  w->side = size + 2;
  w->points = w->side * w->side;
  w->patches = irc_kernel_points(kernel, w->image_axes);
  for (int d = 0; d < 2; d++) {
    w->across[d] = irc_ceil_div(kernel->axes[w->pixel_axes[d]].extent, size);
    w->patches *= w->across[d];
  }
  int64_t vectors = irc_ceil_div(w->columns, w->lanes);
  w->vectors = (int)irc_min(vectors, c->machine->vector_registers / 8);
  while (vectors % w->vectors != 0 && w->vectors > 2) {
    w->vectors--;
  }
  w->tiling = irc_tile_rows(w->patches, irc_tile_most_rows(c->machine, w->vectors));
  double panels = (double)irc_ceil_div(vectors, w->vectors);
  double products = panels * irc_tiling_cycles(&w->tiling, w->vectors) * (double)(w->depth + 4);
  int64_t transformed = vectors + (w->depth / w->lanes);
  double transforms = 4.0 * (double)w->patches * (double)transformed;
  return with_weights(c, w->points * (products + transforms),
                      4.0 * w->points * (double)w->depth * (double)w->columns);
}

// Threads that share a panel each read all of it, for only some of the patches. A single panel
// stays whole, as its tasks need no launch to transform their inputs.
static void narrow_panels(const irc_cpu_context *c, irc_winograd *w, int64_t threads) {
  int64_t vectors = irc_ceil_div(w->columns, w->lanes);
  while (w->vectors % 2 == 0 && vectors > w->vectors && vectors < threads * w->vectors &&
         w->patches * irc_ceil_div(vectors, w->vectors) < threads * IRC_CPU_WINOGRAD_PATCHES) {
    w->vectors /= 2;
    w->tiling = irc_tile_rows(w->patches, irc_tile_most_rows(c->machine, w->vectors));
  }
}

static void choose_tasks(const irc_cpu_context *c, irc_winograd *w, double cycles) {
  int64_t threads = irc_cpu_threads(c, cycles);
  narrow_panels(c, w, threads);
  int64_t width = (int64_t)w->vectors * w->lanes;
  int64_t panels = irc_ceil_div(w->columns, width);
  int64_t patch_bytes = w->points * (w->depth + w->columns) * 4;
  int64_t patches = irc_max(c->machine->l2_bytes / 2 / patch_bytes, IRC_CPU_WINOGRAD_PATCHES);
  if (w->patches >= threads * IRC_CPU_WINOGRAD_PATCHES * 3 / 4) {
    w->chunks = irc_round_up(irc_max(w->patches / patches, 1), threads);
    w->group_panels = panels;
  } else {
    w->chunks = irc_ceil_div(threads, panels);
    w->group_panels = irc_max(1, irc_min(panels / (threads * 2), 64 / width));
    while (panels % w->group_panels != 0) {
      w->group_panels--;
    }
  }
  w->tiling = irc_tiling_in_parts(&w->tiling, irc_min(w->chunks, threads));
  w->chunks = irc_min(w->chunks, w->tiling.count);
  w->groups = panels / w->group_panels;
}

// Chunks keep the size that they have at the bounds, and their number follows the run.
static void follow_run(const irc_cpu_context *c, const irc_kernel *kernel, irc_winograd *w) {
  irc_sizes *s = kernel->indices.sizes;
  w->chunk_tiles = irc_ceil_div(w->tiling.count, w->chunks);
  w->patches = irc_kernel_size(kernel, w->image_axes);
  for (int d = 0; d < 2; d++) {
    w->across[d] = irc_size_ceil_div(s, irc_axis_size(kernel, w->pixel_axes[d]), w->size);
    w->patches = irc_size_mul(s, w->patches, w->across[d]);
  }
  if (irc_varies(w->patches)) {
    int64_t rows = irc_min(w->tiling.rows, IRC_CPU_MOST_POINTER_ROWS);
    int64_t sharers = irc_min(w->chunks, c->options->threads);
    w->chunk_tiles = irc_ceil_div(w->chunk_tiles * w->tiling.rows, rows);
    w->tiling = irc_tile_varying_rows(s, w->patches, rows, sharers);
    w->chunks =
        irc_size_round_up(s, irc_size_ceil_div(s, w->tiling.count, w->chunk_tiles), sharers);
    w->chunks = irc_size_min(s, w->chunks, w->tiling.count);
  }
}

// The weights, where they lie and where they go.
typedef struct {
  int64_t start, taps[2], depth, column; // offset and strides
  int64_t size, width, group_panels, depth_count, column_count;
} filter_recipe;

// Writes the points of the filter that starts at `offset`, `apart` elements apart.
static void transform_filter(const irc_kernel *kernel, int right, const filter_recipe *r,
                             const irc_winograd_filter *matrix, int64_t offset, float *points,
                             int64_t apart) {
  int side = (int)r->size + 2;
  double rows[IRC_WINOGRAD_TAPS][IRC_WINOGRAD_MOST_POINTS] = {0};
  for (int i = 0; i < IRC_WINOGRAD_TAPS; i++) {
    for (int j = 0; j < IRC_WINOGRAD_TAPS; j++) {
      double tap =
          irc_packable_value(kernel, right, offset + (i * r->taps[0]) + (j * r->taps[1])).f;
      for (int point = 0; point < IRC_WINOGRAD_MOST_POINTS; point++) {
        rows[i][point] += tap * matrix->factors[j][point];
      }
    }
  }
  for (int i = 0; i < side; i++) {
    for (int j = 0; j < side; j++, points += apart) {
      *points =
          (float)((matrix->factors[0][i] * rows[0][j]) + (matrix->factors[1][i] * rows[1][j]) +
                  (matrix->factors[2][i] * rows[2][j]));
    }
  }
}

static void transform_panel(const irc_kernel *kernel, int right, const filter_recipe *r,
                            int64_t panel, float *data) {
  enum { WIDEST = IRC_CPU_MOST_TILE_VECTORS * 16 };
  irc_winograd_filter matrix = irc_winograd_filter_matrix((int)r->size);
  int64_t points = (r->size + 2) * (r->size + 2);
  int64_t block = r->depth_count * r->width;
  int64_t columns = irc_min(r->width, r->column_count - (panel * r->width));
  data +=
      ((panel / r->group_panels * points * r->group_panels) + (panel % r->group_panels)) * block;
  for (int64_t k = 0; k < r->depth_count; k++) {
    float lines[IRC_WINOGRAD_MOST_POINTS * IRC_WINOGRAD_MOST_POINTS][WIDEST];
    for (int64_t i = 0; i < columns; i++) {
      int64_t offset = r->start + (k * r->depth) + (((panel * r->width) + i) * r->column);
      transform_filter(kernel, right, r, &matrix, offset, &lines[0][0] + i, WIDEST);
    }
    for (int64_t point = 0; point < points; point++) {
      memcpy(data + (point * r->group_panels * block) + (k * r->width), lines[point],
             (size_t)columns * sizeof(float));
    }
  }
}

static int transform_weights(const irc_cpu_context *c, irc_kernel *kernel, int right,
                             const irc_winograd *w) {
  const irc_node *load = irc_kernel_node(kernel, irc_kernel_load_under(kernel, right));
  filter_recipe r = {irc_index_sum(&kernel->indices, load->index).constant,
                     {irc_read_stride(kernel, right, w->tap_axes[0]),
                      irc_read_stride(kernel, right, w->tap_axes[1])},
                     irc_read_stride(kernel, right, w->depth_axis),
                     irc_read_stride(kernel, right, w->column_axis),
                     w->size,
                     (int64_t)w->vectors * w->lanes,
                     w->group_panels,
                     w->depth,
                     w->columns};
  irc_text recipe = {0};
  irc_text_append(&recipe, &r, sizeof r);
  irc_describe_casts(kernel, right, &recipe);
  int64_t panels = w->groups * w->group_panels;
  void *data = NULL;
  int buffer =
      irc_plan_derived(c->plan, kernel, load->buffer, (irc_bytes){recipe.data, recipe.size},
                       IRC_F32, panels * w->points * w->depth * r.width, &data);
  irc_text_free(&recipe);
  for (int64_t panel = 0; panel < panels && data; panel++) {
    transform_panel(kernel, right, &r, panel, data);
  }
  return buffer;
}

bool irc_plan_winograd(const irc_cpu_context *c, irc_kernel *kernel, const irc_matmul *m,
                       irc_winograd *w) {
  *w = (irc_winograd){m->left,
                      .depth_axis = m->blocks.inner,
                      .column_axis = m->column_axis,
                      .depth = m->blocks.columns,
                      .columns = m->columns,
                      .lanes = m->lanes};
  if (c->options->no_winograd || m->dtype != IRC_F32 || !m->constant_right || m->batch_axes ||
      irc_min(w->depth, w->columns) < IRC_CPU_WINOGRAD_CHANNELS || w->depth > IRC_CPU_SUM_BLOCK ||
      !find_axes(kernel, m, w)) {
    return false;
  }
  double small = set_size(c, kernel, w, 2);
  double cycles = set_size(c, kernel, w, 4);
  if (small < cycles) {
    cycles = set_size(c, kernel, w, 2);
  }
  // Without a clear gain, the direct sum's smaller weights and rounding error decide.
  if (cycles > 0.85 * with_weights(c, m->cycles, 4.0 * (double)m->depth * (double)m->columns)) {
    return false;
  }
  choose_tasks(c, w, cycles);
  follow_run(c, kernel, w);
  w->weights = transform_weights(c, kernel, m->right, w);
  return true;
}
