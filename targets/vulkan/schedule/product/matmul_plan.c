// The tiles that a matrix product can have on a device.
#include "targets/vulkan/schedule/product/matmul.h"

#include "targets/vulkan/schedule/integers.h"

#include <math.h>
#include <stdio.h>

enum {
  FEWEST_LINES = 4, // with fewer rows or columns, a tile is mostly padding
  MOST_SLICES = 16,
  MOST_SPLITS = 64,
  DEEPEST_SUM = 1 << 16, // for one workgroup, so that a sum does not stall or run for long
  MOST_PREFETCHED_PIECES = 16,
  // Of RDNA's 256. Lower rules out large tiles; higher spills, which test/vulkan/radv shows.
  MOST_REPLICATED_REGISTERS = 160,
};

static irc_gpu_factor describe_factor(const irc_kernel *kernel, int node, irc_axes axes) {
  return (irc_gpu_factor){node, axes, irc_kernel_points(kernel, axes),
                          irc_runs_along_depth(kernel, node, axes, irc_kernel_axes(kernel, true))};
}

bool irc_gpu_uses_matrices(const irc_gpu_job *job, int lhs, int rhs) {
  return irc_gpu_has(job->gpu, irc_gpu_matrix_feature(job->gpu)) &&
         irc_is_widened_half(job->kernel, lhs) && irc_is_widened_half(job->kernel, rhs);
}

static bool describe_shape(const irc_gpu_job *job, irc_gpu_matmul *m) {
  const irc_kernel *kernel = job->kernel;
  irc_axes parallel = irc_kernel_axes(kernel, false);
  if (parallel == 0 || kernel->kind != IRC_KERNEL_CONTRACTION) {
    return false;
  }
  irc_axes last = irc_axis_bit(irc_last_axis(parallel));
  bool swapped = (irc_kernel_node(kernel, kernel->lhs)->axes & last) != 0;
  int left = swapped ? kernel->rhs : kernel->lhs;
  int right = swapped ? kernel->lhs : kernel->rhs;
  irc_axes left_axes = irc_kernel_node(kernel, left)->axes & parallel;
  irc_axes right_axes = irc_kernel_node(kernel, right)->axes & parallel;
  m->left = describe_factor(kernel, left, left_axes & ~right_axes);
  m->right = describe_factor(kernel, right, parallel & ~left_axes);
  m->batch_axes = left_axes & right_axes;
  m->batches = irc_kernel_points(kernel, m->batch_axes);
  m->depth_axes = irc_kernel_axes(kernel, true);
  m->depth = irc_kernel_points(kernel, m->depth_axes);
  // Rows can be split among any number of workgroups, and so stay within a cap on loops.
  bool too_deep =
      !irc_gpu_has(job->gpu, IRC_GPU_LONG_LOOPS) && m->depth > (int64_t)MOST_SPLITS * DEEPEST_SUM;
  return !too_deep && (m->right.axes & last) != 0 &&
         irc_min(m->left.lines, m->right.lines) >= FEWEST_LINES;
}

bool irc_gpu_fills_tiles(const irc_gpu_job *job) {
  irc_gpu_matmul m;
  return describe_shape(job, &m);
}

bool irc_gpu_matmul_describe(const irc_gpu_job *job, irc_gpu_matmul *m) {
  const irc_kernel *kernel = job->kernel;
  if (!describe_shape(job, m)) {
    return false;
  }
  m->matrices = irc_gpu_uses_matrices(job, kernel->lhs, kernel->rhs);
  m->dots = irc_bytes_under(kernel, kernel->lhs) != IRC_NO_NODE &&
            irc_bytes_under(kernel, kernel->rhs) != IRC_NO_NODE;
  m->depth = irc_ceil_div(m->depth, m->dots ? 4 : 1);
  // One factor must be 0 past the depth, and a packed one is not.
  int span = irc_piece_depths(&(irc_panel){.halves = m->matrices, .integers = m->dots});
  m->right.packed = irc_find_packed(job, m->right.node, m->right.axes, span);
  m->left.packed = m->right.packed ? NULL : irc_find_packed(job, m->left.node, m->left.axes, span);
  m->left.along_depth |= m->dots || m->left.packed != NULL;
  m->right.along_depth |= m->dots || m->right.packed != NULL;
  return m->dots || irc_kernel_node(kernel, kernel->lhs)->dtype == IRC_F32;
}

