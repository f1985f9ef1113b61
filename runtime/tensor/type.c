// Element types, tensor types, and single elements of any type.
#include "runtime/tensor/type.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static const struct {
  const char *name;
  int size;
} dtypes[IRC_DTYPE_COUNT] = {
#define IRC_DTYPE(id, name, size, ...) {name, size},
#include "runtime/tensor/types.def"
};

const char *irc_dtype_name(irc_dtype dtype) {
  return dtypes[dtype].name;
}

int irc_dtype_size(irc_dtype dtype) {
  return dtypes[dtype].size;
}

bool irc_type_varies(const irc_type *type) {
  bool varies = false;
  for (int d = 0; d < type->rank; d++) {
    varies |= irc_varies(type->dims[d]);
  }
  return varies;
}

int64_t irc_type_count(const irc_type *type) {
  uint64_t count = 1;
  for (int d = 0; d < type->rank; d++) {
    count *= (uint64_t)irc_size_bound(type->dims[d]);
  }
  return (int64_t)count;
}

size_t irc_type_bytes(const irc_type *type) {
  return (size_t)irc_type_count(type) * (size_t)irc_dtype_size(type->dtype);
}

bool irc_same_shape(const irc_type *a, const irc_type *b) {
  return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

bool irc_same_type(const irc_type *a, const irc_type *b) {
  return a->dtype == b->dtype && irc_same_shape(a, b);
}

irc_type_text irc_type_name(const irc_type *type) {
  irc_type_text name;
  size_t size = sizeof name.text;
  size_t at = (size_t)snprintf(name.text, size, "%s[", irc_dtype_name(type->dtype));
  for (int d = 0; d < type->rank; d++) {
    at += (size_t)snprintf(name.text + at, size - at, "%s%" PRId64, d ? ", " : "", type->dims[d]);
  }
  snprintf(name.text + at, size - at, "]");
  return name;
}

// The two 16-bit formats differ only in how many of their bits are fraction.
static int fraction_bits(irc_dtype dtype) {
  return dtype == IRC_F16 ? 10 : 7;
}

static double decode_half(uint16_t bits, int fraction) {
  int top = (1 << (15 - fraction)) - 1;
  int exponent = (bits & 0x7fff) >> fraction;
  int mantissa = bits & ((1 << fraction) - 1);
  double magnitude = mantissa ? NAN : INFINITY;
  if (exponent != top) {
    magnitude = ldexp(exponent ? mantissa + (1 << fraction) : mantissa,
                      (exponent ? exponent : 1) - top / 2 - fraction);
  }
  return bits & 0x8000 ? -magnitude : magnitude;
}

static uint16_t encode_half(double value, int fraction) {
  enum { WIDE_FRACTION = 52, WIDE_BIAS = 1023 };
  uint64_t wide = 0;
  memcpy(&wide, &value, sizeof wide);
  int top = (1 << (15 - fraction)) - 1;
  int lowest = 1 - (top / 2);
  int exponent = (int)(wide >> WIDE_FRACTION & 0x7ff) - WIDE_BIAS;
  int bits = top << fraction;
  if (isnan(value)) {
    bits |= 1 << (fraction - 1);
  } else if (exponent <= top / 2) {
    exponent = exponent < lowest ? lowest : exponent;
    // Beside a number whose last place is the result's, the sum is rounded there, to even.
    uint64_t anchor = (uint64_t)(exponent - fraction + WIDE_FRACTION + WIDE_BIAS) << WIDE_FRACTION;
    double sum = 0;
    memcpy(&sum, &anchor, sizeof sum);
    sum += fabs(value);
    memcpy(&wide, &sum, sizeof wide);
    // A mantissa that rounds up to the next power of two carries into the exponent.
    bits = ((exponent - lowest) << fraction) + (int)(wide - anchor);
  }
  return (uint16_t)(bits | (signbit(value) ? 0x8000 : 0));
}

void irc_round_to_half(irc_dtype half, const void *floats, uint16_t *halves, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    float single = 0;
    memcpy(&single, (const char *)floats + (i * 4), sizeof single);
    halves[i] = encode_half(single, fraction_bits(half));
  }
}

