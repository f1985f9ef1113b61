// Operators that cut a tensor or pad it. Where a run computes how far, they are gathers.
#include "ir/onnx/node/node.h"

enum { DATA, STARTS, ENDS, AXES, STEPS };

// An element of a list of sizes, as an i64.
static irc_value value_of(irc_onnx_node *n, irc_ints list, int position, int index) {
  return list.items[index] == IRC_ONNX_COMPUTED
             ? cast(n, irc_onnx_element(n, input(n, position), index), IRC_I64)
             : irc_size_value(n->b, list.items[index]);
}

// The highest integer stands for the far end in either direction, as in ONNX Runtime.
static bool is_open_end(int64_t end) {
  return end == INT32_MAX || end == INT64_MAX;
}

static irc_value far_end_if_open(irc_onnx_node *n, irc_value end) {
  irc_value is_open = binary(n, IRC_OP_OR, with_size(n, IRC_OP_EQUAL, end, INT32_MAX),
                             with_size(n, IRC_OP_EQUAL, end, INT64_MAX));
  return where(n, is_open, size_like(n, end, -INT64_MAX), end);
}

static irc_value computed_slice(irc_onnx_node *n, irc_value x, int axis, irc_value start,
                                irc_value end, int64_t step) {
  REQUIRE(n, step != 0, "a step is 0");
  step = irc_max(irc_min(step, IRC_ONNX_UNBOUNDED), -IRC_ONNX_UNBOUNDED);
  int64_t extent = size_of(n, x, axis);
  int64_t highest = size_sub(n, extent, step < 0);
  end = step < 0 ? far_end_if_open(n, end) : end;
  start = clamp_to_sizes(n, irc_onnx_from_start(n, start, extent), 0, highest);
  end = clamp_to_sizes(n, irc_onnx_from_start(n, end, extent), -(step < 0), highest);
  irc_value span = step > 0 ? subtract(n, end, start) : subtract(n, start, end);
  span = plus_size(n, with_number(n, IRC_OP_MAX, span, 0), llabs(step) - 1);
  int64_t count = irc_onnx_new_extent(n, with_size(n, IRC_OP_DIV, span, llabs(step)),
                                      irc_size_ceil_div(sizes_of(n), extent, llabs(step)), axis);
  irc_value steps = times_size(n, irc_onnx_positions(n, IRC_I64, count, 0, 1), step);
  return irc_gather(n->b, x, add(n, start, steps), axis);
}

// A start before the beginning means the first element, even going backwards, where IR's `slice`
// would give nothing.
static int64_t from_first(irc_onnx_node *n, int64_t start, int64_t extent, int64_t step) {
  return step > 0 ? start : size_max(n, start, size_sub(n, 0, extent));
}

static irc_value import_slice(irc_onnx_node *n) {
  irc_value x = input(n, DATA);
  irc_ints starts = irc_onnx_required_sizes(n, "starts", STARTS, 10, IRC_ONNX_FREEZE_GIVEN);
  irc_ints ends = irc_onnx_required_sizes(n, "ends", ENDS, 10, IRC_ONNX_FREEZE_GIVEN);
  irc_ints axes = irc_onnx_list(n, "axes", AXES, 10);
  irc_ints steps = irc_onnx_list(n, "steps", STEPS, 10);
  int count = starts.count;
  axes = irc_onnx_axes(n, axes.count != 0 ? axes : irc_onnx_axis_range(n, 0, count), rank_of(n, x));
  REQUIRE(n,
          axes.count == count && ends.count == count && (steps.count == 0 || steps.count == count),
          "it has %d starts, %d ends and %d steps for %d axes", count, ends.count, steps.count,
          axes.count);
  int64_t plain[3][IRC_MAX_RANK];
  bool forwards = true;
  for (int i = 0; i < count; i++) {
    int axis = (int)axes.items[i];
    int64_t step = steps.count != 0 ? irc_size_literal(steps.items[i]) : 1;
    bool computed = starts.items[i] == IRC_ONNX_COMPUTED || ends.items[i] == IRC_ONNX_COMPUTED;
    if (computed) {
      irc_value start = value_of(n, starts, STARTS, i);
      x = computed_slice(n, x, axis, start, value_of(n, ends, ENDS, i), step);
    }
    plain[0][i] = computed ? 0 : from_first(n, starts.items[i], size_of(n, x, axis), step);
    int64_t end = step < 0 && is_open_end(ends.items[i]) ? -INT64_MAX : ends.items[i];
    plain[1][i] = computed ? INT64_MAX : end;
    plain[2][i] = computed ? 1 : step;
    forwards = forwards && plain[2][i] > 0;
  }
  if (count == 0) {
    return x;
  }
  irc_value part = irc_emit(
      n->b, IRC_OP_SLICE, IRC_OPERANDS(x),
      IRC_ATTRS(irc_ints_attr("starts", plain[0], count), irc_ints_attr("ends", plain[1], count),
                irc_ints_attr("axes", axes.items, count), irc_ints_attr("steps", plain[2], count)));
  return forwards && irc_same_shape(type_of(n, part), type_of(n, x)) ? x : part;
}

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } pad_mode;

