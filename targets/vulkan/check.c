// Whether a device can run a launch's code. A driver need not notice that it cannot.
#include "targets/vulkan/check.h"

#include "targets/vulkan/glsl/glsl.h"
#include "targets/vulkan/schedule/iterations.h"

bool irc_gpu_check_code(const irc_gpu *gpu, const irc_loops *code, irc_diag *diag) {
  irc_glsl_needs needs = irc_glsl_find_needs(code, gpu);
  unsigned missing = needs.features & ~gpu->features;
  if (missing == 1U << IRC_GPU_LONG_LOOPS) {
    return irc_fail(diag, IRC_UNAVAILABLE,
                    "this instruction may loop %.0f times in one thread, but %s stops after %d",
                    irc_count_iterations(code), gpu->name, IRC_GPU_CAPPED_ITERATIONS);
  }
  if (missing != 0) {
    irc_gpu_feature feature = __builtin_ctz(missing);
    return irc_fail(diag, IRC_UNAVAILABLE, "this instruction works on %s, but %s lacks %s",
                    irc_dtype_name(needs.cause[feature]), gpu->name, irc_gpu_feature_name(feature));
  }
  if (needs.shared_memory > gpu->shared_memory || code->workgroup[0] > gpu->max_threads) {
    return irc_fail(diag, IRC_UNAVAILABLE,
                    "this instruction needs %d threads and %d bytes of shared memory, but a "
                    "workgroup of %s has at most %d and %d",
                    code->workgroup[0], needs.shared_memory, gpu->name, gpu->max_threads,
                    gpu->shared_memory);
  }
  return true;
}
