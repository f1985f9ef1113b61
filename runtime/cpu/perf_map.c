// Telling Linux perf the names of the kernels.
#include "runtime/cpu/perf_map.h"

#include "runtime/base/printable.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Each kernel is named with the first launch that uses it.
static void list_entry(const irc_executor *executor, const irc_entry *entry, bool *listed,
                       irc_text *text) {
  const irc_executable *executable = executor->executable;
  for (int i = 0; i < entry->launches.count; i++) {
    const irc_launch *launch = &entry->launches.items[i];
    if (launch->kernel != IRC_KERNEL_DELAY && !listed[launch->kernel]) {
      const irc_code *kernel = &executable->kernels.items[launch->kernel];
      listed[launch->kernel] = true;
      irc_text_format(text, "%" PRIxPTR " %zx ", (uintptr_t)executor->code_address + kernel->offset,
                      kernel->size);
      irc_text_add_printable(text, kernel->name);
      irc_text_add(text, " ");
      irc_text_add_printable(text, launch->name);
      irc_text_add(text, "\n");
    }
  }
}

static void list_kernels(const irc_executor *executor, irc_text *text) {
  const irc_executable *executable = executor->executable;
  bool *listed = IRC_NEW(bool, executable->kernels.count);
  for (int i = 0; i < executable->entries.count; i++) {
    list_entry(executor, &executable->entries.items[i], listed, text);
  }
  free(listed);
}

bool irc_perf_map_add(const irc_executor *executor, irc_diag *diag) {
  if (executor->executable->target != IRC_TARGET_CPU) {
    return irc_fail(diag, IRC_BAD_INPUT, "a perf map is only for the cpu target");
  }
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)getpid());
  // Anyone may write to /tmp, so what is already there has to be this user's own plain file.
  int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
  struct stat status;
  if (file < 0 || fstat(file, &status) != 0) {
    irc_fail(diag, IRC_UNAVAILABLE, "cannot write '%s': %s", path, strerror(errno));
  } else if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || status.st_nlink != 1) {
    irc_fail(diag, IRC_UNAVAILABLE, "cannot write '%s': it is not this user's own file", path);
  } else {
    irc_text text = {0};
    list_kernels(executor, &text);
    if (write(file, irc_text_string(&text), text.size) != (ssize_t)text.size) {
      irc_fail(diag, IRC_UNAVAILABLE, "cannot write all of '%s'", path);
    }
    irc_text_free(&text);
  }
  if (file >= 0) {
    close(file);
  }
  return !irc_failed(diag);
}
