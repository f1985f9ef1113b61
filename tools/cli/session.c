// Making a model ready to run.
#include "tools/cli/session.h"

#include "runtime/base/clock.h"
#include "runtime/cpu/perf_map.h"
#include "tools/cli/tool.h"

#include <string.h>

bool irc_session_begin(irc_session *session, const char *path, const irc_options *options,
                       irc_diag *diag) {
  *session = (irc_session){
      .options = *options, .path = path, .progress = irc_console_progress(options->console)};
  for (int i = 0; i < options->inputs.count; i++) {
    const irc_setting *input = &options->inputs.items[i];
    if (!irc_inputs_add_file(&session->inputs, input->name, input->path, diag)) {
      return false;
    }
  }
  return options->data == NULL || irc_inputs_add_folder(&session->inputs, options->data, diag);
}

static irc_executor *new_executor(const irc_executable *executable, const irc_options *options,
                                  irc_diag *diag) {
  irc_executor_options settings = {
      .threads = (int)options->threads,
      .device = (int)options->device,
      .sync_each = options->sync_each,
      .poison = options->poison,
  };
  return irc_executor_new(executable, &settings, diag);
}

// The session has a copy of each input and output, and so has an executor that runs on the host.
static bool check_memory(const irc_executable *executable, irc_diag *diag) {
  double ports = 0;
  for (int i = 0; i < executable->inputs.count; i++) {
    ports += (double)irc_type_bytes(&executable->inputs.items[i].type);
  }
  for (int i = 0; i < executable->outputs.count; i++) {
    ports += (double)irc_type_bytes(&executable->outputs.items[i].type);
  }
  bool on_host = executable->target != IRC_TARGET_VULKAN;
  return irc_memory_check(on_host ? 2 * ports + (double)executable->arena_size : ports,
                          "the inputs, outputs and working memory", diag);
}

// Input files that were overlooked would give plausible results for other data.
static void note_made_up_inputs(irc_session *session) {
  for (int i = 0; session->options.data != NULL && i < session->inputs.count; i++) {
    const irc_input *input = &session->inputs.items[i];
    if (!input->given) {
      irc_progress_note(&session->progress,
                        irc_arena_format(&session->inputs.arena,
                                         "'%s' has no input_%d.npy or .pb, so '%s' is made up (%s)",
                                         session->options.data, i, input->name, input->origin));
    }
  }
}

// Whoever gave these believes that a GPU is running the model.
static void note_unused_gpu_flags(const irc_session *session) {
  const irc_options *options = &session->options;
  if (session->executable->target != IRC_TARGET_VULKAN && options->target_count < 2 &&
      (options->device >= 0 || options->tune)) {
    irc_progress_note(&session->progress, options->tune
                                              ? "--tune has no effect without --target vulkan"
                                              : "--device has no effect without --target vulkan");
  }
}

bool irc_session_load_compiled(irc_session *session, irc_diag *diag) {
  const irc_options *options = &session->options;
  const char *flag = irc_options_compiler_flag(options);
  if (flag != NULL) {
    return irc_fail(diag, IRC_BAD_INPUT, "%s cannot apply to '%s', which is already compiled", flag,
                    session->path);
  }
  if (strcmp(session->path, "-") == 0) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "a compiled model is mapped, so it has to be a named file");
  }
  session->executable = irc_executable_load(session->path, diag);
  if (session->executable == NULL) {
    return false;
  }
  irc_target target = session->executable->target;
  if (options->target_count > 0 && options->target != target) {
    return irc_fail(diag, IRC_BAD_INPUT, "'%s' was compiled for the %s target, not for %s",
                    session->path, irc_target_name(target), irc_target_name(options->target));
  }
  session->options.target = target;
  return true;
}

bool irc_session_open(irc_session *session, const char *path, const irc_options *options,
                      irc_diag *diag) {
  if (!irc_session_begin(session, path, options, diag) || !options->tool->load(session, diag) ||
      !check_memory(session->executable, diag)) {
    return false;
  }
  if (options->batch != 0) {
    session->executable->batch = options->batch;
  }
  if (session->executor == NULL) {
    session->executor = new_executor(session->executable, options, diag);
  }
  session->ready_ns = irc_now_ns();
  if (session->executor == NULL ||
      !irc_inputs_bind(&session->inputs, session->executable, (uint64_t)options->seed,
                       &session->progress, diag)) {
    return false;
  }
  if (options->perf_map && !irc_perf_map_add(session->executor, diag)) {
    return false;
  }
  note_made_up_inputs(session);
  note_unused_gpu_flags(session);
  return irc_inputs_write(&session->inputs, session->executor, diag);
}

bool irc_session_run(irc_session *session, irc_diag *diag) {
  return session->executor->methods->run(session->executor, &(irc_run){.kind = IRC_RUN_PLAIN},
                                         diag);
}

bool irc_session_collect(irc_session *session, irc_diag *diag) {
  const char *folder = session->options.output_dir;
  return irc_outputs_read(&session->outputs, session->executor, diag) &&
         (folder == NULL ||
          irc_outputs_save(&session->outputs, session->executable, folder, diag)) &&
         irc_outputs_check(&session->outputs, session->executable, diag);
}

void irc_session_close(irc_session *session) {
  if (session->executor != NULL) {
    session->executor->methods->destroy(session->executor);
  }
  irc_executable_free(session->executable);
  if (session->model != NULL) {
    session->free_model(session->model);
  }
  irc_outputs_free(&session->outputs);
  irc_inputs_free(&session->inputs);
  *session = (irc_session){0};
}
