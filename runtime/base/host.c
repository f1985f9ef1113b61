// What Linux says of this machine's processors and memory.
#include "runtime/base/host.h"

#include "runtime/base/memory.h"

#include <ctype.h>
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

// Adds the CPUs of a list such as "0-3,8" to a set.
static void add_cpus(const char *list, cpu_set_t *cpus) {
  for (char *end = NULL; isdigit((unsigned char)*list); list = end + (*end == ',')) {
    long first = strtol(list, &end, 10);
    long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
    for (long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++) {
      CPU_SET(cpu, cpus);
    }
  }
}

// Counts one cache, and adds the CPUs that share it to `seen`. False if there is no such folder.
static bool add_cache(const char *folder, irc_host_caches *caches, cpu_set_t *seen) {
  int64_t level = read_number(folder, "level");
  if (level == 0) {
    return false;
  }
  add_cpus(read_line(folder, "shared_cpu_list").text, seen);
  int64_t bytes = read_line(folder, "type").text[0] == 'I' ? 0 : read_number(folder, "size") * 1024;
  if (level >= 1 && level <= IRC_COUNT(caches->level) && bytes > 0) {
    irc_host_cache *cache = &caches->level[level - 1];
    cache->bytes = cache->count++ == 0 ? bytes : irc_min(cache->bytes, bytes);
    cache->total_bytes += bytes;
  }
  return true;
}

static irc_host_caches read_caches(const char *root, const cpu_set_t *cpus) {
  enum { MOST_INDICES = 8 };
  irc_host_caches caches = {0};
  cpu_set_t seen[MOST_INDICES] = {0};
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    for (int index = 0; index < MOST_INDICES && CPU_ISSET(cpu, cpus); index++) {
      char folder[PATH_MAX];
      snprintf(folder, sizeof folder, "%s/cpu%d/cache/index%d", root, cpu, index);
      if (!CPU_ISSET(cpu, &seen[index]) && !add_cache(folder, &caches, &seen[index])) {
        break;
      }
    }
  }
  if (caches.level[0].bytes > 0) {
    return caches;
  }
  int count = (int)irc_max(CPU_COUNT(cpus), 1);
  return (irc_host_caches){{{32 << 10, count, count * (INT64_C(32) << 10)},
                            {512 << 10, count, count * (INT64_C(512) << 10)},
                            {8 << 20, 1, 8 << 20}}};
}

irc_host_caches irc_host_caches_of(const char *root, const char *cpus) {
  cpu_set_t set = {0};
  add_cpus(cpus, &set);
  return read_caches(root, &set);
}

irc_host_caches irc_host_caches_read(void) {
  cpu_set_t allowed = {0};
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    CPU_SET(0, &allowed);
  }
  return read_caches("/sys/devices/system/cpu", &allowed);
}

void irc_host_groups_read(const char *root, irc_host_groups *groups) {
  *groups = (irc_host_groups){0};
  cpu_set_t online = {0};
  cpu_set_t seen = {0};
  add_cpus(read_line(root, "online").text, &online);
  for (int cpu = 0; cpu < IRC_COUNT(groups->of_cpu); cpu++) {
    if (!CPU_ISSET(cpu, &online) || CPU_ISSET(cpu, &seen)) {
      continue;
    }
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/cpu%d/cache/index3", root, cpu);
    cpu_set_t sharers = {0};
    add_cpus(read_line(folder, "shared_cpu_list").text, &sharers);
    if (CPU_COUNT(&sharers) == 0) {
      return;
    }
    for (int other = cpu; other < IRC_COUNT(groups->of_cpu); other++) {
      groups->of_cpu[other] =
          CPU_ISSET(other, &sharers) ? (int16_t)groups->count : groups->of_cpu[other];
    }
    CPU_OR(&seen, &seen, &sharers);
    groups->count++;
  }
}

int64_t irc_host_cache_capacity(const irc_host_cache *cache, int threads) {
  return threads >= cache->count ? cache->total_bytes : cache->bytes * threads;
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

// Version 1 has a line such as "4:cpuacct,cpu:/group" for each hierarchy, in any order of names.
static bool names_controller(const char *line, const char *controller) {
  for (const char *name = line + strcspn(line, ":"); *name != '\0';) {
    size_t length = strcspn(++name, ",:");
    if (length == strlen(controller) && strncmp(name, controller, length) == 0) {
      return true;
    }
    name += length;
    if (*name != ',') {
      break;
    }
  }
  return false;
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
