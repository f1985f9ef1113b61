// The public interface to tokenizers.
#include "irc/tokenizer.h"

#include "ir/tokenizer/vocabulary.h"
#include "runtime/base/printable.h"

#include <string.h>

struct irc_tokenizer {
  irc_store store;
  irc_vocabulary vocabulary;
  irc_token_list tokens;
  irc_text pending; // the start of a character
  irc_text text;
};

irc_tokenizer *irc_tokenizer_load(const char *path, irc_diag *diag) {
  irc_diag_clear(diag);
  irc_tokenizer *tokenizer = IRC_NEW(irc_tokenizer, 1);
  irc_gguf gguf = {0};
  irc_bytes bytes = {0};
  bytes.data = irc_store_map(&tokenizer->store, path, &bytes.size, diag);
  if (bytes.data != NULL && !(irc_gguf_read(&gguf, path, bytes, diag) &&
                              irc_vocabulary_read(&tokenizer->vocabulary, &gguf, diag))) {
    irc_diag_locate(diag, path, 0, 0);
  }
  irc_gguf_free(&gguf);
  if (irc_failed(diag)) {
    irc_tokenizer_free(tokenizer);
    return NULL;
  }
  return tokenizer;
}

void irc_tokenizer_free(irc_tokenizer *tokenizer) {
  if (tokenizer != NULL) {
    irc_vocabulary_free(&tokenizer->vocabulary);
    irc_store_free(&tokenizer->store);
    free(tokenizer->tokens.items);
    irc_text_free(&tokenizer->pending);
    irc_text_free(&tokenizer->text);
    free(tokenizer);
  }
}

const int32_t *irc_tokenizer_encode(irc_tokenizer *tokenizer, const char *text, size_t size,
                                    bool with_markers, size_t *count, irc_diag *diag) {
  irc_diag_clear(diag);
  const irc_vocabulary *vocabulary = &tokenizer->vocabulary;
  irc_token_list *tokens = &tokenizer->tokens;
  tokens->count = 0;
  if (with_markers && vocabulary->first != IRC_NO_TOKEN) {
    IRC_PUSH(*tokens, vocabulary->first);
  }
  bool ok = irc_vocabulary_encode(vocabulary, (irc_bytes){text, size}, tokens, diag);
  // Pushed in any case, so that an empty list has an address.
  IRC_PUSH(*tokens, vocabulary->last);
  *count = (size_t)tokens->count - !(with_markers && vocabulary->last != IRC_NO_TOKEN);
  return ok ? tokens->items : NULL;
}

// How many bytes at the end start a character that more could complete.
static size_t unfinished(const irc_text *bytes) {
  for (size_t back = 1; back <= 3 && back <= bytes->size; back++) {
    uint8_t byte = (uint8_t)bytes->data[bytes->size - back];
    if ((byte & 0xc0) != 0x80) {
      int following = (byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0);
      return following >= (int)back ? back : 0;
    }
  }
  return 0;
}

const char *irc_tokenizer_decode(irc_tokenizer *tokenizer, int32_t token, size_t *size,
                                 irc_diag *diag) {
  irc_diag_clear(diag);
  irc_text *pending = &tokenizer->pending;
  if (token < IRC_NO_TOKEN || token >= tokenizer->vocabulary.count) {
    irc_fail(diag, IRC_BAD_INPUT, "token %d is out of range: the tokenizer has 0 to %d", token,
             tokenizer->vocabulary.count - 1);
    return NULL;
  }
  irc_text_add(pending, "");
  if (token != IRC_NO_TOKEN) {
    irc_vocabulary_decode(&tokenizer->vocabulary, token, pending);
  }
  size_t kept = token != IRC_NO_TOKEN ? unfinished(pending) : 0;
  irc_text_free(&tokenizer->text);
  irc_text_add_valid(&tokenizer->text, pending->data, pending->size - kept);
  memmove(pending->data, pending->data + pending->size - kept, kept + 1);
  pending->size = kept;
  if (size != NULL) {
    *size = tokenizer->text.size;
  }
  return irc_text_string(&tokenizer->text);
}

bool irc_tokenizer_ends_text(const irc_tokenizer *tokenizer, int32_t token) {
  return token >= 0 && token < tokenizer->vocabulary.count &&
         tokenizer->vocabulary.entries[token].ends_text;
}
