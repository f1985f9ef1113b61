// --verify: comparing the target's outputs with the expected ones, or with the interpreter's.
#include "tools/cli/compiler/compiler.h"

#include "ir/interpreter.h"
#include "runtime/printable.h"

static const irc_tolerance default_tolerance = {.atol = 1e-4, .rtol = 1e-4};

static bool interpret(irc_session *session, irc_tensor *wanted, irc_diag *diag) {
  irc_tensor *inputs = IRC_ARENA_NEW(&session->inputs.arena, irc_tensor, session->inputs.count);
  for (int i = 0; i < session->inputs.count; i++) {
    inputs[i] = session->inputs.items[i].tensor;
  }
  irc_module *module = irc_session_read_model(session, diag);
  bool ok =
      module != NULL && irc_interpret(module, inputs, wanted, &session->outputs.store, NULL, diag);
  // An output may be one of the module's constants.
  for (int i = 0; ok && i < session->executable->visible_output_count; i++) {
    wanted[i].data =
        irc_arena_copy(&session->inputs.arena, wanted[i].data, irc_type_bytes(&wanted[i].type));
  }
  irc_module_free(module);
  return ok;
}

static bool find_wanted(irc_session *session, irc_tensor *wanted, irc_diag *diag) {
  int count = session->executable->visible_output_count;
  irc_tensor_files files = {0};
  bool ok = session->options.data == NULL ||
            irc_tensor_files_read(session->options.data, "output", &session->inputs.arena,
                                  &session->inputs.store, &files, diag);
  if (ok && files.count == 0) {
    ok = interpret(session, wanted, diag);
  } else if (ok && (files.count != count || files.items[count - 1].position != count - 1)) {
    ok = irc_fail(diag, IRC_BAD_INPUT, "'%s' should hold output_0 to output_%d, and no others",
                  session->options.data, count - 1);
  }
  for (int i = 0; ok && i < files.count; i++) {
    wanted[i] = files.items[i].tensor;
  }
  free(files.items);
  return ok;
}

static bool verify(irc_session *session, irc_diag *diag) {
  const irc_options *options = &session->options;
  int count = session->executable->visible_output_count;
  irc_tensor *wanted = IRC_ARENA_NEW(&session->inputs.arena, irc_tensor, count);
  if (!irc_session_run(session, diag) || !irc_session_collect(session, diag) ||
      !find_wanted(session, wanted, diag)) {
    return false;
  }
  irc_tolerance tolerance = {options->atol < 0 ? default_tolerance.atol : options->atol,
                             options->rtol < 0 ? default_tolerance.rtol : options->rtol};
  for (int i = 0; i < count; i++) {
    const char *name = session->executable->outputs.items[i].name;
    const irc_tensor *got = &session->outputs.items[i];
    if (!irc_same_shape(&got->type, &wanted[i].type)) {
      return irc_fail(diag, IRC_CHECK_FAILED, "output '%s' is %s, but %s was expected", name,
                      irc_type_name(&got->type).text, irc_type_name(&wanted[i].type).text);
    }
    if (!irc_tensor_expect(got, &wanted[i], tolerance, diag)) {
      irc_diag_prefix(diag, "output '%s': ", name);
      return false;
    }
    irc_text text = {0};
    irc_text_add_printable(&text, name);
    irc_text_format(&text, ": matches within atol %g, rtol %g; relative error %.3g\n",
                    tolerance.atol, tolerance.rtol,
                    irc_tensor_compare(got, &wanted[i], tolerance).relative_error);
    if (!irc_console_print(options->console, &text, diag)) {
      return false;
    }
  }
  return true;
}

bool irc_command_verify(const irc_options *options, irc_diag *diag) {
  irc_session session;
  bool ok = irc_session_open(&session, options->models[0], options, diag) && verify(&session, diag);
  irc_session_close(&session);
  return ok;
}
