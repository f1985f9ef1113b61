// Type rules for the ops that combine elements along axes: reductions, scans and contractions.
#include "ir/typing/rules.h"

#include "ir/attention.h"

#include <math.h>

static void remove_axes(irc_typing *t, const bool *reduced) {
  const irc_type *x = irc_rule_operand(t, 0);
  bool keep = irc_get_int(t->instruction, "keep_dims");
  t->result->rank = 0;
  for (int d = 0; d < x->rank; d++) {
    if (keep || !reduced[d]) {
      t->result->dims[t->result->rank++] = reduced[d] ? 1 : x->dims[d];
    }
  }
}

bool irc_rule_reduce(irc_typing *t) {
  int64_t axes[IRC_MAX_RANK] = {0};
  int count = irc_rule_axes(t, "axes", axes);
  if (count < 0) {
    return false;
  }
  bool reduced[IRC_MAX_RANK] = {0};
  for (int i = 0; i < count; i++) {
    reduced[axes[i]] = true;
  }
  for (int d = 0, i = 0; d < t->result->rank; d++) {
    if (reduced[d]) {
      axes[i++] = d;
    }
  }
  irc_rule_set_ints(t, "axes", axes, count);
  remove_axes(t, reduced);
  return true;
}

bool irc_rule_arg_reduce(irc_typing *t) {
  int axis = irc_rule_axis(t);
  if (axis < 0 || !irc_rule_needs(t, 1, t->result->dims[axis])) {
    return irc_rule_fail(t, "axis %d of %s is empty", axis, IRC_OPERAND_TEXT(t, 0));
  }
  bool reduced[IRC_MAX_RANK] = {0};
  reduced[axis] = true;
  remove_axes(t, reduced);
  t->result->dtype = IRC_I64;
  return true;
}

bool irc_rule_along_axis(irc_typing *t) {
  return irc_rule_axis(t) >= 0;
}

bool irc_rule_arg_sort(irc_typing *t) {
  t->result->dtype = IRC_I64;
  return irc_rule_axis(t) >= 0;
}

bool irc_rule_top_k(irc_typing *t) {
  int axis = irc_rule_axis(t);
  int64_t k = irc_get_int(t->instruction, "k");
  if (axis < 0 || !irc_rule_needs(t, 0, k) || !irc_rule_needs(t, k, t->result->dims[axis])) {
    return irc_rule_fail(t, "cannot take %s elements along axis %d of %s", IRC_SIZE_TEXT(t, k),
                         axis, IRC_OPERAND_TEXT(t, 0));
  }
  t->result->dims[axis] = k;
  t->instruction->result_count = 2;
  return true;
}

enum { LABEL_COUNT = 2 * IRC_MAX_RANK };

static bool check_labels(irc_typing *t, const char *name) {
  irc_ints labels = irc_get_ints(t->instruction, name);
  bool seen[LABEL_COUNT] = {0};
  for (int d = 0; d < labels.count; d++) {
    int64_t label = labels.items[d];
    if (label < 0 || label >= LABEL_COUNT || seen[label]) {
      return irc_rule_fail(t, "'%s' must hold different labels from 0 to %d", name,
                           LABEL_COUNT - 1);
    }
    seen[label] = true;
  }
  return true;
}

// Records the extents of an operand's labels, in `space`.
static bool bind_labels(irc_typing *t, const char *name, int operand, int64_t *space) {
  const irc_type *type = irc_rule_operand(t, operand);
  irc_ints labels = irc_get_ints(t->instruction, name);
  if (labels.count != type->rank) {
    return irc_rule_fail(t, "'%s' needs a label for each axis of %s", name,
                         IRC_OPERAND_TEXT(t, operand));
  }
  for (int d = 0; d < labels.count; d++) {
    int64_t *extent = &space[labels.items[d]];
    if (*extent >= 0 && *extent != type->dims[d]) {
      return irc_rule_fail(t, "label %" PRId64 " has different extents in %s and %s",
                           labels.items[d], IRC_OPERAND_TEXT(t, 0), IRC_OPERAND_TEXT(t, 1));
    }
    *extent = type->dims[d];
  }
  return true;
}

bool irc_rule_contract(irc_typing *t) {
  int64_t space[LABEL_COUNT];
  for (int label = 0; label < LABEL_COUNT; label++) {
    space[label] = -1;
  }
  if (!irc_rule_same_dtype(t, 0, 1) || !check_labels(t, "lhs") || !check_labels(t, "rhs") ||
      !check_labels(t, "result") || !bind_labels(t, "lhs", 0, space) ||
      !bind_labels(t, "rhs", 1, space)) {
    return false;
  }
  irc_ints labels = irc_get_ints(t->instruction, "result");
  t->result->rank = labels.count;
  for (int d = 0; d < labels.count && d < IRC_MAX_RANK; d++) {
    t->result->dims[d] = space[labels.items[d]];
    if (t->result->dims[d] < 0) {
      return irc_rule_fail(t, "the result's label %" PRId64 " is in neither operand",
                           labels.items[d]);
    }
    space[labels.items[d]] = 1;
  }
  double terms = 1;
  for (int label = 0; label < LABEL_COUNT; label++) {
    terms *= (double)irc_max(irc_size_bound(space[label]), 1);
  }
  return terms <= (double)IRC_MAX_ELEMENTS || irc_rule_fail(t, "each sum has more than 2^40 terms");
}

