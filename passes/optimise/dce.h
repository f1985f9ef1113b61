// Finding and removing dead code, for the passes that make some.
#ifndef IRC_PASSES_OPTIMISE_DCE_H
#define IRC_PASSES_OPTIMISE_DCE_H

#include "ir/module.h"

// Whether an output or an effect needs each value. The caller frees the array.
bool *irc_find_live(const irc_module *module, const irc_function *function);

// Removes the functions that no entry reaches, and renumbers the rest.
void irc_remove_unused_functions(irc_module *module);

// Marks the instructions that are effects, or that run one.
void irc_want_effects(const irc_module *module, const irc_function *function, bool *wanted);

#endif
