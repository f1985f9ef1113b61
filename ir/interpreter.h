// The interpreter: the plain reference for every op, at any stage of the passes.
#ifndef IRC_IR_INTERPRETER_H
#define IRC_IR_INTERPRETER_H

#include "ir/module.h"

// Told of each of the entry's values as it is computed. The tensor lasts only for the call. What
// it writes to the elements of a pointwise op's result is what the later instructions read.
typedef struct {
  void (*value)(void *context, irc_value value, const irc_tensor *tensor);
  void *context;
  int64_t *sizes; // takes the values that the first `size_count` sizes end with
  int size_count;
} irc_observer;

// Runs an entry. The outputs' data goes in `store`. A failed `expect` is IRC_CHECK_FAILED.
// Where shapes vary, the inputs' decide the dimensions, and the outputs have their real ones.
// `states` has the memory of each of the module's states, which a run that succeeds updates; with
// NULL they are zeros. `observer` may be NULL.
bool irc_interpret_entry(irc_module *module, int entry, void *const *states,
                         const irc_tensor *inputs, irc_tensor *outputs, irc_store *store,
                         const irc_observer *observer, irc_diag *diag);

// The first run of main.
static inline bool irc_interpret(irc_module *module, const irc_tensor *inputs, irc_tensor *outputs,
                                 irc_store *store, const irc_observer *observer, irc_diag *diag) {
  return irc_interpret_entry(module, 0, NULL, inputs, outputs, store, observer, diag);
}

// The module's states as zeros, in `store`; or NULL after an error.
void **irc_interpreter_states(const irc_module *module, irc_store *store, irc_diag *diag);

// Computes one instruction's results, into `store`, from its operands' values. Nothing in it
// may vary.
bool irc_evaluate(irc_module *module, const irc_instruction *instruction,
                  const irc_tensor *operands, irc_tensor *results, irc_store *store,
                  irc_diag *diag);

// One element of a pointwise op whose (last) operand has type `from` and whose result has type
// `to`.
irc_scalar irc_evaluate_scalar(irc_op op, irc_dtype from, irc_dtype to, const irc_scalar *operands);

#endif
