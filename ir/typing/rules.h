// The type rules that ir/ops.def names, and what they share.
#ifndef IRC_IR_TYPING_RULES_H
#define IRC_IR_TYPING_RULES_H

#include "ir/attributes.h"
#include "runtime/base/limits.h"

#include <inttypes.h>

typedef struct {
  const irc_module *module;
  const irc_function *function;
  irc_instruction *instruction; // every attribute is present, at its default if it was not given
  irc_type *result;             // starts as the first operand's type
  irc_attr *attrs;
  bool given[IRC_MAX_ATTRS];
  irc_arena *arena;
  irc_diag *diag;
  irc_sizes *sizes;
} irc_typing;

// A rule checks the operands, puts the attributes in normal form, and sets the result's type.
typedef bool irc_type_rule(irc_typing *t);

irc_type_rule irc_rule_leaf, irc_rule_iota, irc_rule_pointwise, irc_rule_predicate, irc_rule_cast,
    irc_rule_where, irc_rule_same, irc_rule_expect, irc_rule_assume, irc_rule_state, irc_rule_norm,
    irc_rule_batch_norm, irc_rule_draw, irc_rule_size, irc_rule_set_dim;
irc_type_rule irc_rule_call, irc_rule_branch, irc_rule_loop;
irc_type_rule irc_rule_reshape, irc_rule_transpose, irc_rule_broadcast, irc_rule_slice,
    irc_rule_pad, irc_rule_gather, irc_rule_gather_elements, irc_rule_concat, irc_rule_update_slice,
    irc_rule_scatter;
irc_type_rule irc_rule_reduce, irc_rule_arg_reduce, irc_rule_along_axis, irc_rule_arg_sort,
    irc_rule_top_k, irc_rule_contract, irc_rule_matmul, irc_rule_attention;
irc_type_rule irc_rule_unpack, irc_rule_dequantize, irc_rule_quantize, irc_rule_round_to_int8;
irc_type_rule irc_rule_window, irc_rule_conv, irc_rule_conv_transpose, irc_rule_pool;

static inline const irc_type *irc_rule_operand(const irc_typing *t, int position) {
  return &irc_operand(t->function, t->instruction, position)->type;
}

// An operand's type as a printf argument.
#define IRC_OPERAND_TEXT(t, position) IRC_TYPE_TEXT(t, irc_rule_operand(t, position))
#define IRC_TYPE_TEXT(t, type) irc_type_name_in((t)->sizes, type).text
#define IRC_SIZE_TEXT(t, size) irc_size_name((t)->sizes, size).text

// Whether a <= b can hold. If it holds only in some runs, the instruction will refuse the others.
bool irc_rule_needs(irc_typing *t, int64_t a, int64_t b);

// Fails with the op's name in front of the message.
IRC_PRINTF(2) bool irc_rule_fail(irc_typing *t, const char *format, ...);

irc_attr *irc_rule_attr(irc_typing *t, const char *name);
bool irc_rule_given(irc_typing *t, const char *name);
void irc_rule_set_ints(irc_typing *t, const char *name, const int64_t *items, int count);

// Checks an axis of a tensor of this rank, and makes it count from the front.
bool irc_rule_wrap_axis(irc_typing *t, int64_t *axis, int rank);
// The same for the attribute `axis`, on the result's rank. Returns -1 after an error.
int irc_rule_axis(irc_typing *t);
// The same for a list of different axes, which is all of them, rising, if it was not given.
// Returns their number, or -1 after an error.
int irc_rule_axes(irc_typing *t, const char *name, int64_t *axes);

// Gives a list `count` items in [lowest, highest]. One item stands for all, and an absent list is
// all `fallback`. Returns NULL after an error.
const int64_t *irc_rule_list(irc_typing *t, const char *name, int count, int64_t fallback,
                             int64_t lowest, int64_t highest);

// Checks that operands first..last, where present, have one element type.
bool irc_rule_same_dtype(irc_typing *t, int first, int last);

// Widens `shape` to what it and `other` broadcast to, if they do.
bool irc_broadcast_shape(irc_type *shape, const irc_type *other);
bool irc_broadcasts_to(const irc_type *from, const irc_type *to);

#endif
