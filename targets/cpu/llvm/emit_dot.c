// Loop IR to LLVM IR: the widening dot products and the table lookup. Each has a plain form for
// processors, and vector widths, that have no instruction for it.
#include "targets/cpu/llvm/emit.h"

typedef struct {
  irc_dot_kind kind;
  const char *feature;
  int lanes;
  const char *intrinsic;
  bool adds; // it takes the sum as its first argument
} dot_instruction;

static const dot_instruction instructions[] = {
    {IRC_DOT_MIXED_BYTES, "avx512vnni", 16, "llvm.x86.avx512.vpdpbusd.512", true},
    {IRC_DOT_MIXED_BYTES, "avx512vnni", 8, "llvm.x86.avx512.vpdpbusd.256", true},
    {IRC_DOT_MIXED_BYTES, "avx512vnni", 4, "llvm.x86.avx512.vpdpbusd.128", true},
    {IRC_DOT_MIXED_BYTES, "avxvnni", 8, "llvm.x86.avx512.vpdpbusd.256", true},
    {IRC_DOT_MIXED_BYTES, "avxvnni", 4, "llvm.x86.avx512.vpdpbusd.128", true},
    {IRC_DOT_SIGNED_BYTES, "dotprod", 4, "llvm.aarch64.neon.sdot", true},
    {IRC_DOT_UNSIGNED_BYTES, "dotprod", 4, "llvm.aarch64.neon.udot", true},
    {IRC_DOT_BYTE_PAIRS, "avx512bw", 16, "llvm.x86.avx512.pmaddubs.w.512"},
    {IRC_DOT_BYTE_PAIRS, "avx2", 8, "llvm.x86.avx2.pmadd.ub.sw"},
    {IRC_DOT_BYTE_PAIRS, "ssse3", 4, "llvm.x86.ssse3.pmadd.ub.sw.128"},
    {IRC_DOT_SHORTS, "avx512bw", 16, "llvm.x86.avx512.pmaddw.d.512"},
    {IRC_DOT_SHORTS, "avx2", 8, "llvm.x86.avx2.pmadd.wd"},
    {IRC_DOT_SHORTS, "x86-64", 4, "llvm.x86.sse2.pmadd.wd"},
    {IRC_DOT_BF16, "avx512bf16", 16, "llvm.x86.avx512bf16.dpbf16ps.512", true},
    {IRC_DOT_BF16, "avx512bf16", 8, "llvm.x86.avx512bf16.dpbf16ps.256", true},
    {IRC_DOT_BF16, "avx512bf16", 4, "llvm.x86.avx512bf16.dpbf16ps.128", true},
};

static const dot_instruction *find_instruction(const irc_cpu_machine *machine,
                                               const irc_statement *s) {
  for (int i = 0; s->op == IRC_LOOP_DOT && i < IRC_COUNT(instructions); i++) {
    if (instructions[i].kind == s->immediate.i && instructions[i].lanes == s->lanes &&
        irc_cpu_machine_has(machine, instructions[i].feature)) {
      return &instructions[i];
    }
  }
  return NULL;
}

const char *irc_emit_extension(const irc_cpu_machine *machine, const irc_loops *code) {
  for (irc_reg reg = 1; reg < code->statements.count; reg++) {
    const dot_instruction *found = find_instruction(machine, irc_loop_at(code, reg));
    if (found != NULL && irc_cpu_is_extension(found->feature)) {
      return found->feature;
    }
  }
  return NULL;
}

static LLVMValueRef as(const irc_emitter *e, LLVMValueRef x, irc_dtype dtype, int lanes) {
  return LLVMBuildBitCast(e->builder, x, irc_emit_type(e, dtype, lanes), "");
}

// Field `place` of `bits` bits in each lane of x, widened to the lane.
static LLVMValueRef field(const irc_emitter *e, LLVMValueRef x, int lane_bits, int bits, int place,
                          bool is_signed) {
  LLVMTypeRef type = LLVMTypeOf(x);
  x = LLVMBuildShl(e->builder, x, irc_emit_integer(type, lane_bits - (bits * (place + 1))), "");
  return LLVMBuildBinOp(e->builder, is_signed ? LLVMAShr : LLVMLShr, x,
                        irc_emit_integer(type, lane_bits - bits), "");
}

static LLVMValueRef plain_integer_products(const irc_emitter *e, const irc_statement *s) {
  irc_dot_kind kind = (irc_dot_kind)s->immediate.i;
  int lane_bits = kind == IRC_DOT_BYTE_PAIRS ? 16 : 32;
  int bits = kind == IRC_DOT_SHORTS ? 16 : 8;
  irc_dtype dtype = lane_bits == 16 ? IRC_I16 : IRC_I32;
  LLVMValueRef x = as(e, e->values[s->args[0]], dtype, s->lanes * 32 / lane_bits);
  LLVMValueRef y = as(e, e->values[s->args[1]], dtype, s->lanes * 32 / lane_bits);
  bool x_signed = kind == IRC_DOT_SIGNED_BYTES || kind == IRC_DOT_SHORTS;
  LLVMValueRef sum = LLVMConstNull(LLVMTypeOf(x));
  for (int place = 0; place < lane_bits / bits; place++) {
    LLVMValueRef product =
        LLVMBuildMul(e->builder, field(e, x, lane_bits, bits, place, x_signed),
                     field(e, y, lane_bits, bits, place, kind != IRC_DOT_UNSIGNED_BYTES), "");
    sum = LLVMBuildAdd(e->builder, sum, product, "");
  }
  return sum;
}

