// An ONNX file as protobuf-c structures, with the tensors left where they are.
#ifndef IRC_IR_ONNX_MESSAGE_H
#define IRC_IR_ONNX_MESSAGE_H

#include "runtime/tensor/tensor_proto.h"

#include <onnx.pb-c.h>

// The structures are allocated in `arena`. They differ from the file so that they are small, and
// the same for any version of onnx.proto:
// - documentation, metadata and intermediate types are left out;
// - a tensor has only its name, and its place in `bytes`;
// - a node's or a function's `doc_string` holds its `overload`;
// - the default of a function's attribute is a node that has that attribute and no `op_type`.
const Onnx__ModelProto *irc_onnx_unpack(const void *bytes, size_t size, irc_arena *arena,
                                        irc_diag *diag);

// The tensor's whole message.
irc_wire irc_onnx_tensor_bytes(const Onnx__TensorProto *tensor);

// A string field is NULL when the file leaves it out.
static inline const char *irc_onnx_text(const char *field) {
  return field != NULL ? field : "";
}

// Names are optional, so a node without one goes by its first output.
static inline const char *irc_onnx_node_name(const Onnx__NodeProto *node) {
  const char *name = irc_onnx_text(node->name);
  return name[0] == '\0' && node->n_output > 0 ? node->output[0] : name;
}

#endif
