// Greedy and seeded sampling.
#include "runtime/language/sampling.h"

#include "runtime/base/memory.h"
#include "runtime/base/random.h"

#include <math.h>

// A token whose logit is this far below the best has a share under 1e-13, and is not worth sorting.
#define NEGLIGIBLE 30.0

typedef struct {
  double logit; // less the best
  int32_t token;
} choice;

static int likeliest_first(const void *a, const void *b) {
  const choice *x = a;
  const choice *y = b;
  return x->logit != y->logit ? (x->logit < y->logit) - (x->logit > y->logit) : x->token - y->token;
}

// The fewest choices whose weights at this temperature pass a fraction of them all.
static int32_t count_to_reach(const choice *choices, int32_t count, double temperature,
                              double fraction) {
  double left = 0;
  for (int32_t i = 0; i < count; i++) {
    left += exp(choices[i].logit / temperature) * fraction;
  }
  int32_t taken = 0;
  do {
    left -= exp(choices[taken++].logit / temperature);
  } while (left > 0 && taken < count);
  return taken;
}

static int32_t draw(irc_sampling *sampling, const float *logits, int32_t count, double best) {
  choice *choices = IRC_NEW(choice, count);
  int32_t kept = 0;
  for (int32_t token = 0; token < count; token++) {
    choices[kept] = (choice){logits[token] - best, token};
    kept += choices[kept].logit > -NEGLIGIBLE * fmax(sampling->temperature, 1);
  }
  if (sampling->top_k > 0 || sampling->top_p < 1) {
    qsort(choices, (size_t)kept, sizeof *choices, likeliest_first);
    kept = sampling->top_k > 0 ? (int32_t)irc_min(kept, sampling->top_k) : kept;
    kept = sampling->top_p < 1 ? count_to_reach(choices, kept, 1, sampling->top_p) : kept;
  }
  double fraction = (double)(irc_random_next(&sampling->random) >> 11) * 0x1p-53;
  int32_t token = choices[count_to_reach(choices, kept, sampling->temperature, fraction) - 1].token;
  free(choices);
  return token;
}

int32_t irc_sample_token(irc_sampling *sampling, const float *logits, int32_t count) {
  int32_t best = 0;
  float highest = -INFINITY;
  for (int32_t token = 0; token < count; token++) {
    if (isnan(logits[token])) {
      return -1;
    }
    if (logits[token] > highest) {
      highest = logits[token];
      best = token;
    }
  }
  if (isinf(highest)) {
    return -1;
  }
  return sampling->temperature == 0 ? best : draw(sampling, logits, count, highest);
}
