// The public compiler's options and known inputs, and what they ask of a compilation.
#include "targets/driver/api.h"

#include "runtime/program/context.h"
#include "targets/cpu/machine.h"

#include <inttypes.h>
#include <string.h>

irc_compiler *irc_compiler_new(void) {
  irc_compiler *compiler = IRC_NEW(irc_compiler, 1);
  compiler->options = irc_options_default(&compiler->arena);
  return compiler;
}

void irc_compiler_free(irc_compiler *compiler) {
  if (compiler != NULL) {
    irc_context_free(compiler->context);
    free(compiler->inputs.items);
    free(compiler->weights.items);
    irc_arena_free(&compiler->arena);
    free(compiler);
  }
}

irc_options *irc_compiler_options(irc_compiler *compiler) {
  return &compiler->options;
}

bool irc_compiler_set(irc_compiler *compiler, const char *option, const char *value,
                      irc_diag *diag) {
  irc_diag_clear(diag);
  // Only the compiler knows the processors.
  return (strcmp(option, "cpu") != 0 ||
          irc_cpu_machine_describe(value, &(irc_cpu_machine){0}, diag)) &&
         irc_options_set(&compiler->options, option, value, diag);
}

bool irc_compiler_set_dim(irc_compiler *compiler, const char *name, int64_t value, irc_diag *diag) {
  irc_diag_clear(diag);
  if (value < 0) {
    return irc_fail(diag, IRC_BAD_INPUT, "the dimension '%s' cannot be %" PRId64, name, value);
  }
  irc_setting dim = {irc_arena_string(&compiler->arena, name), .value = value};
  irc_settings_put(&compiler->options.dims, dim, &compiler->arena);
  return true;
}

void irc_compiler_set_context(irc_compiler *compiler, irc_context *context) {
  irc_context *previous = compiler->context;
  compiler->context = context != NULL ? irc_context_retain(context) : NULL;
  irc_context_free(previous);
}

static void forget_input(irc_compiler *compiler, const char *name, int position) {
  int kept = 0;
  for (int i = 0; i < compiler->inputs.count; i++) {
    irc_given_input input = compiler->inputs.items[i];
    bool same = name != NULL ? input.name != NULL && strcmp(input.name, name) == 0
                             : input.name == NULL && input.position == position;
    if (!same) {
      compiler->inputs.items[kept++] = input;
    }
  }
  compiler->inputs.count = kept;
}

static bool read_type(const char *element_type, int rank, const int64_t *shape, irc_type *type,
                      irc_diag *diag) {
  int dtype = 0;
  while (dtype < IRC_DTYPE_COUNT && strcmp(irc_dtype_name(dtype), element_type) != 0) {
    dtype++;
  }
  if (dtype == IRC_DTYPE_COUNT) {
    return irc_fail(diag, IRC_BAD_INPUT, "unknown element type '%s'", element_type);
  }
  if (rank < 0 || rank > IRC_MAX_RANK) {
    return irc_fail(diag, IRC_BAD_INPUT, "expected 0 to %d axes, found %d", IRC_MAX_RANK, rank);
  }
  *type = (irc_type){dtype, rank};
  for (int axis = 0; axis < rank; axis++) {
    type->dims[axis] = shape[axis];
  }
  return irc_type_check(type, diag);
}

static bool read_tensor(const char *element_type, int rank, const int64_t *shape, const void *data,
                        irc_tensor *tensor, irc_diag *diag) {
  tensor->data = data != NULL ? data : "";
  return read_type(element_type, rank, shape, &tensor->type, diag) &&
         (data != NULL || irc_type_count(&tensor->type) == 0 ||
          irc_fail(diag, IRC_BAD_INPUT, "a tensor of %s needs data",
                   irc_type_name(&tensor->type).text));
}

bool irc_compiler_set_weight(irc_compiler *compiler, const char *name, const char *element_type,
                             int rank, const int64_t *shape, const void *data, irc_diag *diag) {
  irc_diag_clear(diag);
  irc_given_input weight = {irc_arena_string(&compiler->arena, name), -1};
  if (!read_tensor(element_type, rank, shape, data, &weight.tensor, diag)) {
    return false;
  }
  IRC_PUSH(compiler->weights, weight);
  return true;
}

bool irc_compiler_set_input(irc_compiler *compiler, const char *name, int position,
                            const char *element_type, int rank, const int64_t *shape,
                            const void *data, irc_diag *diag) {
  irc_diag_clear(diag);
  if (name == NULL && position < 0) {
    return irc_fail(diag, IRC_BAD_INPUT, "an input needs a name or a position");
  }
  irc_tensor tensor = {0};
  if (element_type != NULL && !read_tensor(element_type, rank, shape, data, &tensor, diag)) {
    return false;
  }
  forget_input(compiler, name, position);
  if (element_type != NULL) {
    const char *kept = name != NULL ? irc_arena_string(&compiler->arena, name) : NULL;
    IRC_PUSH(compiler->inputs, (irc_given_input){kept, name != NULL ? -1 : position, tensor});
  }
  return true;
}

irc_compile_options irc_compile_options_of(const irc_compiler *compiler) {
  const irc_options *options = &compiler->options;
  const irc_context *context = compiler->context;
  return (irc_compile_options){
      .target = options->target,
      .threads =
          options->threads == 0 && context != NULL ? context->threads : (int)options->threads,
      .device = options->device < 0 && context != NULL ? context->device : (int)options->device,
      .cpu = options->cpu,
      .schedule = (irc_schedule_style)options->schedule,
      .precision = (irc_precision)irc_max(options->precision, IRC_PRECISION_F32),
      .no_fuse = options->no_fuse,
      .no_winograd = options->no_winograd,
      .no_cooperative_matrices = options->no_cooperative_matrices,
      .tune = options->tune,
      .no_cache = options->no_cache,
      .pipeline = {.passes = options->passes,
                   .disabled = options->disabled_passes,
                   .print_after = options->print_after,
                   .progress = {options->progress.step, options->listing, options->progress.context,
                                options->progress.stop},
                   .extra = compiler->extra_passes,
                   .extra_count = compiler->extra_pass_count},
      .listing = compiler->listing,
      .progress = options->progress,
  };
}

// Code needs the whole pipeline, so it follows a list that stops short of planning memory.
static bool complete_pipeline(irc_pipeline *pipeline, irc_arena *arena, irc_diag *diag) {
  irc_pass_list steps = {0};
  irc_pipeline listed = *pipeline;
  listed.disabled = NULL;
  bool ok = irc_pipeline_steps(&listed, &steps, diag);
  bool complete = false;
  for (int i = 0; i < steps.count; i++) {
    complete |= steps.items[i]->run == irc_pass_plan_memory;
  }
  free(steps.items);
  if (ok && !complete) {
    pipeline->passes = irc_arena_format(arena, "%s,default", pipeline->passes);
  }
  return ok;
}

bool irc_compiler_settle(const irc_compiler *compiler, irc_compile_options *settled,
                         irc_arena *arena, irc_diag *diag) {
  *settled = irc_compile_options_of(compiler);
  if (settled->target != IRC_TARGET_REF) {
    return complete_pipeline(&settled->pipeline, arena, diag);
  }
  if (settled->precision != IRC_PRECISION_F32 && settled->pipeline.passes == NULL) {
    settled->pipeline.passes = "inline,expand,lower_precision";
  }
  return true;
}
