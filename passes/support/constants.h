// Computing, while compiling, values that depend on no input.
#ifndef IRC_PASSES_SUPPORT_CONSTANTS_H
#define IRC_PASSES_SUPPORT_CONSTANTS_H

#include "ir/builder.h"

// Roughly the element steps that the interpreter takes over an instruction of the function.
// It is infinite for one that is never evaluated while compiling.
double irc_evaluation_work(const irc_function *function, const irc_instruction *instruction);

// A constant's elements. A splat is written out into `store`, and so not kept by the module.
bool irc_constant_tensor(irc_module *module, irc_instruction *constant, irc_store *store,
                         irc_tensor *tensor, irc_diag *diag);

// Computes a value into `store`, if it comes from constants by a few instructions and within
// `most_work`. Returning false is not an error.
bool irc_try_evaluate(irc_module *module, const irc_function *function, irc_value value,
                      double most_work, irc_store *store, irc_tensor *tensor);

// Zeroed memory of the module's, for what a pass makes of one of its tensors, or NULL after an
// error. The same source, type and variant get the same memory in every entry; *is_new is set the
// first time. A NULL source always gets new memory.
void *irc_derived_data(irc_builder *b, const irc_tensor *source, irc_dtype dtype, int64_t variant,
                       size_t size, bool *is_new);

static inline double irc_element(const irc_tensor *tensor, int64_t index) {
  irc_dtype dtype = tensor->type.dtype;
  return irc_scalar_to_double(dtype, irc_scalar_load(dtype, tensor->data, index));
}

#endif
