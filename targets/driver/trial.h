// Running the start of a model while it is imported, to find a bound for an extent.
#ifndef IRC_TARGETS_DRIVER_TRIAL_H
#define IRC_TARGETS_DRIVER_TRIAL_H

#include "ir/read.h"

// The `run` of irc_read_options, on this machine's CPU. Their `context` is an irc_options, or NULL.
int64_t irc_run_trial(irc_module *module, const irc_read_options *options, irc_diag *diag);

#endif
