// irc as a worker. It takes irc's options, and times plain runs with its own clock, not the
// report's. With IRC_WORKER_EMPTY set, it times runs whose kernels do nothing.
#include "tools/bench/workers/serve.h"
#include "tools/cli/compiler/compiler.h"

typedef struct {
  irc_executor *executor;
  irc_run request;
  irc_diag *diag;
} worker;

static void run(void *context, int64_t runs) {
  worker *self = context;
  while (runs-- > 0 && self->executor->methods->run(self->executor, &self->request, self->diag)) {
  }
}

static bool work(const irc_options *options, irc_diag *diag) {
  irc_session session;
  if (irc_session_open(&session, options->models[0], options, diag) &&
      irc_session_run(&session, diag) && irc_session_collect(&session, diag)) {
    printf("compile_ns %lld\n", (long long)(session.ready_ns - options->console->start_ns));
    irc_run_kind kind = getenv("IRC_WORKER_EMPTY") != NULL ? IRC_RUN_EMPTY : IRC_RUN_PLAIN;
    serve(run, &(worker){session.executor, {.kind = kind}, diag});
  }
  irc_session_close(&session);
  return !irc_failed(diag);
}

int main(int argc, char **argv) {
  static const irc_tool tool = {
      .name = "irc-worker",
      .usage = "Usage: irc-worker [OPTION...] MODEL\n",
      .compiles = true,
      .load = irc_session_load,
      .commands = {[IRC_COMMAND_RUN] = work},
  };
  return irc_tool_main(&tool, argc, argv);
}
