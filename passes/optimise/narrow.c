// narrow: computes only the part of each value that a later slice keeps. A classifier that reads
// one token then runs its last layer on that token alone.
#include "ir/attention.h"
#include "passes/pass.h"
#include "passes/support/match.h"
#include "passes/support/rewrite.h"
#include "passes/support/shape.h"

#include <string.h>

enum { WHOLE = -1 };

// A range of each axis. Until something needs the value, `used` is false. An end that varies is
// that of a whole axis, and as a handle it is above any other.
typedef struct {
  int64_t begin[IRC_MAX_RANK], end[IRC_MAX_RANK];
  bool used;
} box;

static box whole_box(const irc_type *type) {
  box whole = {.used = true};
  memcpy(whole.end, type->dims, (size_t)type->rank * sizeof *type->dims);
  return whole;
}

static bool same_box(const box *x, const box *y) {
  return memcmp(x->begin, y->begin, sizeof x->begin) == 0 &&
         memcmp(x->end, y->end, sizeof x->end) == 0;
}

static void follow_reshape(const irc_rewrite *r, const irc_type *from, const irc_type *to,
                           int *follows) {
  irc_sizes *sizes = r->b.module->sizes;
  for (irc_axis_run run = {0}; irc_next_axis_run(sizes, from, to, &run);) {
    if (run.from_end - run.from_begin == 1 && run.to_end - run.to_begin == 1 &&
        irc_same_count(sizes, from, to)) {
      follows[run.from_begin] = run.to_begin;
    }
  }
}

static void follow_reduction(const irc_instruction *reduce, int rank, int *follows) {
  irc_ints axes = irc_get_ints(reduce, "axes");
  for (int d = 0, next = 0; d < rank; d++) {
    bool reduced = next < axes.count && axes.items[next] == d;
    next += reduced;
    follows[d] = reduced ? WHOLE : d - (rank == reduce->type.rank ? 0 : next);
  }
}

static void follow_labels(irc_ints labels, irc_ints result, int *follows) {
  for (int d = 0; d < labels.count; d++) {
    for (int kept = 0; kept < result.count; kept++) {
      follows[d] = labels.items[d] == result.items[kept] ? kept : follows[d];
    }
  }
}

static void follow_broadcast(const irc_type *from, const irc_type *to, int count, int *follows) {
  for (int d = 0; d < count; d++) {
    follows[d] = from->dims[d] == 1 ? WHOLE : d + to->rank - from->rank;
  }
}

// For each axis of an operand, the axis of the result that it goes along with, or WHOLE.
static void follow_axes(const irc_rewrite *r, const irc_instruction *user, int operand,
                        int *follows) {
  const irc_function *function = r->old;
  const irc_type *from = &irc_operand(function, user, operand)->type;
  for (int d = 0; d < from->rank; d++) {
    follows[d] = WHOLE;
  }
  if (irc_type_count(from) == 0 || irc_type_count(&user->type) == 0) {
    return;
  }
  if (irc_op_is(user->op, IRC_TRAIT_POINTWISE) || user->op == IRC_OP_BROADCAST) {
    follow_broadcast(from, &user->type, from->rank, follows);
  } else if (irc_op_is(user->op, IRC_TRAIT_REDUCTION)) {
    follow_reduction(user, from->rank, follows);
  } else if (user->op == IRC_OP_RESHAPE) {
    follow_reshape(r, from, &user->type, follows);
  } else if (user->op == IRC_OP_TRANSPOSE) {
    for (int d = 0; d < from->rank; d++) {
      follows[irc_get_ints(user, "perm").items[d]] = d;
    }
  } else if (user->op == IRC_OP_CONTRACT) {
    follow_labels(irc_get_ints(user, operand ? "rhs" : "lhs"), irc_get_ints(user, "result"),
                  follows);
  } else if (user->op == IRC_OP_ATTENTION) {
    bool by_position = irc_get_int(user, "causal") || irc_get_int(user, "window") ||
                       irc_attention_offset(function, user);
    bool has_queries = (operand == 0 || operand == 3) && !by_position;
    follow_broadcast(from, &user->type, from->rank - (has_queries ? 1 : 2), follows);
  }
}

static bool is_forward_slice(const irc_function *function, const irc_instruction *instruction) {
  bool forward =
      irc_is_fixed_slice(function, instruction) && irc_type_count(&instruction->type) > 0;
  for (int d = 0; d < instruction->type.rank && forward; d++) {
    forward = irc_get_ints(instruction, "steps").items[d] > 0;
  }
  return forward;
}

// Widens the box to what the instruction can compute by itself.
static box computable_box(const irc_rewrite *r, const irc_instruction *user, box wanted) {
  const irc_function *function = r->old;
  box result = whole_box(&user->type);
  if (!wanted.used || same_box(&wanted, &result)) {
    return result;
  }
  if (is_forward_slice(r->old, user)) {
    return wanted;
  }
  for (int i = 0; i < user->operand_count; i++) {
    int follows[IRC_MAX_RANK];
    follow_axes(r, user, i, follows);
    for (int d = 0; d < irc_operand(function, user, i)->type.rank; d++) {
      if (follows[d] != WHOLE) {
        result.begin[follows[d]] = wanted.begin[follows[d]];
        result.end[follows[d]] = wanted.end[follows[d]];
      }
    }
  }
  return result;
}

