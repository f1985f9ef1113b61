// Fuzzes ONNX import. Its external data is in the files of the other corpora.
#include "ir/read.h"
#include "test/fuzz/fuzz.h"

#include <assert.h>

static bool import(const void *bytes, size_t size, const irc_read_options *options,
                   irc_diag *diag) {
  irc_module *module = irc_module_new(IRC_CORPUS "/model.onnx");
  bool accepted = irc_onnx_import(module, bytes, size, options, diag);
  if (accepted) {
    irc_fuzz_check_module(module);
  }
  irc_module_free(module);
  irc_text description = {0};
  irc_diag refusal = {0};
  bool described = irc_onnx_describe(bytes, size, &description, &refusal);
  assert(described || !accepted);
  irc_text_free(&description);
  return accepted;
}

// A decoder among the seeds has the dimensions `steps` and `past`.
bool irc_fuzz_read(const void *bytes, size_t size, irc_diag *diag) {
  const irc_dim dims[] = {{"steps", 1, 4}, {"past", 0, 12}};
  irc_read_options decoder = {.dims = dims, .dim_count = IRC_COUNT(dims), .keeps_past = true};
  return import(bytes, size, &decoder, &(irc_diag){0}) ||
         import(bytes, size, &(irc_read_options){.batch = 2}, diag);
}
