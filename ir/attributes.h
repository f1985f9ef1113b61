// The attribute column of the op table.
#ifndef IRC_IR_ATTRIBUTES_H
#define IRC_IR_ATTRIBUTES_H

#include "ir/module.h"

enum { IRC_MAX_ATTRS = 8 };

typedef struct {
  char name[24];
  irc_attr_kind kind;
  bool required, may_vary;
  char fallback[8]; // the default as text; empty when the type rule decides it
} irc_attr_spec;

// Fills in up to IRC_MAX_ATTRS attributes of the op, in order, and returns their number.
int irc_attr_specs(irc_op op, irc_attr_spec *specs);

// The position of the named attribute. Fails with a suggestion, and returns -1, if there is none.
int irc_attr_find(irc_op op, const irc_attr_spec *specs, int count, const char *name,
                  irc_diag *diag);

// The attribute at its default. It points into the spec.
irc_attr irc_attr_default(const irc_attr_spec *spec);

// A copy that shares no memory with the original.
irc_attr irc_attr_copy(irc_arena *arena, const irc_attr *attr);

#endif