// `positions` count from the first element. If `is_near`, they are reflected once at most.
static irc_value padded_sources(irc_onnx_node *n, pad_mode mode, irc_value positions,
                                irc_value extent, bool is_near) {
  irc_value last = plus(n, extent, -1);
  if (mode == PAD_EDGE) {
    return binary(n, IRC_OP_MIN, with_number(n, IRC_OP_MAX, positions, 0), last);
  }
  if (mode == PAD_WRAP) {
    return binary(n, IRC_OP_MOD, positions, extent);
  }
  positions = unary(n, IRC_OP_ABS, positions);
  if (!is_near) {
    positions = binary(n, IRC_OP_REM, positions, with_number(n, IRC_OP_MAX, times(n, last, 2), 1));
  }
  return subtract(n, last, unary(n, IRC_OP_ABS, subtract(n, last, positions)));
}

// The padded axis from position `first` on.
static irc_value padded_run(irc_onnx_node *n, irc_value x, int axis, pad_mode mode, int64_t first,
                            int64_t count, bool is_near) {
  irc_value positions = plus_size(n, irc_onnx_positions(n, IRC_I64, count, 0, 1), first);
  irc_value extent = irc_size_value(n->b, size_of(n, x, axis));
  return irc_gather(n->b, x, padded_sources(n, mode, positions, extent, is_near), axis);
}

static irc_value pad_from_itself(irc_onnx_node *n, irc_value x, int axis, pad_mode mode,
                                 int64_t before, int64_t after) {
  x = irc_onnx_pad_axis(n, x, axis, size_min(n, before, 0), size_min(n, after, 0), 0);
  before = size_max(n, before, 0);
  after = size_max(n, after, 0);
  if (before == 0 && after == 0) {
    return x;
  }
  int64_t extent = size_of(n, x, axis);
  REQUIRE(n, extent != 0, "an empty axis has nothing to pad with");
  bool is_near = irc_size_at_most(sizes_of(n), size_add(n, size_max(n, before, after), 1), extent);
  int64_t first = size_sub(n, 0, before);
  if (axis < rank_of(n, x) - 1) {
    int64_t count = size_add(n, extent, size_add(n, before, after));
    return padded_run(n, x, axis, mode, first, count, is_near);
  }
  // Along the last axis a gather goes an element at a time, so only the margins take one.
  irc_value parts[3] = {padded_run(n, x, axis, mode, first, before, is_near), x};
  parts[2] = padded_run(n, x, axis, mode, extent, after, is_near);
  return irc_concat(n->b, parts, IRC_COUNT(parts), axis);
}

static irc_value computed_pad(irc_onnx_node *n, irc_value x, int axis, pad_mode mode,
                              const irc_value pads[2], irc_value fill) {
  int64_t extent = size_of(n, x, axis);
  int64_t count = irc_onnx_new_extent(n, plus_size(n, add(n, pads[0], pads[1]), extent),
                                      IRC_ONNX_UNBOUNDED, axis);
  irc_value positions = irc_onnx_positions(n, IRC_I64, count, 0, 1);
  if (mode == PAD_CONSTANT) {
    positions = subtract(n, positions, pads[0]);
    irc_value inside = binary(n, IRC_OP_AND, with_number(n, IRC_OP_GREATER_EQUAL, positions, 0),
                              with_size(n, IRC_OP_LESS, positions, extent));
    x = irc_size_low(sizes_of(n), extent) > 0 ? x : irc_onnx_pad_axis(n, x, axis, 0, 1, 0);
    return where(n, irc_onnx_along(n, inside, axis, rank_of(n, x)),
                 irc_gather(n->b, x, positions, axis), fill);
  }
  irc_value cropped = with_number(n, IRC_OP_MIN, pads[0], 0);
  irc_value kept = plus_size(n, add(n, cropped, with_number(n, IRC_OP_MIN, pads[1], 0)), extent);
  positions = subtract(n, positions, with_number(n, IRC_OP_MAX, pads[0], 0));
  return irc_gather(n->b, x, subtract(n, padded_sources(n, mode, positions, kept, false), cropped),
                    axis);
}

