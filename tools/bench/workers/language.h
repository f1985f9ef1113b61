// What the two workers for language models share: the command line, and what is timed.
//
//   WORKER MODEL THREADS MODE N TOKENS.i32 LOGITS.f32 [SETTING...]
//
// logits   feeds the tokens N at a time, writes all their logits, and ends
// first    feeds the tokens, writes the last one's logits, and is then ready
// prefill  does the same, and serves runs that feed them again from an empty cache
// decode   does the same, and serves runs that feed N more, one at a time
#ifndef IRC_TOOLS_BENCH_WORKERS_LANGUAGE_H
#define IRC_TOOLS_BENCH_WORKERS_LANGUAGE_H

#include "tools/bench/workers/serve.h"

#include <stdbool.h>
#include <string.h>

enum { LANGUAGE_ARGUMENTS = 7, MOST_TOKENS = 1 << 17 };

typedef struct {
  const char *model, *threads;
  char **settings; // ends in NULL
  int32_t *tokens;
  int count, more, step; // `step` is 0 unless all the logits are wanted
} language_job;

// Each worker defines these. They end the program on an error.
typedef struct engine engine;
static engine *engine_open(const language_job *job, size_t *vocabulary);
// Forgets what follows `position`, and feeds tokens there. It copies out all the logits or the
// last.
static void engine_feed(engine *e, int position, const int32_t *tokens, int count, bool all,
                        float *logits);
static void engine_close(engine *e);

typedef struct {
  language_job job;
  engine *engine;
  float *logits;
} language_worker;

static inline void run_phase(void *context, int64_t runs) {
  const language_worker *w = context;
  const language_job *job = &w->job;
  for (int64_t run = 0; run < runs; run++) {
    if (job->more == 0) {
      engine_feed(w->engine, 0, job->tokens, job->count, false, w->logits);
    }
    for (int i = 0; i < job->more; i++) {
      engine_feed(w->engine, job->count + i, &job->tokens[i % job->count], 1, false, w->logits);
    }
  }
}

static inline int language_main(int argc, char **argv) {
  static int32_t tokens[MOST_TOKENS];
  FILE *file = argc >= LANGUAGE_ARGUMENTS ? fopen(argv[5], "rb") : NULL;
  if (file == NULL) {
    fputs("usage: WORKER MODEL THREADS MODE N TOKENS.i32 LOGITS.f32 [SETTING...]\n", stderr);
    return EXIT_FAILURE;
  }
  int n = (int)strtol(argv[4], NULL, 10);
  language_worker w = {{argv[1], argv[2], argv + LANGUAGE_ARGUMENTS, tokens,
                        (int)fread(tokens, sizeof *tokens, MOST_TOKENS, file),
                        strcmp(argv[3], "decode") == 0 ? n : 0,
                        strcmp(argv[3], "logits") == 0 ? n : 0}};
  fclose(file);
  size_t vocabulary = 0;
  int count = w.job.count;
  int step = w.job.step != 0 ? w.job.step : count;
  w.engine = engine_open(&w.job, &vocabulary);
  size_t size = vocabulary * (size_t)(w.job.step != 0 ? count : 1);
  w.logits = calloc(size, sizeof(float));
  for (int at = 0; at < count; at += step) {
    engine_feed(w.engine, at, tokens + at, count - at < step ? count - at : step, w.job.step != 0,
                w.logits + ((size_t)at * vocabulary));
  }
  transfer_floats(argv[6], "wb", w.logits, size);
  if (w.job.step == 0) {
    serve(run_phase, &w);
  }
  free(w.logits);
  engine_close(w.engine);
  return EXIT_SUCCESS;
}

#endif
