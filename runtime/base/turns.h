// A lock that threads get in the order that they asked. With a plain mutex, a thread that runs a
// model in a loop could keep the others out for good.
#ifndef IRC_RUNTIME_BASE_TURNS_H
#define IRC_RUNTIME_BASE_TURNS_H

#include <pthread.h>

typedef struct {
  pthread_mutex_t lock;
  pthread_cond_t advanced;
  unsigned asked, ended;
} irc_turns;

#define IRC_TURNS_INITIALIZER {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER}

static inline void irc_turn_begin(irc_turns *turns) {
  pthread_mutex_lock(&turns->lock);
  for (unsigned ticket = turns->asked++; turns->ended != ticket;) {
    pthread_cond_wait(&turns->advanced, &turns->lock);
  }
  pthread_mutex_unlock(&turns->lock);
}

static inline void irc_turn_end(irc_turns *turns) {
  pthread_mutex_lock(&turns->lock);
  turns->ended++;
  pthread_cond_broadcast(&turns->advanced);
  pthread_mutex_unlock(&turns->lock);
}

#endif
