// What --verify's comparison hands on to its search for the cause.
#ifndef IRC_TOOLS_CLI_COMPILER_VERIFY_H
#define IRC_TOOLS_CLI_COMPILER_VERIFY_H

#include "targets/driver/hunt/hunt.h"
#include "tools/cli/compiler/compiler.h"

typedef struct {
  irc_session session;
  irc_module *module; // the model as it was read; NULL for a compiled one
  irc_tensor *inputs;
  irc_accuracy accuracy;
  bool has_expected_files;
} irc_verifier;

// Prints where the target first goes wrong, and writes a reproducer. A search that fails only gives
// a note, as the mismatch is the error.
void irc_explain_mismatch(irc_verifier *verifier);

#endif
