// Type rules for the ops that only move elements: views and indexing.
#include "ir/typing/rules.h"

#include <string.h>

static bool take_shape(irc_typing *t) {
  irc_ints shape = irc_get_ints(t->instruction, "shape");
  t->result->rank = shape.count;
  for (int d = 0; d < shape.count && d < IRC_MAX_RANK; d++) {
    t->result->dims[d] = shape.items[d];
  }
  return shape.count <= IRC_MAX_RANK || irc_type_check_in(t->sizes, t->result, t->diag);
}

bool irc_rule_reshape(irc_typing *t) {
  int64_t count = irc_size_count(t->sizes, t->result);
  if (!take_shape(t)) {
    return false;
  }
  irc_type written = *t->result;
  int open = -1;
  for (int d = 0; d < written.rank; d++) {
    if (written.dims[d] == -1 && open >= 0) {
      return irc_rule_fail(t, "only one extent may be -1");
    }
    if (written.dims[d] == -1) {
      open = d;
      t->result->dims[d] = 1;
    }
  }
  if (!irc_type_check_in(t->sizes, t->result, t->diag)) {
    return false;
  }
  if (open >= 0 && irc_type_count(t->result) == 0) {
    return irc_rule_fail(t, "an extent of -1 is ambiguous beside one of 0");
  }
  if (open >= 0) {
    t->result->dims[open] = irc_size_div(t->sizes, count, irc_size_count(t->sizes, t->result));
  }
  irc_rule_set_ints(t, "shape", t->result->dims, t->result->rank);
  int64_t made = irc_size_count(t->sizes, t->result);
  return (irc_rule_needs(t, made, count) && irc_rule_needs(t, count, made)) ||
         irc_rule_fail(t, "the %s elements of %s do not make %s", IRC_SIZE_TEXT(t, count),
                       IRC_OPERAND_TEXT(t, 0), IRC_TYPE_TEXT(t, &written));
}

bool irc_rule_transpose(irc_typing *t) {
  const irc_type *x = irc_rule_operand(t, 0);
  int64_t perm[IRC_MAX_RANK] = {0};
  int count = irc_rule_axes(t, "perm", perm);
  if (count != x->rank) {
    return irc_rule_fail(t, "'perm' must name each of the %d axes of %s", x->rank,
                         IRC_OPERAND_TEXT(t, 0));
  }
  for (int d = 0; d < count; d++) {
    perm[d] = irc_rule_given(t, "perm") ? perm[d] : count - 1 - d;
    t->result->dims[d] = x->dims[perm[d]];
  }
  irc_rule_set_ints(t, "perm", perm, count);
  return true;
}

bool irc_rule_broadcast(irc_typing *t) {
  return take_shape(t) && (irc_broadcasts_to(irc_rule_operand(t, 0), t->result) ||
                           irc_rule_fail(t, "%s does not broadcast to %s", IRC_OPERAND_TEXT(t, 0),
                                         IRC_TYPE_TEXT(t, t->result)));
}

// Takes one axis as NumPy does, rewrites its three numbers in normal form, and returns its extent.
static int64_t slice_axis(int64_t extent, int64_t *start, int64_t *end, int64_t *step) {
  int64_t lowest = *step > 0 ? 0 : -1;
  int64_t first = irc_min(irc_max(*start + (*start < 0 ? extent : 0), lowest), extent + lowest);
  int64_t stop = irc_min(irc_max(*end + (*end < 0 ? extent : 0), lowest), extent + lowest);
  int64_t stride = irc_min(irc_max(*step, -extent - 1), extent + 1);
  int64_t span = stride > 0 ? stop - first : first - stop;
  int64_t count = span > 0 ? irc_ceil_div(span, llabs(stride)) : 0;
  *start = count > 0 ? first : 0;
  *step = count > 1 ? stride : 1;
  *end = *start + (count - 1) * *step + (*step > 0 ? 1 : -1);
  // An end of -1 would count from the back.
  *end -= *end < 0 ? extent : 0;
  return count;
}

