// GLSL for types, constants and arithmetic.
#include "targets/vulkan/glsl/glsl_writer.h"

#include <assert.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

// A bf16 is held as its bits.
static const struct {
  const char *scalar, *vector;
  irc_dtype bits;
  const char *to_bits, *from_bits;
} types[IRC_DTYPE_COUNT] = {
    [IRC_F32] = {"float", "vec", IRC_U32, "floatBitsToUint", "uintBitsToFloat"},
    [IRC_F64] = {"double", "dvec", IRC_U64, "doubleBitsToUint64", "uint64BitsToDouble"},
    [IRC_F16] = {"float16_t", "f16vec", IRC_U16, "float16BitsToUint16", "uint16BitsToFloat16"},
    [IRC_BF16] = {"uint16_t", "u16vec", IRC_U16},
    [IRC_I8] = {"int8_t", "i8vec", IRC_U8},
    [IRC_I16] = {"int16_t", "i16vec", IRC_U16},
    [IRC_I32] = {"int", "ivec", IRC_U32},
    [IRC_I64] = {"int64_t", "i64vec", IRC_U64},
    [IRC_U8] = {"uint8_t", "u8vec", IRC_U8},
    [IRC_U16] = {"uint16_t", "u16vec", IRC_U16},
    [IRC_U32] = {"uint", "uvec", IRC_U32},
    [IRC_U64] = {"uint64_t", "u64vec", IRC_U64},
    [IRC_BOOL] = {"bool", "bvec", IRC_U8},
};

const char *irc_glsl_type(irc_glsl_writer *w, irc_dtype dtype, int lanes) {
  assert(lanes >= 1 && lanes <= IRC_GLSL_MOST_LANES);
  return lanes == 1 ? types[dtype].scalar
                    : irc_arena_format(&w->arena, "%s%d", types[dtype].vector, lanes);
}

const char *irc_glsl_lane(irc_glsl_writer *w, irc_reg value, int lane) {
  const irc_statement *s = irc_loop_at(w->b, value);
  if (s->lanes == 1 || s->op == IRC_LOOP_SPLAT) {
    return w->names[s->lanes == 1 ? value : s->args[0]];
  }
  return irc_arena_format(&w->arena, "%s.%c", w->names[value], "xyzw"[lane]);
}

const char *irc_glsl_join(irc_glsl_writer *w, irc_dtype dtype, const char *const *parts,
                          int lanes) {
  const char *list = parts[0];
  for (int lane = 1; lane < lanes; lane++) {
    list = irc_arena_format(&w->arena, "%s, %s", list, parts[lane]);
  }
  return lanes == 1 ? list
                    : irc_arena_format(&w->arena, "%s(%s)", irc_glsl_type(w, dtype, lanes), list);
}

static const char *float_constant(irc_glsl_writer *w, irc_dtype dtype, irc_scalar value) {
  uint64_t bits = 0;
  irc_scalar_store(dtype, &bits, 0, value);
  if (dtype == IRC_BF16) {
    return irc_arena_format(&w->arena, "uint16_t(0x%" PRIx64 "u)", bits);
  }
  double size = fabs(value.f);
  if (bits != 0 && !(size >= FLT_MIN && size <= FLT_MAX)) {
    return dtype == IRC_F64
               ? irc_arena_format(&w->arena, "packDouble2x32(uvec2(0x%xu, 0x%xu))", (unsigned)bits,
                                  (unsigned)(bits >> 32))
               : irc_arena_format(&w->arena, "%s(%s(0x%" PRIx64 "u))", types[dtype].from_bits,
                                  types[types[dtype].bits].scalar, bits);
  }
  const char *suffix = dtype == IRC_F64 ? "lf" : dtype == IRC_F16 ? "hf" : "";
  char *digits = irc_arena_format(&w->arena, "%.*g", dtype == IRC_F64 ? 17 : 9, value.f);
  char *comma = strchr(digits, ','); // the embedding program's locale may have put it there
  if (comma != NULL) {
    *comma = '.';
  }
  return irc_arena_format(&w->arena, value.f < 0 ? "(%s%s%s)" : "%s%s%s", digits,
                          strpbrk(digits, ".e") ? "" : ".0", suffix);
}

