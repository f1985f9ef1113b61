// Compiles a .ir or .onnx file to a .ircx file. Usage: compile-model MODEL RESULT
#include <irc/compiler.h>

#include <stdio.h>

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s MODEL RESULT\n", argv[0]);
    return 2;
  }
  irc_diag *diag = irc_diag_new();
  irc_compiler *compiler = irc_compiler_new();
  irc_executable *executable = NULL;
  if (irc_compiler_set(compiler, "target", "cpu", diag)) {
    executable = irc_compile_file(compiler, argv[1], diag);
  }
  if (executable == NULL || !irc_executable_save(executable, argv[2], diag)) {
    fprintf(stderr, "%s:%d:%d: %s\n", irc_diag_file(diag), irc_diag_line(diag),
            irc_diag_column(diag), irc_diag_message(diag));
  }
  int status = irc_diag_status(diag);
  irc_executable_free(executable);
  irc_compiler_free(compiler);
  irc_diag_free(diag);
  return status;
}
