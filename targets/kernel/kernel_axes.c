// Changing a kernel's axes: splitting, ordering and merging them, each by substitution.
#include "targets/kernel/factor.h"
#include "targets/kernel/substitution.h"

static irc_substitution begin_substitution(const irc_kernel *from, irc_kernel_kind kind) {
  irc_substitution s = irc_substitution_begin(from, irc_kernel_like(from, kind));
  for (int i = 0; i < from->buffers.count; i++) {
    irc_kernel_add_buffer(s.to, from->buffers.items[i]);
  }
  return s;
}

static irc_index new_axis(irc_substitution *s, int64_t extent, bool reduced) {
  return irc_index_axis(&s->to->indices, irc_kernel_add_axis(s->to, extent, reduced), extent);
}

static void copy_stages(irc_substitution *s) {
  for (int i = 0; i < s->from->stages.count; i++) {
    irc_stage stage = s->from->stages.items[i];
    irc_axes old = irc_kernel_node(s->from, stage.accumulator)->axes;
    irc_axes axes = 0;
    for (int axis = 0; axis < s->from->axis_count; axis++) {
      axes |= old & irc_axis_bit(axis) ? irc_index_sum(&s->to->indices, s->axes[axis]).axes : 0;
    }
    int input = irc_substitute_node(s, stage.input);
    s->nodes[stage.accumulator] = irc_kernel_add_stage(s->to, stage.combiner, input, axes) + 1;
  }
}

// A piece of a new axis list: an old axis, the outer or inner part of one, or two of them merged.
typedef struct {
  int old;
  int64_t extent;
  int64_t weight; // what one step adds to the old axis
} axis_source;

// Old axes that are not listed become 0.
static irc_kernel *copy_with_axes(const irc_kernel *from, const axis_source *sources, int count) {
  irc_substitution s = begin_substitution(from, from->kind);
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
  to->store = irc_substitute_index(&s, from->store);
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
    *nodes[i] = irc_substitute_node(&s, *nodes[i]);
  }
  return irc_substitution_end(&s);
}

// Frees the old kernel.
static irc_kernel *with_axes(irc_kernel *from, const axis_source *sources, int count) {
  irc_kernel *to = copy_with_axes(from, sources, count);
  irc_kernel_free(from);
  return to;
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
    bool has_division = atom->kind == IRC_ATOM_SCALED
                            ? irc_index_sum(pool, atom->operand).irregular != 0
                            : atom->kind == IRC_ATOM_DIV || atom->kind == IRC_ATOM_MOD;
    if (has_division && !marks[atom->operand]) {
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
  irc_sizes *sizes = kernel->indices.sizes;
  int64_t extent = irc_axis_size(kernel, axis);
  for (int i = 0; i < sum.term_count; i++) {
    const irc_atom *atom = &kernel->indices.atoms.items[sum.terms[i].atom];
    if (atom->kind != IRC_ATOM_DIV && atom->kind != IRC_ATOM_MOD) {
      continue;
    }
    int64_t stride = llabs(irc_index_stride(&kernel->indices, atom->operand, axis));
    int64_t inner = 0;
    if (irc_size_quotient(sizes, atom->amount, stride, &inner) && inner > 1 && inner != extent &&
        irc_size_quotient(sizes, extent, inner, NULL)) {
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
      sources[count++] =
          (axis_source){axis, irc_size_div(k->indices.sizes, irc_axis_size(k, axis), inner), inner};
    }
    sources[count++] = (axis_source){axis, inner ? inner : irc_axis_size(k, axis), 1};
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
    int64_t stride = irc_index_step(&kernel->indices, a.reduced ? read : kernel->store, axis);
    const irc_sizes *sizes = kernel->indices.sizes;
    int64_t key = irc_max(irc_size_high(sizes, stride), -irc_size_low(sizes, stride)) -
                  (a.reduced ? INT64_MAX : 0);
    int at = count++;
    for (; at > 0 && keys[at - 1] < key; at--) {
      keys[at] = keys[at - 1];
      sources[at] = sources[at - 1];
    }
    keys[at] = key;
    sources[at] = (axis_source){axis, irc_axis_size(kernel, axis), 1};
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
    if (live[i] &&
        irc_index_step(pool, i, outer.old) !=
            irc_size_mul(pool->sizes, irc_index_step(pool, i, inner.old), inner.extent)) {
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
      next.extent = irc_size_mul(kernel->indices.sizes, next.extent, sources[--kept].extent);
    }
    sources[kept++] = next;
  }
  free(live);
  return with_axes(kernel, sources, kept);
}

irc_kernel *irc_kernel_extract(const irc_kernel *kernel, int node, int buffer, irc_index store,
                               int accumulator) {
  irc_substitution s = begin_substitution(kernel, IRC_KERNEL_MAP);
  s.accumulator = accumulator;
  irc_axes axes = irc_index_sum(&kernel->indices, store).axes;
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    if (axes & irc_axis_bit(axis)) {
      s.axes[axis] = new_axis(&s, irc_axis_size(kernel, axis), false);
    }
  }
  s.to->result = irc_substitute_node(&s, node);
  s.to->store = irc_substitute_index(&s, store);
  s.to->output = buffer;
  return irc_kernel_simplify(irc_substitution_end(&s));
}

