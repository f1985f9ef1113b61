// The meaning of the ops that move elements: views and indexing.
#include "ir/interpreter/primitives.h"

#include <string.h>

static void copy_walk(const irc_evaluation *e, irc_walk *walk) {
  irc_walk_copy(walk, e->type->dtype, e->result, e->operands[0].data);
}

static const int64_t *list(const irc_evaluation *e, const char *name) {
  return irc_get_ints(e->instruction, name).items;
}

void irc_evaluate_size(const irc_evaluation *e) {
  irc_scalar_store(IRC_I64, e->result, 0, (irc_scalar){.i = irc_get_int(e->instruction, "of")});
}

void irc_evaluate_copy(const irc_evaluation *e) {
  memcpy(e->result, e->operands[0].data, irc_type_bytes(e->type));
}

void irc_evaluate_transpose(const irc_evaluation *e) {
  irc_walk walk = {0};
  for (int d = 0; d < e->type->rank; d++) {
    IRC_WALK_AXIS(&walk, e->type->dims[d], irc_stride(e->type, d),
                  irc_stride(&e->operands[0].type, (int)list(e, "perm")[d]));
  }
  copy_walk(e, &walk);
}

static void spread(const irc_evaluation *e, const irc_tensor *x) {
  irc_walk walk = {0};
  for (int d = 0; d < e->type->rank; d++) {
    IRC_WALK_AXIS(&walk, e->type->dims[d], irc_stride(e->type, d),
                  irc_broadcast_stride(&x->type, e->type->rank, d));
  }
  irc_walk_copy(&walk, e->type->dtype, e->result, x->data);
}

void irc_evaluate_broadcast(const irc_evaluation *e) {
  spread(e, &e->operands[0]);
}

void irc_evaluate_slice(const irc_evaluation *e) {
  irc_walk walk = {0};
  for (int d = 0; d < e->type->rank; d++) {
    int64_t stride = irc_stride(&e->operands[0].type, d);
    IRC_WALK_AXIS(&walk, e->type->dims[d], irc_stride(e->type, d), list(e, "steps")[d] * stride);
    walk.offsets[1] +=
        irc_slice_start(NULL, e->instruction, d, e->operands[0].type.dims[d]) * stride;
  }
  copy_walk(e, &walk);
}

void irc_evaluate_pad(const irc_evaluation *e) {
  const irc_type *x = &e->operands[0].type;
  if (e->instruction->operand_count > 1) {
    spread(e, &e->operands[1]);
  }
  irc_walk walk = {0};
  for (int d = 0; d < x->rank; d++) {
    int64_t before = list(e, "before")[d];
    int64_t step = list(e, "interior")[d] + 1;
    // The elements of x from `first` up to `end` are not cropped.
    int64_t first = irc_ceil_div(irc_max(-before, 0), step);
    int64_t end = irc_min(x->dims[d], irc_ceil_div(irc_max(e->type->dims[d] - before, 0), step));
    if (end <= first) {
      return;
    }
    IRC_WALK_AXIS(&walk, end - first, step * irc_stride(e->type, d), irc_stride(x, d));
    walk.offsets[0] += (before + first * step) * irc_stride(e->type, d);
    walk.offsets[1] += first * irc_stride(x, d);
  }
  copy_walk(e, &walk);
}

void irc_evaluate_window(const irc_evaluation *e) {
  const irc_type *x = &e->operands[0].type;
  int count = e->type->rank - x->rank;
  irc_walk walk = {0};
  for (int d = 0; d < e->type->rank; d++) {
    int64_t stride = irc_stride(x, d < x->rank ? d : d - count);
    if (d >= x->rank) {
      stride *= list(e, "dilations")[d - x->rank];
    } else if (d >= x->rank - count) {
      stride *= list(e, "strides")[d - x->rank + count];
    }
    IRC_WALK_AXIS(&walk, e->type->dims[d], irc_stride(e->type, d), stride);
  }
  copy_walk(e, &walk);
}

// Copies a part into the result, from `start` along an axis.
static void place_part(const irc_evaluation *e, const irc_tensor *part, int axis, int64_t start) {
  irc_walk walk = {.offsets = {start * irc_stride(e->type, axis)}};
  for (int d = 0; d < part->type.rank; d++) {
    IRC_WALK_AXIS(&walk, part->type.dims[d], irc_stride(e->type, d), irc_stride(&part->type, d));
  }
  irc_walk_copy(&walk, part->type.dtype, e->result, part->data);
}

