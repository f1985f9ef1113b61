// Shielding the library from its caller's rounding mode, traps and treatment of denormals.
#ifndef IRC_RUNTIME_BASE_FLOAT_ENVIRONMENT_H
#define IRC_RUNTIME_BASE_FLOAT_ENVIRONMENT_H

#include <fenv.h>

// Sets C's default environment. Give the result to fesetenv before returning to the caller.
static inline fenv_t irc_float_environment_enter(void) {
  fenv_t callers;
  fegetenv(&callers);
  fesetenv(FE_DFL_ENV); // NOLINT(performance-no-int-to-ptr)
  return callers;
}

#endif
