// Operators that rearrange, cut, join or pad a tensor.
#include "ir/onnx/node.h"

static irc_value import_identity(irc_onnx_node *n) {
  REQUIRE(n, n->input_count == 1 && n->output_count == 1, "it takes one input and one output");
  REQUIRE(n, n->proto->inputs.items[0][0] != '\0', "input 0 is missing");
  n->outputs[0] = n->inputs[0];
  return IRC_NO_VALUE;
}

// A shape that an operator is given, with its rank checked. The caller may change it.
static irc_type shape_from(irc_onnx_node *n, irc_ints list) {
  REQUIRE(n, list.count <= IRC_MAX_RANK, "the shape has more than %d axes", IRC_MAX_RANK);
  irc_type shape = {.rank = list.count};
  for (int axis = 0; axis < list.count; axis++) {
    shape.dims[axis] = list.items[axis];
  }
  return shape;
}

static irc_value import_reshape(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_type shape = shape_from(n, irc_onnx_required_list(n, "shape", 1, 5));
  for (int axis = 0; irc_onnx_int(n, "allowzero", 0) == 0 && axis < shape.rank; axis++) {
    shape.dims[axis] = shape.dims[axis] == 0 ? extent_of(n, x, axis) : shape.dims[axis];
  }
  return irc_reshape(n->b, x, shape.dims, shape.rank);
}

static irc_value import_flatten(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  int rank = rank_of(n, x);
  int axis = irc_onnx_int(n, "axis", 1) == rank ? rank : axis_of(n, x, 1);
  return irc_reshape(n->b, x,
                     IRC_INTS(irc_onnx_span(n, x, 0, axis), irc_onnx_span(n, x, axis, rank)));
}

static bool contains(irc_ints list, int64_t item) {
  for (int i = 0; i < list.count; i++) {
    if (list.items[i] == item) {
      return true;
    }
  }
  return false;
}

static irc_value import_squeeze(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  const irc_type *type = type_of(n, x);
  irc_ints axes = irc_onnx_axes(n, irc_onnx_list(n, "axes", 1, 13), type->rank);
  irc_type shape = {0};
  for (int axis = 0; axis < type->rank; axis++) {
    bool listed = contains(axes, axis);
    REQUIRE(n, !listed || type->dims[axis] == 1, "axis %d of %s is not 1", axis,
            irc_type_name(type).text);
    if (axes.count != 0 ? !listed : type->dims[axis] != 1) {
      shape.dims[shape.rank++] = type->dims[axis];
    }
  }
  return irc_reshape(n->b, x, shape.dims, shape.rank);
}

static irc_value import_unsqueeze(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_ints axes = irc_onnx_required_list(n, "axes", 1, 13);
  irc_type shape = {.rank = rank_of(n, x) + axes.count};
  REQUIRE(n, shape.rank <= IRC_MAX_RANK, "the result has more than %d axes", IRC_MAX_RANK);
  axes = irc_onnx_axes(n, axes, shape.rank);
  for (int axis = 0, next = 0; axis < shape.rank; axis++) {
    shape.dims[axis] = contains(axes, axis) ? 1 : extent_of(n, x, next++);
  }
  return irc_reshape(n->b, x, shape.dims, shape.rank);
}

static irc_value import_transpose(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_ints perm = irc_onnx_ints(n, "perm");
  return perm.count == 0 ? unary(n, IRC_OP_TRANSPOSE, x)
                         : irc_transpose(n->b, x, perm.items, perm.count);
}

// Unlike a broadcast, the shape asked for may be the smaller side.
static irc_value import_expand(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  const irc_type *type = type_of(n, x);
  irc_type asked = shape_from(n, irc_onnx_known_ints(n, 1));
  irc_type shape = {.rank = (int)irc_max(asked.rank, type->rank)};
  for (int back = 1; back <= shape.rank; back++) {
    int64_t own = back <= type->rank ? type->dims[type->rank - back] : 1;
    int64_t wanted = back <= asked.rank ? asked.dims[asked.rank - back] : 1;
    shape.dims[shape.rank - back] = wanted == 1 ? own : wanted;
  }
  return irc_broadcast(n->b, x, shape.dims, shape.rank);
}

static irc_value import_tile(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_ints repeats = irc_onnx_known_ints(n, 1);
  REQUIRE(n, repeats.count == rank_of(n, x) && !has_input(n, 2),
          "'repeats' should have a number for each of the %d axes", rank_of(n, x));
  for (int axis = 0; axis < repeats.count; axis++) {
    if (repeats.items[axis] != 1) {
      x = unsqueeze(n, x, axis);
      irc_type shape = *type_of(n, x);
      shape.dims[axis] = repeats.items[axis];
      x = merge_axes(n, irc_broadcast(n->b, x, shape.dims, shape.rank), axis, axis + 2);
    }
  }
  return x;
}

