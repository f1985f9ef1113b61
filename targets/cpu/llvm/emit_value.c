// Loop IR to LLVM IR: arithmetic, conversions and lanes. What a processor has no instruction for is
// spelt out here, since LLVM would call a library that kernels cannot import.
#include "targets/cpu/llvm/emit.h"

#include <assert.h>
#include <string.h>

LLVMTypeRef irc_emit_type(const irc_emitter *e, irc_dtype dtype, int lanes) {
  LLVMTypeRef type = NULL;
  if (dtype == IRC_F32) {
    type = LLVMFloatTypeInContext(e->context);
  } else if (dtype == IRC_F64) {
    type = LLVMDoubleTypeInContext(e->context);
  } else {
    int bits = dtype == IRC_BOOL ? 1 : 8 * irc_dtype_size(dtype);
    type = LLVMIntTypeInContext(e->context, (unsigned)bits);
  }
  return lanes > 1 ? LLVMVectorType(type, (unsigned)lanes) : type;
}

static int lanes_of(LLVMTypeRef type) {
  return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 1;
}

static LLVMTypeRef element_of(LLVMTypeRef type) {
  return lanes_of(type) > 1 ? LLVMGetElementType(type) : type;
}

static LLVMValueRef repeated(LLVMValueRef constant, int lanes) {
  if (lanes == 1) {
    return constant;
  }
  LLVMValueRef *elements = IRC_NEW(LLVMValueRef, lanes);
  for (int i = 0; i < lanes; i++) {
    elements[i] = constant;
  }
  LLVMValueRef vector = LLVMConstVector(elements, (unsigned)lanes);
  free((void *)elements);
  return vector;
}

LLVMValueRef irc_emit_integer(LLVMTypeRef type, int64_t value) {
  LLVMTypeRef element = element_of(type);
  uint64_t bits = (uint64_t)value & (UINT64_MAX >> (64 - LLVMGetIntTypeWidth(element)));
  return repeated(LLVMConstInt(element, bits, false), lanes_of(type));
}

static LLVMValueRef real(LLVMTypeRef type, double value) {
  return repeated(LLVMConstReal(element_of(type), value), lanes_of(type));
}

static LLVMValueRef lane_number(const irc_emitter *e, int64_t lane) {
  return irc_emit_integer(LLVMInt32TypeInContext(e->context), lane);
}

static LLVMValueRef as_vector(const irc_emitter *e, LLVMValueRef x) {
  if (lanes_of(LLVMTypeOf(x)) > 1) {
    return x;
  }
  LLVMValueRef empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(x), 1));
  return LLVMBuildInsertElement(e->builder, empty, x, lane_number(e, 0), "");
}

LLVMValueRef irc_emit_shuffle(const irc_emitter *e, LLVMValueRef x, LLVMValueRef y,
                              const int *picks, int lanes) {
  LLVMValueRef *numbers = IRC_NEW(LLVMValueRef, lanes);
  for (int i = 0; i < lanes; i++) {
    numbers[i] = lane_number(e, picks[i]);
  }
  LLVMValueRef result = LLVMBuildShuffleVector(e->builder, as_vector(e, x), as_vector(e, y),
                                               LLVMConstVector(numbers, (unsigned)lanes), "");
  free((void *)numbers);
  return lanes > 1 ? result : LLVMBuildExtractElement(e->builder, result, lane_number(e, 0), "");
}

LLVMValueRef irc_emit_splat(const irc_emitter *e, LLVMValueRef scalar, int lanes) {
  if (lanes_of(LLVMTypeOf(scalar)) == lanes) {
    return scalar;
  }
  LLVMTypeRef type = LLVMVectorType(LLVMTypeOf(scalar), (unsigned)lanes);
  LLVMValueRef first =
      LLVMBuildInsertElement(e->builder, LLVMGetPoison(type), scalar, lane_number(e, 0), "");
  return LLVMBuildShuffleVector(e->builder, first, LLVMGetPoison(type),
                                LLVMConstNull(irc_emit_type(e, IRC_I32, lanes)), "");
}

