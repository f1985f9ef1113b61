// What an executable assumes of a device, as its `features` string: the names of irc_gpu_features,
// and a shape such as "16x16x16 matrices" if it has any, with commas between.
#ifndef IRC_RUNTIME_VULKAN_REQUIREMENTS_H
#define IRC_RUNTIME_VULKAN_REQUIREMENTS_H

#include "runtime/program/executable.h"
#include "runtime/vulkan/gpu.h"

// `features` has a bit for each irc_gpu_feature.
const char *irc_requirements_write(const irc_gpu *gpu, unsigned features, irc_arena *arena);

// Adds the executable's features to *features. Fails with IRC_UNAVAILABLE if the device does not
// meet a requirement, or if this irc does not know it.
bool irc_requirements_check(const irc_executable *executable, const irc_gpu *gpu,
                            unsigned *features, irc_diag *diag);

#endif
