// Walking the elements of up to four strided tensors together, a row at a time.
#ifndef IRC_IR_INTERPRETER_WALK_H
#define IRC_IR_INTERPRETER_WALK_H

#include "runtime/tensor/type.h"

enum { IRC_WALK_TENSORS = 4, IRC_WALK_AXES = 2 * IRC_MAX_RANK };

// Zero it, add the axes from the outermost, and set the first offsets. Then:
//
//   while (irc_walk_next(&walk)) {
//     for (int64_t i = 0; i < walk.length; i++) {
//       ... element walk.offsets[t] + i * walk.steps[t] of each tensor t ...
typedef struct {
  int64_t offsets[IRC_WALK_TENSORS];
  int64_t steps[IRC_WALK_TENSORS];
  int64_t length;

  int rank;
  struct irc_walk_axis {
    int64_t extent, index;
    int64_t strides[IRC_WALK_TENSORS];
  } axes[IRC_WALK_AXES];
  bool started, empty;
} irc_walk;

// The strides are the tensors', in elements.
#define IRC_WALK_AXIS(walk, extent, ...)                                                           \
  irc_walk_add(walk, (struct irc_walk_axis){extent, 0, {__VA_ARGS__}})
void irc_walk_add(irc_walk *walk, struct irc_walk_axis axis);
bool irc_walk_next(irc_walk *walk);

// Copies the walk's tensor 1 to its tensor 0.
void irc_walk_copy(irc_walk *walk, irc_dtype dtype, void *to, const void *from);

// The elements between neighbours along an axis of a row-major tensor.
int64_t irc_stride(const irc_type *type, int axis);
// The same along an axis of a shape of `rank` axes that the tensor is broadcast to.
int64_t irc_broadcast_stride(const irc_type *type, int rank, int axis);

// irc_scalar_load and irc_scalar_store for `count` elements. Those loaded are `step` apart.
void irc_load_row(irc_dtype dtype, const void *data, int64_t first, int64_t step, int64_t count,
                  irc_scalar *values);
void irc_store_row(irc_dtype dtype, void *data, int64_t first, int64_t count,
                   const irc_scalar *values);

#endif
