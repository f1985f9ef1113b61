// Naming and ranking what Vulkan devices offer. This file is in builds without Vulkan too.
#include "runtime/vulkan/gpu.h"

#include <string.h>

const char *irc_gpu_feature_name(irc_gpu_feature feature) {
  static const char *const names[IRC_GPU_FEATURE_COUNT] = {
      [IRC_GPU_INT8] = "shaderInt8",
      [IRC_GPU_INT16] = "shaderInt16",
      [IRC_GPU_INT64] = "shaderInt64",
      [IRC_GPU_FLOAT16] = "shaderFloat16",
      [IRC_GPU_FLOAT64] = "shaderFloat64",
      [IRC_GPU_STORAGE8] = "storageBuffer8BitAccess",
      [IRC_GPU_STORAGE16] = "storageBuffer16BitAccess",
      [IRC_GPU_SUBGROUPS] = "computeFullSubgroups",
      [IRC_GPU_PRESERVE32] = "shaderSignedZeroInfNanPreserveFloat32",
      [IRC_GPU_PRESERVE16] = "shaderSignedZeroInfNanPreserveFloat16",
      [IRC_GPU_PRESERVE64] = "shaderSignedZeroInfNanPreserveFloat64",
      [IRC_GPU_ROUND16] = "shaderRoundingModeRTEFloat16",
      [IRC_GPU_ROUND_APART] = "roundingModeIndependence",
      [IRC_GPU_ROUND_WIDE] = "shaderRoundingModeRTEFloat32And64",
      [IRC_GPU_FUSED_FMA] = "a fused fma",
      [IRC_GPU_LONG_LOOPS] = "loops of any length",
      [IRC_GPU_DOT] = "VK_KHR_shader_integer_dot_product",
      [IRC_GPU_MATRIX_KHR] = "VK_KHR_cooperative_matrix",
      [IRC_GPU_MATRIX_NV] = "VK_NV_cooperative_matrix",
  };
  return names[feature];
}

bool irc_matrix_shapes_have(const irc_matrix_shapes *shapes, irc_matrix_shape shape) {
  for (int i = 0; i < shapes->count; i++) {
    if (memcmp(&shapes->items[i], &shape, sizeof shape) == 0) {
      return true;
    }
  }
  return false;
}

static int rank(const irc_gpu *gpu) {
  if (gpu->software) {
    return 0;
  }
  return strcmp(gpu->kind, "discrete GPU") == 0 ? 2 : 1;
}

static bool better(const irc_gpu *a, const irc_gpu *b) {
  return rank(a) != rank(b) ? rank(a) > rank(b) : a->memory > b->memory;
}

int irc_gpus_best(const irc_gpu_list *list) {
  int best = -1;
  for (int i = 0; i < list->count; i++) {
    const irc_gpu *gpu = &list->items[i];
    if (gpu->unusable == NULL && (best < 0 || better(gpu, &list->items[best]))) {
      best = i;
    }
  }
  return best;
}
