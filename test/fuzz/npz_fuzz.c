// Fuzzes the reader of .npz files.
#include "runtime/tensor/tensor_file.h"
#include "test/fuzz/fuzz.h"

bool irc_fuzz_read(const void *bytes, size_t size, irc_diag *diag) {
  irc_arena arena = {0};
  irc_store store = {0};
  irc_named_tensor *tensors = NULL;
  int count = 0;
  bool accepted =
      irc_npz_read((irc_bytes){bytes, size}, NULL, &arena, &store, &tensors, &count, diag);
  for (int i = 0; accepted && i < count; i++) {
    irc_fuzz_check_tensor(&tensors[i].tensor);
  }
  irc_store_free(&store);
  irc_arena_free(&arena);
  return accepted;
}
