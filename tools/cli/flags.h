// The rows of runtime/run/options.def, as the command line sees them.
#ifndef IRC_TOOLS_CLI_FLAGS_H
#define IRC_TOOLS_CLI_FLAGS_H

#include "tools/cli/arguments.h"

typedef struct irc_flag irc_flag;

struct irc_flag {
  bool needs_compiler;
  unsigned commands; // a bit for each command that it suits
  irc_option option; // its flag is NULL in a heading of the help
  // What a flag does that is not simply stored. `value` is NULL when it takes none.
  bool (*take)(irc_arguments *arguments, const irc_flag *flag, const char *value, irc_diag *diag);
  irc_command command; // which it asks for
};

// The row at `index`, or NULL past the end.
const irc_flag *irc_flag_at(int index);

bool irc_flag_take(irc_arguments *arguments, const irc_flag *flag, const char *value,
                   irc_diag *diag);

#endif
