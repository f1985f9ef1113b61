// The threads that share a launch's tasks. The calling thread is one of them.
//
// Each thread owns a contiguous range of the tasks and takes them in rising order, so a kernel can
// prefetch for task + 1, and neighbouring launches find their data in the same core's cache. A
// thread that runs out steals from the back of another's range. A launch ends when its tasks are
// done, so a thread that the system has put aside holds nobody up unless it is inside a task.
#ifndef IRC_RUNTIME_CPU_POOL_H
#define IRC_RUNTIME_CPU_POOL_H

#include "runtime/program/executable.h"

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

// Returns when every task is done. If `busy_ns` is not NULL, each thread adds its time on tasks to
// its own entry.
void irc_pool_run(irc_pool *pool, const irc_pool_job *job, double *busy_ns);

// The same hand-over and barrier with no work: each thread that the job would use gets one task,
// and is given time to come for it.
void irc_pool_rehearse(irc_pool *pool, const irc_pool_job *job, double *busy_ns);

// While more jobs are expected, idle threads stay awake for longer.
void irc_pool_expect_work(irc_pool *pool, bool expected);

// Returns once the other threads are asleep. The next job wakes them.
void irc_pool_rest(irc_pool *pool);

// The kernel of a rehearsal.
void irc_empty_kernel(void *const *buffers, int64_t task, void *scratch);

#endif
