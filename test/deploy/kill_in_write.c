// Preloaded into irc, this kills it half-way through its first write to a file.
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ssize_t write(int descriptor, const void *data, size_t size) {
  struct stat status;
  if (descriptor > STDERR_FILENO && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
    syscall(SYS_write, descriptor, data, size / 2);
    raise(SIGKILL);
  }
  return syscall(SYS_write, descriptor, data, size);
}
