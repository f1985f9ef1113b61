// Importing the language model in a GGUF file. docs/language-models.md describes the program.
#ifndef IRC_IR_GGUF_IMPORT_H
#define IRC_IR_GGUF_IMPORT_H

#include "ir/module.h"

typedef struct {
  int64_t context;  // the cache's length
  int64_t chunk;    // the tokens that `prefill` takes
  bool all_logits;  // `prefill` gives every token's, not only the last one's
  bool exact;       // the cache is f32, not f16
  bool keeps_order; // RoPE leaves a head's elements in place, so that its product can do it
} irc_gguf_options;

// Fills an empty module. The bytes must last as long as it does, as weights point into them.
bool irc_gguf_import(irc_module *module, irc_bytes bytes, const irc_gguf_options *options,
                     irc_diag *diag);

#endif
