// Compiling a module for a target.
#ifndef IRC_TARGETS_DRIVER_COMPILE_H
#define IRC_TARGETS_DRIVER_COMPILE_H

#include "targets/plan/backend.h"

// Runs options->pipeline on the module, with the target's facts. `times` may be NULL.
bool irc_apply_passes(irc_module *module, const irc_compile_options *options, irc_pass_times *times,
                      irc_diag *diag);

// Lowers the module in place and compiles it, for the CPU or Vulkan. The executable does not refer
// to the module.
irc_executable *irc_compile(irc_module *module, const irc_compile_options *options, irc_diag *diag);

// An executable with all but code: the model's name and source, its states, and each entry's ports.
irc_executable *irc_describe(irc_module *module, irc_target target, irc_diag *diag);

// An executable with the code of the kernels that measure the machine, and no launches. It has only
// the dots that the model uses, and so needs no more of a machine than the model does.
irc_executable *irc_compile_ceilings(const irc_compile_options *options,
                                     const irc_executable *model, irc_diag *diag);

#endif
