// A model of one multiprocessor at work on a tiled matrix product.
#include "targets/vulkan/schedule/estimate.h"

#include <math.h>

// What the model takes a multiprocessor to have.
enum { REGISTERS = 65536, THREAD_REGISTERS = 255, SHARED_WORDS = 25600, LANES = 128 };

typedef struct {
  // In a cycle:
  double products;
  double shared_reads, shared_writes, cache_bytes; // bytes
  double fetches;                                  // pieces of a factor
  double results, staged_results, split_results;   // elements

  // Cycles:
  double start;                        // of a workgroup
  double barrier, interleaved_barrier; // in each step
  double latency;                      // of a fetch
  double split;                        // the launch that adds up a split sum

  // Surcharges:
  double transposing; // on writes that transpose a factor
  double ragged;      // on fetches of a depth that is not in whole vectors
  double contention;  // of the lesser of arithmetic and shared memory, which overlap only in part
  double stalls;      // with one subgroup for each scheduler
  double small_group; // on a workgroup that alone cannot fill the lanes

  double piece_registers, line_registers; // for each that a thread holds
  double ample_registers, spill;          // the surcharge for each register past those
  double cold_code;                       // cycles to fetch an instruction for the first time
  double ample_code, long_code;           // and each time, for those past an ample loop's
} rates;

// Fitted to the times that IRC_TUNE_LOG records. They rank tiles, and are no data sheet.
static const rates on_threads = {.start = 133,
                                 .products = 215,
                                 .shared_reads = 520,
                                 .shared_writes = 39.4,
                                 .transposing = 0.611,
                                 .fetches = 7.32,
                                 .ragged = 1.47,
                                 .cache_bytes = 27.6,
                                 .contention = 0.773,
                                 .barrier = 142,
                                 .interleaved_barrier = 297,
                                 .latency = 604,
                                 .stalls = 0.0409,
                                 .small_group = 0.0623,
                                 .piece_registers = 1.24,
                                 .line_registers = 3.83,
                                 .ample_registers = 234,
                                 .spill = 0.00762,
                                 .cold_code = 2.13,
                                 .ample_code = 1300,
                                 .long_code = 1.06,
                                 .results = 5.68,
                                 .staged_results = 5.64,
                                 .split = 3310,
                                 .split_results = 1.88};
static const rates on_matrices = {.start = 57.2,
                                  .products = 1450,
                                  .shared_reads = 117,
                                  .shared_writes = 29,
                                  .transposing = 0.492,
                                  .fetches = 1.48,
                                  .ragged = 1.06,
                                  .cache_bytes = 32.1,
                                  .contention = 0.212,
                                  .barrier = 206,
                                  .interleaved_barrier = 388,
                                  .latency = 1340,
                                  .stalls = 0.0851,
                                  .small_group = 0.0812,
                                  .piece_registers = 2.13,
                                  .line_registers = 1.05,
                                  .ample_registers = 288,
                                  .spill = 0.00537,
                                  .cold_code = 0.0501,
                                  .ample_code = 2470,
                                  .long_code = 0.447,
                                  .results = 6.14,
                                  .staged_results = 10.8,
                                  .split = 5630,
                                  .split_results = 2.82};

double irc_estimate_matmul(const irc_gpu_job *job, const irc_gpu_matmul *m, const irc_gpu_choice *c,
                           const irc_matmul_layout *layout, int passes) {
  const irc_gpu *gpu = job->gpu;
  const rates *r = c->matrices ? &on_matrices : &on_threads;
  double area = (double)c->rows * c->columns;
  double own = area * c->slices / c->threads;
  double own_lines = ((double)c->rows / c->down) + ((double)c->columns / c->across);
  double registers =
      28 + own + (r->piece_registers * passes * c->ahead) + (r->line_registers * own_lines);
  double groups = (double)(m->batches * irc_ceil_div(m->left.lines, c->rows) *
                           irc_ceil_div(m->right.lines, c->columns) * c->splits);
  double each = ceil(groups / gpu->processors);
  double resident = fmin(floor(REGISTERS / (fmin(registers, THREAD_REGISTERS) * c->threads)),
                         floor(SHARED_WORDS / (layout->words + 256.0)));
  if (own + 48 > fmin(THREAD_REGISTERS, (double)REGISTERS / c->threads)) {
    return INFINITY;
  }
  resident = fmax(1, fmin(resident, each));

  double size = c->matrices ? 2 : 4;
  double bytes = (c->rows + c->columns) * c->depth * size;
  double arithmetic = area * c->depth / r->products;
  double shared = (c->down * c->across * own_lines * c->depth * size / r->shared_reads) +
                  (bytes / r->shared_writes * (1 + (r->transposing * c->transposed)));
  bool ragged = irc_natural_lanes(job->kernel, m->depth_axes) == 1;
  double issue = arithmetic + (passes * c->threads / r->fetches * (1 + (r->ragged * ragged)));
  double busy = fmax(fmax(issue, shared), bytes / r->cache_bytes) +
                (r->contention * fmin(shared, arithmetic));
  double filled = resident * c->threads / LANES;
  double spilled = registers - fmin(r->ample_registers, (double)REGISTERS / c->threads);
  busy *= fmax(1, 1 / filled) * (1 + (r->stalls / fmax(filled, 1))) *
          (1 + (r->small_group * (c->threads < LANES))) * (1 + (r->spill * fmax(0, spilled)));

  double barrier = c->interleaved ? r->interleaved_barrier : r->barrier;
  double code = issue * LANES / c->threads * c->ahead;
  double step = hypot((busy * resident) + (barrier / resident), r->latency / c->ahead) +
                (r->long_code * fmax(0, code - r->ample_code) / c->ahead);
  double finish =
      (area / r->results) + (layout->epilogue_rows ? area * c->slices / r->staged_results : 0);
  double cycles = (each / resident * (((double)irc_matmul_steps(m, c) * step) + r->start)) +
                  (each * finish) + (r->cold_code * code);
  if (c->splits > 1) {
    cycles += r->split + (groups * area / gpu->processors / r->split_results);
  }
  return gpu->software ? cycles * (own / 8 + passes + c->slices) * c->ahead : cycles;
}
