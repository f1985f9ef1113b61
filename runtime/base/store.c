// Large memory: tensor data and mapped files.
#include "runtime/base/store.h"

#include "runtime/base/host.h"
#include "runtime/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

struct mapped_file {
  struct stat status; // when it was mapped
  char path[];
};

struct irc_store_region {
  char *start;
  size_t size;
  enum { REGION_HEAP, REGION_ANONYMOUS, REGION_FILE } kind;
  struct mapped_file *file; // for that kind
};

enum {
  HUGE_PAGE = 2 << 20,
  HEAP_LIMIT = 64 << 10, // smaller blocks come from the heap, where sanitizers can watch them
  REGION_SIZE = 32 << 20,
  WORTH_CHECKING = 16 << 20, // asking the system costs as much as touching some dozens of pages
};

// From a file of lines such as "MemAvailable: 123 kB". Returns `otherwise` if it does not say.
static int64_t read_bytes(const char *path, const char *label, int64_t otherwise) {
  char content[4096] = {0};
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    return otherwise;
  }
  ssize_t size = read(descriptor, content, sizeof content - 1);
  close(descriptor);
  const char *found = size > 0 ? strstr(content, label) : NULL;
  return found ? strtoll(found + strlen(label), NULL, 10) * 1024 : otherwise;
}

static int64_t left_under(int resource, const char *label) {
  struct rlimit limit;
  return getrlimit(resource, &limit) != 0 || limit.rlim_cur > INT64_MAX
             ? INT64_MAX
             : irc_max(0, (int64_t)limit.rlim_cur - read_bytes("/proc/self/status", label, 0));
}

int64_t irc_address_space_left(void) {
  return irc_min(left_under(RLIMIT_AS, "VmSize:"), left_under(RLIMIT_DATA, "VmData:"));
}

size_t irc_available_memory(void) {
  int64_t bytes = irc_min(read_bytes("/proc/meminfo", "MemAvailable:", INT64_MAX),
                          irc_host_memory_limit("/proc/self/cgroup", "/sys/fs/cgroup"));
  return (size_t)irc_min(bytes, irc_address_space_left());
}

static bool no_memory(double size, const char *what, irc_diag *diag) {
  int64_t available = (int64_t)irc_available_memory();
  if (size <= (double)available) {
    return irc_fail(diag, IRC_UNAVAILABLE, "not enough memory: the system refused %.0f MB for %s",
                    ceil(size / 1e6), what);
  }
  return irc_fail(diag, IRC_UNAVAILABLE,
                  "not enough memory: %.0f MB are needed for %s, and %.0f MB are available%s",
                  ceil(size / 1e6), what, floor((double)available / 1e6),
                  available >= irc_address_space_left() ? " under this process's ulimit" : "");
}

bool irc_memory_check(double size, const char *what, irc_diag *diag) {
  return size < WORTH_CHECKING || size <= (double)irc_available_memory() ||
         no_memory(size, what, diag);
}

static void *allocate_on_heap(irc_store *store, size_t size, irc_diag *diag) {
  void *block = NULL;
  if (posix_memalign(&block, IRC_ALIGNMENT, size ? size : 1) != 0) {
    no_memory((double)size, "one block", diag);
    return NULL;
  }
  IRC_PUSH(store->regions, (struct irc_store_region){block, size ? size : 1, REGION_HEAP});
  return memset(block, 0, size);
}

void *irc_store_allocate(irc_store *store, size_t size, irc_diag *diag) {
  if (size < HEAP_LIMIT && size >= store->left) {
    return allocate_on_heap(store, size, diag);
  }
  if (size > store->left) {
    if (!irc_memory_check((double)size, "one block", diag)) {
      return NULL;
    }
    // Room for later blocks is not worth taking the last of a limited address space for.
    bool ample = size >= REGION_SIZE || irc_address_space_left() > 8 * (int64_t)REGION_SIZE;
    size_t usable =
        (size_t)irc_round_up(irc_max((int64_t)size, ample ? REGION_SIZE : 0), HUGE_PAGE);
    size_t mapped = usable + HUGE_PAGE;
    char *start = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
      no_memory((double)mapped, "one block", diag);
      return NULL;
    }
    IRC_PUSH(store->regions, (struct irc_store_region){start, mapped, REGION_ANONYMOUS});
    store->next = start + (-(uintptr_t)start & (HUGE_PAGE - 1));
    store->left = usable;
    madvise(store->next, usable, MADV_HUGEPAGE);
  }
  size_t taken = (size_t)irc_round_up((int64_t)size, IRC_ALIGNMENT);
  store->next += taken;
  store->left -= taken;
  return store->next - taken;
}

static const void *read_stream(irc_store *store, int descriptor, size_t *size) {
  irc_text text = {0};
  char block[1 << 16];
  ssize_t got = 0;
  irc_text_add(&text, "");
  size_t limit = irc_available_memory() / 4;
  while ((got = read(descriptor, block, sizeof block)) > 0 && text.size < limit) {
    irc_text_append(&text, block, (size_t)got);
  }
  if (got != 0) {
    int error = got < 0 ? errno : ENOMEM;
    irc_text_free(&text);
    errno = error;
    return NULL;
  }
  IRC_PUSH(store->regions, (struct irc_store_region){text.data, text.size, REGION_HEAP});
  *size = text.size;
  return text.data;
}

