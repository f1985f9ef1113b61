// One copy of equal weights among a context's executables.
#ifndef IRC_RUNTIME_PROGRAM_WEIGHTS_H
#define IRC_RUNTIME_PROGRAM_WEIGHTS_H

#include "runtime/program/context.h"

// Puts an executable that has no executor yet in the context. Each constant that the context
// already has, by content, is pointed at that copy, and its own memory goes back to the system. The
// others stay where they lie, and last for as long as any executable uses them.
void irc_weights_share(irc_context *context, irc_executable *executable);

// Takes it out again, as it is freed.
void irc_weights_release(irc_executable *executable);

#endif
