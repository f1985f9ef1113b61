// What --verify's comparison hands on to its search for the cause.
#ifndef IRC_TOOLS_CLI_COMPILER_VERIFY_H
#define IRC_TOOLS_CLI_COMPILER_VERIFY_H

#include "targets/driver/hunt/hunt.h"
#include "tools/cli/compiler/compiler.h"

typedef struct {
  irc_session session;
  irc_module *module; // the model as it was read; NULL for a compiled one
  int entry;
  irc_tensor *inputs;
  void **states;   // the interpreter's; NULL until it has run
  irc_store store; // of those
  irc_accuracy accuracy;
  bool has_expected_files;
  bool fails_a_check; // an `expect`
} irc_verifier;

// Describes the session's outputs beside the wanted ones, and likewise the states if the
// interpreter has run. Returns false on an error, and puts a wrong result in `verdict`.
bool irc_verifier_compare(const irc_verifier *verifier, const irc_tensor *wanted, irc_text *text,
                          irc_diag *verdict, irc_diag *diag);

// verify_language.c. It stops at the first wrong step, which running again does not change.
bool irc_verify_language_model(irc_verifier *verifier, irc_diag *verdict, irc_diag *diag);

// Runs the target and the interpreter side by side from the start, and gives the first run, from 1,
// after which they differ; or else the last. It leaves `states` as they were before that run.
bool irc_find_wrong_run(irc_verifier *verifier, int64_t *run, irc_diag *diag);

// Prints where the target first goes wrong, and writes a reproducer. A search that fails only gives
// a note, as the mismatch is the error. Returns true if the outputs differ by rounding alone.
bool irc_explain_mismatch(irc_verifier *verifier);

#endif
