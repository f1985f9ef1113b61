// The call graph, and the limits on it.
#ifndef IRC_IR_CALLS_H
#define IRC_IR_CALLS_H

#include "ir/module.h"

// Positions in irc_module.functions. Zero it before use, and free its items after.
typedef IRC_VECTOR(int) irc_function_order;

// Lists the entries and what they call, and with `unused` the other functions too, each after those
// that it calls, and main last. Fails when calls nest too deeply, would inline to too many
// instructions, or would store a state twice in one run.
bool irc_order_functions(const irc_module *module, bool unused, irc_function_order *order,
                         irc_diag *diag);

#endif
