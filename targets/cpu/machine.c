// The processors that code can be generated for, and what this one is.
#include "targets/cpu/machine.h"

#include "runtime/base/host.h"
#include "runtime/base/memory.h"
#include "runtime/cpu/features.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <stdio.h>
#include <string.h>

enum { KIB = 1024, MIB = 1024 * KIB, SMALLEST_CACHE = 8 * KIB, TINY_CACHE = 16 * KIB };

static const struct {
  const char *name;
  int vector_bytes, vector_registers;
  bool has_fma;
} instruction_sets[] = {
    {"sse2", 16, 16, false},
    {"avx2", 32, 16, true},
    {"avx512", 64, 32, true},
    {"neon", 16, 32, true},
};

#define X86_V2 "x86-64,sse3,ssse3,sse4.1,sse4.2,popcnt"
#define X86_V3 X86_V2 ",avx,avx2,fma,f16c,bmi,bmi2,lzcnt,movbe"
#define X86_V4 X86_V3 ",avx512f,avx512cd,avx512dq,avx512bw,avx512vl"

// Native code also keeps to a level, so that it runs on any other machine of that level. The cache
// sizes are at the small end of each level's processors.
typedef struct {
  const char *name, *isa, *features;
  int l1_bytes, l2_bytes, l3_bytes;
} cpu_level;

static const cpu_level levels[] = {
    {"x86-64-v4", "avx512", X86_V4, 32 * KIB, MIB, 16 * MIB},
    {"x86-64-v3", "avx2", X86_V3, 32 * KIB, 256 * KIB, 8 * MIB},
    {"x86-64-v2", "sse2", X86_V2, 32 * KIB, 256 * KIB, 4 * MIB},
    {"x86-64", "sse2", "x86-64", 32 * KIB, 256 * KIB, 4 * MIB},
    {"aarch64", "neon", "aarch64,neon", 32 * KIB, 256 * KIB, 2 * MIB},
};

static const cpu_level *find_level(const char *name, bool native) {
  for (int i = 0; i < IRC_COUNT(levels); i++) {
    irc_diag lacking = {0};
    if (native ? irc_cpu_check_features(levels[i].features, &lacking)
               : strcmp(name, levels[i].name) == 0) {
      return &levels[i];
    }
  }
  return NULL;
}

static bool set_instruction_set(irc_cpu_machine *machine, const char *name) {
  for (int i = 0; i < IRC_COUNT(instruction_sets); i++) {
    if (strcmp(name, instruction_sets[i].name) == 0) {
      machine->isa = instruction_sets[i].name;
      machine->vector_bytes = instruction_sets[i].vector_bytes;
      machine->vector_registers = instruction_sets[i].vector_registers;
      machine->has_fma = instruction_sets[i].has_fma;
      return true;
    }
  }
  return false;
}

// A cache that the machine lacks keeps its level's size.
static void read_cache_sizes(irc_cpu_machine *machine) {
  int64_t *const sizes[] = {&machine->l1_bytes, &machine->l2_bytes, &machine->l3_bytes};
  irc_host_caches caches = irc_host_caches_read();
  for (int i = 0; i < IRC_COUNT(sizes); i++) {
    if (caches.level[i].bytes >= SMALLEST_CACHE) {
      *sizes[i] = caches.level[i].bytes;
    }
  }
}

bool irc_cpu_machine_describe(const char *name, irc_cpu_machine *machine, irc_diag *diag) {
  name = name != NULL ? name : "native";
  char level_name[64];
  snprintf(level_name, sizeof level_name, "%s", name);
  char *colon = strrchr(level_name, ':');
  bool tiny = colon != NULL && strcmp(colon, ":tiny") == 0;
  if (tiny) {
    *colon = '\0';
  }
  char *isa = level_name;
  strsep(&isa, ":");
  bool native = strcmp(level_name, "native") == 0;
  const cpu_level *level = find_level(level_name, native);
  *machine = (irc_cpu_machine){.tuning = "generic"};
  if (level == NULL || !set_instruction_set(machine, isa != NULL ? isa : level->isa)) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "unknown CPU '%s'; expected native, x86-64, x86-64-v2, x86-64-v3, x86-64-v4 or "
                    "aarch64, optionally followed by :sse2, :avx2, :avx512 or :neon",
                    name);
  }
  machine->level = level->name;
  machine->features = level->features;
  machine->l1_bytes = level->l1_bytes;
  machine->l2_bytes = level->l2_bytes;
  machine->l3_bytes = level->l3_bytes;
  if (native) {
    read_cache_sizes(machine);
    char *host = LLVMGetHostCPUName();
    snprintf(machine->tuning, sizeof machine->tuning, "%s", host);
    LLVMDisposeMessage(host);
  }
  if (tiny) {
    machine->l1_bytes = machine->l2_bytes = machine->l3_bytes = TINY_CACHE;
  }
  return true;
}

bool irc_cpu_machine_has(const irc_cpu_machine *machine, const char *feature) {
  const char *word = machine->features;
  for (;;) {
    size_t length = strcspn(word, ",");
    if (length == strlen(feature) && memcmp(word, feature, length) == 0) {
      return true;
    }
    if (word[length] == '\0') {
      return false;
    }
    word += length + 1;
  }
}
