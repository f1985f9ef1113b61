// Copying a part of one function into another.
#ifndef IRC_IR_EXTRACT_H
#define IRC_IR_EXTRACT_H

#include "ir/builder.h"

// An IRC_NO_VALUE for each of the function's values. The caller frees the array.
irc_value *irc_new_value_map(const irc_function *function);

// Extends `wanted` to all that the wanted values are computed from, back to those that `map` has.
void irc_want_operands(const irc_function *from, const irc_value *map, bool *wanted);

// Does that, then clones each wanted value that `map` lacks, and enters it there.
void irc_extract(irc_builder *b, const irc_function *from, irc_value *map, bool *wanted);

#endif
