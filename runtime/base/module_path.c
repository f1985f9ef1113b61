// Modules' paths, from the names that exporters give.
#include "runtime/base/module_path.h"

#include <string.h>

bool irc_is_layer_number(const char *part, size_t size) {
  size_t digits = 0;
  while (digits < size && part[digits] >= '0' && part[digits] <= '9') {
    digits++;
  }
  return size > 0 && digits == size;
}

static size_t length_before(const char *start, const char *end, char separator) {
  const char *found = memchr(start, separator, (size_t)(end - start));
  return (size_t)((found != NULL ? found : end) - start);
}

// TensorFlow numbers its layers after an underscore, where others have "ln_1" and "ln_2".
static void add_part(irc_text *path, const char *part, size_t size) {
  static const char *const stems[] = {"layer_", "layers_", "block_"};
  for (int i = 0; i < IRC_COUNT(stems); i++) {
    size_t stem = strlen(stems[i]);
    if (size > stem && memcmp(part, stems[i], stem) == 0 &&
        irc_is_layer_number(part + stem, size - stem)) {
      add_part(path, part, stem - 1);
      add_part(path, part + stem, size - stem);
      return;
    }
  }
  if (size > 0) {
    irc_text_add(path, path->size > 0 ? "/" : "");
    irc_text_append(path, part, size);
  }
}

void irc_module_path_extend(irc_text *path, const char *name, size_t size) {
  const char *end = name + size;
  const char *parent = name;
  size_t parent_size = 0;
  for (const char *own = name; own < end; own += parent_size + 1) {
    size_t own_size = length_before(own, end, '/');
    bool repeats = parent_size > 0 && own_size > parent_size && own[parent_size] == '.' &&
                   memcmp(own, parent, parent_size) == 0;
    for (size_t at = repeats ? parent_size + 1 : 0, length = 0; at < own_size; at += length + 1) {
      length = length_before(own + at, own + own_size, '.');
      add_part(path, own + at, length);
    }
    parent = own;
    parent_size = own_size;
  }
}

void irc_module_path_of_node(irc_text *path, const char *name) {
  name += name[0] == '%';
  const char *slash = strrchr(name, '/');
  irc_module_path_extend(path, name, slash != NULL ? (size_t)(slash - name) : 0);
}

void irc_module_path_keep_shared(irc_text *path, const char *other) {
  const char *own = irc_text_string(path);
  size_t shared = 0;
  for (size_t at = 0;; at++) {
    if ((own[at] == '/' || own[at] == '\0') && (other[at] == '/' || other[at] == '\0')) {
      shared = at;
    }
    if (own[at] != other[at] || own[at] == '\0') {
      break;
    }
  }
  path->size = shared;
  irc_text_add(path, "");
}
