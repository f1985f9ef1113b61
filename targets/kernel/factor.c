// Recognising quantised factors, and what can be told of a node without evaluating it.
#include "targets/kernel/factor.h"

#include <math.h>
#include <string.h>

enum { DEEPEST_BOUNDS = 8 };

static bool is_op(const irc_kernel *kernel, int node, irc_op op) {
  const irc_node *n = irc_kernel_node(kernel, node);
  return n->kind == IRC_NODE_POINTWISE && n->op == op;
}

static int operand(const irc_kernel *kernel, int node, int position) {
  return irc_kernel_node(kernel, node)->operands[position];
}

static irc_bounds type_bounds(irc_dtype dtype) {
  return (irc_bounds){
      (int64_t)fmax(irc_scalar_to_double(dtype, irc_scalar_lowest(dtype)), INT32_MIN),
      (int64_t)fmin(irc_scalar_to_double(dtype, irc_scalar_highest(dtype)), INT32_MAX)};
}

static int64_t all_ones_up_to(int64_t value) {
  return value ? (int64_t)(UINT64_MAX >> __builtin_clzll((uint64_t)value)) : 0;
}

static irc_bounds combine_bounds(irc_op op, irc_bounds x, irc_bounds y, irc_bounds any) {
  bool natural = x.low >= 0 && y.low >= 0;
  if (op == IRC_OP_ADD || op == IRC_OP_SUB) {
    return op == IRC_OP_ADD ? (irc_bounds){x.low + y.low, x.high + y.high}
                            : (irc_bounds){x.low - y.high, x.high - y.low};
  }
  if (natural && op == IRC_OP_MUL) {
    return (irc_bounds){x.low * y.low, x.high * y.high};
  }
  if (natural && op == IRC_OP_AND) {
    return (irc_bounds){0, irc_min(x.high, y.high)};
  }
  if (natural && (op == IRC_OP_OR || op == IRC_OP_XOR)) {
    return (irc_bounds){0, all_ones_up_to(x.high | y.high)};
  }
  if (natural && y.high < 16 && (op == IRC_OP_SHIFT_LEFT || op == IRC_OP_SHIFT_RIGHT)) {
    return (irc_bounds){0, op == IRC_OP_SHIFT_LEFT ? x.high << y.high : x.high >> y.low};
  }
  return any;
}

static bool was_cut_off(irc_bounds bounds) {
  return bounds.low == INT32_MIN || bounds.high == INT32_MAX;
}

static irc_bounds bounds_of(const irc_kernel *kernel, int node, int depth) {
  const irc_node *n = irc_kernel_node(kernel, node);
  irc_bounds any = type_bounds(n->dtype);
  irc_bounds found = any;
  if (n->kind == IRC_NODE_CONSTANT && irc_is_integer(n->dtype)) {
    found = (irc_bounds){n->value.i, n->value.i};
  } else if (n->kind == IRC_NODE_INDEX) {
    irc_sum sum = irc_index_sum(&kernel->indices, n->index);
    found = (irc_bounds){sum.low, sum.high};
  } else if (n->kind == IRC_NODE_POINTWISE && depth > 0 && irc_is_integer(n->dtype) &&
             irc_is_integer(irc_kernel_node(kernel, n->operands[0])->dtype)) {
    irc_bounds x = bounds_of(kernel, n->operands[0], depth - 1);
    irc_bounds y = n->operands[1] == IRC_NO_NODE ? x : bounds_of(kernel, n->operands[1], depth - 1);
    if (!was_cut_off(x) && !was_cut_off(y)) {
      found = n->op == IRC_OP_CAST ? x : combine_bounds(n->op, x, y, any);
    }
  }
  // Arithmetic that leaves the type wraps.
  return found.low < any.low || found.high > any.high ? any : found;
}

irc_bounds irc_node_bounds(const irc_kernel *kernel, int node) {
  return bounds_of(kernel, node, DEEPEST_BOUNDS);
}

static int past_float_casts(const irc_kernel *kernel, int node) {
  while (is_op(kernel, node, IRC_OP_CAST) && irc_is_float(irc_kernel_node(kernel, node)->dtype) &&
         irc_is_float(irc_kernel_node(kernel, operand(kernel, node, 0))->dtype)) {
    node = operand(kernel, node, 0);
  }
  return node;
}

