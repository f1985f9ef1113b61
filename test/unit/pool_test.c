// The thread pool. CI also runs this under ThreadSanitizer.
#include "runtime/base/clock.h"
#include "runtime/cpu/pool.h"
#include "test/unit/check_main.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { MOST_THREADS = 9, MOST_TASKS = 797, STRIDE = 64 };

static irc_pool *new_pool(int threads, char *scratch) {
  irc_diag diag = {0};
  irc_pool *pool = irc_pool_new(threads, scratch, STRIDE, &diag);
  ck_assert_ptr_nonnull(pool);
  return pool;
}

// Each task reads what another task wrote in the launch before, with no atomics of its own.
static void rotate_and_count(void *const *buffers, int64_t task, void *scratch) {
  const int64_t *from = buffers[0];
  int64_t *to = buffers[1];
  int64_t tasks = *(int64_t *)buffers[2];
  to[task] = from[(task + (tasks / 2)) % tasks] + 1;
  ++*(int64_t *)scratch;
}

static void run_one(irc_pool *pool, irc_pool_job job, double *busy_ns) {
  double ns = 0;
  irc_probes probes = {(const int[]){1}, 1, &ns};
  probes.busy_ns = busy_ns;
  probes.busy_stride = 1;
  irc_pool_run(pool, &(irc_pool_walk){&job, 0, 1, false, &probes});
}

static void rotate_all(void *const *buffers, int64_t task, void *scratch) {
  for (; task < *(int64_t *)buffers[2]; task++) {
    rotate_and_count(buffers, task, scratch);
  }
}

// Walks of several lengths, in which some launches have one task.
static bool chain_is_right(int threads, int64_t tasks, int launches) {
  int64_t scratch[MOST_THREADS][STRIDE / sizeof(int64_t)] = {0};
  int64_t values[2][MOST_TASKS] = {0};
  void *buffers[2][3] = {{values[0], values[1], &tasks}, {values[1], values[0], &tasks}};
  irc_pool_job *jobs = IRC_NEW(irc_pool_job, launches);
  for (int i = 0; i < launches; i++) {
    jobs[i] = i % 7 < 5 ? (irc_pool_job){rotate_and_count, buffers[i % 2], tasks}
                        : (irc_pool_job){rotate_all, buffers[i % 2], 1};
  }
  irc_pool *pool = new_pool(threads, (char *)scratch);
  for (int first = 0, length = 1; first < launches; first += length++) {
    irc_pool_walk walk = {jobs, first, (int)irc_min(first + length, launches)};
    irc_pool_run(pool, &walk);
    walk.empty = true;
    if (length % 4 == 0) {
      irc_pool_run(pool, &walk);
    }
    if (length % 8 == 0) {
      irc_pool_rest(pool);
    }
  }
  free(jobs);
  irc_pool_free(pool);
  int64_t calls = 0;
  for (int i = 0; i < threads; i++) {
    calls += scratch[i][0];
  }
  bool right = calls == tasks * launches;
  for (int i = 0; i < tasks; i++) {
    right = right && values[launches % 2][i] == launches;
  }
  return right;
}

START_TEST(each_task_runs_once_and_launches_are_ordered) {
  const int threads[] = {1, 2, 3, MOST_THREADS};
  const int tasks[] = {1, 2, 7, 197, MOST_TASKS};
  for (int i = 0; i < IRC_COUNT(threads); i++) {
    for (int j = 0; j < IRC_COUNT(tasks); j++) {
      ck_assert(chain_is_right(threads[i], tasks[j], 300));
    }
  }
}
END_TEST

static void *run_chain(void *right) {
  *(bool *)right = chain_is_right(3, MOST_TASKS, 500);
  return NULL;
}

START_TEST(two_pools_run_at_once) {
  bool right[2] = {false, false};
  pthread_t other;
  ck_assert_int_eq(pthread_create(&other, NULL, run_chain, &right[0]), 0);
  run_chain(&right[1]);
  pthread_join(other, NULL);
  ck_assert(right[0] && right[1]);
}
END_TEST

