// Telling what a file is before it is read.
#ifndef IRC_RUNTIME_BASE_FILE_KIND_H
#define IRC_RUNTIME_BASE_FILE_KIND_H

#include "runtime/base/file.h"

// Whether its name ends in the extension, or it is a regular file that starts with the signature.
bool irc_file_is_kind(const char *path, const char *extension, irc_bytes signature);

static inline bool irc_is_gguf(const char *path) {
  return irc_file_is_kind(path, ".gguf", (irc_bytes){"GGUF", 4});
}

#endif
