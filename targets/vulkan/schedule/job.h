// Scheduling one kernel for a GPU: the choices that there are, and the launches that follow.
#ifndef IRC_TARGETS_VULKAN_SCHEDULE_JOB_H
#define IRC_TARGETS_VULKAN_SCHEDULE_JOB_H

#include "runtime/vulkan/gpu.h"
#include "targets/plan/plan.h"

typedef struct {
  irc_loops *code;
  int64_t grid[3];
  const char *step; // as in irc_launch_shape
} irc_gpu_launch;

typedef struct irc_packed irc_packed;
enum { IRC_MOST_PRODUCTS = 2 };

typedef struct {
  const irc_gpu *gpu;
  irc_kernel *kernel;
  irc_plan *plan;  // NULL in a trial, whose temporaries belong to no program
  bool exhaustive; // choices are wanted even if they seem worse than another
  IRC_VECTOR(irc_gpu_launch) launches;
  irc_packed *packed; // the kernel's quantised weights, with room for IRC_MOST_PRODUCTS
  int packed_count;
} irc_gpu_job;

// A job for the same kernel, with no plan and no launches yet.
static inline irc_gpu_job irc_gpu_job_apart(const irc_gpu_job *job) {
  return (irc_gpu_job){job->gpu, job->kernel, .packed = job->packed,
                       .packed_count = job->packed_count};
}

typedef struct irc_gpu_choice irc_gpu_choice;

// One way to run a kernel. Each scheduler uses the fields that name it, and leaves the rest zero.
struct irc_gpu_choice {
  void (*emit)(irc_gpu_job *job, const irc_gpu_choice *choice);
  char name[96]; // for the report, and to find a tuned choice again, so it tells choices apart
  double cost;   // an estimate that ranks a kernel's choices, lowest first
  int threads;   // in a workgroup

  int lanes;   // maps and rows: elements in one access
  int unroll;  // maps, rows and attention: accesses that a thread makes together
  int cluster; // rows: the threads that share a row; attention: a key
  bool along;  // rows: the lanes and a cluster's threads run along a row, not across rows
  int splits;  // rows, contractions and attention: the workgroups that share one sum

  int rows, columns, depth; // a workgroup's tile; in attention, of queries by keys
  int down, across, slices; // the workers that share it: see targets/vulkan/schedule/mma.h
  bool matrices;            // cooperative matrices do the arithmetic
  bool in_registers;        // attention: the scores stay in those matrices
  bool dots;                // dot products of bytes do it
  bool rolled;              // a tile's product is a loop, which a software device compiles sooner
  bool transposed;          // contractions: factors are transposed on their way to shared memory
  int buffers;              // contractions: copies of the factors in shared memory, 1 or 2
  bool interleaved;         // contractions: one copy is filled in the middle of using the other
  int ahead;                // contractions: steps by which loads run ahead of their use
};

typedef IRC_VECTOR(irc_gpu_choice) irc_gpu_choices;

// All the ways to run the job's kernel, best first. The caller frees them.
irc_gpu_choices irc_gpu_gather_choices(const irc_gpu_job *job, bool plain);
irc_gpu_choice irc_gpu_usual_choice(const irc_gpu_job *job, bool plain);

// Each scheduler adds the choices that it has for a kernel. With `plain` it adds only the simplest.
void irc_offer_map(const irc_gpu_job *job, bool plain, irc_gpu_choices *choices);
void irc_offer_rows(const irc_gpu_job *job, bool plain, irc_gpu_choices *choices);
void irc_offer_line(const irc_gpu_job *job, bool plain, irc_gpu_choices *choices);
void irc_offer_attention(const irc_gpu_job *job, irc_gpu_choices *choices);
// Adds none unless the kernel is a product of few rows, or a row kernel that ends in such products.
void irc_offer_matvec(const irc_gpu_job *job, irc_gpu_choices *choices);
// Adds none unless the kernel is a large running sum.
void irc_offer_scan(const irc_gpu_job *job, irc_gpu_choices *choices);
// Adds none for a contraction that is better run as rows.
void irc_offer_tiles(const irc_gpu_job *job, irc_gpu_choices *choices);

// Puts the constant factors of the kernel's products in the order that their schedulers read best.
// It may add launches that prepare the other factors.
void irc_pack_weights(irc_gpu_job *job);

// Adds launches for another kernel that shares the job's buffers, in its best way.
void irc_emit_step(irc_gpu_job *job, irc_kernel *kernel, const char *step);

// Adds a choice, named by the format.
IRC_PRINTF(3)
void irc_gpu_offer(irc_gpu_choices *choices, irc_gpu_choice choice, const char *format, ...);

int irc_gpu_temporary(irc_gpu_job *job, irc_dtype dtype, int64_t count);

// The threads that keep the whole device busy.
static inline int64_t irc_gpu_capacity(const irc_gpu *gpu) {
  return (int64_t)gpu->processors * (gpu->software ? 64 : 2048);
}

static inline int64_t irc_power_of_two_above(int64_t value) {
  return value <= 1 ? 1 : (int64_t)1 << (64 - __builtin_clzll(value - 1));
}

// The largest power of two that is at most `wanted` and that a workgroup can have.
static inline int irc_gpu_threads(const irc_gpu *gpu, int64_t wanted) {
  return (int)irc_power_of_two_above(irc_min(wanted, gpu->max_threads) / 2 + 1);
}

#endif
