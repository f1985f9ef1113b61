// Choosing the executor for a target.
#include "runtime/program/executor.h"

irc_executor *irc_executor_new(const irc_executable *executable,
                               const irc_executor_options *options, irc_diag *diag) {
  if (executable->target == IRC_TARGET_REF) {
    return executable->interpreted.open(executable, diag);
  }
  return executable->target == IRC_TARGET_VULKAN
             ? irc_vulkan_executor_new(executable, options, diag)
             : irc_cpu_executor_new(executable, options, diag);
}
