// Multiplying panels, by threads or by cooperative matrices.
#include "targets/vulkan/schedule/mma.h"

#include <assert.h>

irc_matrix_shape irc_mma_atom(const irc_gpu *gpu, bool matrices, bool tall) {
  return matrices ? irc_gpu_matrix(gpu) : (irc_matrix_shape){tall ? 4 : 1, 4, 4};
}

// Adds to a coordinate, which so far counts up to *covered, a digit of up to `radix` values.
static void distribute(irc_loops *b, irc_reg *worker, irc_reg *coordinate, int *covered, int extent,
                       int radix) {
  radix = (int)irc_min(radix, extent / *covered);
  *coordinate = irc_loop_scaled(b, *coordinate, irc_take_digit(b, worker, radix), *covered);
  *covered *= radix;
}

irc_mma irc_mma_new(const irc_shader *shader, const irc_gpu_choice *choice, bool tall) {
  irc_loops *b = shader->b;
  const irc_gpu *gpu = shader->job->gpu;
  irc_mma mma = {choice->matrices,
                 choice->down,
                 choice->across,
                 choice->slices,
                 irc_mma_atom(gpu, choice->matrices, tall),
                 choice->rolled,
                 b};
  mma.dots = choice->dots;
  irc_reg worker = shader->thread;
  if (mma.matrices) {
    b->subgroup_size = gpu->subgroup_size;
    worker = irc_loop_id_of(b, IRC_ID_SUBGROUP);
  }
  // Four neighbouring threads make a square, in which each piece is read by two: shared memory
  // serves those in one go. Eight squares' columns make a whole cache line of the result.
  int rows = 1;
  int columns = 1;
  mma.row = mma.column = irc_loop_int(b, 0);
  distribute(b, &worker, &mma.column, &columns, mma.across, 2);
  distribute(b, &worker, &mma.row, &rows, mma.down, 2);
  distribute(b, &worker, &mma.column, &columns, mma.across, 4);
  distribute(b, &worker, &mma.row, &rows, mma.down, mma.down);
  distribute(b, &worker, &mma.column, &columns, mma.across, mma.across);
  mma.slice = mma.slices > 1 ? worker : irc_loop_int(b, 0);
  mma.row = irc_loop_times(b, mma.row, mma.atom.rows);
  mma.column = irc_loop_times(b, mma.column, mma.atom.columns);
  return mma;
}

// The rows of the result in one row of sums.
static int sum_height(const irc_mma *mma) {
  return mma->matrices ? mma->atom.rows : 1;
}

static irc_fragment sum_fragment(const irc_mma *mma) {
  return (irc_fragment){IRC_FRAGMENT_SUM, mma->atom.rows, mma->atom.columns};
}

irc_sums irc_sums_zero(const irc_mma *mma, int result_rows, int result_columns) {
  irc_loops *b = mma->b;
  irc_sums sums = {result_rows / mma->down / sum_height(mma),
                   result_columns / mma->across / mma->atom.columns};
  sums.values.count = sums.rows * sums.columns;
  assert(sums.values.count <= IRC_MOST_REGISTERS);
  for (int i = 0; i < sums.values.count; i++) {
    sums.values.items[i] =
        mma->matrices ? irc_loop_fragment_zero(b, sum_fragment(mma))
                      : irc_loop_splat(b, irc_loop_number(b, mma->dots ? IRC_I32 : IRC_F32, 0), 4);
  }
  return sums;
}

static int row_distance(const irc_mma *mma, int row) {
  int own = row * sum_height(mma);
  int within = own % mma->atom.rows;
  return ((own - within) * mma->down) + within;
}

static int column_distance(const irc_mma *mma, int column) {
  return column * mma->across * mma->atom.columns;
}

irc_reg irc_sums_row(const irc_mma *mma, int row) {
  return irc_loop_plus(mma->b, mma->row, row_distance(mma, row));
}

irc_reg irc_sums_column(const irc_mma *mma, int column) {
  return irc_loop_plus(mma->b, mma->column, column_distance(mma, column));
}

// One worker's view of a panel.
typedef struct {
  irc_loops *b;
  const irc_panel *panel;
  irc_reg origin;
  irc_table pieces; // already loaded, by their distance from the origin
} reader;

