// Spreading long, independent jobs over short-lived threads.
#include "runtime/base/parallel.h"

#include "runtime/base/store.h"

#include <pthread.h>
#include <stdatomic.h>

// A compiler's libraries recurse over long chains of instructions.
enum { STACK_BYTES = 64 << 20 };

typedef struct {
  irc_job *job;
  void *context;
  int count;
  atomic_int next;
} job_queue;

typedef struct {
  job_queue *queue;
  pthread_t thread;
  int index; // of the last job taken
  irc_diag diag;
} worker;

static void *work(void *argument) {
  worker *self = argument;
  job_queue *queue = self->queue;
  while ((self->index = atomic_fetch_add(&queue->next, 1)) < queue->count) {
    if (!queue->job(queue->context, self->index, &self->diag)) {
      atomic_store(&queue->next, queue->count);
      break;
    }
  }
  return NULL;
}

bool irc_parallel_for(int count, int threads, irc_job *job, void *context, irc_diag *diag) {
  job_queue queue = {.job = job, .context = context, .count = count};
  // Under a ulimit, the threads' stacks and heaps must leave room for their work.
  int64_t affordable = 1 + (irc_address_space_left() / 4 / STACK_BYTES);
  int wanted = irc_max(1, irc_min(irc_min(count, threads), affordable));
  worker *workers = IRC_NEW(worker, wanted);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  int started = 1;
  for (; started < wanted; started++) {
    workers[started].queue = &queue;
    if (pthread_create(&workers[started].thread, &attributes, work, &workers[started]) != 0) {
      break;
    }
  }
  pthread_attr_destroy(&attributes);
  workers[0].queue = &queue;
  work(&workers[0]);

  const worker *first = &workers[0];
  for (int i = 1; i < started; i++) {
    pthread_join(workers[i].thread, NULL);
    first = workers[i].index < first->index ? &workers[i] : first;
  }
  bool done = first->index >= count;
  if (!done && !irc_failed(diag)) {
    *diag = first->diag;
  }
  free(workers);
  return done;
}
