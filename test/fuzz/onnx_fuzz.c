// Fuzzes ONNX import. Its external data is in the files of the other corpora.
#include "ir/read.h"
#include "test/fuzz/fuzz.h"

bool irc_fuzz_read(const void *bytes, size_t size, irc_diag *diag) {
  irc_module *module = irc_module_new(IRC_CORPUS "/model.onnx");
  bool accepted = irc_onnx_import(module, bytes, size, &(irc_read_options){.batch = 2}, diag);
  if (accepted) {
    irc_fuzz_check_module(module);
  }
  irc_module_free(module);
  return accepted;
}
