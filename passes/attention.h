// What the passes share about the `attention` op.
#ifndef IRC_PASSES_ATTENTION_H
#define IRC_PASSES_ATTENTION_H

#include "passes/pass.h"

// Whether the target's attention kernel takes queries and values of these types.
static inline bool irc_attention_fits(const irc_type *query, const irc_type *value,
                                      const irc_pass_facts *facts) {
  return irc_is_float(query->dtype) && query->dtype != IRC_F64 && irc_type_count(query) > 0 &&
         irc_type_count(value) > 0 && query->dims[query->rank - 1] <= facts->widest_attention &&
         value->dims[value->rank - 1] <= facts->widest_attention;
}

#endif
