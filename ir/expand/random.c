// Composites as primitives: random numbers. An element is a hash of the key, the stream and its own
// position, so it is the same on every target, for any schedule, and whatever the extents.
#include "ir/expand/expansions.h"

#include <math.h>

// SplitMix64's increment, which is also the step of the last axis.
#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)

static irc_value with_bits(irc_builder *b, irc_op op, irc_value x, uint64_t bits) {
  return irc_binary(b, op, x, irc_splat(b, &(irc_type){IRC_U64}, (irc_scalar){.u = bits}));
}

static irc_value fold_down(irc_builder *b, irc_value z, int shift) {
  return irc_binary(b, IRC_OP_XOR, z, with_bits(b, IRC_OP_SHIFT_RIGHT, z, (uint64_t)shift));
}

static irc_value mix(irc_builder *b, irc_value z) {
  z = with_bits(b, IRC_OP_MUL, fold_down(b, z, 30), UINT64_C(0xbf58476d1ce4e5b9));
  z = with_bits(b, IRC_OP_MUL, fold_down(b, z, 27), UINT64_C(0x94d049bb133111eb));
  return fold_down(b, z, 31);
}

// 64 bits for each element.
static irc_value draw(irc_builder *b, const irc_instruction *composite, irc_value key) {
  irc_type type = composite->type;
  type.dtype = IRC_U64;
  uint64_t stream = (uint64_t)irc_get_int(composite, "stream");
  irc_value z = mix(b, with_bits(b, IRC_OP_ADD, mix(b, key), (stream + 1) * GOLDEN));
  uint64_t step = GOLDEN;
  for (int axis = type.rank - 1; axis >= 0; axis--, step *= GOLDEN) {
    z = irc_binary(b, IRC_OP_ADD, z, with_bits(b, IRC_OP_MUL, irc_iota(b, &type, axis), step));
  }
  return mix(b, z);
}

// The `count` bits below the highest `skipped`, as a number in [0, 1).
static irc_value fraction(irc_builder *b, irc_value z, int skipped, int count, irc_dtype dtype) {
  z = with_bits(b, IRC_OP_SHIFT_RIGHT, z, (uint64_t)(64 - skipped - count));
  z = skipped > 0 ? with_bits(b, IRC_OP_AND, z, (UINT64_C(1) << count) - 1) : z;
  // Few machines convert 64-bit integers to floats a vector at a time.
  z = count < 32 ? irc_cast(b, z, IRC_I32) : z;
  return irc_binary_number(b, IRC_OP_MUL, irc_cast(b, z, dtype), ldexp(1, -count));
}

// No more bits than the type holds, so that rounding never gives 1.
irc_value irc_expand_uniform(irc_builder *b, const irc_instruction *composite,
                             const irc_value *operands) {
  irc_dtype dtype = composite->type.dtype;
  int bits = dtype == IRC_F64 ? 53 : dtype == IRC_F32 ? 24 : dtype == IRC_F16 ? 11 : 8;
  return fraction(b, draw(b, composite, operands[1]), 0, bits, irc_working_type(dtype));
}

// Box and Muller's method.
irc_value irc_expand_normal(irc_builder *b, const irc_instruction *composite,
                            const irc_value *operands) {
  enum { BITS = 24 };
  irc_value z = draw(b, composite, operands[1]);
  irc_value above_zero =
      irc_binary_number(b, IRC_OP_ADD, fraction(b, z, 0, BITS, IRC_F32), ldexp(1, -BITS));
  irc_value square = irc_binary_number(b, IRC_OP_MUL, irc_unary(b, IRC_OP_LOG, above_zero), -2);
  irc_value angle = irc_binary_number(b, IRC_OP_MUL, fraction(b, z, BITS, BITS, IRC_F32), 2 * M_PI);
  // A GPU's logarithm of a number next to 1 may be just above 0.
  irc_value radius = irc_unary(b, IRC_OP_SQRT, irc_unary(b, IRC_OP_ABS, square));
  return irc_binary(b, IRC_OP_MUL, radius, irc_unary(b, IRC_OP_COS, angle));
}
