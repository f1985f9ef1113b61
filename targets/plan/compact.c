// Finding the codes and the planes of a quantised constant.
#include "targets/plan/compact.h"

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
