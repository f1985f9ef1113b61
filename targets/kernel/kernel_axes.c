// Changing a kernel's axes: splitting, ordering and merging them, each by substitution.
#include "targets/kernel/factor.h"

#include <assert.h>

// Copies expressions into a kernel with other axes.
typedef struct {
  const irc_kernel *from;
  irc_kernel *to;
  irc_index axes[IRC_MAX_AXES]; // what each old axis is in the new kernel
  int *nodes;                   // the copy of each old node, plus one
  irc_index *indices;           // likewise of each old index
  int accumulator;              // when not IRC_NO_NODE, the old node that stands for stage 0
} substitution;

static substitution begin_substitution(const irc_kernel *from, irc_kernel_kind kind) {
  substitution s = {from, irc_kernel_new(kind), .nodes = IRC_NEW(int, from->nodes.count),
                    .indices = IRC_NEW(irc_index, from->indices.sums.count),
                    .accumulator = IRC_NO_NODE};
  for (int i = 0; i < from->buffers.count; i++) {
    irc_kernel_add_buffer(s.to, from->buffers.items[i]);
  }
  return s;
}

static irc_kernel *end_substitution(substitution *s) {
  free(s->nodes);
  free(s->indices);
  return s->to;
}

static irc_index new_axis(substitution *s, int64_t extent, bool reduced) {
  return irc_index_axis(&s->to->indices, irc_kernel_add_axis(s->to, extent, reduced), extent);
}

static int copy_node(substitution *s, int id);

static irc_index copy_index(substitution *s, irc_index index) {
  if (s->indices[index]) {
    return s->indices[index] - 1;
  }
  irc_indices *pool = &s->to->indices;
  irc_sum sum = irc_index_sum(&s->from->indices, index);
  irc_index copy = irc_index_constant(pool, sum.constant);
  for (int i = 0; i < sum.term_count; i++) {
    irc_atom atom = s->from->indices.atoms.items[sum.terms[i].atom];
    irc_index part = 0;
    switch (atom.kind) {
    case IRC_ATOM_AXIS:
      part = s->axes[atom.operand];
      break;
    case IRC_ATOM_DIV:
      part = irc_index_div(pool, copy_index(s, atom.operand), atom.amount);
      break;
    case IRC_ATOM_MOD:
      part = irc_index_mod(pool, copy_index(s, atom.operand), atom.amount);
      break;
    case IRC_ATOM_NODE: {
      int node = copy_node(s, atom.operand);
      part = irc_index_node(pool, node, atom.amount, irc_kernel_node(s->to, node)->axes);
      break;
    }
    }
    copy = irc_index_add(pool, copy, part, sum.terms[i].factor);
  }
  s->indices[index] = copy + 1;
  return copy;
}

static int copy_node(substitution *s, int id) {
  if (id == IRC_NO_NODE || s->nodes[id]) {
    return id == IRC_NO_NODE ? id : s->nodes[id] - 1;
  }
  irc_node node = *irc_kernel_node(s->from, id);
  if (node.kind == IRC_NODE_ACCUMULATOR) {
    assert(node.stage == 0 && s->accumulator != IRC_NO_NODE);
    return copy_node(s, s->accumulator);
  }
  for (int i = 0; i < IRC_COUNT(node.operands); i++) {
    node.operands[i] = copy_node(s, node.operands[i]);
  }
  node.guard = copy_node(s, node.guard);
  node.index = copy_index(s, node.index);
  s->nodes[id] = irc_kernel_add_node(s->to, node) + 1;
  return s->nodes[id] - 1;
}

static void copy_stages(substitution *s) {
  for (int i = 0; i < s->from->stages.count; i++) {
    irc_stage stage = s->from->stages.items[i];
    irc_axes old = irc_kernel_node(s->from, stage.accumulator)->axes;
    irc_axes axes = 0;
    for (int axis = 0; axis < s->from->axis_count; axis++) {
      axes |= old & irc_axis_bit(axis) ? irc_index_sum(&s->to->indices, s->axes[axis]).axes : 0;
    }
    int input = copy_node(s, stage.input);
    s->nodes[stage.accumulator] = irc_kernel_add_stage(s->to, stage.combiner, input, axes) + 1;
  }
}

