// One task of attention, as attention.c and attention_products.c write it between them.
#ifndef IRC_TARGETS_CPU_SCHEDULE_ATTENTION_H
#define IRC_TARGETS_CPU_SCHEDULE_ATTENTION_H

#include "targets/cpu/schedule/tile.h"
#include "targets/loop/attention.h"

// A right operand, packed as [panel][depth][width of a tile].
typedef struct {
  irc_reg memory;
  int64_t depth;
} irc_panels;

typedef struct {
  const irc_kernel *kernel;
  const irc_attention *a;
  irc_attention_sizes sizes;
  int lanes, rows, vectors; // of a tile
  int64_t chunk, block;     // rows in a task, and keys in a block
  int64_t run_chunk;        // the rows as a size, which is at most `chunk`
  int64_t splits;           // the tasks that share one row's keys
  bool contiguous;          // each key and each value is a run of memory
  bool packs;               // keys and values are packed; otherwise they are read where they lie
  int packed;               // the elements in a lane of the products' operands: 2 for bf16, or 1
  bool online;              // a row may have any number of blocks, not just one
  int partials;             // the buffer that a split row's parts meet in

  irc_loops *b;
  irc_point head;
  irc_reg start;      // see irc_attention_start
  irc_range own;      // the task's rows
  irc_keys keys;      // and its keys, from the start of a vector
  irc_reg first_seen; // the first key that any of its rows sees
  // Scratch memory, each a row for every element of the axis named.
  irc_strip query_rows, scores, results, sums, peaks;
  irc_strip weights; // the scores' own memory, unless they are narrowed
  irc_panels key_panels, value_panels;
} irc_attender;

static inline irc_reg irc_strip_cell(irc_loops *b, irc_strip strip, irc_reg row, irc_reg column) {
  return irc_loop_scaled(b, column ? column : strip.offset, row, strip.stride);
}

static inline irc_dtype irc_attender_operand_type(const irc_attender *t) {
  return t->packed == 1 ? IRC_F32 : IRC_I32;
}

// Stores a vector of queries or weights, in the form that the products read.
void irc_attender_put_operand(const irc_attender *t, irc_strip strip, irc_reg row, irc_reg column,
                              irc_reg value);

// Each takes a block that starts at the key `first`, which is a multiple of the lanes. Other keys
// count from there, and `top` is the tile's first row in the task.

void irc_attender_allocate_panels(irc_attender *t);
void irc_attender_pack(const irc_attender *t, irc_reg first, irc_reg count);
// Asks for one of so many pieces of the block, whose keys and values must be contiguous.
void irc_attender_prefetch(const irc_attender *t, irc_reg first, irc_reg step, int64_t steps);
// Sets the tile's scores to the products of its queries and the keys, in whole vectors.
void irc_attender_multiply_keys(const irc_attender *t, irc_reg top, irc_reg first, irc_range keys);
// Adds to the tile's results the values, times its weights. No other key's value counts.
void irc_attender_multiply_values(const irc_attender *t, irc_reg top, irc_reg first,
                                  irc_range keys);

#endif
