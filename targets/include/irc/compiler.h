// irc's compiler: from IR text or ONNX to an executable. Link libirc. The rules at the top of
// irc/runtime.h hold here too.
#ifndef IRC_COMPILER_H
#define IRC_COMPILER_H

#include "irc/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct irc_compiler irc_compiler; // a set of options

irc_compiler *irc_compiler_new(void);
void irc_compiler_free(irc_compiler *compiler);

// The options, each with its default first. Most mean what the irc command's flags do.
//   target     cpu, vulkan
//   cpu        native, or another name that --cpu takes
//   threads    0 for as many as the process may use, or a number
//   device     -1 for the best, or a number
//   batch      0 for the model's own, or a number
//   precision  f32, f16
//   schedule   tuned, plain
//   fuse       on, off
//   winograd   on, off
//   cache      off, on
bool irc_compiler_set(irc_compiler *compiler, const char *option, const char *value,
                      irc_diag *diag);
// Binds a named dimension, which every model then compiled must have.
bool irc_compiler_set_dim(irc_compiler *compiler, const char *name, int64_t value, irc_diag *diag);

// An executable refers to neither the compiler nor the model. `path` is a .ir or .onnx file.
irc_executable *irc_compile_file(const irc_compiler *compiler, const char *path, irc_diag *diag);
// Here `path` names the model in errors and reports, and weight files are sought beside it.
irc_executable *irc_compile_text(const irc_compiler *compiler, const char *path, const char *text,
                                 size_t size, irc_diag *diag);
irc_executable *irc_compile_onnx(const irc_compiler *compiler, const char *path, const void *bytes,
                                 size_t size, irc_diag *diag);

#ifdef __cplusplus
}
#endif

#endif
