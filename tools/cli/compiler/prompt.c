// irc --prompt: tokenizing a text, and streaming its continuation.
#include "tools/cli/compiler/compiler.h"

#include "irc/tokenizer.h"
#include "runtime/base/file_kind.h"
#include "runtime/base/printable.h"
#include "tools/cli/language.h"

#include <inttypes.h>
#include <string.h>

enum { DEFAULT_GENERATED = 256 };

typedef struct {
  irc_console *console;
  irc_tokenizer *tokenizer;
  bool in_line; // something has been printed since the last line break
} stream;

// Line breaks and tabs are the only control characters that a model can send to a terminal.
static bool print_piece(stream *s, int32_t token, irc_diag *diag) {
  size_t size = 0;
  const char *piece = irc_tokenizer_decode(s->tokenizer, token, &size, diag);
  irc_text text = {0};
  for (size_t at = 0; piece != NULL && at < size;) {
    size_t length = strcspn(piece + at, "\t");
    char *part = memcpy(IRC_NEW(char, length + 1), piece + at, length);
    irc_text_add_printable_lines(&text, length > 0 ? part : piece[at] == '\0' ? "\\x00" : "");
    irc_text_add(&text, piece[at] == '\t' ? "\t" : "");
    free(part);
    at += length > 0 ? length : 1;
  }
  s->in_line = text.size > 0 ? text.data[text.size - 1] != '\n' : s->in_line;
  irc_text_add(&text, token < 0 && s->in_line ? "\n" : "");
  return irc_console_print(s->console, &text, diag) && piece != NULL;
}

static bool receive(void *context, int32_t token, irc_diag *diag) {
  stream *s = context;
  return !irc_tokenizer_ends_text(s->tokenizer, token) && print_piece(s, token, diag);
}

static bool continue_text(const irc_arguments *given, irc_tokenizer *tokenizer,
                          const int32_t *tokens, size_t count, irc_diag *diag) {
  irc_arguments arguments = *given;
  int64_t context = given->options.context;
  if (count == 0) {
    return irc_fail(diag, IRC_BAD_INPUT, "the prompt is empty, and this model adds no token to it");
  }
  if (context != 0 && (int64_t)count > context) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "the context is full: it holds %" PRId64 " tokens, and the prompt has %zu",
                    context, count);
  }
  arguments.generate = given->generate >= 0 ? given->generate : DEFAULT_GENERATED;
  arguments.prompt_tokens = (int64_t)count;
  stream s = {given->console, tokenizer};
  irc_session session;
  bool ok = irc_session_open(&session, given->models[0], &arguments, diag) &&
            irc_language_generate(&session, tokens, count, arguments.generate, receive, &s, diag);
  irc_session_close(&session);
  return print_piece(&s, -1, ok ? diag : &(irc_diag){0}) && ok;
}

static bool print_tokens(irc_console *console, const int32_t *tokens, size_t count,
                         irc_diag *diag) {
  irc_text text = {0};
  irc_text_add(&text, "[");
  for (size_t i = 0; i < count; i++) {
    irc_text_format(&text, "%s%d", i > 0 ? ", " : "", tokens[i]);
  }
  irc_text_add(&text, "]\n");
  return irc_console_print(console, &text, diag);
}

static irc_bytes read_prompt(const irc_arguments *arguments, irc_store *store, irc_diag *diag) {
  const char *path = arguments->prompt_file;
  if ((path != NULL) == (arguments->prompt != NULL)) {
    irc_fail(diag, IRC_BAD_INPUT, "give one of --prompt and --prompt-file");
    return (irc_bytes){0};
  }
  if (path == NULL) {
    return (irc_bytes){arguments->prompt, strlen(arguments->prompt)};
  }
  irc_bytes text = {0};
  text.data = irc_store_map(store, strcmp(path, "-") == 0 ? "/dev/stdin" : path, &text.size, diag);
  return text;
}

static irc_tokenizer *load_tokenizer(const irc_arguments *arguments, irc_diag *diag) {
  if (arguments->tokenizer == NULL && !irc_is_gguf(arguments->models[0])) {
    irc_fail(diag, IRC_BAD_INPUT,
             "'%s' is no GGUF file, so it has no tokenizer; name one with --tokenizer",
             arguments->models[0]);
    return NULL;
  }
  return irc_tokenizer_load(arguments->tokenizer ? arguments->tokenizer : arguments->models[0],
                            diag);
}

bool irc_command_run_or_prompt(const irc_arguments *arguments, irc_diag *diag) {
  if (arguments->prompt == NULL && arguments->prompt_file == NULL && !arguments->tokenize &&
      arguments->tokenizer == NULL) {
    return irc_command_run(arguments, diag);
  }
  irc_store store = {0};
  irc_bytes text = read_prompt(arguments, &store, diag);
  irc_tokenizer *tokenizer = text.data != NULL ? load_tokenizer(arguments, diag) : NULL;
  size_t count = 0;
  const int32_t *tokens =
      tokenizer ? irc_tokenizer_encode(tokenizer, text.data, text.size, true, &count, diag) : NULL;
  bool ok = tokens != NULL &&
            (arguments->tokenize ? print_tokens(arguments->console, tokens, count, diag)
                                 : continue_text(arguments, tokenizer, tokens, count, diag));
  irc_tokenizer_free(tokenizer);
  irc_store_free(&store);
  return ok;
}
