// What Linux says of this machine's processors and memory.
#include "runtime/base/host.h"

#include "runtime/base/memory.h"

#include <dirent.h>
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

typedef struct {
  char text[512];
} first_line;

// It is empty when the file cannot be read.
static first_line read_line(const char *folder, const char *name) {
  char path[PATH_MAX + 32];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  first_line line = {""};
  FILE *file = fopen(path, "re");
  if (file != NULL) {
    if (fgets(line.text, sizeof line.text, file) == NULL) {
      line.text[0] = '\0';
    }
    fclose(file);
  }
  return line;
}

static int64_t read_number(const char *folder, const char *name) {
  return strtoll(read_line(folder, name).text, NULL, 10);
}

// The bits set in a mask such as "00ff,0000000f".
static int count_bits(const char *mask) {
  int count = 0;
  for (; *mask != '\0'; mask++) {
    count += __builtin_popcountl(strtoul((const char[]){*mask, '\0'}, NULL, 16));
  }
  return count;
}

irc_host_caches irc_host_caches_read(void) {
  irc_host_caches caches = {0};
  int cpu = (int)irc_max(sched_getcpu(), 0);
  for (int index = 0; index < 8; index++) {
    char folder[96];
    snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%d/cache/index%d", cpu, index);
    int64_t level = read_number(folder, "level");
    if (level >= 1 && level <= 3 && read_line(folder, "type").text[0] != 'I') {
      caches.level[level - 1].bytes = read_number(folder, "size") * 1024;
      caches.level[level - 1].sharers =
          (int)irc_max(count_bits(read_line(folder, "shared_cpu_map").text), 1);
    }
  }
  if (caches.level[0].bytes == 0) {
    return (irc_host_caches){{{32 << 10, 1}, {512 << 10, 1}, {8 << 20, INT_MAX}}};
  }
  return caches;
}

int64_t irc_host_starved_ns(void) {
  DIR *threads = opendir("/proc/self/task");
  if (threads == NULL) {
    return 0;
  }
  int64_t ns = 0;
  for (const struct dirent *entry = readdir(threads); entry != NULL; entry = readdir(threads)) {
    char folder[64];
    snprintf(folder, sizeof folder, "/proc/self/task/%.20s", entry->d_name);
    // The time on a CPU, then the time in its queue.
    first_line times = entry->d_name[0] == '.' ? (first_line){""} : read_line(folder, "schedstat");
    ns += strtoll(times.text + strcspn(times.text, " "), NULL, 10);
  }
  closedir(threads);
  return ns;
}

static int64_t quota_of_group(const char *folder) {
  first_line both = read_line(folder, "cpu.max");
  char *rest = NULL;
  int64_t quota = strtoll(both.text, &rest, 10);
  int64_t period = strtoll(rest, NULL, 10);
  if (both.text[0] == '\0') {
    quota = read_number(folder, "cpu.cfs_quota_us");
    period = read_number(folder, "cpu.cfs_period_us");
  }
  if (quota <= 0 || period <= 0) {
    return INT_MAX;
  }
  // Rounding up would have the kernel throttle every thread at once, in the middle of a run.
  return irc_max(quota / period, 1);
}

static int64_t memory_of_group(const char *folder) {
  int64_t bytes = read_number(folder, "memory.max");
  bytes = bytes > 0 ? bytes : read_number(folder, "memory.limit_in_bytes");
  return bytes > 0 ? bytes : INT64_MAX;
}

typedef int64_t limit_reader(const char *folder);

static int64_t limit_of_ancestry(const char *root, const char *controller, const char *group,
                                 limit_reader *read_limit) {
  char folder[PATH_MAX];
  snprintf(folder, sizeof folder, "%s%s%s%s/", root, *controller ? "/" : "", controller, group);
  int64_t limit = INT64_MAX;
  for (char *slash = strrchr(folder, '/'); slash != NULL && slash >= folder + strlen(root);
       slash = strrchr(folder, '/')) {
    *slash = '\0';
    limit = irc_min(limit, read_limit(folder));
  }
  return limit;
}

// Version 1 has a hierarchy for each controller, on a line such as "4:cpu,cpuacct:/group".
static bool names_controller(const char *line, const char *controller) {
  const char *list = line + strcspn(line, ":") + 1;
  return strcspn(list, ",:") == strlen(controller) &&
         strncmp(list, controller, strlen(controller)) == 0;
}

static int64_t tightest_limit(const char *membership, const char *root, const char *controller,
                              limit_reader *read_limit) {
  FILE *file = fopen(membership, "re");
  if (file == NULL) {
    return INT64_MAX;
  }
  int64_t limit = INT64_MAX;
  char line[1024];
  while (fgets(line, sizeof line, file) != NULL) {
    line[strcspn(line, "\n")] = '\0';
    const char *group = strstr(line, ":/");
    bool unified = strncmp(line, "0::", 3) == 0;
    if (group != NULL && (unified || names_controller(line, controller))) {
      limit =
          irc_min(limit, limit_of_ancestry(root, unified ? "" : controller, group + 1, read_limit));
    }
  }
  fclose(file);
  return limit;
}

int irc_host_cpu_quota(const char *membership, const char *root) {
  return (int)irc_min(tightest_limit(membership, root, "cpu", quota_of_group), INT_MAX);
}

int64_t irc_host_memory_limit(const char *membership, const char *root) {
  return tightest_limit(membership, root, "memory", memory_of_group);
}

int irc_default_threads(void) {
  cpu_set_t allowed;
  int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
  return (int)irc_max(irc_min(cpus, irc_host_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup")), 1);
}
