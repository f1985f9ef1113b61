// Loop IR to LLVM IR: the kernel's function, its variables and its control flow.
#include "targets/cpu/llvm/emit.h"

#include "runtime/base/store.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

// The parameters of the inner function.
enum { TASK_PARAMETER, SCRATCH_PARAMETER, FIRST_BUFFER_PARAMETER };

struct irc_open_block {
  irc_reg opener;
  LLVMBasicBlockRef body;      // a loop's first block
  LLVMBasicBlockRef otherwise; // an if's, until its else is met
  LLVMBasicBlockRef after;
};

LLVMBasicBlockRef irc_emit_new_block(const irc_emitter *e, const char *name) {
  return LLVMAppendBasicBlockInContext(e->context, e->function, name);
}

// Keeps the blocks in the order of the source, for the listing.
static void continue_in(const irc_emitter *e, LLVMBasicBlockRef block) {
  LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(e->builder));
  LLVMPositionBuilderAtEnd(e->builder, block);
}

// Only those in the entry block become registers.
static LLVMValueRef stack_slot(const irc_emitter *e, LLVMTypeRef type) {
  LLVMBasicBlockRef current = LLVMGetInsertBlock(e->builder);
  LLVMPositionBuilderBefore(e->builder,
                            LLVMGetBasicBlockTerminator(LLVMGetEntryBasicBlock(e->function)));
  LLVMValueRef slot = LLVMBuildAlloca(e->builder, type, "");
  LLVMPositionBuilderAtEnd(e->builder, current);
  return slot;
}

static LLVMValueRef emit_variable(const irc_emitter *e, LLVMValueRef initial) {
  LLVMValueRef slot = stack_slot(e, LLVMTypeOf(initial));
  LLVMBuildStore(e->builder, initial, slot);
  return slot;
}

static LLVMValueRef emit_local(const irc_emitter *e, const irc_statement *s) {
  LLVMTypeRef element = irc_emit_type(e, s->dtype == IRC_BOOL ? IRC_U8 : s->dtype, 1);
  LLVMValueRef slot = stack_slot(e, LLVMArrayType2(element, s->immediate.u));
  LLVMSetAlignment(slot, IRC_ALIGNMENT);
  return slot;
}

static LLVMValueRef element_at(const irc_emitter *e, LLVMTypeRef element, LLVMValueRef base,
                               int64_t index) {
  LLVMValueRef offset = irc_emit_integer(LLVMInt64TypeInContext(e->context), index);
  return LLVMBuildGEP2(e->builder, element, base, &offset, 1, "");
}

static LLVMValueRef emit_id(const irc_emitter *e, const irc_statement *s) {
  LLVMTypeRef type = irc_emit_type(e, s->dtype, 1);
  if (s->immediate.i != IRC_ID_GROUP_X) {
    return LLVMConstNull(type);
  }
  return LLVMBuildIntCast2(e->builder, LLVMGetParam(e->function, TASK_PARAMETER), type, true, "");
}

// The test is at the bottom, after one at the top, so that invariant loads may be hoisted.
static LLVMValueRef open_loop(irc_emitter *e, irc_reg reg, LLVMValueRef begin, LLVMValueRef end) {
  struct irc_open_block loop = {reg, irc_emit_new_block(e, "loop"), NULL,
                                irc_emit_new_block(e, "done")};
  LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
  LLVMValueRef runs = LLVMBuildICmp(e->builder, LLVMIntSLT, begin, end, "");
  LLVMBuildCondBr(e->builder, runs, loop.body, loop.after);
  continue_in(e, loop.body);
  LLVMValueRef counter = LLVMBuildPhi(e->builder, LLVMTypeOf(begin), "i");
  LLVMAddIncoming(counter, &begin, &before, 1);
  IRC_PUSH(e->open, loop);
  return counter;
}

static void open_if(irc_emitter *e, irc_reg reg, LLVMValueRef condition) {
  LLVMBasicBlockRef then = irc_emit_new_block(e, "then");
  struct irc_open_block block = {reg, NULL, irc_emit_new_block(e, "else"),
                                 irc_emit_new_block(e, "join")};
  LLVMBuildCondBr(e->builder, condition, then, block.otherwise);
  continue_in(e, then);
  IRC_PUSH(e->open, block);
}

static struct irc_open_block *innermost(const irc_emitter *e) {
  assert(e->open.count > 0);
  return &e->open.items[e->open.count - 1];
}