const char *irc_glsl_constant(irc_glsl_writer *w, irc_dtype dtype, irc_scalar value) {
  if (irc_is_float(dtype)) {
    return float_constant(w, dtype, value);
  }
  if (dtype == IRC_BOOL) {
    return value.u ? "true" : "false";
  }
  if (dtype == IRC_U32) {
    return irc_arena_format(&w->arena, "%" PRIu64 "u", value.u);
  }
  if (value.i > INT32_MIN && value.i <= INT32_MAX && (value.i >= 0 || irc_is_signed(dtype))) {
    return dtype == IRC_I32 && value.i >= 0
               ? irc_arena_format(&w->arena, "%" PRId64, value.i)
               : irc_arena_format(&w->arena, "%s(%" PRId64 ")", types[dtype].scalar, value.i);
  }
  return dtype == IRC_I32
             ? "int(0x80000000u)"
             : irc_arena_format(&w->arena, "%s(0x%" PRIx64 "ul)", types[dtype].scalar, value.u);
}

// In a pattern $0, $1 and $2 are the arguments, $T is the result's type and $U its unsigned twin.
// With no vector pattern, the scalar one is applied to each lane.
typedef struct {
  const char *scalar, *vector;
} pattern;

static pattern any_width(const char *text) {
  return (pattern){text, text};
}

static pattern bool_pattern(irc_loop_op op) {
  static const pattern patterns[] = {
      [IRC_LOOP_MIN] = {"$0 && $1"},
      [IRC_LOOP_MAX] = {"$0 || $1"},
      [IRC_LOOP_AND] = {"$0 && $1"},
      [IRC_LOOP_OR] = {"$0 || $1"},
      [IRC_LOOP_XOR] = {"$0 != $1", "notEqual($0, $1)"},
      [IRC_LOOP_NOT] = {"!$0", "not($0)"},
      [IRC_LOOP_EQ] = {"$0 == $1", "equal($0, $1)"},
      [IRC_LOOP_NE] = {"$0 != $1", "notEqual($0, $1)"},
      [IRC_LOOP_LT] = {"!$0 && $1"},
      [IRC_LOOP_LE] = {"!$0 || $1"},
  };
  assert((int)op < IRC_COUNT(patterns) && patterns[op].scalar != NULL);
  return patterns[op];
}

static pattern number_pattern(irc_loop_op op) {
  static const char *const operators[] = {
      [IRC_LOOP_ADD] = "$0 + $1",
      [IRC_LOOP_SUB] = "$0 - $1",
      [IRC_LOOP_MUL] = "$0 * $1",
      [IRC_LOOP_DIV] = "$0 / $1",
      [IRC_LOOP_REM] = "$0 - $0 / $1 * $1", // GLSL's % is undefined for negative operands
      [IRC_LOOP_QUOTIENT] = "$T($U($0) / $U($1))",
      [IRC_LOOP_REMAINDER] = "$T($U($0) % $U($1))",
      [IRC_LOOP_FMA] = "fma($0, $1, $2)",
      [IRC_LOOP_NEG] = "-$0",
      [IRC_LOOP_ABS] = "abs($0)",
      [IRC_LOOP_SQRT] = "sqrt($0)",
      [IRC_LOOP_FLOOR] = "floor($0)",
      [IRC_LOOP_CEIL] = "ceil($0)",
      [IRC_LOOP_ROUND] = "roundEven($0)",
      [IRC_LOOP_TRUNC] = "trunc($0)",
      [IRC_LOOP_MIN] = "min($0, $1)",
      [IRC_LOOP_MAX] = "max($0, $1)",
      [IRC_LOOP_AND] = "$0 & $1",
      [IRC_LOOP_OR] = "$0 | $1",
      [IRC_LOOP_XOR] = "$0 ^ $1",
      [IRC_LOOP_NOT] = "~$0",
      [IRC_LOOP_SHL] = "$0 << $1",
      [IRC_LOOP_SHR] = "$0 >> $1",
  };
  static const pattern comparisons[] = {
      [IRC_LOOP_EQ] = {"$0 == $1", "equal($0, $1)"},
      [IRC_LOOP_NE] = {"$0 != $1", "notEqual($0, $1)"},
      [IRC_LOOP_LT] = {"$0 < $1", "lessThan($0, $1)"},
      [IRC_LOOP_LE] = {"$0 <= $1", "lessThanEqual($0, $1)"},
  };
  return (int)op < IRC_COUNT(operators) ? any_width(operators[op]) : comparisons[op];
}

