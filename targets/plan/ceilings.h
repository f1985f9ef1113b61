// The kernels that measure a machine's limits. runtime/measure/ceilings.h defines them.
#ifndef IRC_TARGETS_PLAN_CEILINGS_H
#define IRC_TARGETS_PLAN_CEILINGS_H

#include "runtime/measure/ceilings.h"
#include "targets/loop/loop.h"

// Where a task or workgroup works, and how it is spread over a workgroup's threads.
typedef struct {
  int lanes;             // of one access
  int threads;           // in a workgroup; 1 on the CPU
  int accumulators;      // independent chains of multiply-adds: 12 or 24
  bool streams;          // the copy goes past the caches, and reading takes several streams at once
  irc_dot_kind byte_dot; // the fastest
} irc_ceiling_shape;

// Adds any kernel but the matrix one to empty loops.
void irc_emit_ceiling(irc_loops *b, irc_ceiling_kernel kernel, irc_ceiling_shape shape);

#endif
