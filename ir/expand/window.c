// Composites as primitives: the pools and the transposed convolution.
#include "ir/expand/expansions.h"

// Amounts for each axis of a tensor.
typedef struct {
  int64_t before[IRC_MAX_RANK], after[IRC_MAX_RANK], interior[IRC_MAX_RANK];
} padding;

static irc_value pad(irc_builder *b, irc_value x, const padding *amounts, irc_scalar fill) {
  const irc_type *type = irc_type_of(b, x);
  bool needed = false;
  for (int d = 0; d < type->rank; d++) {
    needed = needed || amounts->before[d] || amounts->after[d] || amounts->interior[d];
  }
  if (!needed) {
    return x;
  }
  bool zero = fill.u == 0;
  irc_value operands[] = {x, zero ? IRC_NO_VALUE : irc_splat(b, &(irc_type){type->dtype}, fill)};
  return irc_emit(b, IRC_OP_PAD, operands, zero ? 1 : 2,
                  IRC_ATTRS(irc_ints_attr("before", amounts->before, type->rank),
                            irc_ints_attr("after", amounts->after, type->rank),
                            irc_ints_attr("interior", amounts->interior, type->rank)));
}

// Reduces the pool's windows along the spatial axes from `first` up to `end`, which are among the
// last of x. It is first padded with the reduction's identity: by `before` at each start, unless
// that is NULL, and as far as the last window reaches.
static irc_value reduce_along(irc_builder *b, const irc_instruction *pool, irc_op reduction,
                              irc_value x, const int64_t *before, int first, int end) {
  const irc_type *type = irc_type_of(b, x);
  irc_ints kernel = irc_get_ints(pool, "kernel");
  const int64_t *dilations = irc_get_ints(pool, "dilations").items;
  if (x == IRC_NO_VALUE) {
    return x;
  }
  padding amounts = {0};
  int64_t axes[IRC_MAX_RANK];
  int64_t sizes[IRC_MAX_RANK];
  int64_t strides[IRC_MAX_RANK];
  for (int i = 0; i < kernel.count; i++) {
    bool chosen = i >= first && i < end;
    sizes[i] = chosen ? kernel.items[i] : 1;
    strides[i] = chosen ? irc_get_ints(pool, "strides").items[i] : 1;
    axes[i] = type->rank + i;
  }
  for (int i = first; i < end; i++) {
    int d = type->rank - kernel.count + i;
    irc_sizes *s = b->module->sizes;
    int64_t span = ((kernel.items[i] - 1) * dilations[i]) + 1;
    int64_t reach = irc_size_affine(s, pool->type.dims[2 + i], strides[i], span - strides[i]);
    amounts.before[d] = before ? before[i] : 0;
    int64_t missing = irc_size_sub(s, reach, irc_size_add(s, amounts.before[d], type->dims[d]));
    // Less than a stride that is left over makes no window.
    int64_t most = irc_max(irc_size_high(s, missing), 0);
    amounts.after[d] = irc_size_low(s, missing) > most - strides[i] ? most : missing;
  }
  x = pad(b, x, &amounts, irc_op_identity(irc_op_combiner(reduction), type->dtype));
  x = irc_emit(b, IRC_OP_WINDOW, &x, 1,
               IRC_ATTRS(irc_ints_attr("sizes", sizes, kernel.count),
                         irc_ints_attr("strides", strides, kernel.count),
                         irc_ints_attr("dilations", dilations, kernel.count)));
  return irc_reduce(b, reduction, x, axes, kernel.count, false);
}

// Large windows that overlap take fewer steps one axis at a time.
static irc_value reduce_windows(irc_builder *b, const irc_instruction *pool, irc_op reduction,
                                irc_value x, const int64_t *before) {
  enum { STEPS_OF_A_PASS = 4 }; // to store its results and load them again
  irc_ints kernel = irc_get_ints(pool, "kernel");
  double together = 1;
  double apart = 0;
  double results = 1; // of a pass, for each one of the last
  for (int i = kernel.count - 1; i >= 0; i--) {
    together *= (double)kernel.items[i];
    apart += results * (double)(kernel.items[i] + STEPS_OF_A_PASS);
    results *= (double)irc_get_ints(pool, "strides").items[i];
  }
  int each = apart < together ? 1 : kernel.count;
  for (int first = 0; first < kernel.count; first += each) {
    x = reduce_along(b, pool, reduction, x, before, first, first + each);
  }
  return x;
}

