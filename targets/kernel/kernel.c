// Building a kernel's expressions, and questions about them.
#include "targets/kernel/kernel.h"

#include <assert.h>

irc_kernel *irc_kernel_new(irc_kernel_kind kind) {
  irc_kernel *kernel = IRC_NEW(irc_kernel, 1);
  kernel->kind = kind;
  kernel->result = kernel->lhs = kernel->rhs = IRC_NO_NODE;
  kernel->line.input = kernel->line.position = IRC_NO_NODE;
  irc_attention *attention = &kernel->attention;
  attention->query = attention->key = attention->value = attention->score = IRC_NO_NODE;
  attention->offset = IRC_NO_NODE;
  // Index 0, which nodes without an index hold, is the constant 0.
  irc_index_constant(&kernel->indices, 0);
  return kernel;
}

irc_kernel *irc_kernel_like(const irc_kernel *other, irc_kernel_kind kind) {
  irc_kernel *kernel = irc_kernel_new(kind);
  kernel->indices.sizes = other->indices.sizes;
  return kernel;
}

void irc_kernel_free(irc_kernel *kernel) {
  if (kernel == NULL) {
    return;
  }
  irc_indices_free(&kernel->indices);
  irc_table_free(&kernel->node_ids);
  free(kernel->nodes.items);
  free(kernel->buffers.items);
  free(kernel->stages.items);
  free(kernel);
}

irc_axes irc_kernel_axes(const irc_kernel *kernel, bool reduced) {
  irc_axes axes = 0;
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    axes |= kernel->axes[axis].reduced == reduced ? irc_axis_bit(axis) : 0;
  }
  return axes;
}

int64_t irc_kernel_points(const irc_kernel *kernel, irc_axes axes) {
  int64_t points = 1;
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    if ((axes & irc_axis_bit(axis)) &&
        __builtin_mul_overflow(points, kernel->axes[axis].extent, &points)) {
      return INT64_MAX;
    }
  }
  return points;
}

irc_axes irc_kernel_varying(const irc_kernel *kernel) {
  irc_axes axes = 0;
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    axes |= kernel->axes[axis].varying ? irc_axis_bit(axis) : 0;
  }
  return axes;
}

int64_t irc_kernel_size(const irc_kernel *kernel, irc_axes axes) {
  irc_axes varying = axes & irc_kernel_varying(kernel);
  int64_t size = irc_size_literal(irc_kernel_points(kernel, axes & ~varying));
  for (; varying; varying &= ~irc_axis_bit(irc_last_axis(varying))) {
    size = irc_size_mul(kernel->indices.sizes, size, irc_axis_size(kernel, irc_last_axis(varying)));
  }
  return size;
}

bool irc_kernel_divides(const irc_kernel *kernel, irc_axes axes, int64_t number) {
  return irc_size_divisor(kernel->indices.sizes, irc_kernel_size(kernel, axes)) % number == 0;
}

int irc_kernel_add_axis(irc_kernel *kernel, int64_t extent, bool reduced) {
  assert(kernel->axis_count < IRC_MAX_AXES);
  kernel->axes[kernel->axis_count] =
      (irc_axis){irc_size_bound(extent), reduced, irc_varies(extent) ? extent : 0};
  // Making its atom now puts every sum's terms in the order of the axes, outer loops first.
  irc_index_axis(&kernel->indices, kernel->axis_count, extent);
  return kernel->axis_count++;
}

int irc_kernel_add_buffer(irc_kernel *kernel, irc_buffer buffer) {
  if (irc_varies(buffer.count)) {
    buffer.varying = buffer.count;
    buffer.count = irc_size_bound(buffer.count);
  }
  IRC_PUSH(kernel->buffers, buffer);
  return kernel->buffers.count - 1;
}

int irc_kernel_add_node(irc_kernel *kernel, irc_node node) {
  int64_t key[] = {node.kind,        node.dtype,       node.op,      node.operands[0],
                   node.operands[1], node.operands[2], node.buffer,  node.index,
                   node.guard,       node.stage,       node.value.i, node.span};
  int id = irc_table_intern(&kernel->node_ids, key, sizeof key, kernel->nodes.count);
  if (id < kernel->nodes.count) {
    return id;
  }
  if (node.kind != IRC_NODE_ACCUMULATOR) {
    node.axes = irc_index_sum(&kernel->indices, node.index).axes;
  }
  const int needs[] = {node.operands[0], node.operands[1], node.operands[2], node.guard};
  for (int i = 0; i < IRC_COUNT(needs); i++) {
    node.axes |= needs[i] == IRC_NO_NODE ? 0 : irc_kernel_node(kernel, needs[i])->axes;
  }
  IRC_PUSH(kernel->nodes, node);
  return id;
}

static irc_node blank(irc_node_kind kind, irc_dtype dtype) {
  return (irc_node){kind, dtype, .operands = {IRC_NO_NODE, IRC_NO_NODE, IRC_NO_NODE},
                    .guard = IRC_NO_NODE};
}

