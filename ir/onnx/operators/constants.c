// Operators that make a tensor from attributes, or from another tensor's shape.
#include "ir/onnx/node/node.h"

#include <string.h>

static irc_value constant_floats(irc_onnx_node *n, const float *items, int count) {
  irc_type type = {IRC_F32, 1, {count}};
  float *data = irc_onnx_new_elements(n, &type);
  for (int i = 0; i < count; i++) {
    data[i] = items[i];
  }
  return constant(n, &type, data);
}

static irc_value import_constant(irc_onnx_node *n) {
  const irc_proto_attribute *attribute = irc_onnx_attribute(n, "value");
  if (attribute != NULL && attribute->tensor != NULL && n->output_count > 0) {
    n->outputs[0] = irc_onnx_import_tensor(n->importer, attribute->tensor);
    return IRC_NO_VALUE;
  }
  attribute = irc_onnx_attribute(n, "sparse_value");
  if (attribute != NULL && attribute->sparse != NULL) {
    return irc_onnx_import_sparse(n->importer, attribute->sparse);
  }
  attribute = irc_onnx_attribute(n, "value_floats");
  if (attribute != NULL) {
    return constant_floats(n, attribute->floats.items, attribute->floats.count);
  }
  if (irc_onnx_attribute(n, "value_float") != NULL) {
    return irc_number(n->b, IRC_F32, irc_onnx_float(n, "value_float", 0));
  }
  if (irc_onnx_attribute(n, "value_ints") != NULL) {
    irc_ints list = irc_onnx_ints(n, "value_ints");
    return irc_const_ints(n->b, list.items, list.count);
  }
  REQUIRE(n, irc_onnx_attribute(n, "value_int") != NULL, "it has no numeric value");
  return irc_splat(n->b, &(irc_type){IRC_I64}, (irc_scalar){.i = irc_onnx_int(n, "value_int", 0)});
}

static irc_value import_constant_of_shape(irc_onnx_node *n) {
  irc_ints shape = irc_onnx_shape_input(n, 0, IRC_ONNX_FREEZE_GIVEN);
  const irc_proto_attribute *attribute = irc_onnx_attribute(n, "value");
  irc_value fill = irc_number(n->b, IRC_F32, 0);
  if (attribute != NULL) {
    REQUIRE(n, attribute->tensor != NULL, "the attribute 'value' should be a tensor");
    irc_onnx_value value = irc_onnx_import_tensor(n->importer, attribute->tensor);
    REQUIRE(n, !value.packed, "packed integers are not supported here");
    fill = irc_reshape(n->b, value.tensor, NULL, 0);
  }
  return irc_broadcast(n->b, fill, shape.items, shape.count);
}

static int64_t clamp_axis(int64_t axis, int rank) {
  return irc_max(0, irc_min(axis < 0 ? axis + rank : axis, rank));
}

static irc_value import_shape(irc_onnx_node *n) {
  const irc_type *type = type_of(n, irc_onnx_unpacked_input(n, 0));
  int64_t start = clamp_axis(irc_onnx_int(n, "start", 0), type->rank);
  int64_t end = clamp_axis(irc_onnx_int(n, "end", type->rank), type->rank);
  irc_type part = {.rank = (int)irc_max(end - start, 0)};
  memcpy(part.dims, type->dims + start, (size_t)part.rank * sizeof *part.dims);
  if (!irc_type_varies(&part)) {
    return irc_const_ints(n->b, part.dims, part.rank);
  }
  irc_value sizes[IRC_MAX_RANK];
  for (int axis = 0; axis < part.rank; axis++) {
    sizes[axis] = irc_size_value(n->b, part.dims[axis]);
  }
  return irc_onnx_stack(n, sizes, part.rank, 0);
}

static irc_value import_size(irc_onnx_node *n) {
  return irc_size_value(n->b, count_of(n, irc_onnx_unpacked_input(n, 0)));
}

enum { START, LIMIT, DELTA };

static int64_t integer_steps(irc_onnx_node *n) {
  int64_t start = irc_onnx_known_int(n, START);
  int64_t limit = irc_onnx_known_int(n, LIMIT);
  int64_t delta = irc_onnx_known_int(n, DELTA);
  if (delta > 0 ? limit <= start : limit >= start) {
    return 0;
  }
  uint64_t distance = (uint64_t)irc_max(start, limit) - (uint64_t)irc_min(start, limit);
  uint64_t steps = (distance - 1) / (delta > 0 ? (uint64_t)delta : -(uint64_t)delta) + 1;
  return steps > INT64_MAX ? INT64_MAX : (int64_t)steps;
}

// In double precision, whatever the type: 0.3f is a little more than three steps of 0.1f.
static int64_t float_steps(irc_onnx_node *n) {
  double distance = irc_onnx_known_number(n, LIMIT) - irc_onnx_known_number(n, START);
  double delta = irc_onnx_known_number(n, DELTA);
  double steps = ceil(distance / delta);
  REQUIRE(n, steps < 1e18, "the range has no end");
  return steps > 0 ? (int64_t)steps : 0;
}

