// The generator's steps that work element by element, or only move elements.
#include "test/random/generator.h"

#include <math.h>

static irc_op pick_op(generator *g, irc_op first, irc_op last) {
  return (irc_op)between(g, first, last);
}

irc_value step_unary(generator *g) {
  irc_value x = earlier(g, 0);
  irc_op op =
      chance(g, 60) ? pick_op(g, IRC_OP_NEG, IRC_OP_IS_NAN) : pick_op(g, IRC_OP_RELU, IRC_OP_RSQRT);
  if (op == IRC_OP_GELU && chance(g, 50)) {
    return irc_emit(&g->b, op, &x, 1, IRC_ATTRS(irc_string_attr("approximate", "tanh")));
  }
  // Too many NaNs would leave the later steps nothing to get wrong.
  if ((op == IRC_OP_SQRT || op == IRC_OP_LOG || op == IRC_OP_RSQRT) && chance(g, 85)) {
    x = irc_unary(&g->b, IRC_OP_ABS, x);
  }
  return irc_unary(&g->b, op, x);
}

irc_value step_binary(generator *g) {
  irc_value x = earlier(g, 0);
  irc_value y = chance(g, 5) ? x : any_operand(g, *irc_type_of(&g->b, x));
  irc_op op = chance(g, 60) ? pick_op(g, IRC_OP_ADD, IRC_OP_MUL)
                            : pick_op(g, IRC_OP_DIV, IRC_OP_GREATER_EQUAL);
  op = chance(g, 2) ? IRC_OP_MOD : op;
  return chance(g, 70) ? irc_binary(&g->b, op, x, y) : irc_binary(&g->b, op, y, x);
}

irc_value step_select(generator *g) {
  irc_value x = earlier(g, 0);
  irc_type type = *irc_type_of(&g->b, x);
  irc_value y = any_operand(g, type);
  irc_value z = any_operand(g, type);
  if (chance(g, 20)) {
    return irc_emit(&g->b, IRC_OP_CLAMP, IRC_OPERANDS(x, y, z), IRC_NO_ATTRS);
  }
  type.dtype = IRC_BOOL;
  irc_value condition = chance(g, 50) ? any_operand(g, type) : irc_binary(&g->b, IRC_OP_LESS, x, z);
  return irc_where(&g->b, condition, x, y);
}

irc_value step_cast(generator *g) {
  irc_value x = earlier(g, 0);
  irc_dtype to = (irc_dtype)between(g, 0, IRC_DTYPE_COUNT - 1);
  if (chance(g, 25)) {
    return irc_emit(&g->b, IRC_OP_BITCAST, &x, 1, IRC_ATTRS(irc_int_attr("to", to)));
  }
  if (irc_is_float(irc_type_of(&g->b, x)->dtype) && irc_is_integer(to)) {
    x = irc_binary_number(&g->b, IRC_OP_MUL, x, (double)PICK(g, 8, 8, 300, 40000));
  }
  x = irc_cast(&g->b, x, to);
  return chance(g, 40) ? irc_cast(&g->b, x, pick_dtype(g)) : x;
}

irc_value step_draw(generator *g) {
  irc_value like = earlier_float(g, 0);
  irc_value key = any_value(g, (irc_type){IRC_U64});
  irc_op op = chance(g, 50) ? IRC_OP_UNIFORM : IRC_OP_NORMAL;
  return irc_emit(&g->b, op, IRC_OPERANDS(like, key),
                  IRC_ATTRS(irc_int_attr("stream", between(g, 0, 9))));
}

// Puts NaN or an infinity in a few places.
irc_value step_special(generator *g) {
  static const double specials[] = {NAN, INFINITY, -INFINITY};
  irc_value x = earlier_float(g, 1);
  irc_type type = *irc_type_of(&g->b, x);
  irc_value special = irc_number(&g->b, type.dtype, specials[between(g, 0, 2)]);
  irc_value rare = irc_binary_number(&g->b, IRC_OP_GREATER, new_input(g, type), 0.96);
  return irc_where(&g->b, rare, special, x);
}

irc_value step_reshape(generator *g) {
  irc_value x = earlier(g, 0);
  irc_type from = *irc_type_of(&g->b, x);
  int rank = (int)between(g, 1, 5);
  int64_t shape[IRC_MAX_RANK] = {1, 1, 1, 1, 1};
  // Dealing the factors out in order splits and merges axes; out of order, it tangles them.
  bool in_order = chance(g, 75);
  int64_t axis = 0;
  for (int d = 0; d < from.rank; d++) {
    if (irc_varies(from.dims[d])) {
      axis = in_order ? irc_min(axis + chance(g, 35), rank - 1) : between(g, 0, rank - 1);
      shape[axis] = irc_size_mul(g->b.module->sizes, shape[axis], from.dims[d]);
      continue;
    }
    for (int64_t left = from.dims[d], factor = 2; left != 1; factor += left % factor != 0) {
      if (left % factor == 0) {
        axis = in_order ? irc_min(axis + chance(g, 35), rank - 1) : between(g, 0, rank - 1);
        shape[axis] = irc_size_mul(g->b.module->sizes, shape[axis], left == 0 ? 0 : factor);
        left = left == 0 ? 1 : left / factor;
      }
    }
  }
  return irc_reshape(&g->b, x, shape, rank);
}

