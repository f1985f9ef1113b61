// What the CPU schedulers and the code generator know of the processor.
#ifndef IRC_TARGETS_CPU_MACHINE_H
#define IRC_TARGETS_CPU_MACHINE_H

#include "runtime/diag.h"

#include <stdint.h>

typedef struct {
  // For the schedulers.
  const char *isa; // "avx512", "avx2", "sse2" or "neon"
  int vector_bytes;
  int vector_registers;
  bool has_fma;
  int64_t l1_bytes, l2_bytes; // data cache of one core
  int64_t l3_bytes;           // shared

  // For LLVM.
  char triple[64];
  char cpu[64];
  char features[4096];
} irc_cpu_machine;

// `name` is what --cpu takes, or NULL for this machine.
bool irc_cpu_machine_describe(const char *name, irc_cpu_machine *machine, irc_diag *diag);

#endif
