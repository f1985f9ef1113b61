// Operators that rearrange, split or join tensors.
#include "ir/onnx/node/node.h"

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

// Only a run can tell whether it is 0 or -1.
static int64_t computed_extent(irc_onnx_node *n, irc_value x, int axis) {
  irc_value list = irc_onnx_along(n, cast(n, input(n, 1), IRC_I64), 0, 1);
  irc_value own = IRC_NO_VALUE;
  irc_value others = irc_number(n->b, IRC_I64, 1);
  for (int i = 0; i < extent_of(n, list, 0); i++) {
    irc_value extent = pick(n, list, 0, i);
    if (i < rank_of(n, x) && irc_onnx_int(n, "allowzero", 0) == 0) {
      extent = where(n, cast(n, extent, IRC_BOOL), extent, size_like(n, extent, size_of(n, x, i)));
    }
    own = i == axis ? extent : own;
    others = i == axis ? others : multiply(n, others, extent);
  }
  irc_value rest =
      divide(n, size_like(n, others, count_of(n, x)), with_number(n, IRC_OP_MAX, others, 1));
  own = where(n, with_number(n, IRC_OP_EQUAL, own, -1), rest, own);
  bool is_small = irc_type_count(type_of(n, x)) < IRC_ONNX_LEAST_FOUND_BOUND && count_of(n, x) != 0;
  return irc_onnx_new_extent(n, own, is_small ? count_of(n, x) : IRC_ONNX_UNBOUNDED, axis);
}

// The last extent that is computed follows from the others.
static irc_value import_reshape(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_type shape = shape_from(n, irc_onnx_required_sizes(n, "shape", 1, 5, IRC_ONNX_FREEZE));
  int open = 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    open += shape.dims[axis] == -1 || shape.dims[axis] == IRC_ONNX_COMPUTED;
  }
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t *size = &shape.dims[axis];
    if (*size == IRC_ONNX_COMPUTED) {
      *size = --open == 0 ? -1 : computed_extent(n, x, axis);
    } else if (*size == 0 && irc_onnx_int(n, "allowzero", 0) == 0) {
      *size = size_of(n, x, axis);
    }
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
    bool varies = irc_varies(type->dims[axis]);
    bool may_be_one = irc_size_low(sizes_of(n), type->dims[axis]) <= 1;
    REQUIRE(n, !listed || type->dims[axis] == 1 || (varies && may_be_one), "axis %d of %s is not 1",
            axis, type_text(n, x).text);
    REQUIRE(n, axes.count != 0 || !varies || !may_be_one,
            "axis %d of %s may be 1, so the result's rank would vary: start its range at 2", axis,
            type_text(n, x).text);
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
    shape.dims[axis] = contains(axes, axis) ? 1 : size_of(n, x, next++);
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
  irc_type asked = shape_from(n, irc_onnx_size_list(n, 1, IRC_ONNX_FREEZE));
  irc_type shape = {.rank = (int)irc_max(asked.rank, type->rank)};
  for (int back = 1; back <= shape.rank; back++) {
    int axis = shape.rank - back;
    int64_t own = back <= type->rank ? type->dims[type->rank - back] : 1;
    int64_t wanted = back <= asked.rank ? asked.dims[asked.rank - back] : 1;
    bool stretches = irc_size_high(sizes_of(n), own) == 1;
    if (wanted == IRC_ONNX_COMPUTED && stretches) {
      wanted = irc_onnx_extent_from(n, input(n, 1), asked.rank - back, IRC_ONNX_UNBOUNDED, axis);
    } else if (wanted == IRC_ONNX_COMPUTED && irc_varies(own)) {
      irc_value count = irc_onnx_element(n, input(n, 1), asked.rank - back);
      count = where(n, with_number(n, IRC_OP_EQUAL, count, 1), size_like(n, count, own), count);
      wanted = irc_onnx_new_extent(n, count, own, axis);
    }
    bool yields = wanted == 1 || wanted == IRC_ONNX_COMPUTED ||
                  (irc_varies(wanted) && !irc_varies(own) && own != 1);
    shape.dims[axis] = yields ? own : wanted;
    x = stretches && own != shape.dims[axis] && own != 1 ? irc_onnx_fit_axis(n, x, -back, 1) : x;
  }
  return irc_broadcast(n->b, irc_onnx_fit_shape(n, x, &shape), shape.dims, shape.rank);
}

static irc_value import_tile(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_ints repeats = irc_onnx_shape_input(n, 1, IRC_ONNX_FREEZE_GIVEN);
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

static irc_ints part_sizes(irc_onnx_node *n, irc_value x, int axis) {
  irc_ints list = irc_onnx_size_list(n, 1, IRC_ONNX_FREEZE);
  int64_t *sizes = irc_onnx_allocate(n, list.count, sizeof *sizes);
  for (int i = 0; i < list.count; i++) {
    sizes[i] =
        list.items[i] != IRC_ONNX_COMPUTED
            ? list.items[i]
            : irc_onnx_extent_from(n, input(n, 1), i, size_of(n, x, axis), i == 0 ? axis : -1);
  }
  return (irc_ints){sizes, list.count};
}

static irc_value import_split(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  int axis = axis_of(n, x, 0);
  irc_ints sizes = has_input(n, 1) ? part_sizes(n, x, axis) : irc_onnx_ints(n, "split");
  int count = n->output_count;
  REQUIRE(n, count > 0 && (sizes.count == 0 || sizes.count == count),
          "it has %d outputs for %d parts", count, sizes.count);
  int64_t even = irc_size_ceil_div(sizes_of(n), size_of(n, x, axis), count);
  const irc_value *parts = irc_onnx_split(n, x, axis, sizes.items, even, count);
  for (int i = 0; i < count; i++) {
    irc_onnx_set_output(n, i, parts[i]);
  }
  return parts[0];
}

static irc_value import_depth_to_space(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 4, 4);
  int64_t block = irc_onnx_size(n, "blocksize", 1, 0);
  int64_t depth = size_div(n, size_of(n, x, 1), block * block);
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
  x = irc_onnx_regroup(n, x, 2, 2,
                       IRC_INTS(size_div(n, size_of(n, x, 2), block), block,
                                size_div(n, size_of(n, x, 3), block), block));
  x = irc_onnx_choice(n, "mode", "DCR CRD") == 0
          ? irc_transpose(n->b, x, IRC_INTS(0, 3, 5, 1, 2, 4))
          : irc_transpose(n->b, x, IRC_INTS(0, 1, 3, 5, 2, 4));
  return merge_axes(n, x, 1, 4);
}

static const irc_onnx_operator operators[] = {
    {"Concat", import_concat},
    {"DepthToSpace", import_depth_to_space},
    {"Expand", import_expand, .label = "broadcast"},
    {"Flatten", import_flatten},
    {"Identity", import_identity},
    {"Reshape", import_reshape},
    {"SpaceToDepth", import_space_to_depth},
    {"Split", import_split},
    {"Squeeze", import_squeeze, .known = "axes"},
    {"Tile", import_tile},
    {"Transpose", import_transpose},
    {"Unsqueeze", import_unsqueeze, .known = "axes"},
};

IRC_ONNX_FAMILY(irc_onnx_shapes, "Rearranging", operators);
