// Spreading long, independent jobs, such as compiling kernels, over short-lived threads.
#ifndef IRC_RUNTIME_BASE_PARALLEL_H
#define IRC_RUNTIME_BASE_PARALLEL_H

#include "runtime/base/diag.h"

typedef bool irc_job(void *context, int index, irc_diag *diag);

// Calls `job` for each index below `count`, on up to `threads` threads, the caller's among them.
// After a failure no new job starts, and the error of the lowest failed index is the one returned.
bool irc_parallel_for(int count, int threads, irc_job *job, void *context, irc_diag *diag);

#endif
