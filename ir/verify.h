// Checking that a module keeps the IR's rules.
#ifndef IRC_IR_VERIFY_H
#define IRC_IR_VERIFY_H

#include "ir/module.h"

bool irc_verify(irc_module *module, irc_diag *diag);

// The part of that which checks that each dimension that varies has one value before it is used:
// from the shape of an input, or from a `set_dim`. The calls must be within their limits.
bool irc_check_sizes_known(const irc_module *module, irc_diag *diag);

#endif
