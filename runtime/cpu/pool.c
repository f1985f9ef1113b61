// The threads that share a launch's tasks.
#include "runtime/cpu/pool.h"

#include "runtime/base/clock.h"
#include "runtime/base/fork.h"
#include "runtime/cpu/processor.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
  // Processors fetch cache lines in pairs.
  APART = 128,
  // Looks at the awaited word between two looks at the clock.
  SPINS_PER_CHECK = 32,
  // A waiting thread offers its core to others after this. Lower adds a system call to short waits;
  // higher keeps the awaited thread off the core when there are more threads than cores.
  YIELD_AFTER_NS = 20000,
  // It sleeps after this during a run. Lower pays for a wake-up after each long serial launch.
  SLEEP_IN_RUN_NS = 2000000,
  // And after this between runs. Lower slows back-to-back runs; higher burns an idle core.
  SLEEP_IDLE_NS = 100000,
  // How long a rehearsal waits for a task's owner: several times what a running thread needs.
  PATIENCE_NS = 2000,
  STACK_SIZE = 8 << 20,
};

// Tasks are claimed in pieces, which are single tasks unless a range could not count them.
#define MOST_PIECES ((int64_t)1 << 30)

// What a thread needs of the current job. Whoever holds an unreported piece may read it.
typedef struct {
  irc_pool_job job;
  int64_t tasks_per_piece;
  double *busy_ns;
} assignment;

// One cache line, so that a worker learns all about a job in one transfer.
typedef struct {
  alignas(APART) _Atomic uint64_t range; // the first unclaimed piece, and above it the end
  assignment assignment;
  atomic_int asleep;

  alignas(APART) irc_pool *pool;
  char *scratch;
  pthread_t thread;
  int index;
} member;

typedef enum { POOL_IDLE, POOL_RUNNING, POOL_RESTING, POOL_STOPPING } pool_state;

struct irc_pool {
  alignas(APART) _Atomic int64_t unfinished; // pieces
  atomic_int caller_asleep;
  alignas(APART) _Atomic pool_state state;
  alignas(APART) member *members; // the caller is the first
  int count, started;
  unsigned generation; // of the process that the workers are in
  int callers_cpu;     // when the workers were last placed
};

static void sleep_while_set(atomic_int *asleep) {
  syscall(SYS_futex, asleep, FUTEX_WAIT_PRIVATE, 1, NULL, NULL, 0);
}

