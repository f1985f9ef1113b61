// The generator's quantised values: codes, their parameters, and the steps that make or read them.
#include "test/random/generator.h"

#include <math.h>

// Where the parameters of some codes vary.
typedef struct {
  irc_type shape; // of each parameter
  int axis;
  int64_t block;
} grouping;

// One for all, one for each place along another axis, or one for each block of the depth.
static grouping pick_grouping(generator *g, irc_type type, int depth_axis, int percent_of_one) {
  grouping groups = {{type.dtype}, depth_axis, 1};
  if (type.rank == 0 || chance(g, percent_of_one)) {
    return groups;
  }
  if (chance(g, 45)) {
    int usual = type.rank > 3 ? 0 : depth_axis == type.rank - 1 ? 0 : type.rank - 1;
    groups.axis = chance(g, 80) ? usual : (int)between(g, 0, type.rank - 1);
    groups.shape = (irc_type){type.dtype, 1, {type.dims[groups.axis]}};
    return groups;
  }
  groups.block = PICK(g, 32, 32, 32, 16, 16, 64, 128, 4, 3, 24);
  groups.shape = type;
  groups.shape.dims[depth_axis] =
      irc_size_ceil_div(g->b.module->sizes, type.dims[depth_axis], groups.block);
  return groups;
}

static irc_value emit_grouped(generator *g, irc_op op, const irc_value *operands, int count,
                              const grouping *groups) {
  return irc_emit(
      &g->b, op, operands, count,
      IRC_ATTRS(irc_int_attr("axis", groups->axis), irc_int_attr("block", groups->block)));
}

static irc_value unpack(generator *g, irc_value bytes, int64_t bits, bool is_signed) {
  return irc_emit(&g->b, IRC_OP_UNPACK, &bytes, 1,
                  IRC_ATTRS(irc_int_attr("bits", bits), irc_int_attr("signed", is_signed)));
}

// A constant of u8 or i8. Some hold only the two ends of the range.
static irc_value byte_codes(generator *g, irc_type type) {
  irc_dtype dtype = type.dtype;
  type.dtype = IRC_U8;
  irc_value codes = new_constant(g, type, UINT8_MAX);
  if (chance(g, 25)) {
    codes = irc_binary_number(&g->b, IRC_OP_AND, codes, 1);
    codes = irc_binary_number(&g->b, IRC_OP_MUL, codes, UINT8_MAX);
  }
  if (dtype == IRC_U8) {
    return codes;
  }
  codes = irc_binary_number(&g->b, IRC_OP_XOR, codes, -INT8_MIN);
  return irc_cast(&g->b, codes, IRC_I8);
}

// Fields that are packed along any axis, and whose last byte may be partly used.
static irc_value packed_codes(generator *g, irc_type type, int64_t bits) {
  int last = type.rank - 1;
  int packed = (int)between(g, 0, last);
  int64_t perm[IRC_MAX_RANK];
  irc_type bytes = {IRC_U8, type.rank};
  for (int d = 0; d < type.rank; d++) {
    perm[d] = d == packed ? last : d == last ? packed : d;
    bytes.dims[d] = type.dims[perm[d]];
  }
  bytes.dims[last] = irc_size_ceil_div(g->b.module->sizes, bytes.dims[last], 8 / bits);
  irc_value fields = unpack(g, byte_codes(g, bytes), bits, type.dtype == IRC_I8);
  fields = irc_slice_axis(&g->b, fields, last, 0, type.dims[packed], 1);
  return irc_transpose(&g->b, fields, perm, type.rank);
}

static irc_value any_codes(generator *g, irc_type type) {
  type.dtype = chance(g, 50) ? IRC_I8 : IRC_U8;
  if (type.rank == 0 || chance(g, 45)) {
    return byte_codes(g, type);
  }
  if (chance(g, 70)) {
    return packed_codes(g, type, PICK(g, 4, 4, 4, 2, 1, 8));
  }
  irc_dtype dtype = type.dtype;
  type.dtype = IRC_U8;
  irc_value low = packed_codes(g, type, 4);
  if (chance(g, 35)) {
    return irc_gather(&g->b, byte_codes(g, (irc_type){dtype, 1, {16}}), low, 0);
  }
  irc_value high = packed_codes(g, type, PICK(g, 1, 2));
  return irc_binary(&g->b, IRC_OP_OR, low, irc_binary_number(&g->b, IRC_OP_SHIFT_LEFT, high, 4));
}

static irc_value weight_scales(generator *g, irc_type type) {
  if (!irc_is_float(type.dtype)) {
    return irc_number(&g->b, type.dtype, chance(g, 85) ? 1 : -3);
  }
  if (type.rank > 1 && chance(g, 20)) {
    irc_value codes = any_codes(g, type);
    irc_value scale = irc_number(&g->b, type.dtype, 0x1p-12);
    return irc_emit(&g->b, IRC_OP_DEQUANTIZE, IRC_OPERANDS(codes, scale), IRC_NO_ATTRS);
  }
  irc_dtype dtype = type.dtype;
  type.dtype = chance(g, 30) ? IRC_F16 : dtype;
  return irc_cast(&g->b, new_constant(g, type, 0.02), dtype);
}