// A piece of a new axis list: an old axis, the outer or inner part of one, or two of them merged.
typedef struct {
  int old;
  int64_t extent;
  int64_t weight; // what one step adds to the old axis
} axis_source;

// Frees the old kernel. Old axes that are not listed become 0.
static irc_kernel *with_axes(irc_kernel *from, const axis_source *sources, int count) {
  substitution s = begin_substitution(from, from->kind);
  irc_kernel *to = s.to;
  int renamed[IRC_MAX_AXES] = {0};
  for (int i = 0; i < count; i++) {
    int old = sources[i].old;
    irc_index axis = new_axis(&s, sources[i].extent, from->axes[old].reduced);
    s.axes[old] = irc_index_add(&to->indices, s.axes[old], axis, sources[i].weight);
    renamed[old] = i;
  }
  copy_stages(&s);
  to->output = from->output;
  to->store = copy_index(&s, from->store);
  to->attention = from->attention;
  to->line = from->line;
  to->product_count = from->product_count;
  to->swap_distance = from->swap_distance;
  irc_attention *a = &to->attention;
  int *axes[] = {&a->query_axis, &a->key_axis, &a->depth_axis, &a->value_axis};
  for (int i = 0; i < IRC_COUNT(axes); i++) {
    *axes[i] = renamed[*axes[i]];
  }
  to->result = from->result;
  to->lhs = from->lhs;
  to->rhs = from->rhs;
  int *nodes[] = {&to->result, &to->lhs,  &to->rhs,   &a->query,       &a->key,
                  &a->value,   &a->score, &a->offset, &to->line.input, &to->line.position};
  for (int i = 0; i < IRC_COUNT(nodes); i++) {
    *nodes[i] = copy_node(&s, *nodes[i]);
  }
  irc_kernel_free(from);
  return end_substitution(&s);
}

// Axes that mean something to the kernel's kind, and so stay whole.
static irc_axes fixed_axes(const irc_kernel *kernel) {
  if (kernel->kind == IRC_KERNEL_ATTENTION) {
    return irc_kernel_axes(kernel, true) | irc_axis_bit(kernel->attention.query_axis) |
           irc_axis_bit(kernel->attention.value_axis);
  }
  return kernel->kind == IRC_KERNEL_LINE ? irc_kernel_axes(kernel, true) : 0;
}

static void mark_sums(const irc_indices *pool, irc_index index, bool *marks) {
  irc_sum sum = irc_index_sum(pool, index);
  marks[index] = true;
  for (int i = 0; i < sum.term_count; i++) {
    const irc_atom *atom = &pool->atoms.items[sum.terms[i].atom];
    if ((atom->kind == IRC_ATOM_DIV || atom->kind == IRC_ATOM_MOD) && !marks[atom->operand]) {
      mark_sums(pool, atom->operand, marks);
    }
  }
}

// Marks for the indices of the marked nodes and a store, with those inside divisions. Frees the
// nodes' marks.
static bool *sums_of(const irc_kernel *kernel, bool *nodes, irc_index store) {
  bool *marks = IRC_NEW(bool, kernel->indices.sums.count);
  mark_sums(&kernel->indices, store, marks);
  for (int id = 0; id < kernel->nodes.count; id++) {
    if (nodes[id]) {
      mark_sums(&kernel->indices, irc_kernel_node(kernel, id)->index, marks);
    }
  }
  free(nodes);
  return marks;
}

