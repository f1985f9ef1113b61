// How long a tiled matrix product will take, which decides the default tile.
#ifndef IRC_TARGETS_VULKAN_SCHEDULE_ESTIMATE_H
#define IRC_TARGETS_VULKAN_SCHEDULE_ESTIMATE_H

#include "targets/vulkan/schedule/matmul.h"

// In clock cycles. `passes` is the pieces that a thread fetches in one step.
double irc_estimate_matmul(const irc_gpu_job *job, const irc_gpu_matmul *m,
                           const irc_gpu_choice *choice, const irc_matmul_layout *layout,
                           int passes);

#endif
