// Finding attention among primitives, by walking back from its last contraction.
#include "ir/origin.h"
#include "passes/support/attention.h"
#include "passes/support/match.h"

#include <math.h>

typedef struct {
  const irc_function *function;
  const int *uses;
  irc_attention_match *match;
  IRC_VECTOR(irc_origin) origins;
} matcher;

// The value's instruction, if it has this op and this many readers. It becomes part of the match.
static const irc_instruction *take(matcher *m, irc_value value, irc_op op, int uses) {
  const irc_instruction *instruction = irc_at(m->function, value);
  if (instruction->op != op || m->uses[value] != uses) {
    return NULL;
  }
  IRC_PUSH(m->origins, instruction->origin);
  return instruction;
}

static bool is_narrow_float(irc_dtype dtype) {
  return irc_is_float(dtype) && dtype != IRC_F64;
}

// Whether the result has the operand's matrices, and at most regroups the axes that count them.
static bool keeps_matrices(const irc_type *result, const irc_type *operand) {
  return result->rank >= 2 && operand->rank >= 2 && is_narrow_float(operand->dtype) &&
         irc_type_count(result) == irc_type_count(operand) &&
         result->dims[result->rank - 1] == operand->dims[operand->rank - 1] &&
         result->dims[result->rank - 2] == operand->dims[operand->rank - 2];
}

// Steps back over casts and reshapes. `uses` is how many readers the value must have, and changes
// to that of the value returned.
static irc_value skip_conversions(matcher *m, irc_value value, int *uses) {
  for (int i = 0; i < IRC_LONGEST_VIEW_CHAIN; i++) {
    const irc_instruction *instruction = irc_at(m->function, value);
    if ((instruction->op != IRC_OP_CAST && instruction->op != IRC_OP_RESHAPE) ||
        !keeps_matrices(&instruction->type, &irc_operand(m->function, instruction, 0)->type) ||
        take(m, value, instruction->op, *uses) == NULL) {
      break;
    }
    value = instruction->operands[0];
    *uses = 1;
  }
  return value;
}

// Steps back over where(is_nan(x), 0, x).
static irc_value skip_nan_guard(matcher *m, irc_value value, int *uses) {
  const irc_instruction *where = irc_at(m->function, value);
  if (where->op != IRC_OP_WHERE) {
    return value;
  }
  double fill = 0;
  const irc_instruction *test = take(m, where->operands[0], IRC_OP_IS_NAN, 1);
  if (test == NULL || test->operands[0] != where->operands[2] ||
      !irc_same_shape(&where->type, &test->type) ||
      !irc_uniform_number(m->function, where->operands[1], &fill) || fill != 0 ||
      take(m, value, IRC_OP_WHERE, *uses) == NULL) {
    return value;
  }
  m->match->zero_masked_rows = true;
  *uses = 2;
  return where->operands[2];
}

// Takes `op(x, reduction(x))` along the last axis, and returns x.
static irc_value take_row_step(matcher *m, irc_value value, irc_op op, irc_op reduction, int uses) {
  const irc_instruction *step = take(m, value, op, uses);
  const irc_instruction *reduce = step != NULL ? take(m, step->operands[1], reduction, 1) : NULL;
  if (reduce == NULL || reduce->operands[0] != step->operands[0]) {
    return IRC_NO_VALUE;
  }
  irc_ints axes = irc_get_ints(reduce, "axes");
  bool along_rows =
      irc_get_int(reduce, "keep_dims") && axes.count == 1 && axes.items[0] == step->type.rank - 1;
  return along_rows ? step->operands[0] : IRC_NO_VALUE;
}

// Returns the softmax's operand.
static irc_value take_softmax(matcher *m, irc_value weights) {
  int uses = 1;
  weights = skip_conversions(m, weights, &uses);
  weights = skip_nan_guard(m, weights, &uses);
  weights = skip_conversions(m, weights, &uses);
  m->match->softmax = irc_at(m->function, weights);
  irc_value powers = take_row_step(m, weights, IRC_OP_DIV, IRC_OP_REDUCE_SUM, uses);
  const irc_instruction *exp = powers != IRC_NO_VALUE ? take(m, powers, IRC_OP_EXP, 2) : NULL;
  return exp != NULL ? take_row_step(m, exp->operands[0], IRC_OP_SUB, IRC_OP_REDUCE_MAX, 1)
                     : IRC_NO_VALUE;
}

