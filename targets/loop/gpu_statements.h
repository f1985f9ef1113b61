// Builders for the loop IR's statements that only a GPU has.
#ifndef IRC_TARGETS_LOOP_GPU_STATEMENTS_H
#define IRC_TARGETS_LOOP_GPU_STATEMENTS_H

#include "targets/loop/loop.h"

typedef enum { IRC_FRAGMENT_LHS = 1, IRC_FRAGMENT_RHS, IRC_FRAGMENT_SUM } irc_fragment_use;

// A part of a matrix that a subgroup holds: of f16 as a factor, and of f32 as a sum.
typedef struct {
  irc_fragment_use use;
  int rows, columns;
} irc_fragment;

static inline int irc_fragment_encode(irc_fragment fragment) {
  return (int)fragment.use << 16 | fragment.rows << 8 | fragment.columns;
}

static inline irc_fragment irc_fragment_decode(int shape) {
  return (irc_fragment){(irc_fragment_use)(shape >> 16), shape >> 8 & 0xff, shape & 0xff};
}

void irc_loop_barrier(irc_loops *b);
void irc_loop_sync(irc_loops *b);
irc_reg irc_loop_any(irc_loops *b, irc_reg condition);
irc_reg irc_loop_exchange(irc_loops *b, irc_reg x, int lane_bits);
irc_reg irc_loop_load_bits(irc_loops *b, irc_reg buffer, irc_reg offset, irc_reg mask);
irc_reg irc_loop_pack_halves(irc_loops *b, irc_reg low, irc_reg high);
irc_reg irc_loop_pair_halves(irc_loops *b, irc_reg low, irc_reg high);
// `centre` and `scale` are f32s that an f16 can hold.
irc_reg irc_loop_scale_halves(irc_loops *b, irc_reg pairs, irc_reg centre, irc_reg scale);
irc_reg irc_loop_pack_bytes(irc_loops *b, irc_reg bytes);
irc_reg irc_loop_opaque(irc_loops *b, irc_reg x);
irc_reg irc_loop_join_four(irc_loops *b, const irc_reg scalars[4]);

// `shared` is an array of u32. Offsets and pitches count its elements, and are multiples of four.
irc_reg irc_loop_fragment_zero(irc_loops *b, irc_fragment fragment);
irc_reg irc_loop_fragment_load(irc_loops *b, irc_fragment fragment, irc_reg shared, irc_reg offset,
                               int pitch, bool by_column);
void irc_loop_fragment_store(irc_loops *b, irc_reg shared, irc_reg offset, int pitch,
                             irc_reg value);
irc_reg irc_loop_fragment_fma(irc_loops *b, irc_reg lhs, irc_reg rhs, irc_reg sum);
irc_reg irc_loop_fragment_length(irc_loops *b, irc_reg fragment);
// Opens a loop over the elements that a thread holds, and returns its counter.
irc_reg irc_loop_for_elements(irc_loops *b, irc_reg fragment);
irc_reg irc_loop_fragment_get(irc_loops *b, irc_reg fragment, irc_reg element);
void irc_loop_fragment_set(irc_loops *b, irc_reg variable, irc_reg element, irc_reg value);
// Two sums, multiplied element by element.
irc_reg irc_loop_fragment_scale(irc_loops *b, irc_reg sum, irc_reg factors);

#endif
