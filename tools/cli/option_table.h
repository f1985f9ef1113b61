// The table of flags, and how each one's value is stored.
#ifndef IRC_TOOLS_CLI_OPTION_TABLE_H
#define IRC_TOOLS_CLI_OPTION_TABLE_H

#include "tools/cli/options.h"

typedef struct irc_option irc_option;

struct irc_option {
  const char *flag;       // NULL in a heading of the help
  const char *value_name; // empty when it takes no value; "a|b" lists the choices
  const char *help;
  bool needs_compiler;
  unsigned commands; // a bit for each command that it suits
  // `value` is NULL when it takes none.
  bool (*parse)(irc_options *options, const irc_option *option, const char *value, irc_diag *diag);
  size_t field; // its offset in irc_options
  int64_t least, most;
  double highest;
  irc_command command;
};

// The row at `index`, or NULL past the end.
const irc_option *irc_option_at(int index);

#endif
