// Inside the public compiler, for the commands that stop short of an executable.
#ifndef IRC_TARGETS_DRIVER_API_H
#define IRC_TARGETS_DRIVER_API_H

#include "irc/compiler.h"

#include "ir/read.h"
#include "runtime/run/options.h"
#include "targets/driver/compile.h"

struct irc_compiler {
  irc_options options;
  IRC_VECTOR(irc_given_input) inputs, weights;
  irc_context *context; // or NULL
  irc_listing listing;
  const irc_pass *extra_passes; // more that the lists of passes may name
  int extra_pass_count;
  irc_arena arena;
};

typedef struct {
  enum { IRC_MODEL_FILE, IRC_MODEL_TEXT, IRC_MODEL_ONNX } form;
  const char *path;
  irc_bytes bytes; // unless it is a file
} irc_model;

// The model at source level, with its dimensions bound by the options and the inputs.
irc_module *irc_compiler_read(const irc_compiler *compiler, irc_model model, irc_diag *diag);

// Runs the passes that the options name, and no others.
bool irc_compiler_run_passes(const irc_compiler *compiler, irc_module *module, irc_diag *diag);

// What the options ask of a compilation, with the list of passes as it was given.
irc_compile_options irc_compile_options_of(const irc_compiler *compiler);
// The same, with the list of passes that their target needs.
bool irc_compiler_settle(const irc_compiler *compiler, irc_compile_options *settled,
                         irc_arena *arena, irc_diag *diag);

// The `compile_ceilings` of irc_options.
irc_executable *irc_compile_ceilings_for(const irc_options *options, const irc_executable *model,
                                         irc_diag *diag);

#endif
