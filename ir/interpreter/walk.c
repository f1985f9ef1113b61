// Walking the elements of strided tensors.
#include "ir/interpreter/walk.h"

#include <string.h>

void irc_walk_add(irc_walk *walk, struct irc_walk_axis axis) {
  walk->empty = walk->empty || axis.extent == 0;
  if (axis.extent <= 1) {
    return;
  }
  // An axis that carries on from the one before it joins it, which makes the rows long.
  bool joins = walk->rank > 0;
  for (int t = 0; joins && t < IRC_WALK_TENSORS; t++) {
    joins = walk->axes[walk->rank - 1].strides[t] == axis.strides[t] * axis.extent;
  }
  if (joins) {
    axis.extent *= walk->axes[--walk->rank].extent;
  }
  walk->axes[walk->rank++] = axis;
}

bool irc_walk_next(irc_walk *walk) {
  if (!walk->started) {
    walk->started = true;
    walk->length = 1;
    if (walk->rank > 0) {
      walk->rank--;
      walk->length = walk->axes[walk->rank].extent;
      memcpy(walk->steps, walk->axes[walk->rank].strides, sizeof walk->steps);
    }
    return !walk->empty;
  }
  for (int d = walk->rank - 1; d >= 0; d--) {
    struct irc_walk_axis *axis = &walk->axes[d];
    int64_t move = axis->index + 1 < axis->extent ? 1 : -axis->index;
    axis->index += move;
    for (int t = 0; t < IRC_WALK_TENSORS; t++) {
      walk->offsets[t] += move * axis->strides[t];
    }
    if (move == 1) {
      return true;
    }
  }
  return false;
}

static inline void copy_row(const irc_walk *walk, int64_t size, char *to, const char *from) {
  int64_t to_step = walk->steps[0] * size;
  int64_t from_step = walk->steps[1] * size;
  for (int64_t i = 0, length = walk->length; i < length; i++) {
    memcpy(to + i * to_step, from + i * from_step, (size_t)size);
  }
}

void irc_walk_copy(irc_walk *walk, irc_dtype dtype, void *to, const void *from) {
  int64_t size = irc_dtype_size(dtype);
  while (irc_walk_next(walk)) {
    char *to_row = (char *)to + walk->offsets[0] * size;
    const char *from_row = (const char *)from + walk->offsets[1] * size;
    if (walk->steps[0] == 1 && walk->steps[1] == 1) {
      memcpy(to_row, from_row, (size_t)(walk->length * size));
    } else if (size == 4) {
      // A constant size makes each copy one instruction.
      copy_row(walk, 4, to_row, from_row);
    } else {
      copy_row(walk, size, to_row, from_row);
    }
  }
}

int64_t irc_stride(const irc_type *type, int axis) {
  int64_t stride = 1;
  for (int d = axis + 1; d < type->rank; d++) {
    stride *= type->dims[d];
  }
  return stride;
}

int64_t irc_broadcast_stride(const irc_type *type, int rank, int axis) {
  int own = axis - rank + type->rank;
  return own < 0 || type->dims[own] == 1 ? 0 : irc_stride(type, own);
}

void irc_load_row(irc_dtype dtype, const void *data, int64_t first, int64_t step, int64_t count,
                  irc_scalar *values) {
  for (int64_t i = 0; i < count && dtype == IRC_F32; i++) {
    float single;
    memcpy(&single, (const char *)data + (first + i * step) * 4, sizeof single);
    values[i].f = single;
  }
  for (int64_t i = 0; i < count && dtype != IRC_F32; i++) {
    values[i] = irc_scalar_load(dtype, data, first + i * step);
  }
}

void irc_store_row(irc_dtype dtype, void *data, int64_t first, int64_t count,
                   const irc_scalar *values) {
  for (int64_t i = 0; i < count && dtype == IRC_F32; i++) {
    float single = (float)values[i].f;
    memcpy((char *)data + (first + i) * 4, &single, sizeof single);
  }
  for (int64_t i = 0; i < count && dtype != IRC_F32; i++) {
    irc_scalar_store(dtype, data, first + i, values[i]);
  }
}
