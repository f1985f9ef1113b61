// The few instructions that the CPU runtime needs and C cannot spell.
#ifndef IRC_RUNTIME_CPU_PROCESSOR_H
#define IRC_RUNTIME_CPU_PROCESSOR_H

#include <stddef.h>
#include <stdint.h>

// A thread's floating-point control register. In the kernels' mode, results round to nearest,
// nothing traps, and denormals are zero.
typedef uint64_t irc_float_mode;

#if defined(__x86_64__)

enum { IRC_KERNEL_FLOAT_MODE = 0x9fc0 };

static inline irc_float_mode irc_float_mode_get(void) {
  return __builtin_ia32_stmxcsr();
}

static inline void irc_float_mode_set(irc_float_mode mode) {
  __builtin_ia32_ldmxcsr((unsigned)mode);
}

static inline void irc_spin_hint(void) {
  __builtin_ia32_pause();
}

#elif defined(__aarch64__)

enum { IRC_KERNEL_FLOAT_MODE = 1 << 24 };

static inline irc_float_mode irc_float_mode_get(void) {
  irc_float_mode mode = 0;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

static inline void irc_float_mode_set(irc_float_mode mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

static inline void irc_spin_hint(void) {
  __asm__ volatile("yield");
}

#else
#error "irc runs on x86-64 and AArch64"
#endif

// Removes these bytes from every core's caches.
void irc_cache_evict(const void *data, size_t size);

#endif
