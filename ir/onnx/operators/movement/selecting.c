// Operators that select by value, so that the data decides how much they give.
#include "ir/onnx/operators/movement/selecting.h"

static irc_value zeros(irc_onnx_node *n, irc_dtype dtype, int64_t count) {
  return irc_broadcast(n->b, irc_number(n->b, dtype, 0), &count, 1);
}

irc_value irc_onnx_ranks(irc_onnx_node *n, irc_value mask) {
  int last = rank_of(n, mask) - 1;
  REQUIRE(n, irc_size_high(sizes_of(n), size_of(n, mask, last)) < INT32_MAX,
          "%s has too many elements to select from", type_text(n, mask).text);
  irc_value counts = on_axis(n, IRC_OP_CUMSUM, cast(n, mask, IRC_I32), last);
  return masked(n, mask, plus(n, counts, -1), INT32_MAX);
}

irc_value irc_onnx_first_places(irc_onnx_node *n, irc_value mask, int64_t count) {
  irc_type shape = *type_of(n, mask);
  int last = shape.rank - 1;
  irc_value places = irc_onnx_ranks(n, mask);
  irc_value sources = irc_onnx_positions(n, IRC_I32, shape.dims[last], last, shape.rank);
  shape.dims[last] = count;
  irc_value empty = irc_broadcast(n->b, irc_number(n->b, IRC_I32, 0), shape.dims, shape.rank);
  return scatter(n, empty, places, broadcast_like(n, sources, mask), last, "none");
}

irc_value irc_onnx_find_non_zero(irc_onnx_node *n, irc_value x, int64_t highest, int axis) {
  const int64_t *known = irc_onnx_recall(n, x, IRC_ONNX_ITS_NON_ZEROS);
  if (known != NULL) {
    return (irc_value)*known;
  }
  irc_value mask = irc_onnx_along(n, cast(n, x, IRC_BOOL), 0, 1);
  int64_t count = irc_onnx_new_extent(n, sum_over(n, cast(n, mask, IRC_I32), 0),
                                      size_min(n, highest, size_of(n, mask, 0)), axis);
  irc_value places = cast(n, irc_onnx_first_places(n, mask, count), IRC_I64);
  return (irc_value)irc_onnx_remember(n, x, IRC_ONNX_ITS_NON_ZEROS, places);
}

static irc_value import_non_zero(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  int rank = rank_of(n, x);
  irc_value places = unsqueeze(n, irc_onnx_find_non_zero(n, x, IRC_ONNX_UNBOUNDED, 1), 0);
  irc_value rows[IRC_MAX_RANK] = {0};
  for (int axis = rank - 1; axis > 0; axis--) {
    int64_t extent = size_max(n, size_of(n, x, axis), 1);
    rows[axis] = with_size(n, IRC_OP_REM, places, extent);
    places = with_size(n, IRC_OP_DIV, places, extent);
  }
  rows[0] = places;
  return rank == 0 ? slice(n, places, 0, 0, 0) : irc_onnx_concat(n, rows, rank, 0);
}

static irc_value import_compress(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  if (irc_onnx_attribute(n, "axis") == NULL) {
    x = irc_onnx_along(n, x, 0, 1);
  }
  int axis = axis_of(n, x, 0);
  irc_value mask = slice(n, irc_onnx_along(n, input(n, 1), 0, 1), 0, 0, size_of(n, x, axis));
  return irc_gather(n->b, x, irc_onnx_find_non_zero(n, mask, IRC_ONNX_UNBOUNDED, axis), axis);
}

// Sorting is stable, so rows are in order once they are sorted by each column from the last.
static irc_value order_of_rows(irc_onnx_node *n, irc_value rows) {
  rows = dtype_of(n, rows) == IRC_BOOL ? cast(n, rows, IRC_U8) : rows;
  irc_value order = irc_onnx_positions(n, IRC_I64, size_of(n, rows, 0), 0, 1);
  for (int64_t column = extent_of(n, rows, 1) - 1; column >= 0; column--) {
    irc_value keys = irc_gather(n->b, pick(n, rows, 1, column), order, 0);
    order = irc_gather(n->b, order, on_axis(n, IRC_OP_ARG_SORT, keys, 0), 0);
  }
  return order;
}

static irc_value import_unique(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  if (irc_onnx_attribute(n, "axis") == NULL) {
    x = irc_onnx_along(n, x, 0, 1);
  }
  int axis = axis_of(n, x, 0);
  irc_value rows = merge_axes(n, irc_onnx_move_axis(n, x, axis, 0), 1, rank_of(n, x));
  int64_t count = size_of(n, rows, 0);
  irc_value order = order_of_rows(n, rows);
  irc_value positions = irc_onnx_positions(n, IRC_I64, count, 0, 1);
  irc_value sorted = irc_gather(n->b, rows, order, 0);
  irc_value previous = irc_gather(n->b, sorted, plus(n, positions, -1), 0);
  irc_value differs = irc_reduce(n->b, IRC_OP_REDUCE_MAX,
                                 binary(n, IRC_OP_NOT_EQUAL, sorted, previous), IRC_INTS(1), false);
  irc_value is_new = binary(n, IRC_OP_OR, differs, with_number(n, IRC_OP_EQUAL, positions, 0));
  irc_value groups = plus(n, on_axis(n, IRC_OP_CUMSUM, cast(n, is_new, IRC_I64), 0), -1);
  irc_value firsts = irc_gather(n->b, order, irc_onnx_find_non_zero(n, is_new, count, axis), 0);
  if (irc_onnx_int(n, "sorted", 1) == 0) {
    irc_value by_place = on_axis(n, IRC_OP_ARG_SORT, firsts, 0);
    firsts = irc_gather(n->b, firsts, by_place, 0);
    groups = irc_gather(n->b, on_axis(n, IRC_OP_ARG_SORT, by_place, 0), groups, 0);
  }
  irc_value ones = broadcast_like(n, irc_number(n->b, IRC_I64, 1), groups);
  irc_onnx_set_output(n, 1, firsts);
  irc_onnx_set_output(n, 2, scatter(n, zeros(n, IRC_I64, count), order, groups, 0, "none"));
  irc_onnx_set_output(n, 3,
                      scatter(n, zeros(n, IRC_I64, size_of(n, firsts, 0)), groups, ones, 0, "add"));
  return irc_gather(n->b, x, firsts, axis);
}

static const irc_onnx_operator operators[] = {
    {"Compress", import_compress},
    {"NonMaxSuppression", irc_onnx_import_suppression},
    {"NonZero", import_non_zero},
    {"Unique", import_unique, .note = "with `axis`, a sort for each element of a slice"},
};

IRC_ONNX_FAMILY(irc_onnx_selecting, "Selecting by value", operators);
