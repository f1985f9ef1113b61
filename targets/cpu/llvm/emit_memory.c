// Loop IR to LLVM IR: addresses, loads and stores.
#include "targets/cpu/llvm/emit.h"

#include "runtime/base/store.h"

#include <llvm/Config/llvm-config.h>
#include <stdio.h>
#include <string.h>

enum { AVX_BYTES = 32 };

typedef struct {
  LLVMValueRef address; // a vector of them when `scattered`
  LLVMValueRef mask;    // or NULL
  irc_dtype dtype;      // as stored
  int lanes;
  bool scattered;
  bool uniform; // the mask is a scalar
} memory_access;

static irc_dtype stored_type(const irc_emitter *e, const irc_statement *s) {
  irc_dtype dtype = irc_loop_dtype(e->code, s->args[0]);
  return dtype == IRC_BOOL ? IRC_U8 : dtype;
}

// Never `inbounds`: a masked lane or a prefetch may point anywhere.
LLVMValueRef irc_emit_address(const irc_emitter *e, const irc_statement *s) {
  const irc_statement *offset = irc_loop_at(e->code, s->args[1]);
  LLVMValueRef wide =
      LLVMBuildIntCast2(e->builder, e->values[s->args[1]], irc_emit_type(e, IRC_I64, offset->lanes),
                        irc_is_signed(offset->dtype), "");
  return LLVMBuildGEP2(e->builder, irc_emit_type(e, stored_type(e, s), 1), e->values[s->args[0]],
                       &wide, 1, "");
}

static memory_access describe_access(const irc_emitter *e, const irc_statement *s, int lanes) {
  memory_access a = {.address = irc_emit_address(e, s), .dtype = stored_type(e, s), .lanes = lanes};
  a.scattered = irc_loop_lanes(e->code, s->args[1]) > 1;
  irc_reg mask = s->args[2];
  if (mask != IRC_NO_REG) {
    if (irc_loop_at(e->code, mask)->op == IRC_LOOP_SPLAT) {
      mask = irc_loop_at(e->code, mask)->args[0];
    }
    a.mask = e->values[mask];
    a.uniform = irc_loop_lanes(e->code, mask) == 1;
  }
  return a;
}

// How many lanes a constant mask keeps, if they are the first ones; otherwise 0.
static int constant_prefix(const memory_access *a) {
  if (a->mask == NULL || a->uniform || a->scattered || !LLVMIsConstant(a->mask)) {
    return 0;
  }
  int count = 0;
  for (int i = 0; i < a->lanes; i++) {
    LLVMValueRef lane = LLVMGetAggregateElement(a->mask, (unsigned)i);
    if (lane == NULL || !LLVMIsAConstantInt(lane) || (!LLVMIsNull(lane) && count++ != i)) {
      return 0;
    }
  }
  return count;
}

// The first lanes of x, followed by zeros.
static LLVMValueRef resize(const irc_emitter *e, LLVMValueRef x, int from, int to) {
  int *picks = IRC_NEW(int, to);
  for (int i = 0; i < to; i++) {
    picks[i] = (int)irc_min(i, from);
  }
  LLVMValueRef result = irc_emit_shuffle(e, x, LLVMConstNull(LLVMTypeOf(x)), picks, to);
  free(picks);
  return result;
}

static LLVMValueRef load(const irc_emitter *e, LLVMValueRef address, irc_dtype dtype, int lanes) {
  LLVMValueRef value = LLVMBuildLoad2(e->builder, irc_emit_type(e, dtype, lanes), address, "");
  LLVMSetAlignment(value, (unsigned)irc_dtype_size(dtype));
  return value;
}

static LLVMValueRef store(const irc_emitter *e, const memory_access *a, LLVMValueRef value) {
  LLVMValueRef instruction = LLVMBuildStore(e->builder, value, a->address);
  LLVMSetAlignment(instruction, (unsigned)irc_dtype_size(a->dtype));
  return instruction;
}

// What a load reads in place of its memory when its whole mask is false.
static LLVMValueRef zeros(const irc_emitter *e, int bytes) {
  char name[32];
  snprintf(name, sizeof name, "zeros.%d", bytes);
  LLVMValueRef global = LLVMGetNamedGlobal(e->module, name);
  if (global == NULL) {
    LLVMTypeRef type = LLVMArrayType2(LLVMInt8TypeInContext(e->context), (uint64_t)bytes);
    global = LLVMAddGlobal(e->module, type, name);
    LLVMSetInitializer(global, LLVMConstNull(type));
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetAlignment(global, IRC_ALIGNMENT);
  }
  return global;
}

