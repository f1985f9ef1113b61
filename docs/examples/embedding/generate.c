// Continues a text with a language model. Usage: generate-text MODEL.gguf PROMPT COUNT
#include <irc/compiler.h>
#include <irc/language.h>
#include <irc/tokenizer.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void generate(irc_generator *generator, irc_tokenizer *tokenizer, const char *prompt,
                     long most, irc_diag *diag) {
  size_t count = 0;
  const int32_t *tokens =
      irc_tokenizer_encode(tokenizer, prompt, strlen(prompt), true, &count, diag);
  bool going = tokens != NULL && irc_generator_feed(generator, tokens, count, NULL, diag);
  for (long made = 0; going && made < most; made++) {
    int32_t token = irc_generator_sample(generator, diag);
    if (token < 0 || irc_tokenizer_ends_text(tokenizer, token)) {
      break;
    }
    const char *piece = irc_tokenizer_decode(tokenizer, token, NULL, diag);
    going = piece != NULL && fputs(piece, stdout) >= 0 && fflush(stdout) == 0 &&
            irc_generator_feed(generator, &token, 1, NULL, diag);
  }
  puts("");
}

int main(int argc, char **argv) {
  if (argc != 4) {
    fprintf(stderr, "usage: %s MODEL.gguf PROMPT COUNT\n", argv[0]);
    return 2;
  }
  irc_diag *diag = irc_diag_new();
  irc_compiler *compiler = irc_compiler_new();
  irc_tokenizer *tokenizer = irc_tokenizer_load(argv[1], diag);
  irc_executable *model = tokenizer ? irc_compile_file(compiler, argv[1], diag) : NULL;
  irc_instance *instance = model ? irc_instance_new(model, 0, -1, diag) : NULL;
  irc_generator *generator = instance ? irc_generator_new(instance, NULL, diag) : NULL;
  if (generator != NULL) {
    generate(generator, tokenizer, argv[2], strtol(argv[3], NULL, 10), diag);
  }
  int status = irc_diag_status(diag);
  if (status != 0) {
    fprintf(stderr, "%s\n", irc_diag_message(diag));
  }
  irc_generator_free(generator);
  irc_instance_free(instance);
  irc_executable_free(model);
  irc_tokenizer_free(tokenizer);
  irc_compiler_free(compiler);
  irc_diag_free(diag);
  return status;
}
