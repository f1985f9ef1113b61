// A service that keeps many shapes of a text model in one context, through the public API alone. A
// run is one of each shape. Shape S reads its input P from FOLDER/input_S_P.bin.
// Usage: irc-shapes THREADS MODEL FOLDER RESULTS BATCHxTOKENS...
#include "tools/bench/workers/embedding.h"
#include "tools/bench/workers/serve.h"

enum { FIRST_SHAPE = 5, MOST_SHAPES = 64 };

typedef struct {
  irc_instance *instances[MOST_SHAPES];
  int count;
  irc_diag *diag;
} service;

// What it makes lasts as long as the process.
static irc_instance *open_shape(irc_compiler *compiler, char **argv, int shape, irc_diag *diag) {
  char *rest = NULL;
  int64_t batch = strtoll(argv[FIRST_SHAPE + shape], &rest, 10);
  require(irc_compiler_set_dim(compiler, "batch_size", batch, diag) &&
              irc_compiler_set_dim(compiler, "sequence_length", strtoll(rest + 1, NULL, 10), diag),
          diag);
  irc_executable *executable = irc_compile_file(compiler, argv[2], diag);
  irc_instance *instance = executable != NULL ? irc_instance_new(executable, 0, -1, diag) : NULL;
  require(instance != NULL, diag);
  char path[4096];
  const irc_port *port = NULL;
  for (int i = 0; (port = irc_executable_input(executable, i)) != NULL; i++) {
    float *input = new_buffer(port);
    snprintf(path, sizeof path, "%s/input_%d_%d.bin", argv[3], shape, i);
    transfer_floats(path, "re", input, irc_port_size(port) / sizeof *input);
    require(irc_instance_bind_input(instance, i, input, irc_port_size(port), diag), diag);
  }
  port = irc_executable_output(executable, 0);
  float *output = new_buffer(port);
  require(irc_instance_bind_output(instance, 0, output, irc_port_size(port), diag) &&
              irc_instance_run(instance, diag),
          diag);
  snprintf(path, sizeof path, "%s/output_%d.f32", argv[4], shape);
  transfer_floats(path, "we", output, irc_port_size(port) / sizeof *output);
  return instance;
}

static void run(void *context, int64_t runs) {
  const service *self = context;
  for (int64_t i = 0; i < runs * self->count; i++) {
    require(irc_instance_run(self->instances[i % self->count], self->diag), self->diag);
  }
}

int main(int argc, char **argv) {
  if (argc <= FIRST_SHAPE || argc > FIRST_SHAPE + MOST_SHAPES) {
    fputs("Usage: irc-shapes THREADS MODEL FOLDER RESULTS BATCHxTOKENS...\n", stderr);
    return EXIT_FAILURE;
  }
  service self = {.count = argc - FIRST_SHAPE, .diag = irc_diag_new()};
  irc_context *context = irc_context_new((int)strtol(argv[1], NULL, 10), -1, self.diag);
  require(context != NULL, self.diag);
  irc_compiler *compiler = irc_compiler_new();
  irc_compiler_set_context(compiler, context);
  for (int shape = 0; shape < self.count; shape++) {
    self.instances[shape] = open_shape(compiler, argv, shape, self.diag);
  }
  printf("weight_bytes %zu\n", irc_context_weight_bytes(context));
  serve(run, &self);
  return EXIT_SUCCESS;
}
