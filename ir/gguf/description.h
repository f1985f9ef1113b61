// What a GGUF file's metadata says of its language model.
#ifndef IRC_IR_GGUF_DESCRIPTION_H
#define IRC_IR_GGUF_DESCRIPTION_H

#include "ir/gguf/file.h"

// How an architecture differs from the others. Biases, fused projections and tied embeddings
// follow from the tensors that a file has.
typedef struct {
  const char *name;
  bool turns_neighbours;  // RoPE pairs adjacent elements, not one half with the other
  bool norms_heads;       // of queries and keys
  bool norms_results;     // of attention and of the MLP, before they are added
  bool scales_embeddings; // by the root of the width
  bool uses_gelu;         // in place of SiLU
  int window_period;      // all layers but the last of each so many have a sliding window
} irc_architecture;

// Pair i of a head is turned by position * frequencies[i], and stretched by `magnitude`.
typedef struct {
  const float *frequencies;
  double magnitude;
} irc_rotation;

typedef struct {
  const irc_architecture *architecture;
  int64_t layers, width, hidden, vocabulary;
  int64_t heads, kv_heads, head_size;
  int64_t turned; // the first so many elements of a head
  int64_t context;
  double epsilon, attention_scale;
  double logit_cap; // 0 for none
  int64_t window;
  const bool *has_window;    // for each layer
  irc_rotation rotations[2]; // without a window, and with one
} irc_description;

// `context` is the cache's length, on which some models' rotations depend. The arrays go in
// `arena`.
bool irc_gguf_describe(irc_gguf *gguf, int64_t context, irc_description *description,
                       irc_arena *arena, irc_diag *diag);

#endif
