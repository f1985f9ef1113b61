// The irc-run command.
#include "tools/cli/tool.h"

int main(int argc, char **argv) {
  static const irc_tool tool = {
      .name = "irc-run",
      .usage = "Usage: irc-run [OPTION...] MODEL.ircx\n"
               "       irc-run --compare OLD NEW\n\n"
               "Runs and profiles a model that 'irc --emit ircx' has compiled.\n",
      .load = irc_session_load_compiled,
  };
  return irc_tool_main(&tool, argc, argv);
}
