// A contraction seen as a matrix product. matmul_plan.c offers tiles for it, and matmul.c writes
// their code. A convolution is one too: its window and padding are in the left factor's index.
#ifndef IRC_TARGETS_VULKAN_SCHEDULE_PRODUCT_MATMUL_H
#define IRC_TARGETS_VULKAN_SCHEDULE_PRODUCT_MATMUL_H

#include "targets/vulkan/schedule/mma.h"
#include "targets/vulkan/schedule/product/estimate.h"

typedef struct {
  int node;
  irc_axes axes; // of its lines
  int64_t lines;
  bool along_depth;         // in memory
  const irc_packed *packed; // if it is decoded on its way to shared memory
} irc_gpu_factor;

// result[batch, row, column] = sum over the depth of left[batch, row, k] * right[batch, k, column]
typedef struct {
  irc_gpu_factor left, right; // the result's last axis is the last of the right one's
  irc_axes batch_axes, depth_axes;
  int64_t batches, depth; // with `dots`, in words of four
  bool matrices;          // the factors are f16, and the device has cooperative matrices
  bool dots;              // the factors are bytes
} irc_gpu_matmul;

// Whether the factors are f16, and the device has cooperative matrices.
bool irc_gpu_uses_matrices(const irc_gpu_job *job, int lhs, int rhs);

// Whether a contraction has the shape for tiles, whatever its type.
bool irc_gpu_fills_tiles(const irc_gpu_job *job);

// Returns false if the kernel is better run as rows.
bool irc_gpu_matmul_describe(const irc_gpu_job *job, irc_gpu_matmul *m);

// How a choice uses shared memory.
typedef struct {
  irc_panel left, right;
  int stage_words;   // of both, which are there once for each of the choice's buffers
  int epilogue_rows; // of the result that go through it at a time; 0 if none need to
  int words;
} irc_matmul_layout;

irc_matmul_layout irc_gpu_matmul_layout(const irc_gpu *gpu, const irc_gpu_matmul *m,
                                        const irc_gpu_choice *choice);

static inline int64_t irc_matmul_steps(const irc_gpu_matmul *m, const irc_gpu_choice *choice) {
  return irc_ceil_div(m->depth, (int64_t)choice->depth * choice->splits);
}

irc_tile_facts irc_gpu_matmul_facts(const irc_gpu_job *job, const irc_gpu_matmul *m,
                                    const irc_gpu_choice *choice);

void irc_gpu_matmul_emit(irc_gpu_job *job, const irc_gpu_choice *choice);

#endif