static irc_value import_pad(irc_onnx_node *n) {
  enum { PADS = 1, FILL };
  irc_value x = input(n, DATA);
  int rank = rank_of(n, x);
  irc_ints pads = irc_onnx_required_sizes(n, n->opset < 2 ? "paddings" : "pads", PADS, 11,
                                          IRC_ONNX_FREEZE_GIVEN);
  irc_ints axes = irc_onnx_axes_or_all(n, irc_onnx_list(n, "axes", AXES, 18), rank);
  REQUIRE(n, pads.count == 2 * axes.count, "'pads' should have %d numbers, but has %d",
          2 * axes.count, pads.count);
  pad_mode mode = (pad_mode)irc_onnx_choice(n, "mode", "constant reflect edge wrap");
  irc_value fill = has_input(n, FILL) && mode == PAD_CONSTANT
                       ? irc_reshape(n->b, input(n, FILL), NULL, 0)
                       : number_like(n, x, irc_onnx_float(n, "value", 0));
  int64_t before[IRC_MAX_RANK] = {0};
  int64_t after[IRC_MAX_RANK] = {0};
  bool changes = false;
  for (int i = 0; i < axes.count; i++) {
    int axis = (int)axes.items[i];
    if (pads.items[i] == IRC_ONNX_COMPUTED || pads.items[axes.count + i] == IRC_ONNX_COMPUTED) {
      irc_value both[] = {value_of(n, pads, PADS, i), IRC_NO_VALUE};
      both[1] = value_of(n, pads, PADS, axes.count + i);
      x = computed_pad(n, x, axis, mode, both, fill);
      continue;
    }
    before[axis] = irc_onnx_product(n, pads.items[i], 1);
    after[axis] = irc_onnx_product(n, pads.items[axes.count + i], 1);
    changes = changes || before[axis] != 0 || after[axis] != 0;
  }
  if (mode != PAD_CONSTANT || !changes) {
    for (int axis = 0; axis < rank; axis++) {
      x = pad_from_itself(n, x, axis, mode, before[axis], after[axis]);
    }
    return x;
  }
  return irc_emit(
      n->b, IRC_OP_PAD, IRC_OPERANDS(x, fill),
      IRC_ATTRS(irc_ints_attr("before", before, rank), irc_ints_attr("after", after, rank)));
}

static irc_value import_center_crop_pad(irc_onnx_node *n) {
  irc_value x = input(n, DATA);
  irc_ints shape = irc_onnx_shape_input(n, 1, IRC_ONNX_FREEZE);
  irc_ints axes = irc_onnx_axes_or_all(n, irc_onnx_ints(n, "axes"), rank_of(n, x));
  REQUIRE(n, shape.count == axes.count, "'shape' should have %d numbers", axes.count);
  for (int i = 0; i < axes.count; i++) {
    int axis = (int)axes.items[i];
    int64_t growth = size_sub(n, irc_onnx_product(n, shape.items[i], 1), size_of(n, x, axis));
    int64_t before = irc_size_choose(
        sizes_of(n), growth, 0, irc_size_ceil_div(sizes_of(n), growth, 2), size_div(n, growth, 2));
    x = irc_onnx_pad_axis(n, x, axis, before, size_sub(n, growth, before), 0);
  }
  return x;
}

static const irc_onnx_operator operators[] = {
    {"CenterCropPad", import_center_crop_pad},
    {"Pad", import_pad, .known = "axes"},
    {"Slice", import_slice, .known = "axes, steps"},
};

IRC_ONNX_FAMILY(irc_onnx_slicing, "Cutting and padding", operators);
