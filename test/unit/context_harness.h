// What the tests of contexts do on either target.
#ifndef IRC_TEST_UNIT_CONTEXT_HARNESS_H
#define IRC_TEST_UNIT_CONTEXT_HARNESS_H

#include "irc/compiler.h"
#include "runtime/run/instance.h"
#include "test/unit/check_main.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WIDTH = 256, WEIGHT_BYTES = WIDTH * WIDTH * sizeof(float), MOST_ROWS = 3 };

// Two kernels with a result in the arena between them. Each reads one weight as it stands: the
// first is the same in every program, and the second follows the seed.
static inline irc_executable *compile_into(irc_context *context, const char *target, int rows,
                                           int seed, const char *cache) {
  char text[512];
  snprintf(text, sizeof text,
           "func main(%%x: f32[%d, 256, 256]) {\n"
           "  %%common = random(f32[256, 256], seed=100)\n"
           "  %%own = random(f32[256, 256], seed=%d)\n"
           "  %%a = mul(%%x, %%common)\n"
           "  %%y = add(%%a, %%own)\n"
           "  return %%y\n}\n",
           rows, seed);
  irc_diag diag = {0};
  irc_compiler *compiler = irc_compiler_new();
  irc_compiler_set_context(compiler, context);
  ck_assert(irc_compiler_set(compiler, "target", target, &diag) &&
            irc_compiler_set(compiler, "fuse", "off", &diag) &&
            irc_compiler_set(compiler, "cache", cache, &diag));
  irc_executable *executable = irc_compile_text(compiler, "weights.ir", text, strlen(text), &diag);
  ck_assert_msg(executable != NULL, "%s", diag.message);
  irc_compiler_free(compiler);
  return executable;
}

typedef struct {
  irc_instance *instance;
  size_t size;
  float *x, *y, *want;
  int runs;
  bool right;
} runner;

// What it must give comes from the interpreter, which shares nothing.
static inline runner open_runner(const irc_executable *executable, int seed) {
  irc_diag diag = {0};
  const irc_port *port = irc_executable_input(executable, 0);
  size_t size = irc_port_size(port);
  runner r = {.size = size, aligned_alloc(64, size), aligned_alloc(64, size), malloc(size), 1};
  irc_executable *reference = compile_into(NULL, "ref", (int)irc_port_shape(port)[0], seed, NULL);
  irc_instance *oracle = irc_instance_new(reference, 0, -1, &diag);
  ck_assert(irc_executable_make_up_input(executable, 0, (uint64_t)seed, r.x, size, &diag) &&
            irc_instance_bind_input(oracle, 0, r.x, size, &diag) &&
            irc_instance_bind_output(oracle, 0, r.want, size, &diag) &&
            irc_instance_run(oracle, &diag));
  irc_instance_free(oracle);
  irc_executable_free(reference);
  r.instance = irc_instance_new(executable, 0, -1, &diag);
  ck_assert_msg(r.instance != NULL, "%s", diag.message);
  ck_assert(irc_instance_bind_input(r.instance, 0, r.x, size, &diag) &&
            irc_instance_bind_output(r.instance, 0, r.y, size, &diag));
  return r;
}

static inline void *run_runner(void *argument) {
  runner *r = argument;
  irc_diag diag = {0};
  r->right = true;
  for (int i = 0; i < r->runs && r->right; i++) {
    memset(r->y, 0, r->size);
    r->right = irc_instance_run(r->instance, &diag) && memcmp(r->y, r->want, r->size) == 0;
  }
  return NULL;
}

static inline bool runs_right(runner *r) {
  run_runner(r);
  return r->right;
}

static inline void close_runner(runner *r) {
  irc_instance_free(r->instance);
  free(r->x);
  free(r->y);
  free(r->want);
}

// Forks with an instance that has run. `in_child` gives the child's verdict, after which the child
// frees everything. The parent's instance must still work.
static inline void check_child(const char *target, bool (*in_child)(runner *, irc_executable *)) {
  irc_diag diag = {0};
  irc_context *context = irc_context_new(3, -1, &diag);
  irc_executable *executable = compile_into(context, target, MOST_ROWS, 1, NULL);
  irc_context_free(context);
  runner r = open_runner(executable, 1);
  ck_assert(runs_right(&r));
  for (int uses = 0; uses < 2; uses++) {
    pid_t child = fork();
    if (child == 0) {
      alarm(60);
      bool right = uses == 0 || in_child(&r, executable);
      close_runner(&r);
      irc_executable_free(executable);
      _exit(!right);
    }
    int status = -1;
    ck_assert(waitpid(child, &status, 0) == child);
    ck_assert_int_eq(status, 0);
    ck_assert(runs_right(&r));
  }
  close_runner(&r);
  irc_executable_free(executable);
}

// Meanwhile this thread measures another instance, a launch at a time too, and frees it.
static inline void check_runs_from_several_threads(const char *target, int threads, int runs) {
  irc_diag diag = {0};
  irc_context *context = irc_context_new(threads, -1, &diag);
  irc_executable *executables[MOST_ROWS];
  runner runners[MOST_ROWS];
  pthread_t callers[MOST_ROWS];
  for (int i = 0; i < MOST_ROWS; i++) {
    executables[i] = compile_into(context, target, i + 1, i, NULL);
    runners[i] = open_runner(executables[i], i);
    runners[i].runs = runs;
  }
  irc_context_free(context);
  runner measured = open_runner(executables[0], 0);
  for (int i = 0; i < MOST_ROWS; i++) {
    ck_assert_int_eq(pthread_create(&callers[i], NULL, run_runner, &runners[i]), 0);
  }
  irc_options *options = irc_options_new();
  ck_assert(irc_options_set(options, "iterations", "2", &diag) &&
            irc_options_set(options, "warmup", "0", &diag) &&
            irc_options_set(options, "isolate", "on", &diag) &&
            irc_options_set(options, "ceilings", "off", &diag));
  irc_report *report = irc_instance_measure_with(measured.instance, options, &diag);
  ck_assert_msg(report != NULL, "%s", diag.message);
  ck_assert(memcmp(measured.y, measured.want, measured.size) == 0);
  irc_report_free(report);
  irc_options_free(options);
  close_runner(&measured);
  for (int i = 0; i < MOST_ROWS; i++) {
    pthread_join(callers[i], NULL);
    ck_assert_msg(runners[i].right, "thread %d", i);
    close_runner(&runners[i]);
    irc_executable_free(executables[i]);
  }
}

#endif
