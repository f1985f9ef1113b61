// The value of an index expression at one point.
#ifndef IRC_TEST_UNIT_INDEX_VALUE_H
#define IRC_TEST_UNIT_INDEX_VALUE_H

#include "targets/kernel/index.h"

// Division is unsigned, as in generated code, so a negative dividend gives a wrong value here too.
static inline int64_t index_value(const irc_indices *pool, irc_index index, const int64_t *at) {
  irc_sum sum = irc_index_sum(pool, index);
  uint64_t value = (uint64_t)sum.constant;
  for (int i = 0; i < sum.term_count; i++) {
    irc_atom atom = pool->atoms.items[sum.terms[i].atom];
    uint64_t part = (uint64_t)(atom.kind == IRC_ATOM_AXIS ? at[atom.operand]
                                                          : index_value(pool, atom.operand, at));
    part = atom.kind == IRC_ATOM_DIV   ? part / (uint64_t)atom.amount
           : atom.kind == IRC_ATOM_MOD ? part % (uint64_t)atom.amount
                                       : part;
    value += part * (uint64_t)sum.terms[i].factor;
  }
  return (int64_t)value;
}

#endif