irc_kernel *irc_kernel_extract_sum(const irc_kernel *kernel, int node, int buffer,
                                   irc_index store) {
  irc_substitution s = begin_substitution(kernel, IRC_KERNEL_ROWS);
  irc_axes axes = irc_index_sum(&kernel->indices, store).axes | irc_kernel_axes(kernel, true);
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    if (axes & irc_axis_bit(axis)) {
      s.axes[axis] = new_axis(&s, irc_axis_size(kernel, axis), kernel->axes[axis].reduced);
    }
  }
  s.to->result = irc_kernel_add_stage(s.to, IRC_OP_ADD, irc_substitute_node(&s, node),
                                      irc_kernel_axes(s.to, false));
  s.to->store = irc_substitute_index(&s, store);
  s.to->output = buffer;
  return irc_kernel_simplify(irc_substitution_end(&s));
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
  irc_substitution s = begin_substitution(kernel, IRC_KERNEL_MAP);
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    irc_axis old = kernel->axes[axis];
    bool absorbed = axis != inner.old && (*joined & irc_axis_bit(axis));
    irc_index index =
        new_axis(&s, axis == inner.old ? inner.extent : irc_axis_size(kernel, axis), old.reduced);
    s.axes[axis] = absorbed ? 0 : index;
  }
  s.to->result = irc_substitute_node(&s, node);
  return irc_substitution_end(&s);
}

irc_kernel *irc_kernel_limit(const irc_kernel *kernel, irc_axes axes, int64_t most) {
  irc_axes varying = axes & irc_kernel_varying(kernel);
  int64_t each = most / irc_kernel_points(kernel, axes & ~varying);
  axis_source sources[IRC_MAX_AXES];
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    int64_t size = irc_axis_size(kernel, axis);
    if (varying & irc_axis_bit(axis)) {
      size = each == 1 ? 1 : irc_size_min(kernel->indices.sizes, size, each);
    }
    sources[axis] = (axis_source){axis, size, 1};
  }
  return irc_kernel_simplify(copy_with_axes(kernel, sources, kernel->axis_count));
}

irc_kernel *irc_kernel_without_terms(const irc_kernel *kernel) {
  irc_substitution s = begin_substitution(kernel, IRC_KERNEL_MAP);
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    if (!kernel->axes[axis].reduced) {
      s.axes[axis] = new_axis(&s, irc_axis_size(kernel, axis), false);
    }
  }
  for (int i = 0; i < kernel->stages.count; i++) {
    const irc_stage *stage = &kernel->stages.items[i];
    irc_dtype dtype = irc_kernel_node(kernel, stage->accumulator)->dtype;
    s.nodes[stage->accumulator] =
        irc_node_constant(s.to, dtype, irc_op_identity(stage->combiner, dtype)) + 1;
  }
  s.to->result = irc_substitute_node(&s, kernel->result);
  s.to->store = irc_substitute_index(&s, kernel->store);
  s.to->output = kernel->output;
  return irc_kernel_simplify(irc_substitution_end(&s));
}
