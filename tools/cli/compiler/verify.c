// --verify: comparing the target's outputs with the expected ones, or with the interpreter's.
#include "tools/cli/compiler/verify.h"

#include "ir/interpreter.h"
#include "runtime/base/printable.h"
#include "runtime/program/ircx.h"
#include "tools/cli/language.h"

#include <inttypes.h>

static bool step_interpreter(irc_verifier *v, irc_tensor *wanted, irc_store *store,
                             irc_diag *diag) {
  return irc_interpret_entry(v->module, v->entry, v->states, v->inputs, wanted, store, NULL, diag);
}

// Brings the interpreter's states to what they are after this many runs.
static bool replay(irc_verifier *v, int64_t runs, irc_diag *diag) {
  irc_store_free(&v->store);
  v->states = irc_interpreter_states(v->module, &v->store, diag);
  irc_tensor *unused = IRC_NEW(irc_tensor, v->session.entry->visible_output_count);
  bool ok = v->states != NULL;
  for (int i = 0; ok && i < v->module->states.count; i++) {
    if (irc_is_seed(v->module->states.items[i].name, &v->module->states.items[i].type)) {
      *(uint64_t *)v->states[i] = (uint64_t)v->session.arguments.options.seed;
    }
  }
  for (int64_t done = 0; ok && done < runs && v->module->states.count > 0; done++) {
    irc_progress_step(&v->session.arguments.options.progress, "interpreting",
                      (double)done / (double)runs);
    irc_store store = {0};
    ok = step_interpreter(v, unused, &store, diag);
    irc_store_free(&store);
  }
  free(unused);
  return ok;
}

// The module, which an output may point into, lasts as long as the verifier.
static bool interpret(irc_verifier *v, irc_tensor *wanted, irc_diag *diag) {
  irc_progress_step(&v->session.arguments.options.progress, "interpreting", 0);
  return replay(v, v->session.arguments.runs - 1, diag) &&
         step_interpreter(v, wanted, &v->session.outputs.store, diag);
}

static bool find_expected(irc_verifier *v, irc_tensor *wanted, irc_diag *diag) {
  irc_session *session = &v->session;
  int count = session->entry->visible_output_count;
  irc_tensor_files files = {0};
  bool ok = session->arguments.data == NULL ||
            irc_tensor_files_read(session->arguments.data, "output", &session->inputs.arena,
                                  &session->inputs.store, &files, diag);
  if (ok && files.count > 0 &&
      (files.count != count || files.items[count - 1].position != count - 1)) {
    ok = irc_fail(diag, IRC_BAD_INPUT, "'%s' should hold output_0 to output_%d, and no others",
                  session->arguments.data, count - 1);
  }
  for (int i = 0; ok && i < files.count; i++) {
    wanted[i] = files.items[i].tensor;
  }
  v->has_expected_files = files.count > 0;
  free(files.items);
  return ok;
}

static void add_element(irc_text *text, const irc_tensor *tensor, int64_t element) {
  irc_dtype dtype = tensor->type.dtype;
  irc_scalar value = irc_scalar_load(dtype, tensor->data, element);
  if (irc_is_float(dtype)) {
    irc_text_format(text, "%.*g", dtype == IRC_F64 ? 17 : 9, value.f);
  } else if (irc_is_signed(dtype)) {
    irc_text_format(text, "%" PRId64, value.i);
  } else {
    irc_text_format(text, "%" PRIu64, value.u);
  }
}

static void add_worst(irc_text *text, const irc_tensor *got, const irc_tensor *want,
                      const irc_difference *difference) {
  irc_text_format(text, "  worst element %s: got ",
                  irc_index_name(&got->type, difference->worst).text);
  add_element(text, got, difference->worst);
  irc_text_add(text, ", want ");
  add_element(text, want, difference->worst);
  irc_text_format(text, ", error %.3g\n", difference->worst_error);
}

// Describes one output or state, and records in `verdict` if it is wrong.
static void compare(const irc_verifier *v, bool is_state, const char *name, const irc_tensor *got,
                    const irc_tensor *want, irc_text *text, irc_diag *verdict) {
  if (!irc_same_shape(&got->type, &want->type)) {
    irc_fail(verdict, IRC_CHECK_FAILED, "output '%s' is %s, but %s was expected", name,
             irc_type_name(&got->type).text, irc_type_name(&want->type).text);
    return;
  }
  irc_tolerance tolerance = irc_tolerance_for(v->accuracy, want);
  irc_difference difference = irc_tensor_compare(got, want, tolerance);
  irc_text_add(text, is_state ? "state %" : "");
  irc_text_add_printable(text, name);
  if (difference.mismatches == 0) {
    irc_text_add(text, ": matches within");
  } else {
    irc_text_format(text, ": %" PRId64 " of %" PRId64 " elements are outside",
                    difference.mismatches, irc_type_count(&got->type));
    irc_fail(verdict, IRC_CHECK_FAILED, "%s '%s' differs from %s", is_state ? "state" : "output",
             name, v->has_expected_files ? "the expected one" : "the interpreter's");
  }
  irc_text_format(text, " atol %g, rtol %g; relative error %.3g\n", tolerance.atol, tolerance.rtol,
                  difference.relative_error);
  if (difference.mismatches > 0 || difference.worst_error > 0) {
    add_worst(text, got, want, &difference);
  }
}

