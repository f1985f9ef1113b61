// Scans, sorts and scatters: work that one thread does in order, along one line of a tensor.
#ifndef IRC_TARGETS_LOOP_LINE_H
#define IRC_TARGETS_LOOP_LINE_H

#include "targets/loop/body.h"

// Emits the whole of a line kernel's work for one scalar point of its parallel axes.
void irc_emit_line(const irc_point *point);

// The same for a part of a scatter's updates.
void irc_emit_scatter(const irc_point *point, int64_t first, int64_t end);

// Whether a sort puts the line's element i before its element j.
irc_reg irc_line_precedes(const irc_point *point, irc_reg i, irc_reg j);

#endif
