// What a build with IRC_VULKAN=OFF has in place of the rest of this folder.
#include "runtime/program/executor.h"
#include "runtime/vulkan/gpu.h"

static bool refuse(irc_diag *diag) {
  return irc_fail(diag, IRC_UNAVAILABLE, "this build of irc has no Vulkan support");
}

bool irc_gpus_list(irc_gpu_list *list, irc_diag *diag) {
  (void)list;
  return refuse(diag);
}

bool irc_gpu_choose(int index, irc_gpu *gpu, irc_diag *diag) {
  (void)index;
  (void)gpu;
  return refuse(diag);
}

irc_executor *irc_vulkan_executor_new(const irc_executable *executable,
                                      const irc_executor_options *options, irc_diag *diag) {
  (void)executable;
  (void)options;
  refuse(diag);
  return NULL;
}
