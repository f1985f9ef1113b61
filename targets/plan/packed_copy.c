// A copy's original is restated with a gather's position for one of its axes. Equal nodes have
// equal ids, so if that gives a node that the gather has already, the copy can stand for it.
#include "targets/plan/packed_copy.h"

#include "targets/kernel/substitution.h"
#include "targets/plan/compact.h"
#include "targets/plan/plan_state.h"

enum { ROW_AXIS, DEPTH_AXIS };

// Makes `position` the row-major one among these old axes.
static void unflatten(irc_substitution *s, irc_axes axes, irc_index position) {
  for (; axes; axes &= ~irc_axis_bit(irc_last_axis(axes))) {
    int axis = irc_last_axis(axes);
    s->axes[axis] = irc_index_mod(&s->to->indices, position, s->from->axes[axis].extent);
    position = irc_index_div(&s->to->indices, position, s->from->axes[axis].extent);
  }
}

irc_packed_copy *irc_note_packed_copy(irc_plan *plan, const irc_kernel *kernel, int node,
                                      const irc_packing *packing, int buffer) {
  if (!plan->is_rehearsal) {
    return NULL;
  }
  irc_axes inner = packing->inner_depth < 0 ? 0 : irc_axis_bit((int)packing->inner_depth);
  int64_t columns = kernel->axes[packing->column].extent;
  int64_t length = irc_kernel_points(kernel, inner);
  int64_t taps = irc_kernel_points(kernel, packing->outer_depth);
  irc_kernel *matrix = irc_kernel_new(IRC_KERNEL_MAP);
  irc_indices *pool = &matrix->indices;
  irc_kernel_add_axis(matrix, irc_kernel_points(kernel, packing->batch) * columns, false);
  irc_kernel_add_axis(matrix, taps * length, false);
  irc_index row = irc_kernel_flat_index(matrix, irc_axis_bit(ROW_AXIS));
  irc_index depth = irc_kernel_flat_index(matrix, irc_axis_bit(DEPTH_AXIS));
  irc_index batch = irc_index_div(pool, row, columns);
  irc_index tap = irc_index_div(pool, depth, length);

  irc_substitution s = irc_substitution_begin(kernel, matrix);
  s.finds_buffers = true;
  unflatten(&s, packing->batch, batch);
  unflatten(&s, irc_axis_bit((int)packing->column), row);
  unflatten(&s, packing->outer_depth, tap);
  unflatten(&s, inner, depth);
  irc_packed_copy copy = {matrix, irc_substitute_node(&s, node), IRC_NO_NODE};
  irc_index column = s.axes[packing->column];
  irc_substitution_end(&s);

  irc_index panel = irc_index_add(pool, irc_index_div(pool, column, packing->width), batch,
                                  irc_ceil_div(columns, packing->width));
  copy.buffer = irc_kernel_add_buffer(matrix, kernel->buffers.items[buffer]);
  copy.run = irc_index_add(pool, tap, panel, taps);
  copy.depth = irc_index_mod(pool, depth, length);
  copy.lane = irc_index_mod(pool, column, packing->width);
  IRC_PUSH(plan->copies, copy);
  return &plan->copies.items[plan->copies.count - 1];
}

irc_index irc_packed_offset(const irc_packed_copy *copy, irc_index place, int64_t count,
                            int64_t width) {
  irc_indices *pool = &copy->kernel->indices;
  return irc_index_add(pool, copy->lane, irc_index_add(pool, place, copy->run, count), width);
}

// Lookups in the short tables that decode weights do not count.
static bool picks_rows(const irc_atom *atom) {
  return atom->kind == IRC_ATOM_NODE && atom->amount > IRC_TABLE_ENTRIES;
}

typedef struct {
  irc_kernel *kernel;
  int node_count, atom_count; // before anything was added
  int *replacements;          // of each of those nodes, plus one
} gather;

static void try_axes(const gather *g, const irc_packed_copy *copy, int picked, irc_index position,
                     irc_axes across) {
  irc_substitution s = irc_substitution_begin(copy->kernel, g->kernel);
  s.finds_buffers = true;
  s.axes[picked] = position;
  s.axes[!picked] = irc_kernel_flat_index(g->kernel, across);
  int original = irc_substitute_node(&s, copy->original);
  if (original < g->node_count && g->replacements[original] == 0) {
    g->replacements[original] = irc_substitute_node(&s, copy->packed) + 1;
  }
  irc_substitution_end(&s);
}

// The copy's other axis may be those of any node that has as many points, the position's aside.
static void try_position(const gather *g, const irc_packed_copy *copy, int picked, irc_atom atom) {
  irc_index position = irc_index_node(&g->kernel->indices, atom.operand, atom.amount, atom.axes);
  irc_axes tried = ~(irc_axes)0;
  for (int id = 0; id < g->node_count; id++) {
    irc_axes across = irc_node_axes(g->kernel, id) & ~atom.axes;
    if (across != tried && !(across & irc_kernel_varying(g->kernel)) &&
        irc_kernel_points(g->kernel, across) == copy->kernel->axes[!picked].extent) {
      try_axes(g, copy, picked, position, across);
      tried = across;
    }
  }
}

static bool has_constants_of(const irc_kernel *kernel, const irc_packed_copy *copy) {
  for (int i = 0; i < copy->buffer; i++) {
    if (irc_kernel_find_constant(kernel, &copy->kernel->buffers.items[i]) < 0) {
      return false;
    }
  }
  return true;
}

static void try_copy(const gather *g, const irc_packed_copy *copy) {
  for (int i = 0; i < g->atom_count; i++) {
    irc_atom atom = g->kernel->indices.atoms.items[i];
    for (int picked = ROW_AXIS; picked <= DEPTH_AXIS && picks_rows(&atom); picked++) {
      if (atom.amount == copy->kernel->axes[picked].extent) {
        try_position(g, copy, picked, atom);
      }
    }
  }
}

// Products keep their factors, which their schedulers have to recognise.
static void replace(const gather *g) {
  irc_kernel *kernel = g->kernel;
  irc_substitution s = irc_substitution_begin(kernel, kernel);
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    s.axes[axis] = irc_kernel_flat_index(kernel, irc_axis_bit(axis));
  }
  for (int id = 0; id < g->node_count; id++) {
    bool stays = irc_kernel_node(kernel, id)->kind == IRC_NODE_ACCUMULATOR;
    s.nodes[id] = stays ? id + 1 : g->replacements[id];
  }
  for (int i = 0; kernel->kind == IRC_KERNEL_ROWS && i < kernel->stages.count; i++) {
    kernel->stages.items[i].input = irc_substitute_node(&s, kernel->stages.items[i].input);
  }
  kernel->result = irc_substitute_node(&s, kernel->result);
  irc_substitution_end(&s);
}

void irc_read_packed_copies(const irc_plan *plan, irc_kernel *kernel) {
  if (plan->copies.count == 0 || plan->is_rehearsal) {
    return;
  }
  gather g = {kernel, kernel->nodes.count, kernel->indices.atoms.count,
              IRC_NEW(int, kernel->nodes.count)};
  for (int i = 0; i < plan->copies.count; i++) {
    if (has_constants_of(kernel, &plan->copies.items[i])) {
      try_copy(&g, &plan->copies.items[i]);
    }
  }
  if (kernel->nodes.count > g.node_count) {
    replace(&g);
  }
  free(g.replacements);
}
