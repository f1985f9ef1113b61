// The meaning of the pointwise ops. Floats are computed as doubles and integers as 64 bits, and
// storing the result rounds or wraps it.
#include "ir/interpreter/primitives.h"

#include <assert.h>
#include <math.h>

static double float_sign(double x) {
  return isnan(x) ? x : (double)((x > 0) - (x < 0));
}

static double float_negate(double x) {
  return -x;
}

static double (*const float_functions[IRC_OP_COUNT])(double) = {
    [IRC_OP_NEG] = float_negate, [IRC_OP_ABS] = fabs,  [IRC_OP_SIGN] = float_sign,
    [IRC_OP_FLOOR] = floor,      [IRC_OP_CEIL] = ceil, [IRC_OP_ROUND] = nearbyint,
    [IRC_OP_TRUNC] = trunc,      [IRC_OP_SQRT] = sqrt, [IRC_OP_EXP] = exp,
    [IRC_OP_EXPM1] = expm1,      [IRC_OP_LOG] = log,   [IRC_OP_LOG1P] = log1p,
    [IRC_OP_TANH] = tanh,        [IRC_OP_ERF] = erf,   [IRC_OP_SIN] = sin,
    [IRC_OP_COS] = cos,          [IRC_OP_ATAN] = atan,
};

static inline double float_arithmetic(irc_op op, double x, double y) {
  switch (op) {
  case IRC_OP_ADD:
    return x + y;
  case IRC_OP_SUB:
    return x - y;
  case IRC_OP_MUL:
    return x * y;
  case IRC_OP_DIV:
    return x / y;
  case IRC_OP_REM:
    return fmod(x, y);
  case IRC_OP_POW:
    return pow(x, y);
  case IRC_OP_MIN:
    return x < y || isnan(x) ? x : y;
  case IRC_OP_MAX:
    return x > y || isnan(x) ? x : y;
  default:
    assert(float_functions[op] != NULL);
    return float_functions[op](x);
  }
}

static bool is_less(irc_dtype dtype, irc_scalar x, irc_scalar y) {
  if (irc_is_float(dtype)) {
    return x.f < y.f;
  }
  return irc_is_signed(dtype) ? x.i < y.i : x.u < y.u;
}

static bool is_equal(irc_dtype dtype, irc_scalar x, irc_scalar y) {
  return irc_is_float(dtype) ? x.f == y.f : x.u == y.u;
}

static uint64_t quotient(irc_dtype dtype, irc_scalar x, irc_scalar y) {
  if (y.u == 0) {
    return 0;
  }
  if (!irc_is_signed(dtype)) {
    return x.u / y.u;
  }
  return y.i == -1 ? -x.u : (uint64_t)(x.i / y.i);
}

// A negative power is a fraction, which truncates to 0, unless the base is 1 or -1.
static uint64_t power(irc_dtype dtype, irc_scalar base, irc_scalar exponent) {
  if (irc_is_signed(dtype) && exponent.i < 0 && base.i != 1 && base.i != -1) {
    return 0;
  }
  uint64_t result = 1;
  for (; exponent.u != 0; exponent.u >>= 1, base.u *= base.u) {
    result *= exponent.u & 1 ? base.u : 1;
  }
  return result;
}

static uint64_t integer_arithmetic(irc_op op, irc_dtype dtype, irc_scalar x, irc_scalar y) {
  bool negative = irc_is_signed(dtype) && x.i < 0;
  switch (op) {
  case IRC_OP_NEG:
    return -x.u;
  case IRC_OP_ABS:
    return negative ? -x.u : x.u;
  case IRC_OP_SIGN:
    return negative ? UINT64_MAX : x.u != 0;
  case IRC_OP_NOT:
    return dtype == IRC_BOOL ? !x.u : ~x.u;
  case IRC_OP_ADD:
    return x.u + y.u;
  case IRC_OP_SUB:
    return x.u - y.u;
  case IRC_OP_MUL:
    return x.u * y.u;
  case IRC_OP_DIV:
    return quotient(dtype, x, y);
  case IRC_OP_REM:
    return y.u == 0 ? 0 : x.u - quotient(dtype, x, y) * y.u;
  case IRC_OP_POW:
    return power(dtype, x, y);
  case IRC_OP_MIN:
    return is_less(dtype, x, y) ? x.u : y.u;
  case IRC_OP_MAX:
    return is_less(dtype, x, y) ? y.u : x.u;
  case IRC_OP_AND:
    return x.u & y.u;
  case IRC_OP_OR:
    return x.u | y.u;
  case IRC_OP_XOR:
    return x.u ^ y.u;
  case IRC_OP_SHIFT_LEFT:
    return y.u < 64 ? x.u << y.u : 0;
  default:
    assert(op == IRC_OP_SHIFT_RIGHT);
    uint64_t fill = negative ? UINT64_MAX : 0;
    return y.u < 64 ? ((x.u ^ fill) >> y.u) ^ fill : fill;
  }
}

