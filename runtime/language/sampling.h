// Picking the next token from its logits.
#ifndef IRC_RUNTIME_LANGUAGE_SAMPLING_H
#define IRC_RUNTIME_LANGUAGE_SAMPLING_H

#include <stdint.h>

// The likeliest `top_k` are kept, then the fewest of those whose share reaches `top_p`. One is
// drawn from these at the temperature.
typedef struct {
  double temperature; // 0: the likeliest
  int64_t top_k;      // 0: all
  double top_p;
  uint64_t random; // the generator's state
} irc_sampling;

// -1 if a logit is NaN or positive infinity, or none is finite.
int32_t irc_sample_token(irc_sampling *sampling, const float *logits, int32_t count);

#endif