// If the node is this op, moves to its first operand and returns the second.
static int peel(const irc_kernel *kernel, int *node, irc_op op) {
  if (!is_op(kernel, *node, op)) {
    return IRC_NO_NODE;
  }
  int second = operand(kernel, *node, 1);
  *node = operand(kernel, *node, 0);
  return second;
}

bool irc_factor_of(const irc_kernel *kernel, int node, irc_factor *factor) {
  irc_dtype dtype = irc_kernel_node(kernel, node)->dtype;
  node = past_float_casts(kernel, node);
  factor->inside = IRC_NO_NODE;
  if (is_op(kernel, node, IRC_OP_WHERE)) {
    const irc_node *fill = irc_kernel_node(kernel, operand(kernel, node, 2));
    if (fill->kind != IRC_NODE_CONSTANT || fill->value.u != 0) {
      return false;
    }
    factor->inside = operand(kernel, node, 0);
    node = past_float_casts(kernel, operand(kernel, node, 1));
  }
  factor->offset = peel(kernel, &node, IRC_OP_ADD);
  factor->scale = peel(kernel, &node, IRC_OP_MUL);
  factor->zero = peel(kernel, &node, IRC_OP_SUB);
  if (factor->zero != IRC_NO_NODE && is_op(kernel, factor->zero, IRC_OP_CAST) &&
      irc_is_integer(irc_kernel_node(kernel, operand(kernel, factor->zero, 0))->dtype) &&
      irc_dtype_size(irc_kernel_node(kernel, operand(kernel, factor->zero, 0))->dtype) <= 4) {
    factor->zero = operand(kernel, factor->zero, 0);
  }
  if (!is_op(kernel, node, IRC_OP_CAST) || irc_kernel_node(kernel, node)->dtype != dtype ||
      (dtype != IRC_F32 && dtype != IRC_I32)) {
    return false;
  }
  factor->codes = operand(kernel, node, 0);
  factor->bounds = irc_node_bounds(kernel, factor->codes);
  irc_dtype stored = irc_kernel_node(kernel, factor->codes)->dtype;
  return stored == IRC_I8 || stored == IRC_U8;
}

bool irc_is_table_lookup(const irc_kernel *kernel, int node) {
  const irc_node *load = irc_kernel_node(kernel, node);
  irc_sum sum = irc_index_sum(&kernel->indices, load->index);
  return load->kind == IRC_NODE_LOAD && load->guard == IRC_NO_NODE && sum.term_count == 1 &&
         sum.terms[0].factor == 1 &&
         kernel->indices.atoms.items[sum.terms[0].atom].kind == IRC_ATOM_NODE;
}

int64_t irc_factor_reach(const irc_kernel *kernel, const irc_factor *factor) {
  irc_bounds zero = {0, 0};
  if (factor->zero != IRC_NO_NODE) {
    if (!irc_is_integer(irc_kernel_node(kernel, factor->zero)->dtype)) {
      return INT32_MAX;
    }
    zero = irc_node_bounds(kernel, factor->zero);
  }
  return irc_min(irc_max(factor->bounds.high - zero.low, zero.high - factor->bounds.low),
                 INT32_MAX);
}

bool irc_node_is_constant(const irc_kernel *kernel, int node) {
  bool *needed = IRC_NEW(bool, kernel->nodes.count);
  irc_kernel_mark(kernel, node, needed);
  bool constant = !(irc_kernel_varying(kernel) & irc_kernel_axes(kernel, true));
  for (int id = 0; id < kernel->nodes.count; id++) {
    const irc_node *n = irc_kernel_node(kernel, id);
    bool unknown = n->kind == IRC_NODE_ACCUMULATOR ||
                   irc_index_sum(&kernel->indices, n->index).varies ||
                   (n->kind != IRC_NODE_CONSTANT && irc_varies(n->value.i)) ||
                   (n->kind == IRC_NODE_LOAD && kernel->buffers.items[n->buffer].data == NULL);
    constant &= !(needed[id] && unknown);
  }
  free(needed);
  return constant;
}