irc_value step_transpose(generator *g) {
  irc_value x = earlier(g, 2);
  int rank = irc_type_of(&g->b, x)->rank;
  int64_t perm[IRC_MAX_RANK] = {0};
  pick_permutation(g, perm, rank);
  return irc_transpose(&g->b, x, perm, rank);
}

irc_value step_broadcast(generator *g) {
  irc_value x = earlier(g, 0);
  irc_type from = *irc_type_of(&g->b, x);
  irc_type to = {from.dtype, from.rank + 1};
  int added = (int)between(g, 0, from.rank);
  for (int d = 0; d < to.rank; d++) {
    to.dims[d] = d == added ? 1 : from.dims[d - (d > added)];
  }
  x = irc_reshape(&g->b, x, to.dims, to.rank);
  for (int d = 0; d < to.rank; d++) {
    to.dims[d] = to.dims[d] == 1 && (d == added || chance(g, 50)) ? pick_extent(g) : to.dims[d];
  }
  return irc_broadcast(&g->b, x, to.dims, to.rank);
}

irc_value step_slice(generator *g) {
  irc_value x = earlier(g, 1);
  do {
    const irc_type *type = irc_type_of(&g->b, x);
    int axis = (int)between(g, 0, type->rank - 1);
    int64_t extent = irc_size_bound(type->dims[axis]);
    int64_t low = between(g, 0, extent / 2);
    int64_t high = between(g, low + 1, extent + 1);
    if (g->dim_count > 0 && chance(g, 60)) {
      int64_t start = or_dimension(g, between(g, -3, 3));
      int64_t end = or_dimension(g, PICK(g, -1, -2, INT64_MAX));
      x = irc_slice_axis(&g->b, x, axis, irc_size_div(g->b.module->sizes, start, 2), end,
                         between(g, 1, 2));
      continue;
    }
    int64_t step = PICK(g, 1, 1, 1, 2, 3, -1, -1, -2);
    x = step > 0 ? irc_slice_axis(&g->b, x, axis, low, high, step)
                 : irc_slice_axis(&g->b, x, axis, high, low > 0 ? low - 1 : INT64_MIN, step);
  } while (chance(g, 30));
  return x;
}

irc_value step_pad(generator *g) {
  irc_value operands[2] = {earlier(g, 1)};
  irc_type type = *irc_type_of(&g->b, operands[0]);
  int64_t amounts[3][IRC_MAX_RANK] = {0};
  for (int d = 0; d < type.rank; d++) {
    if (chance(g, 50)) {
      amounts[0][d] = or_dimension(g, between(g, -1, 3));
      amounts[1][d] = between(g, -1, 3);
      amounts[2][d] = PICK(g, 0, 0, 0, 0, 1, 2);
    }
  }
  int count = chance(g, 50) ? 2 : 1;
  operands[1] = count == 2 ? any_operand(g, (irc_type){type.dtype}) : IRC_NO_VALUE;
  return irc_emit(&g->b, IRC_OP_PAD, operands, count,
                  IRC_ATTRS(irc_ints_attr("before", amounts[0], type.rank),
                            irc_ints_attr("after", amounts[1], type.rank),
                            irc_ints_attr("interior", amounts[2], type.rank)));
}

irc_value step_window(generator *g) {
  irc_value x = earlier(g, 1);
  int count = (int)between(g, 1, 2);
  int64_t lists[3][2];
  for (int i = 0; i < count; i++) {
    lists[0][i] = between(g, 1, 3);
    lists[1][i] = between(g, 1, 3);
    lists[2][i] = PICK(g, 1, 1, 2);
  }
  return irc_emit(&g->b, IRC_OP_WINDOW, &x, 1,
                  IRC_ATTRS(irc_ints_attr("sizes", lists[0], count),
                            irc_ints_attr("strides", lists[1], count),
                            irc_ints_attr("dilations", lists[2], count)));
}

// More members, inputs and views than one kernel takes.
irc_value step_long_chain(generator *g) {
  irc_value x = new_input(g, (irc_type){pick_dtype(g), 3, {2, 3, 10}});
  int views = (int)PICK(g, 0, 30, 95); // in each hundred links
  for (int64_t left = views > 0 ? 40 : 300; left > 0 && x != IRC_NO_VALUE; left--) {
    irc_type type = *irc_type_of(&g->b, x);
    if (!chance(g, views)) {
      irc_value y = chance(g, 85) ? irc_number(&g->b, type.dtype, 3) : new_input(g, type);
      x = irc_binary(&g->b, pick_op(g, IRC_OP_ADD, IRC_OP_SUB), x, y);
    } else if (left % 2 == 0) {
      x = irc_transpose(&g->b, x, IRC_INTS(2, 0, 1));
    } else {
      x = irc_reshape(&g->b, x, IRC_INTS(type.dims[1], type.dims[0], type.dims[2]));
    }
  }
  return x;
}