static bool is_transposed(const irc_gpu_factor *factor, const irc_gpu_choice *choice) {
  return choice->transposed && factor->along_depth && factor->packed == NULL;
}

static irc_panel factor_panel(const irc_gpu_factor *factor, const irc_gpu_choice *choice, int lines,
                              int pad_interval) {
  return (irc_panel){lines,
                     choice->depth,
                     factor->along_depth && !is_transposed(factor, choice),
                     choice->matrices,
                     pad_interval,
                     .integers = choice->dots};
}

// The pieces that a thread stores in a step, and the accesses that fetch them.
static int count_passes(const irc_gpu_factor *factor, const irc_panel *panel,
                        const irc_gpu_choice *choice, int *accesses) {
  bool in_fours = factor->packed != NULL || is_transposed(factor, choice);
  int passes = irc_staging_passes(panel, in_fours, choice->threads);
  *accesses = factor->packed == NULL
                  ? passes
                  : passes / 4 * irc_packed_accesses(factor->packed, irc_piece_depths(panel));
  return passes;
}

static int epilogue_words(const irc_gpu_choice *choice, int rows) {
  irc_panel epilogue = irc_result_panel(rows, choice->columns, choice->slices);
  return irc_panel_words(&epilogue);
}

irc_matmul_layout irc_gpu_matmul_layout(const irc_gpu *gpu, const irc_gpu_matmul *m,
                                        const irc_gpu_choice *choice) {
  bool halves = choice->matrices;
  irc_matmul_layout layout = {factor_panel(&m->left, choice, choice->rows, 1),
                              factor_panel(&m->right, choice, choice->columns, halves ? 1 : 4)};
  layout.stage_words = irc_panel_words(&layout.left) + irc_panel_words(&layout.right);
  layout.words = layout.stage_words * choice->buffers;
  if (!choice->matrices && choice->slices == 1) {
    return layout;
  }
  // The epilogue's panel may make the workgroup's memory larger, but not so much that fewer
  // workgroups fit.
  int room = (int)irc_max(layout.words, irc_min(gpu->shared_memory / 4, 40 * choice->threads));
  int least = choice->down * irc_mma_atom(gpu, halves, !layout.left.along_depth).rows;
  layout.epilogue_rows = choice->rows;
  while (layout.epilogue_rows > least && (choice->rows % layout.epilogue_rows != 0 ||
                                          epilogue_words(choice, layout.epilogue_rows) > room)) {
    layout.epilogue_rows -= least;
  }
  layout.words = (int)irc_max(layout.words, epilogue_words(choice, layout.epilogue_rows));
  return layout;
}

irc_tile_facts irc_gpu_matmul_facts(const irc_gpu_job *job, const irc_gpu_matmul *m,
                                    const irc_gpu_choice *choice) {
  const irc_gpu_choice *c = choice;
  irc_matmul_layout layout = irc_gpu_matmul_layout(job->gpu, m, c);
  int left, right;
  int left_pieces = count_passes(&m->left, &layout.left, c, &left);
  int right_pieces = count_passes(&m->right, &layout.right, c, &right);
  int decoded = m->left.packed ? left_pieces : m->right.packed ? right_pieces : 0;
  int64_t tiles = irc_ceil_div(m->left.lines, c->rows) * irc_ceil_div(m->right.lines, c->columns);
  return (irc_tile_facts){c->matrices,
                          c->transposed,
                          c->interleaved,
                          c->rows,
                          c->columns,
                          c->depth,
                          c->threads,
                          c->down,
                          c->across,
                          c->slices,
                          c->splits,
                          c->ahead,
                          .staged = layout.epilogue_rows > 0,
                          .ragged = irc_natural_lanes(job->kernel, m->depth_axes) == 1,
                          .passes = left + right,
                          .words = layout.words + (decoded > 0 ? IRC_TABLE_ENTRIES : 0),
                          .steps = (double)irc_matmul_steps(m, c),
                          .groups = (double)(m->batches * tiles * c->splits),
                          .processors = job->gpu->processors,
                          .decoded = decoded};
}