// Bounds do not show this for an extent that may be negative, in a run that is then refused.
static bool is_clamped(const irc_sizes *s, int64_t place, int64_t lowest, int64_t highest) {
  const irc_size_node *node = irc_size_node_of(s, place);
  if (node == NULL || node->op != IRC_SIZE_MIN || place == highest) {
    return place == highest;
  }
  int own = node->operands[0] == highest;
  return node->operands[1 - own] == highest && irc_size_low(s, node->operands[own]) >= lowest;
}

// A place on an axis, from either end, as one from `lowest` to extent + lowest.
static int64_t clamp_place(irc_sizes *s, int64_t place, int64_t extent, int64_t lowest) {
  int64_t highest = irc_size_add(s, extent, lowest);
  if (lowest == 0 && is_clamped(s, place, lowest, highest)) {
    return place;
  }
  if (!irc_varies(place)) {
    place = irc_min(irc_max(place, -2 * IRC_MAX_ELEMENTS), 2 * IRC_MAX_ELEMENTS);
  }
  place = irc_size_choose(s, place, 0, irc_size_add(s, place, extent), place);
  return place == lowest || is_clamped(s, place, lowest, highest)
             ? place
             : irc_size_min(s, irc_size_max(s, place, lowest), highest);
}

// The same where something varies. A backward slice may start and end at -1, before the first
// element, so both are written from the back.
static int64_t slice_varying_axis(irc_sizes *s, int64_t extent, int64_t *start, int64_t *end,
                                  int64_t *step) {
  *step = irc_min(irc_max(*step, -IRC_MAX_ELEMENTS), IRC_MAX_ELEMENTS);
  bool forward = *step > 0;
  int64_t first = clamp_place(s, *start, extent, forward ? 0 : -1);
  int64_t stop = clamp_place(s, *end, extent, forward ? 0 : -1);
  *start = forward ? first : irc_size_sub(s, first, extent);
  *end = forward ? stop : irc_size_sub(s, stop, extent);
  int64_t span = forward ? irc_size_sub(s, stop, first) : irc_size_sub(s, first, stop);
  return irc_size_ceil_div(s, span == extent ? span : irc_size_max(s, span, 0), llabs(*step));
}

static bool slice_varies(const irc_sizes *s, int64_t extent, int64_t start, int64_t end) {
  return irc_varies(extent) || irc_size_node_of(s, start) != NULL ||
         irc_size_node_of(s, end) != NULL;
}

bool irc_rule_slice(irc_typing *t) {
  int rank = t->result->rank;
  int64_t axes[IRC_MAX_RANK] = {0};
  int count = irc_rule_axes(t, "axes", axes);
  if (!irc_rule_given(t, "axes")) {
    count = (int)irc_min(count, irc_get_ints(t->instruction, "starts").count);
  }
  if (count < 0) {
    return false;
  }
  const int64_t *given_starts = irc_rule_list(t, "starts", count, 0, INT64_MIN, INT64_MAX);
  const int64_t *given_ends = irc_rule_list(t, "ends", count, 0, INT64_MIN, INT64_MAX);
  const int64_t *given_steps = irc_rule_list(t, "steps", count, 1, INT64_MIN, INT64_MAX);
  if (!given_starts || !given_ends || !given_steps) {
    return false;
  }
  int64_t all[IRC_MAX_RANK] = {0};
  int64_t starts[IRC_MAX_RANK] = {0};
  int64_t ends[IRC_MAX_RANK] = {0};
  int64_t steps[IRC_MAX_RANK] = {0};
  for (int d = 0; d < rank; d++) {
    all[d] = d;
    ends[d] = t->result->dims[d];
    steps[d] = 1;
  }
  for (int i = 0; i < count; i++) {
    int64_t d = axes[i];
    starts[d] = given_starts[i];
    ends[d] = given_ends[i];
    steps[d] = given_steps[i];
    if (steps[d] == 0) {
      return irc_rule_fail(t, "a step must not be 0");
    }
    // What varies may clamp to plain numbers.
    int64_t extent = t->result->dims[d];
    if (slice_varies(t->sizes, extent, starts[d], ends[d])) {
      t->result->dims[d] = slice_varying_axis(t->sizes, extent, &starts[d], &ends[d], &steps[d]);
    }
    if (!slice_varies(t->sizes, extent, starts[d], ends[d])) {
      t->result->dims[d] = slice_axis(extent, &starts[d], &ends[d], &steps[d]);
    }
  }
  irc_rule_set_ints(t, "axes", all, rank);
  irc_rule_set_ints(t, "starts", starts, rank);
  irc_rule_set_ints(t, "ends", ends, rank);
  irc_rule_set_ints(t, "steps", steps, rank);
  return true;
}

