// Fuzzes the reader of IR text. Its `load`s find the files of the other corpora.
#include "ir/read.h"
#include "test/fuzz/fuzz.h"

bool irc_fuzz_read(const void *bytes, size_t size, irc_diag *diag) {
  irc_module *module = irc_parse(IRC_CORPUS "/model.ir", bytes, size, NULL, diag);
  if (module == NULL) {
    return false;
  }
  irc_fuzz_check_module(module);
  irc_module_free(module);
  return true;
}
