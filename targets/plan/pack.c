// Rearranging constant operands at compile time.
#include "targets/plan/pack.h"

#include <string.h>

bool irc_is_packable(const irc_kernel *kernel, int node) {
  int id = irc_kernel_load_under(kernel, node);
  if (id == IRC_NO_NODE) {
    return false;
  }
  const irc_node *load = irc_kernel_node(kernel, id);
  return kernel->buffers.items[load->buffer].data != NULL && load->guard == IRC_NO_NODE &&
         irc_index_sum(&kernel->indices, load->index).tangled == 0;
}

irc_scalar irc_packable_value(const irc_kernel *kernel, int node, int64_t offset) {
  const irc_node *n = irc_kernel_node(kernel, node);
  if (n->kind == IRC_NODE_LOAD) {
    return irc_scalar_load(n->dtype, kernel->buffers.items[n->buffer].data, offset);
  }
  irc_dtype from = irc_kernel_node(kernel, n->operands[0])->dtype;
  return irc_scalar_cast(irc_packable_value(kernel, n->operands[0], offset), from, n->dtype);
}

typedef struct {
  const irc_kernel *kernel;
  int node;
  const irc_node *load;
  const irc_packing *packing;
  int64_t *depth_offsets;
  int64_t depth, column_stride;
} packer;

static int64_t offset_among(const packer *p, irc_axes axes, int64_t position) {
  int64_t offset = 0;
  for (int axis = irc_last_axis(axes); axis >= 0; axis--) {
    if (axes & irc_axis_bit(axis)) {
      int64_t extent = p->kernel->axes[axis].extent;
      offset += position % extent * irc_index_stride(&p->kernel->indices, p->load->index, axis);
      position /= extent;
    }
  }
  return offset;
}

// Going a few depths at a time reads whole cache lines, whichever way the source runs.
static void pack_panel(const packer *p, int64_t start, int64_t columns, char *panel) {
  enum { DEPTHS_AT_ONCE = 16 };
  const irc_node *node = irc_kernel_node(p->kernel, p->node);
  const char *source = p->kernel->buffers.items[p->load->buffer].data;
  int64_t width = p->packing->width;
  bool words = node == p->load && irc_dtype_size(node->dtype) == 4;
  bool halves = node == p->load && irc_dtype_size(node->dtype) == 2;
  if (words && p->column_stride == 1) {
    for (int64_t k = 0; k < p->depth; k++) {
      memcpy(panel + (k * width * 4), source + ((start + p->depth_offsets[k]) * 4),
             (size_t)columns * 4);
    }
    return;
  }
  for (int64_t first = 0; first < p->depth; first += DEPTHS_AT_ONCE) {
    int64_t end = irc_min(first + DEPTHS_AT_ONCE, p->depth);
    for (int64_t column = 0; column < columns; column++) {
      for (int64_t k = first; k < end; k++) {
        int64_t from = start + (column * p->column_stride) + p->depth_offsets[k];
        int64_t to = (k * width) + column;
        if (words) {
          memcpy(panel + (to * 4), source + (from * 4), 4);
        } else if (halves) {
          memcpy(panel + (to * 2), source + (from * 2), 2);
        } else {
          irc_scalar_store(node->dtype, panel, to, irc_packable_value(p->kernel, p->node, from));
        }
      }
    }
  }
}

static void fill(packer *p, char *data) {
  const irc_kernel *kernel = p->kernel;
  const irc_packing *packing = p->packing;
  irc_axes inner = packing->inner_depth < 0 ? 0 : irc_axis_bit((int)packing->inner_depth);
  int64_t run = irc_kernel_points(kernel, inner);
  p->depth_offsets = IRC_NEW(int64_t, p->depth);
  for (int64_t k = 0; k < p->depth; k++) {
    p->depth_offsets[k] =
        offset_among(p, packing->outer_depth, k / run) + offset_among(p, inner, k);
  }
  int64_t columns = kernel->axes[packing->column].extent;
  int64_t element_size = irc_dtype_size(irc_kernel_node(kernel, p->node)->dtype);
  for (int64_t batch = 0; batch < irc_kernel_points(kernel, packing->batch); batch++) {
    int64_t start = irc_index_sum(&kernel->indices, p->load->index).constant +
                    offset_among(p, packing->batch, batch);
    for (int64_t column = 0; column < columns; column += packing->width) {
      pack_panel(p, start + (column * p->column_stride), irc_min(packing->width, columns - column),
                 data);
      data += p->depth * packing->width * element_size;
    }
  }
  free(p->depth_offsets);
}

void irc_describe_casts(const irc_kernel *kernel, int node, irc_text *recipe) {
  for (int id = node; id != IRC_NO_NODE; id = irc_kernel_node(kernel, id)->operands[0]) {
    irc_text_add(recipe, irc_dtype_name(irc_kernel_node(kernel, id)->dtype));
  }
}

static void describe(const packer *p, irc_text *recipe) {
  const irc_kernel *kernel = p->kernel;
  irc_text_append(recipe, p->packing, sizeof *p->packing);
  int64_t start = irc_index_sum(&kernel->indices, p->load->index).constant;
  irc_text_append(recipe, &start, sizeof start);
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    int64_t stride = irc_index_stride(&kernel->indices, p->load->index, axis);
    int64_t entry[] = {stride, stride ? kernel->axes[axis].extent : 0};
    irc_text_append(recipe, entry, sizeof entry);
  }
  irc_describe_casts(kernel, p->node, recipe);
}

int irc_pack(irc_plan *plan, irc_kernel *kernel, int node, const irc_packing *packing) {
  packer p = {kernel, node, irc_kernel_node(kernel, irc_kernel_load_under(kernel, node)), packing};
  p.depth = irc_kernel_points(kernel, packing->outer_depth) *
            (packing->inner_depth < 0 ? 1 : kernel->axes[packing->inner_depth].extent);
  p.column_stride = irc_index_stride(&kernel->indices, p.load->index, (int)packing->column);
  int64_t count = irc_kernel_points(kernel, packing->batch) * p.depth *
                  irc_round_up(kernel->axes[packing->column].extent, packing->width);
  irc_text recipe = {0};
  describe(&p, &recipe);
  void *data = NULL;
  int buffer = irc_plan_derived(plan, kernel, p.load->buffer, (irc_bytes){recipe.data, recipe.size},
                                irc_kernel_node(kernel, node)->dtype, count, &data);
  irc_text_free(&recipe);
  if (data) {
    fill(&p, data);
  }
  return buffer;
}
