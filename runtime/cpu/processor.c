// Evicting memory from the caches.
#include "runtime/cpu/processor.h"

#include <stdbool.h>

enum { CACHE_LINE = 64 };

#if defined(__x86_64__)

#include <cpuid.h>

static bool has_unordered_flush(void) {
  unsigned registers[4] = {0};
  return __get_cpuid_count(7, 0, &registers[0], &registers[1], &registers[2], &registers[3]) &&
         (registers[1] & bit_CLFLUSHOPT);
}

void irc_cache_evict(const void *data, size_t size) {
  // CPUID costs microseconds in a virtual machine, which only a long flush earns back.
  bool unordered = size > (size_t)CACHE_LINE * 1024 && has_unordered_flush();
  for (size_t offset = 0; offset < size; offset += CACHE_LINE) {
    const char *line = (const char *)data + offset;
    if (unordered) {
      __asm__ volatile("clflushopt (%0)" : : "r"(line) : "memory");
    } else {
      __builtin_ia32_clflush(line);
    }
  }
  __builtin_ia32_mfence();
}

#else

void irc_cache_evict(const void *data, size_t size) {
  for (size_t offset = 0; offset < size; offset += CACHE_LINE) {
    __asm__ volatile("dc civac, %0" : : "r"((const char *)data + offset) : "memory");
  }
  __asm__ volatile("dsb ish" : : : "memory");
}

#endif
