// Running the start of a model while it is imported, to find a bound for an extent.
#include "targets/driver/trial.h"

#include "runtime/program/inputs.h"
#include "runtime/run/options.h"
#include "targets/driver/cache.h"

static bool bind_inputs(irc_instance *instance, const irc_executable *executable,
                        const irc_read_options *read, uint64_t seed, irc_inputs *inputs,
                        irc_diag *diag) {
  for (int i = 0; i < read->input_count; i++) {
    const irc_given_input *given = &read->inputs[i];
    IRC_PUSH(inputs->files, (irc_tensor_file){given->name, given->position, "an input",
                                              given->tensor, .unpacked = true});
  }
  inputs->sizes = &executable->sizes;
  inputs->values = irc_sizes_new_values(inputs->sizes);
  bool ok = irc_inputs_bind(inputs, irc_main_entry(executable), seed, &read->progress, diag);
  for (int i = 0; ok && i < inputs->count; i++) {
    const irc_tensor *tensor = &inputs->items[i].tensor;
    ok = irc_instance_bind_shaped_input(instance, i, tensor->data, irc_type_bytes(&tensor->type),
                                        tensor->type.rank, tensor->type.dims, diag);
  }
  return ok;
}

int64_t irc_run_trial(irc_module *module, const irc_read_options *options, irc_diag *diag) {
  irc_arena arena = {0};
  irc_options own = irc_options_default(&arena);
  const irc_options *asked = options->context != NULL ? options->context : &own;
  own.threads = asked->threads;
  own.seed = asked->seed;
  irc_compile_options compiling = {
      .target = IRC_TARGET_CPU, .threads = (int)own.threads, .device = -1};
  irc_executable *executable = asked->caches_programs
                                   ? irc_compile_cached(module, &compiling, false, diag)
                                   : irc_compile(module, &compiling, diag);
  irc_instance *instance =
      executable != NULL ? irc_instance_new_with(executable, &own, diag) : NULL;
  irc_inputs inputs = {0};
  int64_t extent = 0;
  if (instance != NULL &&
      bind_inputs(instance, executable, options, (uint64_t)own.seed, &inputs, diag) &&
      irc_instance_bind_output(instance, 0, &extent, sizeof extent, diag)) {
    irc_instance_run(instance, diag);
  }
  irc_instance_free(instance);
  irc_inputs_free(&inputs);
  irc_executable_free(executable);
  irc_arena_free(&arena);
  return extent;
}
