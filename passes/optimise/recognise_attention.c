// recognise_attention: replaces softmax(scale * q k^T + mask) v, however it is spelt, by the op
// `attention`. match_attention.c finds the pattern; this file builds the op's operands from it.
#include "ir/origin.h"
#include "passes/support/attention.h"
#include "passes/support/constants.h"
#include "passes/support/match.h"
#include "passes/support/rewrite.h"

#include <math.h>

enum {
  MOST_MASK_WORK = 1 << 26, // spent on computing one constant mask
  // A score this low gets no weight beside one that is not masked. It is the lowest f16.
  HIGHEST_MASKED_SCORE = -65504,
};

// What a constant mask is found to be. A soft causal mask uses a finite number for -inf.
typedef enum { MASK_UNKNOWN, MASK_OTHER, MASK_OPEN, MASK_CAUSAL, MASK_SOFT_CAUSAL } mask_kind;

typedef struct {
  irc_rewrite r;
  mask_kind (*kinds)[2]; // of each old value, as it is and inverted
  irc_attention_match match;
  irc_dtype dtype;
  double scale;
  bool causal;
  irc_value added, allowed; // the masks so far, or IRC_NO_VALUE
} recogniser;

static mask_kind classify_elements(const irc_tensor *mask, bool inverted) {
  const irc_type *type = &mask->type;
  int64_t keys = type->rank > 0 ? type->dims[type->rank - 1] : 1;
  int64_t queries = type->rank > 1 ? type->dims[type->rank - 2] : 1;
  bool open = true;
  bool causal = true;
  bool soft = false;
  for (int64_t i = 0, count = irc_type_count(type); i < count && (open || causal); i++) {
    double added = irc_element(mask, i);
    if (type->dtype == IRC_BOOL) {
      added = (added != 0) != inverted ? 0 : -INFINITY;
    }
    open &= added == 0;
    causal &= i % keys > i / keys % queries ? added <= HIGHEST_MASKED_SCORE : added == 0;
    soft |= added != 0 && isfinite(added);
  }
  return open ? MASK_OPEN : !causal ? MASK_OTHER : soft ? MASK_SOFT_CAUSAL : MASK_CAUSAL;
}

static mask_kind classify(recogniser *s, irc_value mask, bool inverted) {
  mask_kind *kind = &s->kinds[mask][inverted];
  if (*kind == MASK_UNKNOWN) {
    irc_store store = {0};
    irc_tensor tensor;
    *kind = irc_try_evaluate(s->r.b.module, s->r.old, mask, MOST_MASK_WORK, &store, &tensor)
                ? classify_elements(&tensor, inverted)
                : MASK_OTHER;
    irc_store_free(&store);
  }
  // A mask with one row looks causal when it lets every query see the first key alone.
  const irc_type *type = &irc_at(s->r.old, mask)->type;
  const irc_type *scores = &s->match.softmax->type;
  int64_t rows = type->rank > 1 ? type->dims[type->rank - 2] : 1;
  return *kind == MASK_OPEN || rows == scores->dims[scores->rank - 2] ? *kind : MASK_OTHER;
}

// Regroups the leading axes of x, which broadcast to those of `from`, as those of `to`.
static irc_value regroup(irc_builder *b, irc_value x, irc_type from, irc_type to) {
  if (irc_same_shape(&from, &to)) {
    return x;
  }
  const irc_type *type = irc_type_of(b, x);
  for (int i = 1; i <= 2; i++) {
    from.dims[from.rank - i] = to.dims[to.rank - i] =
        type->rank >= i ? type->dims[type->rank - i] : 1;
  }
  return irc_reshape(b, irc_broadcast(b, x, from.dims, from.rank), to.dims, to.rank);
}

static void join_mask(recogniser *s, irc_value *masks, irc_op op, irc_value mask,
                      const irc_score_step *step) {
  mask = regroup(&s->r.b, mask, step->instruction->type, s->match.softmax->type);
  *masks = *masks == IRC_NO_VALUE ? mask : irc_binary(&s->r.b, op, *masks, mask);
}

// The new value of a condition. From and(causal, other), only `other` is left.
static irc_value without_causal(recogniser *s, irc_value condition) {
  const irc_instruction *both = irc_at(s->r.old, condition);
  for (int i = 0; both->op == IRC_OP_AND && i < 2; i++) {
    if (classify(s, both->operands[i], false) == MASK_CAUSAL) {
      s->causal = true;
      return s->r.mapped[both->operands[1 - i]];
    }
  }
  return s->r.mapped[condition];
}