irc_value compact_weights(generator *g, irc_type type, int depth_axis) {
  if (type.dtype == IRC_F32 && chance(g, 15)) {
    type.dtype = chance(g, 70) ? IRC_BF16 : IRC_F16;
    return irc_cast(&g->b, new_constant(g, type, 0.5), IRC_F32);
  }
  grouping groups = pick_grouping(g, type, depth_axis, 15);
  irc_value operands[4] = {any_codes(g, type)};
  operands[1] = weight_scales(g, groups.shape);
  int count = (int)PICK(g, 2, 2, 3, 3, 3, 4);
  if (count > 2) {
    irc_dtype dtype = irc_type_of(&g->b, operands[0])->dtype;
    operands[2] = chance(g, 50) ? irc_number(&g->b, dtype, (double)PICK(g, 0, 8, 127))
                                : any_codes(g, groups.shape);
  }
  if (count > 3) {
    operands[3] = new_constant(g, groups.shape, irc_is_float(type.dtype) ? 0.5 : 5);
  }
  return emit_grouped(g, IRC_OP_DEQUANTIZE, operands, count, &groups);
}

// The parameters are constants, or else are known only at run time.
static irc_value quantise(generator *g, irc_value x, const grouping *groups,
                          irc_value operands[3]) {
  irc_value sizes = irc_unary(&g->b, IRC_OP_ABS, new_constant(g, groups->shape, 0.05));
  irc_type zeros = groups->shape;
  zeros.dtype = chance(g, 60) ? IRC_U8 : IRC_I8;
  operands[0] = x;
  operands[1] = irc_binary_number(&g->b, IRC_OP_ADD, sizes, 0.004);
  operands[2] = chance(g, 30) ? irc_number(&g->b, zeros.dtype, 0) : byte_codes(g, zeros);
  if (chance(g, 30)) {
    operands[1] = irc_unary(&g->b, IRC_OP_COPY, operands[1]);
    operands[2] = irc_unary(&g->b, IRC_OP_COPY, operands[2]);
  }
  return emit_grouped(g, IRC_OP_QUANTIZE, operands, 3, groups);
}

irc_value quantised_activations(generator *g, irc_value x, int depth_axis) {
  irc_type type = *irc_type_of(&g->b, x);
  if (type.rank > 0 && chance(g, 35)) {
    return irc_emit(&g->b, IRC_OP_ROUND_TO_INT8, &x, 1,
                    IRC_ATTRS(irc_int_attr("axis", depth_axis),
                              irc_int_attr("block", PICK(g, 0, 0, 32, 32, 32, 64, 16, 5))));
  }
  if (type.dtype == IRC_F32 && chance(g, 12)) {
    return irc_cast(&g->b, irc_cast(&g->b, x, IRC_BF16), IRC_F32);
  }
  grouping groups = pick_grouping(g, type, depth_axis, 80);
  irc_value operands[3];
  operands[0] = quantise(g, x, &groups, operands);
  if (chance(g, 25)) {
    type.dtype = irc_type_of(&g->b, operands[2])->dtype;
    operands[0] = irc_unary(&g->b, IRC_OP_COPY, byte_codes(g, type));
    operands[1] = irc_number(&g->b, IRC_I32, 1);
  }
  return emit_grouped(g, IRC_OP_DEQUANTIZE, operands, 3, &groups);
}

irc_value step_quantise(generator *g) {
  irc_value x = earlier_float(g, 0);
  irc_type type = *irc_type_of(&g->b, x);
  int axis = (int)between(g, 0, type.rank - 1);
  if (chance(g, 60)) {
    return quantised_activations(g, x, axis);
  }
  grouping groups = pick_grouping(g, type, axis, 50);
  irc_value operands[3];
  return quantise(g, x, &groups, operands);
}

irc_value step_unpack(generator *g) {
  irc_value x = earlier(g, 1);
  if (irc_is_float(irc_type_of(&g->b, x)->dtype)) {
    x = irc_binary_number(&g->b, IRC_OP_MUL, irc_unary(&g->b, IRC_OP_ABS, x), UINT8_MAX);
  }
  int64_t bits = PICK(g, 1, 2, 4, 4, 8);
  x = irc_cast(&g->b, x, IRC_U8);
  return unpack(g, x, bits, chance(g, 50));
}

// Some are tied: a product reads the table too, and the gather may then read its packed copy.
irc_value step_embedding(generator *g) {
  irc_type type = pick_type(g, pick_float(g), 2);
  bool is_tied = chance(g, 65);
  int axis = chance(g, 25);
  if (is_tied) {
    type.dims[axis] = between(g, 17, 90);
    type.dims[!axis] = PICK(g, 1, 7, 32, 40, 64, 96, 128);
  }
  irc_value table =
      is_tied && chance(g, 25) ? new_constant(g, type, 0.5) : compact_weights(g, type, !axis);
  if (is_tied) {
    irc_type rows = {type.dtype, 2, {PICK(g, 1, 1, 3, 20), type.dims[!axis]}};
    irc_value x = any_value(g, rows);
    x = chance(g, 50) ? quantised_activations(g, x, 1) : x;
    irc_value right = irc_transpose(&g->b, table, IRC_INTS(!axis, axis));
    irc_value product = irc_binary(&g->b, IRC_OP_MATMUL, x, right);
    if (product != IRC_NO_VALUE) {
      IRC_PUSH(g->pool, product);
    }
  }
  irc_value ids = new_input(g, pick_type(g, IRC_I64, (int)between(g, 0, 2)));
  return irc_gather(&g->b, table, ids, axis);
}
