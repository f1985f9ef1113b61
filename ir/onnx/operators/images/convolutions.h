// The geometry of sliding windows, which the quantised and deformable convolutions share.
#ifndef IRC_IR_ONNX_OPERATORS_CONVOLUTIONS_H
#define IRC_IR_ONNX_OPERATORS_CONVOLUTIONS_H

#include "ir/onnx/node/node.h"

typedef struct {
  int count; // of spatial axes
  int64_t kernel[IRC_MAX_RANK], strides[IRC_MAX_RANK], dilations[IRC_MAX_RANK];
  int64_t pads[2 * IRC_MAX_RANK]; // all the beginnings, then all the ends
  bool ceil_mode;
} irc_onnx_window;

// Reads the node's attributes, with `auto_pad` worked out for x. The kernel's extents come from
// `weights`, unless that is IRC_NO_VALUE.
irc_onnx_window irc_onnx_read_window(irc_onnx_node *n, irc_value x, irc_value weights);

// `bias` may be IRC_NO_VALUE.
irc_value irc_onnx_convolve(irc_onnx_node *n, irc_value x, irc_value weights, irc_value bias);

// `max_pool` or `avg_pool`, by the node's attributes.
irc_value irc_onnx_pool(irc_onnx_node *n, irc_op op, irc_value x);

// 1, or -1 for a node of ONNX Runtime's that sets `channels_last`.
static inline int irc_onnx_channel_axis(irc_onnx_node *n) {
  return irc_onnx_int(n, "channels_last", 0) != 0 ? -1 : 1;
}

#endif
