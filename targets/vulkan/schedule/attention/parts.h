// What the attention schedules share: parts of a row's softmax, over some of its keys, and merging.
#ifndef IRC_TARGETS_VULKAN_SCHEDULE_ATTENTION_PARTS_H
#define IRC_TARGETS_VULKAN_SCHEDULE_ATTENTION_PARTS_H

#include "targets/loop/attention.h"
#include "targets/vulkan/schedule/shader.h"

// Four columns of a part. Its weights are exp(score - peak), and the peak is at least -FLT_MAX.
typedef struct {
  irc_reg peak, total, sums;
} irc_softmax_part;

// In memory, a part is its sums in whole vectors, then one that starts with the peak and the total.
static inline int64_t irc_softmax_part_size(const irc_attention_sizes *sizes) {
  return irc_round_up(sizes->width, 4) + 4;
}

// The thread that has column 0 stores the peak and the total too. `valid` may be IRC_NO_REG.
void irc_softmax_store(irc_loops *b, const irc_attention_sizes *sizes, irc_reg memory,
                       irc_reg index, irc_reg column, irc_softmax_part part, irc_reg valid);

// irc_shader_combine for each lane of a vector.
irc_reg irc_softmax_add_across(irc_shader *shader, irc_reg sums, int cluster, int stride);

// The neighbouring threads that merge so many parts together, which is a power of two.
int irc_softmax_merge_cluster(const irc_gpu *gpu, int parts);

// Merges `parts` parts, from number `first` on. The whole workgroup must come here together.
irc_softmax_part irc_softmax_merge(irc_shader *shader, const irc_attention_sizes *sizes,
                                   irc_reg memory, irc_reg first, int parts, irc_reg column);

// Where a schedule's rows go: to the result, or in `splits` parts to a buffer.
typedef struct {
  irc_attention_sizes sizes;
  int splits;
  int partials;
} irc_attention_sink;

irc_attention_sink irc_attention_sink_new(irc_gpu_job *job, int splits);

// Takes a part from a row's point. `column` is a multiple of four, and below the width.
void irc_attention_sink_put(const irc_attention_sink *sink, irc_point row, irc_reg split,
                            irc_reg column, irc_softmax_part part, irc_reg valid);

// Adds the launch that merges the parts, if there are any.
void irc_attention_sink_end(const irc_attention_sink *sink, irc_gpu_job *job);

// The cycles that such a launch adds.
double irc_attention_merge_cycles(const irc_gpu_job *job, int splits);

// The schedule for a few rows. It serves any attention, on any device.
void irc_offer_attention_rows(const irc_gpu_job *job, irc_gpu_choices *choices);

#endif
