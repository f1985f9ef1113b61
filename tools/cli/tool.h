// What irc and irc-run have in common: from the command line to the exit status.
#ifndef IRC_TOOLS_CLI_TOOL_H
#define IRC_TOOLS_CLI_TOOL_H

#include "tools/cli/session.h"

typedef bool irc_command_function(const irc_arguments *arguments, irc_diag *diag);

struct irc_tool {
  const char *name;
  const char *usage; // the top of the help
  bool compiles;
  // Sets session->executable from session->path.
  bool (*load)(irc_session *session, irc_diag *diag);
  // As in irc_options. NULL in a tool that cannot compile.
  irc_executable *(*compile_ceilings)(const irc_options *options, const irc_executable *model,
                                      irc_diag *diag);
  // The commands that need the compiler; the rest are the same for every tool.
  irc_command_function *commands[IRC_COMMAND_COUNT];
  const struct irc_pass *extra_passes; // more passes that --passes may name
  int extra_pass_count;
};

int irc_tool_main(const irc_tool *tool, int argc, char **argv);

irc_command_function irc_command_run, irc_command_report, irc_command_sweep, irc_command_compare,
    irc_command_explore, irc_command_devices;

#endif
