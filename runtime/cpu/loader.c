// Making machine code runnable.
#include "runtime/cpu/loader.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

bool irc_code_load(irc_bytes code, irc_loaded_code *loaded, irc_diag *diag) {
  if (code.size == 0) {
    return true;
  }
  char *start = mmap(NULL, code.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    return irc_fail(diag, IRC_UNAVAILABLE, "cannot map the compiled code: %s", strerror(errno));
  }
  *loaded = (irc_loaded_code){start, code.size};
  memcpy(start, code.data, code.size);
  __builtin___clear_cache(start, start + code.size);
  if (mprotect(start, code.size, PROT_READ | PROT_EXEC) != 0) {
    irc_fail(diag, IRC_UNAVAILABLE, "the system does not let this process run compiled code: %s",
             strerror(errno));
    irc_code_unload(loaded);
    return false;
  }
  return true;
}

irc_cpu_kernel *irc_code_entry(const irc_loaded_code *loaded, const irc_code *kernel) {
  assert(kernel->offset < loaded->size);
  return (irc_cpu_kernel *)(void *)(loaded->start + kernel->offset);
}

void irc_code_unload(irc_loaded_code *loaded) {
  if (loaded->start != NULL) {
    munmap(loaded->start, loaded->size);
  }
  *loaded = (irc_loaded_code){0};
}
