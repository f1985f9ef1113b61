// Whether a device can run a launch's code.
#ifndef IRC_TARGETS_VULKAN_CHECK_H
#define IRC_TARGETS_VULKAN_CHECK_H

#include "runtime/vulkan/gpu.h"
#include "targets/loop/loop.h"

// Fails with IRC_UNAVAILABLE, and names the feature or the limit.
bool irc_gpu_check_code(const irc_gpu *gpu, const irc_loops *code, irc_diag *diag);

#endif
