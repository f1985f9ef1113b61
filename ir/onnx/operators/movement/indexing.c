// Gathers and scatters.
#include "ir/onnx/node/node.h"

static irc_value import_gather(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_value indices = input(n, 1);
  int axis = axis_of(n, x, 0);
  int64_t extent = size_of(n, x, axis);
  const irc_type *type = type_of(n, indices);
  // One constant index is a view.
  if (irc_at(n->b->function, indices)->op == IRC_OP_CONST && irc_type_count(type) == 1) {
    int64_t index = irc_onnx_known_int(n, 1);
    int64_t least = irc_size_low(sizes_of(n), extent);
    if (index >= -least && index < least) {
      x = slice(n, x, axis, index < 0 ? size_add(n, index, extent) : index, 1);
      return irc_onnx_regroup(n, x, axis, 1, type->dims, type->rank);
    }
  }
  return irc_gather(n->b, x, indices, axis);
}

static irc_value import_gather_elements(irc_onnx_node *n) {
  return gather_elements(n, input(n, 0), input(n, 1), axis_of(n, input(n, 0), 0));
}

// Indices whose last axis holds coordinates on x's axes from `first` on. The first `first` axes of
// both are a shared batch.
typedef struct {
  irc_value rows;   // x with those axes, and the batch, merged into its first
  irc_value places; // a row for each tuple of coordinates
} row_indices;

// With `clamped`, a coordinate that is out of range is brought into it. Otherwise it gives a row
// that is out of range.
static row_indices index_rows(irc_onnx_node *n, irc_value x, irc_value indices, int first,
                              bool clamped) {
  int last = rank_of(n, indices) - 1;
  int64_t count = extent_of(n, indices, last);
  REQUIRE(n, first <= last && count >= 1 && first + count <= rank_of(n, x), "%s cannot index %s",
          type_text(n, indices).text, type_text(n, x).text);
  row_indices result = {merge_axes(n, x, 0, first + (int)count), IRC_NO_VALUE};
  indices = cast(n, indices, IRC_I64);
  if (first == 0 && count == 1) {
    result.places = squeeze(n, indices, last);
    return result;
  }
  irc_value valid = irc_number(n->b, IRC_BOOL, 1);
  for (int axis = 0; axis < first + count; axis++) {
    int64_t extent = size_of(n, x, axis);
    irc_value place = axis < first
                          ? irc_onnx_positions(n, IRC_I64, extent, axis, last)
                          : irc_onnx_from_start(n, pick(n, indices, last, axis - first), extent);
    irc_value inside = axis < first ? place : clamp_to_sizes(n, place, 0, size_sub(n, extent, 1));
    valid = binary(n, IRC_OP_AND, valid, binary(n, IRC_OP_EQUAL, place, inside));
    result.places = axis == 0 ? inside : add(n, times_size(n, result.places, extent), inside);
  }
  if (!clamped) {
    result.places = masked(n, valid, result.places,
                           (double)irc_size_high(sizes_of(n), size_of(n, result.rows, 0)));
  }
  return result;
}

static irc_value import_gather_nd(irc_onnx_node *n) {
  int batch = (int)irc_min(irc_onnx_size(n, "batch_dims", 0, 0), IRC_MAX_RANK);
  row_indices indexed = index_rows(n, input(n, 0), input(n, 1), batch, true);
  return irc_gather(n->b, indexed.rows, indexed.places, 0);
}

// Over each element and its updates. A mean of integers is rounded down.
static irc_value scatter_mean(irc_onnx_node *n, irc_value x, irc_value indices, irc_value updates,
                              int axis) {
  irc_dtype wide = irc_is_float(dtype_of(n, x)) ? dtype_of(n, widened(n, x)) : IRC_I64;
  irc_value one = irc_number(n->b, wide, 1);
  irc_value sums = scatter(n, cast(n, x, wide), indices, cast(n, updates, wide), axis, "add");
  irc_value counts =
      scatter(n, broadcast_like(n, one, x), indices, broadcast_like(n, one, updates), axis, "add");
  if (wide == IRC_I64) {
    sums = subtract(n, sums, binary(n, IRC_OP_MOD, sums, counts));
  }
  return cast(n, divide(n, sums, counts), dtype_of(n, x));
}