LLVMValueRef irc_emit_intrinsic(const irc_emitter *e, const char *name, LLVMTypeRef *overloads,
                                int overload_count, LLVMValueRef *arguments, int count) {
  unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
  assert(id != 0);
  LLVMValueRef callee =
      LLVMGetIntrinsicDeclaration(e->module, id, overloads, (size_t)overload_count);
  for (int i = 0; i < count; i++) {
    LLVMTypeRef type = LLVMTypeOf(LLVMGetParam(callee, (unsigned)i));
    arguments[i] = LLVMBuildBitCast(e->builder, arguments[i], type, "");
  }
  return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(callee), callee, arguments,
                        (unsigned)count, "");
}

LLVMValueRef irc_emit_opaque(const irc_emitter *e, LLVMValueRef x, bool ordered) {
  enum { TOUCHES_HIDDEN_MEMORY = 3 << 2 }; // in the attribute `memory`, so that loads still move
  const char *constraints = irc_cpu_machine_has(e->machine, "aarch64")    ? "=w,0"
                            : irc_cpu_machine_has(e->machine, "avx512vl") ? "=v,0"
                                                                          : "=x,0";
  LLVMTypeRef type = LLVMTypeOf(x);
  LLVMTypeRef signature = LLVMFunctionType(type, &type, 1, false);
  LLVMValueRef nothing = LLVMGetInlineAsm(signature, "", 0, constraints, strlen(constraints),
                                          ordered, false, LLVMInlineAsmDialectATT, false);
  LLVMValueRef result = LLVMBuildCall2(e->builder, signature, nothing, &x, 1, "");
  if (ordered) {
    unsigned memory = LLVMGetEnumAttributeKindForName("memory", strlen("memory"));
    LLVMAddCallSiteAttribute(result, LLVMAttributeFunctionIndex,
                             LLVMCreateEnumAttribute(e->context, memory, TOUCHES_HIDDEN_MEMORY));
  }
  return result;
}

// An intrinsic that is overloaded on its first argument's type. Unused arguments are NULL.
static LLVMValueRef call(const irc_emitter *e, const char *name, LLVMValueRef x, LLVMValueRef y,
                         LLVMValueRef z) {
  LLVMTypeRef type = LLVMTypeOf(x);
  LLVMValueRef arguments[] = {x, y, z};
  return irc_emit_intrinsic(e, name, &type, 1, arguments, 1 + (y != NULL) + (z != NULL));
}

static LLVMValueRef with_integer(const irc_emitter *e, LLVMOpcode op, LLVMValueRef x, int64_t y) {
  return LLVMBuildBinOp(e->builder, op, x, irc_emit_integer(LLVMTypeOf(x), y), "");
}

static LLVMValueRef with_real(const irc_emitter *e, LLVMOpcode op, LLVMValueRef x, double y) {
  return LLVMBuildBinOp(e->builder, op, x, real(LLVMTypeOf(x), y), "");
}

static LLVMValueRef below(const irc_emitter *e, LLVMValueRef x, int64_t limit) {
  return LLVMBuildICmp(e->builder, LLVMIntSLT, x, irc_emit_integer(LLVMTypeOf(x), limit), "");
}

static LLVMValueRef pick(const irc_emitter *e, LLVMValueRef condition, LLVMValueRef x,
                         LLVMValueRef y) {
  return LLVMBuildSelect(e->builder, condition, x, y, "");
}

static LLVMValueRef cast(const irc_emitter *e, LLVMOpcode op, LLVMValueRef x, irc_dtype to) {
  return LLVMBuildCast(e->builder, op, x, irc_emit_type(e, to, lanes_of(LLVMTypeOf(x))), "");
}

// Everything used here that is optional on x86-64 is standard on AArch64.
static bool has_extension(const irc_emitter *e, const char *x86_name) {
  return irc_cpu_machine_has(e->machine, x86_name) || irc_cpu_machine_has(e->machine, "aarch64");
}

