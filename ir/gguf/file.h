// A GGUF file: its metadata and its tensors, read in place.
#ifndef IRC_IR_GGUF_FILE_H
#define IRC_IR_GGUF_FILE_H

#include "runtime/base/file.h"
#include "runtime/base/table.h"
#include "runtime/tensor/tensor.h"

// A number or a string is held as an array of one.
typedef struct {
  const char *key;
  bool is_array, is_string;
  irc_dtype dtype; // of numbers
  int64_t count;
  const char *data; // the first element, as the file encodes it
} irc_gguf_value;

typedef struct {
  const char *name;
  const char *file; // the name of the part that holds it
  uint32_t format;  // ggml's number for its type
  irc_type shape;   // outermost axis first
  const void *data; // NULL when the format is not supported
} irc_gguf_tensor;

// Zero it before use. It points into the bytes that it was read from.
typedef struct {
  IRC_VECTOR(irc_gguf_value) values;
  IRC_VECTOR(irc_gguf_tensor) tensors;
  irc_table value_positions, tensor_positions;
  irc_arena arena;
} irc_gguf;

bool irc_gguf_recognise(const void *bytes, size_t size);

// Reads one file, which may be a part of a split model. The messages do not name it.
bool irc_gguf_read(irc_gguf *gguf, const char *path, irc_bytes bytes, irc_diag *diag);

// After that, adds the tensors of a split model's other parts, which are mapped into `store`.
bool irc_gguf_read_other_parts(irc_gguf *gguf, const char *path, irc_store *store, irc_diag *diag);

void irc_gguf_free(irc_gguf *gguf);

// These give NULL for what the file lacks.
const irc_gguf_value *irc_gguf_find(const irc_gguf *gguf, const char *key);
const irc_gguf_tensor *irc_gguf_find_tensor(const irc_gguf *gguf, const char *name);

// These give `otherwise` for a key that is missing. They also do so, and fail, for a value of
// another kind.
double irc_gguf_number(const irc_gguf *gguf, const char *key, double otherwise, irc_diag *diag);
const char *irc_gguf_string(irc_gguf *gguf, const char *key, const char *otherwise, irc_diag *diag);

double irc_gguf_element(const irc_gguf_value *numbers, int64_t index);

// Steps over one string of an array, starting from its `data`.
irc_bytes irc_gguf_next_string(const char **cursor);

#endif
