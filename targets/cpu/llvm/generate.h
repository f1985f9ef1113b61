// From loop IR to machine code.
#ifndef IRC_TARGETS_CPU_LLVM_GENERATE_H
#define IRC_TARGETS_CPU_LLVM_GENERATE_H

#include "targets/cpu/machine.h"
#include "targets/loop/loop.h"
#include "targets/plan/options.h"

// The CPU back end's `generate`; see targets/plan/backend.h.
bool irc_cpu_generate(const irc_cpu_machine *machine, const irc_compile_options *options,
                      irc_loops *const *code, irc_executable *executable, irc_diag *diag);

#endif
