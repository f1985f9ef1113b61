// The threads that walk a list of launches together.
#include "runtime/cpu/pool.h"

#include "runtime/base/clock.h"
#include "runtime/base/fork.h"
#include "runtime/cpu/processor.h"

#include <limits.h>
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
  // A task's owner has this long to come for it. Lower: tasks move away from their data, and the
  // looking slows their owners. Higher: each launch waits for a thread that has no CPU.
  ABSENT_AFTER_NS = 1000,
  // A thread steals from beyond its own L3 cache after this. Lower: short tasks cross between
  // caches, which takes longer than waiting. Higher: a slow group holds the rest up.
  STEAL_AFAR_AFTER_NS = 10000,
  // Neighbouring owners that count their finished pieces together, before one of them tells the
  // rest. Higher: they queue for the counter's cache line. Lower: the teams do.
  TEAM = 4,
  STACK_SIZE = 8 << 20,
};

// Tasks are claimed in pieces, which are single tasks unless a range could not count them.
//
// The gate is the open launch's serial number, and in its low bits the number of pieces: 0 when it
// is the caller's turn alone. A thread's claims are a serial number too, and below it the pieces
// that have been taken from the back of its range and from the front. Claims with an earlier number
// mean that none has, so opening a launch touches no thread's own memory.
enum { COUNT_BITS = 8, MOST_IN_RANGE = (1 << COUNT_BITS) - 1, MOST_PIECES = UINT16_MAX };

static uint64_t serial_of(uint64_t word) {
  return word & ~(uint64_t)MOST_PIECES;
}

static int pieces_of(uint64_t gate) {
  return (int)(gate & MOST_PIECES);
}

// What a thread needs of the open launch. Whoever holds an unreported piece may read it.
typedef struct {
  irc_pool_job job;
  int64_t tasks_per_piece;
  double *busy_ns; // the first thread's, for this group; or NULL
  int busy_stride;
  bool backwards;
} assignment;

// Where the walk has come to. It belongs to whoever finished the last launch.
typedef struct {
  const irc_pool_job *next, *stop; // `stop` ends the group, or the walk
  int group;
  int64_t group_start_ns;
} cursor;

typedef struct {
  alignas(APART) _Atomic uint64_t claims;
  alignas(APART) atomic_int team_done; // pieces; in a team's first member

  alignas(APART) irc_pool *pool;
  char *scratch;
  pthread_t thread;
  int index;
  atomic_int cache_group; // of the CPU that it was last seen on
  atomic_bool asleep;
} member;

typedef enum { POOL_IDLE, POOL_RUNNING, POOL_RESTING, POOL_STOPPING } pool_state;

// A futex: the times that it has rung, above a bit that says whether anyone waits.
typedef atomic_uint bell;

struct irc_pool {
  // One cache line, so that a thread learns all about a launch in one transfer.
  alignas(APART) _Atomic uint64_t gate;
  assignment assignment;

  alignas(APART) atomic_int unfinished; // pieces
  cursor cursor;
  uint64_t serial;

  alignas(APART) _Atomic pool_state state;
  alignas(APART) irc_pool_walk walk;
  alignas(APART) bell workers_bell;
  bell callers_bell;
  member *members; // the caller is the first
  int count, started;
  unsigned generation; // of the process that the workers are in
  int callers_cpu;     // when the workers were last placed
  irc_host_groups cache_groups;
};

// A sleeper listens, checks its condition and then sleeps; a waker makes it true and then rings.
static unsigned listen_for(bell *b) {
  return atomic_fetch_or(b, 1) | 1;
}

static void sleep_until_rung(bell *b, unsigned heard) {
  syscall(SYS_futex, b, FUTEX_WAIT_PRIVATE, heard, NULL, NULL, 0);
}

