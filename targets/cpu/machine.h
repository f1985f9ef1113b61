// What the CPU schedulers and the code generator know of the processor.
#ifndef IRC_TARGETS_CPU_MACHINE_H
#define IRC_TARGETS_CPU_MACHINE_H

#include "runtime/base/diag.h"

#include <stdint.h>

// The widening dot products that are worth using: see irc_dot_kind.
typedef enum {
  IRC_CPU_DOTS_SHORTS = 1 << 0,
  IRC_CPU_DOTS_BYTE_PAIRS = 1 << 1,
  IRC_CPU_DOTS_MIXED_BYTES = 1 << 2,
  IRC_CPU_DOTS_LIKE_BYTES = 1 << 3, // both signed, or both unsigned
  IRC_CPU_DOTS_BF16 = 1 << 4,
} irc_cpu_dots;

typedef struct {
  // For the schedulers.
  const char *isa; // "avx512", "avx2", "sse2" or "neon"
  int vector_bytes;
  int vector_registers;
  unsigned dots;
  int64_t l1_bytes, l2_bytes; // data cache of one core
  int64_t l3_bytes;           // shared

  // For the code generator.
  const char *level;          // "x86-64-v3", "aarch64"...
  const char *level_features; // the architecture, then what every machine of the level has
  char features[256];         // those, and the extensions that some kernels may use
  char tuning[64];            // LLVM's name for the processor to order instructions for
} irc_cpu_machine;

// `name` is what --cpu takes, or NULL for this machine: "native" or a level, and then any
// extensions, each after a +. With a suffix such as ":neon+dotprod", the schedulers see that
// instruction set, and the code is still for the level. With a last suffix ":tiny", they see caches
// so small that tests reach the schedules for large tensors.
bool irc_cpu_machine_describe(const char *name, irc_cpu_machine *machine, irc_diag *diag);

// Whether the generated code may use this extension, or is for this architecture.
bool irc_cpu_machine_has(const irc_cpu_machine *machine, const char *feature);

// Whether this is one of the extensions, which no level has.
bool irc_cpu_is_extension(const char *feature);

#endif
