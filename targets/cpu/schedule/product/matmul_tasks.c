// Shares a matrix product among threads, so that each has the same arithmetic and little to fetch.
#include "targets/cpu/schedule/product/matmul.h"

#include <math.h>

static bool has_constant_right(const irc_matmul *m) {
  return m->constant_right || m->is_quantised;
}

static int64_t operand_size(const irc_matmul *m) {
  return irc_dtype_size(m->step.depth > 1 ? m->step.left : m->dtype);
}

static int64_t task_count(const irc_matmul *m) {
  return m->batches * m->panels * m->chunks;
}

int irc_shareable_vectors(const irc_cpu_context *c, const irc_matmul *m, int vectors) {
  int64_t all = irc_ceil_div(m->columns, m->lanes);
  int64_t threads = c->options->threads;
  int64_t panels = m->batches * irc_ceil_div(all, vectors);
  // Small weights cost little to read again, and many panels go round evenly enough.
  if (m->depth * m->columns * operand_size(m) <= c->machine->l2_bytes / IRC_CPU_L2_PER_BLOCK ||
      panels >= 4 * threads || threads <= 2) {
    return vectors;
  }
  int best = vectors;
  for (int narrower = vectors - 1; narrower >= 2; narrower--) {
    int64_t count = m->batches * all / narrower;
    if (all % narrower == 0 &&
        irc_common_divisor(count, threads) > irc_common_divisor(panels, threads)) {
      best = narrower;
      panels = count;
    }
  }
  return best;
}

// What a run of `each` tasks fetches, when each `inner` of them share one part of an operand, and
// go through the parts of the other.
static double fetched_bytes(const irc_cpu_context *c, int64_t each, int64_t inner,
                            double shared_part, double other_part) {
  double room = (double)c->machine->l2_bytes / 2;
  double shared = (double)(each + inner - irc_common_divisor(each, inner)) / (double)inner;
  double others = (double)irc_min(each, inner);
  return (shared_part * (shared_part > room ? (double)each : shared)) +
         (other_part * (others * other_part > room ? (double)each : others));
}

// The cycles of the thread with most to do.
static double estimate(const irc_cpu_context *c, const irc_kernel *kernel, const irc_matmul *m,
                       int64_t threads) {
  enum { CYCLES_TO_START = 200 };
  int64_t each = irc_ceil_div(task_count(m), threads);
  int64_t rows = irc_ceil_div(m->rows, m->chunks);
  irc_tiling tiles = irc_tile_rows(rows, m->tiling.rows);
  double steps = (double)m->depth / m->step.depth;
  double packing = m->expands || !has_constant_right(m) ? 2.0 * m->vectors : 0;
  double task = ((irc_tiling_cycles(&tiles, m->vectors) + packing) * steps) + CYCLES_TO_START;
  int64_t last_panels = m->order == IRC_CHUNKS_OUTSIDE ? each / m->panels : 0;
  double unused = (double)m->panels - ((double)m->columns / (double)irc_matmul_width(m));
  double cycles = task * ((double)each - (unused * (double)last_panels));

  const irc_buffer *left = &kernel->buffers.items[irc_kernel_node(kernel, m->left)->buffer];
  double row = fmin((double)m->depth, (double)left->count / (double)m->rows);
  double chunk = (double)(rows * operand_size(m)) * row;
  double weight = m->is_quantised ? m->weights.bits / 8.0 : (double)operand_size(m);
  double panel = (double)(m->depth * irc_matmul_width(m)) * weight;
  return irc_cpu_with_fetching(cycles, m->order == IRC_CHUNKS_OUTSIDE
                                           ? fetched_bytes(c, each, m->panels, chunk, panel)
                                           : fetched_bytes(c, each, m->chunks, panel, chunk));
}

