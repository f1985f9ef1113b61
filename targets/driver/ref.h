// The reference target: an executor that runs the interpreter, with a launch for each instruction.
#ifndef IRC_TARGETS_DRIVER_REF_H
#define IRC_TARGETS_DRIVER_REF_H

#include "ir/module.h"
#include "runtime/program/executor.h"

// Adds the launches to `executable`, which is irc_describe's account of `module`. Both must outlive
// the executor. It runs whole programs only, its launches have no bindings, and a failed `expect`
// fails the run itself.
irc_executor *irc_ref_executor_new(irc_module *module, irc_executable *executable, irc_diag *diag);

// Adds the launches likewise, and gives the module to the executable, for irc_executor_new.
void irc_ref_attach(irc_module *module, irc_executable *executable);

#endif
