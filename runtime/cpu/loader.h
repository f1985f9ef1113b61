// Making machine code runnable. No page is ever writable and executable at once.
#ifndef IRC_RUNTIME_CPU_LOADER_H
#define IRC_RUNTIME_CPU_LOADER_H

#include "runtime/program/executable.h"

// Zero it before use.
typedef struct {
  char *start;
  size_t size;
} irc_loaded_code;

bool irc_code_load(irc_bytes code, irc_loaded_code *loaded, irc_diag *diag);
irc_cpu_kernel *irc_code_entry(const irc_loaded_code *loaded, const irc_code *kernel);
void irc_code_unload(irc_loaded_code *loaded);

#endif