static void ring(bell *b) {
  unsigned word = atomic_load(b);
  if ((word & 1) && atomic_compare_exchange_strong(b, &word, word + 1)) {
    syscall(SYS_futex, b, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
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

void irc_empty_kernel(void *const *buffers, int64_t task, void *scratch) {
  // The compiler may not drop the calls, whose cost is what an empty run measures.
  __asm__ volatile("" : : "r"(buffers), "r"(task), "r"(scratch));
}

static void open_gate(irc_pool *pool, int pieces) {
  pool->serial += (uint64_t)MOST_PIECES + 1;
  atomic_store(&pool->gate, pool->serial | (uint64_t)pieces);
  ring(&pool->callers_bell);
  if (pieces > 0) {
    ring(&pool->workers_bell);
  }
}

static void open_next(irc_pool *pool) {
  const irc_pool_walk *walk = &pool->walk;
  assignment work = {*pool->cursor.next++, 1, .backwards = walk->backwards};
  if (walk->empty) {
    work.job.kernel = irc_empty_kernel;
    work.job.tasks = irc_min(work.job.tasks, pool->count);
  }
  if (walk->probes != NULL && walk->probes->busy_ns != NULL) {
    work.busy_ns = walk->probes->busy_ns + pool->cursor.group;
    work.busy_stride = walk->probes->busy_stride;
  }
  int64_t pieces = work.job.tasks;
  int64_t most = irc_min((int64_t)pool->count * MOST_IN_RANGE, MOST_PIECES);
  if (pieces > most) {
    work.tasks_per_piece = irc_ceil_div(pieces, most);
    pieces = irc_ceil_div(pieces, work.tasks_per_piece);
  }
  atomic_store_explicit(&pool->unfinished, (int)pieces, memory_order_relaxed);
  pool->assignment = work;
  open_gate(pool, (int)pieces);
}

// Times the groups that have ended. Returns whether the walk has another launch.
static bool has_next(irc_pool *pool) {
  cursor *at = &pool->cursor;
  const irc_probes *probes = pool->walk.probes;
  while (at->next == at->stop && probes != NULL && at->group < probes->group_count) {
    int64_t now = irc_now_ns();
    probes->group_ns[at->group++] = (double)(now - at->group_start_ns);
    at->group_start_ns = now;
    if (at->group < probes->group_count) {
      at->stop = pool->walk.jobs + probes->group_ends[at->group];
    }
  }
  return at->next != at->stop;
}

// Runs the caller's own launches, and opens the next that is shared. False at the end of the walk.
static bool walk_alone(irc_pool *pool) {
  char *scratch = pool->members[0].scratch;
  bool empty = pool->walk.empty;
  while (has_next(pool)) {
    const irc_pool_job *job = pool->cursor.next;
    for (const irc_pool_job *stop = pool->cursor.stop; job < stop && job->tasks <= 1; job++) {
      if (job->tasks == 1) {
        (empty ? irc_empty_kernel : job->kernel)(job->buffers, 0, scratch);
      }
    }
    pool->cursor.next = job;
    if (job < pool->cursor.stop) {
      open_next(pool);
      return true;
    }
  }
  return false;
}

// A thread's part in one launch.
typedef struct {
  member *self;
  uint64_t gate;
  int owners;
  bool has_the_walk; // the caller has finished the launch, and left the gate as it was
} visit;

static void finish_launch(visit *v) {
  irc_pool *pool = v->self->pool;
  if (has_next(pool) && pool->cursor.next->tasks > 1) {
    open_next(pool);
  } else if (v->self->index == 0) {
    v->has_the_walk = true;
  } else {
    open_gate(pool, 0);
  }
}

// Returns the place in a range of `size` pieces, or -1. The owner takes the first, and a thief the
// last.
static int claim(const visit *v, member *owner, int size) {
  bool is_own = owner == v->self;
  uint64_t seen = atomic_load_explicit(&owner->claims, memory_order_relaxed);
  for (;;) {
    int64_t age = (int64_t)(serial_of(v->gate) - serial_of(seen));
    uint64_t claims = age > 0 ? serial_of(v->gate) : seen;
    int front = (int)(claims & MOST_IN_RANGE);
    int back = (int)(claims >> COUNT_BITS & MOST_IN_RANGE);
    if (age < 0 || front + back >= size) {
      return -1;
    }
    if (atomic_compare_exchange_weak(&owner->claims, &seen,
                                     claims + (is_own ? 1 : 1 << COUNT_BITS))) {
      return is_own ? front : size - 1 - back;
    }
  }
}

static int first_piece(const visit *v, int owner) {
  return pieces_of(v->gate) * (int)irc_min(owner, v->owners) / v->owners;
}

static void report(visit *v, const member *owner, int done) {
  irc_pool *pool = v->self->pool;
  if (v->owners >= 2 * TEAM) {
    int first = owner->index / TEAM * TEAM;
    int all = first_piece(v, first + TEAM) - first_piece(v, first);
    if (atomic_fetch_add(&pool->members[first].team_done, done) + done < all) {
      return;
    }
    atomic_store_explicit(&pool->members[first].team_done, 0, memory_order_relaxed);
    done = all;
  }
  if (atomic_fetch_sub(&pool->unfinished, done) == done) {
    finish_launch(v);
  }
}

// Runs pieces of the owner's range until it is empty, and reports them.
static void drain(visit *v, member *owner) {
  member *self = v->self;
  irc_pool *pool = self->pool;
  int first = first_piece(v, owner->index);
  int size = first_piece(v, owner->index + 1) - first;
  int place = claim(v, owner, size);
  if (place < 0) {
    return;
  }
  assignment work = pool->assignment;
  int64_t start_ns = work.busy_ns ? irc_now_ns() : 0;
  int done = 0;
  for (; place >= 0; place = claim(v, owner, size), done++) {
    int64_t task = (first + (work.backwards ? size - 1 - place : place)) * work.tasks_per_piece;
    for (int64_t end = irc_min(task + work.tasks_per_piece, work.job.tasks); task < end; task++) {
      work.job.kernel(work.job.buffers, task, self->scratch);
    }
  }
  if (work.busy_ns) {
    work.busy_ns[(int64_t)self->index * work.busy_stride] += (double)(irc_now_ns() - start_ns);
  }
  report(v, owner, done);
}

static bool is_over(const visit *v) {
  return v->has_the_walk || atomic_load(&v->self->pool->gate) != v->gate;
}

// Whom a thread steals from. It widens as the thread waits, and each includes those before it.
typedef enum { SLEEPERS, NEIGHBOURS, ABSENTEES, ANYONE } victims;

static bool is_victim(const visit *v, member *owner, victims kind) {
  return kind == ANYONE || atomic_load_explicit(&owner->asleep, memory_order_relaxed) ||
         (kind >= NEIGHBOURS && owner->cache_group == v->self->cache_group) ||
         (kind >= ABSENTEES && serial_of(owner->claims) != serial_of(v->gate));
}

static void steal(visit *v, victims kind) {
  irc_pool *pool = v->self->pool;
  int index = v->self->index < v->owners ? v->self->index : -1;
  for (int left = v->owners - (index >= 0); left > 0 && !is_over(v); left--) {
    index = index + 1 < v->owners ? index + 1 : 0;
    if (is_victim(v, &pool->members[index], kind)) {
      drain(v, &pool->members[index]);
    }
  }
}

static void note_cache_group(member *self) {
  const irc_host_groups *groups = &self->pool->cache_groups;
  int cpu = groups->count > 1 ? sched_getcpu() : -1;
  if (cpu >= 0 && cpu < IRC_COUNT(groups->of_cpu) && self->cache_group != groups->of_cpu[cpu]) {
    self->cache_group = groups->of_cpu[cpu];
  }
}

static void sleep_through(const visit *v) {
  irc_pool *pool = v->self->pool;
  bell *own = v->self->index == 0 ? &pool->callers_bell : &pool->workers_bell;
  unsigned heard = listen_for(own);
  if (!is_over(v) && atomic_load(&pool->state) != POOL_STOPPING) {
    atomic_store(&v->self->asleep, true);
    sleep_until_rung(own, heard);
    atomic_store(&v->self->asleep, false);
  }
}

// Takes part in the launch at the gate, and waits for its end, or for the pool to stop.
static visit take_part(member *self) {
  irc_pool *pool = self->pool;
  visit v = {self, atomic_load(&pool->gate)};
  v.owners = (int)irc_min(pieces_of(v.gate), pool->count);
  if (v.owners == 0 && self->index == 0) {
    v.has_the_walk = true;
    return v;
  }
  victims tried = pieces_of(v.gate) > v.owners ? NEIGHBOURS : SLEEPERS;
  note_cache_group(self);
  if (self->index < v.owners) {
    drain(&v, self);
  }
  steal(&v, tried);
  for (spinner wait = {0}; !is_over(&v);) {
    if (!spin(&wait)) {
      continue;
    }
    victims due = wait.waited_ns > STEAL_AFAR_AFTER_NS ? ANYONE
                  : wait.waited_ns > ABSENT_AFTER_NS   ? ABSENTEES
                                                       : SLEEPERS;
    bool all_are_tried = tried >= NEIGHBOURS && pool->cache_groups.count <= 1;
    if (due > tried && !all_are_tried && atomic_load(&pool->unfinished) != 0) {
      steal(&v, tried = due);
    }
    pool_state state = atomic_load(&pool->state);
    if (state == POOL_STOPPING) {
      break;
    }
    if (state == POOL_RESTING ||
        wait.waited_ns > (state == POOL_RUNNING ? SLEEP_IN_RUN_NS : SLEEP_IDLE_NS)) {
      sleep_through(&v);
      wait = (spinner){0};
    }
  }
  return v;
}

static void *serve(void *argument) {
  member *self = argument;
  irc_float_mode_set(IRC_KERNEL_FLOAT_MODE);
  while (atomic_load_explicit(&self->pool->state, memory_order_relaxed) != POOL_STOPPING) {
    take_part(self);
  }
  return NULL;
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
    atomic_store(&pool->members[i].asleep, false);
  }
  start_workers(pool);
}

void irc_pool_run(irc_pool *pool, const irc_pool_walk *walk) {
  restart_after_fork(pool);
  keep_workers_apart(pool);
  atomic_store_explicit(&pool->state, POOL_RUNNING, memory_order_relaxed);
  pool->walk = *walk;
  pool->cursor = (cursor){walk->jobs + walk->first, walk->jobs + walk->end};
  if (walk->probes != NULL) {
    pool->cursor.stop =
        walk->jobs + (walk->probes->group_count ? walk->probes->group_ends[0] : walk->first);
    pool->cursor.group_start_ns = irc_now_ns();
  }
  while (walk_alone(pool)) {
    while (!take_part(pool->members).has_the_walk) {
    }
  }
  atomic_store_explicit(&pool->state, POOL_IDLE, memory_order_relaxed);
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
  irc_host_groups_read("/sys/devices/system/cpu", &pool->cache_groups);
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
  ring(&pool->workers_bell);
  for (int i = 1; i < pool->started && pool->generation == irc_fork_generation(); i++) {
    pthread_join(pool->members[i].thread, NULL);
  }
  free(pool);
}
