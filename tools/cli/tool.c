// From the command line to the exit status.
#include "tools/cli/tool.h"

#include "tools/cli/signals.h"

#include <assert.h>

static bool print_version(const irc_arguments *arguments, irc_diag *diag) {
  irc_text text = {0};
  irc_text_format(&text, "%s %s\n", arguments->tool->name, irc_version());
  return irc_console_print(arguments->console, &text, diag);
}

static bool print_help(const irc_arguments *arguments, irc_diag *diag) {
  irc_text text = {0};
  irc_arguments_help(arguments->tool, &text);
  return irc_console_print(arguments->console, &text, diag);
}

static bool perform(const irc_arguments *arguments, irc_diag *diag) {
  static irc_command_function *const shared[IRC_COMMAND_COUNT] = {
      [IRC_COMMAND_RUN] = irc_command_run,
      [IRC_COMMAND_REPORT] = irc_command_report,
      [IRC_COMMAND_SWEEP] = irc_command_sweep,
      [IRC_COMMAND_COMPARE] = irc_command_compare,
      [IRC_COMMAND_DEVICES] = irc_command_devices,
      [IRC_COMMAND_VERSION] = print_version,
      [IRC_COMMAND_HELP] = print_help,
  };
  irc_command_function *own = arguments->tool->commands[arguments->command];
  return (own != NULL ? own : shared[arguments->command])(arguments, diag);
}

int irc_tool_main(const irc_tool *tool, int argc, char **argv) {
  irc_signals_install();
  irc_console console = irc_console_open(tool->name);
  irc_arena arena = {0};
  irc_diag diag = {0};
  irc_arguments arguments = irc_arguments_default(tool, &console, &arena);
  if (!irc_arguments_parse(&arguments, argc - 1, argv + 1, &diag) ||
      !irc_arguments_finish(&arguments, &diag) || !perform(&arguments, &diag)) {
    assert(irc_failed(&diag));
    irc_console_error(&console, &diag);
  }
  irc_console_clear(&console);
  irc_arena_free(&arena);
  return (int)diag.status;
}
