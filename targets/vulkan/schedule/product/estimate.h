// How long a tiled matrix product will take, which decides the default tile.
//
// fit_estimate.py compiles estimate.c alone, and treats both structures as arrays of doubles.
#ifndef IRC_TARGETS_VULKAN_SCHEDULE_PRODUCT_ESTIMATE_H
#define IRC_TARGETS_VULKAN_SCHEDULE_PRODUCT_ESTIMATE_H

// All that the model knows of a product, a choice for it, and the device. A flag is 0 or 1.
typedef struct {
  double matrices, transposed, interleaved, rows, columns, depth; // as in irc_gpu_choice
  double threads, down, across, slices, splits, ahead;            // likewise
  double staged; // whether the result goes through shared memory
  double ragged; // whether the depth is not in whole vectors
  double passes; // the pieces that a thread fetches in one step
  double words;  // of shared memory
  double steps;  // through the depth
  double groups, processors;
  double decoded; // the pieces of packed weights that a thread decodes in one step
} irc_tile_facts;

typedef struct {
#define IRC_RATE(name, on_threads, on_matrices) double name;
#include "targets/vulkan/schedule/product/estimate.def"
#undef IRC_RATE
} irc_tile_rates;

const irc_tile_rates *irc_fitted_rates(const irc_tile_facts *tile);

// In clock cycles. INFINITY if a thread's sums alone overflow its registers.
double irc_estimate_tile(const irc_tile_rates *rates, const irc_tile_facts *tile);

#endif
