// irc's compiler: from IR text or ONNX to an executable. Link libirc. The rules at the top of
// irc/runtime.h hold here too.
#ifndef IRC_COMPILER_H
#define IRC_COMPILER_H

#include "irc/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct irc_compiler irc_compiler; // a set of options, and of known inputs

irc_compiler *irc_compiler_new(void);
void irc_compiler_free(irc_compiler *compiler);

// The compiler's own options, which last as long as it does. They serve for running and measuring
// too.
irc_options *irc_compiler_options(irc_compiler *compiler);
// irc_options_set on those. An executable for the target "ref" runs on the interpreter: it cannot
// be saved, and its instances are for one thread at a time.
bool irc_compiler_set(irc_compiler *compiler, const char *option, const char *value,
                      irc_diag *diag);
// Binds a named dimension, which every model then compiled must have.
bool irc_compiler_set_dim(irc_compiler *compiler, const char *name, int64_t value, irc_diag *diag);
// Gives the value of an input, by its name, or by its position if that is NULL. Its shape binds the
// named dimensions, and its value is frozen if it decides a shape or an axis. The data is not
// copied, and must last until the last compilation. A NULL element type forgets the input.
bool irc_compiler_set_input(irc_compiler *compiler, const char *name, int position,
                            const char *element_type, int rank, const int64_t *shape,
                            const void *data, irc_diag *diag);
// Gives a tensor that IR text can name, as in load(f32[3], "<memory>", "NAME"). Its data must last
// likewise, and be aligned to its elements. The last of one name counts.
bool irc_compiler_set_weight(irc_compiler *compiler, const char *name, const char *element_type,
                             int rank, const int64_t *shape, const void *data, irc_diag *diag);
// Compiles into the context from now on, and by default for its threads and device. NULL stops
// that.
void irc_compiler_set_context(irc_compiler *compiler, irc_context *context);

// An executable refers to neither the compiler nor the model. `path` is a .ir, .onnx or .gguf file.
irc_executable *irc_compile_file(const irc_compiler *compiler, const char *path, irc_diag *diag);
// Here `path` names the model in errors and reports, and weight files are sought beside it.
irc_executable *irc_compile_text(const irc_compiler *compiler, const char *path, const char *text,
                                 size_t size, irc_diag *diag);
irc_executable *irc_compile_onnx(const irc_compiler *compiler, const char *path, const void *bytes,
                                 size_t size, irc_diag *diag);

// What an ONNX model declares, as JSON that lasts as long as the compiler: "inputs" and "outputs",
// each with a "name", a "type" such as "f32", and a "shape" of numbers and dimensions' names. What
// the model leaves open is null. With NULL bytes, the file is read.
const char *irc_compiler_describe_onnx(irc_compiler *compiler, const char *path, const void *bytes,
                                       size_t size, irc_diag *diag);

#ifdef __cplusplus
}
#endif

#endif
