// Reading a model: IR text or ONNX.
#ifndef IRC_IR_READ_H
#define IRC_IR_READ_H

#include "ir/module.h"
#include "runtime/base/progress.h"
#include "runtime/base/text.h"

// An input that the user supplied. Its shape binds named dimensions, and ONNX import freezes its
// value if a shape depends on it.
typedef struct {
  const char *name; // NULL to go by position
  int position;
  irc_tensor tensor;
} irc_given_input;

#define IRC_MEMORY_FILE "<memory>"

typedef struct irc_read_options {
  const irc_dim *dims; // naming a dimension that the model lacks is an error
  int dim_count;
  int64_t
      batch; // when not 0, binds `batch` or `batch_size`, or a first axis if it alone is unbound
  const char *entry;   // the one that the inputs are for; NULL for main
  const char *outputs; // names of values, between commas, in place of its own outputs; or NULL
  bool keeps_past;     // an ONNX decoder's past becomes state
  const irc_given_input *inputs; // one that names a value inside the model takes its place
  int input_count;
  const irc_given_input *weights; // by name: what IR text loads from IRC_MEMORY_FILE
  int weight_count;
  irc_progress progress;
  // For finding the bound of an extent that depends on data: runs a module on the given inputs,
  // with the others made up, and returns its one output, an i64. Without it, `dims` must have the
  // bounds.
  int64_t (*run)(irc_module *module, const struct irc_read_options *options, irc_diag *diag);
  const void *context; // for `run`
} irc_read_options;

bool irc_is_batch_name(const char *dim_name);

// Copies the first of some names between commas. After the last, the list becomes NULL.
const char *irc_next_name(const char **list, irc_arena *arena);

// `path` is for diagnostics and for finding weight files. The text is copied.
irc_module *irc_parse(const char *path, const void *text, size_t size,
                      const irc_read_options *options, irc_diag *diag);

// Fills an empty module. The bytes must last as long as it does, as weights point into them.
bool irc_onnx_import(irc_module *module, const void *bytes, size_t size,
                     const irc_read_options *options, irc_diag *diag);

// Appends the JSON that irc_compiler_describe_onnx gives.
bool irc_onnx_describe(const void *bytes, size_t size, irc_text *text, irc_diag *diag);

// Reads a .ir or .onnx file, or IR text from standard input for "-".
irc_module *irc_read_model(const char *path, const irc_read_options *options, irc_diag *diag);

#endif
