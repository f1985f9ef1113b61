// Multiplying panels, by threads or by cooperative matrices.
#include "targets/vulkan/schedule/crew.h"

#include <assert.h>

irc_matrix_shape irc_crew_cell(const irc_gpu *gpu, bool matrices, bool tall) {
  return matrices ? irc_gpu_matrix(gpu) : (irc_matrix_shape){tall ? 4 : 1, 4, 4};
}

// Adds to a coordinate, which so far counts up to *covered, a digit of up to `radix` values.
static void deal(irc_loops *b, irc_reg *worker, irc_reg *coordinate, int *covered, int extent,
                 int radix) {
  radix = (int)irc_min(radix, extent / *covered);
  *coordinate = irc_loop_scaled(b, *coordinate, irc_take_digit(b, worker, radix), *covered);
  *covered *= radix;
}

irc_crew irc_crew_new(const irc_shader *shader, const irc_gpu_choice *choice, bool tall) {
  irc_loops *b = shader->b;
  const irc_gpu *gpu = shader->job->gpu;
  irc_crew crew = {choice->matrices,
                   choice->down,
                   choice->across,
                   choice->slices,
                   irc_crew_cell(gpu, choice->matrices, tall),
                   gpu->software,
                   b};
  irc_reg worker = shader->thread;
  if (crew.matrices) {
    b->subgroup_size = gpu->subgroup_size;
    worker = irc_loop_id_of(b, IRC_ID_SUBGROUP);
  }
  // Four neighbouring threads make a square, in which each piece is read by two: shared memory
  // serves those in one go. Eight squares' columns make a whole cache line of the result.
  int rows = 1;
  int columns = 1;
  crew.row = crew.column = irc_loop_int(b, 0);
  deal(b, &worker, &crew.column, &columns, crew.across, 2);
  deal(b, &worker, &crew.row, &rows, crew.down, 2);
  deal(b, &worker, &crew.column, &columns, crew.across, 4);
  deal(b, &worker, &crew.row, &rows, crew.down, crew.down);
  deal(b, &worker, &crew.column, &columns, crew.across, crew.across);
  crew.slice = crew.slices > 1 ? worker : irc_loop_int(b, 0);
  crew.row = irc_loop_times(b, crew.row, crew.cell.rows);
  crew.column = irc_loop_times(b, crew.column, crew.cell.columns);
  return crew;
}

// The rows of the result in one row of sums.
static int sum_height(const irc_crew *crew) {
  return crew->matrices ? crew->cell.rows : 1;
}

static irc_fragment sum_fragment(const irc_crew *crew) {
  return (irc_fragment){IRC_FRAGMENT_SUM, crew->cell.rows, crew->cell.columns};
}

irc_sums irc_sums_zero(const irc_crew *crew, int result_rows, int result_columns) {
  irc_loops *b = crew->b;
  irc_sums sums = {result_rows / crew->down / sum_height(crew),
                   result_columns / crew->across / crew->cell.columns};
  sums.values.count = sums.rows * sums.columns;
  assert(sums.values.count <= IRC_MOST_HELD);
  for (int i = 0; i < sums.values.count; i++) {
    sums.values.items[i] = crew->matrices ? irc_loop_fragment_zero(b, sum_fragment(crew))
                                          : irc_loop_splat(b, irc_loop_number(b, IRC_F32, 0), 4);
  }
  return sums;
}

static int row_distance(const irc_crew *crew, int row) {
  int own = row * sum_height(crew);
  int within = own % crew->cell.rows;
  return ((own - within) * crew->down) + within;
}

static int column_distance(const irc_crew *crew, int column) {
  return column * crew->across * crew->cell.columns;
}

irc_reg irc_sums_row(const irc_crew *crew, int row) {
  return irc_loop_plus(crew->b, crew->row, row_distance(crew, row));
}

irc_reg irc_sums_column(const irc_crew *crew, int column) {
  return irc_loop_plus(crew->b, crew->column, column_distance(crew, column));
}

// One worker's view of a panel.
typedef struct {
  irc_loops *b;
  const irc_panel *panel;
  irc_reg origin;
  irc_table pieces; // already loaded, by their distance from the origin
} reader;