// The nodes whose divisions are worth splitting an axis for. A quantised factor's blocks and bit
// fields are not: its scheduler repacks them, and needs the depth and the columns whole.
static bool *nodes_that_split(const irc_kernel *kernel) {
  if (kernel->kind != IRC_KERNEL_CONTRACTION && kernel->product_count == 0) {
    return irc_kernel_live_nodes(kernel);
  }
  bool *nodes = IRC_NEW(bool, kernel->nodes.count);
  irc_kernel_mark(kernel, kernel->result, nodes);
  for (int stage = 0; stage < kernel->stages.count; stage++) {
    int sides[2];
    bool multiplies = irc_stage_product(kernel, stage, &sides[0], &sides[1]);
    for (int i = 0; multiplies && i < IRC_COUNT(sides); i++) {
      irc_factor factor;
      if (!irc_factor_of(kernel, sides[i], &factor)) {
        irc_kernel_mark(kernel, sides[i], nodes);
      } else if (irc_kernel_node(kernel, factor.codes)->kind == IRC_NODE_LOAD &&
                 !irc_is_table_lookup(kernel, factor.codes)) {
        irc_kernel_mark(kernel, factor.codes, nodes);
      }
    }
  }
  return nodes;
}

// The extent of an inner part of the axis that would spare the sum a division, or 0.
static int64_t useful_split(const irc_kernel *kernel, irc_sum sum, int axis) {
  int64_t extent = kernel->axes[axis].extent;
  for (int i = 0; i < sum.term_count; i++) {
    const irc_atom *atom = &kernel->indices.atoms.items[sum.terms[i].atom];
    if (atom->kind != IRC_ATOM_DIV && atom->kind != IRC_ATOM_MOD) {
      continue;
    }
    int64_t stride = llabs(irc_index_stride(&kernel->indices, atom->operand, axis));
    int64_t inner = stride && atom->amount % stride == 0 ? atom->amount / stride : 0;
    if (inner > 1 && inner < extent && extent % inner == 0) {
      return inner;
    }
  }
  return 0;
}

static bool split_once(irc_kernel **kernel) {
  const irc_kernel *k = *kernel;
  bool *live = sums_of(k, nodes_that_split(k), k->store);
  axis_source sources[IRC_MAX_AXES];
  int count = 0;
  // Schedulers add a few axes of their own.
  int room = IRC_MAX_AXES - 4 - k->axis_count;
  for (int axis = 0; axis < k->axis_count; axis++) {
    int64_t inner = 0;
    bool may_split = count - axis < room && !(fixed_axes(k) & irc_axis_bit(axis));
    for (irc_index i = 0; i < k->indices.sums.count && may_split && !inner; i++) {
      inner = live[i] ? useful_split(k, irc_index_sum(&k->indices, i), axis) : 0;
    }
    if (inner) {
      sources[count++] = (axis_source){axis, k->axes[axis].extent / inner, inner};
    }
    sources[count++] = (axis_source){axis, inner ? inner : k->axes[axis].extent, 1};
  }
  free(live);
  if (count == k->axis_count) {
    return false;
  }
  *kernel = with_axes(*kernel, sources, count);
  return true;
}

// The axes that are worth keeping, parallel ones first, each kind by falling stride.
static int sort_axes(const irc_kernel *kernel, axis_source *sources) {
  int input = kernel->kind == IRC_KERNEL_ROWS ? kernel->stages.items[0].input : kernel->lhs;
  irc_factor factor;
  if (kernel->kind == IRC_KERNEL_CONTRACTION && irc_factor_of(kernel, input, &factor)) {
    input = factor.codes;
  }
  int load = irc_kernel_largest_load(kernel, input);
  irc_index read = load == IRC_NO_NODE ? 0 : irc_kernel_node(kernel, load)->index;
  int64_t keys[IRC_MAX_AXES] = {0};
  int count = 0;
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    irc_axis a = kernel->axes[axis];
    if (a.extent == 1 && !(fixed_axes(kernel) & irc_axis_bit(axis))) {
      continue;
    }
    int64_t stride = irc_index_stride(&kernel->indices, a.reduced ? read : kernel->store, axis);
    int64_t key = llabs(stride) - (a.reduced ? INT64_MAX : 0);
    int at = count++;
    for (; at > 0 && keys[at - 1] < key; at--) {
      keys[at] = keys[at - 1];
      sources[at] = sources[at - 1];
    }
    keys[at] = key;
    sources[at] = (axis_source){axis, a.extent, 1};
  }
  return count;
}

