// The part of irc that irc-run lacks: reading and compiling models, and the commands that need to.
#ifndef IRC_TOOLS_CLI_COMPILER_COMPILER_H
#define IRC_TOOLS_CLI_COMPILER_COMPILER_H

#include "targets/driver/api.h"
#include "tools/cli/tool.h"

// A compiler with the session's options and input files, which the caller frees.
irc_compiler *irc_session_compiler(const irc_session *session);

// A fresh copy of the session's model at source level, which the caller frees. It may be called
// after compiling, even for standard input.
irc_module *irc_session_read_model(irc_session *session, const irc_compiler *compiler,
                                   irc_diag *diag);

// Sets session->executable to the model's compiled form.
bool irc_session_compile(irc_session *session, const irc_compiler *compiler, irc_diag *diag);

// irc's `load`; see tools/cli/tool.h.
bool irc_session_load(irc_session *session, irc_diag *diag);

irc_command_function irc_command_run_or_prompt, irc_command_emit, irc_command_verify;

int irc_command_main(int argc, char **argv);

#endif
