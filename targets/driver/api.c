// The public interface to the compiler: reading and compiling a model in one call, for any target.
#include "targets/driver/api.h"

#include "ir/verify.h"
#include "runtime/base/clock.h"
#include "runtime/base/file_kind.h"
#include "runtime/base/float_environment.h"
#include "runtime/program/weights.h"
#include "targets/driver/cache.h"
#include "targets/driver/language.h"
#include "targets/driver/ref.h"
#include "targets/driver/trial.h"

#include <malloc.h>
#include <string.h>

static irc_module *read_model(irc_model model, const irc_read_options *options, irc_diag *diag) {
  if (model.form == IRC_MODEL_FILE) {
    return irc_read_model(model.path, options, diag);
  }
  if (model.form == IRC_MODEL_TEXT) {
    return irc_parse(model.path, model.bytes.data, model.bytes.size, options, diag);
  }
  irc_module *module = irc_module_new(model.path);
  if (!irc_onnx_import(module, model.bytes.data, model.bytes.size, options, diag) ||
      !irc_verify(module, diag)) {
    irc_diag_locate(diag, module->path, 0, 0);
    irc_module_free(module);
    return NULL;
  }
  return module;
}

static bool binds_batch(const irc_options *options, const irc_module *module) {
  for (int i = 0; i < module->dims.count; i++) {
    const irc_dim *dim = &module->dims.items[i];
    bool has_own_flag = false;
    for (int j = 0; j < options->dims.count; j++) {
      has_own_flag |= strcmp(options->dims.items[j].name, dim->name) == 0;
    }
    if (irc_is_batch_name(dim->name) || (dim->value == options->batch && !has_own_flag)) {
      return true;
    }
  }
  return false;
}

irc_module *irc_compiler_read(const irc_compiler *compiler, irc_model model, irc_diag *diag) {
  const irc_options *options = &compiler->options;
  if (model.form == IRC_MODEL_FILE && irc_is_gguf(model.path)) {
    return irc_read_language_model(model.path, options, diag);
  }
  irc_dim *dims = IRC_NEW(irc_dim, options->dims.count);
  for (int i = 0; i < options->dims.count; i++) {
    dims[i] = (irc_dim){options->dims.items[i].name, options->dims.items[i].value,
                        options->dims.items[i].high, options->dims.items[i].is_swept};
  }
  irc_read_options read = {.dims = dims,
                           .dim_count = options->dims.count,
                           .batch = options->batch,
                           .entry = options->entry,
                           .outputs = options->outputs,
                           .keeps_past = options->keep_past,
                           .inputs = compiler->inputs.items,
                           .input_count = compiler->inputs.count,
                           .weights = compiler->weights.items,
                           .weight_count = compiler->weights.count,
                           .progress = options->progress,
                           .run = irc_run_trial,
                           .context = options};
  irc_module *module = read_model(model, &read, diag);
  free(dims);
  if (module != NULL && options->batch != 0 && !binds_batch(options, module)) {
    irc_progress_note(&options->progress, IRC_BATCH_BINDS_NOTHING);
  }
  return module;
}

static void list_times(const irc_options *options, const irc_stage_time *stages, int count) {
  if (!options->time_passes || options->listing == NULL) {
    return;
  }
  double total = 0;
  irc_text text = {0};
  for (int i = 0; i < count; i++) {
    irc_text_format(&text, "%10.3f ms  %s\n", stages[i].ms, stages[i].name);
    total += stages[i].ms;
  }
  irc_text_format(&text, "%10.3f ms  total\n", total);
  options->listing(options->progress.context, text.data);
  irc_text_free(&text);
}

// Catches a misspelling in a list that nothing else is going to read.
static bool names_passes(irc_pipeline pipeline, const char *list, irc_diag *diag) {
  irc_pass_list steps = {0};
  pipeline.passes = list;
  bool ok = irc_pipeline_steps(&pipeline, &steps, diag);
  free(steps.items);
  return ok;
}

static bool run_passes(const irc_compiler *compiler, const irc_compile_options *settled,
                       irc_module *module, irc_diag *diag) {
  if (settled->pipeline.passes == NULL) {
    return names_passes(settled->pipeline, settled->pipeline.disabled, diag);
  }
  irc_pass_times times = {0};
  bool ok = irc_apply_passes(module, settled, &times, diag);
  if (ok) {
    list_times(&compiler->options, times.items, times.count);
  }
  free(times.items);
  return ok;
}

static irc_compiler with_precision_for(const irc_compiler *compiler, const irc_module *module) {
  irc_compiler copy = *compiler;
  copy.options.precision = irc_precision_for(&compiler->options, module);
  return copy;
}

bool irc_compiler_run_passes(const irc_compiler *compiler, irc_module *module, irc_diag *diag) {
  irc_compiler precise = with_precision_for(compiler, module);
  irc_compile_options options = irc_compile_options_of(&precise);
  return run_passes(compiler, &options, module, diag);
}

