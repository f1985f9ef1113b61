// Rearranging constant operands at compile time.
#include "targets/plan/pack.h"

#include "ir/builder.h"
#include "runtime/base/host.h"
#include "runtime/base/parallel.h"
#include "targets/plan/packed_copy.h"

#include <string.h>

bool irc_is_packable(const irc_kernel *kernel, int node) {
  int id = irc_kernel_load_under(kernel, node);
  if (id == IRC_NO_NODE) {
    return false;
  }
  const irc_node *load = irc_kernel_node(kernel, id);
  irc_sum index = irc_index_sum(&kernel->indices, load->index);
  return kernel->buffers.items[load->buffer].data != NULL && load->guard == IRC_NO_NODE &&
         index.tangled == 0 && !index.varies &&
         !(irc_kernel_varying(kernel) & irc_kernel_axes(kernel, true));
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
  char *data;
  int64_t panels;
  int jobs;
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

// Going a few depths at a time reads whole cache lines, whichever way the source runs. It is
// inlined for each `size`, so that the copies are single moves; 0 stands for elements that have to
// be cast.
static inline __attribute__((always_inline)) void
move_elements(const packer *p, int64_t start, int64_t columns, char *panel, int64_t size) {
  enum { DEPTHS_AT_ONCE = 32 };
  const char *source = p->kernel->buffers.items[p->load->buffer].data;
  irc_dtype dtype = irc_kernel_node(p->kernel, p->node)->dtype;
  int64_t width = p->packing->width;
  int64_t paired = p->packing->in_pairs;
  int64_t stride = p->column_stride;
  for (int64_t first = 0; first < p->depth; first += DEPTHS_AT_ONCE) {
    int64_t count = irc_min(DEPTHS_AT_ONCE, p->depth - first);
    int64_t from[DEPTHS_AT_ONCE];
    int64_t to[DEPTHS_AT_ONCE];
    for (int64_t i = 0; i < count; i++) {
      from[i] = start + p->depth_offsets[first + i];
      to[i] = ((first + i - (i & paired)) * width) + (i & paired);
    }
    for (int64_t column = 0; column < columns; column++) {
      for (int64_t i = 0; i < count; i++) {
        int64_t offset = from[i] + (column * stride);
        int64_t place = to[i] + (column << paired);
        if (size != 0) {
          memcpy(panel + (place * size), source + (offset * size), (size_t)size);
        } else {
          irc_scalar_store(dtype, panel, place, irc_packable_value(p->kernel, p->node, offset));
        }
      }
    }
  }
}

static void pack_panel(const packer *p, int64_t start, int64_t columns, char *panel) {
  const irc_node *node = irc_kernel_node(p->kernel, p->node);
  const char *source = p->kernel->buffers.items[p->load->buffer].data;
  int64_t size = node == p->load ? irc_dtype_size(node->dtype) : 0;
  if (size != 0 && p->column_stride == 1 && !p->packing->in_pairs) {
    for (int64_t k = 0; k < p->depth; k++) {
      memcpy(panel + (k * p->packing->width * size),
             source + ((start + p->depth_offsets[k]) * size), (size_t)(columns * size));
    }
  } else if (size == 4) {
    move_elements(p, start, columns, panel, 4);
  } else if (size == 2) {
    move_elements(p, start, columns, panel, 2);
  } else {
    move_elements(p, start, columns, panel, 0);
  }
}

static bool pack_panels(void *context, int job, irc_diag *diag) {
  (void)diag;
  const packer *p = context;
  const irc_packing *packing = p->packing;
  int64_t columns = p->kernel->axes[packing->column].extent;
  int64_t across = irc_ceil_div(columns, packing->width);
  int64_t size = irc_dtype_size(irc_kernel_node(p->kernel, p->node)->dtype);
  int64_t start = irc_index_sum(&p->kernel->indices, p->load->index).constant;
  for (int64_t i = p->panels * job / p->jobs; i < p->panels * (job + 1) / p->jobs; i++) {
    int64_t column = i % across * packing->width;
    pack_panel(p, start + offset_among(p, packing->batch, i / across) + (column * p->column_stride),
               irc_min(packing->width, columns - column),
               p->data + (i * p->depth * packing->width * size));
  }
  return true;
}

int irc_packing_jobs(int64_t elements, int64_t pieces) {
  enum { LEAST_ELEMENTS = 1 << 18 }; // of a job; fewer are not worth starting a thread for
  int64_t wanted = irc_min(elements / LEAST_ELEMENTS, pieces);
  return wanted > 1 ? (int)irc_min(wanted, irc_default_threads()) : 1;
}

static void fill(packer *p, irc_diag *diag) {
  const irc_kernel *kernel = p->kernel;
  const irc_packing *packing = p->packing;
  irc_axes inner = packing->inner_depth < 0 ? 0 : irc_axis_bit((int)packing->inner_depth);
  int64_t run = irc_kernel_points(kernel, inner);
  p->depth_offsets = IRC_NEW(int64_t, p->depth);
  for (int64_t k = 0; k < p->depth; k++) {
    p->depth_offsets[k] =
        offset_among(p, packing->outer_depth, k / run) + offset_among(p, inner, k);
  }
  p->panels = irc_kernel_points(kernel, packing->batch) *
              irc_ceil_div(kernel->axes[packing->column].extent, packing->width);
  p->jobs = irc_packing_jobs(p->panels * p->depth * packing->width, p->panels);
  irc_parallel_for(p->jobs, p->jobs, pack_panels, p, diag);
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

static void note_copy(irc_plan *plan, const packer *p, int buffer) {
  const irc_packing *packing = p->packing;
  irc_packed_copy *copy = irc_note_packed_copy(plan, p->kernel, p->node, packing, buffer);
  if (copy == NULL) {
    return;
  }
  irc_indices *pool = &copy->kernel->indices;
  int64_t together = packing->in_pairs ? 2 : 1;
  int64_t length = p->depth / irc_kernel_points(p->kernel, packing->outer_depth);
  irc_index group = irc_packed_offset(copy, irc_index_div(pool, copy->depth, together),
                                      length / together, packing->width);
  irc_index offset =
      irc_index_add(pool, irc_index_mod(pool, copy->depth, together), group, together);
  copy->packed = irc_node_load(copy->kernel, copy->buffer, offset, IRC_NO_NODE);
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
    p.data = data;
    fill(&p, irc_plan_diag(plan));
    note_copy(plan, &p, buffer);
  }
  return buffer;
}
