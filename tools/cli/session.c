// Making a model ready to run.
#include "tools/cli/session.h"

#include "runtime/base/clock.h"
#include "runtime/base/file_kind.h"
#include "runtime/program/run_sizes.h"
#include "tools/cli/language.h"
#include "tools/cli/tool.h"

#include <inttypes.h>
#include <string.h>

bool irc_session_begin(irc_session *session, const char *path, const irc_arguments *arguments,
                       irc_diag *diag) {
  *session = (irc_session){.arguments = *arguments, .path = path};
  for (int i = 0; i < arguments->inputs.count; i++) {
    const irc_setting *input = &arguments->inputs.items[i];
    if (!irc_inputs_add_file(&session->inputs, input->name, input->path, diag)) {
      return false;
    }
  }
  return arguments->data == NULL || irc_inputs_add_folder(&session->inputs, arguments->data, diag);
}

// The CPU works in the session's own inputs and outputs. The interpreter has a copy of them.
static bool check_memory(const irc_session *session, irc_diag *diag) {
  const irc_executable *executable = session->executable;
  const irc_entry *entry = session->entry;
  double working = (double)executable->arena_size;
  for (int i = 0; i < executable->states.count; i++) {
    working += (double)irc_type_bytes(&executable->states.items[i].type);
  }
  double ports = 0;
  for (int i = 0; i < entry->inputs.count; i++) {
    ports += (double)irc_type_bytes(&entry->inputs.items[i].type);
  }
  for (int i = 0; i < entry->outputs.count; i++) {
    ports += (double)irc_type_bytes(&entry->outputs.items[i].type);
  }
  bool on_host = executable->target != IRC_TARGET_VULKAN;
  ports *= executable->target == IRC_TARGET_REF ? 2 : 1;
  return irc_memory_check(on_host ? ports + working : ports,
                          "the inputs, outputs and working memory", diag);
}

// Input files that were overlooked would give plausible results for other data.
static void note_made_up_inputs(irc_session *session) {
  for (int i = 0; session->arguments.data != NULL && i < session->inputs.count; i++) {
    const irc_input *input = &session->inputs.items[i];
    if (input->given) {
      continue;
    }
    irc_arena *arena = &session->inputs.arena;
    const char *missing = irc_data_is_archive(session->arguments.data)
                              ? irc_arena_format(arena, "array '%s'", input->name)
                              : irc_arena_format(arena, "input_%d.npy or .pb", i);
    irc_progress_note(&session->arguments.options.progress,
                      irc_arena_format(arena, "'%s' has no %s, so '%s' is made up (%s)",
                                       session->arguments.data, missing, input->name,
                                       input->origin));
  }
}

// Whoever gave these believes that a GPU is running the model.
static void note_unused_gpu_flags(const irc_session *session) {
  const irc_arguments *arguments = &session->arguments;
  if (session->executable->target != IRC_TARGET_VULKAN && arguments->target_count < 2 &&
      (arguments->options.device >= 0 || arguments->options.tune)) {
    irc_progress_note(&session->arguments.options.progress,
                      arguments->options.tune ? "--tune has no effect without --target vulkan"
                                              : "--device has no effect without --target vulkan");
  }
}

bool irc_session_load_compiled(irc_session *session, irc_diag *diag) {
  const irc_arguments *arguments = &session->arguments;
  const char *flag = irc_arguments_compiler_flag(arguments);
  if (flag != NULL) {
    return irc_fail(diag, IRC_BAD_INPUT, "%s cannot apply to '%s', which is already compiled", flag,
                    session->path);
  }
  if (strcmp(session->path, "-") == 0) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "a compiled model is mapped, so it has to be a named file");
  }
  if (irc_is_gguf(session->path)) {
    irc_fail(diag, IRC_BAD_INPUT,
             "this is a GGUF file; compile it first, with 'irc --emit ircx MODEL -o FILE'");
    irc_diag_locate(diag, session->path, 0, 0);
    return false;
  }
  session->executable = irc_executable_load(session->path, diag);
  if (session->executable == NULL) {
    return false;
  }
  irc_target target = session->executable->target;
  if (arguments->target_count > 0 && arguments->options.target != target) {
    return irc_fail(diag, IRC_BAD_INPUT, "'%s' was compiled for the %s target, not for %s",
                    session->path, irc_target_name(target),
                    irc_target_name(arguments->options.target));
  }
  session->arguments.options.target = target;
  if (arguments->options.batch != 0 && arguments->options.batch != session->executable->batch &&
      irc_batch_dimension(session->executable) == 0) {
    irc_progress_note(&arguments->options.progress, IRC_BATCH_BINDS_NOTHING);
    session->executable->batch = arguments->options.batch;
  }
  return true;
}

static bool bind_buffers(irc_session *session, irc_diag *diag) {
  bool ok = irc_outputs_allocate(&session->outputs, session->entry, diag);
  for (int i = 0; ok && i < session->inputs.count; i++) {
    const irc_input *input = &session->inputs.items[i];
    const irc_type *type = &input->tensor.type;
    ok = irc_instance_bind_shaped_input(session->instance, i, input->tensor.data,
                                        irc_type_bytes(type), type->rank, type->dims, diag) &&
         irc_instance_set_origin(session->instance, i, input->origin, diag);
  }
  return ok && irc_session_bind_outputs(session, diag);
}

bool irc_session_bind_outputs(irc_session *session, irc_diag *diag) {
  bool ok = true;
  for (int i = 0; ok && i < session->outputs.count; i++) {
    const irc_tensor *output = &session->outputs.items[i];
    ok = irc_instance_bind_output(session->instance, i, (void *)output->data,
                                  irc_type_bytes(&output->type), diag);
  }
  return ok;
}