// `count` neighbouring lanes of x and y, end to end.
static LLVMValueRef lanes_of(const irc_emitter *e, LLVMValueRef x, LLVMValueRef y, int first,
                             int count) {
  int *picks = IRC_NEW(int, count);
  for (int i = 0; i < count; i++) {
    picks[i] = first + i;
  }
  LLVMValueRef result = irc_emit_shuffle(e, x, y, picks, count);
  free(picks);
  return result;
}

static LLVMValueRef masked(const irc_emitter *e, const memory_access *a, LLVMValueRef value);

// The same mask, of one AVX register's lanes, where LLVM cannot see it.
static LLVMValueRef opaque_mask(const irc_emitter *e, const memory_access *a) {
  LLVMTypeRef type = irc_emit_type(e, irc_dtype_size(a->dtype) == 4 ? IRC_I32 : IRC_I64, a->lanes);
  LLVMValueRef wide = irc_emit_opaque(e, LLVMBuildSExt(e->builder, a->mask, type, ""), false);
  return LLVMBuildICmp(e->builder, LLVMIntSLT, wide, LLVMConstNull(type), "");
}

// If LLVM 19 finds late that one register's share of a wider mask is all false, it takes that share
// for all true. So it is given one register at a time, with a mask that is constant or opaque.
static LLVMValueRef masked_in_halves(const irc_emitter *e, const memory_access *a,
                                     LLVMValueRef value) {
  LLVMValueRef results[2];
  memory_access half = *a;
  half.lanes /= 2;
  for (int i = 0; i < 2; i++) {
    int first = i * half.lanes;
    LLVMValueRef offset = irc_emit_integer(irc_emit_type(e, IRC_I64, 1), first);
    half.address =
        LLVMBuildGEP2(e->builder, irc_emit_type(e, a->dtype, 1), a->address, &offset, 1, "");
    half.mask = lanes_of(e, a->mask, a->mask, first, half.lanes);
    if (half.lanes * irc_dtype_size(a->dtype) == AVX_BYTES && !LLVMIsConstant(half.mask)) {
      half.mask = opaque_mask(e, &half);
    }
    results[i] = masked(e, &half, value ? lanes_of(e, value, value, first, half.lanes) : NULL);
  }
  return value ? NULL : lanes_of(e, results[0], results[1], 0, a->lanes);
}

// A masked load or gather when `value` is NULL, else a masked store or scatter.
static LLVMValueRef masked(const irc_emitter *e, const memory_access *a, LLVMValueRef value) {
  int size = irc_dtype_size(a->dtype);
  if (!a->scattered && size >= 4 && a->lanes % 2 == 0 && a->lanes * size > AVX_BYTES &&
      irc_cpu_machine_has(e->machine, "avx2") && !irc_cpu_machine_has(e->machine, "avx512bw")) {
    return masked_in_halves(e, a, value);
  }
  LLVMTypeRef overloads[] = {irc_emit_type(e, a->dtype, a->lanes), LLVMTypeOf(a->address)};
  LLVMValueRef arguments[4];
  int count = 0;
  if (value != NULL) {
    arguments[count++] = value;
  }
  arguments[count++] = a->address;
  if (LLVM_VERSION_MAJOR < 22) { // later ones take the alignment as an attribute
    arguments[count++] = irc_emit_integer(irc_emit_type(e, IRC_I32, 1), irc_dtype_size(a->dtype));
  }
  arguments[count++] = a->mask != NULL ? irc_emit_splat(e, a->mask, a->lanes)
                                       : LLVMConstAllOnes(irc_emit_type(e, IRC_BOOL, a->lanes));
  const char *name = a->scattered ? "llvm.masked.scatter" : "llvm.masked.store";
  if (value == NULL) {
    arguments[count++] = LLVMConstNull(overloads[0]);
    name = a->scattered ? "llvm.masked.gather" : "llvm.masked.load";
  }
  return irc_emit_intrinsic(e, name, overloads, IRC_COUNT(overloads), arguments, count);
}