static const void *map_descriptor(irc_store *store, const char *path, int descriptor,
                                  size_t *size) {
  struct stat status;
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) {
    return read_stream(store, descriptor, size);
  }
  *size = (size_t)status.st_size;
  char *start = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) {
    return NULL;
  }
  struct mapped_file *file = irc_allocate(1, sizeof *file + strlen(path) + 1);
  file->status = status;
  memcpy(file->path, path, strlen(path) + 1);
  IRC_PUSH(store->regions, (struct irc_store_region){start, *size, REGION_FILE, file});
  return start;
}

const void *irc_store_map(irc_store *store, const char *path, size_t *size, irc_diag *diag) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  const void *data = descriptor < 0 ? NULL : map_descriptor(store, path, descriptor, size);
  if (data == NULL) {
    irc_fail(diag, errno == ENOMEM ? IRC_UNAVAILABLE : IRC_BAD_INPUT, "cannot read '%s': %s", path,
             strerror(errno));
  }
  if (descriptor >= 0) {
    close(descriptor);
  }
  return data;
}

bool irc_store_check_files(const irc_store *store, irc_diag *diag) {
  for (int i = 0; i < store->regions.count; i++) {
    const struct mapped_file *file = store->regions.items[i].file;
    struct stat now;
    // One that was renamed over or deleted is still mapped as it was.
    if (file == NULL || stat(file->path, &now) != 0 || now.st_dev != file->status.st_dev ||
        now.st_ino != file->status.st_ino) {
      continue;
    }
    if (now.st_size != file->status.st_size || now.st_mtim.tv_sec != file->status.st_mtim.tv_sec ||
        now.st_mtim.tv_nsec != file->status.st_mtim.tv_nsec) {
      return irc_fail(diag, IRC_BAD_INPUT, "'%s' was overwritten while it was being read",
                      file->path);
    }
  }
  return true;
}

void irc_store_evict(const irc_store *store, const void *data, size_t size) {
  for (int i = 0; i < store->regions.count && size >= HEAP_LIMIT; i++) {
    const struct irc_store_region *region = &store->regions.items[i];
    size_t offset = (uintptr_t)data - (uintptr_t)region->start;
    if (region->kind == REGION_FILE && offset < region->size) {
      size_t slack = offset % (size_t)sysconf(_SC_PAGESIZE);
      madvise(region->start + offset - slack, size + slack, MADV_DONTNEED);
      return;
    }
  }
}

void irc_store_move(const irc_store *store, void *to, const void *from, size_t size) {
  enum { PIECE = 4 << 20 };
  for (size_t done = 0; done < size; done += PIECE) {
    size_t piece = size - done < PIECE ? size - done : PIECE;
    memcpy((char *)to + done, (const char *)from + done, piece);
    irc_store_evict(store, (const char *)from + done, piece);
  }
}

static void free_region(const struct irc_store_region *region) {
  if (region->kind == REGION_HEAP) {
    free(region->start);
  } else {
    munmap(region->start, region->size);
  }
  free(region->file);
}

// A small gap is not worth breaking up a huge page for.
static void discard(const struct irc_store_region *region, size_t from, size_t to) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  from = (size_t)irc_round_up((int64_t)from, (int64_t)page);
  to -= to % page;
  if (region->kind == REGION_HEAP || to < from + HEAP_LIMIT) {
    return;
  }
  if (region->kind == REGION_ANONYMOUS) {
    madvise(region->start + from, to - from, MADV_NOHUGEPAGE); // or Linux would fill it in again
    // This splits a huge page that is partly kept, whose other part would otherwise stay taken.
    madvise(region->start + from, to - from, MADV_COLD);
  }
  madvise(region->start + from, to - from, MADV_DONTNEED);
}

// Of two things that start with a pointer.
static int by_address(const void *left, const void *right) {
  uintptr_t a = (uintptr_t)*(const void *const *)left;
  uintptr_t b = (uintptr_t)*(const void *const *)right;
  return (a > b) - (a < b);
}

void irc_store_keep_only(irc_store *store, irc_bytes *kept, int count) {
  if (count > 0 && store->regions.count > 0) {
    qsort(kept, (size_t)count, sizeof *kept, by_address);
    qsort(store->regions.items, (size_t)store->regions.count, sizeof *store->regions.items,
          by_address);
  }
  int next = 0;
  int survivors = 0;
  for (int i = 0; i < store->regions.count; i++) {
    struct irc_store_region region = store->regions.items[i];
    uintptr_t start = (uintptr_t)region.start;
    while (next < count && (uintptr_t)kept[next].data < start) {
      next++;
    }
    int first = next;
    size_t done = 0;
    for (; next < count && (uintptr_t)kept[next].data - start < region.size; next++) {
      size_t offset = (uintptr_t)kept[next].data - start;
      discard(&region, done, offset);
      done = (size_t)irc_max((int64_t)done, (int64_t)(offset + kept[next].size));
    }
    if (next == first && region.kind != REGION_FILE) {
      free_region(&region);
    } else {
      discard(&region, done, region.size);
      store->regions.items[survivors++] = region;
    }
  }
  store->regions.count = survivors;
  store->left = 0;
}

void irc_store_free(irc_store *store) {
  for (int i = 0; i < store->regions.count; i++) {
    free_region(&store->regions.items[i]);
  }
  free(store->regions.items);
  *store = (irc_store){0};
}
