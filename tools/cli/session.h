// A model made ready to run: an instance, bound to the inputs that were read or made up.
#ifndef IRC_TOOLS_CLI_SESSION_H
#define IRC_TOOLS_CLI_SESSION_H

#include "runtime/program/inputs.h"
#include "runtime/program/outputs.h"
#include "tools/cli/arguments.h"

// It must not move while it is open.
typedef struct {
  irc_arguments arguments; // a copy
  const char *path;
  irc_inputs inputs;
  irc_outputs outputs; // the visible ones
  irc_executable *executable;
  const irc_entry *entry; // the one that --entry names
  irc_instance *instance;
  bool is_language_model; // and no entry is named, so no inputs are bound
  int64_t ready_ns;       // by irc_now_ns: when the instance was ready, before inputs were made up
} irc_session;

// Close the session whether or not this succeeds.
bool irc_session_open(irc_session *session, const char *path, const irc_arguments *arguments,
                      irc_diag *diag);

// The first step of opening, for a command that runs nothing: reads the input files.
bool irc_session_begin(irc_session *session, const char *path, const irc_arguments *arguments,
                       irc_diag *diag);

// The `load` of a tool, for a .ircx file.
bool irc_session_load_compiled(irc_session *session, irc_diag *diag);

// Makes up the inputs again, after a change to `arguments.at`.
bool irc_session_bind(irc_session *session, irc_diag *diag);

// Binds `outputs` to the instance.
bool irc_session_bind_outputs(irc_session *session, irc_diag *diag);

// Gives `outputs` the shapes of the last run.
bool irc_session_take_shapes(irc_session *session, irc_diag *diag);

// Does that, and writes the outputs to --output-dir.
bool irc_session_save(irc_session *session, irc_diag *diag);

// Runs the model --runs times between one transfer of the inputs and one of the outputs, and saves
// the outputs. When an `expect` fails they are still saved, and *failed_check has the error.
bool irc_session_run(irc_session *session, irc_diag *failed_check, irc_diag *diag);

void irc_session_close(irc_session *session);

#endif
