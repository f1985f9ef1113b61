// A workgroup that takes some queries of one head through the keys, a block at a time.
#ifndef IRC_TARGETS_VULKAN_SCHEDULE_ATTENTION_BLOCKS_H
#define IRC_TARGETS_VULKAN_SCHEDULE_ATTENTION_BLOCKS_H

#include "targets/vulkan/schedule/attention/parts.h"
#include "targets/vulkan/schedule/mma.h"

enum { IRC_MOST_SCORES = 8 }; // vectors for one thread in a block

// Panels that are not needed together share their places. At the end the results take that of all.
typedef struct {
  irc_panel query, key, value, scores, weights, factors, results;
  int starts[5]; // of the keys, the values, the scores, the weights and the factors
  int words;
} irc_attention_layout;

typedef struct {
  irc_shader shader;
  irc_loops *b;
  const irc_kernel *kernel;
  const irc_attention *a;
  irc_attention_layout layout;
  irc_mma mma;
  irc_staging query, key, value;
  irc_attention_sink sink;
  bool online; // there may be more than one block
  irc_reg first_query, split;
  irc_reg start; // as irc_attention_start gives
  irc_keys keys; // the workgroup's

  // In the softmax and at the end, a cluster of threads shares each query.
  int cluster;
  irc_reg row, member;
  irc_point at_query;
  irc_keys seen;
  irc_reg live;        // whether that query exists
  irc_reg peak, total; // variables: the largest score so far, and this thread's sum of weights
} irc_attender;

// `staging` is the keys' or the values'.
irc_registers irc_attender_fetch(const irc_attender *t, const irc_staging *staging,
                                 irc_reg first_key);
// Stores a block of keys or values, and fetches the next.
void irc_attender_advance(const irc_attender *t, const irc_staging *staging,
                          const irc_registers *prefetched, irc_reg first_key);
// Opens the loop over the blocks, and returns a block's first key.
irc_reg irc_attender_for_blocks(const irc_attender *t);

// The most blocks that one workgroup takes.
int64_t irc_attention_most_blocks(const irc_attention_sizes *sizes, int splits, int block);

void irc_attention_emit(irc_gpu_job *job, const irc_gpu_choice *choice);
irc_attention_layout irc_attention_lay_out(const irc_gpu_job *job, const irc_gpu_choice *choice);

// For a choice that is `in_registers`. Returns the weighted sums, and sets `peak` and `total`.
irc_sums irc_attend_in_registers(irc_attender *t);

#endif
