// Reading a file of one tensor, by what it holds.
#include "runtime/tensor/tensor_file.h"

#include "runtime/base/file.h"

#include <string.h>

static bool read_any(const char *path, const void *bytes, size_t size, irc_store *store,
                     irc_tensor *tensor, irc_diag *diag) {
  const char *extension = strrchr(path, '.');
  if (size == 0) {
    return irc_fail(diag, IRC_BAD_INPUT, "the file is empty");
  }
  if (irc_npy_recognise(bytes, size) || (extension != NULL && strcmp(extension, ".npy") == 0)) {
    return irc_npy_read(bytes, size, store, tensor, diag);
  }
  if (!irc_file_reject_lookalike(bytes, size, diag)) {
    return false;
  }
  if (irc_tensor_proto_read(bytes, size, store, tensor, diag)) {
    return true;
  }
  if (extension == NULL || strcmp(extension, ".pb") != 0) {
    irc_diag_prefix(diag, "this is neither a .npy file nor an ONNX tensor: ");
  }
  return false;
}

bool irc_tensor_read_file(const char *path, irc_store *store, irc_tensor *tensor, irc_diag *diag) {
  size_t size = 0;
  const void *bytes = irc_store_map(store, path, &size, diag);
  if (bytes == NULL) {
    return false;
  }
  bool ok = read_any(path, bytes, size, store, tensor, diag);
  if (!ok) {
    irc_diag_locate(diag, path, 0, 0);
  }
  return ok;
}