static box operand_box(const irc_rewrite *r, const irc_instruction *user, int operand,
                       const box *own) {
  const irc_function *function = r->old;
  const irc_type *from = &irc_operand(function, user, operand)->type;
  box needed = whole_box(from);
  bool slices = is_forward_slice(r->old, user);
  int follows[IRC_MAX_RANK];
  follow_axes(r, user, operand, follows);
  for (int d = 0; d < from->rank; d++) {
    if (slices) {
      int64_t start = irc_get_ints(user, "starts").items[d];
      int64_t step = irc_get_ints(user, "steps").items[d];
      needed.begin[d] = start + (own->begin[d] * step);
      needed.end[d] =
          irc_varies(own->end[d]) ? own->end[d] : start + ((own->end[d] - 1) * step) + 1;
    } else if (follows[d] != WHOLE) {
      needed.begin[d] = own->begin[follows[d]];
      needed.end[d] = own->end[follows[d]];
    }
  }
  return needed;
}

static void include(box *all, const box *part) {
  for (int d = 0; d < IRC_MAX_RANK; d++) {
    all->begin[d] = all->used ? irc_min(all->begin[d], part->begin[d]) : part->begin[d];
    all->end[d] = irc_max(all->end[d], part->end[d]);
  }
  all->used = true;
}

// The part of each value that is to be computed.
static box *find_boxes(const irc_rewrite *r) {
  const irc_function *function = r->old;
  box *boxes = IRC_NEW(box, function->instructions.count);
  for (int i = 0; i < function->outputs.count; i++) {
    irc_value output = function->outputs.items[i].value;
    boxes[output] = whole_box(&irc_at(function, output)->type);
  }
  for (irc_value v = function->instructions.count - 1; v >= 0; v--) {
    const irc_instruction *user = irc_at(function, v);
    boxes[v] = computable_box(r, user, boxes[v]);
    for (int i = 0; i < user->operand_count; i++) {
      box needed = operand_box(r, user, i, &boxes[v]);
      include(&boxes[user->operands[i]], &needed);
    }
  }
  return boxes;
}

// Cuts `wanted` out of a value that holds `held`.
static irc_value cut(irc_builder *b, irc_value x, const box *held, const box *wanted,
                     const int64_t *steps) {
  int rank = irc_type_of(b, x)->rank;
  int64_t starts[IRC_MAX_RANK] = {0};
  int64_t ends[IRC_MAX_RANK] = {0};
  for (int d = 0; d < rank; d++) {
    starts[d] = wanted->begin[d] - held->begin[d];
    ends[d] = wanted->end[d] - held->begin[d];
  }
  irc_attr attrs[] = {irc_ints_attr("starts", starts, rank), irc_ints_attr("ends", ends, rank),
                      irc_ints_attr("steps", steps, rank)};
  return irc_emit(b, IRC_OP_SLICE, &x, 1, attrs, steps ? 3 : 2);
}

static void narrow_instruction(irc_rewrite *r, const box *boxes) {
  const irc_instruction *user = r->instruction;
  const box *own = &boxes[r->value];
  for (int i = 0; i < user->operand_count; i++) {
    const box *held = &boxes[user->operands[i]];
    box needed = operand_box(r, user, i, own);
    if (is_forward_slice(r->old, user)) {
      irc_rewrite_replace(
          r, cut(&r->b, r->operands[0], held, &needed, irc_get_ints(user, "steps").items));
      return;
    }
    if (!same_box(held, &needed)) {
      r->operands[i] = cut(&r->b, r->operands[i], held, &needed, NULL);
    }
  }
  box whole = whole_box(&user->type);
  if (same_box(own, &whole)) {
    return;
  }
  int64_t shape[IRC_MAX_RANK] = {0};
  for (int d = 0; d < user->type.rank; d++) {
    shape[d] = own->end[d] - own->begin[d];
  }
  irc_attr shaped = irc_ints_attr("shape", shape, user->type.rank);
  bool has_shape = user->op == IRC_OP_RESHAPE || user->op == IRC_OP_BROADCAST;
  irc_rewrite_replace(r, irc_emit(&r->b, user->op, r->operands, user->operand_count,
                                  has_shape ? &shaped : user->attrs, user->attr_count));
}

static bool has_slice(const irc_function *function) {
  for (irc_value v = 0; v < function->instructions.count; v++) {
    if (irc_at(function, v)->op == IRC_OP_SLICE) {
      return true;
    }
  }
  return false;
}

bool irc_pass_narrow(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                     irc_diag *diag) {
  (void)facts;
  if (!has_slice(function) || irc_is_scheduled(function)) {
    return true;
  }
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  box *boxes = find_boxes(&r);
  while (irc_rewrite_next(&r)) {
    narrow_instruction(&r, boxes);
  }
  free(boxes);
  return irc_rewrite_end(&r);
}
