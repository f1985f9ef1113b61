// Questions that several passes ask of the graph.
#ifndef IRC_PASSES_SUPPORT_MATCH_H
#define IRC_PASSES_SUPPORT_MATCH_H

#include "ir/builder.h"

// How far a pattern follows a chain of views, which keeps every pass linear.
enum { IRC_LONGEST_VIEW_CHAIN = 16 };

// Whether layouts have been chosen or kernels formed. The optimising passes then leave it alone.
bool irc_is_scheduled(const irc_function *function);

// A view whose every element is one of its operand's: any but `pad`.
bool irc_is_plain_view(irc_op op);

// What the value is a plain view of, or the value itself.
irc_value irc_view_source(const irc_function *function, irc_value value);

// Whether the value is a constant, or a plain view of one, that nothing else reads.
bool irc_is_private_constant(const irc_function *function, irc_value value, const int *uses);

// Whether the value is a constant whose elements are all the same, or a plain view of one.
bool irc_uniform_number(const irc_function *function, irc_value value, double *number);

// Whether the value is a `dequantize`, or a plain view of one.
bool irc_is_dequantized(const irc_function *function, irc_value value);

// Marks the values that are decoded from constants alone, an element at a time. Storing one would
// widen the weights. The caller frees the array.
bool *irc_find_compact_weights(const irc_function *function);

// Whether the result depends on the operands' values alone, so that it may be folded or shared.
bool irc_is_pure(const irc_instruction *instruction);

// Where the label stands in a contraction's list, or -1.
int irc_label_position(irc_ints labels, int64_t label);

// The one axis along which an operand of a pointwise op varies, counted among the result's `rank`
// axes. It is `rank` if the operand has one element, and -1 if it varies along several.
int irc_varying_axis(const irc_type *operand, int rank);

// Builds a copy of the instruction on operands whose shapes or element types may be new.
irc_value irc_reemit(irc_builder *b, const irc_instruction *instruction, const irc_value *operands);

// Whether two `contract`s label their axes alike.
bool irc_same_labels(const irc_instruction *a, const irc_instruction *b);

// Whether a slice takes each axis whole, or a fixed number of elements from a fixed start.
bool irc_is_fixed_slice(const irc_function *function, const irc_instruction *slice);

// An update gives its first operand, the destination, with some elements changed.
static inline bool irc_is_update(irc_op op) {
  return op == IRC_OP_UPDATE_SLICE || op == IRC_OP_SCATTER;
}

#endif
