// Turning the signals that are no fault of irc's into a message and an exit status.
#ifndef IRC_TOOLS_CLI_SIGNALS_H
#define IRC_TOOLS_CLI_SIGNALS_H

void irc_signals_install(void);

#endif