// Adding the first power of two that has no fraction bits rounds the fraction away.
static LLVMValueRef round_by_adding(const irc_emitter *e, const irc_statement *s, LLVMValueRef x) {
  LLVMBuilderRef b = e->builder;
  double whole = s->dtype == IRC_F32 ? 0x1p23 : 0x1p52;
  LLVMValueRef size = call(e, "llvm.fabs", x, NULL, NULL);
  LLVMValueRef result = with_real(e, LLVMFSub, with_real(e, LLVMFAdd, size, whole), whole);
  if (s->op == IRC_LOOP_TRUNC) {
    result = pick(e, LLVMBuildFCmp(b, LLVMRealOGT, result, size, ""),
                  with_real(e, LLVMFSub, result, 1), result);
  } else if (s->op != IRC_LOOP_ROUND) {
    bool down = s->op == IRC_LOOP_FLOOR;
    result = call(e, "llvm.copysign", result, x, NULL);
    result = pick(e, LLVMBuildFCmp(b, down ? LLVMRealOGT : LLVMRealOLT, result, x, ""),
                  with_real(e, LLVMFAdd, result, down ? -1 : 1), result);
  }
  return pick(e, LLVMBuildFCmp(b, LLVMRealOLT, size, real(LLVMTypeOf(x), whole), ""),
              call(e, "llvm.copysign", result, x, NULL), x);
}

static LLVMValueRef emit_rounding(const irc_emitter *e, const irc_statement *s, const char *name) {
  LLVMValueRef x = e->values[s->args[0]];
  return has_extension(e, "sse4.1") ? call(e, name, x, NULL, NULL) : round_by_adding(e, s, x);
}

// f16 and f32 bit patterns: infinity, the least normal f16, and the gap between their biases.
enum {
  F16_INFINITY = 0x7c00,
  F16_LEAST_NORMAL = 0x0400,
  F32_INFINITY = 0x7f800000,
  BIAS_GAP = (127 - 15) << 23,
  EXTRA_FRACTION_BITS = 13,
};

static LLVMTypeRef half_type(const irc_emitter *e, LLVMValueRef like) {
  int lanes = lanes_of(LLVMTypeOf(like));
  LLVMTypeRef half = LLVMHalfTypeInContext(e->context);
  return lanes > 1 ? LLVMVectorType(half, (unsigned)lanes) : half;
}

// Keeps LLVM from narrowing the arithmetic beside a conversion to f16, some of which it would then
// have to call a library for.
static LLVMValueRef fenced(const irc_emitter *e, LLVMValueRef x) {
  return call(e, "llvm.arithmetic.fence", x, NULL, NULL);
}

// No step makes an f32 denormal, which a run would flush to zero.
static LLVMValueRef widen_f16(const irc_emitter *e, LLVMValueRef x) {
  if (has_extension(e, "f16c")) {
    LLVMValueRef half = LLVMBuildBitCast(e->builder, x, half_type(e, x), "");
    return fenced(e, cast(e, LLVMFPExt, half, IRC_F32));
  }
  LLVMValueRef bits = cast(e, LLVMZExt, x, IRC_I32);
  LLVMValueRef size = with_integer(e, LLVMAnd, bits, 0x7fff);
  LLVMValueRef moved = with_integer(e, LLVMShl, size, EXTRA_FRACTION_BITS);
  LLVMValueRef tiny = with_real(e, LLVMFMul, cast(e, LLVMSIToFP, size, IRC_F32), 0x1p-24);
  LLVMValueRef result =
      pick(e, below(e, size, F16_INFINITY), with_integer(e, LLVMAdd, moved, BIAS_GAP),
           with_integer(e, LLVMOr, moved, F32_INFINITY));
  result = pick(e, below(e, size, F16_LEAST_NORMAL), cast(e, LLVMBitCast, tiny, IRC_I32), result);
  LLVMValueRef sign = with_integer(e, LLVMShl, with_integer(e, LLVMAnd, bits, 0x8000), 16);
  return cast(e, LLVMBitCast, LLVMBuildOr(e->builder, result, sign, ""), IRC_F32);
}

// Shifts right, rounding to nearest even.
static LLVMValueRef drop_bits(const irc_emitter *e, LLVMValueRef bits, int count) {
  LLVMValueRef odd = with_integer(e, LLVMAnd, with_integer(e, LLVMLShr, bits, count), 1);
  LLVMValueRef nudge = with_integer(e, LLVMAdd, odd, (1 << (count - 1)) - 1);
  return with_integer(e, LLVMLShr, LLVMBuildAdd(e->builder, bits, nudge, ""), count);
}

