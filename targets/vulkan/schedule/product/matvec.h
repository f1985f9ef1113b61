// Products of few rows. matvec_plan.c offers ways to run them, and matvec.c writes their code.
#ifndef IRC_TARGETS_VULKAN_SCHEDULE_PRODUCT_MATVEC_H
#define IRC_TARGETS_VULKAN_SCHEDULE_PRODUCT_MATVEC_H

#include "targets/vulkan/schedule/packed.h"

// The most of each.
enum {
  IRC_MATVEC_ROWS = 4,
  IRC_MATVEC_STAGES = 8,
  IRC_MATVEC_VECTORS = 4,   // of four columns, for one thread
  IRC_MATVEC_UNROLLED = 8,  // spans that a thread fetches together
  IRC_MATVEC_FETCHED = 192, // accesses, likewise
};

typedef struct {
  int stage, left, weights;
  bool along_depth; // plain weights: as they lie in memory
} irc_matvec_product;

typedef struct {
  irc_matvec_product products[IRC_MOST_PRODUCTS];
  int product_count;
  int prologue_count; // the stages before them
  irc_axes row_axes, column_axes, batch_axes, depth_axes;
  int64_t rows, columns, depth;
  irc_dtype dtype;
} irc_matvec;

// Returns false if the kernel has another form.
bool irc_matvec_describe(const irc_kernel *kernel, irc_matvec *m);

void irc_matvec_emit(irc_gpu_job *job, const irc_gpu_choice *choice);

#endif
