// A decoder's past as state. Each input `past...` that has an output `present...` becomes a cache
// with room for the longest, which a concatenation extends in place.
#ifndef IRC_IR_ONNX_PAST_H
#define IRC_IR_ONNX_PAST_H

#include "ir/onnx/importer.h"

typedef struct {
  const char *name;
  irc_type type;
  bool is_kept;
} irc_onnx_model_input;

// Marks the inputs that are kept, and changes the types of the rest to what a caller can give.
void irc_onnx_choose_pasts(irc_onnx_importer *importer, irc_onnx_model_input *inputs, int count);
// Once the parameters are made: gives the pasts their length, and their names their values.
void irc_onnx_bind_pasts(irc_onnx_importer *importer, const irc_onnx_scope *scope);

// The concatenation as an update of a cache, or IRC_NO_VALUE if `first` is no past.
irc_value irc_onnx_append(irc_onnx_importer *importer, irc_value first, irc_value second, int axis);

// In a branch of the main graph's `If`: replaces each of its results that is only a present by
// the whole of its cache. Returns their new length, or IRC_NO_VALUE if that is not needed.
irc_value irc_onnx_branch_pasts(irc_onnx_node *n, irc_value *results);
// That length, after the branches.
void irc_onnx_set_past_length(irc_onnx_importer *importer, irc_value length);

// Stores the output if it is a present, and returns whether it was.
bool irc_onnx_store_present(irc_onnx_importer *importer, const char *name, irc_value value);

#endif
