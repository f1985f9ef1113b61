// Index expressions: sums of multiples of a kernel's axes, with floor division and remainder where
// a reshape needs them. They are simplified as they are built, and equal ones have equal ids.
// Extents, factors, divisors and constants may all be sizes that vary.
#ifndef IRC_TARGETS_KERNEL_INDEX_H
#define IRC_TARGETS_KERNEL_INDEX_H

#include "ir/size.h"

typedef int irc_index;
typedef uint64_t irc_axes; // a set, one bit for each axis
enum { IRC_MAX_AXES = 48 };

static inline irc_axes irc_axis_bit(int axis) {
  return (irc_axes)1 << axis;
}

typedef enum {
  IRC_ATOM_AXIS,
  IRC_ATOM_DIV,  // its operand is never negative
  IRC_ATOM_MOD,  // likewise
  IRC_ATOM_NODE, // an integer that the kernel computes, such as a gather's index
  // One of the others, or 1, times a product of sizes that vary. Its operand is that as an index.
  IRC_ATOM_SCALED,
} irc_atom_kind;

typedef struct {
  irc_atom_kind kind;
  int operand;    // the axis, the index that is divided, or the node
  int64_t amount; // the divisor, the scale, or the extent of the axis or node
  int64_t low, high;
  irc_axes axes;
} irc_atom;

typedef struct {
  int64_t atom, factor;
} irc_term;

typedef struct {
  int64_t constant;
  const irc_term *terms;
  int term_count;
  int64_t low, high;  // inclusive bounds
  irc_axes axes;      // all that it depends on
  irc_axes tangled;   // those that have no fixed stride
  irc_axes irregular; // of them, those that it depends on through a division, a remainder or a node
  bool varies;        // it has a size that varies, or an axis whose extent does
} irc_sum;

// Zero it before use.
typedef struct {
  IRC_VECTOR(irc_atom) atoms;
  IRC_VECTOR(irc_sum) sums;
  irc_table atom_ids, sum_ids;
  irc_arena arena;
  irc_sizes *sizes; // may be NULL if nothing varies
} irc_indices;

void irc_indices_free(irc_indices *pool);

static inline irc_sum irc_index_sum(const irc_indices *pool, irc_index index) {
  return pool->sums.items[index];
}

irc_index irc_index_constant(irc_indices *pool, int64_t value);
irc_index irc_index_axis(irc_indices *pool, int axis, int64_t extent);
// A node whose value lies in [0, extent), and depends on `axes`.
irc_index irc_index_node(irc_indices *pool, int node, int64_t extent, irc_axes axes);
// base + factor * index
irc_index irc_index_add(irc_indices *pool, irc_index base, irc_index index, int64_t factor);
// factor * index + constant
irc_index irc_index_affine(irc_indices *pool, irc_index index, int64_t factor, int64_t constant);
irc_index irc_index_div(irc_indices *pool, irc_index index, int64_t divisor);
irc_index irc_index_mod(irc_indices *pool, irc_index index, int64_t divisor);

// The factor of the axis's own term, or 0. It is the axis's stride unless the axis is tangled.
int64_t irc_index_stride(const irc_indices *pool, irc_index index, int axis);

// The stride as a size, which it is unless the axis is irregular.
int64_t irc_index_step(const irc_indices *pool, irc_index index, int axis);

// Takes the terms that multiply one atom, by numbers or by sizes, as one. For the first of them it
// returns their whole factor, and for the others 0. *base is the atom, or NULL for a scaled 1.
int64_t irc_index_gather_terms(const irc_indices *pool, irc_sum sum, int position,
                               const irc_atom **base);

// Whether 0 <= index < extent is shown to hold in every run.
bool irc_index_is_within(irc_indices *pool, irc_index index, int64_t extent);

#endif