static pattern arithmetic_pattern(irc_glsl_writer *w, irc_loop_op op, irc_dtype dtype) {
  // GLSL's min and max leave NaN undefined.
  if (irc_is_float(dtype) && op == IRC_LOOP_MIN) {
    return (pattern){"mix($1, $0, $0 < $1)", "mix($1, $0, lessThan($0, $1))"};
  }
  if (irc_is_float(dtype) && op == IRC_LOOP_MAX) {
    return (pattern){"mix($1, $0, $0 > $1)", "mix($1, $0, greaterThan($0, $1))"};
  }
  if (dtype == IRC_F32 && op == IRC_LOOP_DIV) {
    w->helpers |= IRC_HELPER_DIVIDE;
    return (pattern){"divide($0, $1)"};
  }
  // Mesa's software driver rounds a double towards zero, and a stored program may run there.
  if (dtype == IRC_F64 && op == IRC_LOOP_ROUND) {
    return (pattern){"($0 - floor($0) == 0.5lf ? floor($0 * 0.5lf) * 2.0lf == floor($0) "
                     ": $0 - floor($0) < 0.5lf) ? floor($0) : ceil($0)"};
  }
  if (op == IRC_LOOP_ABS && !irc_is_float(dtype) && !irc_is_signed(dtype)) {
    return any_width("$0");
  }
  return dtype == IRC_BOOL ? bool_pattern(op) : number_pattern(op);
}

static pattern convert_pattern(irc_glsl_writer *w, irc_dtype from, irc_dtype to) {
  if (from == IRC_BF16 || to == IRC_BF16) {
    w->helpers |= IRC_HELPER_BF16;
    return (pattern){to == IRC_BF16 ? "to_bf16($0)" : "from_bf16($0)"};
  }
  return any_width("$T($0)");
}

static pattern bitcast_pattern(irc_glsl_writer *w, irc_dtype from, irc_dtype to) {
  const char *bits = types[from].to_bits, *result = types[to].from_bits;
  bits = bits == NULL ? "$0" : irc_arena_format(&w->arena, "%s($0)", bits);
  return any_width(result == NULL ? irc_arena_format(&w->arena, "$T(%s)", bits)
                                  : irc_arena_format(&w->arena, "%s($U(%s))", result, bits));
}

static bool is_positive_zero(const irc_loops *b, irc_reg reg) {
  irc_scalar value;
  return irc_loop_is_constant(b, reg, &value) && value.u == 0;
}

// Mesa's software driver takes x * 0, 0 / x and x - x for 0, whatever x is.
static const char *unfoldable_pattern(const irc_loops *b, const irc_statement *s) {
  bool first = is_positive_zero(b, s->args[0]);
  if ((s->op == IRC_LOOP_MUL || s->op == IRC_LOOP_DIV) &&
      (first || is_positive_zero(b, s->args[1]))) {
    return s->op == IRC_LOOP_MUL ? "-$0 * -$1" : "-$0 / -$1";
  }
  return s->op == IRC_LOOP_SUB && s->args[0] == s->args[1] ? "-abs($0) * -$T(0)" : NULL;
}

static pattern dot_pattern(irc_glsl_writer *w, irc_dot_kind kind) {
  static const pattern patterns[] = {[IRC_DOT_MIXED_BYTES] = {"$2 + dot_mixed($1, $0)"},
                                     [IRC_DOT_SIGNED_BYTES] = {"$2 + dot_signed($0, $1)"},
                                     [IRC_DOT_UNSIGNED_BYTES] = {"$2 + dot_unsigned($0, $1)"}};
  assert((int)kind < IRC_COUNT(patterns));
  w->helpers |= IRC_HELPER_DOT;
  return patterns[kind];
}