// Reads the instruction as a step on its operand at `position`.
static bool read_step(const matcher *m, const irc_instruction *instruction, int position,
                      irc_score_step *step) {
  irc_op op = instruction->op;
  const irc_value *operands = instruction->operands;
  *step = (irc_score_step){IRC_STEP_SCALE, instruction};
  if (op == IRC_OP_WHERE && position > 0) {
    *step = (irc_score_step){IRC_STEP_KEEP, instruction, operands[0], position == 2};
    return irc_uniform_number(m->function, operands[3 - position], &step->number);
  }
  if (op == IRC_OP_ADD) {
    *step = (irc_score_step){IRC_STEP_ADD, instruction, operands[1 - position]};
    return true;
  }
  if ((op != IRC_OP_MUL && (op != IRC_OP_DIV || position != 0)) ||
      !irc_uniform_number(m->function, operands[1 - position], &step->number)) {
    return false;
  }
  step->number = op == IRC_OP_DIV ? 1 / step->number : step->number;
  return step->number > 0 && isfinite(step->number);
}

// Whether the result is [batch..., query, key], where the two factors share only batch axes and one
// summed axis.
static bool read_score_labels(irc_attention_match *match) {
  irc_ints result = irc_get_ints(match->scores, "result");
  int64_t key = result.items[result.count - 1];
  int64_t query = result.items[result.count - 2];
  match->query_side = irc_label_position(irc_side_labels(match->scores, 0), key) < 0 ? 0 : 1;
  irc_ints queries = irc_side_labels(match->scores, match->query_side);
  irc_ints keys = irc_side_labels(match->scores, 1 - match->query_side);
  int summed = 0;
  for (int d = 0; d < queries.count + keys.count; d++) {
    int64_t label = d < queries.count ? queries.items[d] : keys.items[d - queries.count];
    if (irc_label_position(result, label) < 0) {
      match->depth_label = label;
      summed++;
    }
  }
  return summed == 2 && irc_label_position(queries, match->depth_label) >= 0 &&
         irc_label_position(keys, match->depth_label) >= 0 &&
         irc_label_position(queries, key) < 0 && irc_label_position(keys, query) < 0;
}

// Either operand of a sum may be the scores, so a failed branch is undone. `tries` bounds the
// search.
static bool take_scores(matcher *m, irc_value value, int uses, int *tries) {
  irc_attention_match *match = m->match;
  value = skip_conversions(m, value, &uses);
  const irc_instruction *instruction = take(m, value, irc_at(m->function, value)->op, uses);
  if (instruction == NULL || --*tries < 0) {
    return false;
  }
  if (instruction->op == IRC_OP_CONTRACT) {
    match->scores = instruction;
    return read_score_labels(match);
  }
  int taken = m->origins.count;
  int position = match->step_count;
  for (int i = 0; position < IRC_MOST_SCORE_STEPS && i < instruction->operand_count; i++) {
    m->origins.count = taken;
    match->step_count = position + 1;
    if (read_step(m, instruction, i, &match->steps[position]) &&
        keeps_matrices(&instruction->type, &irc_operand(m->function, instruction, i)->type) &&
        take_scores(m, instruction->operands[i], 1, tries)) {
      return true;
    }
  }
  return false;
}

// Whether the weights are [batch..., query, key] and the values have the key axis, one axis of
// their own, and otherwise only batch axes. Only the key axis is summed.
static bool read_output_labels(irc_attention_match *match) {
  irc_ints weights = irc_side_labels(match->output, match->weights_side);
  irc_ints values = irc_side_labels(match->output, 1 - match->weights_side);
  irc_ints result = irc_get_ints(match->output, "result");
  if (weights.count < 2 || result.count != weights.count) {
    return false;
  }
  int own = 0;
  for (int d = 0; d < values.count; d++) {
    if (irc_label_position(weights, values.items[d]) < 0) {
      match->value_label = values.items[d];
      own++;
    }
  }
  int64_t key = weights.items[weights.count - 1];
  return own == 1 && irc_label_position(result, key) < 0 && irc_label_position(values, key) >= 0 &&
         irc_label_position(values, weights.items[weights.count - 2]) < 0;
}

static bool match_side(matcher *m, const irc_instruction *output, int side) {
  *m->match = (irc_attention_match){.output = output, .weights_side = side};
  m->origins.count = 0;
  if (!is_narrow_float(output->type.dtype) || !read_output_labels(m->match)) {
    return false;
  }
  irc_value scores = take_softmax(m, output->operands[side]);
  int tries = 4 * IRC_MOST_SCORE_STEPS;
  return scores != IRC_NO_VALUE && take_scores(m, scores, 2, &tries);
}

bool irc_match_attention(irc_module *module, const irc_function *function, const int *uses,
                         const irc_instruction *output, irc_attention_match *match) {
  matcher m = {function, uses, match};
  bool found = match_side(&m, output, 0) || match_side(&m, output, 1);
  match->origin = output->origin;
  for (int i = 0; found && i < m.origins.count; i++) {
    match->origin = irc_origin_merge(module, match->origin, m.origins.items[i]);
  }
  free(m.origins.items);
  return found;
}
