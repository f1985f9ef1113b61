// Building loop IR: the arithmetic of indices.
#include "targets/loop/loop.h"

// Splits x into a constant and the rest. The arithmetic below keeps the constant outermost, where
// it becomes an address's displacement and lets neighbouring accesses share the rest.
static irc_reg split_constant(irc_loops *b, irc_reg x, uint64_t *constant) {
  irc_statement sum = *irc_loop_at(b, x);
  irc_scalar value = {.u = 0};
  irc_reg rest = x;
  if (sum.op == IRC_LOOP_CONSTANT) {
    value = sum.immediate;
    rest = irc_loop_number(b, sum.dtype, 0);
  } else if (sum.op == IRC_LOOP_ADD && irc_loop_is_constant(b, sum.args[1], &value)) {
    rest = sum.args[0];
  }
  *constant = value.u;
  return rest;
}

irc_reg irc_loop_add(irc_loops *b, irc_reg x, irc_reg y) {
  uint64_t left = 0;
  uint64_t right = 0;
  x = split_constant(b, x, &left);
  y = split_constant(b, y, &right);
  irc_reg sum = irc_loop_binary(b, IRC_LOOP_ADD, x, y);
  return irc_loop_binary_int(b, IRC_LOOP_ADD, sum, (int64_t)(left + right));
}

irc_reg irc_loop_plus(irc_loops *b, irc_reg x, int64_t constant) {
  if (irc_loop_is_size(b, constant)) {
    return irc_loop_add(b, x, irc_loop_convert(b, irc_loop_int(b, constant), irc_loop_dtype(b, x)));
  }
  uint64_t own = 0;
  x = split_constant(b, x, &own);
  return irc_loop_binary_int(b, IRC_LOOP_ADD, x, (int64_t)(own + (uint64_t)constant));
}

irc_reg irc_loop_times(irc_loops *b, irc_reg x, int64_t constant) {
  if (irc_loop_is_size(b, constant)) {
    return irc_loop_binary_int(b, IRC_LOOP_MUL, x, constant);
  }
  uint64_t own = 0;
  x = split_constant(b, x, &own);
  irc_reg product = irc_loop_binary_int(b, IRC_LOOP_MUL, x, constant);
  return irc_loop_binary_int(b, IRC_LOOP_ADD, product, (int64_t)(own * (uint64_t)constant));
}

irc_reg irc_loop_scaled(irc_loops *b, irc_reg base, irc_reg x, int64_t factor) {
  return irc_loop_add(b, base, irc_loop_times(b, x, factor));
}

irc_reg irc_loop_quotient(irc_loops *b, irc_reg x, int64_t divisor) {
  return irc_loop_binary_int(b, IRC_LOOP_QUOTIENT, x, divisor);
}

irc_reg irc_loop_remainder(irc_loops *b, irc_reg x, int64_t divisor) {
  return irc_loop_binary_int(b, IRC_LOOP_REMAINDER, x, divisor);
}

// x / d is x * (2^shift / d + 1) >> shift while x * d < 2^shift. 0 if that might overflow.
static int reciprocal_shift(const irc_loops *b, irc_reg x, int64_t highest, int64_t divisor) {
  enum { OVERSHOOT = 1 << 16 };
  if (!irc_loop_is_size(b, divisor) || irc_loop_dtype(b, x) != IRC_I64 || highest > INT32_MAX) {
    return 0;
  }
  int64_t limit = (2 * irc_max(highest, 0)) + OVERSHOOT;
  int shift = __builtin_clzll((uint64_t)limit) - 2;
  return irc_size_high(b->sizes, divisor) < (INT64_C(1) << shift) / limit ? shift : 0;
}

irc_reg irc_loop_small_quotient(irc_loops *b, irc_reg x, int64_t highest, int64_t divisor) {
  int shift = reciprocal_shift(b, x, highest, divisor);
  if (shift == 0) {
    return irc_loop_quotient(b, x, divisor);
  }
  irc_sizes *s = b->sizes;
  int64_t reciprocal = irc_size_div(s, INT64_C(1) << shift, irc_size_max(s, divisor, 1));
  return irc_loop_binary_int(b, IRC_LOOP_SHR, irc_loop_times(b, x, irc_size_add(s, reciprocal, 1)),
                             shift);
}

irc_reg irc_loop_small_remainder(irc_loops *b, irc_reg x, int64_t highest, int64_t divisor) {
  if (reciprocal_shift(b, x, highest, divisor) == 0) {
    return irc_loop_remainder(b, x, divisor);
  }
  irc_reg whole = irc_loop_times(b, irc_loop_small_quotient(b, x, highest, divisor), divisor);
  return irc_loop_binary(b, IRC_LOOP_SUB, x, whole);
}

irc_reg irc_loop_below(irc_loops *b, irc_reg x, int64_t limit) {
  return irc_loop_binary_int(b, IRC_LOOP_LT, x, limit);
}

enum { LARGEST_MULTIPLE = 1024 };

static int64_t lowest_bit(uint64_t value) {
  value |= LARGEST_MULTIPLE;
  return (int64_t)(value & -value);
}

static int64_t known_multiple(const irc_loops *b, irc_reg x, int depth) {
  const irc_statement *s = irc_loop_at(b, x);
  if (s->op == IRC_LOOP_CONSTANT) {
    return lowest_bit(s->immediate.u);
  }
  if (depth == 0) {
    return 1;
  }
  if (s->op == IRC_LOOP_FOR) {
    return irc_min(known_multiple(b, s->args[0], depth - 1), lowest_bit(s->immediate.u));
  }
  bool either = s->op == IRC_LOOP_ADD || s->op == IRC_LOOP_SUB || s->op == IRC_LOOP_MIN ||
                s->op == IRC_LOOP_MAX || s->op == IRC_LOOP_REMAINDER || s->op == IRC_LOOP_SELECT;
  if (!either && s->op != IRC_LOOP_MUL) {
    return 1;
  }
  const irc_reg *args = s->args + (s->op == IRC_LOOP_SELECT);
  int64_t left = known_multiple(b, args[0], depth - 1);
  int64_t right = known_multiple(b, args[1], depth - 1);
  return either ? irc_min(left, right) : irc_min(left * right, LARGEST_MULTIPLE);
}

int64_t irc_loop_known_multiple(const irc_loops *b, irc_reg x) {
  return known_multiple(b, x, 24);
}
