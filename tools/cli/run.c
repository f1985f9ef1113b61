// The default command: run the model and summarise its outputs.
#include "tools/cli/language.h"
#include "tools/cli/tool.h"

static bool run(irc_session *session, irc_diag *diag) {
  irc_diag failed_check = {0};
  if (!irc_session_run(session, &failed_check, diag)) {
    return false;
  }
  if (irc_failed(&failed_check)) {
    *diag = failed_check;
    return false;
  }
  irc_text text = {0};
  irc_outputs_summarise(&session->outputs, session->entry, &text);
  return irc_console_print(session->arguments.console, &text, diag);
}

bool irc_command_run(const irc_arguments *arguments, irc_diag *diag) {
  irc_session session;
  bool ok = irc_session_open(&session, arguments->models[0], arguments, diag) &&
            (session.is_language_model ? irc_language_run : run)(&session, diag);
  irc_session_close(&session);
  return ok;
}