// The interpreter runs the program as it was written, but has to be given the inputs that the other
// targets make up, which are inferred from a copy in primitives.
static bool infer_fills(const irc_compiler *compiler, irc_model model, irc_executable *executable,
                        irc_diag *diag) {
  if (executable->entries.count == 1 && irc_main_entry(executable)->inputs.count == 0) {
    return true;
  }
  if (executable->source != NULL) { // a pipe gives its text only once
    model = (irc_model){
        IRC_MODEL_TEXT, executable->model, {executable->source, strlen(executable->source)}};
  }
  irc_compiler quiet = *compiler;
  quiet.options.progress.note = NULL;
  irc_compile_options options = {.target = IRC_TARGET_REF, .pipeline.passes = "inline,expand"};
  irc_module *copy = irc_compiler_read(&quiet, model, diag);
  bool is_source = copy != NULL && !copy->lowered;
  bool ok = copy != NULL && (!is_source || irc_apply_passes(copy, &options, NULL, diag));
  for (int e = 0; ok && is_source && e < executable->entries.count; e++) {
    const irc_entry *entry = &executable->entries.items[e];
    irc_fill *fills = IRC_ARENA_NEW(&executable->arena, irc_fill, entry->inputs.count);
    irc_infer_fills(copy, irc_entry_function(copy, e), fills);
    for (int i = 0; i < entry->inputs.count; i++) {
      entry->inputs.items[i].fill = fills[i];
    }
  }
  irc_module_free(copy);
  return ok;
}

// This and the next take the module. They may return an executable although they have failed.
static irc_executable *build_for_interpreter(const irc_compiler *compiler, irc_model model,
                                             const irc_compile_options *settled, irc_module *module,
                                             irc_diag *diag) {
  irc_executable *executable = run_passes(compiler, settled, module, diag)
                                   ? irc_describe(module, IRC_TARGET_REF, diag)
                                   : NULL;
  if (executable == NULL) {
    irc_module_free(module);
    return NULL;
  }
  executable->precision = settled->precision;
  irc_ref_attach(module, executable);
  infer_fills(compiler, model, executable, diag);
  return executable;
}

static irc_executable *build_code(const irc_options *options, const irc_compile_options *settled,
                                  irc_module *module, irc_diag *diag) {
  bool cached = options->caches_programs && !options->time_passes;
  bool with_ceilings = options->compile_ceilings == NULL;
  irc_executable *executable = cached ? irc_compile_cached(module, settled, with_ceilings, diag)
                                      : irc_compile(module, settled, diag);
  irc_module_free(module);
  if (executable == NULL) {
    return NULL;
  }
  list_times(options, executable->stages.items, executable->stages.count);
  if (with_ceilings && executable->ceiling_kernels == NULL) {
    executable->ceiling_kernels = irc_compile_ceilings(settled, executable, diag);
  }
  return executable;
}

irc_executable *irc_compile_ceilings_for(const irc_options *options, const irc_executable *model,
                                         irc_diag *diag) {
  irc_compile_options settled = irc_compile_options_of(&(irc_compiler){*options});
  return irc_compile_ceilings(&settled, model, diag);
}

static irc_executable *compile(const irc_compiler *compiler, irc_model model, irc_diag *diag) {
  irc_diag_clear(diag);
  fenv_t callers = irc_float_environment_enter();
  int64_t start_ns = irc_now_ns();
  const irc_options *options = &compiler->options;
  irc_arena arena = {0};
  irc_compile_options settled;
  irc_module *module = irc_compiler_read(compiler, model, diag);
  irc_compiler precise = with_precision_for(compiler, module);
  irc_executable *executable = NULL;
  if (module == NULL || !irc_compiler_settle(&precise, &settled, &arena, diag)) {
    irc_module_free(module);
  } else {
    executable = settled.target == IRC_TARGET_REF
                     ? build_for_interpreter(compiler, model, &settled, module, diag)
                     : build_code(options, &settled, module, diag);
  }
  irc_arena_free(&arena);
  if (executable == NULL || irc_failed(diag)) {
    irc_executable_free(executable);
    executable = NULL;
  } else {
    executable->batch = options->batch != 0 ? options->batch : executable->batch;
    if (compiler->context != NULL && settled.target != IRC_TARGET_REF) {
      irc_weights_share(compiler->context, executable);
    }
    malloc_trim(0); // the graph and LLVM leave the heap with more than the program needs
    executable->compile_ms = (double)(irc_now_ns() - start_ns) / 1e6;
  }
  fesetenv(&callers);
  return executable;
}

irc_executable *irc_compile_file(const irc_compiler *compiler, const char *path, irc_diag *diag) {
  return compile(compiler, (irc_model){IRC_MODEL_FILE, path}, diag);
}

irc_executable *irc_compile_text(const irc_compiler *compiler, const char *path, const char *text,
                                 size_t size, irc_diag *diag) {
  return compile(compiler, (irc_model){IRC_MODEL_TEXT, path, {text, size}}, diag);
}

irc_executable *irc_compile_onnx(const irc_compiler *compiler, const char *path, const void *bytes,
                                 size_t size, irc_diag *diag) {
  return compile(compiler, (irc_model){IRC_MODEL_ONNX, path, {bytes, size}}, diag);
}

const char *irc_compiler_describe_onnx(irc_compiler *compiler, const char *path, const void *bytes,
                                       size_t size, irc_diag *diag) {
  irc_diag_clear(diag);
  irc_store store = {0};
  irc_text text = {0};
  bytes = bytes != NULL ? bytes : irc_store_map(&store, path, &size, diag);
  const char *description = NULL;
  if (bytes != NULL && irc_onnx_describe(bytes, size, &text, diag)) {
    description = irc_arena_string(&compiler->arena, text.data);
  } else {
    irc_diag_locate(diag, path, 0, 0);
  }
  irc_text_free(&text);
  irc_store_free(&store);
  return description;
}
