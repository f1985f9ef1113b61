// Fuzzes the reader of .npy files.
#include "runtime/tensor/tensor_file.h"
#include "test/fuzz/fuzz.h"

bool irc_fuzz_read(const void *bytes, size_t size, irc_diag *diag) {
  return irc_fuzz_read_tensor(irc_npy_read, bytes, size, diag);
}
