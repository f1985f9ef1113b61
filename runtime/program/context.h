// What executables and their executors share: weights, and each target's threads or device.
#ifndef IRC_RUNTIME_PROGRAM_CONTEXT_H
#define IRC_RUNTIME_PROGRAM_CONTEXT_H

#include "runtime/program/executor.h"

#include <pthread.h>
#include <stdatomic.h>

// How a target makes and frees its part of a context. `first` is the executable that needs it.
typedef struct {
  void *(*make)(const irc_context *context, const irc_executable *first, irc_diag *diag);
  void (*free)(void *part);
} irc_context_part_kind;

struct irc_context {
  atomic_int references; // the caller's, and one for each compiler, executable and executor
  int threads, device;
  bool is_private; // it serves one executor, which need not take turns or leave room for others

  pthread_mutex_t lock; // for the rest
  struct {
    void *data;
    const irc_context_part_kind *kind;
  } parts[IRC_TARGET_REF];
  void *weights; // weights.c's tree
  size_t weight_bytes;
};

// `threads` and `device` are as in irc_executor_options. irc_context_free drops a reference.
irc_context *irc_context_make(int threads, int device);
irc_context *irc_context_retain(irc_context *context);

// A reference to the executable's context, unless it has none or the options ask for other threads
// or another device. Then it is a private one.
irc_context *irc_context_for(const irc_executable *executable, const irc_executor_options *options);

// The part for the executable's target, which is made when it is first needed.
void *irc_context_part(irc_context *context, const irc_context_part_kind *kind,
                       const irc_executable *executable, irc_diag *diag);

#endif