static void search(const irc_cpu_context *c, const irc_kernel *kernel, irc_matmul *m,
                   int64_t threads) {
  // Sums that wait between blocks should stay in L2.
  int64_t row_bytes = 2 * irc_matmul_width(m) * operand_size(m);
  int64_t fewest =
      irc_ceil_div(m->rows, irc_max(c->machine->l2_bytes / IRC_CPU_L2_PER_BLOCK / row_bytes, 96));
  irc_matmul trial = *m;
  double least = INFINITY;
  for (trial.chunks = fewest; trial.chunks <= irc_min(fewest + (8 * threads), m->rows);
       trial.chunks++) {
    for (int by_rows = 0; by_rows <= has_constant_right(m); by_rows++) {
      trial.order = by_rows ? IRC_CHUNKS_OUTSIDE : IRC_PANELS_OUTSIDE;
      double cycles = estimate(c, kernel, &trial, threads);
      if (cycles < least * 0.995) {
        least = cycles;
        m->order = trial.order;
        m->chunks = trial.chunks;
      }
    }
  }
  m->tiling = irc_tiling_in_parts(&m->tiling, m->chunks);
}

// Threads that keep to their own rows find them in their own caches, from one layer to the next.
static bool give_each_its_rows(const irc_cpu_context *c, irc_matmul *m, int64_t threads) {
  int64_t l2 = c->machine->l2_bytes;
  int64_t tasks = irc_ceil_div(irc_cpu_tasks(c, m->cycles), m->batches);
  int64_t owners = irc_min(threads, tasks);
  int64_t right_bytes = m->depth * m->panels * irc_matmul_width(m) * operand_size(m);
  if (!m->expands && right_bytes <= l2 / IRC_CPU_L2_PER_BLOCK && m->tiling.count >= owners &&
      irc_partition_count(&m->blocks) == 1 &&
      (owners == 1 || m->rows >= owners * IRC_CPU_ROWS_PER_OWNER / 2)) {
    m->order = IRC_PANELS_WITHIN;
    m->chunks = irc_min(tasks, irc_tiling_in_parts(&m->tiling, owners).count);
  } else if (owners > 1 && m->rows >= owners * IRC_CPU_ROWS_PER_OWNER) {
    int64_t most_rows =
        irc_max(l2 / 2 / (m->depth * operand_size(m)), 2 * (int64_t)IRC_CPU_ROWS_PER_OWNER);
    m->order = IRC_CHUNKS_OUTSIDE;
    m->chunks = irc_min(owners * irc_ceil_div(m->rows / owners, most_rows), m->tiling.count);
  } else {
    return false;
  }
  m->tiling = irc_tiling_in_parts(&m->tiling, owners);
  return true;
}

// Nothing has prefetched a thread's first block, so it should be a small part of its weights: the
// smaller, the more threads share the memory's bandwidth.
static void cut_blocks(const irc_kernel *kernel, irc_matmul *m, int64_t threads) {
  int64_t panels = irc_ceil_div(task_count(m), threads);
  panels = m->order == IRC_PANELS_OUTSIDE ? irc_ceil_div(panels, m->chunks) : panels;
  int64_t blocks = irc_min(irc_ceil_div(irc_min(IRC_CPU_BLOCKS_PER_THREAD, threads), panels),
                           m->depth / IRC_CPU_SHALLOWEST_BLOCK);
  if (m->constant_right && m->order != IRC_PANELS_WITHIN &&
      blocks > irc_partition_count(&m->blocks)) {
    m->blocks =
        irc_partition_axes(kernel, irc_kernel_axes(kernel, true), m->blocks.inner, blocks, 16);
  }
}

// Small tasks are joined, for as long as each thread still has several.
static void choose_span(const irc_cpu_context *c, irc_matmul *m) {
  double wanted = IRC_CPU_CYCLES_PER_PANEL_TASK * (double)task_count(m) / m->cycles;
  m->span = irc_min((int64_t)wanted, task_count(m) / (4 * (int64_t)c->options->threads));
  m->span = m->order == IRC_PANELS_WITHIN ? 1 : irc_max(irc_min(m->span, m->panels), 1);
}

static void plan_tasks(const irc_cpu_context *c, const irc_kernel *kernel, irc_matmul *m) {
  int64_t threads = irc_cpu_threads(c, m->cycles);
  if (!has_constant_right(m) || !give_each_its_rows(c, m, threads)) {
    search(c, kernel, m, threads);
  }
  cut_blocks(kernel, m, threads);
  choose_span(c, m);
  m->is_warm = irc_plan_is_in_loop(c->plan) && m->constant_right && m->tiling.count == 1 &&
               m->batches * m->depth * m->columns * operand_size(m) <= c->machine->l3_bytes / 4;
}

