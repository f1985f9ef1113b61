// Packing quantised constants, straight from the expressions that decode them.
#include "targets/plan/compact.h"

#include "runtime/base/host.h"
#include "runtime/base/parallel.h"
#include "targets/plan/evaluate.h"

#include <string.h>

enum { ELEMENTS_PER_JOB = 1 << 20 };

// The places of a lookup in a short table, or IRC_NO_NODE.
static int find_table(const irc_kernel *kernel, irc_compact *weights) {
  const irc_node *load = irc_kernel_node(kernel, weights->factor.codes);
  irc_sum sum = irc_index_sum(&kernel->indices, load->index);
  if (!irc_is_table_lookup(kernel, weights->factor.codes)) {
    return IRC_NO_NODE;
  }
  const irc_atom *atom = &kernel->indices.atoms.items[sum.terms[0].atom];
  int places = irc_kernel_node(kernel, atom->operand)->operands[0];
  const irc_node *cast = irc_kernel_node(kernel, places);
  if (cast->kind == IRC_NODE_POINTWISE && cast->op == IRC_OP_CAST && cast->dtype != IRC_U8) {
    places = cast->operands[0];
  }
  if (atom->amount > IRC_TABLE_ENTRIES || irc_kernel_node(kernel, places)->dtype != IRC_U8 ||
      irc_node_bounds(kernel, places).high >= atom->amount) {
    return IRC_NO_NODE;
  }
  const void *table = kernel->buffers.items[load->buffer].data;
  for (int i = 0; i < IRC_TABLE_ENTRIES; i++) {
    weights->table[i] =
        (int)irc_scalar_load(load->dtype, table, sum.constant + irc_min(i, atom->amount - 1)).i;
  }
  return places;
}

// Cuts the expression where it is narrowest: above that it is cheap arithmetic in the sum's type.
static bool find_planes(const irc_kernel *kernel, int node, irc_compact *weights, int depth) {
  irc_axes axes = irc_node_axes(kernel, node);
  if (!(axes & irc_kernel_axes(kernel, true)) || !(axes & irc_kernel_axes(kernel, false))) {
    return true;
  }
  const irc_node *n = irc_kernel_node(kernel, node);
  if (n->kind == IRC_NODE_POINTWISE && irc_dtype_size(n->dtype) > 2 && depth > 0) {
    bool found = true;
    for (int i = 0; i < IRC_COUNT(n->operands); i++) {
      found = found && find_planes(kernel, n->operands[i], weights, depth - 1);
    }
    return found;
  }
  for (int i = 0; i < weights->plane_count; i++) {
    if (weights->planes[i].node == node) {
      return true;
    }
  }
  if (weights->plane_count == IRC_MOST_PLANES) {
    return false;
  }
  weights->planes[weights->plane_count++].node = node;
  return true;
}

static double source_bits(const irc_kernel *kernel, int node) {
  bool *needed = IRC_NEW(bool, kernel->nodes.count);
  irc_kernel_mark(kernel, node, needed);
  double bits = 0;
  for (int id = 0; id < kernel->nodes.count; id++) {
    const irc_node *n = irc_kernel_node(kernel, id);
    if (needed[id] && n->kind == IRC_NODE_LOAD) {
      bits += 8.0 * irc_dtype_size(n->dtype) * (double)kernel->buffers.items[n->buffer].count;
    }
  }
  free(needed);
  return bits;
}

bool irc_compact_describe(const irc_kernel *kernel, int node, irc_compact *weights) {
  enum { DEEPEST_ARITHMETIC = 6 };
  *weights = (irc_compact){0};
  irc_factor *factor = &weights->factor;
  if (!irc_factor_of(kernel, node, factor) || factor->inside != IRC_NO_NODE ||
      !irc_node_is_constant(kernel, node)) {
    return false;
  }
  weights->field = find_table(kernel, weights);
  weights->has_table = weights->field != IRC_NO_NODE;
  weights->field = weights->has_table ? weights->field : factor->codes;
  weights->bias = factor->bounds.low;
  int64_t largest =
      weights->has_table ? IRC_TABLE_ENTRIES - 1 : factor->bounds.high - weights->bias;
  weights->bits = 64 - __builtin_clzll((uint64_t)largest | 1);
  weights->unit = 32 / (weights->bits & -weights->bits);
  irc_axes all = irc_node_axes(kernel, node) | irc_kernel_axes(kernel, true);
  return (double)irc_kernel_points(kernel, all) * weights->bits <=
             source_bits(kernel, weights->field) &&
         find_planes(kernel, factor->scale, weights, DEEPEST_ARITHMETIC) &&
         find_planes(kernel, factor->zero, weights, DEEPEST_ARITHMETIC) &&
         find_planes(kernel, factor->offset, weights, DEEPEST_ARITHMETIC);
}

