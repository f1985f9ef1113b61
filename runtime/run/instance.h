// An executor, and the caller's buffers that are bound to it.
#ifndef IRC_RUNTIME_RUN_INSTANCE_H
#define IRC_RUNTIME_RUN_INSTANCE_H

#include "runtime/run/options.h"

typedef struct {
  char *data; // NULL while it is not bound
  size_t size;
  irc_type type; // of an input
  bool in_place;
  irc_text origin; // of an input, for reports; may be empty
} irc_bound_buffer;

typedef struct {
  irc_bound_buffer *buffers; // the inputs, then the visible outputs
  int count;
  bool settled;          // the executor knows of the present bindings, and has had the inputs
  bool executed;         // and has run with them
  size_t least_in_place; // bytes; the executor has its own copy of a smaller buffer
} irc_bound_entry;

struct irc_instance {
  const irc_executable *executable;
  irc_executor *executor;
  irc_executor_options settings;
  irc_bound_entry *entries, *bound; // all of them, and the chosen one
  uint64_t seed;
  bool has_chosen; // an entry was asked for by name
  double ready_ms; // spent compiling or loading the executable, and making the executor
};

// Whether one of the chosen entry's buffers overlaps another.
bool irc_instance_overlaps(const irc_instance *instance, const irc_bound_buffer *one);

// Makes the executor use its own memory for every entry's ports, until inputs are next written.
void irc_instance_release_buffers(irc_instance *instance);

// irc_instance_write_inputs, with a size below which no buffer is used in place.
bool irc_instance_load_inputs(irc_instance *instance, size_t least_in_place, irc_diag *diag);

#endif