// A sleeper sets its flag and then checks its condition; a waker does the reverse.
static void wake(atomic_int *asleep) {
  if (atomic_load(asleep) && atomic_exchange(asleep, 0)) {
    syscall(SYS_futex, asleep, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
  }
}

// Zero it before each wait.
typedef struct {
  unsigned spins;
  int64_t start_ns, waited_ns;
} spinner;

// One step of a wait. Returns whether waited_ns was brought up to date.
static bool spin(spinner *wait) {
  irc_spin_hint();
  if (++wait->spins % SPINS_PER_CHECK != 0) {
    return false;
  }
  int64_t now = irc_now_ns();
  if (wait->start_ns == 0) {
    wait->start_ns = now;
  }
  wait->waited_ns = now - wait->start_ns;
  if (wait->waited_ns > YIELD_AFTER_NS) {
    sched_yield();
  }
  return true;
}

static bool is_empty(uint64_t range) {
  return (uint32_t)range == range >> 32;
}

static bool has_work(member *owner) {
  return !is_empty(atomic_load(&owner->range));
}

// Returns the piece, or -1. The owner takes the first, and a thief the last.
static int64_t claim(member *owner, bool first) {
  uint64_t range = atomic_load_explicit(&owner->range, memory_order_relaxed);
  while (!is_empty(range)) {
    uint64_t rest = first ? range + 1 : range - ((uint64_t)1 << 32);
    if (atomic_compare_exchange_weak(&owner->range, &range, rest)) {
      return first ? (int64_t)(uint32_t)range : (int64_t)(rest >> 32);
    }
  }
  return -1;
}

// Runs pieces of the owner's range until it is empty, and reports them.
static void drain(member *self, member *owner) {
  int64_t piece = claim(owner, self == owner);
  if (piece < 0) {
    return;
  }
  assignment work = owner->assignment;
  int64_t start_ns = work.busy_ns ? irc_now_ns() : 0;
  int64_t done = 0;
  for (; piece >= 0; piece = claim(owner, self == owner), done++) {
    int64_t end = irc_min((piece + 1) * work.tasks_per_piece, work.job.tasks);
    for (int64_t task = piece * work.tasks_per_piece; task < end; task++) {
      work.job.kernel(work.job.buffers, task, self->scratch);
    }
  }
  if (work.busy_ns) {
    work.busy_ns[self->index] += (double)(irc_now_ns() - start_ns);
  }
  if (atomic_fetch_sub(&self->pool->unfinished, done) == done) {
    wake(&self->pool->caller_asleep);
  }
}

// It stops early when the job is over, or the next one has given this thread a range of its own.
static void steal(member *self) {
  irc_pool *pool = self->pool;
  for (int i = 1; i < pool->count && atomic_load(&pool->unfinished) != 0 && !has_work(self); i++) {
    drain(self, &pool->members[(self->index + i) % pool->count]);
  }
}

// Returns false when the pool is stopping.
static bool await_work(member *self) {
  spinner wait = {0};
  while (!has_work(self)) {
    if (!spin(&wait)) {
      continue;
    }
    pool_state state = atomic_load(&self->pool->state);
    if (state == POOL_STOPPING) {
      return false;
    }
    if (state == POOL_RESTING ||
        wait.waited_ns > (state == POOL_RUNNING ? SLEEP_IN_RUN_NS : SLEEP_IDLE_NS)) {
      atomic_store(&self->asleep, 1);
      if (!has_work(self) && atomic_load(&self->pool->state) != POOL_STOPPING) {
        sleep_while_set(&self->asleep);
      }
      atomic_store(&self->asleep, 0);
      wait = (spinner){0};
    }
  }
  return true;
}

static void *serve(void *argument) {
  member *self = argument;
  irc_float_mode_set(IRC_KERNEL_FLOAT_MODE);
  while (await_work(self)) {
    drain(self, self);
    steal(self);
  }
  return NULL;
}

static void hand_out(irc_pool *pool, const irc_pool_job *job, double *busy_ns) {
  assignment work = {.job = *job, .tasks_per_piece = irc_ceil_div(job->tasks, MOST_PIECES)};
  work.busy_ns = busy_ns;
  int64_t pieces = irc_ceil_div(job->tasks, work.tasks_per_piece);
  int64_t owners = irc_min(pieces, pool->count);
  atomic_store_explicit(&pool->unfinished, pieces, memory_order_relaxed);
  // Release stores let the transfers to all the workers overlap. The exchange orders them before
  // the looks at who sleeps.
  for (int64_t i = owners - 1; i >= 0; i--) {
    uint64_t range = (uint64_t)(pieces * i / owners) | (uint64_t)(pieces * (i + 1) / owners) << 32;
    pool->members[i].assignment = work;
    atomic_store_explicit(&pool->members[i].range, range, memory_order_release);
  }
  atomic_fetch_add(&pool->members[0].asleep, 0);
  for (int64_t i = 1; i < owners; i++) {
    wake(&pool->members[i].asleep);
  }
}

static void await_finish(irc_pool *pool) {
  spinner wait = {0};
  while (atomic_load(&pool->unfinished) != 0) {
    if (spin(&wait) && wait.waited_ns > SLEEP_IN_RUN_NS) {
      atomic_store(&pool->caller_asleep, 1);
      if (atomic_load(&pool->unfinished) != 0) {
        sleep_while_set(&pool->caller_asleep);
      }
      atomic_store(&pool->caller_asleep, 0);
    }
  }
}

void irc_pool_run(irc_pool *pool, const irc_pool_job *job, double *busy_ns) {
  hand_out(pool, job, busy_ns);
  drain(pool->members, pool->members);
  steal(pool->members);
  await_finish(pool);
}

void irc_empty_kernel(void *const *buffers, int64_t task, void *scratch) {
  // The compiler may not drop the calls, whose cost is what an empty run measures.
  __asm__ volatile("" : : "r"(buffers), "r"(task), "r"(scratch));
}

void irc_pool_rehearse(irc_pool *pool, const irc_pool_job *job, double *busy_ns) {
  hand_out(pool, &(irc_pool_job){irc_empty_kernel, job->buffers, irc_min(job->tasks, pool->count)},
           busy_ns);
  drain(pool->members, pool->members);
  spinner wait = {0};
  while (atomic_load(&pool->unfinished) != 0 && wait.waited_ns < PATIENCE_NS) {
    spin(&wait);
  }
  steal(pool->members);
  await_finish(pool);
}

// Linux often wakes a thread on its waker's CPU, above all in a virtual machine, and can leave the
// two sharing it for many runs. So the workers may use every CPU that the caller may, but the one
// that it is on.
static void keep_workers_apart(irc_pool *pool) {
  int cpu = sched_getcpu();
  cpu_set_t allowed;
  if (cpu == pool->callers_cpu || cpu < 0) {
    return;
  }
  pool->callers_cpu = cpu;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < pool->count) {
    return;
  }
  CPU_CLR(cpu, &allowed);
  for (int i = 1; i < pool->started; i++) {
    pthread_setaffinity_np(pool->members[i].thread, sizeof allowed, &allowed);
  }
}