static irc_value import_concat(irc_onnx_node *n) {
  if (n->opset >= 4) {
    irc_onnx_required(n, "axis");
  }
  int count = (int)irc_max(n->input_count, 1);
  irc_value *parts = irc_onnx_allocate(n, count, sizeof *parts);
  for (int i = 0; i < count; i++) {
    parts[i] = input(n, i);
  }
  return irc_onnx_concat(n, parts, count, irc_onnx_int(n, "axis", 1));
}

static irc_value import_split(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  int axis = axis_of(n, x, 0);
  irc_ints sizes = has_input(n, 1) ? irc_onnx_known_ints(n, 1) : irc_onnx_ints(n, "split");
  int count = n->output_count;
  REQUIRE(n, count > 0 && (sizes.count == 0 || sizes.count == count),
          "it has %d outputs for %d parts", count, sizes.count);
  int64_t even = irc_ceil_div(extent_of(n, x, axis), count);
  const irc_value *parts = irc_onnx_split(n, x, axis, sizes.items, even, count);
  for (int i = 0; i < count; i++) {
    irc_onnx_set_output(n, i, parts[i]);
  }
  return parts[0];
}

// A start before the beginning means the first element, even going backwards, where IR's `slice`
// would give nothing.
static const int64_t *clamp_starts(irc_onnx_node *n, irc_value x, irc_ints starts, irc_ints axes) {
  REQUIRE(n, axes.count == starts.count, "it has %d starts for %d axes", starts.count, axes.count);
  int64_t *clamped = irc_onnx_allocate(n, starts.count, sizeof *clamped);
  for (int i = 0; i < starts.count; i++) {
    int axis = irc_onnx_axis(n, axes.items[i], rank_of(n, x));
    clamped[i] = irc_max(starts.items[i], -extent_of(n, x, axis));
  }
  return clamped;
}

static irc_value import_slice(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_ints starts = irc_onnx_required_list(n, "starts", 1, 10);
  irc_ints ends = irc_onnx_required_list(n, "ends", 2, 10);
  irc_ints axes = irc_onnx_list(n, "axes", 3, 10);
  irc_ints steps = irc_onnx_list(n, "steps", 4, 10);
  if (starts.count == 0 && ends.count == 0) {
    return x;
  }
  axes = axes.count != 0 ? axes : irc_onnx_axis_range(n, 0, starts.count);
  const irc_attr attrs[] = {irc_ints_attr("starts", clamp_starts(n, x, starts, axes), starts.count),
                            irc_ints_attr("ends", ends.items, ends.count),
                            irc_ints_attr("axes", axes.items, axes.count),
                            irc_ints_attr("steps", steps.items, steps.count)};
  irc_value part = irc_emit(n->b, IRC_OP_SLICE, IRC_OPERANDS(x), attrs, steps.count != 0 ? 4 : 3);
  bool forwards = true;
  for (int i = 0; i < steps.count; i++) {
    forwards = forwards && steps.items[i] > 0;
  }
  return forwards && irc_same_shape(type_of(n, part), type_of(n, x)) ? x : part;
}

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } pad_mode;

// `positions` count from the first element, and lie at most `reach` outside the axis.
static irc_value padded_sources(irc_onnx_node *n, pad_mode mode, irc_value positions,
                                int64_t extent, int64_t reach) {
  double last = (double)extent - 1;
  if (mode == PAD_EDGE || extent == 1) {
    return clamp(n, positions, 0, last);
  }
  if (mode == PAD_WRAP) {
    return with_number(n, IRC_OP_MOD, positions, (double)extent);
  }
  positions = unary(n, IRC_OP_ABS, positions);
  positions = reach < extent ? positions : with_number(n, IRC_OP_REM, positions, 2 * last);
  return subtract_from(n, last, unary(n, IRC_OP_ABS, subtract_from(n, last, positions)));
}

static irc_value pad_from_itself(irc_onnx_node *n, irc_value x, int axis, pad_mode mode,
                                 int64_t before, int64_t after) {
  x = irc_onnx_pad_axis(n, x, axis, irc_min(before, 0), irc_min(after, 0), 0);
  before = irc_max(before, 0);
  after = irc_max(after, 0);
  if (before == 0 && after == 0) {
    return x;
  }
  int64_t extent = extent_of(n, x, axis);
  REQUIRE(n, extent > 0, "an empty axis has nothing to pad with");
  int64_t count = before + extent + after;
  irc_value positions = irc_onnx_positions(n, IRC_I64, count, 0, 1);
  positions = plus(n, positions, -(double)before);
  return irc_gather(n->b, x, padded_sources(n, mode, positions, extent, irc_max(before, after)),
                    axis);
}

