// Joining the kernels' ELF objects into one block of position-independent code.
#ifndef IRC_TARGETS_CPU_LLVM_LINK_H
#define IRC_TARGETS_CPU_LLVM_LINK_H

#include "runtime/base/text.h"
#include "runtime/program/executable.h"

// Appends an object that LLVM made, with one global function, and sets the kernel's offset and
// size. The block runs wherever it is mapped at a page boundary. An import is an error.
bool irc_cpu_link(irc_text *block, irc_bytes object, irc_code *kernel, irc_diag *diag);

#endif
