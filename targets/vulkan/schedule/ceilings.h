// The kernels that measure a GPU's limits.
#ifndef IRC_TARGETS_VULKAN_SCHEDULE_CEILINGS_H
#define IRC_TARGETS_VULKAN_SCHEDULE_CEILINGS_H

#include "runtime/vulkan/gpu.h"
#include "targets/plan/ceilings.h"

// Does what irc_backend.ceiling describes.
irc_loops *irc_gpu_ceiling(const irc_gpu *gpu, irc_ceiling_kernel kernel);

#endif