typedef struct {
  const irc_gpu_job *job;
  irc_gpu_matmul m;
  irc_gpu_choices *choices;
  double least_cost;
  double slack; // how many times that a choice may cost, and still be offered
} planner;

static void offer_named(irc_gpu_choices *choices, const irc_gpu_choice *c) {
  char slices[16] = "";
  char splits[24] = "";
  if (c->slices > 1) {
    snprintf(slices, sizeof slices, "x%d", c->slices);
  }
  if (c->splits > 1) {
    snprintf(splits, sizeof splits, ", split %d", c->splits);
  }
  irc_gpu_offer(choices, *c, "%dx%dx%d%s, %dx%d%s %s, %s, %d ahead%s", c->rows, c->columns,
                c->depth * (c->dots ? 4 : 1),
                c->dots         ? " bytes"
                : c->transposed ? " transposed"
                                : "",
                c->down, c->across, slices, c->matrices ? "subgroups" : "threads",
                c->interleaved    ? "interleaved"
                : c->buffers == 2 ? "double"
                                  : "single",
                c->ahead, splits);
}

// The estimate takes a subgroup to share out its matrix factors. Where it does not, a thread holds
// half a register for each line of them, beside its sums and what it has fetched.
static bool would_spill(const irc_gpu *gpu, const irc_tile_facts *t) {
  double sums = t->rows * t->columns * t->slices / t->threads;
  double factors = ((t->rows / t->down) + (t->columns / t->across)) / 2;
  return gpu->replicates_factors && t->matrices != 0 &&
         sums + factors + (IRC_PIECE_WORDS * t->passes * t->ahead) > MOST_REPLICATED_REGISTERS;
}

static void offer(planner *p, irc_gpu_choice choice) {
  const irc_gpu *gpu = p->job->gpu;
  irc_tile_facts tile = irc_gpu_matmul_facts(p->job, &p->m, &choice);
  if (tile.words * 4 > gpu->shared_memory || tile.passes * tile.ahead > MOST_PREFETCHED_PIECES ||
      would_spill(gpu, &tile)) {
    return;
  }
  choice.cost = irc_estimate_tile(irc_fitted_rates(&tile), &tile);
  // A software device spends longer compiling a large shader than running it.
  if (gpu->software) {
    double own = tile.rows * tile.columns * tile.slices / tile.threads;
    choice.cost = choice.cost * (own / 8 + tile.passes + tile.slices) * tile.ahead;
  }
  if (isfinite(choice.cost) && choice.cost <= p->least_cost * p->slack) {
    p->least_cost = fmin(p->least_cost, choice.cost);
    offer_named(p->choices, &choice);
  }
}

static void offer_pipelines(planner *p, irc_gpu_choice choice) {
  int64_t steps = irc_matmul_steps(&p->m, &choice);
  for (choice.ahead = 1; choice.ahead <= irc_min(steps, 4); choice.ahead *= 2) {
    for (int style = 0; style < (steps == 1 ? 1 : steps > choice.ahead ? 3 : 2); style++) {
      choice.buffers = style == 0 ? 1 : 2;
      choice.interleaved = style == 2;
      offer(p, choice);
    }
  }
}

static void offer_splits(planner *p, irc_gpu_choice choice) {
  const irc_gpu_matmul *m = &p->m;
  int64_t steps = irc_ceil_div(m->depth, choice.depth);
  int64_t tiles = m->batches * irc_ceil_div(m->left.lines, choice.rows) *
                  irc_ceil_div(m->right.lines, choice.columns);
  int64_t previous = 0;
  for (int64_t each = 0; each <= 4; each = irc_max(1, 2 * each)) {
    int64_t wanted =
        irc_max(each * p->job->gpu->processors / tiles, irc_ceil_div(m->depth, DEEPEST_SUM));
    int64_t splits = irc_ceil_div(steps, irc_ceil_div(steps, irc_min(wanted, MOST_SPLITS)));
    if (splits > previous && (splits == 1 || m->depth / splits >= 64)) {
      choice.splits = (int)splits;
      offer_pipelines(p, choice);
      previous = splits;
    }
  }
}

