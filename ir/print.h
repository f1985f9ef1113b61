// Printing a module as IR text, which parses and prints again to the same bytes.
#ifndef IRC_IR_PRINT_H
#define IRC_IR_PRINT_H

#include "ir/module.h"
#include "runtime/base/text.h"

// Constants are written out in full, unless they came from `load` or `random`.
bool irc_print(irc_module *module, irc_text *text, irc_diag *diag);

// Writes the text to `path`, and large constants to a safetensors file beside it.
bool irc_print_to_file(irc_module *module, const char *path, irc_diag *diag);

// A listing for people, with large constants left out. It does not parse.
void irc_print_brief(irc_module *module, irc_text *text);

#endif
