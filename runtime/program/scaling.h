// Work that follows a value of the run, such as the used length of a cache.
#ifndef IRC_RUNTIME_PROGRAM_SCALING_H
#define IRC_RUNTIME_PROGRAM_SCALING_H

#include <stdint.h>

// Fractions of a launch's `flops` and `bytes`.
typedef struct {
  double flops, bytes;
} irc_work_share;

typedef struct {
  int64_t value;
  irc_work_share share;
} irc_work_point;

// The values are integers in one of the launch's bindings, as they are when it starts. Each stands
// for an equal part of the launch.
typedef struct {
  int binding;
  int64_t first, count; // elements
  int64_t wrap;         // is added to a negative value
  // At least one, by rising value. The share is linear between them, and constant beyond them.
  irc_work_point *points;
  int point_count;
} irc_work_scaling;

irc_work_share irc_scaling_share(const irc_work_scaling *scaling, int64_t value);

#endif