irc_value step_concat(generator *g) {
  irc_value x = earlier(g, 1);
  irc_type type = *irc_type_of(&g->b, x);
  int axis = (int)between(g, 0, type.rank - 1);
  int count = (int)PICK(g, 2, 2, 2, 3, 4, 7);
  int64_t own = between(g, 0, count - 1);
  irc_value parts[7];
  for (int i = 0; i < count; i++) {
    type.dims[axis] = chance(g, 50) ? type.dims[axis] : pick_extent(g);
    parts[i] = i == own || chance(g, 15) ? x : any_value(g, type);
  }
  return irc_concat(&g->b, parts, count, axis);
}

// Some lie out of range, at either end.
static irc_value any_indices(generator *g, irc_type type, int64_t extent) {
  type.dtype =
      chance(g, 80) ? (irc_dtype)PICK(g, IRC_I32, IRC_I64) : (irc_dtype)between(g, IRC_I8, IRC_U64);
  if (type.rank > 0 && chance(g, 20)) {
    irc_value index = irc_iota(&g->b, &type, type.rank - 1);
    return irc_binary_number(&g->b, IRC_OP_MUL, index, (double)between(g, -1, 2));
  }
  if (chance(g, 25)) {
    return any_value(g, type);
  }
  irc_value indices = new_constant(g, type, (double)irc_min(extent + 1, 127));
  return chance(g, 60) ? irc_unary(&g->b, IRC_OP_COPY, indices) : indices;
}

static irc_value element_indices(generator *g, irc_type type, int axis) {
  int64_t extent = type.dims[axis];
  for (int d = 0; d < type.rank; d++) {
    bool can_shrink = type.dims[d] > 1 && !irc_varies(type.dims[d]);
    type.dims[d] = d == axis ? pick_extent(g) : type.dims[d] - (can_shrink && chance(g, 20));
  }
  return any_indices(g, type, extent);
}

irc_value step_gather(generator *g) {
  irc_value x = earlier(g, 1);
  irc_type type = *irc_type_of(&g->b, x);
  int axis = (int)between(g, 0, type.rank - 1);
  if (chance(g, 65)) {
    irc_type shape = pick_type(g, IRC_I64, (int)between(g, 0, 2));
    return irc_gather(&g->b, x, any_indices(g, shape, type.dims[axis]), axis);
  }
  irc_value indices = element_indices(g, type, axis);
  return irc_emit(&g->b, IRC_OP_GATHER_ELEMENTS, IRC_OPERANDS(x, indices),
                  IRC_ATTRS(irc_int_attr("axis", axis)));
}

irc_value step_scatter(generator *g) {
  static const char *const reductions[] = {"none", "none", "add", "min", "max", "mul"};
  irc_value x = earlier(g, 1);
  irc_type type = *irc_type_of(&g->b, x);
  int axis = (int)between(g, 0, type.rank - 1);
  irc_value indices = element_indices(g, type, axis);
  irc_type shape = *irc_type_of(&g->b, indices);
  shape.dtype = type.dtype;
  irc_value updates = any_value(g, shape);
  const char *reduction = reductions[between(g, 0, IRC_COUNT(reductions) - 1)];
  return irc_emit(&g->b, IRC_OP_SCATTER, IRC_OPERANDS(x, indices, updates),
                  IRC_ATTRS(irc_int_attr("axis", axis), irc_string_attr("reduction", reduction)));
}

// Either operand may come first, so that every kind of kernel gets to write into a larger value.
irc_value step_update_slice(generator *g) {
  irc_value first = earlier(g, 1);
  irc_type other = *irc_type_of(&g->b, first);
  int axis = (int)between(g, 0, other.rank - 1);
  bool is_update = chance(g, 55);
  int64_t extent = irc_size_add(g->b.module->sizes, other.dims[axis],
                                is_update ? PICK(g, 0, 1, 2, 5, 16, 33) : 0);
  other.dims[axis] = is_update ? extent
                     : irc_varies(extent)
                         ? irc_size_div(g->b.module->sizes, extent, between(g, 1, 3))
                         : between(g, extent > 0, extent);
  irc_value second = is_update && chance(g, 60) ? new_input(g, other) : any_value(g, other);
  irc_value start = any_indices(g, (irc_type){IRC_I64, chance(g, 20), {1}}, extent);
  return irc_update_slice(&g->b, is_update ? second : first, is_update ? first : second, start,
                          axis);
}
