// Greedy decoding with an ONNX decoder that keeps its past, through the public API alone. A run is
// a prompt from an empty past, and then one token at a time. onnx_decoder.py does the same.
// Usage: irc-decoder THREADS FOLDER RESULTS PROMPT_LENGTH NEW_TOKENS [OPTION=VALUE...]
#include "tools/bench/workers/embedding.h"
#include "tools/bench/workers/serve.h"

#include <string.h>

enum { FIRST_OPTION = 6, MOST_TOKENS = 1024, MOST_PATH = 4096 };

typedef struct {
  irc_executable *executable;
  irc_instance *instance;
  int64_t prompt, total;
  int64_t tokens[MOST_TOKENS], positions[MOST_TOKENS], ones[MOST_TOKENS];
  bool has_past;
  float *logits;
  int64_t vocabulary;
  irc_diag *diag;
} decoder;

static void bind_row(const decoder *d, int index, const int64_t *row, int64_t count) {
  require(irc_instance_bind_shaped_input(d->instance, index, row, (size_t)count * sizeof *row, 2,
                                         (int64_t[]){1, count}, d->diag),
          d->diag);
}

// Takes the tokens from `first` up to `end`, and chooses the next.
static void step(decoder *d, int64_t first, int64_t end) {
  const irc_port *port = NULL;
  for (int i = 0; (port = irc_executable_input(d->executable, i)) != NULL; i++) {
    if (strcmp(irc_port_name(port), "input_ids") == 0) {
      bind_row(d, i, d->tokens + first, end - first);
    } else if (strcmp(irc_port_name(port), "position_ids") == 0) {
      bind_row(d, i, d->positions + first, end - first);
    } else if (strcmp(irc_port_name(port), "attention_mask") == 0) {
      bind_row(d, i, d->ones, end);
    }
  }
  d->has_past = first > 0;
  require(irc_instance_run(d->instance, d->diag), d->diag);
  const float *last = d->logits + ((end - first - 1) * d->vocabulary);
  float highest = last[0];
  d->tokens[end] = 0;
  for (int64_t token = 1; token < d->vocabulary; token++) {
    if (last[token] > highest) {
      highest = last[token];
      d->tokens[end] = token;
    }
  }
}

static void run(void *context, int64_t runs) {
  decoder *d = context;
  while (runs-- > 0) {
    for (int64_t end = d->prompt; end < d->total; end++) {
      step(d, end == d->prompt ? 0 : end - 1, end);
    }
  }
}

static const char *join(char *path, const char *folder, const char *name) {
  snprintf(path, MOST_PATH, "%s/%s", folder, name);
  return path;
}

static void bind_the_rest(decoder *d, const char *folder) {
  char path[MOST_PATH];
  const irc_port *port = NULL;
  for (int i = 0; (port = irc_executable_input(d->executable, i)) != NULL; i++) {
    size_t size = irc_port_size(port);
    if (strcmp(irc_port_name(port), "use_cache_branch") == 0) {
      require(irc_instance_bind_input(d->instance, i, &d->has_past, size, d->diag), d->diag);
    } else if (strcmp(irc_port_name(port), "encoder_hidden_states") == 0) {
      float *encoded = new_buffer(port);
      transfer_floats(join(path, folder, "encoded.f32"), "re", encoded, size / sizeof *encoded);
      require(irc_instance_bind_input(d->instance, i, encoded, size, d->diag), d->diag);
    }
  }
  port = irc_executable_output(d->executable, 0);
  d->logits = new_buffer(port);
  d->vocabulary = irc_port_shape(port)[2];
  require(irc_instance_bind_output(d->instance, 0, d->logits, irc_port_size(port), d->diag),
          d->diag);
}

// What it makes lasts as long as the process.
static void open_model(decoder *d, int argc, char **argv) {
  irc_compiler *compiler = irc_compiler_new();
  irc_options *options = irc_compiler_options(compiler);
  require(irc_options_set(options, "threads", argv[1], d->diag) &&
              irc_options_set(options, "keep-past", "on", d->diag),
          d->diag);
  for (int i = FIRST_OPTION; i < argc; i++) {
    const char *name = strsep(&argv[i], "=");
    require(irc_options_set(options, name, argv[i] != NULL ? argv[i] : "on", d->diag), d->diag);
  }
  char path[MOST_PATH];
  d->executable = irc_compile_file(compiler, join(path, argv[2], "model.onnx"), d->diag);
  d->instance =
      d->executable != NULL ? irc_instance_new_with(d->executable, options, d->diag) : NULL;
  require(d->instance != NULL, d->diag);
  bind_the_rest(d, argv[2]);
}

int main(int argc, char **argv) {
  static decoder d;
  if (argc >= FIRST_OPTION) {
    d.prompt = strtoll(argv[4], NULL, 10);
    d.total = d.prompt + strtoll(argv[5], NULL, 10);
  }
  if (d.prompt < 1 || d.total < d.prompt + 2 || d.total > MOST_TOKENS) {
    fputs("Usage: irc-decoder THREADS FOLDER RESULTS PROMPT_LENGTH NEW_TOKENS [OPTION=VALUE...]\n",
          stderr);
    return EXIT_FAILURE;
  }
  d.diag = irc_diag_new();
  open_model(&d, argc, argv);
  char path[MOST_PATH];
  float tokens[MOST_TOKENS] = {0};
  transfer_floats(join(path, argv[2], "prompt.f32"), "re", tokens, (size_t)d.prompt);
  for (int i = 0; i < d.total; i++) {
    d.tokens[i] = (int64_t)tokens[i];
    d.positions[i] = i;
    d.ones[i] = 1;
  }
  // The second time shows that nothing of the first is left.
  run(&d, 2);
  for (int i = 0; i < d.total; i++) {
    tokens[i] = (float)d.tokens[i];
  }
  transfer_floats(join(path, argv[3], "output_0.f32"), "we", tokens, (size_t)d.total);
  transfer_floats(join(path, argv[3], "output_1.f32"), "we", d.logits, (size_t)d.vocabulary);
  serve(run, &d);
  return EXIT_SUCCESS;
}
