// Cutting a parsed program at values inside its entry, as --output and --input ask.
#ifndef IRC_IR_TEXT_CUT_H
#define IRC_IR_TEXT_CUT_H

#include "ir/read.h"

// What is then no longer needed is left for the passes to remove.
bool irc_cut_program(irc_module *module, const irc_read_options *options, irc_diag *diag);

#endif
