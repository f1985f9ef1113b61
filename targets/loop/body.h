// Emitting a kernel's scalar expressions at given indices and width. Every scheduler of every
// target goes through here, which is why any pointwise op or view fuses into any kernel.
#ifndef IRC_TARGETS_LOOP_BODY_H
#define IRC_TARGETS_LOOP_BODY_H

#include "targets/kernel/kernel.h"
#include "targets/loop/loop.h"

// A place in a kernel's iteration space. It is plain data: copy it and change the copy.
typedef struct {
  irc_loops *b;
  const irc_kernel *kernel;
  irc_reg at[IRC_MAX_AXES]; // scalars; needed for every axis that the expression depends on
  int vector_axis;          // the lanes are at[vector_axis] + 0, 1, 2...
  int lanes;                // 1 for scalar code
  irc_reg mask;             // which lanes exist, always the first so many; IRC_NO_REG for all
  // CPU: whole lines of the result bypass the caches, if they are aligned.
  enum { IRC_STREAM_NOTHING, IRC_STREAM_IF_ALIGNED, IRC_STREAM_ALIGNED } stream;
  bool loads_unaligned; // CPU: a vector may be loaded from any element on
} irc_point;

// The value of a node that the scheduler already has, such as an accumulator.
typedef struct {
  int node;
  irc_reg value;
} irc_known;

// Empty code for one of the kernel's launches.
static inline irc_loops *irc_loops_for(const irc_kernel *kernel, irc_dtype index_type) {
  irc_loops *b = irc_loops_new(index_type);
  b->sizes = kernel->indices.sizes;
  return b;
}

static inline irc_point irc_point_new(irc_loops *b, const irc_kernel *kernel) {
  return (irc_point){.b = b, .kernel = kernel, .lanes = 1};
}

// Sets the coordinates of a set of axes from a row-major position among them.
void irc_point_unflatten(irc_point *point, irc_axes axes, irc_reg position);

// The node's value, in its working type, with the point's lanes. Masked lanes hold anything.
irc_reg irc_body_value(const irc_point *point, int node, const irc_known *known, int known_count);

// The value of an index at the point's first lane.
irc_reg irc_body_index(const irc_point *point, irc_index index);

// One of the kernel's buffers, as memory.
irc_reg irc_body_buffer(const irc_point *point, int buffer);

// Stores a value of the buffer's working type.
void irc_body_store(const irc_point *point, int buffer, irc_index index, irc_reg value);

// Computes the kernel's result and stores it.
void irc_body_finish(const irc_point *point, const irc_known *known, int known_count);

#endif