static LLVMValueRef load_stored(const irc_emitter *e, const memory_access *a) {
  int size = irc_dtype_size(a->dtype);
  if (!a->scattered && a->mask == NULL) {
    return load(e, a->address, a->dtype, a->lanes);
  }
  if (!a->scattered && a->uniform) {
    LLVMValueRef source =
        LLVMBuildSelect(e->builder, a->mask, a->address, zeros(e, size * a->lanes), "");
    return load(e, source, a->dtype, a->lanes);
  }
  int prefix = constant_prefix(a);
  if (prefix > 0 && !irc_cpu_machine_has(e->machine, size >= 4 ? "avx2" : "avx512bw")) {
    return resize(e, load(e, a->address, a->dtype, prefix), prefix, a->lanes);
  }
  return masked(e, a, NULL);
}

LLVMValueRef irc_emit_load(const irc_emitter *e, const irc_statement *s) {
  memory_access a = describe_access(e, s, s->lanes);
  LLVMValueRef value = load_stored(e, &a);
  if (s->dtype == IRC_BOOL) {
    return LLVMBuildICmp(e->builder, LLVMIntNE, value, LLVMConstNull(LLVMTypeOf(value)), "");
  }
  return value;
}

static void store_past_caches(const irc_emitter *e, const memory_access *a, LLVMValueRef value) {
  static const char kind[] = "nontemporal";
  LLVMValueRef instruction = store(e, a, value);
  int bytes = a->lanes * irc_dtype_size(a->dtype);
  LLVMSetAlignment(instruction, (unsigned)irc_min(bytes & -bytes, IRC_ALIGNMENT));
  LLVMMetadataRef one = LLVMValueAsMetadata(irc_emit_integer(irc_emit_type(e, IRC_I32, 1), 1));
  LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(e->context, kind, sizeof kind - 1),
                  LLVMMetadataAsValue(e->context, LLVMMDNodeInContext2(e->context, &one, 1)));
}

static void store_if(const irc_emitter *e, const memory_access *a, LLVMValueRef value) {
  LLVMBasicBlockRef then = irc_emit_new_block(e, "store");
  LLVMBasicBlockRef after = irc_emit_new_block(e, "stored");
  LLVMBuildCondBr(e->builder, a->mask, then, after);
  LLVMPositionBuilderAtEnd(e->builder, then);
  store(e, a, value);
  LLVMBuildBr(e->builder, after);
  LLVMPositionBuilderAtEnd(e->builder, after);
}

void irc_emit_store(const irc_emitter *e, const irc_statement *s) {
  const irc_statement *source = irc_loop_at(e->code, s->args[3]);
  memory_access a = describe_access(e, s, source->lanes);
  LLVMValueRef value = e->values[s->args[3]];
  if (source->dtype == IRC_BOOL) {
    value = LLVMBuildZExt(e->builder, value, irc_emit_type(e, IRC_U8, a.lanes), "");
  }
  int prefix = constant_prefix(&a);
  if (s->op == IRC_LOOP_STREAM) {
    store_past_caches(e, &a, value);
  } else if (!a.scattered && a.mask == NULL) {
    store(e, &a, value);
  } else if (!a.scattered && a.uniform) {
    store_if(e, &a, value);
  } else if (prefix > 0 && !irc_cpu_machine_has(e->machine, "avx512bw")) {
    // AVX2 has masked stores, but AMD's are microcoded.
    store(e, &a, resize(e, value, a.lanes, prefix));
  } else {
    masked(e, &a, value);
  }
}

void irc_emit_prefetch(const irc_emitter *e, const irc_statement *s) {
  LLVMTypeRef word = irc_emit_type(e, IRC_I32, 1);
  LLVMValueRef for_writing = irc_emit_integer(word, 0);
  LLVMValueRef locality = irc_emit_integer(word, 4 - irc_max(s->immediate.i, 1));
  LLVMValueRef is_data = irc_emit_integer(word, 1);
  LLVMValueRef arguments[] = {irc_emit_address(e, s), for_writing, locality, is_data};
  LLVMTypeRef pointer = LLVMTypeOf(arguments[0]);
  irc_emit_intrinsic(e, "llvm.prefetch", &pointer, 1, arguments, IRC_COUNT(arguments));
}
