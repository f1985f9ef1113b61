// Activation functions by name, for the operators that take one as an attribute.
#ifndef IRC_IR_ONNX_OPERATORS_ACTIVATIONS_H
#define IRC_IR_ONNX_OPERATORS_ACTIVATIONS_H

#include "ir/onnx/node/node.h"

typedef struct {
  int kind;
  int parameter_count; // how many of alpha and beta it takes
  double alpha, beta;
} irc_onnx_activation;

// With its default parameters. The name is an operator's, in any case.
irc_onnx_activation irc_onnx_find_activation(irc_onnx_node *n, const char *name);
irc_value irc_onnx_activate(irc_onnx_node *n, irc_onnx_activation activation, irc_value x);

// x sigmoid(alpha x).
irc_value irc_onnx_swish(irc_onnx_node *n, irc_value x, double alpha);

#endif
