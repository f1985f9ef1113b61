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

// One level's data caches, over some CPUs. A level that is absent has no bytes.
typedef struct {
  int64_t bytes; // of the smallest, since on a hybrid processor any core may get a task
  int count;
  int64_t total_bytes;
} irc_host_cache;

typedef struct {
  irc_host_cache level[3]; // level[0] is L1
} irc_host_caches;

// `root` is a folder like /sys/devices/system/cpu, and `cpus` a list such as "0-3,8". Where the
// folder does not say, they are the caches of a common processor.
irc_host_caches irc_host_caches_of(const char *root, const char *cpus);
// Of the CPUs that the caller may run on.
irc_host_caches irc_host_caches_read(void);

// The bytes that so many threads have between them. Linux spreads threads over caches and cores
// before it puts two on one.
int64_t irc_host_cache_capacity(const irc_host_cache *cache, int threads);

// The time so far that this process's threads have been ready to run but had no CPU, added up over
// the threads that are alive. It stays 0 where the system does not say.
int64_t irc_host_starved_ns(void);

// The CPUs that share each L3 cache. `count` is 0 where Linux does not say.
typedef struct {
  int count;
  int16_t of_cpu[1024];
} irc_host_groups;

// `root` is /sys/devices/system/cpu, or a folder like it.
void irc_host_groups_read(const char *root, irc_host_groups *groups);

#endif
