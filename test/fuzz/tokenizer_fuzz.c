// Fuzzes reading a tokenizer, and using it. The text to encode is the end of the file.
#include "ir/tokenizer/vocabulary.h"
#include "test/fuzz/fuzz.h"

enum { LONGEST_TEXT = 512 };

static void use(const irc_vocabulary *vocabulary, irc_bytes text) {
  irc_token_list tokens = {0};
  irc_text decoded = {0};
  if (!irc_vocabulary_encode(vocabulary, text, &tokens, &(irc_diag){0})) {
    abort();
  }
  for (int i = 0; i < tokens.count; i++) {
    if (tokens.items[i] < 0 || tokens.items[i] >= vocabulary->count) {
      abort();
    }
  }
  for (int32_t token = 0; token < vocabulary->count; token++) {
    irc_vocabulary_decode(vocabulary, token, &decoded);
  }
  irc_text_free(&decoded);
  free(tokens.items);
}

bool irc_fuzz_read(const void *bytes, size_t size, irc_diag *diag) {
  irc_gguf gguf = {0};
  irc_vocabulary vocabulary = {0};
  bool accepted = irc_gguf_read(&gguf, "model.gguf", (irc_bytes){bytes, size}, diag) &&
                  irc_vocabulary_read(&vocabulary, &gguf, diag);
  if (accepted) {
    size_t length = size < LONGEST_TEXT ? size : LONGEST_TEXT;
    use(&vocabulary, (irc_bytes){(const char *)bytes + size - length, length});
  }
  irc_vocabulary_free(&vocabulary);
  irc_gguf_free(&gguf);
  return accepted;
}
