// The blocks that attention can have on a device.
#include "targets/vulkan/schedule/attention/blocks.h"
#include "targets/vulkan/schedule/iterations.h"

#include <math.h>
#include <stdio.h>

enum {
  MOST_SPLITS = 16,
  // The most rows that read their keys straight into registers. Higher: the keys are read once for
  // every few rows. Lower: tiles are mostly padding.
  FEW_ROWS = 16,
};

// The cycles of a product in one workgroup: its arithmetic, or its reading of shared memory.
static double product_cycles(const irc_gpu_choice *c, int columns, int depth) {
  double reads = (double)((c->rows * c->across) + (columns * c->down)) * depth / 64;
  return fmax(reads, (double)c->rows * columns * depth / (c->matrices ? 700 : 110));
}

static int64_t count_groups(const irc_kernel *kernel, const irc_gpu_choice *c) {
  irc_attention_sizes sizes = irc_attention_measure(kernel);
  return sizes.heads * sizes.group * c->splits * irc_ceil_div(sizes.queries, c->rows);
}

// The pieces of keys and values that a thread moves in a block.
static int staged_pieces(const irc_gpu_choice *c, const irc_attention_layout *l) {
  return irc_staging_passes(&l->key, false, c->threads) +
         irc_staging_passes(&l->value, false, c->threads);
}

static int registers_of(const irc_gpu_choice *c, const irc_attention_layout *l) {
  return 40 + (IRC_PIECE_WORDS * staged_pieces(c, l)) +
         (c->rows * (c->columns + l->value.lines + (l->key.depth / 2) + 32) / c->threads);
}

// The cycles for one block in each of `each` workgroups, as fitted on an H200.
static double register_cycles(const irc_gpu_choice *c, const irc_attention_layout *l, double each) {
  double rows = (double)c->rows / c->down;
  double elements = (double)c->columns * (l->key.depth + l->value.lines);
  double work = (rows * elements / 350) + (rows * ((0.3 * c->columns) + (0.2 * l->value.lines))) +
                (29 * staged_pieces(c, l));
  double resident = fmin(floor(25600.0 / (l->words + 256)),
                         floor(65536.0 / c->threads / (registers_of(c, l) + 59)));
  double busy = (c->down * work / 4) + (elements * (c->down + 3) / 900);
  double alone = 220 + (1.07 * work);
  return hypot(each * busy, ceil(each / fmax(resident, 1)) * alone) * (c->splits > 1 ? 1.2 : 1);
}

static double estimate(const irc_gpu_job *job, const irc_gpu_choice *c,
                       const irc_attention_layout *l) {
  double groups = (double)count_groups(job->kernel, c);
  double blocks = (double)irc_ceil_div(irc_attention_measure(job->kernel).usually_seen,
                                       (int64_t)c->columns * c->splits);
  double each = ceil(groups / job->gpu->processors);
  double resident = fmin(each, fmin(floor(16384.0 / (l->words + 256)), 512.0 / c->threads));
  double busy = product_cycles(c, c->columns, l->key.depth) +
                product_cycles(c, l->value.lines, c->columns) + (c->rows * c->columns / 4.0) +
                ((irc_panel_words(&l->key) + irc_panel_words(&l->value)) / 16.0);
  double waiting = 600 + (busy * 128 / c->threads);
  double cycles = c->in_registers ? (blocks + 3.4) * register_cycles(c, l, each)
                                  : each * blocks * (busy + (waiting / resident));
  cycles += irc_attention_merge_cycles(job, c->splits);
  // A software device spends longer compiling a large shader than running it.
  return job->gpu->software
             ? cycles * pow(((c->rows * c->columns) + (l->words / 4.0)) / c->threads, 2)
             : cycles;
}

typedef struct {
  const irc_gpu_job *job;
  irc_gpu_choices *choices;
  int most_passes;    // pieces of one operand that a thread holds
  int64_t most_steps; // iterations of its loops
} planner;

// On RDNA a thread holds twice as much of a matrix factor.
static int most_registers(const irc_gpu *gpu) {
  return gpu->replicates_factors ? 144 : 255;
}