static irc_value scatter_as_asked(irc_onnx_node *n, irc_value x, irc_value indices,
                                  irc_value updates, int axis) {
  enum { NONE, ADD, MUL };
  static const char *const names[] = {"none", "add", "mul", "min", "max"};
  int reduction = irc_onnx_choice(n, "reduction", "none add mul min max mean");
  if (reduction == IRC_COUNT(names)) {
    return scatter_mean(n, x, indices, updates, axis);
  }
  irc_dtype dtype = dtype_of(n, x);
  if (reduction == ADD || reduction == MUL) {
    x = widened(n, x);
    updates = widened(n, updates);
  }
  return cast(n, scatter(n, x, indices, updates, axis, names[reduction]), dtype);
}

static irc_value import_scatter_elements(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  return scatter_as_asked(n, x, input(n, 1), input(n, 2), axis_of(n, x, 0));
}

static irc_value import_scatter_nd(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  row_indices indexed = index_rows(n, x, input(n, 1), 0, false);
  irc_value rows = merge_axes(n, indexed.rows, 1, rank_of(n, indexed.rows));
  irc_value places = irc_onnx_along(n, indexed.places, 0, 2);
  irc_value updates =
      irc_reshape(n->b, input(n, 2), IRC_INTS(size_of(n, places, 0), size_of(n, rows, 1)));
  rows = scatter_as_asked(n, rows, broadcast_like(n, places, updates), updates, 0);
  return reshape_like(n, rows, x);
}

static irc_value import_tensor_scatter(irc_onnx_node *n) {
  irc_value cache = irc_onnx_ranked_input(n, 0, 2, IRC_MAX_RANK);
  irc_value update = input(n, 1);
  int rank = rank_of(n, cache);
  int axis = axis_of(n, cache, -2);
  irc_value places = irc_onnx_positions(n, IRC_I64, size_of(n, update, axis), axis, rank);
  if (has_input(n, 2)) {
    places = add(n, places, irc_onnx_along(n, input(n, 2), 0, rank));
  }
  if (irc_onnx_choice(n, "mode", "linear circular") == 1) {
    places = with_size(n, IRC_OP_MOD, places, size_of(n, cache, axis));
  }
  return scatter(n, cache, broadcast_like(n, places, update), update, axis, "none");
}

static irc_value import_reverse_sequence(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 2, IRC_MAX_RANK);
  int rank = rank_of(n, x);
  int time = irc_onnx_axis(n, irc_onnx_int(n, "time_axis", 0), rank);
  int batch = irc_onnx_axis(n, irc_onnx_int(n, "batch_axis", 1), rank);
  irc_value lengths = irc_onnx_along(n, cast(n, input(n, 1), IRC_I64), batch, rank);
  irc_value steps = irc_onnx_positions(n, IRC_I64, size_of(n, x, time), time, rank);
  irc_value mirrored = subtract(n, plus(n, lengths, -1), steps);
  irc_value places = where(n, binary(n, IRC_OP_LESS, steps, lengths), mirrored, steps);
  return gather_elements(n, x, broadcast_like(n, places, x), time);
}

static const irc_onnx_operator operators[] = {
    {"Gather", import_gather},
    {"GatherElements", import_gather_elements},
    {"GatherND", import_gather_nd},
    {"ReverseSequence", import_reverse_sequence},
    {"Scatter", import_scatter_elements},
    {"ScatterElements", import_scatter_elements},
    {"ScatterND", import_scatter_nd},
    {"TensorScatter", import_tensor_scatter},
};

IRC_ONNX_FAMILY(irc_onnx_indexing, "Indexing", operators);
