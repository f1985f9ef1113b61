// Keeps a model ready at several values of a named dimension, in one context, and runs each on
// made-up inputs. Usage: serve-shapes MODEL DIMENSION VALUE...
#include <irc/compiler.h>

#include <stdio.h>
#include <stdlib.h>

enum { FIRST_VALUE = 3, MOST_SHAPES = 16, MOST_INPUTS = 16 };

typedef struct {
  irc_executable *executable;
  irc_instance *instance;
  void *inputs[MOST_INPUTS];
} shape;

static bool open_shape(const irc_compiler *compiler, const char *path, shape *s, irc_diag *diag) {
  s->executable = irc_compile_file(compiler, path, diag);
  // 0 threads and device -1 are the context's.
  s->instance = s->executable != NULL ? irc_instance_new(s->executable, 0, -1, diag) : NULL;
  bool ok = s->instance != NULL;
  for (int i = 0; ok && i < irc_executable_input_count(s->executable) && i < MOST_INPUTS; i++) {
    size_t size = irc_port_size(irc_executable_input(s->executable, i));
    s->inputs[i] = aligned_alloc(64, (size + 63) / 64 * 64);
    ok = irc_executable_make_up_input(s->executable, i, 0, s->inputs[i], size, diag) &&
         irc_instance_bind_input(s->instance, i, s->inputs[i], size, diag);
  }
  return ok;
}

static void close_shape(shape *s) {
  irc_instance_free(s->instance);
  irc_executable_free(s->executable);
  for (int i = 0; i < MOST_INPUTS; i++) {
    free(s->inputs[i]);
  }
}

int main(int argc, char **argv) {
  if (argc <= FIRST_VALUE || argc > FIRST_VALUE + MOST_SHAPES) {
    fprintf(stderr, "usage: %s MODEL DIMENSION VALUE...\n", argv[0]);
    return 2;
  }
  irc_diag *diag = irc_diag_new();
  irc_context *context = irc_context_new(0, -1, diag);
  irc_compiler *compiler = irc_compiler_new();
  irc_compiler_set_context(compiler, context);
  static shape shapes[MOST_SHAPES];
  for (int i = 0; i < argc - FIRST_VALUE && irc_diag_status(diag) == 0; i++) {
    const char *value = argv[FIRST_VALUE + i];
    if (irc_compiler_set_dim(compiler, argv[2], strtoll(value, NULL, 10), diag) &&
        open_shape(compiler, argv[1], &shapes[i], diag) &&
        irc_instance_run(shapes[i].instance, diag)) {
      printf("%s=%s: %zu bytes of weights in all\n", argv[2], value,
             irc_context_weight_bytes(context));
    }
  }
  int status = irc_diag_status(diag);
  if (status != 0) {
    fprintf(stderr, "%s: %s\n", argv[1], irc_diag_message(diag));
  }
  for (int i = 0; i < MOST_SHAPES; i++) {
    close_shape(&shapes[i]);
  }
  irc_compiler_free(compiler);
  irc_context_free(context);
  irc_diag_free(diag);
  return status;
}
