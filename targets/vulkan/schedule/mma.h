// A tiled multiply-accumulate (MMA): a workgroup's threads as a grid of workers that multiply two
// panels. A worker is a thread, which sums in its registers, or a subgroup, which sums in
// cooperative matrices.
//
// The result is cut into atoms, which are distributed cyclically over the workers, down and across.
// A thread's atom is four columns of one row or of four, and a subgroup's is one matrix.
#ifndef IRC_TARGETS_VULKAN_SCHEDULE_MMA_H
#define IRC_TARGETS_VULKAN_SCHEDULE_MMA_H

#include "targets/vulkan/schedule/panel.h"

typedef struct {
  bool matrices;
  int down, across; // workers
  int slices;       // copies of that grid, each of which sums a part of the depth
  irc_matrix_shape atom;
  bool rolled; // products loop over the depth, where otherwise they are written out

  irc_loops *b;
  irc_reg row, column, slice; // this worker's: the first two are where its first atom starts
  bool dots;                  // the panels hold bytes, and the sums are i32
  bool signs[2];              // whether the left and the right bytes are signed
} irc_mma;

// The atom that a choice's workers have. `tall` is for a left panel that is not along the depth.
irc_matrix_shape irc_mma_atom(const irc_gpu *gpu, bool matrices, bool tall);

irc_mma irc_mma_new(const irc_shader *shader, const irc_gpu_choice *choice, bool tall);

// A worker's part of a result, row by row: vectors of four columns, or matrices.
typedef struct {
  int rows, columns;
  irc_registers values;
} irc_sums;

irc_sums irc_sums_zero(const irc_mma *mma, int result_rows, int result_columns);

// Where the worker's sums (row, column) start in the result.
irc_reg irc_sums_row(const irc_mma *mma, int row);
irc_reg irc_sums_column(const irc_mma *mma, int column);

// Adds the product of two panels, over the depths from `first` up to `end` of the worker's slice.
void irc_mma_multiply(const irc_mma *mma, const irc_panel *left, const irc_panel *right, int first,
                      int end, irc_sums *sums);

// For matrices: the worker's own rows of a left panel, row by row, and products of such rows.
irc_registers irc_mma_hold(const irc_mma *mma, const irc_panel *left);
void irc_mma_multiply_held(const irc_mma *mma, const irc_registers *left, const irc_panel *right,
                           irc_sums *sums);

// The f32 panel that takes so many rows of a result from each slice, one slice after another.
irc_panel irc_result_panel(int rows, int columns, int slices);

// Stores the result's rows from `first_row` on, as many as the panel takes. Both are multiples of
// the rows that the workers cover with one atom each.
void irc_mma_store(const irc_mma *mma, const irc_sums *sums, int first_row, const irc_panel *panel);

// Multiplies each row by a factor. The panel has a line for each row, which repeats its factor for
// the width of an atom.
void irc_mma_scale(const irc_mma *mma, const irc_panel *factors, irc_sums *sums);

#endif
