// Quantised tensors, in the forms of docs/precision.md.
#ifndef IRC_IR_ONNX_OPERATORS_QUANTISING_H
#define IRC_IR_ONNX_OPERATORS_QUANTISING_H

#include "ir/onnx/node/node.h"

// Integer codes, and what makes numbers of them. `zero` may be IRC_NO_VALUE.
typedef struct {
  irc_value codes, scale, zero;
} irc_onnx_quantised;

// The inputs at these positions, of which the zero point is optional.
irc_onnx_quantised irc_onnx_quantised_input(irc_onnx_node *n, int codes, int scale, int zero);

// A parameter has one number, or one for each `block` elements along the axis.
irc_value irc_onnx_dequantize(irc_onnx_node *n, irc_onnx_quantised x, int axis, int64_t block);
// With one scale and zero point, which gives the result its type.
irc_value irc_onnx_quantize(irc_onnx_node *n, irc_value x, irc_value scale, irc_value zero);
// To u8, over the range of all of x and 0.
irc_onnx_quantised irc_onnx_quantize_dynamically(irc_onnx_node *n, irc_value x);

// a b in f32, from exact integer sums, to which `bias` is added unless it is IRC_NO_VALUE. A vector
// of parameters has one for each row of a, or each column of b.
irc_value irc_onnx_quantised_product(irc_onnx_node *n, irc_onnx_quantised a, irc_onnx_quantised b,
                                     irc_value bias);

// The operators that ONNX Runtime's domain has too.
irc_value irc_onnx_import_quantize(irc_onnx_node *n);
irc_value irc_onnx_import_dequantize(irc_onnx_node *n);
irc_value irc_onnx_import_qlinear_conv(irc_onnx_node *n);

#endif