bool irc_rule_pad(irc_typing *t) {
  int rank = t->result->rank;
  const int64_t *before = irc_rule_list(t, "before", rank, 0, -IRC_MAX_ELEMENTS, IRC_MAX_ELEMENTS);
  const int64_t *after = irc_rule_list(t, "after", rank, 0, -IRC_MAX_ELEMENTS, IRC_MAX_ELEMENTS);
  const int64_t *interior = irc_rule_list(t, "interior", rank, 0, 0, IRC_MAX_STRIDE);
  if (!before || !after || !interior || !irc_rule_same_dtype(t, 0, 1)) {
    return false;
  }
  if (t->instruction->operand_count > 1 && irc_rule_operand(t, 1)->rank != 0) {
    return irc_rule_fail(t, "the fill must be a scalar, not %s", IRC_OPERAND_TEXT(t, 1));
  }
  for (int d = 0; d < rank; d++) {
    irc_sizes *s = t->sizes;
    int64_t *extent = &t->result->dims[d];
    int64_t gaps = interior[d] ? irc_size_max(s, irc_size_add(s, *extent, -1), 0) : 0;
    *extent = irc_size_add(s, irc_size_affine(s, gaps, interior[d], *extent),
                           irc_size_add(s, before[d], after[d]));
    if (!irc_rule_needs(t, 0, *extent)) {
      return irc_rule_fail(t, "more is cropped from axis %d than %s has", d,
                           IRC_OPERAND_TEXT(t, 0));
    }
  }
  return true;
}

// Checks the indices in operand 1, and returns the axis that they index, or -1.
static int indexed_axis(irc_typing *t) {
  const irc_type *indices = irc_rule_operand(t, 1);
  if (!irc_is_integer(indices->dtype)) {
    irc_rule_fail(t, "the indices must be integers, not %s", IRC_OPERAND_TEXT(t, 1));
    return -1;
  }
  return irc_rule_axis(t);
}

static bool check_readable(irc_typing *t, int axis) {
  int64_t extent = irc_rule_operand(t, 0)->dims[axis];
  return irc_size_low(t->sizes, extent) > 0 ||
         irc_rule_needs(t, irc_size_min(t->sizes, irc_size_count(t->sizes, t->result), 1),
                        extent) ||
         irc_rule_fail(t, "axis %d of %s is empty", axis, IRC_OPERAND_TEXT(t, 0));
}

bool irc_rule_gather(irc_typing *t) {
  const irc_type *x = irc_rule_operand(t, 0);
  const irc_type *indices = irc_rule_operand(t, 1);
  int axis = indexed_axis(t);
  t->result->rank += indices->rank - 1;
  if (axis < 0 || t->result->rank > IRC_MAX_RANK) {
    return axis >= 0 && irc_type_check_in(t->sizes, t->result, t->diag);
  }
  for (int d = axis; d < t->result->rank; d++) {
    t->result->dims[d] =
        d < axis + indices->rank ? indices->dims[d - axis] : x->dims[d - indices->rank + 1];
  }
  return check_readable(t, axis);
}

