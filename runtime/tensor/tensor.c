// Checking, converting and comparing tensors.
#include "runtime/tensor/tensor.h"

#include "runtime/base/limits.h"
#include "runtime/tensor/number.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

bool irc_type_check(const irc_type *type, irc_diag *diag) {
  if (type->rank < 0 || type->rank > IRC_MAX_RANK) {
    return irc_fail(diag, IRC_BAD_INPUT, "a tensor of rank %d is past the limit of %d axes",
                    type->rank, IRC_MAX_RANK);
  }
  int64_t count = 1;
  for (int d = 0; d < type->rank; d++) {
    if (type->dims[d] < 0) {
      return irc_fail(diag, IRC_BAD_INPUT, "%s has a negative extent", irc_type_name(type).text);
    }
    if (type->dims[d] > IRC_MAX_ELEMENTS / count) {
      return irc_fail(diag, IRC_BAD_INPUT, "%s is past the limit of 2^40 elements in a tensor",
                      irc_type_name(type).text);
    }
    count *= irc_max(type->dims[d], 1);
  }
  return true;
}

irc_type_text irc_index_name(const irc_type *type, int64_t element) {
  irc_type index = *type;
  for (int d = type->rank - 1; d >= 0; d--) {
    index.dims[d] = element % irc_max(type->dims[d], 1);
    element /= irc_max(type->dims[d], 1);
  }
  irc_type_text name = irc_type_name(&index);
  const char *brackets = name.text + strlen(irc_dtype_name(type->dtype));
  memmove(name.text, brackets, strlen(brackets) + 1);
  return name;
}

bool irc_tensor_convert(irc_tensor *tensor, irc_dtype to, irc_store *store, irc_diag *diag) {
  irc_dtype from = tensor->type.dtype;
  if (from == to) {
    return true;
  }
  int64_t count = irc_type_count(&tensor->type);
  void *data = irc_store_allocate(store, (size_t)count * (size_t)irc_dtype_size(to), diag);
  if (data == NULL) {
    return false;
  }
  for (int64_t i = 0; i < count; i++) {
    irc_scalar_store(to, data, i,
                     irc_scalar_cast(irc_scalar_load(from, tensor->data, i), from, to));
  }
  tensor->type.dtype = to;
  tensor->data = data;
  return true;
}

// Exact for integers of one type, which a double would round.
static double distance(irc_dtype got_type, irc_scalar got, irc_dtype want_type, irc_scalar want) {
  if (got_type == want_type && !irc_is_float(got_type)) {
    bool above = irc_is_signed(got_type) ? got.i > want.i : got.u > want.u;
    return (double)(above ? got.u - want.u : want.u - got.u);
  }
  double x = irc_scalar_to_double(got_type, got);
  double y = irc_scalar_to_double(want_type, want);
  if (x == y || (isnan(x) && isnan(y))) {
    return 0;
  }
  return isfinite(x) && isfinite(y) ? fabs(x - y) : INFINITY;
}

irc_difference irc_tensor_compare(const irc_tensor *got, const irc_tensor *want,
                                  irc_tolerance tolerance) {
  assert(irc_same_shape(&got->type, &want->type));
  irc_difference difference = {.first = -1};
  double worst_excess = -INFINITY;
  double error_squares = 0;
  double want_squares = 0;
  int64_t count = irc_type_count(&got->type);
  for (int64_t i = 0; i < count; i++) {
    irc_scalar x = irc_scalar_load(got->type.dtype, got->data, i);
    irc_scalar y = irc_scalar_load(want->type.dtype, want->data, i);
    double error = distance(got->type.dtype, x, want->type.dtype, y);
    double size = fabs(irc_scalar_to_double(want->type.dtype, y));
    size = isfinite(size) ? size : 0;
    double excess = error - (tolerance.atol + tolerance.rtol * size);
    if (excess > 0 && difference.mismatches++ == 0) {
      difference.first = i;
    }
    if (error > 0 && excess > worst_excess) {
      worst_excess = excess;
      difference.worst = i;
      difference.worst_error = error;
    }
    error_squares += error * error;
    want_squares += size * size;
  }
  difference.relative_error = error_squares == 0 ? 0 : sqrt(error_squares / want_squares);
  return difference;
}

static irc_scalar_text element_name(const irc_tensor *tensor, int64_t index) {
  irc_dtype dtype = tensor->type.dtype;
  return irc_scalar_name(dtype, irc_scalar_load(dtype, tensor->data, index));
}

bool irc_tensor_expect(const irc_tensor *got, const irc_tensor *want, irc_tolerance tolerance,
                       irc_diag *diag) {
  irc_difference difference = irc_tensor_compare(got, want, tolerance);
  if (difference.mismatches == 0) {
    return true;
  }
  return irc_fail(
      diag, IRC_CHECK_FAILED,
      "expect failed at index %s: got %s, want %s (%" PRId64 " of %" PRId64 " elements differ)",
      irc_index_name(&got->type, difference.first).text, element_name(got, difference.first).text,
      element_name(want, difference.first).text, difference.mismatches, irc_type_count(&got->type));
}