static void offer_depths(planner *p, irc_gpu_choice choice, int atom_depth) {
  const irc_gpu *gpu = p->job->gpu;
  int grid = choice.down * choice.across * (choice.matrices ? gpu->subgroup_size : 1);
  for (choice.slices = 1; choice.slices <= MOST_SLICES; choice.slices *= 2) {
    choice.threads = grid * choice.slices;
    if (choice.threads < 2 * gpu->subgroup_size || choice.threads > irc_gpu_threads(gpu, 512)) {
      continue;
    }
    int least = (int)irc_max(8, (int64_t)atom_depth * choice.slices);
    for (choice.depth = least; choice.depth <= irc_min(256, 8 * atom_depth * choice.slices);
         choice.depth *= 2) {
      if (choice.depth / 2 < p->m.depth || (choice.depth == least && choice.slices == 1)) {
        offer_splits(p, choice);
      }
    }
  }
}

// Whether a tile has half as much padding as content, when a smaller one need not.
static bool is_oversized(int64_t lines, int tile, int smallest) {
  return tile > smallest && tile >= 2 * lines;
}

// `own` is a worker's share of the tile.
static void offer_grids(planner *p, int own_rows, int own_columns, bool transposed) {
  const irc_gpu_matmul *m = &p->m;
  bool tall = (transposed && m->left.packed == NULL) || !m->left.along_depth;
  irc_matrix_shape atom = irc_mma_atom(p->job->gpu, m->matrices, tall);
  if (own_rows % atom.rows != 0 || own_columns % atom.columns != 0 ||
      (m->matrices && own_rows / atom.rows * own_columns / atom.columns > IRC_MOST_REGISTERS)) {
    return;
  }
  irc_gpu_choice choice = {irc_gpu_matmul_emit, .matrices = m->matrices, .dots = m->dots,
                           .transposed = transposed, .rolled = p->job->gpu->software};
  int fewest = m->matrices ? 1 : 4;
  for (choice.down = fewest; choice.down <= 8 * fewest; choice.down *= 2) {
    for (choice.across = fewest; choice.across <= 8 * fewest; choice.across *= 2) {
      choice.rows = choice.down * own_rows;
      choice.columns = choice.across * own_columns;
      if (!is_oversized(m->left.lines, choice.rows, 16) &&
          !is_oversized(m->right.lines, choice.columns, 16) &&
          irc_max(choice.rows, choice.columns) <= 256) {
        offer_depths(p, choice, atom.depth);
      }
    }
  }
}

void irc_offer_tiles(const irc_gpu_job *job, irc_gpu_choices *choices) {
  static const int for_threads[][2] = {{2, 4}, {4, 4},  {7, 4}, {8, 4},  {4, 8},  {5, 8},
                                       {7, 8}, {4, 12}, {8, 8}, {8, 12}, {8, 16}, {16, 8}};
  static const int for_subgroups[][2] = {{16, 16}, {16, 32}, {32, 16}, {32, 32}, {16, 48},
                                         {32, 48}, {32, 64}, {64, 32}, {64, 48}, {64, 64}};
  planner p = {job, .choices = choices, .least_cost = INFINITY};
  // The estimates say little about a software device.
  p.slack = !job->exhaustive ? 1 : job->gpu->software ? 100 : 2;
  if (!irc_gpu_matmul_describe(job, &p.m)) {
    return;
  }
  for (int i = 0; p.m.matrices && i < IRC_COUNT(for_subgroups); i++) {
    offer_grids(&p, for_subgroups[i][0], for_subgroups[i][1], false);
  }
  for (int i = 0; !p.m.matrices && i < IRC_COUNT(for_threads); i++) {
    offer_grids(&p, for_threads[i][0], for_threads[i][1], false);
    bool transposes = (p.m.left.along_depth && p.m.left.packed == NULL) ||
                      (p.m.right.along_depth && p.m.right.packed == NULL);
    if (transposes && !p.m.dots && for_threads[i][0] >= 8) {
      offer_grids(&p, for_threads[i][0], for_threads[i][1], true);
    }
  }
  // Some seemed good only until better ones turned up.
  int kept = 0;
  for (int i = 0; i < choices->count; i++) {
    if (choices->items[i].cost <= p.slack * p.least_cost) {
      choices->items[kept++] = choices->items[i];
    }
  }
  choices->count = kept;
}
