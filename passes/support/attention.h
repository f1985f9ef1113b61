// What the passes share about the `attention` op.
#ifndef IRC_PASSES_SUPPORT_ATTENTION_H
#define IRC_PASSES_SUPPORT_ATTENTION_H

#include "passes/pass.h"

// Whether the target's attention kernel takes queries and values of these types.
static inline bool irc_attention_fits(const irc_type *query, const irc_type *value,
                                      const irc_pass_facts *facts) {
  return irc_is_float(query->dtype) && query->dtype != IRC_F64 && irc_type_count(query) > 0 &&
         irc_type_count(value) > 0 && query->dims[query->rank - 1] <= facts->widest_attention &&
         value->dims[value->rank - 1] <= facts->widest_attention;
}

enum { IRC_MOST_SCORE_STEPS = 12 };

// An instruction that scales or masks the scores on their way to the softmax.
typedef struct {
  enum { IRC_STEP_SCALE, IRC_STEP_ADD, IRC_STEP_KEEP } kind;
  const irc_instruction *instruction;
  irc_value mask; // what is added, or the condition for keeping a score
  bool inverted;  // scores are kept where the condition is false
  double number;  // the factor, or what replaces the scores that are not kept
} irc_score_step;

// Attention, spelt in primitives. Nothing else reads the values between the two contractions.
typedef struct {
  const irc_instruction *scores, *softmax, *output;
  int query_side, weights_side; // operand positions in `scores` and in `output`
  int64_t depth_label, value_label;
  irc_score_step steps[IRC_MOST_SCORE_STEPS]; // from the softmax backwards
  int step_count;
  bool zero_masked_rows;
  irc_origin origin; // of all its instructions
} irc_attention_match;

// Whether the contraction `output` ends an attention. `uses` is from irc_count_uses.
bool irc_match_attention(irc_module *module, const irc_function *function, const int *uses,
                         const irc_instruction *output, irc_attention_match *match);

static inline irc_ints irc_side_labels(const irc_instruction *contract, int side) {
  return irc_get_ints(contract, side == 0 ? "lhs" : "rhs");
}

#endif
