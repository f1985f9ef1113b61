// The irc command's start. The rest may be in a library.
#include "tools/cli/compiler/compiler.h"

int main(int argc, char **argv) {
  return irc_command_main(argc, argv);
}