// Both supported architectures are little-endian, so a value's low bytes come first.
irc_scalar irc_scalar_load(irc_dtype dtype, const void *data, int64_t index) {
  irc_scalar value = {.u = 0};
  if (dtype == IRC_F32) {
    float single;
    memcpy(&single, (const char *)data + index * 4, sizeof single);
    value.f = single;
    return value;
  }
  int size = irc_dtype_size(dtype);
  memcpy(&value, (const char *)data + index * size, (size_t)size);
  if (irc_is_half(dtype)) {
    value.f = decode_half((uint16_t)value.u, fraction_bits(dtype));
  } else if (irc_is_signed(dtype)) {
    value.i = (int64_t)(value.u << (64 - 8 * size)) >> (64 - 8 * size);
  } else if (dtype == IRC_BOOL) {
    value.u = value.u != 0;
  }
  return value;
}

void irc_scalar_store(irc_dtype dtype, void *data, int64_t index, irc_scalar value) {
  if (dtype == IRC_F32) {
    float single = (float)value.f;
    memcpy((char *)data + index * 4, &single, sizeof single);
    return;
  }
  if (irc_is_half(dtype)) {
    value.u = encode_half(value.f, fraction_bits(dtype));
  } else if (dtype == IRC_BOOL) {
    value.u = value.u != 0;
  }
  int size = irc_dtype_size(dtype);
  memcpy((char *)data + index * size, &value, (size_t)size);
}

irc_scalar irc_scalar_highest(irc_dtype dtype) {
  if (irc_is_float(dtype)) {
    return (irc_scalar){.f = INFINITY};
  }
  int bits = dtype == IRC_BOOL ? 1 : 8 * irc_dtype_size(dtype) - irc_is_signed(dtype);
  return (irc_scalar){.u = UINT64_MAX >> (64 - bits)};
}

irc_scalar irc_scalar_lowest(irc_dtype dtype) {
  if (irc_is_float(dtype)) {
    return (irc_scalar){.f = -INFINITY};
  }
  return (irc_scalar){.u = irc_is_signed(dtype) ? ~irc_scalar_highest(dtype).u : 0};
}

double irc_scalar_to_double(irc_dtype dtype, irc_scalar value) {
  if (irc_is_float(dtype)) {
    return value.f;
  }
  return irc_is_signed(dtype) ? (double)value.i : (double)value.u;
}

static irc_scalar truncate_to_integer(double value, irc_dtype to) {
  if (isnan(value)) {
    return (irc_scalar){.u = 0};
  }
  if (value <= irc_scalar_to_double(to, irc_scalar_lowest(to))) {
    return irc_scalar_lowest(to);
  }
  if (value >= irc_scalar_to_double(to, irc_scalar_highest(to))) {
    return irc_scalar_highest(to);
  }
  return irc_is_signed(to) ? (irc_scalar){.i = (int64_t)value} : (irc_scalar){.u = (uint64_t)value};
}

irc_scalar irc_scalar_cast(irc_scalar value, irc_dtype from, irc_dtype to) {
  if (irc_is_float(from) && to == IRC_BOOL) {
    return (irc_scalar){.u = value.f != 0};
  }
  if (irc_is_float(from) && irc_is_integer(to)) {
    return truncate_to_integer(value.f, to);
  }
  if (!irc_is_float(from) && to == IRC_F32) {
    // Going through a double would round a 64-bit integer twice.
    return (irc_scalar){.f = irc_is_signed(from) ? (float)value.i : (float)value.u};
  }
  if (irc_is_float(to)) {
    value.f = irc_scalar_to_double(from, value);
  }
  uint64_t stored = 0;
  irc_scalar_store(to, &stored, 0, value);
  return irc_scalar_load(to, &stored, 0);
}

irc_scalar irc_scalar_from_double(irc_dtype dtype, double value) {
  return irc_scalar_cast((irc_scalar){.f = value}, IRC_F64, dtype);
}
