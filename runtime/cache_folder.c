// Finding the user's cache folder, and keeping checksummed entries in it.
#include "runtime/cache_folder.h"

#include "runtime/table.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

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
  irc_diag ignored = {0};
  bool made = irc_folder_make(irc_text_string(path), &ignored);
  irc_text_format(path, "/%s", name);
  return made;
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
    irc_file_write(path.data, (irc_bytes[]){contents, {&checksum, sizeof checksum}}, 2, &ignored);
  }
  irc_text_free(&path);
}
