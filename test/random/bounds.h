// How far a correct target may be from the interpreter, element by element.
#ifndef IRC_TEST_RANDOM_BOUNDS_H
#define IRC_TEST_RANDOM_BOUNDS_H

#include "ir/module.h"
#include "runtime/program/executable.h"

// A value, and for each element a bound on its error. An infinite bound says that rounding may
// change the element altogether, as it may the result of comparing two close numbers.
typedef struct {
  irc_tensor value;
  double *errors;
} bounded;

// Interprets an entry of primitives, carrying the bounds along, into `states` too. The factors
// of products may be rounded to `precision`. `all_finite` is cleared unless the
// convolutions had only finite factors.
bool interpret_with_bounds(irc_module *module, int entry, bounded *states, const irc_tensor *inputs,
                           irc_precision precision, bounded *outputs, bool *all_finite,
                           irc_store *store, irc_diag *diag);

#endif