// Sets the result to the broadcast of all but the last two axes of the first `count` operands.
static bool broadcast_batches(irc_typing *t, int count) {
  t->result->rank = 0;
  for (int i = 0; i < count; i++) {
    irc_type batch = *irc_rule_operand(t, i);
    batch.rank = (int)irc_max(batch.rank - 2, 0);
    if (!irc_broadcast_shape(t->result, &batch)) {
      return irc_rule_fail(t, "the leading axes of %s and %s do not broadcast",
                           IRC_OPERAND_TEXT(t, 0), IRC_OPERAND_TEXT(t, i));
    }
  }
  return true;
}

static int64_t from_back(const irc_type *type, int position) {
  return type->dims[type->rank - position];
}

bool irc_rule_matmul(irc_typing *t) {
  const irc_type *a = irc_rule_operand(t, 0);
  const irc_type *b = irc_rule_operand(t, 1);
  if (a->rank == 0 || b->rank == 0) {
    return irc_rule_fail(t, "an operand is a scalar; use mul");
  }
  int64_t rows = from_back(b, b->rank > 1 ? 2 : 1);
  if (from_back(a, 1) != rows) {
    return irc_rule_fail(t, "cannot multiply %s by %s: the inner extents, %s and %s, differ",
                         IRC_OPERAND_TEXT(t, 0), IRC_OPERAND_TEXT(t, 1),
                         IRC_SIZE_TEXT(t, from_back(a, 1)), IRC_SIZE_TEXT(t, rows));
  }
  if (!irc_rule_same_dtype(t, 0, 1) || !broadcast_batches(t, 2)) {
    return false;
  }
  if (a->rank > 1) {
    t->result->dims[t->result->rank++] = from_back(a, 2);
  }
  if (b->rank > 1) {
    t->result->dims[t->result->rank++] = from_back(b, 1);
  }
  return true;
}

static bool check_mask(irc_typing *t, const irc_type *scores) {
  if (!irc_attention_mask(t->function, t->instruction)) {
    return true;
  }
  const irc_type *mask = irc_rule_operand(t, 3);
  if (mask->dtype != IRC_BOOL && mask->dtype != scores->dtype) {
    return irc_rule_fail(t, "the mask must be bool or %s, not %s", irc_dtype_name(scores->dtype),
                         IRC_OPERAND_TEXT(t, 3));
  }
  return irc_broadcasts_to(mask, scores) ||
         irc_rule_fail(t, "the mask, %s, does not broadcast to the scores, %s",
                       IRC_OPERAND_TEXT(t, 3), IRC_TYPE_TEXT(t, scores));
}

static bool check_offset(irc_typing *t, irc_type heads) {
  int offset = irc_attention_offset(t->function, t->instruction);
  if (!offset) {
    return t->instruction->operand_count < 5 ||
           irc_rule_fail(t, "the offset must be i32 or i64, not %s", IRC_OPERAND_TEXT(t, 4));
  }
  heads.dims[heads.rank - 2] = heads.dims[heads.rank - 1] = 1;
  heads.dtype = irc_rule_operand(t, offset)->dtype;
  return irc_broadcasts_to(irc_rule_operand(t, offset), &heads) ||
         irc_rule_fail(t, "the offset, %s, does not broadcast to one for each head, %s",
                       IRC_OPERAND_TEXT(t, offset), IRC_TYPE_TEXT(t, &heads));
}

bool irc_rule_attention(irc_typing *t) {
  const irc_type *q = irc_rule_operand(t, 0);
  const irc_type *k = irc_rule_operand(t, 1);
  const irc_type *v = irc_rule_operand(t, 2);
  if (q->rank < 2 || k->rank < 2 || v->rank < 2 || from_back(q, 1) != from_back(k, 1) ||
      from_back(k, 2) != from_back(v, 2)) {
    return irc_rule_fail(t,
                         "the operands must be [..., s, d], [..., t, d] and [..., t, e], not "
                         "%s, %s and %s",
                         IRC_OPERAND_TEXT(t, 0), IRC_OPERAND_TEXT(t, 1), IRC_OPERAND_TEXT(t, 2));
  }
  if (!irc_rule_same_dtype(t, 0, 2) || !broadcast_batches(t, 3)) {
    return false;
  }
  if (!irc_rule_given(t, "scale") && irc_varies(from_back(q, 1))) {
    return irc_rule_fail(t, "it needs a 'scale', since the last extent of %s varies",
                         IRC_OPERAND_TEXT(t, 0));
  }
  if (!irc_rule_given(t, "scale")) {
    irc_rule_attr(t, "scale")->number = 1 / sqrt((double)irc_max(from_back(q, 1), 1));
  }
  t->result->dims[t->result->rank++] = from_back(q, 2);
  irc_type scores = *t->result;
  scores.dims[scores.rank++] = from_back(k, 2);
  t->result->dims[t->result->rank++] = from_back(v, 1);
  int64_t window = irc_rule_attr(t, "window")->integer;
  if (window < 0 || window > INT32_MAX) {
    return irc_rule_fail(t, "window must be from 0 to %d, not %" PRId64, INT32_MAX, window);
  }
  return check_mask(t, &scores) && check_offset(t, scores);
}
