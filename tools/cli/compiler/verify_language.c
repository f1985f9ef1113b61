// --verify on a language model: a prompt's prefill and then a decode step, beside the interpreter.
#include "tools/cli/compiler/verify.h"

#include "ir/interpreter.h"
#include "runtime/language/sequence.h"
#include "tools/cli/language.h"

// Makes the step's entry and inputs those of the verifier and of its instance.
static bool choose_step(irc_verifier *v, const irc_language_model *model, irc_language_step step,
                        const int32_t *tokens, irc_diag *diag) {
  irc_session *session = &v->session;
  irc_arena *arena = &session->inputs.arena;
  const irc_entry *entry = session->entry = irc_executable_entry(session->executable, step.entry);
  int32_t *values = IRC_ARENA_NEW(arena, int32_t, model->chunk + 2);
  values[0] = step.first;
  values[1] = step.end - step.first;
  irc_step_tokens(model, step, tokens, values + 2);
  v->entry = step.entry;
  v->inputs = IRC_ARENA_NEW(arena, irc_tensor, entry->inputs.count);
  irc_outputs_free(&session->outputs);
  bool ok = irc_instance_choose_entry(session->instance, entry->name, diag) &&
            irc_outputs_allocate(&session->outputs, entry, diag) &&
            irc_session_bind_outputs(session, diag);
  for (int i = 0; ok && i < entry->inputs.count; i++) {
    v->inputs[i] = (irc_tensor){entry->inputs.items[i].type, i == 0 ? values + 2 : &values[i - 1]};
    ok = irc_instance_bind_input(session->instance, i, v->inputs[i].data,
                                 irc_type_bytes(&v->inputs[i].type), diag);
  }
  return ok;
}

static bool check_step(irc_verifier *v, irc_language_step step, irc_diag *verdict, irc_diag *diag) {
  irc_session *session = &v->session;
  irc_tensor *wanted = IRC_NEW(irc_tensor, session->entry->visible_output_count);
  irc_store store = {0};
  irc_text text = {0};
  irc_text_format(&text, "%s of tokens %d to %d\n", step.entry == 0 ? "decode" : "prefill",
                  step.first, step.end - 1);
  irc_progress_step(&session->arguments.options.progress, "interpreting", 0);
  bool ok =
      irc_instance_run(session->instance, diag) &&
      irc_interpret_entry(v->module, v->entry, v->states, v->inputs, wanted, &store, NULL, diag) &&
      irc_verifier_compare(v, wanted, &text, verdict, diag);
  irc_store_free(&store);
  free(wanted);
  return irc_console_print(session->arguments.console, &text, diag) && ok;
}

bool irc_verify_language_model(irc_verifier *v, irc_diag *verdict, irc_diag *diag) {
  irc_language_model model;
  irc_language_model_of(v->session.executable, &model);
  size_t count = 0;
  const int32_t *tokens = irc_language_tokens(&v->session, &count, diag);
  v->states = tokens != NULL ? irc_interpreter_states(v->module, &v->store, diag) : NULL;
  bool ok = v->states != NULL;
  int32_t last = (int32_t)count - 1;
  for (int32_t done = 0; ok && done <= last && !irc_failed(verdict);) {
    irc_language_step step =
        done < last ? irc_prefill_step(&model, done, last) : (irc_language_step){0, last, last + 1};
    ok = choose_step(v, &model, step, tokens, diag) && check_step(v, step, verdict, diag);
    done = step.end;
  }
  return ok && irc_session_save(&v->session, diag);
}