static reader begin_reading(const irc_crew *crew, const irc_panel *panel, irc_reg line) {
  irc_loops *b = crew->b;
  irc_reg origin = irc_panel_offset(b, panel, line, irc_loop_int(b, 0));
  int slice_words = irc_panel_distance(panel, 0, panel->depth / crew->slices);
  return (reader){b, panel, irc_loop_scaled(b, origin, crew->slice, slice_words)};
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

static void multiply_step(const irc_crew *crew, reader *left, reader *right, int depth,
                          irc_sums *sums) {
  irc_fragment lhs = {IRC_FRAGMENT_LHS, crew->cell.rows, crew->cell.depth};
  irc_fragment rhs = {IRC_FRAGMENT_RHS, crew->cell.depth, crew->cell.columns};
  irc_reg columns[IRC_MOST_HELD] = {0};
  for (int c = 0; c < sums->columns; c++) {
    columns[c] = crew->matrices ? read_matrix(right, rhs, column_distance(crew, c), depth)
                                : read_four_lines(right, column_distance(crew, c), depth);
  }
  for (int r = 0; r < sums->rows; r++) {
    irc_reg row = crew->matrices ? read_matrix(left, lhs, row_distance(crew, r), depth)
                                 : read_one(left, row_distance(crew, r), depth);
    for (int c = 0; c < sums->columns; c++) {
      irc_reg *sum = &sums->values.items[(r * sums->columns) + c];
      *sum = crew->matrices ? irc_loop_fragment_fma(crew->b, row, columns[c], *sum)
                            : irc_loop_fma(crew->b, row, columns[c], *sum);
    }
  }
}

void irc_crew_multiply(const irc_crew *crew, const irc_panel *left, const irc_panel *right,
                       int first, int end, irc_sums *sums) {
  irc_loops *b = crew->b;
  if (first == end) {
    return;
  }
  int span = crew->rolled ? crew->cell.depth : end - first;
  reader rows = begin_reading(crew, left, crew->row);
  reader columns = begin_reading(crew, right, crew->column);
  irc_held running = irc_held_variables(b, sums->values);
  irc_reg round = irc_loop_count(b, (end - first) / span);
  rows.origin = irc_loop_scaled(b, rows.origin, round, irc_panel_distance(left, 0, span));
  columns.origin = irc_loop_scaled(b, columns.origin, round, irc_panel_distance(right, 0, span));
  sums->values = irc_held_get(b, running);
  for (int depth = first; depth < first + span; depth += crew->matrices ? crew->cell.depth : 1) {
    multiply_step(crew, &rows, &columns, depth, sums);
  }
  irc_held_set(b, &running, sums->values);
  irc_loop_end(b);
  sums->values = irc_held_get(b, running);
  irc_table_free(&rows.pieces);
  irc_table_free(&columns.pieces);
}

irc_panel irc_result_panel(int rows, int columns, int slices) {
  return (irc_panel){rows * slices, columns, .along_depth = true};
}

void irc_crew_spill(const irc_crew *crew, const irc_sums *sums, int first_row,
                    const irc_panel *panel) {
  irc_loops *b = crew->b;
  int rows = panel->lines / crew->slices;
  irc_reg origin =
      irc_panel_offset(b, panel, irc_loop_scaled(b, crew->row, crew->slice, rows), crew->column);
  for (int r = 0; r < sums->rows; r++) {
    int row = row_distance(crew, r) - first_row;
    for (int c = 0; c < sums->columns && row >= 0 && row < rows; c++) {
      irc_reg offset =
          irc_loop_plus(b, origin, irc_panel_distance(panel, row, column_distance(crew, c)));
      irc_reg sum = sums->values.items[(r * sums->columns) + c];
      if (crew->matrices) {
        irc_loop_fragment_store(b, panel->memory, offset, irc_panel_pitch(panel), sum);
      } else {
        irc_panel_store(b, panel, offset, sum, IRC_NO_REG);
      }
    }
  }
}

void irc_crew_scale(const irc_crew *crew, const irc_panel *factors, irc_sums *sums) {
  irc_loops *b = crew->b;
  reader rows = {b, factors, irc_panel_offset(b, factors, crew->row, irc_loop_int(b, 0))};
  for (int r = 0; r < sums->rows; r++) {
    irc_reg factor = crew->matrices
                         ? read_matrix(&rows, sum_fragment(crew), row_distance(crew, r), 0)
                         : read_piece(&rows, row_distance(crew, r), 0);
    for (int c = 0; c < sums->columns; c++) {
      irc_reg *sum = &sums->values.items[(r * sums->columns) + c];
      *sum = crew->matrices ? irc_loop_fragment_scale(b, *sum, factor)
                            : irc_loop_binary(b, IRC_LOOP_MUL, *sum, factor);
    }
  }
  irc_table_free(&rows.pieces);
}
