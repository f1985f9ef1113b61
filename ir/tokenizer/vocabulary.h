// The tokenizer that a GGUF file describes: byte-level BPE, or SentencePiece.
#ifndef IRC_IR_TOKENIZER_VOCABULARY_H
#define IRC_IR_TOKENIZER_VOCABULARY_H

#include "ir/gguf/file.h"
#include "ir/tokenizer/split.h"
#include "runtime/base/text.h"

enum { IRC_NO_TOKEN = -1, IRC_MOST_PROMPT_BYTES = 1 << 24 };

// The file holds these numbers.
typedef enum {
  IRC_TOKEN_NORMAL = 1,
  IRC_TOKEN_UNKNOWN,
  IRC_TOKEN_CONTROL,
  IRC_TOKEN_USER_DEFINED,
  IRC_TOKEN_UNUSED,
  IRC_TOKEN_BYTE,
} irc_token_class;

typedef struct {
  irc_bytes spelling;
  float score;
  irc_token_class kind;
  bool ends_text;
  bool eats_space; // the white space after it in a text is dropped
} irc_vocabulary_entry;

// It points into the file's bytes.
typedef struct {
  int32_t count;
  irc_vocabulary_entry *entries;
  irc_table ids;                // by spelling
  IRC_VECTOR(int32_t) specials; // found in a text before all else, longest first
  int32_t first, last;          // put round a text, unless they are IRC_NO_TOKEN
  bool adds_space;              // before each run of ordinary text

  irc_splitter *splitter; // NULL for SentencePiece
  irc_table merge_ranks;  // by "left right"
} irc_vocabulary;

typedef IRC_VECTOR(int32_t) irc_token_list;

// Free it even if this fails.
bool irc_vocabulary_read(irc_vocabulary *vocabulary, irc_gguf *gguf, irc_diag *diag);
void irc_vocabulary_free(irc_vocabulary *vocabulary);

// Appends a text's tokens, without `first` and `last`.
bool irc_vocabulary_encode(const irc_vocabulary *vocabulary, irc_bytes text, irc_token_list *tokens,
                           irc_diag *diag);

// Appends the bytes that a token stands for, which need not be whole characters.
void irc_vocabulary_decode(const irc_vocabulary *vocabulary, int32_t token, irc_text *text);

#endif
