// What irc and irc-run do with a language model and token ids.
#include "tools/cli/language.h"

#include "irc/language.h"
#include "runtime/base/file_kind.h"
#include "runtime/language/sequence.h"

#include <string.h>

enum { SEEDED_TOKENS = 20 };

static const irc_tensor_file *token_file(const irc_session *session) {
  return session->inputs.files.count > 0 ? session->inputs.files.items : NULL;
}

static bool has_prompt(const irc_arguments *arguments) {
  return arguments->prompt != NULL || arguments->prompt_file != NULL;
}

static bool wants_all_logits(const irc_arguments *arguments) {
  bool shows = arguments->output_dir != NULL || arguments->generate < 0;
  return arguments->options.entry == NULL &&
         ((arguments->command == IRC_COMMAND_RUN && shows) ||
          (arguments->command == IRC_COMMAND_VERIFY && arguments->data != NULL));
}

void irc_language_prepare(irc_session *session) {
  const irc_arguments *arguments = &session->arguments;
  irc_options *options = &session->arguments.options;
  int64_t count = arguments->prompt_tokens;
  if (count == 0) {
    count = token_file(session) ? irc_type_count(&token_file(session)->tensor.type) : SEEDED_TOKENS;
  }
  options->tokens_needed = irc_max(options->tokens_needed, count + irc_max(arguments->generate, 0));
  options->all_logits |= wants_all_logits(arguments) && arguments->step != 1;
  if (options->chunk == 0 && arguments->step > 1) {
    options->chunk = irc_max(irc_min(arguments->step, count), 1);
  }
}

bool irc_language_recognise(irc_session *session, irc_diag *diag) {
  const irc_arguments *arguments = &session->arguments;
  bool is_model = irc_executable_is_language_model(session->executable);
  session->is_language_model = is_model && arguments->options.entry == NULL;
  const char *flag = irc_arguments_language_flag(arguments, true);
  if (flag != NULL && !irc_is_gguf(session->path)) {
    return irc_fail(diag, IRC_BAD_INPUT, "%s applies to a GGUF file, which '%s' is not", flag,
                    session->path);
  }
  flag = irc_arguments_language_flag(arguments, false);
  if (flag != NULL && !session->is_language_model) {
    return is_model
               ? irc_fail(diag, IRC_BAD_INPUT, "%s does not go with --entry", flag)
               : irc_fail(diag, IRC_BAD_INPUT, "%s applies to a language model, which '%s' is not",
                          flag, session->path);
  }
  const irc_tensor_file *file = token_file(session);
  if (!session->is_language_model || file == NULL) {
    return true;
  }
  if (session->inputs.files.count > 1 ||
      (file->name != NULL ? strcmp(file->name, "tokens") != 0 : file->position != 0)) {
    return irc_fail(
        diag, IRC_BAD_INPUT,
        "a language model's one input is 'tokens'; with --entry, it takes that entry's");
  }
  if (has_prompt(arguments)) {
    return irc_fail(diag, IRC_BAD_INPUT, "give either a prompt or token ids, not both");
  }
  return arguments->command == IRC_COMMAND_RUN || arguments->command == IRC_COMMAND_VERIFY ||
         irc_fail(diag, IRC_BAD_INPUT,
                  "a language model is measured on seeded tokens; --prefill gives their number");
}

static bool read_tokens(const irc_tensor *ids, const irc_language_model *model, int32_t *tokens,
                        irc_diag *diag) {
  int64_t count = irc_type_count(&ids->type);
  if (!irc_is_integer(ids->type.dtype) || count == 0 ||
      (ids->type.rank > 0 && ids->type.dims[ids->type.rank - 1] != count)) {
    return irc_fail(diag, IRC_BAD_INPUT, "expected one row of token ids, as integers, found %s",
                    irc_type_name(&ids->type).text);
  }
  for (int64_t i = 0; i < count; i++) {
    int64_t token = irc_scalar_load(ids->type.dtype, ids->data, i).i;
    if (!irc_check_token(model, token, diag)) {
      irc_diag_prefix(diag, "at position %d: ", (int)i);
      return false;
    }
    tokens[i] = (int32_t)token;
  }
  return true;
}

