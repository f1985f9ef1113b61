// Splitting text into the words within which byte-level BPE merges.
#ifndef IRC_IR_TOKENIZER_SPLIT_H
#define IRC_IR_TOKENIZER_SPLIT_H

#include "runtime/base/file.h"

enum { IRC_MOST_SPLIT_PATTERNS = 5 };

// A file names its rule, and does not hold it.
typedef struct {
  const char *names; // each between spaces
  // Each cuts the pieces that the one before left, at both ends of every match.
  const char *patterns[IRC_MOST_SPLIT_PATTERNS];
  bool takes_whole_words; // one that is a token is not built up by merges
  bool marks_start;       // unless the file says
} irc_split_rule;

typedef struct irc_splitter irc_splitter;
typedef IRC_VECTOR(irc_bytes) irc_word_list;

irc_splitter *irc_splitter_new(const char *rule_name, irc_diag *diag);
void irc_splitter_free(irc_splitter *splitter);
const irc_split_rule *irc_splitter_rule(const irc_splitter *splitter);

// Appends words that together are all of the text, which must be valid UTF-8.
bool irc_split(const irc_splitter *splitter, irc_bytes text, irc_word_list *words, irc_diag *diag);

#endif
