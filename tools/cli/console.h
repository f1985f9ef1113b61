// All that the tools print: results on standard output; notes, errors and progress on standard
// error.
#ifndef IRC_TOOLS_CLI_CONSOLE_H
#define IRC_TOOLS_CLI_CONSOLE_H

#include "irc/runtime.h"
#include "runtime/base/text.h"

typedef struct {
  const char *program;
  int64_t start_ns; // when the tool started
  int64_t drawn_ns; // when the progress bar was last drawn, or 0 while it is not showing
  bool has_terminal;
} irc_console;

irc_console irc_console_open(const char *program);

// Sets the callbacks, which print notes and listings, and draw a bar once the tool has run for a
// second on a terminal.
void irc_console_listen(irc_console *console, irc_options *options);
// Erases the bar. Call it before anything else writes to standard output.
void irc_console_clear(irc_console *console);

// Writes results, in which users' text is already printable, and frees the text.
bool irc_console_print(irc_console *console, irc_text *text, irc_diag *diag);

// These three write to standard error, and make their text printable.
void irc_console_log(irc_console *console, const char *lines);
void irc_console_note(irc_console *console, const char *message);
void irc_console_error(irc_console *console, const irc_diag *diag);

#endif
