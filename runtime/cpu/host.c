// What Linux says of this machine's processors.
#include "runtime/cpu/host.h"

#include "runtime/executor.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

void irc_host_cpu_name(char *name, size_t size) {
  struct utsname system;
  snprintf(name, size, "%s", uname(&system) == 0 ? system.machine : "CPU");
  FILE *file = fopen("/proc/cpuinfo", "re");
  if (file == NULL) {
    return;
  }
  char line[256];
  while (fgets(line, sizeof line, file) != NULL) {
    const char *value = strstr(line, ": ");
    if (strncmp(line, "model name", strlen("model name")) == 0 && value != NULL) {
      snprintf(name, size, "%.*s", (int)strcspn(value + 2, "\n"), value + 2);
      break;
    }
  }
  fclose(file);
}

// Reads the numbers that a small file starts with. Those that it lacks are left as they are.
static void read_numbers(const char *folder, const char *name, int64_t *numbers, int count) {
  char path[PATH_MAX + 32];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (file == NULL) {
    return;
  }
  char line[64];
  char *next = fgets(line, sizeof line, file);
  for (int i = 0; i < count && next != NULL; i++) {
    numbers[i] = strtoll(next, &next, 10);
  }
  fclose(file);
}

static int64_t quota_of_group(const char *folder) {
  int64_t quota_and_period[2] = {0};
  read_numbers(folder, "cpu.max", quota_and_period, 2);
  read_numbers(folder, "cpu.cfs_quota_us", &quota_and_period[0], 1);
  read_numbers(folder, "cpu.cfs_period_us", &quota_and_period[1], 1);
  if (quota_and_period[0] <= 0 || quota_and_period[1] <= 0) {
    return INT_MAX;
  }
  // Rounding up would have the kernel throttle every thread at once, in the middle of a run.
  return irc_max(quota_and_period[0] / quota_and_period[1], 1);
}

static int64_t quota_of_ancestry(const char *root, const char *controller, const char *group) {
  char folder[PATH_MAX];
  snprintf(folder, sizeof folder, "%s%s%s/", root, controller, group);
  int64_t quota = INT_MAX;
  for (char *slash = strrchr(folder, '/'); slash != NULL && slash >= folder + strlen(root);
       slash = strrchr(folder, '/')) {
    *slash = '\0';
    quota = irc_min(quota, quota_of_group(folder));
  }
  return quota;
}

int irc_host_cpu_quota(const char *membership, const char *root) {
  FILE *file = fopen(membership, "re");
  if (file == NULL) {
    return INT_MAX;
  }
  int64_t quota = INT_MAX;
  char line[1024];
  while (fgets(line, sizeof line, file) != NULL) {
    line[strcspn(line, "\n")] = '\0';
    const char *group = strstr(line, ":/");
    if (group != NULL && strncmp(line, "0::", 3) == 0) {
      quota = irc_min(quota, quota_of_ancestry(root, "", group + 1));
    } else if (group != NULL && (strstr(line, ":cpu:") || strstr(line, ":cpu,"))) {
      quota = irc_min(quota, quota_of_ancestry(root, "/cpu", group + 1));
    }
  }
  fclose(file);
  return (int)quota;
}

int irc_default_threads(void) {
  cpu_set_t allowed;
  int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
  return (int)irc_max(irc_min(cpus, irc_host_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup")), 1);
}
