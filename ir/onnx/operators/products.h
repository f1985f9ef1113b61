// Gemm, which ONNX Runtime's fused operators build on.
#ifndef IRC_IR_ONNX_OPERATORS_PRODUCTS_H
#define IRC_IR_ONNX_OPERATORS_PRODUCTS_H

#include "ir/onnx/node/node.h"

// x, with its last two axes swapped if the node has this flag set.
irc_value irc_onnx_transposed_if(irc_onnx_node *n, irc_value x, const char *flag);

irc_value irc_onnx_import_gemm(irc_onnx_node *n);

#endif
