// The parts of attention that ONNX's operators and ONNX Runtime's share.
#ifndef IRC_IR_ONNX_OPERATORS_ATTENTION_H
#define IRC_IR_ONNX_OPERATORS_ATTENTION_H

#include "ir/onnx/node/node.h"

// [batch, token, head * size] as [batch, head, token, size], and back.
irc_value irc_onnx_split_heads(irc_onnx_node *n, irc_value x, int64_t heads);
irc_value irc_onnx_join_heads(irc_onnx_node *n, irc_value x);

// Turns pairs of the first `rotated` elements of each head in x, [batch, head, token, size]. The
// factors are [batch, token, rotated / 2], or broadcast to that.
irc_value irc_onnx_rotate(irc_onnx_node *n, irc_value x, irc_value cosines, irc_value sines,
                          int64_t rotated, bool interleaved);

// The scores of attention: scaled, capped, masked, and as weights.
typedef enum {
  IRC_ONNX_SCALED,
  IRC_ONNX_CAPPED,
  IRC_ONNX_MASKED,
  IRC_ONNX_WEIGHTS,
  IRC_ONNX_STAGES
} irc_onnx_stage;

// For a node that has a `softcap` or sinks, or gives its scores. The operands are those of the
// `attention` op, with a mask or IRC_NO_VALUE. `sinks` is IRC_NO_VALUE, or has a further score for
// each row, whose value is 0. It fills `stages`.
irc_value irc_onnx_attend_in_steps(irc_onnx_node *n, const irc_value *operands, double scale,
                                   irc_value sinks, irc_value *stages);

#endif