void irc_evaluate_concat(const irc_evaluation *e) {
  int axis = (int)irc_get_int(e->instruction, "axis");
  int64_t start = 0;
  for (int i = 0; i < e->instruction->operand_count; i++) {
    place_part(e, &e->operands[i], axis, start);
    start += e->operands[i].type.dims[axis];
  }
}

// An element of the indices, counted from the front. It may still be out of range.
static int64_t index_at(const irc_tensor *indices, int64_t element, int64_t extent) {
  irc_scalar index = irc_scalar_load(indices->type.dtype, indices->data, element);
  if (index.i >= 0) {
    return index.i;
  }
  return irc_is_signed(indices->type.dtype) ? index.i + extent : extent;
}

static int64_t clamped_index_at(const irc_tensor *indices, int64_t element, int64_t extent) {
  return irc_min(irc_max(index_at(indices, element, extent), 0), extent - 1);
}

void irc_evaluate_update_slice(const irc_evaluation *e) {
  const irc_tensor *update = &e->operands[1];
  int axis = (int)irc_get_int(e->instruction, "axis");
  int64_t extent = e->type->dims[axis];
  int64_t start = clamped_index_at(&e->operands[2], 0, extent);
  irc_evaluate_copy(e);
  place_part(e, update, axis, irc_min(start, extent - update->type.dims[axis]));
}

void irc_evaluate_gather(const irc_evaluation *e) {
  const irc_tensor *x = &e->operands[0];
  int axis = (int)irc_get_int(e->instruction, "axis");
  int64_t extent = x->type.dims[axis];
  int64_t row = irc_stride(&x->type, axis) * irc_dtype_size(x->type.dtype);
  int64_t count = irc_type_count(&e->operands[1].type);
  int64_t rows = (int64_t)irc_type_bytes(e->type) / row;
  for (int64_t i = 0; i < rows; i++) {
    int64_t source = i / count * extent + clamped_index_at(&e->operands[1], i % count, extent);
    memcpy((char *)e->result + i * row, (const char *)x->data + source * row, (size_t)row);
  }
}

// Walks the indices, as tensor 0, and the element of x at 0 along the axis for each, as tensor 1.
static irc_walk walk_indices(const irc_evaluation *e, int axis) {
  const irc_type *indices = &e->operands[1].type;
  irc_walk walk = {0};
  for (int d = 0; d < indices->rank; d++) {
    IRC_WALK_AXIS(&walk, indices->dims[d], irc_stride(indices, d),
                  d == axis ? 0 : irc_stride(&e->operands[0].type, d));
  }
  return walk;
}

static void copy_element(irc_dtype dtype, void *to, int64_t place, const void *from,
                         int64_t source) {
  int size = irc_dtype_size(dtype);
  memcpy((char *)to + place * size, (const char *)from + source * size, (size_t)size);
}

void irc_evaluate_gather_elements(const irc_evaluation *e) {
  const irc_tensor *x = &e->operands[0];
  int axis = (int)irc_get_int(e->instruction, "axis");
  int64_t stride = irc_stride(&x->type, axis);
  for (irc_walk walk = walk_indices(e, axis); irc_walk_next(&walk);) {
    for (int64_t i = 0; i < walk.length; i++) {
      int64_t element = walk.offsets[0] + i;
      int64_t index = clamped_index_at(&e->operands[1], element, x->type.dims[axis]);
      copy_element(x->type.dtype, e->result, element, x->data,
                   walk.offsets[1] + i * walk.steps[1] + index * stride);
    }
  }
}

void irc_evaluate_scatter(const irc_evaluation *e) {
  irc_dtype dtype = e->type->dtype;
  int axis = (int)irc_get_int(e->instruction, "axis");
  int64_t stride = irc_stride(e->type, axis);
  const void *updates = e->operands[2].data;
  irc_op combiner = IRC_OP_ADD;
  bool combines = irc_op_find(irc_get_string(e->instruction, "reduction"), &combiner);
  irc_evaluate_copy(e);
  for (irc_walk walk = walk_indices(e, axis); irc_walk_next(&walk);) {
    for (int64_t i = 0; i < walk.length; i++) {
      int64_t element = walk.offsets[0] + i;
      int64_t index = index_at(&e->operands[1], element, e->type->dims[axis]);
      if (index < 0 || index >= e->type->dims[axis]) {
        continue;
      }
      int64_t place = walk.offsets[1] + i * walk.steps[1] + index * stride;
      if (combines) {
        irc_scalar old = irc_scalar_load(dtype, e->result, place);
        irc_scalar update = irc_scalar_load(dtype, updates, element);
        irc_scalar_store(dtype, e->result, place, irc_combine(combiner, dtype, old, update));
      } else {
        copy_element(dtype, e->result, place, updates, element);
      }
    }
  }
}
