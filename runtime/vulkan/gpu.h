// What a Vulkan device can do, in plain terms. Its users need no Vulkan header.
#ifndef IRC_RUNTIME_VULKAN_GPU_H
#define IRC_RUNTIME_VULKAN_GPU_H

#include "runtime/base/memory.h"

// What some kernels need and some devices lack. An executable lists the ones it needs by name.
typedef enum {
  IRC_GPU_INT8,
  IRC_GPU_INT16,
  IRC_GPU_INT64,
  IRC_GPU_FLOAT16,
  IRC_GPU_FLOAT64,
  IRC_GPU_STORAGE8,
  IRC_GPU_STORAGE16,
  IRC_GPU_SUBGROUPS,   // full subgroups of a chosen size, which can exchange values
  IRC_GPU_PRESERVE32,  // f32 arithmetic that keeps signed zeros, infinities and NaN
  IRC_GPU_PRESERVE16,  // likewise
  IRC_GPU_PRESERVE64,  // likewise
  IRC_GPU_ROUND16,     // conversions to f16 that round to even
  IRC_GPU_ROUND_APART, // a shader may set the rounding mode of f16 alone
  IRC_GPU_ROUND_WIDE,  // or may set it for f32 and f64 too
  IRC_GPU_FUSED_FMA,   // fma rounds once, which Vulkan does not promise
  IRC_GPU_LONG_LOOPS,  // a thread may make more than IRC_GPU_CAPPED_ITERATIONS
  IRC_GPU_DOT,         // dot products of the four bytes in two words
  IRC_GPU_MATRIX_KHR,  // cooperative matrices of f16, summed in f32
  IRC_GPU_MATRIX_NV,   // likewise
} irc_gpu_feature;
enum { IRC_GPU_FEATURE_COUNT = IRC_GPU_MATRIX_NV + 1 };

// The iterations that one thread of lavapipe may make, over all of a shader's loops. Past them it
// leaves each loop early, and reports nothing.
enum { IRC_GPU_CAPPED_ITERATIONS = 65535 };

// The name that the Vulkan specification has for it, where it has one. Stored programs hold these.
const char *irc_gpu_feature_name(irc_gpu_feature feature);

// A multiplication of [rows, depth] by [depth, columns] that a subgroup does in one step.
typedef struct {
  int rows, columns, depth;
} irc_matrix_shape;

// Those that irc can use, of one extension's. The first is the largest.
typedef struct {
  irc_matrix_shape items[8];
  int count;
} irc_matrix_shapes;

typedef struct {
  int index; // what --device takes
  char name[256];
  char driver[520];     // its name and version
  const char *kind;     // "discrete GPU", "integrated GPU", "virtual GPU", "software" or "other"
  const char *unusable; // why no program can run on it, or NULL
  bool software;
  uint64_t identity; // changes with the kind of device and with its driver
  unsigned features; // a bit for each irc_gpu_feature

  size_t memory;             // bytes on the device
  size_t largest_allocation; // bytes
  int shared_memory;         // bytes for a workgroup
  int max_threads;           // in a workgroup
  int64_t max_groups[3];
  int subgroup_size; // the one that kernels use; it is a power of two
  int smallest_subgroup, largest_subgroup;
  int max_subgroups; // in a workgroup, where their size is chosen; otherwise 0
  int processors;    // multiprocessors or compute units: a guess where the driver does not say
  irc_matrix_shapes matrix_khr, matrix_nv;
  bool replicates_factors; // every 16 threads of a subgroup hold the whole of both matrix factors
} irc_gpu;

static inline bool irc_gpu_has(const irc_gpu *gpu, irc_gpu_feature feature) {
  return (gpu->features >> feature & 1) != 0;
}

// The extension that kernels use for matrices, if the device has it, and its shape.
static inline irc_gpu_feature irc_gpu_matrix_feature(const irc_gpu *gpu) {
  return irc_gpu_has(gpu, IRC_GPU_MATRIX_KHR) ? IRC_GPU_MATRIX_KHR : IRC_GPU_MATRIX_NV;
}

static inline irc_matrix_shape irc_gpu_matrix(const irc_gpu *gpu) {
  return irc_gpu_has(gpu, IRC_GPU_MATRIX_KHR) ? gpu->matrix_khr.items[0] : gpu->matrix_nv.items[0];
}

bool irc_matrix_shapes_have(const irc_matrix_shapes *shapes, irc_matrix_shape shape);

typedef IRC_VECTOR(irc_gpu) irc_gpu_list;

// Both fail with IRC_UNAVAILABLE where there is no loader, driver or device.
bool irc_gpus_list(irc_gpu_list *list, irc_diag *diag);
// `index` is -1 for the best usable device.
bool irc_gpu_choose(int index, irc_gpu *gpu, irc_diag *diag);

// The index of the device that is chosen by default, or -1 if none is usable.
int irc_gpus_best(const irc_gpu_list *list);

#endif
