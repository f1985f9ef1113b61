// Register tiles: the sum of products at the heart of matmul, convolution and attention, and square
// blocks that are transposed in registers.
#ifndef IRC_TARGETS_CPU_SCHEDULE_TILE_H
#define IRC_TARGETS_CPU_SCHEDULE_TILE_H

#include "targets/cpu/schedule/schedule.h"
#include "targets/cpu/schedule/walk.h"

enum { IRC_MOST_LANES = 64 };

typedef struct {
  irc_loops *b;
  int rows, vectors, lanes;
  irc_reg sums[IRC_CPU_MOST_TILE_ROWS][IRC_CPU_MOST_TILE_VECTORS]; // variables
} irc_tile;

// How a tile multiplies its operands. All zeros is a multiply-add of single elements.
typedef struct {
  int depth; // elements in each operand's lane: above 1, they are packed in an i32
  irc_dot_kind dot;
  irc_dtype left; // of the left operand's elements
  bool swapped;   // the right operand is the dot's first
  int chain;      // byte pairs: the steps that cannot overflow. Otherwise 0
} irc_step;

// Element k is at memory[offset + k * stride].
typedef struct {
  irc_reg memory, offset;
  int64_t stride;
} irc_strip;

typedef struct {
  irc_strip left[IRC_CPU_MOST_TILE_ROWS]; // a scalar for each row
  irc_strip right;                        // the tile's vectors, side by side
  irc_range depth;
  // Memory to bring into L2 meanwhile, if any: `ahead_span` elements at each place on the strip,
  // which has a place for every IRC_CPU_UNROLL steps of k.
  irc_strip ahead;
  int64_t ahead_span;
  irc_step step; // the strips and the depth count its operands
} irc_tile_operands;

// A tile of zeros.
irc_tile irc_tile_begin(irc_loops *b, irc_dtype dtype, int rows, int vectors, int lanes);
void irc_tile_accumulate(const irc_tile *tile, const irc_tile_operands *operands);
// Adds to row r the products of one left operand and a right one for each vector.
void irc_tile_step(const irc_tile *tile, const irc_step *step, int r, irc_reg left,
                   const irc_reg *right);
// A tile with few sums would wait for each. This lists it with enough tiles of zeros for the steps
// to take turns, at most IRC_CPU_UNROLL in all, and returns how many. Joining adds them to it.
int irc_tile_turns(const irc_tile *tile, irc_tile *turns);
void irc_tile_join(const irc_tile *turns, int count);
// Row r goes to or comes from the strip's element r.
void irc_tile_store(const irc_tile *tile, irc_strip rows);
void irc_tile_add(const irc_tile *tile, irc_strip rows);

// The most rows that a tile so wide can have without spilling, and its cycles for one step of k.
int irc_tile_most_rows(const irc_cpu_machine *machine, int vectors);
double irc_tile_cycles(int rows, int vectors);

// Rows shared evenly among tiles: `tall` of them have `rows`, and the rest one fewer. The two kinds
// are mixed, so equal runs of tiles differ by a row at most.
typedef struct {
  int rows;
  int64_t count, tall;
  int64_t varying; // the rows, if they vary. Then `count` is a size, and tiles have any height to
                   // `rows`
} irc_tiling;

irc_tiling irc_tile_rows(int64_t rows, int64_t most_rows);
// The same rows in a multiple of `parts` tiles, or in one each if there are too few for that.
irc_tiling irc_tiling_in_parts(const irc_tiling *tiling, int64_t parts);
// For a size of rows, in a multiple of `parts` tiles likewise.
irc_tiling irc_tile_varying_rows(irc_sizes *s, int64_t rows, int64_t most_rows, int64_t parts);
double irc_tiling_cycles(const irc_tiling *tiling, int vectors);
irc_reg irc_first_row(irc_loops *b, const irc_tiling *tiling, irc_reg tile);

// Calls `emit` for each height of tile, in a loop over the range.
void irc_each_tile(irc_loops *b, const irc_tiling *tiling, irc_range tiles,
                   void (*emit)(const void *context, irc_reg tile, int rows), const void *context);

// Makes the left operand's strip for a load that may be padding, which then reads `zeros`.
irc_strip irc_load_strip(const irc_point *point, int load, int axis, irc_reg zeros);

// The zeros for that, or IRC_NO_REG if the load has no guard or there is no memory for them.
irc_reg irc_padding_zeros(const irc_cpu_context *c, irc_kernel *kernel, irc_loops *b, int load,
                          int axis);

// Sets the operands to prefetch this tile's part of `depth` rows of a panel, from `offset` on in
// the right operand's memory. The tile is number `place` of `tiles` that share the work.
void irc_tile_share_prefetch(irc_loops *b, irc_tile_operands *operands, irc_reg offset,
                             int64_t depth, irc_reg place, int64_t tiles);

// Evaluates a node on a square block at the point: vector i has the point's lanes, at i further
// along `row_axis`. If memory runs along that axis, it is read so and transposed. What lies past
// the end of either axis holds anything. Both coordinates are multiples of the lanes.
void irc_load_block(const irc_point *point, int node, int row_axis, irc_reg *vectors);

#endif