static pattern packing_pattern(irc_loop_op op) {
  static const pattern patterns[] = {
      [IRC_LOOP_PAIR_HALVES] = {"packFloat2x16(f16vec2($0, $1))"},
      [IRC_LOOP_SCALE_HALVES] =
          {"packFloat2x16((unpackFloat2x16($0) - f16vec2($1)) * f16vec2($2))"},
      [IRC_LOOP_PACK_BYTES] = {"pack32(u8vec4($0))"},
      [IRC_LOOP_ROUGH_EXP] = {"exp($0)"},
      [IRC_LOOP_OPAQUE] = {"$0 + (buffers.at[0].x & 1u)"}}; // an address is even
  return patterns[op];
}

static pattern find_pattern(irc_glsl_writer *w, const irc_statement *s) {
  if (s->op >= IRC_LOOP_DOT) {
    return s->op == IRC_LOOP_DOT ? dot_pattern(w, (irc_dot_kind)s->immediate.i)
                                 : packing_pattern(s->op);
  }
  irc_dtype from = irc_loop_dtype(w->b, s->args[0]);
  if (s->op == IRC_LOOP_SELECT) {
    return irc_loop_lanes(w->b, s->args[0]) == s->lanes ? any_width("mix($2, $1, $0)")
                                                        : any_width("$0 ? $1 : $2");
  }
  if (w->gpu->software && irc_is_float(s->dtype) && unfoldable_pattern(w->b, s) != NULL) {
    return any_width(unfoldable_pattern(w->b, s));
  }
  // NVIDIA's driver would drop both conversions, and the rounding with them. It cannot know that an
  // address is even.
  if (s->op == IRC_LOOP_CONVERT && from == IRC_F16 &&
      irc_loop_at(w->b, s->args[0])->op == IRC_LOOP_CONVERT) {
    return any_width(
        "$T(uint16BitsToFloat16(float16BitsToUint16($0) | uint16_t(buffers.at[0].x & 1u)))");
  }
  // Mesa 22 gets the order of a widened i32 and a constant wrong. The same even address hides both.
  if (from == IRC_I64 && s->op == IRC_LOOP_LT) {
    return (pattern){"($0 | int64_t(buffers.at[0].x & 1u)) < $1",
                     "lessThan($0 | int64_t(buffers.at[0].x & 1u), $1)"};
  }
  if (from == IRC_I64 && s->op == IRC_LOOP_LE) {
    return (pattern){"($0 | int64_t(buffers.at[0].x & 1u)) <= $1",
                     "lessThanEqual($0 | int64_t(buffers.at[0].x & 1u), $1)"};
  }
  if (s->op == IRC_LOOP_CONVERT) {
    return convert_pattern(w, from, s->dtype);
  }
  return s->op == IRC_LOOP_BITCAST ? bitcast_pattern(w, from, s->dtype)
                                   : arithmetic_pattern(w, s->op, from);
}

// `lane` is -1 for the whole value.
static const char *expand(irc_glsl_writer *w, const char *text, const irc_statement *s, int lane) {
  irc_text result = {0};
  for (; *text != '\0'; text++) {
    if (*text != '$') {
      irc_text_append(&result, text, 1);
      continue;
    }
    text++;
    if (*text == 'T' || *text == 'U') {
      irc_dtype dtype = *text == 'T' ? s->dtype : types[s->dtype].bits;
      irc_text_add(&result, irc_glsl_type(w, dtype, lane < 0 ? s->lanes : 1));
    } else {
      irc_reg argument = s->args[*text - '0'];
      irc_text_add(&result, lane < 0 ? w->names[argument] : irc_glsl_lane(w, argument, lane));
    }
  }
  const char *kept = irc_arena_string(&w->arena, irc_text_string(&result));
  irc_text_free(&result);
  return kept;
}

const char *irc_glsl_operation(irc_glsl_writer *w, const irc_statement *s) {
  pattern found = find_pattern(w, s);
  if ((s->lanes > 1 && found.vector != NULL) || s->op == IRC_LOOP_PACK_BYTES) {
    return expand(w, s->lanes > 1 ? found.vector : found.scalar, s, -1);
  }
  const char *parts[IRC_GLSL_MOST_LANES] = {0};
  for (int lane = 0; lane < s->lanes; lane++) {
    parts[lane] = expand(w, found.scalar, s, lane);
  }
  return irc_glsl_join(w, s->dtype, parts, s->lanes);
}
