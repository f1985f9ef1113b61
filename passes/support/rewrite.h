// The frame of a pass: read a function, and build its successor.
//
//   irc_rewrite r = irc_rewrite_begin(module, function, diag);
//   while (irc_rewrite_next(&r)) {
//     if (r.instruction->op == ...) {
//       irc_rewrite_replace(&r, irc_binary(&r.b, ..., r.operands[0], ...));
//     }
//   }
//   return irc_rewrite_end(&r);
#ifndef IRC_PASSES_SUPPORT_REWRITE_H
#define IRC_PASSES_SUPPORT_REWRITE_H

#include "ir/builder.h"

typedef struct {
  irc_builder b; // builds the new function, stamping the current instruction's origin
  irc_function *old;
  irc_value *mapped; // the new value of each old one
  irc_value *reads;  // the new function's one read of each state, plus 1

  irc_value value; // the current instruction
  const irc_instruction *instruction;
  irc_value *operands; // its operands, as new values
  bool settled;        // it has been kept, replaced or dropped
  int first_built;     // the first new value that was built for it
} irc_rewrite;

irc_rewrite irc_rewrite_begin(irc_module *module, irc_function *old, irc_diag *diag);

// Keeps the current instruction unless it is settled, then moves to the next one after the
// parameters. Returns false at the end, or after an error.
bool irc_rewrite_next(irc_rewrite *r);

// Copies the current instruction, on r->operands.
irc_value irc_rewrite_keep(irc_rewrite *r);
// A value built for the current instruction takes its name; an older one gains its origin.
void irc_rewrite_replace(irc_rewrite *r, irc_value replacement);
void irc_rewrite_drop(irc_rewrite *r);

// Returns the outputs that the pass has not. The new function takes the old one's place and
// address, or is discarded after an error.
bool irc_rewrite_end(irc_rewrite *r);

// How many operands and outputs refer to each value. The caller frees the array.
int *irc_count_uses(const irc_function *function);

#endif