int64_t irc_factor_block(const irc_kernel *kernel, const irc_factor *factor, int axis) {
  int64_t block = irc_common_divisor(irc_node_block(kernel, factor->scale, axis),
                                     irc_node_block(kernel, factor->zero, axis));
  return irc_common_divisor(block, irc_node_block(kernel, factor->offset, axis));
}

// One buffer to fill, by jobs of whole panels.
typedef struct packer {
  const irc_kernel *kernel;
  const irc_compact *weights;
  int node;
  int64_t step;     // along the inner depth, between the elements of a row
  int64_t row_size; // of the buffer's elements, for one column
  // Writes one row, to every `width`th element from `place` on. `column` counts across the batches.
  void (*write)(const struct packer *p, const void *row, int64_t place, int64_t column);
  void *data;
  int64_t panels, panels_per_job;
} packer;

static void set_coordinates(const irc_kernel *kernel, irc_axes axes, int64_t position,
                            int64_t *at) {
  for (; axes; axes &= ~irc_axis_bit(irc_last_axis(axes))) {
    int axis = irc_last_axis(axes);
    at[axis] = position % kernel->axes[axis].extent;
    position /= kernel->axes[axis].extent;
  }
}

static bool pack_panels(void *context, int job, irc_diag *diag) {
  (void)diag;
  const packer *p = context;
  const irc_kernel *kernel = p->kernel;
  const irc_packing *packing = &p->weights->packing;
  int64_t columns = kernel->axes[packing->column].extent;
  int64_t across = irc_ceil_div(columns, packing->width);
  int64_t taps = irc_kernel_points(kernel, packing->outer_depth);
  irc_row_evaluator *e = irc_row_evaluator_new(kernel, (int)packing->inner_depth, p->step);
  int64_t at[IRC_MAX_AXES] = {0};
  int64_t end = irc_min((job + 1) * p->panels_per_job, p->panels);
  for (int64_t panel = job * p->panels_per_job; panel < end; panel++) {
    set_coordinates(kernel, packing->batch, panel / across, at);
    int64_t first = panel % across * packing->width;
    for (int64_t lane = 0; lane < irc_min(packing->width, columns - first); lane++) {
      at[packing->column] = first + lane;
      for (int64_t tap = 0; tap < taps; tap++) {
        set_coordinates(kernel, packing->outer_depth, tap, at);
        p->write(p, irc_evaluate_row(e, p->node, at),
                 (((panel * taps) + tap) * p->row_size * packing->width) + lane,
                 (panel / across * columns) + first + lane);
      }
    }
  }
  irc_row_evaluator_free(e);
  return true;
}

static int64_t inner_extent(const packer *p) {
  return p->kernel->axes[p->weights->packing.inner_depth].extent;
}

// Four neighbouring codes, less the bias, with no borrow from one byte to the next.
static inline uint32_t stored_bytes(const uint8_t *codes, int64_t left, uint32_t biases,
                                    bool swap_middle) {
  const uint32_t tops = 0x80808080;
  uint32_t bytes = biases;
  if (left >= 4) {
    memcpy(&bytes, codes, 4);
  } else if (left > 0) {
    memcpy(&bytes, codes, (size_t)left);
  }
  bytes = ((bytes | tops) - (biases & ~tops)) ^ ((bytes ^ ~biases) & tops);
  return swap_middle ? (bytes & 0xff0000ff) | (bytes >> 8 & 0xff00) | ((bytes & 0xff00) << 8)
                     : bytes;
}

static void write_codes(const packer *p, const void *row, int64_t place, int64_t column) {
  (void)column;
  const irc_compact w = *p->weights;
  const uint32_t ones = 0x01010101;
  uint32_t biases = w.has_table ? 0 : (uint8_t)w.bias * ones;
  int64_t length = inner_extent(p);
  int64_t unit_stride = irc_unit_words(&w) * w.packing.width;
  uint32_t *first_word = (uint32_t *)p->data + place;
  for (int size = 8, below = 0; size > 0; below += w.bits & size, size /= 2) {
    uint32_t mask = ((1U << size) - 1) * ones;
    for (int word = 0; (w.bits & size) && word < w.unit * size / 32; word++) {
      uint32_t *to = first_word;
      for (int64_t k = (int64_t)word * 32 / size; k < length; k += w.unit, to += unit_stride) {
        uint32_t fields = 0;
        for (int64_t shift = 0, at = k; shift < 8; shift += size, at += 4) {
          const uint8_t *codes = (const uint8_t *)row + irc_min(at, length);
          fields |= (stored_bytes(codes, length - at, biases, w.swap_middle) >> below & mask)
                    << shift;
        }
        *to = fields;
      }
      first_word += w.packing.width;
    }
  }
}