// The plan for one number of rows, and for the fewest batches, since more only add tasks.
static irc_matmul plan_for_rows(const irc_cpu_context *c, const irc_kernel *kernel,
                                const irc_matmul *m, int64_t rows) {
  irc_matmul trial = *m;
  trial.rows = rows;
  trial.batches = irc_max(irc_size_low(kernel->indices.sizes, m->run.batches), 1);
  trial.tiling = irc_tile_rows(rows, m->tiling.rows);
  trial.cycles *= irc_tiling_cycles(&trial.tiling, m->vectors) /
                  irc_tiling_cycles(&m->tiling, m->vectors) * (double)trial.batches /
                  (double)m->batches;
  plan_tasks(c, kernel, &trial);
  return trial;
}

// Plans for a series of row counts, and makes each choice a size that goes by them.
static void plan_varying_rows(const irc_cpu_context *c, const irc_kernel *kernel, irc_matmul *m) {
  irc_sizes *s = kernel->indices.sizes;
  irc_matmul most = plan_for_rows(c, kernel, m, m->rows);
  bool within = most.order == IRC_PANELS_WITHIN;
  int64_t threads = c->options->threads;
  int64_t chosen[3] = {0};
  int64_t *sizes[] = {&m->run.chunks, &m->run.span, &m->run.by_rows};
  int64_t fewest = irc_max(irc_size_low(s, m->run.rows), 1);
  m->chunk_tiles = m->usual_tiles = 1;
  for (int64_t rows = fewest, before = 0; before < m->rows;
       before = rows, rows = irc_min(rows + irc_ceil_div(rows, 4), m->rows)) {
    irc_matmul trial = plan_for_rows(c, kernel, m, irc_max(irc_ceil_div(before + rows, 2), fewest));
    int64_t chunks = within && trial.order != IRC_PANELS_WITHIN ? irc_cpu_threads(c, trial.cycles)
                                                                : trial.chunks;
    int64_t choices[] = {chunks, within ? 1 : trial.span,
                         within || trial.order != IRC_PANELS_OUTSIDE};
    for (int i = 0; i < IRC_COUNT(choices); i++) {
      if (before == 0 || choices[i] != chosen[i]) {
        *sizes[i] =
            before ? irc_size_choose(s, before, m->run.rows, choices[i], *sizes[i]) : choices[i];
      }
      chosen[i] = choices[i];
    }
    int64_t tiles = irc_ceil_div(irc_ceil_div(rows, m->tiling.rows) + threads, chunks);
    m->chunk_tiles = irc_max(m->chunk_tiles, tiles);
    m->usual_tiles =
        rows <= IRC_CPU_ROWS_PER_OWNER ? irc_max(trial.tiling.count / chunks, 1) : m->usual_tiles;
  }
  m->order = within ? IRC_PANELS_WITHIN : most.order;
  m->tiling = irc_tile_varying_rows(s, m->run.rows, m->tiling.rows,
                                    irc_size_min(s, m->run.chunks, threads));
  m->run.chunks = irc_size_min(s, m->run.chunks, m->tiling.count);
}

void irc_plan_matmul_tasks(const irc_cpu_context *c, const irc_kernel *kernel, irc_matmul *m) {
  int64_t columns = irc_axis_size(kernel, m->column_axis);
  m->run.panels = irc_size_ceil_div(kernel->indices.sizes, columns, irc_matmul_width(m));
  if (irc_varies(m->run.rows)) {
    plan_varying_rows(c, kernel, m);
    return;
  }
  if (irc_varies(m->run.batches)) {
    *m = plan_for_rows(c, kernel, m, m->rows);
  } else {
    plan_tasks(c, kernel, m);
  }
  m->run.chunks = m->chunks;
  m->run.span = m->span;
  m->run.by_rows = m->order != IRC_PANELS_OUTSIDE;
  m->chunk_tiles = irc_ceil_div(m->tiling.count, m->chunks);
  m->usual_tiles = m->tiling.count / m->chunks;
}