// A store takes the line from its worker, so only a change is stored.
void irc_pool_set_scratch(irc_pool *pool, char *scratch, size_t scratch_stride) {
  for (int i = 0; i < pool->count; i++) {
    char *own = scratch + ((size_t)i * scratch_stride);
    if (pool->members[i].scratch != own) {
      pool->members[i].scratch = own;
    }
  }
}

// Returns an errno value. Workers block signals, which stay the program's own business, but for
// those that their own faults raise.
static int start_workers(irc_pool *pool) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_SIZE);
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  sigdelset(&all, SIGBUS);
  sigdelset(&all, SIGSEGV);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  int error = 0;
  while (pool->started < pool->count && error == 0) {
    member *worker = &pool->members[pool->started];
    error = pthread_create(&worker->thread, &attributes, serve, worker);
    pool->started += error == 0;
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  pthread_attr_destroy(&attributes);
  return error;
}

// A child of fork has none of the workers. If it cannot start them all, the rest take their tasks.
static void restart_after_fork(irc_pool *pool) {
  if (pool->generation == irc_fork_generation()) {
    return;
  }
  pool->generation = irc_fork_generation();
  pool->started = 1;
  pool->callers_cpu = -1;
  for (int i = 1; i < pool->count; i++) {
    atomic_store(&pool->members[i].asleep, 0);
  }
  start_workers(pool);
}

void irc_pool_expect_work(irc_pool *pool, bool expected) {
  if (expected) {
    restart_after_fork(pool);
    keep_workers_apart(pool);
  }
  atomic_store_explicit(&pool->state, expected ? POOL_RUNNING : POOL_IDLE, memory_order_relaxed);
}

void irc_pool_rest(irc_pool *pool) {
  restart_after_fork(pool);
  atomic_store(&pool->state, POOL_RESTING);
  for (int i = 1; i < pool->started; i++) {
    while (!atomic_load(&pool->members[i].asleep)) {
      sched_yield();
    }
  }
}

irc_pool *irc_pool_new(int threads, char *scratch, size_t scratch_stride, irc_diag *diag) {
  size_t size = sizeof(irc_pool) + (size_t)threads * sizeof(member);
  irc_pool *pool = aligned_alloc(APART, size);
  if (pool == NULL) {
    irc_fail(diag, IRC_UNAVAILABLE, "not enough memory for %d threads", threads);
    return NULL;
  }
  *pool = (irc_pool){.members = (member *)(pool + 1),
                     .count = threads,
                     .started = 1,
                     .generation = irc_fork_generation(),
                     .callers_cpu = -1};
  for (int i = 0; i < threads; i++) {
    pool->members[i] = (member){.pool = pool, .index = i};
  }
  if (scratch != NULL) {
    irc_pool_set_scratch(pool, scratch, scratch_stride);
  }
  int error = start_workers(pool);
  if (error != 0) {
    irc_fail(diag, IRC_UNAVAILABLE, "cannot start %d threads: %s", threads, strerror(error));
    irc_pool_free(pool);
    return NULL;
  }
  return pool;
}

void irc_pool_free(irc_pool *pool) {
  if (pool == NULL) {
    return;
  }
  atomic_store(&pool->state, POOL_STOPPING);
  for (int i = 1; i < pool->started && pool->generation == irc_fork_generation(); i++) {
    wake(&pool->members[i].asleep);
    pthread_join(pool->members[i].thread, NULL);
  }
  free(pool);
}
