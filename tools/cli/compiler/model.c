// Handing a session's model to the compiler.
#include "tools/cli/compiler/compiler.h"

#include "runtime/program/ircx.h"

#include <string.h>

irc_compiler *irc_session_compiler(const irc_session *session) {
  irc_compiler *compiler = irc_compiler_new();
  *irc_compiler_options(compiler) = session->arguments.options;
  compiler->extra_passes = session->arguments.tool->extra_passes;
  compiler->extra_pass_count = session->arguments.tool->extra_pass_count;
  for (int i = 0; i < session->inputs.files.count; i++) {
    const irc_tensor_file *file = &session->inputs.files.items[i];
    const irc_type *type = &file->tensor.type;
    irc_diag never = {0}; // the file's reader has checked it
    irc_compiler_set_input(compiler, file->name, file->position, irc_dtype_name(type->dtype),
                           type->rank, type->dims, file->tensor.data, &never);
  }
  return compiler;
}

static irc_kept_text *place_for_text(const irc_session *session) {
  const irc_arguments *arguments = &session->arguments;
  return &arguments->kept[arguments->model_count == 2 &&
                          strcmp(session->path, arguments->models[0]) != 0];
}

// The model's text, if it has been read before; or NULL.
static const irc_kept_text *kept_text(const irc_session *session) {
  const irc_kept_text *kept = place_for_text(session);
  return kept->path != NULL && strcmp(kept->path, session->path) == 0 ? kept : NULL;
}

static bool refuse_compiled(const irc_session *session, irc_diag *diag) {
  return !irc_is_ircx(session->path) ||
         irc_fail(diag, IRC_BAD_INPUT, "'%s' is already compiled; this needs the .ir or .onnx file",
                  session->path);
}

irc_module *irc_session_read_model(irc_session *session, const irc_compiler *compiler,
                                   irc_diag *diag) {
  const irc_kept_text *kept = kept_text(session);
  irc_model model = {IRC_MODEL_FILE, session->path};
  if (kept != NULL) {
    model = (irc_model){IRC_MODEL_TEXT, kept->name, {kept->source, strlen(kept->source)}};
  }
  return refuse_compiled(session, diag) ? irc_compiler_read(compiler, model, diag) : NULL;
}

bool irc_session_compile(irc_session *session, const irc_compiler *compiler, irc_diag *diag) {
  const irc_kept_text *kept = kept_text(session);
  if (kept != NULL) {
    session->executable =
        irc_compile_text(compiler, kept->name, kept->source, strlen(kept->source), diag);
  } else if (refuse_compiled(session, diag)) {
    session->executable = irc_compile_file(compiler, session->path, diag);
  }
  const irc_executable *executable = session->executable;
  if (kept == NULL && executable != NULL && executable->source != NULL) {
    irc_arena *arena = session->arguments.options.arena;
    *place_for_text(session) =
        (irc_kept_text){session->path, irc_arena_string(arena, executable->model),
                        irc_arena_string(arena, executable->source)};
  }
  return executable != NULL;
}

bool irc_session_load(irc_session *session, irc_diag *diag) {
  if (irc_is_ircx(session->path)) {
    return irc_session_load_compiled(session, diag);
  }
  irc_compiler *compiler = irc_session_compiler(session);
  bool ok = irc_session_compile(session, compiler, diag);
  irc_compiler_free(compiler);
  return ok;
}
