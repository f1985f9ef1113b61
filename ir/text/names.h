// Choosing the names that a module is printed with, and spelling them.
#ifndef IRC_IR_TEXT_NAMES_H
#define IRC_IR_TEXT_NAMES_H

#include "ir/module.h"
#include "runtime/base/table.h"
#include "runtime/base/text.h"

// A set of names in use. Zero it before use.
typedef struct {
  irc_table next_suffix; // of each name
  irc_arena arena;
} irc_names;

// Takes the name if it is free.
bool irc_names_claim(irc_names *names, const char *name);
// Takes the hint, or else the hint with a number. With no hint, the name is a number.
const char *irc_names_fresh(irc_names *names, const char *hint);
void irc_names_free(irc_names *names);

// A different name for each value of a function, but that every read of a state has the state's. It
// is NULL for an instruction with no result, and for a scalar constant that every use can write as
// a bare number. The caller frees the array.
const char **irc_name_values(const irc_module *module, int position, irc_names *names);

#endif
