// Turning the signals that are no fault of irc's into a message and an exit status. The handlers
// allocate nothing and take no lock. Any other crash takes its usual course.
#include "tools/cli/signals.h"

#include "runtime/base/store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

// With less address space than this, an allocation or the growth of a stack has probably failed.
enum { NEARLY_NONE = 16 << 20 };

// The first thread to come here speaks, and the others wait for the end.
static _Noreturn void leave(irc_status status, const char *before, const char *name,
                            const char *after) {
  static atomic_flag taken = ATOMIC_FLAG_INIT;
  while (atomic_flag_test_and_set(&taken)) {
    pause();
  }
  const char *parts[] = {program_invocation_short_name, ": error: ", before, name, after};
  for (int i = 0; i < IRC_COUNT(parts); i++) {
    if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0) {
      break;
    }
  }
  _exit((int)status);
}

// The path of the file that is mapped at an address, within `line`; or NULL.
static const char *find_mapped_file(uintptr_t address, char *line, size_t room) {
  int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  size_t length = 0;
  for (char c = 0; maps >= 0 && read(maps, &c, 1) == 1;) {
    if (c != '\n') {
      line[length] = (char)((unsigned char)c < ' ' ? '?' : c);
      length += length + 1 < room;
      continue;
    }
    line[length] = '\0';
    length = 0;
    char *dash = NULL;
    if (address >= strtoull(line, &dash, 16) && address < strtoull(dash + 1, NULL, 16)) {
      return strchr(line, '/');
    }
  }
  return NULL;
}

static void on_bus_error(int number, siginfo_t *info, void *context) {
  (void)context;
  char line[PATH_MAX + 128];
  const char *path = info->si_code == BUS_ADRERR
                         ? find_mapped_file((uintptr_t)info->si_addr, line, sizeof line)
                         : NULL;
  if (path != NULL) {
    leave(IRC_BAD_INPUT, "'", path,
          "' was overwritten while it was being read, or its disk failed\n");
  }
  signal(number, SIG_DFL);
  raise(number);
}

// irc's small allocations abort when they fail, as LLVM's and shaderc's do. A driver's may go on to
// use the null pointer.
static void on_crash(int number) {
  // NOLINTNEXTLINE(bugprone-signal-handler): both only read, and POSIX allows that here
  if ((number == SIGABRT && errno == ENOMEM) || irc_address_space_left() < NEARLY_NONE) {
    leave(IRC_UNAVAILABLE, "not enough memory", "",
          // NOLINTNEXTLINE(bugprone-signal-handler)
          irc_address_space_left() < INT64_MAX ? " under this process's ulimit\n" : "\n");
  }
  signal(number, SIG_DFL);
  raise(number);
}

void irc_signals_install(void) {
  // A file that passes the size limit should fail to be written, as on a full disk.
  signal(SIGXFSZ, SIG_IGN);
  sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
            NULL);
  signal(SIGABRT, on_crash);
  if (irc_address_space_left() < INT64_MAX) {
    static char stack[64 << 10];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_ONSTACK}, NULL);
  }
}