static void offer(const planner *p, irc_gpu_choice choice) {
  const irc_gpu_job *job = p->job;
  irc_matrix_shape atom = irc_mma_atom(job->gpu, choice.matrices, false);
  irc_attention_layout l = irc_attention_lay_out(job, &choice);
  int cluster = choice.threads / choice.rows;
  int widest = (int)irc_max(choice.columns, l.value.lines);
  int sums = choice.rows * widest / (choice.down * choice.across * atom.rows * atom.columns);
  int passes = (int)irc_max(irc_staging_passes(&l.query, false, choice.threads),
                            irc_max(irc_staging_passes(&l.key, false, choice.threads),
                                    irc_staging_passes(&l.value, false, choice.threads)));
  bool fits =
      choice.in_registers
          ? sums <= IRC_MOST_REGISTERS && registers_of(&choice, &l) <= most_registers(job->gpu) &&
                choice.rows / choice.down / atom.rows * l.key.depth <=
                    IRC_MOST_REGISTERS * atom.depth
          : cluster > 0 && choice.columns % (cluster * irc_piece_elements(&l.weights)) == 0 &&
                choice.columns <= cluster * 4 * IRC_MOST_SCORES && sums <= 16;
  // Without subgroups, a cluster meets in a word of shared memory for each thread.
  if (!fits || cluster == 0 || choice.rows % (choice.down * atom.rows) != 0 ||
      choice.columns % (choice.across * atom.columns) != 0 || choice.columns % atom.depth != 0 ||
      passes > p->most_passes || (l.words + choice.threads) * 4 > job->gpu->shared_memory) {
    return;
  }
  // A block has loops over the elements of its matrices, and is written twice.
  int64_t element_steps = choice.matrices ? (sums + 16) * (IRC_FRAGMENT_ELEMENTS + 1) : 0;
  element_steps *= !irc_gpu_has(job->gpu, IRC_GPU_LONG_LOOPS);
  irc_attention_sizes sizes = irc_attention_measure(job->kernel);
  int rolled_steps = ((l.key.depth + choice.columns) / atom.depth) + 3;
  for (choice.splits = 1; choice.splits <= MOST_SPLITS; choice.splits *= 2) {
    int64_t blocks = irc_attention_most_blocks(&sizes, choice.splits, choice.columns);
    choice.rolled = job->gpu->software && blocks * (rolled_steps + element_steps) <= p->most_steps;
    choice.cost =
        blocks * (1 + element_steps) <= p->most_steps ? estimate(job, &choice, &l) : INFINITY;
    char split[32] = "";
    if (choice.splits > 1) {
      snprintf(split, sizeof split, ", split %d", choice.splits);
    }
    irc_gpu_offer(p->choices, choice, "%d queries x %d keys, %dx%d %s%s%s", choice.rows,
                  choice.columns, choice.down, choice.across,
                  choice.matrices ? "subgroups" : "threads",
                  choice.in_registers ? ", scores in registers" : "", split);
    if (blocks < 8 || count_groups(job->kernel, &choice) >= 2 * (int64_t)job->gpu->processors) {
      break;
    }
  }
}

// Scores become a left factor, and each lane can take a row of them.
static bool suits_registers(const irc_gpu *gpu) {
  irc_matrix_shape atom = irc_gpu_matrix(gpu);
  return atom.columns == atom.depth && atom.rows <= gpu->subgroup_size;
}

static void offer_grids(const planner *p, irc_gpu_choice choice) {
  const irc_gpu_job *job = p->job;
  int worker = choice.matrices ? job->gpu->subgroup_size : 1;
  int fewest = choice.matrices ? 1 : 4;
  for (choice.down = fewest; choice.down <= 8 * fewest; choice.down *= 2) {
    for (choice.across = fewest; choice.across <= 8 * fewest; choice.across *= 2) {
      choice.threads = choice.down * choice.across * worker;
      if (choice.threads >= 32 && choice.threads <= irc_gpu_threads(job->gpu, 512)) {
        offer(p, choice);
        irc_gpu_choice held = choice;
        held.in_registers = true;
        if (choice.matrices && choice.across == 1 && suits_registers(job->gpu)) {
          offer(p, held);
        }
      }
    }
  }
}

static void offer_blocks(const planner *p, bool matrices) {
  irc_gpu_choice choice = {irc_attention_emit, .slices = 1, .matrices = matrices};
  for (choice.rows = 8; choice.rows <= 128; choice.rows *= 2) {
    for (choice.columns = 16; choice.columns <= 256; choice.columns *= 2) {
      offer_grids(p, choice);
    }
  }
}

void irc_offer_attention(const irc_gpu_job *job, irc_gpu_choices *choices) {
  const irc_kernel *kernel = job->kernel;
  const irc_attention *a = &kernel->attention;
  bool matrices = irc_gpu_has(job->gpu, irc_gpu_matrix_feature(job->gpu)) &&
                  irc_is_widened_half(kernel, a->query) && irc_is_widened_half(kernel, a->key) &&
                  irc_is_widened_half(kernel, a->value);
  planner p = {job, choices, 8, irc_gpu_most_steps(job)};
  irc_attention_sizes sizes = irc_attention_measure(kernel);
  if (sizes.queries == 1 || sizes.rows <= FEW_ROWS) {
    irc_offer_attention_rows(job, choices);
    return;
  }
  if (matrices) {
    offer_blocks(&p, true);
  }
  // With Vulkan's least shared memory, the widest heads fit only in the smallest block, where each
  // of a few threads holds twice as much.
  for (; choices->count == 0 && p.most_passes <= 16; p.most_passes *= 2) {
    offer_blocks(&p, false);
  }
  if (choices->count == 0) {
    irc_offer_attention_rows(job, choices);
  }
}