bool irc_node_is_uniform(const irc_kernel *kernel, int node, double *value) {
  *value = 0;
  if (node == IRC_NO_NODE) {
    return true;
  }
  const irc_node *n = irc_kernel_node(kernel, node);
  if (n->kind == IRC_NODE_CONSTANT) {
    *value = irc_scalar_to_double(n->dtype, n->value);
    return true;
  }
  if (n->kind != IRC_NODE_LOAD || n->guard != IRC_NO_NODE) {
    return false;
  }
  const irc_buffer *buffer = &kernel->buffers.items[n->buffer];
  const char *data = buffer->data;
  size_t size = (size_t)irc_dtype_size(n->dtype);
  if (data == NULL || memcmp(data, data + size, (size_t)(buffer->count - 1) * size) != 0) {
    return false;
  }
  *value = irc_scalar_to_double(n->dtype, irc_scalar_load(n->dtype, data, 0));
  return true;
}

typedef struct {
  const irc_kernel *kernel;
  int axis;
  int64_t *nodes, *indices; // what has been found, plus one
} block_search;

static int64_t node_block(block_search *s, int node);

// Whether the index is the axis, or a remainder of it, plus multiples of `period`.
static bool counts_up(const irc_indices *pool, irc_index index, int axis, int64_t period) {
  irc_sum sum = irc_index_sum(pool, index);
  bool counts = sum.constant % period == 0;
  int found = 0;
  for (int i = 0; i < sum.term_count && counts; i++) {
    const irc_atom *atom = &pool->atoms.items[sum.terms[i].atom];
    if (!(atom->axes & irc_axis_bit(axis))) {
      counts = sum.terms[i].factor % period == 0;
    } else {
      counts = found++ == 0 && sum.terms[i].factor == 1 &&
               (atom->kind == IRC_ATOM_AXIS ||
                (atom->kind == IRC_ATOM_MOD && !irc_varies(atom->amount) &&
                 atom->amount % period == 0 && counts_up(pool, atom->operand, axis, period)));
    }
  }
  return counts;
}

static int64_t index_block(block_search *s, irc_index index) {
  const irc_indices *pool = &s->kernel->indices;
  irc_sum sum = irc_index_sum(pool, index);
  if (s->indices[index]) {
    return s->indices[index] - 1;
  }
  int64_t block = 0;
  for (int i = 0; i < sum.term_count; i++) {
    const irc_atom *atom = &pool->atoms.items[sum.terms[i].atom];
    int64_t own = 1;
    if (!(atom->axes & irc_axis_bit(s->axis))) {
      own = 0;
    } else if (atom->kind == IRC_ATOM_NODE) {
      own = node_block(s, atom->operand);
    } else if (atom->kind == IRC_ATOM_DIV && !irc_varies(atom->amount) &&
               counts_up(pool, atom->operand, s->axis, atom->amount)) {
      own = atom->amount;
    } else if (atom->kind != IRC_ATOM_AXIS) {
      own = index_block(s, atom->operand);
    }
    block = irc_common_divisor(block, own);
  }
  s->indices[index] = block + 1;
  return block;
}

static int64_t node_block(block_search *s, int node) {
  if (!(irc_node_axes(s->kernel, node) & irc_axis_bit(s->axis))) {
    return 0;
  }
  if (!s->nodes[node]) {
    const irc_node *n = irc_kernel_node(s->kernel, node);
    int64_t block = irc_common_divisor(index_block(s, n->index), node_block(s, n->guard));
    for (int i = 0; i < IRC_COUNT(n->operands); i++) {
      block = irc_common_divisor(block, node_block(s, n->operands[i]));
    }
    s->nodes[node] = block + 1;
  }
  return s->nodes[node] - 1;
}

int64_t irc_node_block(const irc_kernel *kernel, int node, int axis) {
  block_search s = {kernel, axis, IRC_NEW(int64_t, kernel->nodes.count),
                    IRC_NEW(int64_t, kernel->indices.sums.count)};
  int64_t block = node_block(&s, node);
  free(s.nodes);
  free(s.indices);
  return block;
}
