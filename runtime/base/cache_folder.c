// Finding the user's cache folder, and keeping checksummed entries in it.
#include "runtime/base/cache_folder.h"

#include "runtime/base/table.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
  DEFAULT_LIMIT_MB = 4096,
  MOST_ENTRIES = 2000,     // each is looked at whenever one is added
  ABANDONED_SECONDS = 600, // a temporary file this old was left by a process that was killed
};

// Entries are run as code, so a folder that another user can write to is not used.
static bool make_private_folder(const char *path) {
  struct stat status;
  if (stat(path, &status) != 0) {
    irc_diag ignored = {0};
    if (!irc_folder_make(path, &ignored) || chmod(path, S_IRWXU) != 0 || stat(path, &status) != 0) {
      return false;
    }
  }
  return status.st_uid == geteuid() && !(status.st_mode & S_IWOTH);
}

bool irc_cache_path(const char *name, irc_text *path) {
  const char *off = getenv("IRC_NO_CACHE"), *base = getenv("XDG_CACHE_HOME"),
             *home = getenv("HOME");
  if (off != NULL && off[0] != '\0') {
    return false;
  }
  // The XDG specification has a relative path ignored.
  if (base != NULL && base[0] == '/') {
    irc_text_format(path, "%s/irc", base);
  } else if (home != NULL && home[0] == '/') {
    irc_text_format(path, "%s/.cache/irc", home);
  } else {
    return false;
  }
  bool usable = make_private_folder(irc_text_string(path));
  irc_text_format(path, "/%s", name);
  return usable;
}

irc_bytes irc_cache_load(const char *name, irc_store *store) {
  irc_text path = {0};
  irc_diag ignored = {0};
  irc_bytes contents = {0};
  size_t size = 0;
  const char *file =
      irc_cache_path(name, &path) ? irc_store_map(store, path.data, &size, &ignored) : NULL;
  uint64_t checksum;
  if (file != NULL && size >= sizeof checksum) {
    size -= sizeof checksum;
    memcpy(&checksum, file + size, sizeof checksum);
    if (checksum == irc_hash(file, size)) {
      contents = (irc_bytes){file, size};
      utimensat(AT_FDCWD, path.data, NULL, 0); // marks it as recently used
    }
  }
  irc_text_free(&path);
  return contents;
}

void irc_cache_save(const char *name, irc_bytes contents) {
  irc_text path = {0};
  if (irc_cache_path(name, &path)) {
    uint64_t checksum = irc_hash(contents.data, contents.size);
    irc_diag ignored = {0};
    irc_cache_trim(contents.size + sizeof checksum);
    irc_file_write(path.data, (irc_bytes[]){contents, {&checksum, sizeof checksum}}, 2, &ignored);
  }
  irc_text_free(&path);
}

size_t irc_cache_limit(void) {
  const char *given = getenv("IRC_CACHE_MB");
  char *end = NULL;
  double megabytes = given != NULL ? (double)strtoll(given, &end, 10) : 0;
  bool valid = given != NULL && end != given && *end == '\0' && megabytes >= 0 && megabytes < 1e12;
  return (size_t)(valid ? megabytes : DEFAULT_LIMIT_MB) * 1000000;
}

typedef struct {
  const char *name;
  size_t size;
  int64_t used_ns;
} entry;

static int most_recent_first(const void *a, const void *b) {
  int64_t left = ((const entry *)a)->used_ns, right = ((const entry *)b)->used_ns;
  return (left < right) - (left > right);
}

static bool has_suffix(const char *name, const char *suffix) {
  size_t length = strlen(name);
  return length >= strlen(suffix) && strcmp(name + length - strlen(suffix), suffix) == 0;
}

static void trim(DIR *folder, size_t room) {
  IRC_VECTOR(entry) entries = {0};
  irc_arena names = {0};
  for (const struct dirent *file = readdir(folder); file != NULL; file = readdir(folder)) {
    struct stat status;
    if (fstatat(dirfd(folder), file->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode) || has_suffix(file->d_name, ".tuned")) {
      continue;
    }
    if (has_suffix(file->d_name, ".tmp") && time(NULL) - status.st_mtime > ABANDONED_SECONDS) {
      unlinkat(dirfd(folder), file->d_name, 0);
      continue;
    }
    int64_t used_ns = status.st_mtim.tv_sec * INT64_C(1000000000) + status.st_mtim.tv_nsec;
    IRC_PUSH(entries,
             (entry){irc_arena_string(&names, file->d_name), (size_t)status.st_size, used_ns});
  }
  if (entries.count > 0) {
    qsort(entries.items, (size_t)entries.count, sizeof *entries.items, most_recent_first);
  }
  size_t limit = irc_cache_limit();
  for (int i = 0; i < entries.count; i++) {
    room += entries.items[i].size;
    if (room > limit || i >= MOST_ENTRIES) {
      unlinkat(dirfd(folder), entries.items[i].name, 0);
    }
  }
  free(entries.items);
  irc_arena_free(&names);
}

void irc_cache_trim(size_t room) {
  irc_text path = {0};
  DIR *folder = irc_cache_path("", &path) ? opendir(path.data) : NULL;
  if (folder != NULL) {
    trim(folder, room);
    closedir(folder);
  }
  irc_text_free(&path);
}
