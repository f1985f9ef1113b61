// ONNX's TensorProto in two steps, for a caller that can fetch external data in between.
#ifndef IRC_RUNTIME_TENSOR_TENSOR_PROTO_H
#define IRC_RUNTIME_TENSOR_TENSOR_PROTO_H

#include "runtime/base/wire.h"
#include "runtime/tensor/tensor.h"

typedef struct {
  irc_wire message;
  irc_type type;
  int packed_bits; // 4 or 2 for such integers, which are decoded as i8 or u8; else 0
  irc_wire raw;    // its `data` is NULL when the elements are in one of the typed lists
  // Where the elements are when they are not in the message. `location` is empty otherwise.
  irc_wire location;
  uint64_t offset, length; // the length is 0 if it is not stated
} irc_tensor_proto;

// The element type with this number in ONNX. It fails, naming the type, if irc has none.
bool irc_dtype_from_onnx(int64_t number, irc_dtype *dtype, irc_diag *diag);

// The bits of a 4-bit or 2-bit integer type, and the type that holds it. 0 for any other type.
int irc_narrow_type_from_onnx(int64_t number, irc_dtype *dtype);

bool irc_tensor_proto_parse(const void *bytes, size_t size, irc_tensor_proto *proto,
                            irc_diag *diag);

// The size that `raw` must have.
size_t irc_tensor_proto_raw_size(const irc_tensor_proto *proto);

// Points into the message, or into `raw`, where it can, and otherwise converts into `store`.
bool irc_tensor_proto_decode(const irc_tensor_proto *proto, irc_store *store, irc_tensor *tensor,
                             irc_diag *diag);

#endif