typedef struct {
  atomic_int count;
  atomic_bool first_has_begun;
  int64_t order[8];
} task_log;

// Task 0 holds its thread until all the others are done.
static void hold_first(void *const *buffers, int64_t task, void *scratch) {
  (void)scratch;
  task_log *log = buffers[0];
  if (task == 0) {
    atomic_store(&log->first_has_begun, true);
  }
  while (task == 0 ? atomic_load(&log->count) < 7 : !atomic_load(&log->first_has_begun)) {
    sched_yield();
  }
  log->order[atomic_fetch_add(&log->count, 1)] = task;
}

START_TEST(own_tasks_rise_and_stolen_ones_fall) {
  char scratch[2 * STRIDE];
  irc_pool *pool = new_pool(2, scratch);
  irc_pool_rest(pool);
  task_log log = {0};
  void *buffers[] = {&log};
  run_one(pool, (irc_pool_job){hold_first, buffers, 8}, NULL);
  irc_pool_free(pool);
  const int64_t expected[] = {4, 5, 6, 7, 3, 2, 1, 0};
  ck_assert_mem_eq(log.order, expected, sizeof expected);
}
END_TEST

// The caller's task ends as soon as a worker's has begun, and that one takes 10 ms. Either worker
// may be the first to reach it, so each task marks its thread's scratch memory.
static void lopsided(void *const *buffers, int64_t task, void *scratch) {
  ((char *)scratch)[task] = 1;
  atomic_bool *begun = buffers[0];
  if (task == 1) {
    atomic_store(begun, true);
    usleep(10000);
  }
  while (!atomic_load(begun)) {
    sched_yield();
  }
}

START_TEST(a_sleeping_caller_is_woken_and_busy_time_goes_to_its_thread) {
  char scratch[3][STRIDE] = {0};
  irc_pool *pool = new_pool(3, (char *)scratch);
  atomic_bool begun = false;
  void *buffers[] = {&begun};
  double busy_ns[3] = {0};
  run_one(pool, (irc_pool_job){lopsided, buffers, 2}, busy_ns);
  irc_pool_free(pool);
  ck_assert_int_eq(scratch[0][1] + scratch[1][1] + scratch[2][1], 1);
  for (int i = 0; i < 3; i++) {
    ck_assert(scratch[i][1] ? busy_ns[i] >= 1e7 : scratch[i][0] || busy_ns[i] == 0);
  }
}
END_TEST

static void nap(void *const *buffers, int64_t task, void *scratch) {
  (void)buffers;
  (void)scratch;
  usleep(task == 0 ? 2000 : 4000);
}

START_TEST(each_group_is_timed_by_whoever_ends_it) {
  char scratch[2 * STRIDE];
  irc_pool *pool = new_pool(2, scratch);
  const irc_pool_job jobs[] = {{nap, NULL, 2}, {nap, NULL, 2}, {nap, NULL, 1}, {nap, NULL, 2}};
  double ns[3] = {0};
  double busy_ns[2][3] = {0};
  irc_probes probes = {(const int[]){2, 3, 4}, 3, ns, busy_ns[0], 3};
  int64_t start = irc_now_ns();
  irc_pool_run(pool, &(irc_pool_walk){jobs, 0, 4, false, &probes});
  ck_assert_double_le(ns[0] + ns[1] + ns[2], (double)(irc_now_ns() - start));
  irc_pool_free(pool);
  ck_assert(ns[0] >= 8e6 && ns[1] >= 2e6 && ns[2] >= 4e6);
  ck_assert_double_ge(busy_ns[0][0] + busy_ns[1][0], 12e6);
  ck_assert_double_eq(busy_ns[0][1] + busy_ns[1][1], 0);
  ck_assert_double_ge(busy_ns[0][2] + busy_ns[1][2], 6e6);
}
END_TEST

IRC_TEST_MAIN(each_group_is_timed_by_whoever_ends_it, each_task_runs_once_and_launches_are_ordered,
              two_pools_run_at_once, own_tasks_rise_and_stolen_ones_fall,
              a_sleeping_caller_is_woken_and_busy_time_goes_to_its_thread)