static LLVMValueRef narrow_to_f16(const irc_emitter *e, LLVMValueRef x) {
  if (has_extension(e, "f16c")) {
    LLVMValueRef half = LLVMBuildFPTrunc(e->builder, fenced(e, x), half_type(e, x), "");
    return cast(e, LLVMBitCast, half, IRC_F16);
  }
  LLVMValueRef bits = cast(e, LLVMBitCast, x, IRC_I32);
  LLVMTypeRef type = LLVMTypeOf(bits);
  LLVMValueRef size = with_integer(e, LLVMAnd, bits, INT32_MAX);
  // The last place of 0.5 is that of an f16 denormal, so the sum's fraction is the result.
  LLVMValueRef tiny = with_real(e, LLVMFAdd, cast(e, LLVMBitCast, size, IRC_F32), 0.5);
  tiny = with_integer(e, LLVMAnd, cast(e, LLVMBitCast, tiny, IRC_I32), 0x7ff);
  LLVMValueRef result = drop_bits(e, with_integer(e, LLVMSub, size, BIAS_GAP), EXTRA_FRACTION_BITS);
  result = call(e, "llvm.smin", result, irc_emit_integer(type, F16_INFINITY), NULL);
  result =
      pick(e, below(e, size, BIAS_GAP + (F16_LEAST_NORMAL << EXTRA_FRACTION_BITS)), tiny, result);
  result = pick(e, below(e, size, F32_INFINITY + 1), result, irc_emit_integer(type, 0x7e00));
  LLVMValueRef sign = with_integer(e, LLVMAnd, with_integer(e, LLVMLShr, bits, 16), 0x8000);
  return cast(e, LLVMTrunc, LLVMBuildOr(e->builder, result, sign, ""), IRC_F16);
}

static LLVMValueRef narrow_to_bf16(const irc_emitter *e, LLVMValueRef x) {
  LLVMValueRef bits = cast(e, LLVMBitCast, x, IRC_I32);
  LLVMValueRef result = pick(e, LLVMBuildFCmp(e->builder, LLVMRealUNO, x, x, ""),
                             irc_emit_integer(LLVMTypeOf(bits), 0x7fc0), drop_bits(e, bits, 16));
  return cast(e, LLVMTrunc, result, IRC_BF16);
}

static LLVMValueRef emit_convert(const irc_emitter *e, LLVMValueRef x, irc_dtype from,
                                 irc_dtype to) {
  if (from == to) {
    return x;
  }
  if (irc_is_half(from) || irc_is_half(to)) {
    assert(from == IRC_F32 || to == IRC_F32);
    if (from == IRC_BF16) {
      return cast(e, LLVMBitCast, with_integer(e, LLVMShl, cast(e, LLVMZExt, x, IRC_I32), 16), to);
    }
    if (from == IRC_F16) {
      return widen_f16(e, x);
    }
    return to == IRC_F16 ? narrow_to_f16(e, x) : narrow_to_bf16(e, x);
  }
  if (to == IRC_BOOL) {
    LLVMValueRef zero = LLVMConstNull(LLVMTypeOf(x));
    return irc_is_float(from) ? LLVMBuildFCmp(e->builder, LLVMRealUNE, x, zero, "")
                              : LLVMBuildICmp(e->builder, LLVMIntNE, x, zero, "");
  }
  if (irc_is_float(from) && irc_is_float(to)) {
    return cast(e, to == IRC_F64 ? LLVMFPExt : LLVMFPTrunc, x, to);
  }
  if (irc_is_float(from)) {
    // Out of range the result may be any number, but not poison, which would spread.
    return LLVMBuildFreeze(e->builder, cast(e, irc_is_signed(to) ? LLVMFPToSI : LLVMFPToUI, x, to),
                           "");
  }
  if (irc_is_float(to)) {
    return cast(e, irc_is_signed(from) ? LLVMSIToFP : LLVMUIToFP, x, to);
  }
  return LLVMBuildIntCast2(e->builder, x, irc_emit_type(e, to, lanes_of(LLVMTypeOf(x))),
                           irc_is_signed(from), "");
}

static LLVMValueRef emit_constant(const irc_emitter *e, const irc_statement *s) {
  LLVMTypeRef type = irc_emit_type(e, s->dtype, s->lanes);
  if (irc_is_half(s->dtype)) {
    uint16_t bits = 0;
    irc_scalar_store(s->dtype, &bits, 0, s->immediate);
    return irc_emit_integer(type, bits);
  }
  return irc_is_float(s->dtype) ? real(type, s->immediate.f)
                                : irc_emit_integer(type, s->immediate.i);
}