static void open_else(const irc_emitter *e) {
  struct irc_open_block *block = innermost(e);
  LLVMBuildBr(e->builder, block->after);
  continue_in(e, block->otherwise);
  block->otherwise = NULL;
}

static void break_if(const irc_emitter *e, LLVMValueRef condition) {
  const struct irc_open_block *loop = innermost(e);
  while (loop->body == NULL) {
    assert(loop != e->open.items);
    loop--;
  }
  LLVMBasicBlockRef rest = irc_emit_new_block(e, "rest");
  LLVMBuildCondBr(e->builder, condition, loop->after, rest);
  continue_in(e, rest);
}

static void close_block(irc_emitter *e) {
  const struct irc_open_block *block = innermost(e);
  if (block->body != NULL) {
    const irc_statement *loop = irc_loop_at(e->code, block->opener);
    LLVMValueRef counter = e->values[block->opener];
    LLVMValueRef step = irc_emit_integer(LLVMTypeOf(counter), loop->immediate.i);
    LLVMValueRef next = LLVMBuildNSWAdd(e->builder, counter, step, "");
    LLVMBasicBlockRef last = LLVMGetInsertBlock(e->builder);
    LLVMAddIncoming(counter, &next, &last, 1);
    LLVMValueRef again = LLVMBuildICmp(e->builder, LLVMIntSLT, next, e->values[loop->args[1]], "");
    LLVMBuildCondBr(e->builder, again, block->body, block->after);
  } else {
    if (block->otherwise != NULL) {
      open_else(e);
    }
    LLVMBuildBr(e->builder, block->after);
  }
  continue_in(e, block->after);
  e->open.count--;
}

static LLVMValueRef emit_statement(irc_emitter *e, irc_reg reg) {
  const irc_statement *s = irc_loop_at(e->code, reg);
  LLVMValueRef x = e->values[s->args[0]];
  LLVMValueRef y = e->values[s->args[1]];
  switch (s->op) {
  case IRC_LOOP_ID:
    return emit_id(e, s);
  case IRC_LOOP_VARIABLE:
    return emit_variable(e, x);
  case IRC_LOOP_GET:
    return LLVMBuildLoad2(e->builder, LLVMGetAllocatedType(x), x, "");
  case IRC_LOOP_SET:
    return LLVMBuildStore(e->builder, y, x);
  case IRC_LOOP_BUFFER:
    return LLVMGetParam(e->function, (unsigned)(FIRST_BUFFER_PARAMETER + s->immediate.i));
  case IRC_LOOP_LOCAL:
    return emit_local(e, s);
  case IRC_LOOP_SCRATCH:
    return element_at(e, LLVMInt8TypeInContext(e->context),
                      LLVMGetParam(e->function, SCRATCH_PARAMETER), s->immediate.i);
  case IRC_LOOP_ADVANCE:
    return irc_emit_address(e, s);
  case IRC_LOOP_LOAD:
    return irc_emit_load(e, s);
  case IRC_LOOP_FOR:
    return open_loop(e, reg, x, y);
  case IRC_LOOP_STREAM:
  case IRC_LOOP_STORE:
    e->streams |= s->op == IRC_LOOP_STREAM;
    irc_emit_store(e, s);
    break;
  case IRC_LOOP_PREFETCH:
    irc_emit_prefetch(e, s);
    break;
  case IRC_LOOP_IF:
    open_if(e, reg, x);
    break;
  case IRC_LOOP_ELSE:
    open_else(e);
    break;
  case IRC_LOOP_BREAK_IF:
    break_if(e, x);
    break;
  case IRC_LOOP_END:
    close_block(e);
    break;
  case IRC_LOOP_NOTHING:
    break;
  default:
    return irc_emit_value(e, s);
  }
  return NULL;
}

static void add_attribute(const irc_emitter *e, LLVMAttributeIndex index, const char *name,
                          uint64_t value) {
  unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
  LLVMAddAttributeAtIndex(e->function, index, LLVMCreateEnumAttribute(e->context, kind, value));
}

