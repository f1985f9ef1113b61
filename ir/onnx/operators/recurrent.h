// The recurrent layer of ONNX Runtime's domain.
#ifndef IRC_IR_ONNX_OPERATORS_RECURRENT_H
#define IRC_IR_ONNX_OPERATORS_RECURRENT_H

#include "ir/onnx/node/node.h"

irc_value irc_onnx_import_quantised_lstm(irc_onnx_node *n);

#endif