static LLVMValueRef emit_ramp(const irc_emitter *e, const irc_statement *s) {
  LLVMTypeRef type = irc_emit_type(e, s->dtype, 1);
  LLVMValueRef *elements = IRC_NEW(LLVMValueRef, s->lanes);
  for (int i = 0; i < s->lanes; i++) {
    elements[i] = irc_is_float(s->dtype) ? real(type, i) : irc_emit_integer(type, i);
  }
  LLVMValueRef ramp = s->lanes > 1 ? LLVMConstVector(elements, (unsigned)s->lanes) : elements[0];
  free((void *)elements);
  return ramp;
}

// Each kind of type has its own opcode for one operation.
static LLVMValueRef arithmetic(const irc_emitter *e, const irc_statement *s, LLVMOpcode for_floats,
                               LLVMOpcode for_signed, LLVMOpcode for_unsigned) {
  LLVMOpcode for_integers = irc_is_signed(s->dtype) ? for_signed : for_unsigned;
  return LLVMBuildBinOp(e->builder, irc_is_float(s->dtype) ? for_floats : for_integers,
                        e->values[s->args[0]], e->values[s->args[1]], "");
}

static LLVMValueRef compare(const irc_emitter *e, const irc_statement *s,
                            LLVMRealPredicate for_floats, LLVMIntPredicate for_signed,
                            LLVMIntPredicate for_unsigned) {
  irc_dtype dtype = irc_loop_dtype(e->code, s->args[0]);
  LLVMValueRef x = e->values[s->args[0]];
  LLVMValueRef y = e->values[s->args[1]];
  if (irc_is_float(dtype)) {
    return LLVMBuildFCmp(e->builder, for_floats, x, y, "");
  }
  return LLVMBuildICmp(e->builder, irc_is_signed(dtype) ? for_signed : for_unsigned, x, y, "");
}

// With a constant first, NEON's instructions differ from the loop IR's only in the sign of a zero.
static LLVMValueRef emit_extremum(const irc_emitter *e, const irc_statement *s) {
  LLVMValueRef x = e->values[s->args[0]];
  LLVMValueRef y = e->values[s->args[1]];
  bool least = s->op == IRC_LOOP_MIN;
  irc_scalar bound;
  if (irc_is_float(s->dtype) && irc_cpu_machine_has(e->machine, "neon") &&
      irc_loop_is_constant(e->code, s->args[0], &bound) && bound.f == bound.f) {
    return call(e, least ? "llvm.minimum" : "llvm.maximum", x, y, NULL);
  }
  return pick(e,
              least ? compare(e, s, LLVMRealOLT, LLVMIntSLT, LLVMIntULT)
                    : compare(e, s, LLVMRealOGT, LLVMIntSGT, LLVMIntUGT),
              x, y);
}

static LLVMValueRef emit_fma(const irc_emitter *e, const irc_statement *s) {
  LLVMValueRef addend = e->values[s->args[2]];
  if (irc_is_float(s->dtype) && has_extension(e, "fma")) {
    return call(e, "llvm.fma", e->values[s->args[0]], e->values[s->args[1]], addend);
  }
  return LLVMBuildBinOp(e->builder, irc_is_float(s->dtype) ? LLVMFAdd : LLVMAdd,
                        arithmetic(e, s, LLVMFMul, LLVMMul, LLVMMul), addend, "");
}

static LLVMValueRef emit_abs(const irc_emitter *e, irc_dtype dtype, LLVMValueRef x) {
  if (irc_is_float(dtype)) {
    // LLVM 19 can merge |x| > 0 with another test of x, and lose the bars. The fence costs nothing.
    return call(e, "llvm.arithmetic.fence", call(e, "llvm.fabs", x, NULL, NULL), NULL, NULL);
  }
  LLVMValueRef lowest_is_poison = LLVMConstNull(irc_emit_type(e, IRC_BOOL, 1));
  return irc_is_signed(dtype) ? call(e, "llvm.abs", x, lowest_is_poison, NULL) : x;
}