static bool compare_state(const irc_verifier *v, int index, irc_text *text, irc_diag *verdict,
                          irc_diag *diag) {
  const irc_state *state = &v->module->states.items[index];
  size_t size = irc_type_bytes(&state->type);
  irc_store store = {0};
  void *got = irc_store_allocate(&store, size, diag);
  bool ok = got != NULL && irc_instance_read_state(v->session.instance, index, got, size, diag);
  irc_text line = {0};
  irc_diag wrong = {0};
  if (ok) {
    compare(v, true, state->name, &(irc_tensor){state->type, got},
            &(irc_tensor){state->type, v->states[index]}, &line, &wrong);
  }
  // A language model has many, so only the first wrong one is listed.
  if (!v->session.is_language_model || (irc_failed(&wrong) && !irc_failed(verdict))) {
    irc_text_add(text, irc_text_string(&line));
  }
  *verdict = irc_failed(verdict) ? *verdict : wrong;
  irc_text_free(&line);
  irc_store_free(&store);
  return ok;
}

bool irc_verifier_compare(const irc_verifier *v, const irc_tensor *wanted, irc_text *text,
                          irc_diag *verdict, irc_diag *diag) {
  const irc_session *session = &v->session;
  for (int i = 0; i < session->entry->visible_output_count; i++) {
    compare(v, false, session->entry->outputs.items[i].name, &session->outputs.items[i], &wanted[i],
            text, verdict);
  }
  bool ok = true;
  for (int i = 0; ok && v->states != NULL && i < v->module->states.count; i++) {
    ok = compare_state(v, i, text, verdict, diag);
  }
  return ok;
}

static bool step_both(irc_verifier *v, irc_diag *verdict, irc_diag *diag) {
  irc_instance *instance = v->session.instance;
  irc_tensor *wanted = IRC_NEW(irc_tensor, v->session.entry->visible_output_count);
  irc_store store = {0};
  irc_text unused = {0};
  bool ok = irc_instance_execute(instance, diag) && step_interpreter(v, wanted, &store, diag);
  if (ok && irc_instance_read_outputs(instance, verdict)) {
    ok = irc_session_take_shapes(&v->session, diag) &&
         irc_verifier_compare(v, wanted, &unused, verdict, diag);
  }
  irc_text_free(&unused);
  irc_store_free(&store);
  free(wanted);
  return ok;
}

bool irc_find_wrong_run(irc_verifier *v, int64_t *run, irc_diag *diag) {
  bool ok = irc_instance_reset_states(v->session.instance, diag) && replay(v, 0, diag);
  irc_diag verdict = {0};
  for (*run = 1; ok && *run < v->session.arguments.runs; ++*run) {
    ok = step_both(v, &verdict, diag);
    if (irc_failed(&verdict)) {
      return ok && replay(v, *run - 1, diag);
    }
  }
  return ok;
}

static bool prepare(irc_verifier *v, irc_diag *diag) {
  irc_session *session = &v->session;
  const irc_arguments *arguments = &session->arguments;
  v->inputs = IRC_ARENA_NEW(&session->inputs.arena, irc_tensor, session->inputs.count);
  for (int i = 0; i < session->inputs.count; i++) {
    v->inputs[i] = session->inputs.items[i].tensor;
  }
  v->entry = (int)(session->entry - session->executable->entries.items);
  v->accuracy = (irc_accuracy){{arguments->atol, arguments->rtol},
                               irc_rounding_type(session->executable->precision, IRC_F32)};
  if (irc_is_ircx(session->path)) {
    return true;
  }
  irc_compiler *compiler = irc_session_compiler(session);
  compiler->options.progress.note = NULL; // compiling gave the notes
  v->module = irc_session_read_model(session, compiler, diag);
  irc_compiler_free(compiler);
  if (v->module != NULL) {
    v->accuracy.precision = irc_least_precision(v->module, session->executable->precision);
  }
  return v->module != NULL;
}

static bool feed_tokens(irc_session *session, irc_diag *diag) {
  size_t count = 0;
  const int32_t *tokens = irc_language_tokens(session, &count, diag);
  return tokens != NULL && irc_language_generate(session, tokens, count, 0, NULL, NULL, diag);
}

// Returns false on an error, and puts a wrong result in `verdict`.
static bool verify(irc_verifier *v, irc_diag *verdict, irc_diag *diag) {
  irc_session *session = &v->session;
  int count = session->entry->visible_output_count;
  irc_tensor *wanted = IRC_ARENA_NEW(&session->inputs.arena, irc_tensor, count);
  if (!prepare(v, diag) || !find_expected(v, wanted, diag)) {
    return false;
  }
  if (v->module == NULL && !v->has_expected_files) {
    return irc_fail(
        diag, IRC_BAD_INPUT,
        "a compiled model cannot be interpreted; give its expected outputs with --data");
  }
  if (session->is_language_model && !v->has_expected_files) {
    return irc_verify_language_model(v, verdict, diag);
  }
  if (!(session->is_language_model ? feed_tokens(session, diag)
                                   : irc_session_run(session, verdict, diag)) ||
      (!v->has_expected_files && !interpret(v, wanted, diag))) {
    return false;
  }
  v->fails_a_check = irc_failed(verdict);
  irc_text text = {0};
  bool compared = irc_verifier_compare(v, wanted, &text, verdict, diag);
  return irc_console_print(session->arguments.console, &text, diag) && compared;
}

bool irc_command_verify(const irc_arguments *arguments, irc_diag *diag) {
  irc_verifier v = {0};
  irc_diag verdict = {0};
  if (irc_session_open(&v.session, arguments->models[0], arguments, diag) &&
      verify(&v, &verdict, diag) && irc_failed(&verdict)) {
    bool is_rounding = !(v.session.is_language_model && v.has_expected_files) &&
                       irc_explain_mismatch(&v) && !v.fails_a_check;
    *diag = is_rounding ? *diag : verdict;
  }
  irc_store_free(&v.store);
  irc_module_free(v.module);
  irc_session_close(&v.session);
  return !irc_failed(diag);
}
