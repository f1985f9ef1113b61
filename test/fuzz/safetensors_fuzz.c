// Fuzzes the reader of safetensors files.
#include "runtime/tensor/tensor_file.h"
#include "test/fuzz/fuzz.h"

bool irc_fuzz_read(const void *bytes, size_t size, irc_diag *diag) {
  irc_arena arena = {0};
  irc_named_tensor *tensors = NULL;
  int count = 0;
  bool accepted = irc_safetensors_read(bytes, size, &arena, &tensors, &count, diag);
  for (int i = 0; accepted && i < count; i++) {
    if (tensors[i].unknown_type == NULL) {
      irc_fuzz_check_tensor(&tensors[i].tensor);
    }
  }
  irc_arena_free(&arena);
  return accepted;
}