static reader begin_reading(const irc_mma *mma, const irc_panel *panel, irc_reg line) {
  irc_loops *b = mma->b;
  irc_reg origin = irc_panel_offset(b, panel, line, irc_loop_int(b, 0));
  int slice_words = irc_panel_distance(panel, 0, panel->depth / mma->slices);
  return (reader){b, panel, irc_loop_scaled(b, origin, mma->slice, slice_words)};
}

static irc_reg read_piece(reader *r, int line, int depth) {
  int distance = irc_panel_distance(r->panel, line, depth);
  irc_reg piece = irc_table_find(&r->pieces, &distance, sizeof distance);
  if (piece < 0) {
    piece = irc_panel_load(r->b, r->panel, irc_loop_plus(r->b, r->origin, distance));
    irc_table_put(&r->pieces, &distance, sizeof distance, piece);
  }
  return piece;
}

static irc_reg read_one(reader *r, int line, int depth) {
  int lane = (r->panel->along_depth ? depth : line) % 4;
  return irc_loop_extract(r->b, read_piece(r, line, depth), lane);
}

static irc_reg read_four_lines(reader *r, int line, int depth) {
  if (!r->panel->along_depth) {
    return read_piece(r, line, depth);
  }
  irc_reg lanes[4];
  for (int i = 0; i < 4; i++) {
    lanes[i] = read_one(r, line + i, depth);
  }
  return irc_loop_join_four(r->b, lanes);
}

static irc_reg read_matrix(const reader *r, irc_fragment fragment, int line, int depth) {
  irc_reg offset = irc_loop_plus(r->b, r->origin, irc_panel_distance(r->panel, line, depth));
  bool by_column = r->panel->along_depth == (fragment.use == IRC_FRAGMENT_RHS);
  return irc_loop_fragment_load(r->b, fragment, r->panel->memory, offset, irc_panel_pitch(r->panel),
                                by_column);
}

static irc_reg multiply_add(const irc_mma *mma, irc_reg row, irc_reg columns, irc_reg sum) {
  irc_loops *b = mma->b;
  if (!mma->dots) {
    return (mma->matrices ? irc_loop_fragment_fma : irc_loop_fma)(b, row, columns, sum);
  }
  if (mma->signs[0] == mma->signs[1]) {
    return irc_loop_dot(b, mma->signs[0] ? IRC_DOT_SIGNED_BYTES : IRC_DOT_UNSIGNED_BYTES, row,
                        columns, sum);
  }
  return mma->signs[0] ? irc_loop_dot(b, IRC_DOT_MIXED_BYTES, columns, row, sum)
                       : irc_loop_dot(b, IRC_DOT_MIXED_BYTES, row, columns, sum);
}

static void multiply_step(const irc_mma *mma, reader *left, reader *right, int depth,
                          irc_sums *sums) {
  irc_fragment lhs = {IRC_FRAGMENT_LHS, mma->atom.rows, mma->atom.depth};
  irc_fragment rhs = {IRC_FRAGMENT_RHS, mma->atom.depth, mma->atom.columns};
  irc_reg columns[IRC_MOST_REGISTERS] = {0};
  for (int c = 0; c < sums->columns; c++) {
    columns[c] = mma->matrices ? read_matrix(right, rhs, column_distance(mma, c), depth)
                               : read_four_lines(right, column_distance(mma, c), depth);
  }
  for (int r = 0; r < sums->rows; r++) {
    irc_reg row = mma->matrices ? read_matrix(left, lhs, row_distance(mma, r), depth)
                                : read_one(left, row_distance(mma, r), depth);
    for (int c = 0; c < sums->columns; c++) {
      irc_reg *sum = &sums->values.items[(r * sums->columns) + c];
      *sum = multiply_add(mma, row, columns[c], *sum);
    }
  }
}

