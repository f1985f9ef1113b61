// irc as a worker for language models; see language.h. A setting is an option, as NAME=VALUE.
#include "irc/compiler.h"
#include "irc/language.h"
#include "runtime/run/options.h"
#include "tools/bench/workers/language.h"

struct engine {
  irc_executable *executable;
  irc_instance *instance;
  irc_generator *generator;
  irc_diag *diag;
};

static void require(const engine *e, bool holds) {
  if (!holds) {
    fprintf(stderr, "irc: %s\n", irc_diag_message(e->diag));
    exit(EXIT_FAILURE);
  }
}

static engine *engine_open(const language_job *job, size_t *vocabulary) {
  static engine e;
  e.diag = irc_diag_new();
  irc_compiler *compiler = irc_compiler_new();
  irc_options *options = irc_compiler_options(compiler);
  options->caches_programs = true; // as the irc command does
  options->context = job->count + job->more;
  options->chunk = job->step;
  options->all_logits = job->step != 0;
  require(&e, irc_compiler_set(compiler, "threads", job->threads, e.diag));
  for (char **setting = job->settings; *setting != NULL; setting++) {
    char *value = *setting;
    const char *name = strsep(&value, "=");
    require(&e, irc_compiler_set(compiler, name, value != NULL ? value : "on", e.diag));
  }
  e.executable = irc_compile_file(compiler, job->model, e.diag);
  require(&e, e.executable != NULL);
  e.instance = irc_instance_new_with(e.executable, options, e.diag);
  require(&e, e.instance != NULL);
  e.generator = irc_generator_new(e.instance, NULL, e.diag);
  require(&e, e.generator != NULL);
  irc_compiler_free(compiler);
  *vocabulary = irc_generator_vocabulary(e.generator);
  return &e;
}

static void engine_feed(engine *e, int position, const int32_t *tokens, int count, bool all,
                        float *logits) {
  irc_generator_rewind(e->generator, (size_t)position);
  require(e, irc_generator_feed(e->generator, tokens, (size_t)count, all ? logits : NULL, e->diag));
  if (!all) {
    memcpy(logits, irc_generator_logits(e->generator),
           irc_generator_vocabulary(e->generator) * sizeof(float));
  }
}

static void engine_close(engine *e) {
  irc_generator_free(e->generator);
  irc_instance_free(e->instance);
  irc_executable_free(e->executable);
  irc_diag_free(e->diag);
}

int main(int argc, char **argv) {
  return language_main(argc, argv);
}
