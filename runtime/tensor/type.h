// Element types, tensor types, and single elements of any type.
#ifndef IRC_RUNTIME_TENSOR_TYPE_H
#define IRC_RUNTIME_TENSOR_TYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
#define IRC_DTYPE(id, ...) IRC_##id,
#include "runtime/tensor/types.def"
} irc_dtype;

enum {
#define IRC_DTYPE(id, ...) IRC_BEFORE_##id,
#include "runtime/tensor/types.def"
  IRC_DTYPE_COUNT
};
enum { IRC_MAX_RANK = 12 };

const char *irc_dtype_name(irc_dtype dtype);
int irc_dtype_size(irc_dtype dtype);

typedef enum { IRC_KIND_FLOAT, IRC_KIND_SIGNED, IRC_KIND_UNSIGNED, IRC_KIND_TRUTH } irc_dtype_kind;

static inline irc_dtype_kind irc_kind_of(irc_dtype dtype) {
  static const irc_dtype_kind kinds[] = {
#define IRC_DTYPE(id, name, size, kind, ...) IRC_KIND_##kind,
#include "runtime/tensor/types.def"
  };
  return kinds[dtype];
}

static inline bool irc_is_float(irc_dtype dtype) {
  return irc_kind_of(dtype) == IRC_KIND_FLOAT;
}

static inline bool irc_is_half(irc_dtype dtype) {
  return dtype == IRC_F16 || dtype == IRC_BF16;
}

// The type that a value is held in between ops: f32 for f16 and bf16, otherwise its own.
static inline irc_dtype irc_working_type(irc_dtype dtype) {
  return irc_is_half(dtype) ? IRC_F32 : dtype;
}

static inline bool irc_is_signed(irc_dtype dtype) {
  return irc_kind_of(dtype) == IRC_KIND_SIGNED;
}

static inline bool irc_is_integer(irc_dtype dtype) {
  return irc_is_signed(dtype) || irc_kind_of(dtype) == IRC_KIND_UNSIGNED;
}

typedef struct {
  irc_dtype dtype;
  int rank;
  int64_t dims[IRC_MAX_RANK];
} irc_type;

// In a program whose shapes vary, an extent may be the handle of a size (runtime/tensor/sizes.h):
// a tag, a position in the program's table, and a bound. Equal handles are equal sizes, and any
// other arithmetic on one is a mistake.
enum { IRC_SIZE_TAG = 5, IRC_SIZE_POSITION_BITS = 19, IRC_SIZE_BOUND_BITS = 41 };

static inline bool irc_varies(int64_t size) {
  return size >> (IRC_SIZE_POSITION_BITS + IRC_SIZE_BOUND_BITS) == IRC_SIZE_TAG;
}

// No run exceeds it. It is at least 2 for a size that varies.
static inline int64_t irc_size_bound(int64_t size) {
  return irc_varies(size) ? size & ((INT64_C(1) << IRC_SIZE_BOUND_BITS) - 1) : size;
}

bool irc_type_varies(const irc_type *type);

// These two count at the bounds. They do not check for overflow: readers and the builder refuse
// types that would.
int64_t irc_type_count(const irc_type *type);
size_t irc_type_bytes(const irc_type *type);
bool irc_same_shape(const irc_type *a, const irc_type *b);
bool irc_same_type(const irc_type *a, const irc_type *b);

// "f32[2, 3]". Returned by value so that it can be a printf argument: irc_type_name(t).text.
typedef struct {
  char text[8 + IRC_MAX_RANK * 22];
} irc_type_text;
irc_type_text irc_type_name(const irc_type *type);

// One element: `f` for the float types, `i` for signed integers, `u` for the rest.
typedef union {
  double f;
  int64_t i;
  uint64_t u;
} irc_scalar;

// `data` need not be aligned. Storing rounds a float to nearest even, and wraps an integer.
irc_scalar irc_scalar_load(irc_dtype dtype, const void *data, int64_t index);
void irc_scalar_store(irc_dtype dtype, void *data, int64_t index, irc_scalar value);
void irc_round_to_half(irc_dtype half, const void *floats, uint16_t *halves, int64_t count);
// What `cast` does. A float becomes an integer by truncation, saturating, with NaN as 0.
irc_scalar irc_scalar_cast(irc_scalar value, irc_dtype from, irc_dtype to);
irc_scalar irc_scalar_from_double(irc_dtype dtype, double value);
double irc_scalar_to_double(irc_dtype dtype, irc_scalar value);
// The extremes of a type: infinities for floats.
irc_scalar irc_scalar_lowest(irc_dtype dtype);
irc_scalar irc_scalar_highest(irc_dtype dtype);

#endif