// Where a run decides. A step of 0 gives nothing.
static int64_t varying_steps(irc_onnx_node *n, const irc_value *terms) {
  int64_t sizes[3];
  for (int i = START; i <= DELTA; i++) {
    double number = 0;
    bool is_fraction = irc_onnx_find_number(n, terms[i], 0, IRC_ONNX_FREEZE_GIVEN, &number) &&
                       number != trunc(number);
    sizes[i] =
        is_fraction ? IRC_ONNX_COMPUTED : irc_onnx_find_size(n, terms[i], 0, IRC_ONNX_FREEZE_GIVEN);
  }
  bool is_float = irc_is_float(dtype_of(n, terms[START]));
  if (sizes[START] != IRC_ONNX_COMPUTED && sizes[LIMIT] != IRC_ONNX_COMPUTED &&
      sizes[DELTA] != IRC_ONNX_COMPUTED && !irc_varies(sizes[DELTA])) {
    int64_t behind = size_div(n, size_sub(n, sizes[START], sizes[LIMIT]), sizes[DELTA]);
    return size_max(n, size_sub(n, 0, behind), 0);
  }
  if (!is_float && sizes[START] == 0 && sizes[DELTA] == 1) {
    return irc_onnx_extent_from(n, input(n, LIMIT), 0, IRC_ONNX_UNBOUNDED, 0);
  }
  irc_dtype wide = is_float ? IRC_F64 : IRC_I64;
  irc_value limit = cast(n, terms[LIMIT], wide);
  irc_value distance = subtract(n, limit, cast(n, terms[START], wide));
  irc_value delta = cast(n, terms[DELTA], wide);
  if (!is_float) {
    distance = add(n, distance, subtract(n, delta, unary(n, IRC_OP_SIGN, delta)));
  }
  irc_value steps = divide(n, distance, delta);
  steps = cast(n, is_float ? unary(n, IRC_OP_CEIL, steps) : steps, IRC_I64);
  steps = masked(n, with_number(n, IRC_OP_NOT_EQUAL, delta, 0),
                 with_number(n, IRC_OP_MAX, steps, 0), 0);
  return irc_onnx_new_extent(n, steps, IRC_ONNX_UNBOUNDED, 0);
}

static irc_value import_range(irc_onnx_node *n) {
  irc_value terms[3];
  bool is_fixed = true;
  for (int i = START; i <= DELTA; i++) {
    terms[i] = irc_reshape(n->b, input(n, i), NULL, 0);
    is_fixed &= irc_onnx_is_fixed(n, terms[i], IRC_ONNX_FREEZE_GIVEN);
  }
  double start = 0;
  double delta = 0;
  bool has_start = irc_onnx_find_number(n, terms[START], 0, IRC_ONNX_FREEZE_GIVEN, &start);
  bool has_delta = irc_onnx_find_number(n, terms[DELTA], 0, IRC_ONNX_FREEZE_GIVEN, &delta);
  REQUIRE(n, !has_delta || delta != 0, "the step is 0");
  irc_dtype dtype = dtype_of(n, terms[START]);
  int64_t count = !is_fixed             ? varying_steps(n, terms)
                  : irc_is_float(dtype) ? irc_size_literal(float_steps(n))
                                        : irc_size_literal(integer_steps(n));
  irc_value result = irc_onnx_positions(n, dtype, count, 0, 1);
  result = has_delta && delta == 1 ? result : multiply(n, result, terms[DELTA]);
  return has_start && start == 0 ? result : add(n, result, terms[START]);
}

// Column minus row, over x's last two axes.
static irc_value diagonal_numbers(irc_onnx_node *n, irc_value x) {
  return subtract(n, irc_onnx_positions(n, IRC_I64, size_of(n, x, -1), 1, 2),
                  irc_onnx_positions(n, IRC_I64, size_of(n, x, -2), 0, 2));
}

static irc_value import_eye_like(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 2, 2);
  double diagonal = (double)irc_onnx_int(n, "k", 0);
  return cast(n, with_number(n, IRC_OP_EQUAL, diagonal_numbers(n, x), diagonal),
              irc_onnx_dtype(n, "dtype", dtype_of(n, x)));
}

static irc_value import_trilu(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 2, IRC_MAX_RANK);
  irc_value diagonal =
      has_input(n, 1) ? irc_reshape(n->b, input(n, 1), NULL, 0) : irc_number(n->b, IRC_I64, 0);
  irc_op test = irc_onnx_int(n, "upper", 1) ? IRC_OP_GREATER_EQUAL : IRC_OP_LESS_EQUAL;
  return masked(n, binary(n, test, diagonal_numbers(n, x), diagonal), x, 0);
}

static irc_value import_one_hot(irc_onnx_node *n) {
  irc_value indices = cast(n, input(n, 0), IRC_I64);
  irc_ints depths = irc_onnx_shape_input(n, 1, IRC_ONNX_FREEZE_GIVEN);
  REQUIRE(n, depths.count == 1, "'depth' should be one number");
  int64_t depth = depths.items[0];
  irc_value values = irc_onnx_ranked_input(n, 2, 1, 1);
  int rank = rank_of(n, indices) + 1;
  int axis = irc_onnx_axis(n, irc_onnx_int(n, "axis", -1), rank);
  irc_value classes = irc_onnx_positions(n, IRC_I64, depth, axis, rank);
  indices = n->opset >= 11 ? irc_onnx_from_start(n, indices, depth) : indices;
  irc_value hot = binary(n, IRC_OP_EQUAL, unsqueeze(n, indices, axis), classes);
  return where(n, hot, pick(n, values, 0, 1), pick(n, values, 0, 0));
}

static const irc_onnx_operator operators[] = {
    {"Constant", import_constant},
    {"ConstantOfShape", import_constant_of_shape},
    {"EyeLike", import_eye_like},
    {"OneHot", import_one_hot},
    {"Range", import_range, .widen = true},
    {"Shape", import_shape},
    {"Size", import_size},
    {"Trilu", import_trilu},
};

IRC_ONNX_FAMILY(irc_onnx_constants, "Constants and patterns", operators);
