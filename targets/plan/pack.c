// Rearranging constant operands at compile time.
#include "targets/plan/pack.h"

#include "ir/builder.h"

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
        int64_t to = p->packing->in_pairs ? ((k - (k % 2)) * width) + (2 * column) + (k % 2)
                                          : (k * width) + column;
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

typedef struct {
  const irc_kernel *kernel;
  int roles[IRC_MAX_AXES];
  int *nodes, *indices; // the order in which each was met, from 1
  int count;
  irc_text *recipe;
} describer;

static void describe_numbers(const describer *d, const int64_t *numbers, int count) {
  irc_text_append(d->recipe, numbers, (size_t)count * sizeof *numbers);
}

static int describe_node(describer *d, int node);

static int describe_index(describer *d, irc_index index) {
  if (d->indices[index]) {
    return d->indices[index];
  }
  irc_sum sum = irc_index_sum(&d->kernel->indices, index);
  for (int i = 0; i < sum.term_count; i++) {
    const irc_atom *atom = &d->kernel->indices.atoms.items[sum.terms[i].atom];
    int operand = atom->kind == IRC_ATOM_AXIS   ? d->roles[atom->operand]
                  : atom->kind == IRC_ATOM_NODE ? describe_node(d, atom->operand)
                                                : describe_index(d, atom->operand);
    describe_numbers(d, IRC_INTS(atom->kind, operand, atom->amount, sum.terms[i].factor));
  }
  describe_numbers(d, IRC_INTS(-1, sum.constant));
  return d->indices[index] = ++d->count;
}

static int describe_node(describer *d, int node) {
  if (node == IRC_NO_NODE || d->nodes[node]) {
    return node == IRC_NO_NODE ? 0 : d->nodes[node];
  }
  const irc_node *n = irc_kernel_node(d->kernel, node);
  const void *data = n->kind == IRC_NODE_LOAD ? d->kernel->buffers.items[n->buffer].data : NULL;
  for (int i = 0; i < IRC_COUNT(n->operands); i++) {
    describe_numbers(d, IRC_INTS(-2, describe_node(d, n->operands[i])));
  }
  describe_numbers(d, IRC_INTS(-3, describe_node(d, n->guard)));
  describe_numbers(d, IRC_INTS(-4, describe_index(d, n->index), n->kind, n->dtype, n->op,
                               n->value.i, (int64_t)(intptr_t)data));
  return d->nodes[node] = ++d->count;
}

void irc_describe_packing(const irc_kernel *kernel, int node, const irc_packing *packing,
                          irc_text *recipe) {
  describer d = {kernel, .nodes = IRC_NEW(int, kernel->nodes.count),
                 .indices = IRC_NEW(int, kernel->indices.sums.count), .recipe = recipe};
  const irc_axes groups[] = {packing->batch, packing->outer_depth,
                             packing->inner_depth < 0 ? 0 : irc_axis_bit((int)packing->inner_depth),
                             irc_axis_bit((int)packing->column)};
  for (int group = 0; group < IRC_COUNT(groups); group++) {
    for (int axis = 0; axis < kernel->axis_count; axis++) {
      if (groups[group] & irc_axis_bit(axis)) {
        d.roles[axis] = ++d.count;
        describe_numbers(&d, IRC_INTS(group, kernel->axes[axis].extent));
      }
    }
  }
  describe_numbers(&d, IRC_INTS(packing->width, packing->in_pairs));
  describe_node(&d, node);
  free(d.nodes);
  free(d.indices);
}

int irc_pack(irc_plan *plan, irc_kernel *kernel, int node, const irc_packing *packing) {
  packer p = {kernel, node, irc_kernel_node(kernel, irc_kernel_load_under(kernel, node)), packing};
  p.depth = irc_kernel_points(kernel, packing->outer_depth) *
            (packing->inner_depth < 0 ? 1 : kernel->axes[packing->inner_depth].extent);
  p.column_stride = irc_index_stride(&kernel->indices, p.load->index, (int)packing->column);
  int64_t count = irc_kernel_points(kernel, packing->batch) * p.depth *
                  irc_round_up(kernel->axes[packing->column].extent, packing->width);
  irc_text recipe = {0};
  irc_describe_packing(kernel, node, packing, &recipe);
  void *data = NULL;
  int buffer = irc_plan_derived(plan, kernel, p.load->buffer, (irc_bytes){recipe.data, recipe.size},
                                irc_kernel_node(kernel, node)->dtype, count, &data);
  irc_text_free(&recipe);
  if (data) {
    fill(&p, data);
  }
  return buffer;
}
