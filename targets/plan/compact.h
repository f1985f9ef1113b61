// Constant factors that stay compact: their codes in bit fields of 32-bit words, and beside them
// the narrow parts that their scales, zero points and offsets are made of.
#ifndef IRC_TARGETS_PLAN_COMPACT_H
#define IRC_TARGETS_PLAN_COMPACT_H

#include "targets/kernel/factor.h"
#include "targets/plan/pack.h"

enum { IRC_MOST_PLANES = 8, IRC_TABLE_ENTRIES = 16 };

// A node under the parameters that varies with both the column and the depth. Its buffer has its
// type, and is [batch][panel][outer depth][inner depth / block][width].
typedef struct {
  int node, buffer;
  int64_t block;
} irc_plane;

// The codes' buffer is i32 [batch][panel][outer depth][unit][word][width], where a unit is so many
// neighbouring depths that each of its words is full. A code is cut into fields of 8, 4, 2 and 1
// bits, lowest first, and each size has words of its own, in that order. Byte j of a word belongs
// to the depths 4 s + j: its lowest field has the word's first s, and the next field the next s.
// Past the last depth and the last column, all is 0.
typedef struct {
  irc_factor factor;
  int field; // the node that is stored: the codes, or their places in `table`
  int bits;
  int unit;
  bool has_table;
  int table[IRC_TABLE_ENTRIES]; // of codes
  irc_plane planes[IRC_MOST_PLANES];
  int plane_count;

  // The scheduler sets these before packing.
  irc_packing packing;
  int64_t bias;     // is taken off each code. What is left must fit the bits, signed or not
  bool swap_middle; // bytes 1 and 2 change places, so that alternate bytes are neighbours in depth
  bool wants_sums;

  int codes;
  int sums; // i32 [batch][column]: of code - bias, over the whole depth
} irc_compact;

// Returns false unless the node is a quantised constant that packing would not multiply in size.
// The bias starts as the least code.
bool irc_compact_describe(const irc_kernel *kernel, int node, irc_compact *weights);

static inline int irc_unit_words(const irc_compact *weights) {
  return weights->unit * weights->bits / 32;
}

// The parameters keep their values for so many steps along the axis; 0 if they always do.
int64_t irc_factor_block(const irc_kernel *kernel, const irc_factor *factor, int axis);

// Adds the buffers to the kernel, and fills them unless an equal weight has been packed so before.
bool irc_compact_pack(irc_plan *plan, irc_kernel *kernel, irc_compact *weights);

#endif
