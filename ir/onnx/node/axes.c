// Checking axes, and the rearrangements that many operators share.
#include "ir/onnx/node/node.h"
#include "ir/onnx/past.h"

int irc_onnx_axis(irc_onnx_node *n, int64_t axis, int rank) {
  REQUIRE(n, axis >= -rank && axis < rank, "axis %" PRId64 " is out of range for rank %d", axis,
          rank);
  return (int)(axis < 0 ? axis + rank : axis);
}

irc_ints irc_onnx_axes(irc_onnx_node *n, irc_ints axes, int rank) {
  int64_t *items = irc_onnx_allocate(n, axes.count, sizeof *items);
  for (int i = 0; i < axes.count; i++) {
    items[i] = irc_onnx_axis(n, axes.items[i], rank);
    for (int j = 0; j < i; j++) {
      REQUIRE(n, items[j] != items[i], "axis %" PRId64 " is given twice", items[i]);
    }
  }
  return (irc_ints){items, axes.count};
}

irc_ints irc_onnx_axis_range(irc_onnx_node *n, int first, int end) {
  int count = end > first ? end - first : 0;
  int64_t *items = irc_onnx_allocate(n, count, sizeof *items);
  for (int i = 0; i < count; i++) {
    items[i] = first + i;
  }
  return (irc_ints){items, count};
}

irc_ints irc_onnx_axes_or_all(irc_onnx_node *n, irc_ints axes, int rank) {
  return axes.count != 0 ? irc_onnx_axes(n, axes, rank) : irc_onnx_axis_range(n, 0, rank);
}

static void require_rank(irc_onnx_node *n, int rank) {
  REQUIRE(n, rank <= IRC_MAX_RANK, "it needs more than %d axes", IRC_MAX_RANK);
}

irc_value irc_onnx_regroup(irc_onnx_node *n, irc_value x, int first, int count,
                           const int64_t *extents, int extent_count) {
  const irc_type *type = type_of(n, x);
  REQUIRE(n, first >= 0 && count >= 0 && first + count <= type->rank, "%s has too few axes",
          type_text(n, x).text);
  int rank = type->rank - count + extent_count;
  require_rank(n, rank);
  int64_t shape[IRC_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    shape[axis] = axis < first                  ? type->dims[axis]
                  : axis < first + extent_count ? extents[axis - first]
                                                : type->dims[axis - extent_count + count];
  }
  return irc_reshape(n->b, x, shape, rank);
}

int64_t irc_onnx_span(irc_onnx_node *n, irc_value x, int first, int end) {
  int64_t count = 1;
  for (int axis = first; axis < end; axis++) {
    count = irc_onnx_product(n, count, size_of(n, x, axis));
  }
  return count;
}

irc_value irc_onnx_move_axis(irc_onnx_node *n, irc_value x, int from, int to) {
  int rank = rank_of(n, x);
  from = irc_onnx_axis(n, from, rank);
  to = irc_onnx_axis(n, to, rank);
  int64_t perm[IRC_MAX_RANK];
  int next = 0;
  for (int axis = 0; axis < rank; axis++) {
    next += next == from;
    perm[axis] = axis == to ? from : next++;
  }
  return irc_transpose(n->b, x, perm, rank);
}

irc_value irc_onnx_along(irc_onnx_node *n, irc_value vector, int axis, int rank) {
  require_rank(n, rank);
  int64_t shape[IRC_MAX_RANK];
  for (int i = 0; i < rank; i++) {
    shape[i] = i == axis ? count_of(n, vector) : 1;
  }
  return irc_reshape(n->b, vector, shape, rank);
}

irc_value irc_onnx_positions(irc_onnx_node *n, irc_dtype dtype, int64_t count, int axis, int rank) {
  return irc_onnx_along(n, irc_iota(n->b, &(irc_type){dtype, 1, {count}}, 0), axis, rank);
}

irc_value irc_onnx_repeat_each(irc_onnx_node *n, irc_value x, int axis, int64_t times) {
  if (times == 1) {
    return x;
  }
  x = unsqueeze(n, x, axis + 1);
  irc_type type = *type_of(n, x);
  type.dims[axis + 1] = times;
  return merge_axes(n, irc_broadcast(n->b, x, type.dims, type.rank), axis, axis + 2);
}