// The new value of a step's mask. Decoders join their causal mask to one for padding, which alone
// is far smaller.
static irc_value remaining_mask(recogniser *s, const irc_score_step *step) {
  const irc_instruction *where = irc_at(s->r.old, step->mask);
  if (step->kind == IRC_STEP_KEEP) {
    return step->inverted ? irc_unary(&s->r.b, IRC_OP_NOT, s->r.mapped[step->mask])
                          : without_causal(s, step->mask);
  }
  double fill = 0;
  if (where->op != IRC_OP_WHERE || !irc_uniform_number(s->r.old, where->operands[2], &fill) ||
      fill != -INFINITY) {
    return s->r.mapped[step->mask];
  }
  irc_builder b = s->r.b;
  b.origin = where->origin;
  irc_value condition = without_causal(s, where->operands[0]);
  return condition == s->r.mapped[where->operands[0]]
             ? s->r.mapped[step->mask]
             : irc_where(&b, condition, s->r.mapped[where->operands[1]],
                         s->r.mapped[where->operands[2]]);
}

// Returns false for a step that the op cannot express.
static bool apply_step(recogniser *s, const irc_score_step *step) {
  irc_builder *b = &s->r.b;
  if (step->kind == IRC_STEP_SCALE) {
    s->scale *= step->number;
    if (s->added != IRC_NO_VALUE) {
      s->added = irc_binary_number(b, IRC_OP_MUL, s->added, step->number);
    }
    return true;
  }
  mask_kind kind = classify(s, step->mask, step->inverted);
  if (step->kind == IRC_STEP_KEEP && step->number != -INFINITY && kind != MASK_OPEN) {
    kind =
        kind == MASK_CAUSAL && step->number <= HIGHEST_MASKED_SCORE ? MASK_SOFT_CAUSAL : MASK_OTHER;
  }
  // Beside another mask, a soft one may be all that a row has left.
  bool is_alone = step == s->match.steps && s->added == IRC_NO_VALUE && s->allowed == IRC_NO_VALUE;
  if (kind == MASK_OPEN || kind == MASK_CAUSAL || (kind == MASK_SOFT_CAUSAL && is_alone)) {
    s->causal |= kind != MASK_OPEN;
    return true;
  }
  irc_value mask = remaining_mask(s, step);
  if (step->kind == IRC_STEP_ADD) {
    join_mask(s, &s->added, IRC_OP_ADD, irc_cast(b, mask, s->dtype), step);
    return s->allowed == IRC_NO_VALUE;
  }
  join_mask(s, &s->allowed, IRC_OP_AND, mask, step);
  return step->number == -INFINITY && s->added == IRC_NO_VALUE;
}

// The new value of a query or a key, without a constant factor that goes into the scale instead.
static irc_value without_factor(recogniser *s, irc_value value, const int *uses, int depth) {
  const irc_instruction *instruction = irc_at(s->r.old, value);
  if (uses[value] != 1 || depth == IRC_LONGEST_VIEW_CHAIN) {
    return s->r.mapped[value];
  }
  if (irc_is_plain_view(instruction->op)) {
    irc_value operand = without_factor(s, instruction->operands[0], uses, depth + 1);
    return operand == s->r.mapped[instruction->operands[0]]
               ? s->r.mapped[value]
               : irc_clone(&s->r.b, instruction, &operand);
  }
  int sides = instruction->op == IRC_OP_MUL ? 2 : instruction->op == IRC_OP_DIV ? 1 : 0;
  for (int i = 0; i < sides; i++) {
    double factor = 0;
    if (irc_uniform_number(s->r.old, instruction->operands[1 - i], &factor) && factor >= 1e-4 &&
        factor <= 1e4 &&
        irc_same_shape(&irc_operand(s->r.old, instruction, i)->type, &instruction->type)) {
      s->scale *= instruction->op == IRC_OP_DIV ? 1 / factor : factor;
      s->match.origin = irc_origin_merge(s->r.b.module, s->match.origin, instruction->origin);
      return s->r.mapped[instruction->operands[i]];
    }
  }
  return s->r.mapped[value];
}

// A factor as [batch..., row, column]. `outer` labels the batch axes, then two more that are
// ignored. A batch axis that the factor lacks gets extent 1.
static irc_value arrange(irc_builder *b, irc_value x, irc_ints labels, irc_ints outer, int64_t row,
                         int64_t column) {
  int64_t perm[IRC_MAX_RANK];
  int64_t shape[IRC_MAX_RANK];
  int rank = 0;
  for (int d = 0; d < outer.count; d++) {
    int64_t label = d == outer.count - 1 ? column : d == outer.count - 2 ? row : outer.items[d];
    int axis = irc_label_position(labels, label);
    shape[d] = axis < 0 ? 1 : irc_type_of(b, x)->dims[axis];
    if (axis >= 0) {
      perm[rank++] = axis;
    }
  }
  return irc_reshape(b, irc_transpose(b, x, perm, rank), shape, outer.count);
}

