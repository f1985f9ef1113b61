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

// What a function comes to, with all that it runs.
typedef struct {
  bool listed;
  bool stores;                   // it has a `store`
  const irc_instruction *effect; // one that cannot stand in a branch or a loop, or NULL
  int height;                    // of the calls below it
  double size;                   // its instructions once inlined
} irc_call_summary;

// For each function that an entry reaches, or NULL after one of those errors. The caller frees it.
irc_call_summary *irc_summarise_calls(const irc_module *module, irc_diag *diag);

// How many steps of a `repeat` make one round of the loop that it becomes; 0 if it is unrolled.
int64_t irc_steps_per_round(const irc_call_summary *step, int64_t times);

#endif