irc_value irc_expand_max_pool(irc_builder *b, const irc_instruction *composite,
                              const irc_value *operands) {
  return reduce_windows(b, composite, IRC_OP_REDUCE_MAX, operands[0],
                        irc_get_ints(composite, "pads").items);
}

irc_value irc_expand_avg_pool(irc_builder *b, const irc_instruction *composite,
                              const irc_value *operands) {
  const irc_type *type = irc_type_of(b, operands[0]);
  irc_ints kernel = irc_get_ints(composite, "kernel");
  const int64_t *pads = irc_get_ints(composite, "pads").items;
  bool count_pads = irc_get_int(composite, "count_pads");
  irc_value sum = reduce_windows(b, composite, IRC_OP_REDUCE_SUM, operands[0], pads);

  irc_type counted = {type->dtype, kernel.count};
  bool all_whole = !irc_get_int(composite, "ceil_mode");
  double whole = 1;
  for (int i = 0; i < kernel.count; i++) {
    int64_t added = irc_size_add(b->module->sizes, pads[i], pads[kernel.count + i]);
    counted.dims[i] = irc_size_add(b->module->sizes, type->dims[2 + i], count_pads ? added : 0);
    all_whole = all_whole && (count_pads || added == 0);
    whole *= (double)kernel.items[i];
  }
  if (all_whole) {
    return irc_binary_number(b, IRC_OP_DIV, sum, whole);
  }
  // Pooling ones gives each window's count, and folds to a constant.
  irc_value ones = irc_splat(b, &counted, (irc_scalar){.f = 1});
  irc_value counts =
      reduce_windows(b, composite, IRC_OP_REDUCE_SUM, ones, count_pads ? NULL : pads);
  return irc_binary(b, IRC_OP_DIV, sum,
                    irc_reshape(b, counts, irc_type_of(b, sum)->dims + 2, kernel.count));
}

// A transposed convolution's steps. What a stride and a dilation have in common only spaces the
// results out, and is taken out of both.
typedef struct {
  int count;
  int64_t strides[IRC_MAX_RANK], dilations[IRC_MAX_RANK], spacings[IRC_MAX_RANK];
} steps;

static steps steps_of(const irc_instruction *composite) {
  irc_ints strides = irc_get_ints(composite, "strides");
  const int64_t *dilations = irc_get_ints(composite, "dilations").items;
  steps result = {strides.count};
  for (int i = 0; i < strides.count; i++) {
    int64_t common = strides.items[i];
    for (int64_t other = dilations[i], rest = 0; other != 0; common = other, other = rest) {
      rest = common % other;
    }
    result.strides[i] = strides.items[i] / common;
    result.dilations[i] = dilations[i] / common;
    result.spacings[i] = common;
  }
  return result;
}

// Turns w[c, m / groups, k...] into filters [strides... * m, c / groups, taps...], one for each
// group, phase and channel. Phase r of an axis takes elements r, r + stride... of the kernel,
// backwards.
static irc_value phase_filters(irc_builder *b, const irc_instruction *composite, const steps *by,
                               irc_value w) {
  irc_ints strides = {by->strides, by->count};
  const int64_t *dilations = by->dilations;
  const int64_t *dims = irc_type_of(b, w)->dims;
  int64_t groups = irc_get_int(composite, "groups");
  int count = strides.count;
  padding spread = {0};
  int64_t split[IRC_MAX_RANK] = {groups, dims[0] / groups, dims[1]};
  int64_t perm[IRC_MAX_RANK] = {0};
  int64_t merged[IRC_MAX_RANK] = {groups * dims[1], dims[0] / groups};
  for (int i = 0; i < count; i++) {
    int64_t stride = strides.items[i];
    // With one phase, the convolution does the dilating.
    spread.interior[2 + i] = stride == 1 ? 0 : dilations[i] - 1;
    int64_t span = dims[2 + i] + (dims[2 + i] - 1) * spread.interior[2 + i];
    spread.after[2 + i] = irc_round_up(span, stride) - span;
    merged[2 + i] = split[3 + 2 * i] = irc_ceil_div(span, stride);
    split[4 + 2 * i] = stride;
    perm[1 + i] = 4 + 2 * i;
    perm[3 + count + i] = 3 + 2 * i;
  }
  perm[1 + count] = 2;
  perm[2 + count] = 1;
  w = irc_reshape(b, pad(b, w, &spread, (irc_scalar){0}), split, 3 + 2 * count);
  for (int i = 0; i < count && w != IRC_NO_VALUE; i++) {
    merged[0] *= strides.items[i];
    w = merged[2 + i] > 1 ? irc_slice_axis(b, w, 3 + 2 * i, -1, INT64_MIN, -1) : w;
  }
  return irc_reshape(b, irc_transpose(b, w, perm, 3 + 2 * count), merged, 2 + count);
}