static bool can_merge(const irc_kernel *kernel, const bool *live, axis_source outer,
                      axis_source inner) {
  if (kernel->axes[outer.old].reduced != kernel->axes[inner.old].reduced ||
      (fixed_axes(kernel) & (irc_axis_bit(outer.old) | irc_axis_bit(inner.old)))) {
    return false;
  }
  const irc_indices *pool = &kernel->indices;
  for (irc_index i = 0; i < pool->sums.count; i++) {
    if (live[i] && irc_index_stride(pool, i, outer.old) !=
                       irc_index_stride(pool, i, inner.old) * inner.extent) {
      return false;
    }
  }
  return true;
}

irc_kernel *irc_kernel_simplify(irc_kernel *kernel) {
  while (split_once(&kernel)) {
  }
  axis_source sources[IRC_MAX_AXES];
  int count = sort_axes(kernel, sources);
  bool *live = sums_of(kernel, irc_kernel_live_nodes(kernel), kernel->store);
  int kept = 0;
  for (int i = 0; i < count; i++) {
    axis_source next = sources[i];
    // The inner axis takes over the outer one's range, and the outer one becomes 0.
    if (kept > 0 && can_merge(kernel, live, sources[kept - 1], next)) {
      next.extent *= sources[--kept].extent;
    }
    sources[kept++] = next;
  }
  free(live);
  return with_axes(kernel, sources, kept);
}

irc_kernel *irc_kernel_extract(const irc_kernel *kernel, int node, int buffer, irc_index store,
                               int accumulator) {
  substitution s = begin_substitution(kernel, IRC_KERNEL_MAP);
  s.accumulator = accumulator;
  irc_axes axes = irc_index_sum(&kernel->indices, store).axes;
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    if (axes & irc_axis_bit(axis)) {
      s.axes[axis] = new_axis(&s, kernel->axes[axis].extent, false);
    }
  }
  s.to->result = copy_node(&s, node);
  s.to->store = copy_index(&s, store);
  s.to->output = buffer;
  return irc_kernel_simplify(end_substitution(&s));
}

irc_kernel *irc_kernel_extract_sum(const irc_kernel *kernel, int node, int buffer,
                                   irc_index store) {
  substitution s = begin_substitution(kernel, IRC_KERNEL_ROWS);
  irc_axes axes = irc_index_sum(&kernel->indices, store).axes | irc_kernel_axes(kernel, true);
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    if (axes & irc_axis_bit(axis)) {
      s.axes[axis] = new_axis(&s, kernel->axes[axis].extent, kernel->axes[axis].reduced);
    }
  }
  s.to->result =
      irc_kernel_add_stage(s.to, IRC_OP_ADD, copy_node(&s, node), irc_kernel_axes(s.to, false));
  s.to->store = copy_index(&s, store);
  s.to->output = buffer;
  return irc_kernel_simplify(end_substitution(&s));
}

irc_kernel *irc_kernel_isolate(const irc_kernel *kernel, int node, irc_axes *joined) {
  bool *nodes = IRC_NEW(bool, kernel->nodes.count);
  irc_kernel_mark(kernel, node, nodes);
  bool *live = sums_of(kernel, nodes, 0);
  irc_axes rest = *joined;
  axis_source inner = {irc_last_axis(rest), 1};
  for (*joined = 0; rest != 0; rest &= ~*joined) {
    int axis = irc_last_axis(rest);
    if (axis != inner.old && !can_merge(kernel, live, (axis_source){axis}, inner)) {
      break;
    }
    inner.extent *= kernel->axes[axis].extent;
    *joined |= irc_axis_bit(axis);
  }
  free(live);
  substitution s = begin_substitution(kernel, IRC_KERNEL_MAP);
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    irc_axis old = kernel->axes[axis];
    bool absorbed = axis != inner.old && (*joined & irc_axis_bit(axis));
    irc_index index = new_axis(&s, axis == inner.old ? inner.extent : old.extent, old.reduced);
    s.axes[axis] = absorbed ? 0 : index;
  }
  s.to->result = copy_node(&s, node);
  return end_substitution(&s);
}
