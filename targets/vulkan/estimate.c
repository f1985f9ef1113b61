// A model of one multiprocessor at work on a tiled matrix product.
#include "targets/vulkan/estimate.h"

#include <math.h>

double irc_estimate_matmul(const irc_gpu_job *job, const irc_gpu_matmul *m, const irc_gpu_choice *c,
                           const irc_matmul_layout *layout, int passes) {
  const irc_gpu *gpu = job->gpu;
  double area = (double)c->rows * c->columns;
  double own = area * c->slices / c->threads;
  double own_lines = ((double)c->rows / c->down) + ((double)c->columns / c->across);
  double registers =
      28 + own + (4.0 * passes * c->ahead) + (c->matrices ? own_lines / 3 : 2 * own_lines);
  double groups = (double)(m->batches * irc_ceil_div(m->left.lines, c->rows) *
                           irc_ceil_div(m->right.lines, c->columns) * c->splits);
  double each = ceil(groups / gpu->processors);
  double resident = fmin(floor(65536 / (fmin(registers, 255) * c->threads)),
                         floor(16384.0 / (layout->words + 256)));
  if (resident < 1 || registers > 290) {
    return INFINITY;
  }
  resident = fmin(resident, each);
  double size = c->matrices ? 2 : 4;
  double bytes = (c->rows + c->columns) * c->depth * size;
  double arithmetic = area * c->depth / (c->matrices ? 700 : 128);
  double shared = (c->down * c->across * own_lines * c->depth * size / (c->matrices ? 128 : 256)) +
                  (bytes / 128);
  double busy = fmax(fmax(arithmetic + (passes * c->threads / 16.0), shared), bytes / 40) +
                (0.2 * fmin(shared, arithmetic));
  double step =
      fmax((busy * resident) + ((c->buffers == 1 ? 160 : 100) / resident), 900.0 / c->ahead);
  double finish = (area / 16) + (layout->band_rows ? area * c->slices / 16 : 0);
  double cycles =
      (each / resident * (((double)irc_matmul_steps(m, c) * step) + 1200)) + (each * finish);
  if (c->splits > 1) {
    cycles += 4500 + (groups * area / gpu->processors / 8);
  }
  return gpu->software ? cycles * (own / 8 + passes + c->slices) * c->ahead : cycles;
}
