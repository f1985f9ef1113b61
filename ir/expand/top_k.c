// top_k as primitives. The best k elements lie in the k blocks whose own best are the best, so a
// long axis is read once, and only short ones are sorted.
#include "ir/expand/expansions.h"

#include <math.h>

enum { LONGEST_SORTED = 256, SMALLEST_BLOCK = 8 };

typedef struct {
  irc_builder *b;
  int axis;
  int64_t k; // a size
  bool largest;
} selection;

static irc_value arg_sort(const selection *s, irc_value x, bool descending) {
  return irc_emit(s->b, IRC_OP_ARG_SORT, &x, 1,
                  IRC_ATTRS(irc_int_attr("axis", s->axis), irc_int_attr("descending", descending)));
}

static irc_value take(const selection *s, irc_value x, irc_value places) {
  return irc_emit(s->b, IRC_OP_GATHER_ELEMENTS, IRC_OPERANDS(x, places),
                  IRC_ATTRS(irc_int_attr("axis", s->axis)));
}

// The shape of x with its axis as `count` blocks of `size`.
static irc_type in_blocks(const selection *s, irc_value x, int64_t count, int64_t size) {
  irc_type type = *irc_type_of(s->b, x);
  for (int d = type.rank++; d > s->axis; d--) {
    type.dims[d] = type.dims[d - 1];
  }
  type.dims[s->axis] = count;
  type.dims[s->axis + 1] = size;
  return type;
}

// Integers that sort as the floats do. A minimum of floats would be NaN, which sorts last.
static irc_value as_integers(irc_builder *b, irc_value x) {
  bool wide = irc_type_of(b, x)->dtype == IRC_F64;
  irc_dtype dtype = wide ? IRC_I64 : IRC_I32;
  x = irc_cast(b, x, wide ? IRC_F64 : IRC_F32);
  irc_value bits = irc_emit(b, IRC_OP_BITCAST, &x, 1, IRC_ATTRS(irc_int_attr("to", dtype)));
  irc_value highest = irc_splat(b, &(irc_type){dtype}, irc_scalar_highest(dtype));
  irc_value magnitude = irc_binary(b, IRC_OP_AND, bits, highest);
  irc_value key = irc_where(b, irc_binary_number(b, IRC_OP_LESS, bits, 0),
                            irc_unary(b, IRC_OP_NEG, magnitude), magnitude);
  return irc_where(b, irc_unary(b, IRC_OP_IS_NAN, x), highest, key);
}

// The last block is filled with what sorts last. Ties go by place, so that is never chosen.
static irc_value cut_into_blocks(const selection *s, irc_value x, int64_t size) {
  irc_builder *b = s->b;
  irc_type type = *irc_type_of(b, x);
  int64_t count = irc_ceil_div(type.dims[s->axis], size);
  int64_t before[IRC_MAX_RANK] = {0};
  int64_t after[IRC_MAX_RANK] = {0};
  after[s->axis] = (count * size) - type.dims[s->axis];
  if (after[s->axis] > 0) {
    irc_scalar last = !s->largest && irc_is_float(type.dtype)
                          ? (irc_scalar){.f = NAN}
                          : irc_op_identity(s->largest ? IRC_OP_MAX : IRC_OP_MIN, type.dtype);
    x = irc_emit(b, IRC_OP_PAD, IRC_OPERANDS(x, irc_splat(b, &(irc_type){type.dtype}, last)),
                 IRC_ATTRS(irc_ints_attr("before", before, type.rank),
                           irc_ints_attr("after", after, type.rank)));
  }
  type = in_blocks(s, x, count, size);
  return irc_reshape(b, x, type.dims, type.rank);
}

static irc_value best_places(const selection *s, irc_value x);

// In their order along the axis, so that ties among their elements still go by place.
static irc_value best_blocks(const selection *s, irc_value blocks) {
  irc_builder *b = s->b;
  if (!s->largest && irc_is_float(irc_type_of(b, blocks)->dtype)) {
    blocks = as_integers(b, blocks);
  }
  irc_op best = s->largest ? IRC_OP_REDUCE_MAX : IRC_OP_REDUCE_MIN;
  irc_value chosen = best_places(s, irc_reduce(b, best, blocks, IRC_INTS(s->axis + 1), false));
  return take(s, chosen, arg_sort(s, irc_cast(b, chosen, IRC_I32), false));
}

static irc_value best_places(const selection *s, irc_value x) {
  irc_builder *b = s->b;
  irc_type type = *irc_type_of(b, x);
  int64_t extent = type.dims[s->axis];
  int64_t most = irc_size_bound(s->k);
  if (irc_failed(b->diag) || irc_varies(extent) || extent <= LONGEST_SORTED || extent > INT32_MAX ||
      extent < most * 2 * SMALLEST_BLOCK || type.rank == IRC_MAX_RANK || most == 0 ||
      irc_type_count(&type) == 0) {
    return irc_slice_axis(b, arg_sort(s, x, s->largest), s->axis, 0, s->k, 1);
  }
  // This leaves about as many blocks as there are elements in the chosen ones.
  int shift = __builtin_ctz(SMALLEST_BLOCK);
  while (most << (2 * shift + 1) <= extent) {
    shift++;
  }
  int64_t size = INT64_C(1) << shift;
  irc_value blocks = cut_into_blocks(s, x, size);
  irc_value chosen = best_blocks(s, blocks);
  irc_type column = in_blocks(s, x, s->k, 1);
  irc_type spread = in_blocks(s, x, s->k, size);
  irc_value candidates = take(
      s, blocks,
      irc_broadcast(b, irc_reshape(b, chosen, column.dims, column.rank), spread.dims, spread.rank));
  type.dims[s->axis] = irc_size_mul(b->module->sizes, s->k, size);
  irc_value places = best_places(s, irc_reshape(b, candidates, type.dims, type.rank));
  irc_value block = take(s, chosen, irc_binary_number(b, IRC_OP_SHIFT_RIGHT, places, shift));
  return irc_binary(b, IRC_OP_OR, irc_binary_number(b, IRC_OP_SHIFT_LEFT, block, shift),
                    irc_binary_number(b, IRC_OP_AND, places, (double)(size - 1)));
}

void irc_expand_top_k(irc_builder *b, const irc_instruction *composite, irc_value x,
                      irc_value *results) {
  selection s = {b, (int)irc_get_int(composite, "axis"), irc_get_int(composite, "k"),
                 irc_get_int(composite, "largest")};
  results[1] = irc_reshape(b, best_places(&s, x), composite->type.dims, composite->type.rank);
  results[0] = take(&s, x, results[1]);
}
