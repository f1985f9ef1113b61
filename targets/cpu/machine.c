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
  unsigned dots;
} instruction_sets[] = {
    {"sse2", 16, 16, IRC_CPU_DOTS_SHORTS},
    {"avx2", 32, 16, IRC_CPU_DOTS_SHORTS | IRC_CPU_DOTS_BYTE_PAIRS},
    {"avx512", 64, 32, IRC_CPU_DOTS_SHORTS | IRC_CPU_DOTS_BYTE_PAIRS},
    {"neon", 16, 32, 0},
};

static const struct {
  const char *name, *isa;
  unsigned dots;
} extensions[] = {
    {"avxvnni", "avx2", IRC_CPU_DOTS_MIXED_BYTES},
    {"avx512vnni", "avx512", IRC_CPU_DOTS_MIXED_BYTES},
    {"avx512bf16", "avx512", IRC_CPU_DOTS_BF16},
    {"dotprod", "neon", IRC_CPU_DOTS_LIKE_BYTES},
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
      machine->dots = instruction_sets[i].dots;
      return true;
    }
  }
  return false;
}

// Returns -1 if there is no such extension, or if `isa` is given and it is another's.
static int find_extension(const char *name, const char *isa) {
  for (int i = 0; i < IRC_COUNT(extensions); i++) {
    if (strcmp(name, extensions[i].name) == 0 && (!isa || strcmp(isa, extensions[i].isa) == 0)) {
      return i;
    }
  }
  return -1;
}

bool irc_cpu_is_extension(const char *feature) {
  return find_extension(feature, NULL) >= 0;
}

static void add_extension(irc_cpu_machine *machine, int extension) {
  size_t used = strlen(machine->features);
  if (!irc_cpu_machine_has(machine, extensions[extension].name)) {
    snprintf(machine->features + used, sizeof machine->features - used, ",%s",
             extensions[extension].name);
  }
  machine->dots |= extensions[extension].dots;
}

// Takes a list such as "a+b", which may be NULL. With `for_code`, the code may use them.
static bool add_extensions(irc_cpu_machine *machine, char *list, bool for_code) {
  while (list != NULL) {
    int extension = find_extension(strsep(&list, "+"), machine->isa);
    if (extension < 0) {
      return false;
    }
    machine->dots |= extensions[extension].dots;
    if (for_code) {
      add_extension(machine, extension);
    }
  }
  return true;
}

static void add_native_extensions(irc_cpu_machine *machine) {
  for (int i = 0; i < IRC_COUNT(extensions); i++) {
    char needed[sizeof machine->features];
    snprintf(needed, sizeof needed, "%s,%s", machine->level_features, extensions[i].name);
    irc_diag lacking = {0};
    if (strcmp(extensions[i].isa, machine->isa) == 0 && irc_cpu_check_features(needed, &lacking)) {
      add_extension(machine, i);
    }
  }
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
  char level_name[128];
  snprintf(level_name, sizeof level_name, "%s", name);
  char *colon = strrchr(level_name, ':');
  bool tiny = colon != NULL && strcmp(colon, ":tiny") == 0;
  if (tiny) {
    *colon = '\0';
  }
  char *isa = level_name;
  char *added = strsep(&isa, ":");
  strsep(&added, "+");
  bool native = strcmp(level_name, "native") == 0;
  const cpu_level *level = find_level(level_name, native);
  *machine = (irc_cpu_machine){.tuning = "generic"};
  if (level != NULL) {
    set_instruction_set(machine, level->isa);
    machine->level = level->name;
    machine->level_features = level->features;
    snprintf(machine->features, sizeof machine->features, "%s", level->features);
  }
  if (level != NULL && native) {
    add_native_extensions(machine);
  }
  if (level == NULL || !add_extensions(machine, added, true) ||
      (isa &&
       !(set_instruction_set(machine, strsep(&isa, "+")) && add_extensions(machine, isa, false)))) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "unknown CPU '%s'; expected native, x86-64, x86-64-v2, x86-64-v3[+avxvnni], "
                    "x86-64-v4[+avx512vnni][+avx512bf16] or aarch64[+dotprod], optionally followed "
                    "by :sse2, :avx2, :avx512 or :neon",
                    name);
  }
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
