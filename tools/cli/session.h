// A model made ready to run: its executable, an executor, and its inputs already written.
#ifndef IRC_TOOLS_CLI_SESSION_H
#define IRC_TOOLS_CLI_SESSION_H

#include "runtime/program/inputs.h"
#include "runtime/program/outputs.h"
#include "tools/cli/options.h"

// It must not move while it is open.
typedef struct {
  irc_options options; // a copy
  const char *path;
  irc_progress progress;
  irc_inputs inputs;
  irc_outputs outputs; // after irc_session_collect
  irc_executable *executable;
  irc_executor *executor;
  int64_t ready_ns; // by irc_now_ns: when the executor was ready, before inputs were made up

  // What the tool's `load` keeps until the session closes.
  bool has_read_model;
  void *model;
  void (*free_model)(void *model);
} irc_session;

// Close the session whether or not this succeeds.
bool irc_session_open(irc_session *session, const char *path, const irc_options *options,
                      irc_diag *diag);

// The first step of opening, for a command that runs nothing: reads the input files.
bool irc_session_begin(irc_session *session, const char *path, const irc_options *options,
                       irc_diag *diag);

// The `load` of a tool, for a .ircx file.
bool irc_session_load_compiled(irc_session *session, irc_diag *diag);

// One plain run.
bool irc_session_run(irc_session *session, irc_diag *diag);

// After a run: reads the outputs, writes them to --output-dir, and performs each `expect`.
bool irc_session_collect(irc_session *session, irc_diag *diag);

void irc_session_close(irc_session *session);

#endif
