// The meaning of reductions, scans and sorting. Running totals are doubles or 64-bit integers.
#include "ir/interpreter/primitives.h"

#include <math.h>

irc_scalar *irc_scratch_scalars(const irc_evaluation *e, int64_t rows, int64_t columns) {
  size_t size = 0;
  if (__builtin_mul_overflow((size_t)rows * sizeof(irc_scalar), (size_t)columns, &size)) {
    size = SIZE_MAX;
  }
  return irc_store_allocate(e->scratch, size, e->diag);
}

// Folds the walk's current row of x, which starts at element `first`, into the totals.
static void reduce_row(irc_op combiner, const irc_tensor *x, int64_t first, const irc_walk *walk,
                       irc_scalar *totals) {
  enum { CHUNK = 256 };
  irc_dtype dtype = x->type.dtype;
  bool is_float_sum = combiner == IRC_OP_ADD && irc_is_float(dtype);
  irc_scalar row[CHUNK];
  irc_scalar *total = totals + walk->offsets[0];
  for (int64_t done = 0; done < walk->length; done += CHUNK) {
    int64_t length = irc_min(CHUNK, walk->length - done);
    irc_load_row(dtype, x->data, first + done, 1, length, row);
    for (int64_t i = 0; i < length; i++, total += walk->steps[0]) {
      *total = is_float_sum ? (irc_scalar){.f = total->f + row[i].f}
                            : irc_combine(combiner, dtype, *total, row[i]);
    }
  }
}

void irc_evaluate_reduce(const irc_evaluation *e) {
  const irc_tensor *x = &e->operands[0];
  irc_dtype dtype = x->type.dtype;
  irc_op combiner = irc_op_combiner(e->instruction->op);
  int64_t count = irc_type_count(e->type);
  irc_scalar *totals = irc_scratch_scalars(e, count, 1);
  if (totals == NULL) {
    return;
  }
  irc_scalar identity = irc_op_identity(combiner, dtype);
  for (int64_t i = 0; i < count; i++) {
    totals[i] = identity;
  }
  irc_type kept = x->type;
  irc_ints axes = irc_get_ints(e->instruction, "axes");
  for (int i = 0; i < axes.count; i++) {
    kept.dims[axes.items[i]] = 1;
  }
  irc_walk walk = {0};
  for (int d = 0; d < kept.rank; d++) {
    IRC_WALK_AXIS(&walk, x->type.dims[d], irc_broadcast_stride(&kept, kept.rank, d));
  }
  for (int64_t read = 0; irc_walk_next(&walk); read += walk.length) {
    reduce_row(combiner, x, read, &walk, totals);
  }
  irc_store_row(dtype, e->result, 0, count, totals);
}

// The one-dimensional lines of a tensor along its instruction's axis.
typedef struct {
  int64_t count, length, stride;
} lines;

static lines lines_of(const irc_evaluation *e) {
  int axis = (int)irc_get_int(e->instruction, "axis");
  int64_t length = e->type->dims[axis];
  return (lines){irc_type_count(e->type) / length, length, irc_stride(e->type, axis)};
}

static int64_t line_start(lines all, int64_t line) {
  return line / all.stride * all.stride * all.length + line % all.stride;
}

void irc_evaluate_scan(const irc_evaluation *e) {
  irc_dtype dtype = e->type->dtype;
  irc_op combiner = irc_op_combiner(e->instruction->op);
  lines all = lines_of(e);
  for (int64_t line = 0; line < all.count; line++) {
    irc_scalar total = irc_op_identity(combiner, dtype);
    for (int64_t i = 0, at = line_start(all, line); i < all.length; i++, at += all.stride) {
      total = irc_combine(combiner, dtype, total, irc_scalar_load(dtype, e->operands[0].data, at));
      irc_scalar_store(dtype, e->result, at, total);
    }
  }
}

// An unsigned number that sorts as the element does.
static uint64_t sort_key(irc_dtype dtype, irc_scalar x) {
  const uint64_t top = UINT64_C(1) << 63;
  if (!irc_is_float(dtype)) {
    return irc_is_signed(dtype) ? x.u ^ top : x.u;
  }
  if (isnan(x.f)) {
    return UINT64_MAX;
  }
  return x.f < 0 ? ~x.u : x.u | top;
}

// Each item is a key and an index.
static int by_key(const void *a, const void *b) {
  const irc_scalar *x = a;
  const irc_scalar *y = b;
  int field = x[0].u == y[0].u;
  return (x[field].u > y[field].u) - (x[field].u < y[field].u);
}

void irc_evaluate_arg_sort(const irc_evaluation *e) {
  const irc_tensor *x = &e->operands[0];
  uint64_t flip = irc_get_int(e->instruction, "descending") ? UINT64_MAX : 0;
  lines all = lines_of(e);
  irc_scalar *items = irc_scratch_scalars(e, all.length, 2);
  for (int64_t line = 0; line < all.count && items != NULL; line++) {
    int64_t start = line_start(all, line);
    for (int64_t i = 0; i < all.length; i++) {
      irc_scalar element = irc_scalar_load(x->type.dtype, x->data, start + i * all.stride);
      items[2 * i].u = sort_key(x->type.dtype, element) ^ flip;
      items[2 * i + 1].i = i;
    }
    qsort(items, (size_t)all.length, 2 * sizeof *items, by_key);
    for (int64_t i = 0; i < all.length; i++) {
      irc_scalar_store(IRC_I64, e->result, start + i * all.stride, items[2 * i + 1]);
    }
  }
}