// Spreads the phases in the channels of y[n, strides... * m, q...] along the spatial axes.
static irc_value interleave_phases(irc_builder *b, const irc_instruction *composite,
                                   const steps *by, irc_value y) {
  irc_ints strides = {by->strides, by->count};
  const int64_t *dims = irc_type_of(b, y)->dims;
  int count = strides.count;
  int64_t groups = irc_get_int(composite, "groups");
  int64_t split[IRC_MAX_RANK] = {dims[0], groups};
  int64_t perm[IRC_MAX_RANK] = {0, 1, 2 + count};
  split[2 + count] = composite->type.dims[1] / groups;
  int64_t merged[IRC_MAX_RANK] = {dims[0], composite->type.dims[1]};
  bool strided = false;
  for (int i = 0; i < count; i++) {
    split[2 + i] = strides.items[i];
    split[3 + count + i] = dims[2 + i];
    perm[3 + 2 * i] = 3 + count + i;
    perm[4 + 2 * i] = 2 + i;
    merged[2 + i] = irc_size_mul(b->module->sizes, dims[2 + i], strides.items[i]);
    strided = strided || strides.items[i] > 1;
  }
  if (!strided) {
    return y;
  }
  y = irc_transpose(b, irc_reshape(b, y, split, 3 + 2 * count), perm, 3 + 2 * count);
  return irc_reshape(b, y, merged, 2 + count);
}

// Puts zeros after each element of the spatial axes.
static irc_value space_out(irc_builder *b, const steps *by, irc_value y) {
  irc_type merged = *irc_type_of(b, y);
  irc_type split = {merged.dtype, 2 + 2 * by->count, {merged.dims[0], merged.dims[1]}};
  padding gaps = {0};
  bool needed = false;
  for (int i = 0; i < by->count; i++) {
    split.dims[2 + 2 * i] = merged.dims[2 + i];
    split.dims[3 + 2 * i] = 1;
    gaps.after[3 + 2 * i] = by->spacings[i] - 1;
    merged.dims[2 + i] = irc_size_mul(b->module->sizes, merged.dims[2 + i], by->spacings[i]);
    needed = needed || by->spacings[i] > 1;
  }
  if (!needed) {
    return y;
  }
  y = pad(b, irc_reshape(b, y, split.dims, split.rank), &gaps, (irc_scalar){0});
  return irc_reshape(b, y, merged.dims, merged.rank);
}

// One plain convolution computes every phase of the output, so no zeros are put into the input.
irc_value irc_expand_conv_transpose(irc_builder *b, const irc_instruction *composite,
                                    const irc_value *operands) {
  steps by = steps_of(composite);
  int count = by.count;
  irc_value filters = phase_filters(b, composite, &by, operands[1]);
  int64_t dilations[IRC_MAX_RANK];
  int64_t pads[IRC_MAX_RANK];
  for (int i = 0; i < count; i++) {
    dilations[i] = by.strides[i] == 1 ? by.dilations[i] : 1;
    pads[i] = pads[count + i] = (irc_type_of(b, filters)->dims[2 + i] - 1) * dilations[i];
  }
  irc_value y = irc_emit(b, IRC_OP_CONV, IRC_OPERANDS(operands[0], filters),
                         IRC_ATTRS(irc_ints_attr("pads", pads, 2 * count),
                                   irc_ints_attr("dilations", dilations, count),
                                   irc_int_attr("groups", irc_get_int(composite, "groups"))));
  y = space_out(b, &by, interleave_phases(b, composite, &by, y));
  padding crop = {0};
  for (int d = 2; d < 2 + count; d++) {
    irc_sizes *s = b->module->sizes;
    crop.before[d] = irc_size_mul(s, irc_get_ints(composite, "pads").items[d - 2], -1);
    crop.after[d] = irc_size_sub(s, composite->type.dims[d],
                                 irc_size_add(s, crop.before[d], irc_type_of(b, y)->dims[d]));
  }
  y = pad(b, y, &crop, (irc_scalar){0});
  if (composite->operand_count < 3) {
    return y;
  }
  return irc_binary(b, IRC_OP_ADD, y, irc_per_channel(b, operands[2], 2 + count));
}