irc_value irc_onnx_reverse(irc_onnx_node *n, irc_value x, int axis) {
  return irc_slice_axis(n->b, x, axis, -1, size_sub(n, -1, size_of(n, x, axis)), -1);
}

irc_value irc_onnx_pad_axis(irc_onnx_node *n, irc_value x, int axis, int64_t before, int64_t after,
                            double fill) {
  if (before == 0 && after == 0) {
    return x;
  }
  int rank = rank_of(n, x);
  int64_t befores[IRC_MAX_RANK] = {0};
  int64_t afters[IRC_MAX_RANK] = {0};
  befores[irc_onnx_axis(n, axis, rank)] = before;
  afters[irc_onnx_axis(n, axis, rank)] = after;
  return irc_emit(
      n->b, IRC_OP_PAD, IRC_OPERANDS(x, number_like(n, x, fill)),
      IRC_ATTRS(irc_ints_attr("before", befores, rank), irc_ints_attr("after", afters, rank)));
}

static bool fits_beside(const irc_type *type, const irc_type *other, int axis) {
  bool fits = type->rank == other->rank;
  for (int i = 0; fits && i < type->rank; i++) {
    fits = i == axis || type->dims[i] == other->dims[i];
  }
  return fits;
}

irc_value irc_onnx_concat(irc_onnx_node *n, const irc_value *parts, int count, int64_t axis) {
  const irc_type *model = type_of(n, parts[0]);
  for (int i = count - 1; i >= 0; i--) {
    model = irc_type_count(type_of(n, parts[i])) != 0 ? type_of(n, parts[i]) : model;
  }
  int along = irc_onnx_axis(n, axis, model->rank);
  irc_value *kept = irc_onnx_allocate(n, count, sizeof *kept);
  int kept_count = 0;
  for (int i = 0; i < count; i++) {
    const irc_type *type = type_of(n, parts[i]);
    if (irc_type_count(type) != 0 || fits_beside(type, model, along)) {
      kept[kept_count++] = parts[i];
    }
  }
  for (int other = 0; sizes_of(n)->nodes.count > 0 && other < model->rank; other++) {
    if (other != along) {
      irc_onnx_match_axis(n, kept, kept_count, model->rank - other, false);
    }
  }
  irc_value appended =
      kept_count == 2 ? irc_onnx_append(n->importer, kept[0], kept[1], along) : IRC_NO_VALUE;
  if (appended != IRC_NO_VALUE) {
    return appended;
  }
  return kept_count == 1 ? kept[0] : irc_concat(n->b, kept, kept_count, along);
}

irc_value irc_onnx_stack(irc_onnx_node *n, const irc_value *parts, int count, int axis) {
  REQUIRE(n, count > 0, "there is nothing to join, so the result has no known shape");
  irc_value *slices = irc_onnx_allocate(n, count, sizeof *slices);
  for (int i = 0; i < count; i++) {
    slices[i] = unsqueeze(n, parts[i], axis);
  }
  return irc_onnx_concat(n, slices, count, axis);
}

irc_value *irc_onnx_split(irc_onnx_node *n, irc_value x, int axis, const int64_t *sizes,
                          int64_t even, int64_t count) {
  irc_value *parts = irc_onnx_allocate(n, count, sizeof *parts);
  int64_t total = sizes != NULL ? 0 : size_of(n, x, axis);
  for (int64_t i = 0; sizes != NULL && i < count; i++) {
    REQUIRE(n, irc_size_high(sizes_of(n), sizes[i]) >= 0, "a part's size is negative");
    total = size_add(n, total, sizes[i]);
  }
  x = irc_onnx_fit_axis(n, x, axis, total);
  REQUIRE(n, size_of(n, x, axis) == total, "the parts do not add up to axis %d of %s", axis,
          type_text(n, x).text);
  for (int64_t i = 0, start = 0; i < count; i++) {
    int64_t rest = size_sub(n, total, start);
    int64_t size = sizes != NULL ? sizes[i] : i == count - 1 ? rest : size_min(n, even, rest);
    parts[i] = slice(n, x, axis, start, size);
    start = size_add(n, start, size);
    irc_onnx_check(n->importer);
  }
  return parts;
}

irc_value irc_onnx_from_start(irc_onnx_node *n, irc_value indices, int64_t extent) {
  return where(n, with_number(n, IRC_OP_LESS, indices, 0), plus_size(n, indices, extent), indices);
}
