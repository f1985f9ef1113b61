// Scans, sorts and scatters: work that one thread does in order, along one line of a tensor.
#ifndef IRC_TARGETS_LINE_H
#define IRC_TARGETS_LINE_H

#include "targets/body.h"

// Emits the whole of a line kernel's work for one scalar point of its parallel axes.
void irc_emit_line(const irc_point *point);

#endif
