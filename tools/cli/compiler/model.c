// Reading a session's model, and compiling it for its target.
#include "targets/driver/compile.h"
#include "targets/driver/ref.h"
#include "tools/cli/compiler/compiler.h"

#include "ir/read.h"
#include "runtime/program/ircx.h"
#include "targets/driver/cache.h"

#include <string.h>

static irc_module *read_or_reparse(const irc_options *options, const char *path,
                                   const irc_read_options *read, irc_diag *diag) {
  irc_kept_text *kept =
      &options->kept[options->model_count == 2 && strcmp(path, options->models[0]) != 0];
  if (kept->path != NULL && strcmp(kept->path, path) == 0) {
    return irc_parse(kept->name, kept->source, strlen(kept->source), read, diag);
  }
  irc_module *module = irc_read_model(path, read, diag);
  if (module != NULL && module->source != NULL) {
    *kept = (irc_kept_text){irc_arena_string(options->arena, path),
                            irc_arena_string(options->arena, module->path),
                            irc_arena_string(options->arena, module->source)};
  }
  return module;
}

irc_module *irc_session_read_model(irc_session *session, irc_diag *diag) {
  const irc_options *options = &session->options;
  if (irc_is_ircx(session->path)) {
    irc_fail(diag, IRC_BAD_INPUT, "'%s' is already compiled; this needs the .ir or .onnx file",
             session->path);
    return NULL;
  }
  irc_arena *arena = &session->inputs.arena;
  irc_dim *dims = IRC_ARENA_NEW(arena, irc_dim, options->dims.count);
  for (int i = 0; i < options->dims.count; i++) {
    dims[i] = (irc_dim){options->dims.items[i].name, options->dims.items[i].value};
  }
  const irc_tensor_files *files = &session->inputs.files;
  irc_given_input *given = IRC_ARENA_NEW(arena, irc_given_input, files->count);
  for (int i = 0; i < files->count; i++) {
    const irc_tensor_file *file = &files->items[i];
    given[i] = (irc_given_input){file->name, file->position, file->tensor};
  }
  irc_read_options read = {.dims = dims,
                           .dim_count = options->dims.count,
                           .batch = options->batch,
                           .inputs = given,
                           .input_count = files->count,
                           .progress = session->progress};
  if (session->has_read_model) {
    read.progress.note = NULL; // the first reading gave the notes
  }
  session->has_read_model = true;
  return read_or_reparse(options, session->path, &read, diag);
}

static void print_listing(void *console, const char *listing) {
  irc_console_log(console, listing);
}

irc_compile_options irc_session_compile_options(const irc_session *session) {
  const irc_options *options = &session->options;
  return (irc_compile_options){
      .target = options->target,
      .threads = (int)options->threads,
      .device = (int)options->device,
      .cpu = options->cpu,
      .schedule = (irc_schedule_style)options->schedule,
      .half_precision = options->precision == 1,
      .no_fuse = options->no_fuse,
      .no_winograd = options->no_winograd,
      .tune = options->tune,
      .pipeline = {.passes = options->passes,
                   .disabled = options->disabled_passes,
                   .print_after = options->print_after,
                   .progress = {session->progress.step, print_listing, options->console},
                   .extra = options->tool->extra_passes,
                   .extra_count = options->tool->extra_pass_count},
      .progress = session->progress,
  };
}

static void print_times(const irc_options *options, const irc_stage_time *stages, int count) {
  if (!options->time_passes) {
    return;
  }
  double total = 0;
  irc_text text = {0};
  for (int i = 0; i < count; i++) {
    irc_text_format(&text, "%10.3f ms  %s\n", stages[i].ms, stages[i].name);
    total += stages[i].ms;
  }
  irc_text_format(&text, "%10.3f ms  total\n", total);
  irc_console_log(options->console, text.data);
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

bool irc_session_lower(irc_session *session, irc_module *module, irc_diag *diag) {
  irc_compile_options options = irc_session_compile_options(session);
  if (options.pipeline.passes == NULL) {
    return names_passes(options.pipeline, options.pipeline.disabled, diag);
  }
  irc_pass_times times = {0};
  bool ok = irc_apply_passes(module, &options, &times, diag);
  if (ok) {
    print_times(&session->options, times.items, times.count);
  }
  free(times.items);
  return ok;
}

// Code needs the whole pipeline, so it follows a list that stops short of planning memory.
bool irc_complete_pipeline(irc_pipeline *pipeline, irc_arena *arena, irc_diag *diag) {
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

bool irc_session_compile(irc_session *session, irc_listing listing, irc_diag *diag) {
  irc_compile_options options = irc_session_compile_options(session);
  options.listing = listing;
  if (!irc_complete_pipeline(&options.pipeline, session->options.arena, diag)) {
    return false;
  }
  irc_module *module = irc_session_read_model(session, diag);
  if (module != NULL) {
    session->executable = session->options.time_passes ? irc_compile(module, &options, diag)
                                                       : irc_compile_cached(module, &options, diag);
  }
  irc_module_free(module);
  if (session->executable == NULL) {
    return false;
  }
  print_times(&session->options, session->executable->stages.items,
              session->executable->stages.count);
  return true;
}

bool irc_session_compile_ceilings(irc_session *session, irc_diag *diag) {
  irc_compile_options options = irc_session_compile_options(session);
  options.target = session->executable->target;
  session->executable->ceiling_kernels = irc_compile_ceilings(&options, diag);
  return session->executable->ceiling_kernels != NULL;
}

// The interpreter runs the program as it was written, but has to be given the inputs that the other
// targets make up, which are inferred from a copy in primitives.
static bool infer_fills(irc_session *session, irc_diag *diag) {
  irc_executable *executable = session->executable;
  if (executable->inputs.count == 0) {
    return true;
  }
  irc_compile_options options = {.target = IRC_TARGET_REF, .pipeline.passes = "inline,expand"};
  irc_module *copy = irc_session_read_model(session, diag);
  bool is_source = copy != NULL && !copy->lowered;
  bool ok = copy != NULL && (!is_source || irc_apply_passes(copy, &options, NULL, diag));
  if (ok && is_source) {
    irc_fill *fills = IRC_ARENA_NEW(&executable->arena, irc_fill, executable->inputs.count);
    irc_infer_fills(copy, fills);
    for (int i = 0; i < executable->inputs.count; i++) {
      executable->inputs.items[i].fill = fills[i];
    }
  }
  irc_module_free(copy);
  return ok;
}

static void free_module(void *module) {
  irc_module_free(module);
}

static bool load_for_interpreter(irc_session *session, irc_diag *diag) {
  if (session->options.precision == 1 && session->options.passes == NULL) {
    session->options.passes = "inline,expand,lower_precision";
  }
  irc_module *module = irc_session_read_model(session, diag);
  session->model = module;
  session->free_model = free_module;
  if (module == NULL || !irc_session_lower(session, module, diag)) {
    return false;
  }
  session->executable = irc_describe(module, IRC_TARGET_REF, diag);
  if (session->executable == NULL || !infer_fills(session, diag)) {
    return false;
  }
  session->executor = irc_ref_executor_new(module, session->executable);
  return true;
}

bool irc_session_load(irc_session *session, irc_diag *diag) {
  if (irc_is_ircx(session->path)) {
    return irc_session_load_compiled(session, diag);
  }
  return session->options.target == IRC_TARGET_REF
             ? load_for_interpreter(session, diag)
             : irc_session_compile(session, (irc_listing){0}, diag);
}
