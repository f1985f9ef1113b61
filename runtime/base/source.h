// Where in the user's program something came from.
#ifndef IRC_RUNTIME_BASE_SOURCE_H
#define IRC_RUNTIME_BASE_SOURCE_H

// An instruction or ONNX node of the user's program.
typedef struct {
  const char *name; // the ONNX node's name or the `from` text, else "%name"
  int line;         // 0 for ONNX
} irc_source;

#endif
