// Lower bounds on the memory that a program takes, for refusing it before anything is allocated.
#ifndef IRC_IR_FOOTPRINT_H
#define IRC_IR_FOOTPRINT_H

#include "ir/module.h"

// The last instruction that reads each value: itself if none does, and past the end for an output.
// The caller frees the array.
irc_value *irc_find_last_uses(const irc_function *function);

// The bytes of the values that the interpreter holds at once, at the worst point of the function.
double irc_interpreted_bytes(const irc_function *function);

// The bytes of the `random` constants that something reads, which compiling has to write out.
// One that cannot be folded away counts again, for the executable's copy.
double irc_generated_bytes(const irc_function *function);

#endif
