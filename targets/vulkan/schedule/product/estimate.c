// A model of one multiprocessor at work on a tiled matrix product.
#include "targets/vulkan/schedule/product/estimate.h"

#include <math.h>

// What the model takes a multiprocessor to have.
enum { REGISTERS = 65536, THREAD_REGISTERS = 255, SHARED_WORDS = 25600, LANES = 128 };

static const irc_tile_rates thread_rates = {
#define IRC_RATE(name, on_threads, on_matrices) on_threads,
#include "targets/vulkan/schedule/product/estimate.def"
#undef IRC_RATE
};

static const irc_tile_rates matrix_rates = {
#define IRC_RATE(name, on_threads, on_matrices) on_matrices,
#include "targets/vulkan/schedule/product/estimate.def"
#undef IRC_RATE
};

const irc_tile_rates *irc_fitted_rates(const irc_tile_facts *tile) {
  return tile->matrices != 0 ? &matrix_rates : &thread_rates;
}

double irc_estimate_tile(const irc_tile_rates *rates, const irc_tile_facts *tile) {
  const irc_tile_rates *r = rates;
  const irc_tile_facts *t = tile;
  double area = t->rows * t->columns;
  double own = area * t->slices / t->threads;
  double own_lines = (t->rows / t->down) + (t->columns / t->across);
  double registers =
      28 + own + (r->piece_registers * t->passes * t->ahead) + (r->line_registers * own_lines);
  double each = ceil(t->groups / t->processors);
  double resident = fmin(floor(REGISTERS / (fmin(registers, THREAD_REGISTERS) * t->threads)),
                         floor(SHARED_WORDS / (t->words + 256)));
  if (own + 48 > fmin(THREAD_REGISTERS, REGISTERS / t->threads)) {
    return INFINITY;
  }
  resident = fmax(1, fmin(resident, each));

  double size = t->matrices != 0 ? 2 : 4;
  double bytes = (t->rows + t->columns) * t->depth * size;
  double arithmetic = area * t->depth / r->products;
  double shared = (t->down * t->across * own_lines * t->depth * size / r->shared_reads) +
                  (bytes / r->shared_writes * (1 + (r->transposing * t->transposed)));
  double issue = arithmetic + (t->passes * t->threads / r->fetches * (1 + (r->ragged * t->ragged)));
  issue += t->decoded * t->threads / r->decodes;
  double busy = fmax(fmax(issue, shared), bytes / r->cache_bytes) +
                (r->contention * fmin(shared, arithmetic));
  double filled = resident * t->threads / LANES;
  double spilled = registers - fmin(r->ample_registers, REGISTERS / t->threads);
  busy *= fmax(1, 1 / filled) * (1 + (r->stalls / fmax(filled, 1))) *
          (1 + (r->small_group * (t->threads < LANES))) * (1 + (r->spill * fmax(0, spilled)));

  double barrier = t->interleaved != 0 ? r->interleaved_barrier : r->barrier;
  double code = issue * LANES / t->threads * t->ahead;
  double step = hypot((busy * resident) + (barrier / resident), r->latency / t->ahead) +
                (r->long_code * fmax(0, code - r->ample_code) / t->ahead);
  double finish = (area / r->results) + (t->staged * area * t->slices / r->staged_results);
  double cycles =
      (each / resident * ((t->steps * step) + r->start)) + (each * finish) + (r->cold_code * code);
  if (t->splits > 1) {
    cycles += r->split + (t->groups * area / t->processors / r->split_results);
  }
  return cycles;
}
