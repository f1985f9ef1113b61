// Counting the forks that led to this process.
#include "runtime/base/fork.h"

#include <pthread.h>

// It changes only in a new child, which has one thread.
static unsigned generation;

static void count_fork(void) {
  generation++;
}

static void watch_forks(void) {
  pthread_atfork(NULL, NULL, count_fork);
}

unsigned irc_fork_generation(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  return generation;
}
