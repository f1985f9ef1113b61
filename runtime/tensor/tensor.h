// A typed view of row-major data, and comparing two of them.
#ifndef IRC_RUNTIME_TENSOR_TENSOR_H
#define IRC_RUNTIME_TENSOR_TENSOR_H

#include "runtime/base/store.h"
#include "runtime/tensor/type.h"

// It does not own its data, which may lie unaligned in a mapped file.
typedef struct {
  irc_type type;
  const void *data;
} irc_tensor;

typedef struct {
  const char *name;
  irc_tensor tensor;
  const char *unknown_type; // a file's name for an element type that irc lacks; there is no tensor
} irc_named_tensor;

// Fails unless the rank and the extents are within runtime/base/limits.h.
bool irc_type_check(const irc_type *type, irc_diag *diag);

// The index of an element, such as "[2, 0]".
irc_type_text irc_index_name(const irc_type *type, int64_t element);

// Casts the elements into `store`, unless they already have this type.
bool irc_tensor_convert(irc_tensor *tensor, irc_dtype to, irc_store *store, irc_diag *diag);

// Elements match when |got - want| <= atol + rtol * |want|. NaN matches NaN, and an infinity
// itself.
typedef struct {
  double atol, rtol;
} irc_tolerance;

typedef struct {
  int64_t mismatches;
  int64_t first, worst;  // element numbers; `first` is -1 when all match
  double worst_error;    // |got - want| at `worst`, the element furthest beyond its tolerance
  double relative_error; // the 2-norm of the difference over the 2-norm of `want`
} irc_difference;

// The shapes must be equal; the element types may differ.
irc_difference irc_tensor_compare(const irc_tensor *got, const irc_tensor *want,
                                  irc_tolerance tolerance);

// What `expect` does: fails with IRC_CHECK_FAILED, naming the first wrong index and both values.
bool irc_tensor_expect(const irc_tensor *got, const irc_tensor *want, irc_tolerance tolerance,
                       irc_diag *diag);

#endif
