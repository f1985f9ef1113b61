// What compiling a language model chooses where the options are silent.
#ifndef IRC_TARGETS_DRIVER_LANGUAGE_H
#define IRC_TARGETS_DRIVER_LANGUAGE_H

#include "ir/module.h"
#include "runtime/run/options.h"

// The model in a GGUF file, at source level.
irc_module *irc_read_language_model(const char *path, const irc_options *options, irc_diag *diag);

// A choice of --precision, for any module. It may be NULL.
int irc_precision_for(const irc_options *options, const irc_module *module);

#endif
