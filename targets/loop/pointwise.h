// The IR's pointwise ops, with their exact semantics, as loop IR of any width.
#ifndef IRC_TARGETS_LOOP_POINTWISE_H
#define IRC_TARGETS_LOOP_POINTWISE_H

#include "ir/op.h"
#include "targets/loop/loop.h"

// `from` is the IR type of the last operand and `to` that of the result. The operands and the
// result are in their working types, and a half result is rounded. Scalars and vectors may be
// mixed.
irc_reg irc_loop_pointwise(irc_loops *b, irc_op op, irc_dtype from, irc_dtype to,
                           const irc_reg *operands);

// add, mul, min or max of two values of one working type. NaN passes through min and max.
irc_reg irc_loop_combine(irc_loops *b, irc_op combiner, irc_reg x, irc_reg y);

// Combines all the lanes of a vector, whose count is a power of two.
irc_reg irc_loop_combine_lanes(irc_loops *b, irc_op combiner, irc_reg x);

// exp of an f32 that is at most 0, or NaN: all that a softmax needs, and cheaper.
irc_reg irc_loop_exp_nonpositive(irc_loops *b, irc_reg x);

#endif
