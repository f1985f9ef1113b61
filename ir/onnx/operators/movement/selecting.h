// Finding the elements that a mask selects.
#ifndef IRC_IR_ONNX_OPERATORS_MOVEMENT_SELECTING_H
#define IRC_IR_ONNX_OPERATORS_MOVEMENT_SELECTING_H

#include "ir/onnx/node/node.h"

// How many true elements come before each true one along the last axis. The others get a place past
// any end, which a scatter leaves out.
irc_value irc_onnx_ranks(irc_onnx_node *n, irc_value mask);

// For each row of a mask, the i32 positions of its first `count` true elements, then zeros.
irc_value irc_onnx_first_places(irc_onnx_node *n, irc_value mask, int64_t count);

// The row-major positions of the elements that are not zero, of which there are at most `highest`.
// Their number is an extent on this axis of the node's output.
irc_value irc_onnx_find_non_zero(irc_onnx_node *n, irc_value x, int64_t highest, int axis);

// suppression.c
irc_value irc_onnx_import_suppression(irc_onnx_node *n);

#endif
