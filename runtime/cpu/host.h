// What Linux says of this machine's processors.
#ifndef IRC_RUNTIME_CPU_HOST_H
#define IRC_RUNTIME_CPU_HOST_H

#include <stddef.h>

void irc_host_cpu_name(char *name, size_t size);

// The whole CPUs, at least one, that a process's control groups and their ancestors allow it; or
// INT_MAX. `membership` is a file like /proc/self/cgroup, and `root` a folder like /sys/fs/cgroup.
int irc_host_cpu_quota(const char *membership, const char *root);

#endif
