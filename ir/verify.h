// Checking that a module keeps the IR's rules.
#ifndef IRC_IR_VERIFY_H
#define IRC_IR_VERIFY_H

#include "ir/module.h"

bool irc_verify(irc_module *module, irc_diag *diag);

#endif
