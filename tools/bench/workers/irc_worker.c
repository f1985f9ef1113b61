// irc as a worker. It takes irc's options, and times plain runs with its own clock, not the
// report's. After a first argument of --empty-kernels, it times runs whose kernels do nothing.
#include "tools/bench/workers/serve.h"
#include "tools/cli/compiler/compiler.h"

#include <string.h>

typedef struct {
  bool (*step)(irc_instance *instance, irc_diag *diag);
  irc_instance *instance;
  irc_diag *diag;
} worker;

static void run(void *context, int64_t runs) {
  worker *self = context;
  while (runs-- > 0 && !irc_failed(self->diag)) {
    self->step(self->instance, self->diag);
  }
}

static size_t weight_bytes(const irc_executable *executable) {
  size_t bytes = 0;
  for (int i = 0; i < executable->constants.count; i++) {
    bytes += executable->constants.items[i].size;
  }
  return bytes;
}

static bool work(const irc_arguments *arguments, worker self) {
  irc_session session;
  if (irc_session_open(&session, arguments->models[0], arguments, self.diag) &&
      irc_instance_run(session.instance, self.diag) && irc_session_save(&session, self.diag)) {
    printf("compile_ns %lld\n", (long long)(session.ready_ns - arguments->console->start_ns));
    printf("weight_bytes %zu\n", weight_bytes(session.executable));
    self.instance = session.instance;
    serve(run, &self);
  }
  irc_session_close(&session);
  return !irc_failed(self.diag);
}

static bool work_plainly(const irc_arguments *arguments, irc_diag *diag) {
  return work(arguments, (worker){irc_instance_execute, .diag = diag});
}

static bool work_emptily(const irc_arguments *arguments, irc_diag *diag) {
  return work(arguments, (worker){irc_instance_rehearse, .diag = diag});
}

int main(int argc, char **argv) {
  bool empty = argc > 1 && strcmp(argv[1], "--empty-kernels") == 0;
  irc_tool tool = {
      .name = "irc-worker",
      .usage = "Usage: irc-worker [--empty-kernels] [OPTION...] MODEL\n",
      .compiles = true,
      .load = irc_session_load,
      .compile_ceilings = irc_compile_ceilings_for,
      .commands = {[IRC_COMMAND_RUN] = empty ? work_emptily : work_plainly},
  };
  return irc_tool_main(&tool, argc - empty, argv + empty);
}
