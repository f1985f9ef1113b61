// Running a module once on any target, and the tolerance that its results are held to.
#include "targets/driver/hunt/hunt.h"

#include "runtime/program/run_sizes.h"
#include "targets/driver/ref.h"

#include <math.h>

static double default_rtol(irc_dtype precision) {
  return precision == IRC_BF16  ? 8e-2
         : precision == IRC_F16 ? 1e-2
         : precision == IRC_F32 ? 1e-4
                                : 1e-9;
}

static irc_dtype less_precise(irc_dtype a, irc_dtype b) {
  return irc_is_float(b) && default_rtol(b) > default_rtol(a) ? b : a;
}

irc_dtype irc_rounding_type(irc_precision asked, irc_dtype otherwise) {
  // Eight bits of an integer are about as good as those of a bf16.
  return asked == IRC_PRECISION_F32 ? otherwise : asked == IRC_PRECISION_F16 ? IRC_F16 : IRC_BF16;
}

irc_dtype irc_least_precision(const irc_module *module, irc_precision asked) {
  irc_dtype precision = irc_rounding_type(asked, IRC_F64);
  for (int i = 0; i < module->functions.count; i++) {
    const irc_function *function = module->functions.items[i];
    for (irc_value v = 0; v < function->instructions.count; v++) {
      const irc_instruction *instruction = irc_at(function, v);
      // Data that is only stored in a narrow type loses nothing.
      if (instruction->operand_count > 0 && !irc_op_is(instruction->op, IRC_TRAIT_VIEW)) {
        precision = less_precise(precision, instruction->type.dtype);
      }
    }
  }
  return precision;
}

static double root_mean_square(const irc_tensor *tensor) {
  double squares = 0;
  double count = 0;
  for (int64_t i = 0, total = irc_type_count(&tensor->type); i < total; i++) {
    double element = irc_scalar_load(tensor->type.dtype, tensor->data, i).f;
    // The huge numbers that stand for -inf in masks say nothing of the others' size.
    if (fabs(element) < 1e30) {
      squares += element * element;
      count++;
    }
  }
  return count > 0 ? sqrt(squares / count) : 0;
}

irc_tolerance irc_tolerance_for(irc_accuracy accuracy, const irc_tensor *want) {
  irc_tolerance tolerance = {0};
  if (irc_is_float(want->type.dtype)) {
    tolerance.rtol = default_rtol(less_precise(accuracy.precision, want->type.dtype));
    double atol = tolerance.rtol * fmax(root_mean_square(want), 0.01);
    double unit = pow(10, -floor(log10(atol))); // one digit is enough, and reads well
    tolerance.atol = ceil(atol * unit - 1e-6) / unit;
  }
  return (irc_tolerance){accuracy.given.atol < 0 ? tolerance.atol : accuracy.given.atol,
                         accuracy.given.rtol < 0 ? tolerance.rtol : accuracy.given.rtol};
}

static irc_executable *build(irc_module *module, const irc_compile_options *options,
                             irc_diag *diag) {
  if (options->target != IRC_TARGET_REF) {
    return irc_compile(module, options, diag);
  }
  bool ok = options->pipeline.passes == NULL || irc_apply_passes(module, options, NULL, diag);
  return ok ? irc_describe(module, IRC_TARGET_REF, diag) : NULL;
}

static irc_executor *open_executor(irc_module *module, irc_executable *executable,
                                   const irc_executor_options *options, irc_diag *diag) {
  switch (executable->target) {
  case IRC_TARGET_CPU:
    return irc_cpu_executor_new(executable, options, diag);
  case IRC_TARGET_VULKAN:
    return irc_vulkan_executor_new(executable, options, diag);
  case IRC_TARGET_REF:
    break;
  }
  return irc_ref_executor_new(module, executable, diag);
}

bool irc_trial_open(irc_trial *trial, irc_module *module, const irc_trial_options *options,
                    irc_diag *diag) {
  *trial = (irc_trial){build(module, &options->compile, diag)};
  if (trial->executable != NULL) {
    trial->executor = open_executor(module, trial->executable, &options->executor, diag);
  }
  return trial->executor != NULL;
}

bool irc_trial_step(irc_trial *trial, int entry, const irc_tensor *inputs, irc_outputs *outputs,
                    irc_diag *diag) {
  irc_executor *executor = trial->executor;
  irc_executor_choose(executor, entry);
  for (int i = 0; i < executor->entry->inputs.count; i++) {
    irc_executor_give_shape(executor, i, &inputs[i].type);
  }
  bool ok = irc_executor_settle_shapes(executor, diag);
  for (int i = 0; ok && i < executor->entry->inputs.count; i++) {
    ok = executor->methods->write_input(executor, i, inputs[i].data, diag);
  }
  return ok && executor->methods->run(executor, &(irc_run){IRC_RUN_PLAIN}, diag) &&
         irc_outputs_read(outputs, executor, diag) && irc_outputs_check(outputs, executor, diag);
}

void irc_trial_close(irc_trial *trial) {
  if (trial->executor != NULL) {
    trial->executor->methods->destroy(trial->executor);
  }
  irc_executable_free(trial->executable);
}

bool irc_trial_run(irc_module *module, const irc_trial_options *options, const irc_tensor *inputs,
                   irc_outputs *outputs, irc_diag *diag) {
  irc_trial trial;
  bool ok = irc_trial_open(&trial, module, options, diag) &&
            irc_trial_step(&trial, 0, inputs, outputs, diag);
  irc_trial_close(&trial);
  return ok;
}
