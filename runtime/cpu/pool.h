// The threads that walk a list of launches together. The calling thread is one of them.
//
// Whichever thread finishes a launch opens the next, with one store that all the others see. Each
// owns a contiguous range of the tasks and takes them in rising order, so a kernel can prefetch for
// task + 1, and neighbouring launches find their data in the same core's cache. A thread that runs
// out steals from the back of another's range. A launch ends when its tasks are done, so a thread
// that the system has put aside holds nobody up unless it is inside a task. Launches of one task
// are the caller's, and a run of them costs no more than their calls.
#ifndef IRC_RUNTIME_CPU_POOL_H
#define IRC_RUNTIME_CPU_POOL_H

#include "runtime/program/executor.h"

typedef struct irc_pool irc_pool;

typedef struct {
  irc_cpu_kernel *kernel;
  void *const *buffers;
  int64_t tasks;
} irc_pool_job;

// Thread t's scratch starts at scratch + t * scratch_stride. NULL leaves it for later.
irc_pool *irc_pool_new(int threads, char *scratch, size_t scratch_stride, irc_diag *diag);
void irc_pool_free(irc_pool *pool);

// Only one thread at a time may call the functions below.

// Gives the threads other scratch memory, laid out likewise.
void irc_pool_set_scratch(irc_pool *pool, char *scratch, size_t scratch_stride);

typedef struct {
  const irc_pool_job *jobs;
  int first, end;
  // The same barriers with no work: each thread that a job would use gets one task, which does
  // nothing.
  bool empty;
  const irc_probes *probes; // may be NULL
  bool backwards;           // each owner goes down its range
} irc_pool_walk;

// Returns when every task of every job is done.
void irc_pool_run(irc_pool *pool, const irc_pool_walk *walk);

// Returns once the other threads are asleep. The next job wakes them.
void irc_pool_rest(irc_pool *pool);

// The kernel of an empty walk.
void irc_empty_kernel(void *const *buffers, int64_t task, void *scratch);

#endif