int irc_node_constant(irc_kernel *kernel, irc_dtype dtype, irc_scalar value) {
  irc_node node = blank(IRC_NODE_CONSTANT, dtype);
  node.value = value;
  return irc_kernel_add_node(kernel, node);
}

int irc_node_load(irc_kernel *kernel, int buffer, irc_index index, int guard) {
  irc_node node = blank(IRC_NODE_LOAD, kernel->buffers.items[buffer].dtype);
  node.buffer = buffer;
  node.index = index;
  node.guard = guard;
  return irc_kernel_add_node(kernel, node);
}

int irc_node_index(irc_kernel *kernel, irc_dtype dtype, irc_index index) {
  irc_node node = blank(IRC_NODE_INDEX, dtype);
  node.index = index;
  return irc_kernel_add_node(kernel, node);
}

int irc_node_in_range(irc_kernel *kernel, irc_index index, int64_t extent) {
  irc_sum sum = irc_index_sum(&kernel->indices, index);
  bool always = irc_index_is_within(&kernel->indices, index, extent);
  if (always || sum.high < 0 || sum.low >= irc_size_bound(extent)) {
    return irc_node_constant(kernel, IRC_BOOL, (irc_scalar){.u = always});
  }
  irc_node node = blank(IRC_NODE_IN_RANGE, IRC_BOOL);
  node.index = index;
  node.value.i = extent;
  return irc_kernel_add_node(kernel, node);
}

int irc_node_pointwise(irc_kernel *kernel, irc_op op, irc_dtype dtype, int a, int b, int c) {
  if (op == IRC_OP_CAST && irc_kernel_node(kernel, a)->dtype == dtype) {
    return a;
  }
  irc_node node = blank(IRC_NODE_POINTWISE, dtype);
  node.op = op;
  node.operands[0] = a;
  node.operands[1] = b;
  node.operands[2] = c;
  return irc_kernel_add_node(kernel, node);
}

int irc_node_position(irc_kernel *kernel, int operand, int64_t extent, int64_t span) {
  irc_node node = blank(IRC_NODE_POSITION, IRC_I64);
  node.operands[0] = operand;
  node.span = span;
  node.value.i = extent;
  return irc_kernel_add_node(kernel, node);
}

int irc_kernel_add_stage(irc_kernel *kernel, irc_op combiner, int input, irc_axes axes) {
  irc_dtype dtype = irc_kernel_node(kernel, input)->dtype;
  irc_node node = blank(IRC_NODE_ACCUMULATOR, irc_is_half(dtype) ? IRC_F32 : dtype);
  node.stage = kernel->stages.count;
  node.axes = axes;
  int accumulator = irc_kernel_add_node(kernel, node);
  IRC_PUSH(kernel->stages, (irc_stage){combiner, input, accumulator});
  return accumulator;
}

irc_index irc_kernel_flat_index(irc_kernel *kernel, irc_axes axes) {
  irc_indices *pool = &kernel->indices;
  irc_index flat = irc_index_constant(pool, 0);
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    if (axes & irc_axis_bit(axis)) {
      int64_t extent = irc_axis_size(kernel, axis);
      flat = irc_index_add(pool, irc_index_axis(pool, axis, extent), flat, extent);
    }
  }
  return flat;
}

static void mark_node(const irc_kernel *kernel, int node, bool *marks, bool *seen_indices);

static void mark_index(const irc_kernel *kernel, irc_index index, bool *marks, bool *seen_indices) {
  irc_sum sum = irc_index_sum(&kernel->indices, index);
  seen_indices[index] = true;
  for (int i = 0; i < sum.term_count; i++) {
    const irc_atom *atom = &kernel->indices.atoms.items[sum.terms[i].atom];
    if (atom->kind == IRC_ATOM_NODE) {
      mark_node(kernel, atom->operand, marks, seen_indices);
    } else if (atom->kind != IRC_ATOM_AXIS && !seen_indices[atom->operand]) {
      mark_index(kernel, atom->operand, marks, seen_indices);
    }
  }
}

static void mark_node(const irc_kernel *kernel, int node, bool *marks, bool *seen_indices) {
  if (node == IRC_NO_NODE || marks[node]) {
    return;
  }
  marks[node] = true;
  const irc_node *n = irc_kernel_node(kernel, node);
  for (int i = 0; i < IRC_COUNT(n->operands); i++) {
    mark_node(kernel, n->operands[i], marks, seen_indices);
  }
  mark_node(kernel, n->guard, marks, seen_indices);
  mark_index(kernel, n->index, marks, seen_indices);
}

void irc_kernel_mark(const irc_kernel *kernel, int node, bool *marks) {
  bool *seen_indices = IRC_NEW(bool, kernel->indices.sums.count);
  mark_node(kernel, node, marks, seen_indices);
  free(seen_indices);
}

static bool *needed_by(const irc_kernel *kernel, int node) {
  bool *marks = IRC_NEW(bool, kernel->nodes.count);
  irc_kernel_mark(kernel, node, marks);
  return marks;
}

