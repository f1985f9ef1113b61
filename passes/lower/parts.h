// Values that lie inside a concatenation's buffer, so that it has nothing to copy.
#ifndef IRC_PASSES_LOWER_PARTS_H
#define IRC_PASSES_LOWER_PARTS_H

#include "passes/lower/in_place.h"

// Where a value's elements are: in its own buffer, or among those of a larger value.
typedef struct {
  irc_value whole;               // the value that the buffer is for: itself, or a later one
  int64_t start;                 // of the first element
  int64_t strides[IRC_MAX_RANK]; // sizes
} irc_site;

// For each value of a fused function. Only kernels read or write a value that is not its own whole,
// and nothing overwrites one that has parts. The caller frees the array.
irc_site *irc_find_sites(const irc_module *module, const irc_function *function,
                         const irc_residence *residences);

// Whether a kernel that concatenates finds this part, which begins at `start` along the axis,
// already where it belongs.
bool irc_part_is_in_place(const irc_module *module, const irc_function *function,
                          const irc_site *sites, irc_value kernel, int part, int64_t start);

#endif
