// From loop IR, through GLSL and shaderc, to validated SPIR-V.
#ifndef IRC_TARGETS_VULKAN_GLSL_SPIRV_H
#define IRC_TARGETS_VULKAN_GLSL_SPIRV_H

#include "runtime/vulkan/gpu.h"
#include "targets/loop/loop.h"
#include "targets/plan/options.h"

// Does what irc_backend.generate describes. `listing` may be NULL.
bool irc_spirv_generate(const irc_gpu *gpu, irc_loops *const *code, const irc_listing *listing,
                        irc_executable *executable, irc_diag *diag);

#endif
