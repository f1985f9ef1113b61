// libFuzzer's entry point.
#include "test/fuzz/fuzz.h"

// NOLINTBEGIN(readability-identifier-naming)
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  irc_diag diag = {0};
  irc_fuzz_once(bytes, size, &diag);
  return 0;
}
// NOLINTEND(readability-identifier-naming)