bool *irc_kernel_live_nodes(const irc_kernel *kernel) {
  bool *marks = needed_by(kernel, kernel->result);
  bool *seen_indices = IRC_NEW(bool, kernel->indices.sums.count);
  mark_index(kernel, kernel->store, marks, seen_indices);
  free(seen_indices);
  irc_kernel_mark(kernel, kernel->line.input, marks);
  irc_kernel_mark(kernel, kernel->line.position, marks);
  irc_kernel_mark(kernel, kernel->attention.score, marks);
  irc_kernel_mark(kernel, kernel->attention.offset, marks);
  for (int i = 0; i < kernel->stages.count; i++) {
    irc_kernel_mark(kernel, kernel->stages.items[i].input, marks);
  }
  return marks;
}

int irc_kernel_cost(const irc_kernel *kernel, int node) {
  bool *marks = needed_by(kernel, node);
  int cost = 0;
  for (int id = 0; id < kernel->nodes.count; id++) {
    const irc_node *n = irc_kernel_node(kernel, id);
    if (!marks[id] || n->kind == IRC_NODE_CONSTANT || n->kind == IRC_NODE_ACCUMULATOR) {
      continue;
    }
    bool pointwise = n->kind == IRC_NODE_POINTWISE;
    if (pointwise && irc_op_is(n->op, IRC_TRAIT_COSTLY)) {
      cost += 20;
    } else {
      cost += pointwise && (n->op == IRC_OP_DIV || n->op == IRC_OP_SQRT) ? 8 : 1;
    }
  }
  free(marks);
  return cost;
}

int irc_kernel_load_under(const irc_kernel *kernel, int node) {
  const irc_node *n = irc_kernel_node(kernel, node);
  if (n->kind == IRC_NODE_POINTWISE && n->op == IRC_OP_CAST) {
    return irc_kernel_load_under(kernel, n->operands[0]);
  }
  return n->kind == IRC_NODE_LOAD ? node : IRC_NO_NODE;
}

int irc_kernel_repeat_casts(irc_kernel *kernel, int node, const irc_kernel *other, int model) {
  irc_node cast = *irc_kernel_node(other, model);
  if (cast.kind == IRC_NODE_LOAD) {
    return node;
  }
  node = irc_kernel_repeat_casts(kernel, node, other, cast.operands[0]);
  return irc_node_pointwise(kernel, IRC_OP_CAST, cast.dtype, node, IRC_NO_NODE, IRC_NO_NODE);
}

int irc_kernel_largest_load(const irc_kernel *kernel, int node) {
  bool *marks = needed_by(kernel, node);
  int largest = IRC_NO_NODE;
  int64_t most = 0;
  for (int id = 0; id < kernel->nodes.count; id++) {
    const irc_node *n = irc_kernel_node(kernel, id);
    if (marks[id] && n->kind == IRC_NODE_LOAD && irc_kernel_points(kernel, n->axes) > most) {
      most = irc_kernel_points(kernel, n->axes);
      largest = id;
    }
  }
  free(marks);
  return largest;
}

bool irc_stage_product(const irc_kernel *kernel, int stage, int *left, int *weights) {
  if (kernel->kind != IRC_KERNEL_CONTRACTION &&
      stage < kernel->stages.count - kernel->product_count) {
    return false;
  }
  const int *factors = irc_kernel_node(kernel, kernel->stages.items[stage].input)->operands;
  irc_axes parallel = irc_kernel_axes(kernel, false);
  bool swapped = irc_kernel_points(kernel, irc_kernel_node(kernel, factors[0])->axes & parallel) >
                 irc_kernel_points(kernel, irc_kernel_node(kernel, factors[1])->axes & parallel);
  *left = factors[swapped];
  *weights = factors[!swapped];
  return true;
}

bool irc_needs_accumulator(const irc_kernel *kernel, int node) {
  bool *marks = IRC_NEW(bool, kernel->nodes.count);
  irc_kernel_mark(kernel, node, marks);
  bool needs = false;
  for (int i = 0; i < kernel->stages.count; i++) {
    needs = needs || marks[kernel->stages.items[i].accumulator];
  }
  free(marks);
  return needs;
}

int irc_kernel_replace(irc_kernel *kernel, int node, const irc_replacement *changes, int count) {
  if (node == IRC_NO_NODE) {
    return node;
  }
  int *copies = IRC_NEW(int, node + 1);
  bool *needed = IRC_NEW(bool, kernel->nodes.count);
  irc_kernel_mark(kernel, node, needed);
  for (int id = 0; id <= node; id++) {
    irc_node copy = *irc_kernel_node(kernel, id);
    for (int i = 0; i < IRC_COUNT(copy.operands) && copy.operands[i] != IRC_NO_NODE; i++) {
      copy.operands[i] = copies[copy.operands[i]];
    }
    copies[id] = needed[id] ? irc_kernel_add_node(kernel, copy) : id;
    for (int i = 0; i < count; i++) {
      copies[id] = changes[i].from == id ? changes[i].to : copies[id];
    }
  }
  int result = copies[node];
  free(needed);
  free(copies);
  return result;
}
