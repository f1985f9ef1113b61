// What Linux says of this machine's processors and memory.
#ifndef IRC_RUNTIME_BASE_HOST_H
#define IRC_RUNTIME_BASE_HOST_H

#include <stddef.h>
#include <stdint.h>

enum { IRC_MOST_THREADS = 1024 };

// The CPUs that affinity and the control group allow.
int irc_default_threads(void);

void irc_host_cpu_name(char *name, size_t size);

// The whole CPUs, at least one, that a process's control groups and their ancestors allow it; or
// INT_MAX. `membership` is a file like /proc/self/cgroup, and `root` a folder like /sys/fs/cgroup.
int irc_host_cpu_quota(const char *membership, const char *root);

// The same for bytes of memory; or INT64_MAX.
int64_t irc_host_memory_limit(const char *membership, const char *root);

// The data caches of the CPU that the caller is on: level[0] is L1. A level that is
// absent has no bytes. Where the system does not say, they are those of a common processor.
typedef struct {
  struct {
    int64_t bytes;
    int sharers; // the CPUs that have this cache in common
  } level[3];
} irc_host_caches;

irc_host_caches irc_host_caches_read(void);

// The time so far that this process's threads have been ready to run but had no CPU, added up over
// the threads that are alive. It stays 0 where the system does not say.
int64_t irc_host_starved_ns(void);

#endif
