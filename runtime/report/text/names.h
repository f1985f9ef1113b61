// Fitting names and shapes into a column.
#ifndef IRC_RUNTIME_REPORT_TEXT_NAMES_H
#define IRC_RUNTIME_REPORT_TEXT_NAMES_H

#include "runtime/base/text.h"

// Replaces each name that is longer than `width` bytes. It leaves out the parts that most of the
// names have, for "..", and keeps those that tell two names apart, even if it is then still too
// long.
void irc_shorten_names(const char **names, int count, int width, irc_arena *arena);

// A row's shapes with only the largest few of its operands.
const char *irc_brief_shapes(const char *shapes, irc_arena *arena);

#endif
