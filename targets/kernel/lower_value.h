// The expression for one element of a value in a kernel's body.
#ifndef IRC_TARGETS_KERNEL_LOWER_VALUE_H
#define IRC_TARGETS_KERNEL_LOWER_VALUE_H

#include "passes/lower/parts.h"
#include "targets/kernel/kernel.h"

// An element of a tensor. Where the guard is false it may lie outside, and is not to be loaded.
typedef struct {
  int guard;
  irc_index at[IRC_MAX_RANK];
} irc_place;

typedef struct {
  const irc_function *entry;
  const irc_instruction *call;
  const irc_function *body;
  const irc_site *sites, *result; // of the entry's values, and of the call
  irc_kernel *kernel;
  irc_table lowered; // (value, place) to node

  // In a row kernel: a reduction's operand, and the place that goes over all its elements. In a
  // contraction: its left operand, likewise.
  const irc_type *rows_type;
  irc_place rows_place;
  // The kernel's first product, and the element of it that the kernel's first point has.
  const irc_instruction *product;
  int64_t product_start;
} irc_lowering;

int irc_lower_value(irc_lowering *l, irc_value value, const irc_place *place);

// The same element, in another shape of equal count.
irc_place irc_reshape_place(irc_kernel *kernel, const irc_place *place, const irc_type *from,
                            const irc_type *to);
// The element of `from` that is broadcast to this one of `to`.
irc_place irc_broadcast_place(const irc_place *place, const irc_type *to, const irc_type *from);
// Where the element is in the buffer of one of the entry's values.
irc_index irc_place_offset(irc_kernel *kernel, const irc_place *place, const irc_type *type,
                           const irc_site *site);

// Adds an axis to the kernel, and returns it as an index.
irc_index irc_lower_axis(irc_kernel *kernel, int64_t extent, bool reduced);
int irc_lower_cast(irc_kernel *kernel, int node, irc_dtype to);
int irc_lower_binary(irc_kernel *kernel, irc_op op, int x, int y);
int irc_lower_number(irc_kernel *kernel, irc_dtype dtype, double value);

// An element of `value`, or the node `fill` where a place's index lies outside it or `inside`, a
// further condition or IRC_NO_NODE, is false.
int irc_lower_padded(irc_lowering *l, irc_value value, irc_place place, int inside, int fill);

// How many elements a reduction or a contraction combines into each of its own. With fewer than two
// there is nothing to loop over, and it is lowered as a plain expression.
int64_t irc_combined_count(const irc_function *body, const irc_instruction *instruction);

// The row-major position of the element that a place has at the kernel's first point.
int64_t irc_first_element(const irc_kernel *kernel, const irc_place *place, const irc_type *type);

// An element of a `contract`, `conv` or `attention`. This adds the reduced axes and the stages.
int irc_lower_contraction(irc_lowering *l, const irc_instruction *instruction,
                          const irc_place *place);

#endif
