// The part of irc that irc-run lacks: reading and compiling models, and the commands that need to.
#ifndef IRC_TOOLS_CLI_COMPILER_COMPILER_H
#define IRC_TOOLS_CLI_COMPILER_COMPILER_H

#include "targets/driver/compile.h"
#include "tools/cli/tool.h"

// A fresh copy of the session's model at source level, which the caller frees. Dimensions are bound
// by the options and the input files. It may be called again, even for standard input.
irc_module *irc_session_read_model(irc_session *session, irc_diag *diag);

// What the options ask of the compiler. The pipeline is --passes as it was given.
irc_compile_options irc_session_compile_options(const irc_session *session);

// Makes a list of passes that stops short of kernels go on with the default ones.
bool irc_complete_pipeline(irc_pipeline *pipeline, irc_arena *arena, irc_diag *diag);

// Reads the model, and sets session->executable to its compiled form.
bool irc_session_compile(irc_session *session, irc_listing listing, irc_diag *diag);

// Gives session->executable the kernels that measure the machine's ceilings.
bool irc_session_compile_ceilings(irc_session *session, irc_diag *diag);

// Runs the passes that --passes names on the module.
bool irc_session_lower(irc_session *session, irc_module *module, irc_diag *diag);

// irc's `load`; see tools/cli/tool.h.
bool irc_session_load(irc_session *session, irc_diag *diag);

irc_command_function irc_command_emit, irc_command_verify;

#endif
