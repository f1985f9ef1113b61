// The lifetime of a compiled program.
#include "runtime/program/executable.h"

#include "runtime/program/weights.h"

irc_executable *irc_executable_new(irc_target target) {
  irc_executable *executable = IRC_NEW(irc_executable, 1);
  *executable =
      (irc_executable){.target = target, .model = "", .machine = "", .features = "", .batch = 1};
  return executable;
}

void irc_executable_free(irc_executable *executable) {
  if (executable == NULL) {
    return;
  }
  if (executable->context != NULL) {
    irc_weights_release(executable);
  }
  irc_executable_free(executable->ceiling_kernels);
  if (executable->interpreted.module != NULL) {
    executable->interpreted.free(executable->interpreted.module);
  }
  free(executable->inputs.items);
  free(executable->outputs.items);
  free(executable->checks.items);
  free(executable->kernels.items);
  free(executable->constants.items);
  free(executable->launches.items);
  free(executable->elided.items);
  free(executable->stages.items);
  irc_arena_free(&executable->arena);
  irc_store_free(&executable->store);
  free(executable);
}

const char *irc_target_name(irc_target target) {
  static const char *const names[] = {"cpu", "vulkan", "ref"};
  return names[target];
}
