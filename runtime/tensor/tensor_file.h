// Tensors in files: NumPy's .npy and .npz, safetensors, and ONNX's TensorProto.
// A reader takes bytes that outlive the tensor. It points into them where it can, and otherwise
// converts into `store`. Its messages do not name the file: the caller locates them.
#ifndef IRC_RUNTIME_TENSOR_TENSOR_FILE_H
#define IRC_RUNTIME_TENSOR_TENSOR_FILE_H

#include "runtime/base/file.h"
#include "runtime/base/text.h"
#include "runtime/tensor/tensor.h"

// Whether the bytes start as the format does.
bool irc_npy_recognise(const void *bytes, size_t size);
bool irc_safetensors_recognise(const void *bytes, size_t size);

bool irc_npy_read(const void *bytes, size_t size, irc_store *store, irc_tensor *tensor,
                  irc_diag *diag);
// Writes bf16 as f32, since NumPy has no such type.
bool irc_npy_write(const char *path, const irc_tensor *tensor, irc_diag *diag);

// The list and its names are allocated in `arena`. A tensor of an unknown type is only named.
bool irc_safetensors_read(const void *bytes, size_t size, irc_arena *arena,
                          irc_named_tensor **tensors, int *count, irc_diag *diag);
bool irc_safetensors_write(const char *path, const irc_named_tensor *tensors, int count,
                           irc_diag *diag);

// Unpacks into `store` the arrays whose names pass `wanted`, or all for NULL. The list and its
// names are allocated in `arena`.
typedef bool irc_npz_filter(const char *name);
bool irc_npz_read(irc_bytes file, irc_npz_filter *wanted, irc_arena *arena, irc_store *store,
                  irc_named_tensor **tensors, int *count, irc_diag *diag);

bool irc_tensor_proto_read(const void *bytes, size_t size, irc_store *store, irc_tensor *tensor,
                           irc_diag *diag);

// Reads a .npy or .pb file.
bool irc_tensor_read_file(const char *path, irc_store *store, irc_tensor *tensor, irc_diag *diag);

#endif
