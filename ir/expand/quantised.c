// Composites as primitives: rounding floats to small integers.
#include "ir/expand/expansions.h"

// The parameter, in a shape that broadcasts to the elements that it serves.
static irc_value over_blocks(irc_builder *b, const irc_instruction *quantize, irc_value parameter) {
  const irc_type *x = &quantize->type;
  int axis = (int)irc_get_int(quantize, "axis");
  int64_t block = irc_get_int(quantize, "block");
  irc_type shape = irc_parameter_shape(irc_type_of(b, parameter), axis, x->rank);
  parameter = irc_reshape(b, parameter, shape.dims, shape.rank);
  if (block == 1 || x->rank == 0 || shape.dims[axis] == 1) {
    return parameter;
  }
  irc_value positions = irc_iota(b, &(irc_type){IRC_I64, 1, {x->dims[axis]}}, 0);
  return irc_gather(b, parameter, irc_binary_number(b, IRC_OP_DIV, positions, (double)block), axis);
}

// The cast saturates.
irc_value irc_expand_quantize(irc_builder *b, const irc_instruction *composite,
                              const irc_value *operands) {
  irc_value steps = irc_binary(b, IRC_OP_DIV, operands[0], over_blocks(b, composite, operands[1]));
  irc_dtype working = irc_working_type(irc_type_of(b, steps)->dtype);
  irc_value levels = irc_unary(b, IRC_OP_ROUND, irc_cast(b, steps, working));
  return irc_binary(b, IRC_OP_ADD, levels,
                    over_blocks(b, composite, irc_cast(b, operands[2], working)));
}

static irc_value round_whole_axis(irc_builder *b, irc_value x, int axis) {
  irc_value largest =
      irc_reduce(b, IRC_OP_REDUCE_MAX, irc_unary(b, IRC_OP_ABS, x), IRC_INTS(axis), true);
  irc_value scales = irc_binary_number(b, IRC_OP_DIV, largest, INT8_MAX);
  // A block of zeros gives NaN here, which the cast makes 0.
  irc_value steps = irc_unary(b, IRC_OP_ROUND, irc_binary(b, IRC_OP_DIV, x, scales));
  return irc_emit(b, IRC_OP_DEQUANTIZE, IRC_OPERANDS(irc_cast(b, steps, IRC_I8), scales),
                  IRC_NO_ATTRS);
}

irc_value irc_round_to_int8(irc_builder *b, irc_value x, int axis, int64_t block) {
  irc_type type = *irc_type_of(b, x);
  int64_t extent = type.dims[axis];
  if (block == 0 || block >= irc_size_bound(extent)) {
    return round_whole_axis(b, x, axis);
  }
  irc_sizes *s = b->module->sizes;
  irc_type rows = {type.dtype, 3, {1, extent, 1}};
  for (int d = 0; d < type.rank; d++) {
    int64_t *side = &rows.dims[d < axis ? 0 : 2];
    *side = irc_size_mul(s, *side, d == axis ? 1 : type.dims[d]);
  }
  int64_t padded = irc_size_round_up(s, extent, block);
  x = irc_reshape(b, x, rows.dims, rows.rank);
  if (padded != extent) {
    x = irc_emit(
        b, IRC_OP_PAD, &x, 1,
        IRC_ATTRS(irc_ints_attr("before", IRC_INTS(0, 0, 0)),
                  irc_ints_attr("after", IRC_INTS(0, irc_size_sub(s, padded, extent), 0))));
  }
  x = irc_reshape(b, x,
                  IRC_INTS(rows.dims[0], irc_size_div(s, padded, block), block, rows.dims[2]));
  x = irc_reshape(b, round_whole_axis(b, x, 2), IRC_INTS(rows.dims[0], padded, rows.dims[2]));
  return irc_reshape(b, irc_slice_axis(b, x, 1, 0, extent, 1), type.dims, type.rank);
}

irc_value irc_expand_round_to_int8(irc_builder *b, const irc_instruction *composite,
                                   const irc_value *operands) {
  return irc_round_to_int8(b, operands[0], (int)irc_get_int(composite, "axis"),
                           irc_get_int(composite, "block"));
}