irc_scalar irc_combine(irc_op op, irc_dtype dtype, irc_scalar x, irc_scalar y) {
  return irc_is_float(dtype) ? (irc_scalar){.f = float_arithmetic(op, x.f, y.f)}
                             : (irc_scalar){.u = integer_arithmetic(op, dtype, x, y)};
}

static irc_scalar reinterpret(irc_scalar x, irc_dtype from, irc_dtype to) {
  uint64_t bits = 0;
  irc_scalar_store(from, &bits, 0, x);
  return irc_scalar_load(to, &bits, 0);
}

static inline irc_scalar apply(irc_op op, irc_dtype from, irc_dtype to, irc_scalar x, irc_scalar y,
                               irc_scalar z) {
  switch (op) {
  case IRC_OP_IS_NAN:
    return (irc_scalar){.u = isnan(x.f) != 0};
  case IRC_OP_CAST:
    return irc_is_float(from) && irc_is_float(to) ? x : irc_scalar_cast(x, from, to);
  case IRC_OP_BITCAST:
    return reinterpret(x, from, to);
  case IRC_OP_EQUAL:
    return (irc_scalar){.u = is_equal(from, x, y)};
  case IRC_OP_NOT_EQUAL:
    return (irc_scalar){.u = !is_equal(from, x, y)};
  case IRC_OP_LESS:
    return (irc_scalar){.u = is_less(from, x, y)};
  case IRC_OP_LESS_EQUAL:
    return (irc_scalar){.u = is_less(from, x, y) || is_equal(from, x, y)};
  case IRC_OP_GREATER:
    return (irc_scalar){.u = is_less(from, y, x)};
  case IRC_OP_GREATER_EQUAL:
    return (irc_scalar){.u = is_less(from, y, x) || is_equal(from, x, y)};
  case IRC_OP_WHERE:
    return x.u ? y : z;
  default:
    return irc_combine(op, from, x, y);
  }
}

irc_scalar irc_evaluate_scalar(irc_op op, irc_dtype from, irc_dtype to,
                               const irc_scalar *operands) {
  static const int counts[IRC_OP_COUNT] = {
#define IRC_OP(id, name, fewest, ...) fewest,
#include "ir/ops.def"
#undef IRC_OP
  };
  assert(irc_op_is(op, IRC_TRAIT_POINTWISE));
  irc_scalar result =
      apply(op, from, to, operands[0], operands[counts[op] > 1], operands[counts[op] - 1]);
  return reinterpret(result, to, to);
}

void irc_evaluate_pointwise(const irc_evaluation *e) {
  enum { CHUNK = 256 };
  irc_op op = e->instruction->op;
  int count = e->instruction->operand_count;
  irc_dtype from = e->operands[count - 1].type.dtype;
  irc_dtype to = e->type->dtype;
  irc_walk walk = {0};
  for (int d = 0; d < e->type->rank; d++) {
    struct irc_walk_axis axis = {e->type->dims[d]};
    for (int t = 0; t < count; t++) {
      axis.strides[t] = irc_broadcast_stride(&e->operands[t].type, e->type->rank, d);
    }
    irc_walk_add(&walk, axis);
  }
  irc_scalar rows[3][CHUNK] = {0};
  for (int64_t written = 0; irc_walk_next(&walk); written += walk.length) {
    for (int64_t done = 0; done < walk.length; done += CHUNK) {
      int64_t length = irc_min(CHUNK, walk.length - done);
      for (int t = 0; t < count; t++) {
        irc_load_row(e->operands[t].type.dtype, e->operands[t].data,
                     walk.offsets[t] + done * walk.steps[t], walk.steps[t], length, rows[t]);
      }
      for (int64_t i = 0; i < length; i++) {
        rows[0][i] = apply(op, from, to, rows[0][i], rows[1][i], rows[2][i]);
      }
      irc_store_row(to, e->result, written + done, length, rows[0]);
    }
  }
}

void irc_evaluate_iota(const irc_evaluation *e) {
  int axis = (int)irc_get_int(e->instruction, "axis");
  int64_t stride = irc_stride(e->type, axis);
  for (int64_t i = 0, count = irc_type_count(e->type); i < count; i++) {
    irc_scalar index = {.i = i / stride % e->type->dims[axis]};
    irc_scalar_store(e->type->dtype, e->result, i, irc_scalar_cast(index, IRC_I64, e->type->dtype));
  }
}