static irc_value build_query_or_key(recogniser *s, const int *uses, bool is_key) {
  const irc_instruction *scores = s->match.scores;
  int side = s->match.query_side ^ (int)is_key;
  irc_ints result = irc_get_ints(scores, "result");
  irc_value x = without_factor(s, scores->operands[side], uses, 0);
  x = arrange(&s->r.b, x, irc_side_labels(scores, side), result,
              result.items[result.count - (is_key ? 1 : 2)], s->match.depth_label);
  return regroup(&s->r.b, irc_cast(&s->r.b, x, s->dtype), scores->type, s->match.softmax->type);
}

static irc_value build_value(recogniser *s) {
  const irc_instruction *output = s->match.output;
  int side = s->match.weights_side;
  irc_ints weights = irc_side_labels(output, side);
  irc_value x = arrange(&s->r.b, s->r.operands[1 - side], irc_side_labels(output, 1 - side),
                        weights, weights.items[weights.count - 1], s->match.value_label);
  return regroup(&s->r.b, irc_cast(&s->r.b, x, s->dtype), irc_operand(s->r.old, output, side)->type,
                 s->match.softmax->type);
}

// Gives the op's result the axes and the type of the contraction that it replaces.
static irc_value restore_result(recogniser *s, irc_value attention) {
  const irc_instruction *output = s->match.output;
  irc_ints weights = irc_side_labels(output, s->match.weights_side);
  irc_ints result = irc_get_ints(output, "result");
  int64_t perm[IRC_MAX_RANK];
  int64_t shape[IRC_MAX_RANK];
  for (int d = 0; d < result.count; d++) {
    int axis = irc_label_position(weights, result.items[d]);
    perm[d] = axis < 0 ? result.count - 1 : axis;
    shape[perm[d]] = output->type.dims[d];
  }
  irc_builder *b = &s->r.b;
  irc_value x = irc_reshape(b, irc_cast(b, attention, output->type.dtype), shape, result.count);
  return irc_transpose(b, x, perm, result.count);
}

// The factors' type, or f32 if they or the masks disagree.
static irc_dtype working_type(const irc_attention_match *match) {
  irc_dtype dtype = match->output->type.dtype;
  bool agreed = match->scores->type.dtype == dtype;
  for (int i = 0; i < match->step_count; i++) {
    agreed &=
        match->steps[i].kind != IRC_STEP_ADD || match->steps[i].instruction->type.dtype == dtype;
  }
  return agreed ? dtype : IRC_F32;
}

// What it has built by the time it gives up is dead code.
static void replace_match(recogniser *s, const int *uses, const irc_pass_facts *facts) {
  irc_builder *b = &s->r.b;
  s->dtype = working_type(&s->match);
  s->scale = 1;
  s->causal = false;
  s->added = s->allowed = IRC_NO_VALUE;
  irc_value operands[4];
  operands[0] = build_query_or_key(s, uses, false);
  operands[1] = build_query_or_key(s, uses, true);
  operands[2] = build_value(s);
  bool fits = irc_attention_fits(irc_type_of(b, operands[0]), irc_type_of(b, operands[2]), facts);
  for (int i = s->match.step_count - 1; fits && i >= 0; i--) {
    fits = apply_step(s, &s->match.steps[i]);
  }
  if (!fits || irc_failed(b->diag)) {
    return;
  }
  operands[3] = s->added != IRC_NO_VALUE ? s->added : s->allowed;
  b->origin = s->match.origin;
  irc_value attention =
      irc_emit(b, IRC_OP_ATTENTION, operands, operands[3] != IRC_NO_VALUE ? 4 : 3,
               IRC_ATTRS(irc_float_attr("scale", s->scale), irc_int_attr("causal", s->causal),
                         irc_int_attr("zero_masked_rows", s->match.zero_masked_rows)));
  if (attention != IRC_NO_VALUE) {
    irc_at(b->function, attention)->name = s->r.instruction->name;
    irc_rewrite_replace(&s->r, restore_result(s, attention));
  }
}

bool irc_pass_recognise_attention(irc_module *module, irc_function *function,
                                  const irc_pass_facts *facts, irc_diag *diag) {
  if (facts->fusion == IRC_FUSE_WITHIN_SOURCE || irc_is_scheduled(function)) {
    return true;
  }
  recogniser s = {irc_rewrite_begin(module, function, diag)};
  s.kinds = irc_allocate((size_t)s.r.old->instructions.count, sizeof *s.kinds);
  int *uses = irc_count_uses(s.r.old);
  while (irc_rewrite_next(&s.r)) {
    if (s.r.instruction->op == IRC_OP_CONTRACT && irc_type_count(&s.r.instruction->type) > 0 &&
        irc_match_attention(module, s.r.old, uses, s.r.instruction, &s.match)) {
      replace_match(&s, uses, facts);
    }
  }
  free(uses);
  free(s.kinds);
  return irc_rewrite_end(&s.r);
}
