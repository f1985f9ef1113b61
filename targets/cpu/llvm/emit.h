// Translating one kernel's loop IR to LLVM IR. The emit files share this state.
#ifndef IRC_TARGETS_CPU_LLVM_EMIT_H
#define IRC_TARGETS_CPU_LLVM_EMIT_H

#include "targets/cpu/machine.h"
#include "targets/loop/loop.h"

#include <llvm-c/Core.h>

// Adds the kernel to the module, as an irc_cpu_kernel of that name.
void irc_emit_kernel(LLVMModuleRef module, const irc_cpu_machine *machine, const irc_loops *code,
                     const char *name);

// The extension beyond the machine's level that the kernel's code will need, or NULL.
const char *irc_emit_extension(const irc_cpu_machine *machine, const irc_loops *code);

typedef struct {
  const irc_cpu_machine *machine;
  const irc_loops *code;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMBuilderRef builder;
  LLVMValueRef function;
  LLVMValueRef *values; // of each statement
  IRC_VECTOR(struct irc_open_block) open;
  bool streams; // there is a STREAM store
} irc_emitter;

// A bool is an i1, and f16 and bf16 are their bits, in an i16. One lane is a scalar.
LLVMTypeRef irc_emit_type(const irc_emitter *e, irc_dtype dtype, int lanes);
// An integer, or a vector of equal ones.
LLVMValueRef irc_emit_integer(LLVMTypeRef type, int64_t value);
LLVMValueRef irc_emit_splat(const irc_emitter *e, LLVMValueRef scalar, int lanes);
// Lane i is lane picks[i] of x and y end to end. Scalars count as one lane.
LLVMValueRef irc_emit_shuffle(const irc_emitter *e, LLVMValueRef x, LLVMValueRef y,
                              const int *picks, int lanes);
// `overloads` are the types that the intrinsic's name leaves open. Arguments are bitcast to fit.
LLVMValueRef irc_emit_intrinsic(const irc_emitter *e, const char *name, LLVMTypeRef *overloads,
                                int overload_count, LLVMValueRef *arguments, int count);
// A vector of one register, behind an empty instruction that LLVM cannot see into. Those that are
// `ordered` also stay in the order that they are written in.
LLVMValueRef irc_emit_opaque(const irc_emitter *e, LLVMValueRef x, bool ordered);
LLVMBasicBlockRef irc_emit_new_block(const irc_emitter *e, const char *name);

// emit_value.c: the statements that compute a value from values.
LLVMValueRef irc_emit_value(const irc_emitter *e, const irc_statement *s);

// emit_dot.c.
LLVMValueRef irc_emit_dot(const irc_emitter *e, const irc_statement *s);
LLVMValueRef irc_emit_lookup(const irc_emitter *e, const irc_statement *s);

// emit_memory.c. The address is that of `offset` elements into a statement's memory.
LLVMValueRef irc_emit_address(const irc_emitter *e, const irc_statement *s);
LLVMValueRef irc_emit_load(const irc_emitter *e, const irc_statement *s);
void irc_emit_store(const irc_emitter *e, const irc_statement *s);
void irc_emit_prefetch(const irc_emitter *e, const irc_statement *s);

#endif
