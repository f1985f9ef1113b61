// Generating tokens with a compiled language model. The rules at the top of irc/runtime.h hold here
// too. irc_instance_measure gives such a model's report on both phases.
#ifndef IRC_LANGUAGE_H
#define IRC_LANGUAGE_H

#include "irc/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct irc_generator irc_generator; // a sequence of tokens, and a way to pick the next

// Whether it has the entries and the cache that a GGUF file compiles to.
bool irc_executable_is_language_model(const irc_executable *executable);

// The instance must outlive the generator, and holds its cache: nothing else may run or measure it
// meanwhile. The options are "temperature", "top-k", "top-p" and "seed", and may be NULL.
irc_generator *irc_generator_new(irc_instance *instance, const irc_options *options,
                                 irc_diag *diag);
void irc_generator_free(irc_generator *generator);

size_t irc_generator_vocabulary(const irc_generator *generator);
size_t irc_generator_context(const irc_generator *generator); // the most tokens that it can hold
size_t irc_generator_length(const irc_generator *generator);  // the tokens that it holds

// Appends tokens. If one is out of range, or they do not fit, it appends none. `all_logits` is NULL
// or has room for count × vocabulary. They take a run each, unless it was compiled with "logits" as
// "all".
bool irc_generator_feed(irc_generator *generator, const int32_t *tokens, size_t count,
                        float *all_logits, irc_diag *diag);

// The last token's, until the next call that changes the sequence. NULL if none has been fed since
// the start or a rewind.
const float *irc_generator_logits(const irc_generator *generator);

// Picks a token by those logits, and does not feed it. -1 on failure.
int32_t irc_generator_sample(irc_generator *generator, irc_diag *diag);

// Forgets all but the first `length` tokens.
void irc_generator_rewind(irc_generator *generator, size_t length);

#ifdef __cplusplus
}
#endif

#endif
