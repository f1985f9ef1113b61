// Telling what a file is before it is read.
#include "runtime/base/file_kind.h"

#include <assert.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool irc_file_is_kind(const char *path, const char *extension, irc_bytes signature) {
  const char *dot = strrchr(path, '.');
  if (dot != NULL && strcmp(dot, extension) == 0) {
    return true;
  }
  // Opening a pipe would disturb it.
  struct stat status;
  bool regular = stat(path, &status) == 0 && S_ISREG(status.st_mode);
  int descriptor = regular ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  if (descriptor < 0) {
    return false;
  }
  char start[16];
  assert(signature.size <= sizeof start);
  bool matches = read(descriptor, start, signature.size) == (ssize_t)signature.size &&
                 memcmp(start, signature.data, signature.size) == 0;
  close(descriptor);
  return matches;
}
