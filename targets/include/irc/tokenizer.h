// The tokenizer in a GGUF file. Link libirc. The rules at the top of irc/runtime.h hold here too.
#ifndef IRC_TOKENIZER_H
#define IRC_TOKENIZER_H

#include "irc/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct irc_tokenizer irc_tokenizer;

// The file need have no weights.
irc_tokenizer *irc_tokenizer_load(const char *path, irc_diag *diag);
void irc_tokenizer_free(irc_tokenizer *tokenizer);

// The tokens of a UTF-8 text, which last until the next call. A special token's spelling gives that
// token. `with_markers` adds those that the model expects round a whole prompt.
const int32_t *irc_tokenizer_encode(irc_tokenizer *tokenizer, const char *text, size_t size,
                                    bool with_markers, size_t *count, irc_diag *diag);

// Takes the next token of a text, and gives the characters that it completes, as UTF-8 that ends in
// a NUL and lasts until the next call. Control tokens give nothing, and malformed bytes U+FFFD. The
// token -1 ends the text. `size` may be NULL.
const char *irc_tokenizer_decode(irc_tokenizer *tokenizer, int32_t token, size_t *size,
                                 irc_diag *diag);

// Whether a model that gives this token has finished.
bool irc_tokenizer_ends_text(const irc_tokenizer *tokenizer, int32_t token);

#ifdef __cplusplus
}
#endif

#endif