static void write_sums(const packer *p, const void *row, int64_t place, int64_t column) {
  (void)place;
  bool is_signed = irc_kernel_node(p->kernel, p->node)->dtype == IRC_I8;
  const uint8_t *codes = row;
  int64_t length = inner_extent(p);
  uint8_t flip = is_signed ? 0x80 : 0;
  uint32_t sum = (uint32_t)(-length * (p->weights->bias + flip));
  for (int64_t k = 0; k < length; k++) {
    sum += (uint8_t)(codes[k] ^ flip);
  }
  ((uint32_t *)p->data)[column] += sum;
}

static void write_plane(const packer *p, const void *row, int64_t place, int64_t column) {
  (void)column;
  int64_t size = irc_dtype_size(irc_kernel_node(p->kernel, p->node)->dtype);
  int64_t width = p->weights->packing.width;
  for (int64_t i = 0; i < p->row_size; i++) {
    char *to = (char *)p->data + ((place + (i * width)) * size);
    if (size == 2) {
      memcpy(to, (const char *)row + (i * 2), 2);
    } else {
      memcpy(to, (const char *)row + (i * size), (size_t)size);
    }
  }
}

// Returns the buffer, or -1. A `count` of 0 stands for a row for each column and outer depth.
static int pack_buffer(irc_plan *plan, irc_kernel *kernel, packer p, const char *kind,
                       irc_dtype dtype, int64_t count) {
  const irc_compact *w = p.weights;
  const irc_packing *packing = &w->packing;
  int64_t taps = irc_kernel_points(kernel, packing->outer_depth);
  p.panels = irc_kernel_points(kernel, packing->batch) *
             irc_ceil_div(kernel->axes[packing->column].extent, packing->width);
  irc_text recipe = {0};
  irc_text_format(&recipe, "%s %d %d %d", kind, w->bits, (int)w->bias, w->swap_middle);
  irc_describe_packing(kernel, p.node, packing, &recipe);
  int buffer =
      irc_plan_derived(plan, kernel, -1, (irc_bytes){recipe.data, recipe.size}, dtype,
                       count ? count : p.panels * taps * p.row_size * packing->width, &p.data);
  irc_text_free(&recipe);
  if (p.data != NULL) {
    int64_t panel_size = taps * irc_ceil_div(inner_extent(&p), p.step) * packing->width;
    p.panels_per_job = irc_ceil_div(ELEMENTS_PER_JOB, panel_size);
    irc_parallel_for((int)irc_ceil_div(p.panels, p.panels_per_job), irc_default_threads(),
                     pack_panels, &p, irc_plan_diag(plan));
  }
  return buffer;
}

bool irc_compact_pack(irc_plan *plan, irc_kernel *kernel, irc_compact *weights) {
  const irc_packing *packing = &weights->packing;
  int64_t length = kernel->axes[packing->inner_depth].extent;
  int64_t words = irc_ceil_div(length, weights->unit) * irc_unit_words(weights);
  weights->codes =
      pack_buffer(plan, kernel, (packer){kernel, weights, weights->field, 1, words, write_codes},
                  "codes", IRC_I32, 0);
  if (weights->wants_sums) {
    int64_t count = irc_kernel_points(kernel, packing->batch | irc_axis_bit((int)packing->column));
    weights->sums = pack_buffer(plan, kernel,
                                (packer){kernel, weights, weights->factor.codes, 1, 0, write_sums},
                                "sums", IRC_I32, count);
  }
  for (int i = 0; i < weights->plane_count; i++) {
    irc_plane *plane = &weights->planes[i];
    plane->block = irc_node_block(kernel, plane->node, (int)packing->inner_depth);
    plane->block = plane->block ? plane->block : length;
    packer p = {kernel,     weights, plane->node, plane->block, irc_ceil_div(length, plane->block),
                write_plane};
    plane->buffer =
        pack_buffer(plan, kernel, p, "plane", irc_kernel_node(kernel, p.node)->dtype, 0);
  }
  return !irc_failed(irc_plan_diag(plan));
}
