// Telling Linux perf the names of the kernels.
#ifndef IRC_RUNTIME_CPU_PERF_MAP_H
#define IRC_RUNTIME_CPU_PERF_MAP_H

#include "runtime/program/executor.h"

// Adds the executor's kernels to /tmp/perf-PID.map, where perf looks for them. The file stays,
// since perf reads it after the process has ended.
bool irc_perf_map_add(const irc_executor *executor, irc_diag *diag);

#endif
