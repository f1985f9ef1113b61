// Replays files through a fuzz target, with no fuzzer. A file whose name starts with "bad_" must be
// refused, and any other accepted. Copies that are cut short or damaged must not crash the reader.
#include "test/fuzz/fuzz.h"

#include <stdio.h>
#include <string.h>

enum { PLACES_PER_FILE = 128 };

// The copy has no spare bytes, so a sanitizer sees a read past its end.
static bool read_copy(const void *bytes, size_t size, size_t damaged, irc_diag *diag) {
  uint8_t *copy = memcpy(IRC_NEW(uint8_t, size), bytes, size);
  if (damaged < size) {
    copy[damaged] ^= 1U << damaged % 8;
  }
  bool accepted = irc_fuzz_once(copy, size, diag);
  free(copy);
  return accepted;
}

static bool replay(const char *path, irc_store *store) {
  irc_diag diag = {0};
  size_t size = 0;
  const void *bytes = irc_store_map(store, path, &size, &diag);
  bool is_bad = strncmp(basename(path), "bad_", strlen("bad_")) == 0;
  if (bytes == NULL || read_copy(bytes, size, SIZE_MAX, &diag) == is_bad) {
    fprintf(stderr, "%s: %s\n", path, irc_failed(&diag) ? diag.message : "wrongly accepted");
    return false;
  }
  for (size_t place = 0; place < size; place += size / PLACES_PER_FILE + 1) {
    read_copy(bytes, place, SIZE_MAX, &(irc_diag){0});
    read_copy(bytes, size, place, &(irc_diag){0});
  }
  return true;
}

int main(int argc, char **argv) {
  irc_store store = {0};
  int passed = 0;
  for (int i = 1; i < argc; i++) {
    passed += replay(argv[i], &store);
  }
  irc_store_free(&store);
  printf("%d of %d files passed\n", passed, argc - 1);
  return passed > 0 && passed == argc - 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