static LLVMValueRef plain_bf16_dot(const irc_emitter *e, const irc_statement *s) {
  LLVMValueRef sum = e->values[s->args[2]];
  for (int place = 1; place >= 0; place--) {
    LLVMValueRef factors[2];
    for (int i = 0; i < 2; i++) {
      LLVMValueRef half = field(e, e->values[s->args[i]], 32, 16, place, false);
      half = LLVMBuildShl(e->builder, half, irc_emit_integer(LLVMTypeOf(half), 16), "");
      factors[i] = as(e, half, IRC_F32, s->lanes);
    }
    sum = LLVMBuildFAdd(e->builder, sum, LLVMBuildFMul(e->builder, factors[0], factors[1], ""), "");
  }
  return sum;
}

// Left to itself, LLVM turns a tile's chains of integer sums into trees and takes the rows one by
// one, which spills most of the registers.
static LLVMValueRef in_order(const irc_emitter *e, LLVMValueRef sum) {
  return irc_emit_opaque(e, sum, true);
}

LLVMValueRef irc_emit_dot(const irc_emitter *e, const irc_statement *s) {
  const dot_instruction *instruction = find_instruction(e->machine, s);
  LLVMValueRef sum = e->values[s->args[2]];
  LLVMValueRef arguments[] = {sum, e->values[s->args[0]], e->values[s->args[1]]};
  if (instruction != NULL && instruction->adds) {
    LLVMTypeRef overloads[] = {LLVMTypeOf(sum), irc_emit_type(e, IRC_I8, 4 * s->lanes)};
    int open = irc_cpu_machine_has(e->machine, "aarch64") ? IRC_COUNT(overloads) : 0;
    return in_order(e,
                    irc_emit_intrinsic(e, instruction->intrinsic, overloads, open, arguments, 3));
  }
  if (s->immediate.i == IRC_DOT_BF16) {
    return plain_bf16_dot(e, s);
  }
  LLVMValueRef products =
      instruction ? irc_emit_intrinsic(e, instruction->intrinsic, NULL, 0, arguments + 1, 2)
                  : plain_integer_products(e, s);
  sum = LLVMBuildBitCast(e->builder, sum, LLVMTypeOf(products), "");
  sum = as(e, LLVMBuildAdd(e->builder, sum, products, ""), IRC_I32, s->lanes);
  return instruction ? in_order(e, sum) : sum;
}

LLVMValueRef irc_emit_lookup(const irc_emitter *e, const irc_statement *s) {
  enum { ENTRIES = 16 };
  static const struct {
    const char *feature;
    int lanes;
    const char *intrinsic;
  } shuffles[] = {
      {"avx512bw", 16, "llvm.x86.avx512.pshuf.b.512"},
      {"avx2", 8, "llvm.x86.avx2.pshuf.b"},
      {"ssse3", 4, "llvm.x86.ssse3.pshuf.b.128"},
      {"aarch64", 4, "llvm.aarch64.neon.tbl1"},
  };
  int bytes = 4 * s->lanes;
  LLVMValueRef table = e->values[s->args[0]];
  LLVMValueRef places = as(e, e->values[s->args[1]], IRC_U8, bytes);
  for (int i = 0; i < IRC_COUNT(shuffles); i++) {
    if (shuffles[i].lanes == s->lanes && irc_cpu_machine_has(e->machine, shuffles[i].feature)) {
      int picks[4 * ENTRIES];
      for (int byte = 0; byte < bytes; byte++) {
        picks[byte] = byte % ENTRIES;
      }
      LLVMValueRef arguments[] = {irc_emit_shuffle(e, table, table, picks, bytes), places};
      LLVMTypeRef type = LLVMTypeOf(places);
      int open = irc_cpu_machine_has(e->machine, "aarch64");
      return as(e, irc_emit_intrinsic(e, shuffles[i].intrinsic, &type, open, arguments, 2), IRC_I32,
                s->lanes);
    }
  }
  LLVMValueRef result = LLVMConstNull(LLVMTypeOf(places));
  for (int entry = 0; entry < ENTRIES; entry++) {
    LLVMValueRef here = LLVMBuildICmp(e->builder, LLVMIntEQ, places,
                                      irc_emit_integer(LLVMTypeOf(places), entry), "");
    LLVMValueRef value = irc_emit_splat(e, irc_emit_shuffle(e, table, table, &entry, 1), bytes);
    result = LLVMBuildSelect(e->builder, here, value, result, "");
  }
  return as(e, result, IRC_I32, s->lanes);
}