static irc_value import_pad(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  int rank = rank_of(n, x);
  irc_ints pads = irc_onnx_required_list(n, n->opset < 2 ? "paddings" : "pads", 1, 11);
  irc_ints axes = irc_onnx_axes_or_all(n, irc_onnx_list(n, "axes", 3, 18), rank);
  REQUIRE(n, pads.count == 2 * axes.count, "'pads' should have %d numbers, but has %d",
          2 * axes.count, pads.count);
  int64_t before[IRC_MAX_RANK] = {0};
  int64_t after[IRC_MAX_RANK] = {0};
  bool changes = false;
  for (int i = 0; i < pads.count; i++) {
    (i < axes.count ? before : after)[axes.items[i % axes.count]] =
        irc_onnx_product(n, pads.items[i], 1);
    changes = changes || pads.items[i] != 0;
  }
  pad_mode mode = (pad_mode)irc_onnx_choice(n, "mode", "constant reflect edge wrap");
  if (mode != PAD_CONSTANT || !changes) {
    for (int axis = 0; axis < rank; axis++) {
      x = pad_from_itself(n, x, axis, mode, before[axis], after[axis]);
    }
    return x;
  }
  irc_value fill = has_input(n, 2) ? irc_reshape(n->b, input(n, 2), NULL, 0)
                                   : number_like(n, x, irc_onnx_float(n, "value", 0));
  return irc_emit(
      n->b, IRC_OP_PAD, IRC_OPERANDS(x, fill),
      IRC_ATTRS(irc_ints_attr("before", before, rank), irc_ints_attr("after", after, rank)));
}

static irc_value import_center_crop_pad(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_ints shape = irc_onnx_known_ints(n, 1);
  irc_ints axes = irc_onnx_axes_or_all(n, irc_onnx_ints(n, "axes"), rank_of(n, x));
  REQUIRE(n, shape.count == axes.count, "'shape' should have %d numbers", axes.count);
  for (int i = 0; i < axes.count; i++) {
    int axis = (int)axes.items[i];
    int64_t growth = irc_onnx_product(n, shape.items[i], 1) - extent_of(n, x, axis);
    x = irc_onnx_pad_axis(n, x, axis, growth / 2, growth - growth / 2, 0);
  }
  return x;
}

static irc_value import_depth_to_space(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 4, 4);
  int64_t block = irc_onnx_size(n, "blocksize", 1, 0);
  int64_t depth = extent_of(n, x, 1) / (block * block);
  if (irc_onnx_choice(n, "mode", "DCR CRD") == 0) {
    x = irc_onnx_regroup(n, x, 1, 1, IRC_INTS(block, block, depth));
    x = irc_transpose(n->b, x, IRC_INTS(0, 3, 4, 1, 5, 2));
  } else {
    x = irc_onnx_regroup(n, x, 1, 1, IRC_INTS(depth, block, block));
    x = irc_transpose(n->b, x, IRC_INTS(0, 1, 4, 2, 5, 3));
  }
  return irc_onnx_regroup(n, x, 2, 4,
                          IRC_INTS(irc_onnx_span(n, x, 2, 4), irc_onnx_span(n, x, 4, 6)));
}

static irc_value import_space_to_depth(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 4, 4);
  int64_t block = irc_onnx_size(n, "blocksize", 1, 0);
  x = irc_onnx_regroup(
      n, x, 2, 2, IRC_INTS(extent_of(n, x, 2) / block, block, extent_of(n, x, 3) / block, block));
  x = irc_onnx_choice(n, "mode", "DCR CRD") == 0
          ? irc_transpose(n->b, x, IRC_INTS(0, 3, 5, 1, 2, 4))
          : irc_transpose(n->b, x, IRC_INTS(0, 1, 3, 5, 2, 4));
  return merge_axes(n, x, 1, 4);
}

static const irc_onnx_operator operators[] = {
    {"CenterCropPad", import_center_crop_pad, .known = "shape"},
    {"Concat", import_concat},
    {"DepthToSpace", import_depth_to_space},
    {"Expand", import_expand, .label = "broadcast", .known = "shape"},
    {"Flatten", import_flatten},
    {"Identity", import_identity},
    {"Pad", import_pad, .known = "pads, axes"},
    {"Reshape", import_reshape, .known = "shape"},
    {"Slice", import_slice, .known = "starts, ends, axes, steps"},
    {"SpaceToDepth", import_space_to_depth},
    {"Split", import_split, .known = "split"},
    {"Squeeze", import_squeeze, .known = "axes"},
    {"Tile", import_tile, .known = "repeats"},
    {"Transpose", import_transpose},
    {"Unsqueeze", import_unsqueeze, .known = "axes"},
};

IRC_ONNX_FAMILY(irc_onnx_shapes, "Rearranging", operators);