static void begin_function(irc_emitter *e, const char *name, LLVMTypeRef *parameters, int count) {
  LLVMTypeRef type =
      LLVMFunctionType(LLVMVoidTypeInContext(e->context), parameters, (unsigned)count, false);
  e->function = LLVMAddFunction(e->module, name, type);
  add_attribute(e, LLVMAttributeFunctionIndex, "nounwind", 0);
  const char *const attributes[][2] = {
      {"tune-cpu", e->machine->tuning},
      {"prefer-vector-width", "512"}, // or LLVM halves vectors on some Intel processors
      {"min-legal-vector-width", "512"},
      {"no-builtins", ""},
      {"no-jump-tables", "true"},
      {"probe-stack", "inline-asm"},
  };
  for (int i = 0; i < IRC_COUNT(attributes); i++) {
    LLVMAddTargetDependentFunctionAttr(e->function, attributes[i][0], attributes[i][1]);
  }
  // Only the kernels that are known to need an extension may use it.
  const char *extension = irc_emit_extension(e->machine, e->code);
  if (extension != NULL) {
    char features[32];
    snprintf(features, sizeof features, "+%s", extension);
    LLVMAddTargetDependentFunctionAttr(e->function, "target-features", features);
  }
  LLVMPositionBuilderAtEnd(e->builder, irc_emit_new_block(e, "entry"));
}

// LLVM takes `noalias` only on parameters, and keeps what it implies when it inlines.
static LLVMValueRef emit_inner_function(irc_emitter *e) {
  int count = FIRST_BUFFER_PARAMETER + e->code->parameters.count;
  LLVMTypeRef *parameters = IRC_NEW(LLVMTypeRef, count);
  for (int i = 0; i < count; i++) {
    parameters[i] = i == TASK_PARAMETER ? LLVMInt64TypeInContext(e->context)
                                        : LLVMPointerTypeInContext(e->context, 0);
  }
  begin_function(e, "inner.body", parameters, count);
  free((void *)parameters);
  LLVMSetLinkage(e->function, LLVMInternalLinkage);
  add_attribute(e, LLVMAttributeFunctionIndex, "alwaysinline", 0);
  for (int i = SCRATCH_PARAMETER; i < count; i++) {
    add_attribute(e, (LLVMAttributeIndex)i + 1, "noalias", 0);
  }
  LLVMBasicBlockRef start = irc_emit_new_block(e, "start");
  LLVMBuildBr(e->builder, start);
  continue_in(e, start);
  for (irc_reg reg = 1; reg < e->code->statements.count; reg++) {
    e->values[reg] = emit_statement(e, reg);
  }
  assert(e->open.count == 0);
  // On x86 the release that ends a launch does not order streaming stores.
  if (e->streams && irc_cpu_machine_has(e->machine, "x86-64")) {
    irc_emit_intrinsic(e, "llvm.x86.sse.sfence", NULL, 0, NULL, 0);
  }
  LLVMBuildRetVoid(e->builder);
  return e->function;
}

static void emit_entry_point(irc_emitter *e, const char *name, LLVMValueRef inner) {
  LLVMTypeRef pointer = LLVMPointerTypeInContext(e->context, 0);
  LLVMTypeRef parameters[] = {pointer, LLVMInt64TypeInContext(e->context), pointer};
  const char *const names[] = {"buffers", "task", "scratch"};
  begin_function(e, name, parameters, IRC_COUNT(parameters));
  for (int i = 0; i < IRC_COUNT(names); i++) {
    LLVMSetValueName2(LLVMGetParam(e->function, (unsigned)i), names[i], strlen(names[i]));
  }
  int count = FIRST_BUFFER_PARAMETER + e->code->parameters.count;
  LLVMValueRef *arguments = IRC_NEW(LLVMValueRef, count);
  arguments[TASK_PARAMETER] = LLVMGetParam(e->function, 1);
  arguments[SCRATCH_PARAMETER] = LLVMGetParam(e->function, 2);
  for (int i = 0; i < e->code->parameters.count; i++) {
    LLVMValueRef slot = element_at(e, pointer, LLVMGetParam(e->function, 0), i);
    arguments[FIRST_BUFFER_PARAMETER + i] = LLVMBuildLoad2(e->builder, pointer, slot, "buffer");
  }
  LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(inner), inner, arguments, (unsigned)count, "");
  LLVMBuildRetVoid(e->builder);
  free((void *)arguments);
}

void irc_emit_kernel(LLVMModuleRef module, const irc_cpu_machine *machine, const irc_loops *code,
                     const char *name) {
  irc_emitter e = {.machine = machine, .code = code, .module = module};
  e.context = LLVMGetModuleContext(module);
  e.builder = LLVMCreateBuilderInContext(e.context);
  e.values = IRC_NEW(LLVMValueRef, code->statements.count);
  emit_entry_point(&e, name, emit_inner_function(&e));
  free((void *)e.values);
  free(e.open.items);
  LLVMDisposeBuilder(e.builder);
}
