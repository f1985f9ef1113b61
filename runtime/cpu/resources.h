// The CPU's part of a context: one pool of threads, and working memory that runs borrow.
#ifndef IRC_RUNTIME_CPU_RESOURCES_H
#define IRC_RUNTIME_CPU_RESOURCES_H

#include "runtime/base/turns.h"
#include "runtime/cpu/pool.h"
#include "runtime/program/context.h"

// Nothing in it lasts from one run to the next.
typedef struct {
  char *arena, *scratch;
  size_t arena_size, scratch_size;
  irc_store store;
} irc_workspace;

typedef struct {
  irc_turns turns;                // for using the pool
  pthread_mutex_t lock;           // for the rest
  irc_pool *pool;                 // NULL until an executor needs it
  IRC_VECTOR(irc_workspace) idle; // there are as many as there have been runs at once
} irc_cpu_resources;

// They last as long as the context.
irc_cpu_resources *irc_cpu_resources_of(irc_context *context, const irc_executable *executable);

// The pool, which the first call starts with this many threads.
irc_pool *irc_cpu_resources_pool(irc_cpu_resources *resources, int threads, irc_diag *diag);

// Lends a workspace of at least these sizes. It allocates only if no idle one is large enough.
bool irc_workspace_borrow(irc_cpu_resources *resources, size_t arena_size, size_t scratch_size,
                          irc_workspace *workspace, irc_diag *diag);
void irc_workspace_return(irc_cpu_resources *resources, const irc_workspace *workspace);

#endif
