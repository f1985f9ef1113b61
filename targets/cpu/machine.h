// What the CPU schedulers and the code generator know of the processor.
#ifndef IRC_TARGETS_CPU_MACHINE_H
#define IRC_TARGETS_CPU_MACHINE_H

#include "runtime/base/diag.h"

#include <stdint.h>

typedef struct {
  // For the schedulers.
  const char *isa; // "avx512", "avx2", "sse2" or "neon"
  int vector_bytes;
  int vector_registers;
  bool has_fma;
  int64_t l1_bytes, l2_bytes; // data cache of one core
  int64_t l3_bytes;           // shared

  // For the code generator.
  const char *level;    // "x86-64-v3", "aarch64"...
  const char *features; // the architecture, then every extension that the code may use
  char tuning[64];      // LLVM's name for the processor to order instructions for
} irc_cpu_machine;

// `name` is what --cpu takes, or NULL for this machine: "native" or a level. With a suffix such as
// ":neon", the schedulers see that instruction set, and the code is still for the level. With a
// last suffix ":tiny", they see caches so small that tests reach the schedules for large tensors.
bool irc_cpu_machine_describe(const char *name, irc_cpu_machine *machine, irc_diag *diag);

// Whether the generated code may use this extension, or is for this architecture.
bool irc_cpu_machine_has(const irc_cpu_machine *machine, const char *feature);

#endif
