// Fuzzes the GGUF reader, and the import of its model.
#include "ir/gguf/import.h"
#include "ir/verify.h"
#include "test/fuzz/fuzz.h"

#include <stdio.h>

// A printed model would load from a file that is not there, so this stops at the tensors.
static void check_model(irc_module *module) {
  irc_diag diag = {0};
  if (!irc_verify(module, &diag)) {
    fprintf(stderr, "an invalid program was accepted: %s\n", diag.message);
    abort();
  }
  const irc_function *entry = irc_main(module);
  for (irc_value v = 0; v < entry->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(entry, v);
    if (instruction->op == IRC_OP_LOAD) {
      irc_fuzz_check_tensor(&(irc_tensor){instruction->type, instruction->data});
    }
  }
}

bool irc_fuzz_read(const void *bytes, size_t size, irc_diag *diag) {
  irc_module *module = irc_module_new(IRC_CORPUS "/model-00001-of-00002.gguf");
  irc_gguf_options options = {.context = 8, .chunk = 3};
  bool accepted = irc_gguf_import(module, (irc_bytes){bytes, size}, &options, diag);
  if (accepted) {
    check_model(module);
  }
  irc_module_free(module);
  return accepted;
}
