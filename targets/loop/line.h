// Scans, sorts and scatters: work that one thread does in order, along one line of a tensor.
#ifndef IRC_TARGETS_LOOP_LINE_H
#define IRC_TARGETS_LOOP_LINE_H

#include "targets/loop/body.h"

// Emits the whole of a line kernel's work for one scalar point of its parallel axes.
void irc_emit_line(const irc_point *point);

// The same for a part of a scatter's updates.
void irc_emit_scatter(const irc_point *point, int64_t first, int64_t end);

// The place of the point's update on the line. Narrows *inside to whether that is in range.
irc_reg irc_line_target(const irc_point *point, irc_reg *inside);
// Opens an `if` for whether the point's update is in range, and returns its place on the line.
irc_reg irc_line_begin_update(const irc_point *point);

// These two take lanes across lines that are neighbours in the result.
void irc_line_update(const irc_point *point, irc_reg target);
void irc_line_store(const irc_point *point, irc_reg position, irc_reg value);

// Each block is scanned from the identity and then joined to the total so far, so that a long sum
// does not stall.
static inline int64_t irc_line_scan_block(const irc_line *line) {
  return line->op == IRC_OP_CUMSUM ? 1024 : irc_size_bound(line->extent);
}

// Whether a sort puts the line's element i before its element j.
irc_reg irc_line_precedes(const irc_point *point, irc_reg i, irc_reg j);

#endif
