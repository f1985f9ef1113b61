// merge_contractions: computes the projections of one input, such as attention's Q, K and V, as one
// wider contraction whose result is then sliced.
#include "ir/origin.h"
#include "passes/pass.h"
#include "passes/support/match.h"
#include "passes/support/rewrite.h"

enum { MOST_MEMBERS = 4 };

// A contraction with constant weights, whose channels are the last axis of its result.
typedef struct {
  const irc_instruction *contract;
  irc_value result; // the contraction, or the sum of it and `bias`
  irc_value bias;   // or IRC_NO_VALUE
} member;

typedef struct {
  member members[MOST_MEMBERS];
  int count;
  irc_value merged; // the new value, once built
} group;

typedef struct {
  irc_rewrite r;
  int *uses;
  irc_value *last_user;
  bool *feeds_pointwise;
  int *group_of_input; // these two hold a position in `groups` plus one, or 0
  int *group_of_result;
  IRC_VECTOR(group) groups;
} merger;

static int64_t channels(const irc_instruction *contract) {
  return contract->type.dims[contract->type.rank - 1];
}

// The weights' axis of channels, or -1 if the contraction is no projection to a fixed width.
static int weight_axis(const irc_instruction *contract) {
  irc_ints result = irc_get_ints(contract, "result");
  if (result.count == 0 || irc_type_count(&contract->type) == 0 || irc_varies(channels(contract)) ||
      irc_label_position(irc_get_ints(contract, "lhs"), result.items[result.count - 1]) >= 0) {
    return -1;
  }
  return irc_label_position(irc_get_ints(contract, "rhs"), result.items[result.count - 1]);
}

static bool can_join(const irc_function *function, const group *g,
                     const irc_instruction *contract) {
  const irc_instruction *first = g->members[0].contract;
  if (g->count == MOST_MEMBERS || !irc_same_labels(first, contract)) {
    return false;
  }
  irc_type weights = irc_operand(function, contract, 1)->type;
  weights.dims[weight_axis(contract)] = channels(first);
  return irc_same_type(&weights, &irc_operand(function, first, 1)->type);
}

static member find_bias(const merger *m, irc_value value) {
  const irc_function *function = m->r.old;
  member found = {irc_at(function, value), value, IRC_NO_VALUE};
  const irc_type *type = &found.contract->type;
  const irc_instruction *add = irc_at(function, m->last_user[value]);
  if (m->uses[value] != 1 || add->op != IRC_OP_ADD || !irc_same_shape(&add->type, type)) {
    return found;
  }
  irc_value bias = add->operands[add->operands[0] == value ? 1 : 0];
  if (irc_op_is(irc_at(function, irc_view_source(function, bias))->op, IRC_TRAIT_CONSTANT) &&
      irc_varying_axis(&irc_at(function, bias)->type, type->rank) >= type->rank - 1) {
    found.result = m->last_user[value];
    found.bias = bias;
  }
  return found;
}

static void consider(merger *m, irc_value value) {
  const irc_function *function = m->r.old;
  const irc_instruction *contract = irc_at(function, value);
  if (contract->op != IRC_OP_CONTRACT || weight_axis(contract) < 0 ||
      !irc_is_private_constant(function, contract->operands[1], m->uses)) {
    return;
  }
  // An activation runs for free at the end of its own contraction, and would lose that place.
  member candidate = find_bias(m, value);
  if (m->feeds_pointwise[candidate.result]) {
    return;
  }
  int *number = &m->group_of_input[contract->operands[0]];
  if (*number == 0 || !can_join(function, &m->groups.items[*number - 1], contract)) {
    IRC_PUSH(m->groups, (group){.merged = IRC_NO_VALUE});
    *number = m->groups.count;
  }
  group *g = &m->groups.items[*number - 1];
  g->members[g->count++] = candidate;
  m->group_of_result[candidate.result] = *number;
}