void irc_mma_multiply(const irc_mma *mma, const irc_panel *left, const irc_panel *right, int first,
                      int end, irc_sums *sums) {
  irc_loops *b = mma->b;
  if (first == end) {
    return;
  }
  int span = mma->rolled ? mma->atom.depth : end - first;
  reader rows = begin_reading(mma, left, mma->row);
  reader columns = begin_reading(mma, right, mma->column);
  irc_registers running = irc_registers_variables(b, sums->values);
  irc_reg round = irc_loop_count(b, (end - first) / span);
  rows.origin = irc_loop_scaled(b, rows.origin, round, irc_panel_distance(left, 0, span));
  columns.origin = irc_loop_scaled(b, columns.origin, round, irc_panel_distance(right, 0, span));
  sums->values = irc_registers_get(b, running);
  for (int depth = first; depth < first + span; depth += mma->matrices ? mma->atom.depth : 1) {
    multiply_step(mma, &rows, &columns, depth, sums);
  }
  irc_registers_set(b, &running, sums->values);
  irc_loop_end(b);
  sums->values = irc_registers_get(b, running);
  irc_table_free(&rows.pieces);
  irc_table_free(&columns.pieces);
}

irc_registers irc_mma_hold(const irc_mma *mma, const irc_panel *left) {
  irc_fragment lhs = {IRC_FRAGMENT_LHS, mma->atom.rows, mma->atom.depth};
  reader rows = begin_reading(mma, left, mma->row);
  irc_registers held = {0};
  for (int r = 0; row_distance(mma, r) < left->lines; r++) {
    for (int depth = 0; depth < left->depth; depth += mma->atom.depth) {
      assert(held.count < IRC_MOST_REGISTERS);
      held.items[held.count++] = read_matrix(&rows, lhs, row_distance(mma, r), depth);
    }
  }
  return held;
}

void irc_mma_multiply_held(const irc_mma *mma, const irc_registers *left, const irc_panel *right,
                           irc_sums *sums) {
  irc_fragment rhs = {IRC_FRAGMENT_RHS, mma->atom.depth, mma->atom.columns};
  reader columns = begin_reading(mma, right, mma->column);
  int steps = left->count / sums->rows;
  for (int step = 0; step < steps; step++) {
    for (int c = 0; c < sums->columns; c++) {
      irc_reg column = read_matrix(&columns, rhs, column_distance(mma, c), step * mma->atom.depth);
      for (int r = 0; r < sums->rows; r++) {
        irc_reg *sum = &sums->values.items[(r * sums->columns) + c];
        *sum = irc_loop_fragment_fma(mma->b, left->items[(r * steps) + step], column, *sum);
      }
    }
  }
}

irc_panel irc_result_panel(int rows, int columns, int slices) {
  return (irc_panel){rows * slices, columns, .along_depth = true};
}

void irc_mma_store(const irc_mma *mma, const irc_sums *sums, int first_row,
                   const irc_panel *panel) {
  irc_loops *b = mma->b;
  int rows = panel->lines / mma->slices;
  irc_reg origin =
      irc_panel_offset(b, panel, irc_loop_scaled(b, mma->row, mma->slice, rows), mma->column);
  for (int r = 0; r < sums->rows; r++) {
    int row = row_distance(mma, r) - first_row;
    for (int c = 0; c < sums->columns && row >= 0 && row < rows; c++) {
      irc_reg offset =
          irc_loop_plus(b, origin, irc_panel_distance(panel, row, column_distance(mma, c)));
      irc_reg sum = sums->values.items[(r * sums->columns) + c];
      if (mma->matrices) {
        irc_loop_fragment_store(b, panel->memory, offset, irc_panel_pitch(panel), sum);
      } else {
        irc_panel_store(b, panel, offset, sum, IRC_NO_REG);
      }
    }
  }
}

void irc_mma_scale(const irc_mma *mma, const irc_panel *factors, irc_sums *sums) {
  irc_loops *b = mma->b;
  reader rows = {b, factors, irc_panel_offset(b, factors, mma->row, irc_loop_int(b, 0))};
  for (int r = 0; r < sums->rows; r++) {
    irc_reg factor = mma->matrices ? read_matrix(&rows, sum_fragment(mma), row_distance(mma, r), 0)
                                   : read_piece(&rows, row_distance(mma, r), 0);
    for (int c = 0; c < sums->columns; c++) {
      irc_reg *sum = &sums->values.items[(r * sums->columns) + c];
      *sum = mma->matrices ? irc_loop_fragment_scale(b, *sum, factor)
                           : irc_loop_binary(b, IRC_LOOP_MUL, *sum, factor);
    }
  }
  irc_table_free(&rows.pieces);
}
