// Loop IR as a GLSL compute shader.
#ifndef IRC_TARGETS_VULKAN_GLSL_GLSL_H
#define IRC_TARGETS_VULKAN_GLSL_GLSL_H

#include "runtime/vulkan/gpu.h"
#include "targets/loop/loop.h"

// What a kernel's shader asks of a device.
typedef struct {
  unsigned features;                      // a bit for each irc_gpu_feature
  irc_dtype cause[IRC_GPU_FEATURE_COUNT]; // a type that needs the feature, where one does
  int shared_memory;                      // bytes
} irc_glsl_needs;

// The float controls are among the features only where the device has them.
irc_glsl_needs irc_glsl_find_needs(const irc_loops *b, const irc_gpu *gpu);

// Matrices are written with the KHR extension if `khr`, and otherwise with the NV one.
void irc_glsl_emit(const irc_loops *b, const irc_gpu *gpu, bool khr, irc_text *text);

#endif