// A later member's constants may not have been reached yet.
static irc_value copy_constant(irc_rewrite *r, irc_value value) {
  const irc_instruction *instruction = irc_at(r->old, value);
  irc_value operand =
      instruction->operand_count > 0 ? copy_constant(r, instruction->operands[0]) : IRC_NO_VALUE;
  return irc_clone(&r->b, instruction, &operand);
}

static irc_value bias_vector(irc_rewrite *r, const member *one) {
  irc_builder *b = &r->b;
  irc_value bias = one->bias == IRC_NO_VALUE ? irc_number(b, one->contract->type.dtype, -0.0)
                                             : copy_constant(r, one->bias);
  irc_value flat = irc_reshape(b, bias, IRC_INTS(irc_type_count(irc_type_of(b, bias))));
  return irc_broadcast(b, flat, IRC_INTS(channels(one->contract)));
}

static irc_value build_merged(irc_rewrite *r, const group *g) {
  irc_builder *b = &r->b;
  const irc_instruction *first = g->members[0].contract;
  irc_value weights[MOST_MEMBERS];
  irc_value biases[MOST_MEMBERS];
  irc_origin products = 0;
  irc_origin sums = 0;
  bool has_bias = false;
  for (int i = 0; i < g->count; i++) {
    const member *one = &g->members[i];
    weights[i] = copy_constant(r, one->contract->operands[1]);
    biases[i] = bias_vector(r, one);
    has_bias |= one->bias != IRC_NO_VALUE;
    products = irc_origin_merge(b->module, products, one->contract->origin);
    sums = irc_origin_merge(b->module, sums, irc_at(r->old, one->result)->origin);
  }
  b->origin = products;
  irc_value wide = irc_concat(b, weights, g->count, weight_axis(first));
  irc_value merged = irc_reemit(b, first, (irc_value[]){r->mapped[first->operands[0]], wide});
  if (has_bias) {
    b->origin = sums;
    merged = irc_binary(b, IRC_OP_ADD, merged, irc_concat(b, biases, g->count, 0));
  }
  if (merged != IRC_NO_VALUE) {
    irc_at(b->function, merged)->name = r->instruction->name;
  }
  return merged;
}

static void replace_member(irc_rewrite *r, group *g) {
  if (g->merged == IRC_NO_VALUE) {
    g->merged = build_merged(r, g);
  }
  int64_t start = 0;
  for (const member *one = g->members; one->result != r->value; one++) {
    start += channels(one->contract);
  }
  r->b.origin = 0; // the merged instructions have it, and the slice's readers should not
  irc_rewrite_replace(r, irc_slice_axis(&r->b, g->merged, r->instruction->type.rank - 1, start,
                                        start + channels(r->instruction), 1));
}

bool irc_pass_merge_contractions(irc_module *module, irc_function *function,
                                 const irc_pass_facts *facts, irc_diag *diag) {
  if (!facts->merge_contractions || facts->fusion == IRC_FUSE_WITHIN_SOURCE ||
      irc_is_scheduled(function)) {
    return true;
  }
  int count = function->instructions.count;
  merger m = {irc_rewrite_begin(module, function, diag),
              irc_count_uses(function),
              IRC_NEW(irc_value, count),
              IRC_NEW(bool, count),
              IRC_NEW(int, count),
              IRC_NEW(int, count)};
  for (irc_value v = 0; v < count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    for (int i = 0; i < instruction->operand_count; i++) {
      m.last_user[instruction->operands[i]] = v;
      m.feeds_pointwise[instruction->operands[i]] |=
          irc_op_is(instruction->op, IRC_TRAIT_POINTWISE);
    }
  }
  for (irc_value v = 0; v < count; v++) {
    consider(&m, v);
  }
  while (irc_rewrite_next(&m.r)) {
    int number = m.group_of_result[m.r.value];
    if (number > 0 && m.groups.items[number - 1].count > 1) {
      replace_member(&m.r, &m.groups.items[number - 1]);
    }
  }
  free(m.uses);
  free(m.last_user);
  free(m.feeds_pointwise);
  free(m.group_of_input);
  free(m.group_of_result);
  free(m.groups.items);
  return irc_rewrite_end(&m.r);
}
