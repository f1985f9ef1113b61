// The cubic convolution filter, which Resize and GridSample share.
#ifndef IRC_IR_ONNX_OPERATORS_RESIZING_H
#define IRC_IR_ONNX_OPERATORS_RESIZING_H

#include "ir/onnx/node/node.h"

// The weight of a tap at distance d: up to 1 if it is `near`, and otherwise from 1 to 2.
irc_value irc_onnx_cubic_weight(irc_onnx_node *n, irc_value d, double a, bool near);

#endif
