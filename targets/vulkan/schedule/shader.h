// One launch's code while a scheduler writes it, and the steps that schedulers have in common.
#ifndef IRC_TARGETS_VULKAN_SCHEDULE_SHADER_H
#define IRC_TARGETS_VULKAN_SCHEDULE_SHADER_H

#include "targets/loop/body.h"
#include "targets/loop/gpu_statements.h"
#include "targets/vulkan/schedule/job.h"

typedef struct {
  irc_gpu_job *job;
  irc_loops *b;
  irc_point point; // with no coordinates yet
  int threads;
  irc_reg group, thread;
  int64_t grid[3];
  bool spare_groups;                   // the grid has more than were asked for
  irc_reg scratch[IRC_DTYPE_COUNT][2]; // shared arrays for combining scalars, and vectors
} irc_shader;

// `kernel` is the job's, or one that shares its buffers. `groups` is a size.
irc_shader irc_shader_begin(irc_gpu_job *job, const irc_kernel *kernel, int threads,
                            int64_t groups);
void irc_shader_end(irc_shader *shader, const char *step);

// Takes the fastest-changing digit, which is below `radix`, off a number.
irc_reg irc_take_digit(irc_loops *b, irc_reg *number, int64_t radix);

// Keeps a position, which is below `reach`, at most `last`, which is a size. Where it could be past
// that, narrows *valid, unless that is NULL, to whether it was not.
irc_reg irc_clamp_position(irc_loops *b, irc_reg position, int64_t reach, int64_t last,
                           irc_reg *valid);

// Puts a point at a row-major position among `axes`, with its lanes along the last of them.
void irc_point_place(irc_point *point, irc_axes axes, irc_reg position, int lanes);

// 4 if the last of the axes holds whole vectors, otherwise 1.
int irc_natural_lanes(const irc_kernel *kernel, irc_axes axes);

// How far a load moves for one step along an axis, or INT64_MAX if that is not a fixed distance.
int64_t irc_load_stride(const irc_kernel *kernel, int load, int axis);

// Combines a value over a cluster: the `cluster` threads whose numbers differ by multiples of
// `stride` within an aligned run of cluster * stride. All of them get the result. Both are powers
// of two, and the whole workgroup must come here together.
irc_reg irc_shader_combine(irc_shader *shader, irc_op combiner, irc_reg x, int cluster, int stride);

// The value in the thread whose number is this one's ^ `stride`, on the same terms.
irc_reg irc_shader_exchange(irc_shader *shader, irc_reg x, int stride);

enum { IRC_MOST_KNOWN = 48 };

// The values that one point already has.
typedef struct {
  irc_known items[IRC_MOST_KNOWN];
  int count;
} irc_knowns;

// Loads ahead of their use what the marked nodes read without needing an accumulator, where that
// depends on any of `axes`. It takes up to a third of the room in `knowns`.
void irc_preload(const irc_point *point, const bool *marks, irc_axes axes, irc_knowns *knowns);

#endif
