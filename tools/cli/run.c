// The default command: run the model and summarise its outputs.
#include "tools/cli/tool.h"

static bool run(irc_session *session, irc_diag *diag) {
  int64_t runs = session->options.runs;
  // Runs may be as short as a clock read, and someone may be timing them from outside.
  int64_t runs_per_step = runs / 100 + 1;
  for (int64_t done = 0; done < runs;) {
    irc_progress_step(&session->progress, "running", (double)done / (double)runs);
    for (int64_t end = done + irc_min(runs - done, runs_per_step); done < end; done++) {
      if (!irc_session_run(session, diag)) {
        return false;
      }
    }
  }
  if (!irc_session_collect(session, diag)) {
    return false;
  }
  irc_text text = {0};
  irc_outputs_summarise(&session->outputs, session->executable, &text);
  return irc_console_print(session->options.console, &text, diag);
}

bool irc_command_run(const irc_options *options, irc_diag *diag) {
  irc_session session;
  bool ok = irc_session_open(&session, options->models[0], options, diag) && run(&session, diag);
  irc_session_close(&session);
  return ok;
}
