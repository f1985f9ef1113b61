// The lifetime of a compiled program.
#include "runtime/program/executable.h"

#include "runtime/program/weights.h"

#include <string.h>

bool irc_is_seed(const char *name, const irc_type *type) {
  return strcmp(name, IRC_SEED_STATE) == 0 && irc_same_type(type, &(irc_type){IRC_U64});
}

irc_executable *irc_executable_new(irc_target target) {
  irc_executable *executable = IRC_NEW(irc_executable, 1);
  *executable =
      (irc_executable){.target = target, .model = "", .machine = "", .features = "", .batch = 1};
  IRC_PUSH(executable->entries, (irc_entry){"main"});
  return executable;
}

void irc_executable_free(irc_executable *executable) {
  if (executable == NULL) {
    return;
  }
  if (executable->at_end.call != NULL) {
    executable->at_end.call(executable, executable->at_end.data);
  }
  if (executable->context != NULL) {
    irc_weights_release(executable);
  }
  irc_executable_free(executable->ceiling_kernels);
  if (executable->interpreted.module != NULL) {
    executable->interpreted.free(executable->interpreted.module);
  }
  for (int i = 0; i < executable->entries.count; i++) {
    irc_entry *entry = &executable->entries.items[i];
    free(entry->inputs.items);
    free(entry->outputs.items);
    free(entry->checks.items);
    free(entry->launches.items);
    free(entry->steps.items);
    free(entry->elided.items);
  }
  free(executable->entries.items);
  free(executable->states.items);
  irc_sizes_free(&executable->sizes);
  free(executable->loaded_sizes.items);
  free(executable->kernels.items);
  free(executable->constants.items);
  free(executable->stages.items);
  irc_arena_free(&executable->arena);
  irc_store_free(&executable->store);
  free(executable);
}

const char *irc_target_name(irc_target target) {
  static const char *const names[] = {"cpu", "vulkan", "ref"};
  return names[target];
}

irc_dtype irc_precision_type(irc_precision precision) {
  static const irc_dtype types[] = {IRC_F32, IRC_F16, IRC_BF16, IRC_I8, IRC_I8};
  return types[precision];
}

const char *irc_precision_name(irc_precision precision) {
  irc_dtype dtype = irc_precision_type(precision);
  return dtype == IRC_I8 ? "int8" : irc_dtype_name(dtype);
}