static bool check_element_indices(irc_typing *t, int axis) {
  const irc_type *x = irc_rule_operand(t, 0);
  const irc_type *indices = irc_rule_operand(t, 1);
  bool fits = indices->rank == x->rank;
  for (int d = 0; fits && d < x->rank; d++) {
    fits = d == axis || irc_rule_needs(t, indices->dims[d], x->dims[d]);
  }
  return fits ||
         irc_rule_fail(t, "the indices, %s, need the rank of %s, and no larger extent off axis %d",
                       IRC_OPERAND_TEXT(t, 1), IRC_OPERAND_TEXT(t, 0), axis);
}

bool irc_rule_gather_elements(irc_typing *t) {
  int axis = indexed_axis(t);
  *t->result = *irc_rule_operand(t, 1);
  t->result->dtype = irc_rule_operand(t, 0)->dtype;
  return axis >= 0 && check_element_indices(t, axis) && check_readable(t, axis);
}

bool irc_rule_scatter(irc_typing *t) {
  int axis = indexed_axis(t);
  if (axis < 0 || !check_element_indices(t, axis)) {
    return false;
  }
  irc_type updates = *irc_rule_operand(t, 1);
  updates.dtype = t->result->dtype;
  if (!irc_same_type(&updates, irc_rule_operand(t, 2))) {
    return irc_rule_fail(t, "the updates must be %s, not %s", IRC_TYPE_TEXT(t, &updates),
                         IRC_OPERAND_TEXT(t, 2));
  }
  const char *reduction = irc_get_string(t->instruction, "reduction");
  if (strcmp(reduction, "add") == 0 || strcmp(reduction, "mul") == 0) {
    return updates.dtype != IRC_BOOL || irc_rule_fail(t, "bools are combined with min or max");
  }
  return strcmp(reduction, "none") == 0 || strcmp(reduction, "min") == 0 ||
         strcmp(reduction, "max") == 0 ||
         irc_rule_fail(t, "'reduction' is none, add, mul, min or max, not '%s'", reduction);
}

bool irc_rule_update_slice(irc_typing *t) {
  int axis = irc_rule_axis(t);
  if (axis < 0 || !irc_rule_same_dtype(t, 0, 1)) {
    return false;
  }
  irc_type widened = *irc_rule_operand(t, 1);
  bool fits = irc_rule_needs(t, widened.dims[axis], t->result->dims[axis]);
  widened.dims[axis] = t->result->dims[axis];
  if (!fits || !irc_same_type(&widened, t->result)) {
    return irc_rule_fail(t,
                         "the update, %s, may differ from %s only in being shorter along axis %d",
                         IRC_OPERAND_TEXT(t, 1), IRC_OPERAND_TEXT(t, 0), axis);
  }
  const irc_type *start = irc_rule_operand(t, 2);
  return (irc_is_integer(start->dtype) && irc_type_count(start) == 1) ||
         irc_rule_fail(t, "the start must be one integer, not %s", IRC_OPERAND_TEXT(t, 2));
}

bool irc_rule_concat(irc_typing *t) {
  int axis = irc_rule_axis(t);
  if (axis < 0) {
    return false;
  }
  for (int i = 1; i < t->instruction->operand_count; i++) {
    irc_type part = *irc_rule_operand(t, i);
    int64_t extent = part.dims[axis];
    part.dims[axis] = t->result->dims[axis];
    if (!irc_same_type(&part, t->result)) {
      return irc_rule_fail(t, "%s and %s may differ only along axis %d", IRC_OPERAND_TEXT(t, 0),
                           IRC_OPERAND_TEXT(t, i), axis);
    }
    t->result->dims[axis] = irc_size_add(t->sizes, t->result->dims[axis], extent);
    if (!irc_type_check_in(t->sizes, t->result, t->diag)) {
      return false;
    }
  }
  return true;
}
