// Excerpts: parts of a program, made into programs of their own with the interpreter's values.
#ifndef IRC_TARGETS_DRIVER_HUNT_EXCERPT_H
#define IRC_TARGETS_DRIVER_HUNT_EXCERPT_H

#include "targets/driver/hunt/hunt.h"

// An inlined entry, and what the interpreter gave for each of its values.
typedef struct {
  irc_module *module;
  const irc_function *function;
  irc_tensor *values;
  bool *is_constant; // depends on no input or state
  irc_accuracy accuracy;
  bool has_precision; // the function is past lower_precision
} irc_trace;

// What an excerpt does with a value. Operands that it omits are supplied from the trace.
typedef enum { IRC_OMITTED, IRC_COMPUTED, IRC_CHECKED } irc_role;

// Omits what no checked value needs, and returns how many values are left.
int irc_excerpt_trim(const irc_trace *trace, irc_role *roles);

typedef struct {
  irc_module *module; // refers to the trace's data
  IRC_VECTOR(irc_tensor) inputs;
} irc_excerpt;

// An open excerpt has parameters, and returns the checked values in order. A closed one has
// constants behind `copy`, and an `expect` for each checked value.
bool irc_excerpt_build(const irc_trace *trace, const irc_role *roles, bool closed,
                       irc_excerpt *excerpt, irc_diag *diag);
void irc_excerpt_free(irc_excerpt *excerpt);

#endif