static bool is_input_extent(const irc_entry *entry, int64_t dim) {
  bool found = false;
  for (int i = 0; i < entry->inputs.count; i++) {
    irc_type type = irc_port_declared_type(&entry->inputs.items[i]);
    for (int d = 0; d < type.rank; d++) {
      found = found || type.dims[d] == dim;
    }
  }
  return found;
}

// Those of --at, and --batch where the batch varies.
static irc_settings chosen_dimensions(const irc_session *session) {
  const irc_options *options = &session->arguments.options;
  const irc_size_node *batch =
      irc_size_node_of(&session->executable->sizes, irc_batch_dimension(session->executable));
  irc_settings at = session->arguments.at;
  if (batch != NULL && options->batch != 0) {
    irc_settings_put(&at, (irc_setting){batch->name, .value = options->batch}, options->arena);
  }
  return at;
}

static bool set_dimensions(irc_session *session, irc_settings at, irc_diag *diag) {
  irc_inputs *inputs = &session->inputs;
  inputs->sizes = &session->executable->sizes;
  free(inputs->values);
  inputs->values = irc_sizes_new_values(inputs->sizes);
  for (int i = 0; i < at.count && !irc_failed(diag); i++) {
    int64_t dim = irc_sizes_find(inputs->sizes, at.items[i].name);
    if (dim != 0 && is_input_extent(session->entry, dim)) {
      irc_sizes_set(inputs->sizes, inputs->values, dim, at.items[i].value, diag);
    } else if (dim != 0 || !at.items[i].is_swept) {
      irc_fail(diag, IRC_BAD_INPUT, "the inputs have no dimension '%s' that varies",
               at.items[i].name);
    }
  }
  return !irc_failed(diag);
}

static bool check_dimensions(const irc_inputs *inputs, irc_settings at, irc_diag *diag) {
  for (int i = 0; i < at.count; i++) {
    int64_t dim = irc_sizes_find(inputs->sizes, at.items[i].name);
    if (dim != 0 && irc_size_in(inputs->values, dim) != at.items[i].value) {
      return irc_fail(diag, IRC_BAD_INPUT,
                      "the dimension '%s' is %" PRId64 " in the input files, not %" PRId64,
                      at.items[i].name, irc_size_in(inputs->values, dim), at.items[i].value);
    }
  }
  return true;
}

bool irc_session_bind(irc_session *session, irc_diag *diag) {
  const irc_options *options = &session->arguments.options;
  irc_settings at = chosen_dimensions(session);
  return set_dimensions(session, at, diag) &&
         (session->is_language_model ||
          irc_inputs_bind(&session->inputs, session->entry, (uint64_t)options->seed,
                          &options->progress, diag)) &&
         check_dimensions(&session->inputs, at, diag) && bind_buffers(session, diag);
}

bool irc_session_take_shapes(irc_session *session, irc_diag *diag) {
  bool ok = true;
  for (int i = 0; ok && !session->is_language_model && i < session->outputs.count; i++) {
    ok = irc_instance_output_shape(session->instance, i, session->outputs.items[i].type.dims, diag);
  }
  return ok;
}

bool irc_session_open(irc_session *session, const char *path, const irc_arguments *arguments,
                      irc_diag *diag) {
  if (!irc_session_begin(session, path, arguments, diag)) {
    return false;
  }
  irc_language_prepare(session);
  if (!arguments->tool->load(session, diag) || !irc_language_recognise(session, diag)) {
    return false;
  }
  session->entry = irc_executable_find_entry(session->executable, arguments->options.entry, diag);
  if (session->entry == NULL || !check_memory(session, diag)) {
    return false;
  }
  irc_options *options = &session->arguments.options;
  if (arguments->target_count > 1) {
    options->sync_each &= options->target == IRC_TARGET_VULKAN;
  }
  session->instance = irc_instance_new_with(session->executable, options, diag);
  session->ready_ns = irc_now_ns();
  if (session->instance == NULL || !irc_session_bind(session, diag)) {
    return false;
  }
  note_made_up_inputs(session);
  note_unused_gpu_flags(session);
  return true;
}

bool irc_session_save(irc_session *session, irc_diag *diag) {
  irc_diag shapes = {0}; // `diag` may hold a failed check
  if (!irc_session_take_shapes(session, &shapes)) {
    *diag = shapes;
    return false;
  }
  const char *folder = session->arguments.output_dir;
  return folder == NULL || irc_outputs_save(&session->outputs, session->entry, folder, diag);
}

static bool execute(irc_session *session, irc_diag *diag) {
  int64_t runs = session->arguments.runs;
  // Runs may be as short as a clock read, and someone may be timing them from outside.
  int64_t runs_per_step = runs / 100 + 1;
  for (int64_t done = 0; done < runs;) {
    irc_progress_step(&session->arguments.options.progress, "running", (double)done / (double)runs);
    for (int64_t end = done + irc_min(runs - done, runs_per_step); done < end; done++) {
      if (!irc_instance_execute(session->instance, diag)) {
        return false;
      }
    }
  }
  return true;
}

bool irc_session_run(irc_session *session, irc_diag *failed_check, irc_diag *diag) {
  if (!irc_instance_write_inputs(session->instance, diag) || !execute(session, diag)) {
    return false;
  }
  if (!irc_instance_read_outputs(session->instance, failed_check) &&
      failed_check->status != IRC_CHECK_FAILED) {
    *diag = *failed_check;
    return false;
  }
  return irc_session_save(session, diag);
}

void irc_session_close(irc_session *session) {
  irc_instance_free(session->instance);
  irc_executable_free(session->executable);
  irc_outputs_free(&session->outputs);
  irc_inputs_free(&session->inputs);
  *session = (irc_session){0};
}
