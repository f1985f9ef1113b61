// Copying expressions, with other indices for their axes or other nodes for some of theirs.
#include "targets/kernel/substitution.h"

#include <assert.h>

irc_substitution irc_substitution_begin(const irc_kernel *from, irc_kernel *to) {
  return (irc_substitution){from, to, .nodes = IRC_NEW(int, from->nodes.count),
                            .indices = IRC_NEW(irc_index, from->indices.sums.count),
                            .accumulator = IRC_NO_NODE};
}

irc_kernel *irc_substitution_end(irc_substitution *s) {
  free(s->nodes);
  free(s->indices);
  return s->to;
}

int irc_kernel_find_constant(const irc_kernel *kernel, const irc_buffer *constant) {
  for (int i = 0; i < kernel->buffers.count; i++) {
    const irc_buffer *own = &kernel->buffers.items[i];
    if (own->data == constant->data && own->dtype == constant->dtype &&
        own->count == constant->count) {
      return i;
    }
  }
  return -1;
}

irc_index irc_substitute_index(irc_substitution *s, irc_index index) {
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
      part = irc_index_div(pool, irc_substitute_index(s, atom.operand), atom.amount);
      break;
    case IRC_ATOM_MOD:
      part = irc_index_mod(pool, irc_substitute_index(s, atom.operand), atom.amount);
      break;
    case IRC_ATOM_SCALED:
      part = irc_index_affine(pool, irc_substitute_index(s, atom.operand), atom.amount, 0);
      break;
    case IRC_ATOM_NODE: {
      int node = irc_substitute_node(s, atom.operand);
      part = irc_index_node(pool, node, atom.amount, irc_kernel_node(s->to, node)->axes);
      break;
    }
    }
    copy = irc_index_add(pool, copy, part, sum.terms[i].factor);
  }
  s->indices[index] = copy + 1;
  return copy;
}

int irc_substitute_node(irc_substitution *s, int node) {
  if (node == IRC_NO_NODE || s->nodes[node]) {
    return node == IRC_NO_NODE ? node : s->nodes[node] - 1;
  }
  irc_node copy = *irc_kernel_node(s->from, node);
  if (copy.kind == IRC_NODE_ACCUMULATOR) {
    assert(copy.stage == 0 && s->accumulator != IRC_NO_NODE);
    return irc_substitute_node(s, s->accumulator);
  }
  if (copy.kind == IRC_NODE_LOAD && s->finds_buffers) {
    irc_buffer constant = s->from->buffers.items[copy.buffer];
    int found = irc_kernel_find_constant(s->to, &constant);
    copy.buffer = found >= 0 ? found : irc_kernel_add_buffer(s->to, constant);
  }
  for (int i = 0; i < IRC_COUNT(copy.operands); i++) {
    copy.operands[i] = irc_substitute_node(s, copy.operands[i]);
  }
  copy.guard = irc_substitute_node(s, copy.guard);
  copy.index = irc_substitute_index(s, copy.index);
  s->nodes[node] = irc_kernel_add_node(s->to, copy) + 1;
  return s->nodes[node] - 1;
}