const int32_t *irc_language_tokens(irc_session *session, size_t *count, irc_diag *diag) {
  irc_language_model model;
  irc_language_model_of(session->executable, &model);
  const irc_tensor_file *file = token_file(session);
  *count =
      (size_t)(file ? irc_type_count(&file->tensor.type) : irc_min(SEEDED_TOKENS, model.context));
  if (!irc_check_room(&model, (int64_t)*count, diag)) {
    return NULL;
  }
  int32_t *tokens = IRC_ARENA_NEW(&session->inputs.arena, int32_t, *count);
  if (file == NULL) {
    irc_make_up_tokens(&model, (uint64_t)session->arguments.options.seed, tokens, (int64_t)*count);
  } else if (!read_tokens(&file->tensor, &model, tokens, diag)) {
    irc_diag_locate(diag, file->path, 0, 0);
    return NULL;
  }
  return tokens;
}

// Every token's logits become the session's one output, if they are wanted.
static bool feed(irc_session *session, irc_generator *generator, const int32_t *tokens,
                 size_t count, irc_diag *diag) {
  const irc_arguments *arguments = &session->arguments;
  size_t vocabulary = irc_generator_vocabulary(generator);
  float *logits = NULL;
  if (wants_all_logits(arguments)) {
    irc_type type = {IRC_F32, 2, {(int64_t)count, (int64_t)vocabulary}};
    logits = irc_store_allocate(&session->outputs.store, irc_type_bytes(&type), diag);
    session->outputs.items[0] = (irc_tensor){type, logits};
  }
  size_t step = arguments->step > 0 ? (size_t)arguments->step : count;
  irc_progress_step(&arguments->options.progress, "reading the prompt", 0);
  for (int64_t run = 0; run < arguments->runs && !irc_failed(diag); run++) {
    irc_generator_rewind(generator, 0);
    for (size_t at = 0; at < count && !irc_failed(diag); at += step) {
      irc_generator_feed(generator, tokens + at, count - at < step ? count - at : step,
                         logits != NULL ? logits + (at * vocabulary) : NULL, diag);
    }
  }
  return !irc_failed(diag) && irc_session_save(session, diag);
}

bool irc_language_generate(irc_session *session, const int32_t *tokens, size_t count, int64_t more,
                           irc_token_receiver *receive, void *context, irc_diag *diag) {
  irc_generator *generator =
      irc_generator_new(session->instance, &session->arguments.options, diag);
  bool going = generator != NULL && feed(session, generator, tokens, count, diag);
  for (int64_t made = 1; going && made <= more; made++) {
    int32_t token = irc_generator_sample(generator, diag);
    going = token >= 0 && receive(context, token, diag) &&
            (made == more || irc_generator_feed(generator, &token, 1, NULL, diag));
  }
  irc_generator_free(generator);
  return !irc_failed(diag);
}

typedef struct {
  irc_console *console;
  bool started;
} id_list;

static bool print_id(void *context, int32_t token, irc_diag *diag) {
  id_list *list = context;
  irc_text text = {0};
  irc_text_format(&text, "%s%d", list->started ? ", " : "[", token);
  list->started = true;
  return irc_console_print(list->console, &text, diag);
}

bool irc_language_run(irc_session *session, irc_diag *diag) {
  int64_t more = session->arguments.generate;
  id_list list = {session->arguments.console};
  size_t count = 0;
  const int32_t *tokens = irc_language_tokens(session, &count, diag);
  bool ok =
      tokens != NULL && irc_language_generate(session, tokens, count, more, print_id, &list, diag);
  irc_text text = {0};
  if (list.started || (ok && more == 0)) {
    irc_text_add(&text, list.started ? "]\n" : "[]\n");
  } else if (ok) {
    irc_outputs_summarise(&session->outputs, session->entry, &text);
  }
  return irc_console_print(list.console, &text, diag) && ok;
}