LLVMValueRef irc_emit_value(const irc_emitter *e, const irc_statement *s) {
  LLVMBuilderRef b = e->builder;
  LLVMValueRef x = e->values[s->args[0]];
  LLVMValueRef y = e->values[s->args[1]];
  switch (s->op) {
  case IRC_LOOP_CONSTANT:
    return emit_constant(e, s);
  case IRC_LOOP_ADD:
    return arithmetic(e, s, LLVMFAdd, LLVMAdd, LLVMAdd);
  case IRC_LOOP_SUB:
    return arithmetic(e, s, LLVMFSub, LLVMSub, LLVMSub);
  case IRC_LOOP_MUL:
    return arithmetic(e, s, LLVMFMul, LLVMMul, LLVMMul);
  case IRC_LOOP_DIV:
    return arithmetic(e, s, LLVMFDiv, LLVMSDiv, LLVMUDiv);
  case IRC_LOOP_REM:
    return LLVMBuildBinOp(b, irc_is_signed(s->dtype) ? LLVMSRem : LLVMURem, x, y, "");
  case IRC_LOOP_QUOTIENT:
    return LLVMBuildUDiv(b, x, y, "");
  case IRC_LOOP_REMAINDER:
    return LLVMBuildURem(b, x, y, "");
  case IRC_LOOP_FMA:
    return emit_fma(e, s);
  case IRC_LOOP_NEG:
    return irc_is_float(s->dtype) ? LLVMBuildFNeg(b, x, "") : LLVMBuildNeg(b, x, "");
  case IRC_LOOP_ABS:
    return emit_abs(e, s->dtype, x);
  case IRC_LOOP_SQRT:
    return call(e, "llvm.sqrt", x, NULL, NULL);
  case IRC_LOOP_FLOOR:
    return emit_rounding(e, s, "llvm.floor");
  case IRC_LOOP_CEIL:
    return emit_rounding(e, s, "llvm.ceil");
  case IRC_LOOP_ROUND:
    return emit_rounding(e, s, "llvm.roundeven");
  case IRC_LOOP_TRUNC:
    return emit_rounding(e, s, "llvm.trunc");
  case IRC_LOOP_MIN:
  case IRC_LOOP_MAX:
    return emit_extremum(e, s);
  case IRC_LOOP_AND:
    return LLVMBuildAnd(b, x, y, "");
  case IRC_LOOP_OR:
    return LLVMBuildOr(b, x, y, "");
  case IRC_LOOP_XOR:
    return LLVMBuildXor(b, x, y, "");
  case IRC_LOOP_NOT:
    return LLVMBuildNot(b, x, "");
  case IRC_LOOP_SHL:
    return LLVMBuildShl(b, x, y, "");
  case IRC_LOOP_SHR:
    return LLVMBuildBinOp(b, irc_is_signed(s->dtype) ? LLVMAShr : LLVMLShr, x, y, "");
  case IRC_LOOP_EQ:
    return compare(e, s, LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ);
  case IRC_LOOP_NE:
    return compare(e, s, LLVMRealUNE, LLVMIntNE, LLVMIntNE);
  case IRC_LOOP_LT:
    return compare(e, s, LLVMRealOLT, LLVMIntSLT, LLVMIntULT);
  case IRC_LOOP_LE:
    return compare(e, s, LLVMRealOLE, LLVMIntSLE, LLVMIntULE);
  case IRC_LOOP_SELECT:
    return pick(e, x, y, e->values[s->args[2]]);
  case IRC_LOOP_CONVERT:
    return emit_convert(e, x, irc_loop_dtype(e->code, s->args[0]), s->dtype);
  case IRC_LOOP_BITCAST:
    return LLVMBuildBitCast(b, x, irc_emit_type(e, s->dtype, s->lanes), "");
  case IRC_LOOP_DOT:
    return irc_emit_dot(e, s);
  case IRC_LOOP_LOOKUP:
    return irc_emit_lookup(e, s);
  case IRC_LOOP_SPLAT:
    return irc_emit_splat(e, x, s->lanes);
  case IRC_LOOP_RAMP:
    return emit_ramp(e, s);
  case IRC_LOOP_EXTRACT:
    return LLVMBuildExtractElement(b, as_vector(e, x), lane_number(e, s->immediate.i), "");
  case IRC_LOOP_INSERT:
    return s->lanes > 1 ? LLVMBuildInsertElement(b, x, y, lane_number(e, s->immediate.i), "") : y;
  case IRC_LOOP_SHUFFLE:
    return irc_emit_shuffle(e, x, y != NULL ? y : x, e->code->shuffles.items + s->immediate.i,
                            s->lanes);
  default:
    assert(!"the CPU has no such statement");
    abort();
  }
}
