// NumPy's .npy files: a magic string, a version, a Python dictionary as text, then the elements.
#include "runtime/base/file.h"
#include "runtime/tensor/tensor_file.h"

#include <inttypes.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1 };

// NumPy has no bf16.
static const char *const codes[IRC_DTYPE_COUNT] = {
#define IRC_DTYPE(id, name, size, kind, npy, safetensors) npy,
#include "runtime/tensor/types.def"
};

typedef struct {
  irc_type type;
  bool big_endian, fortran_order;
} header;

// The text after `'key':` in the dictionary, or "".
static const char *find_value(const char *dictionary, const char *key) {
  const char *found = strstr(dictionary, key);
  if (found == NULL) {
    return "";
  }
  found += strlen(key);
  found += strspn(found, "'\" ");
  return *found == ':' ? found + 1 + strspn(found + 1, " ") : "";
}

static bool malformed(const char *what, irc_diag *diag) {
  return irc_fail(diag, IRC_BAD_INPUT, "the .npy header has no valid '%s'", what);
}

static bool read_dtype(const char *text, header *h, irc_diag *diag) {
  if (*text == '[') {
    return irc_fail(diag, IRC_BAD_INPUT, "the .npy file holds records, not numbers");
  }
  if (*text != '\'' && *text != '"') {
    return malformed("descr", diag);
  }
  text++;
  h->big_endian = *text == '>';
  const char *code = text + (*text != '\0' && strchr("<>=|", *text) != NULL);
  for (int dtype = 0; dtype < IRC_DTYPE_COUNT; dtype++) {
    if (codes[dtype] != NULL && strncmp(code, codes[dtype], 2) == 0 && code[2] == text[-1]) {
      h->type.dtype = (irc_dtype)dtype;
      return true;
    }
  }
  return irc_fail(diag, IRC_BAD_INPUT,
                  "the .npy file's elements, of type '%.*s', are not floats, integers or bools",
                  (int)irc_min((int64_t)strcspn(text, "'\""), 16), text);
}

static bool read_shape(const char *text, irc_type *type, irc_diag *diag) {
  if (*text != '(') {
    return malformed("shape", diag);
  }
  for (text += 1 + strspn(text + 1, " "); *text != ')'; text += strspn(text, "L, ")) {
    char *end = NULL;
    int64_t extent = strtoll(text, &end, 10);
    if (end == text) {
      return malformed("shape", diag);
    }
    if (type->rank < IRC_MAX_RANK) {
      type->dims[type->rank] = extent;
    }
    type->rank++;
    text = end;
  }
  return irc_type_check(type, diag);
}

static bool read_header(const char *dictionary, header *h, irc_diag *diag) {
  const char *order = find_value(dictionary, "fortran_order");
  h->fortran_order = strncmp(order, "True", 4) == 0;
  return read_dtype(find_value(dictionary, "descr"), h, diag) &&
         (h->fortran_order || strncmp(order, "False", 5) == 0 ||
          malformed("fortran_order", diag)) &&
         read_shape(find_value(dictionary, "shape"), &h->type, diag);
}

// Rewrites the elements as row-major and little-endian, with bools as 0 or 1.
static void normalise(const header *h, const uint8_t *from, uint8_t *to) {
  const irc_type *type = &h->type;
  int size = irc_dtype_size(type->dtype);
  for (int64_t i = 0, count = irc_type_count(type); i < count; i++) {
    int64_t source = i;
    if (h->fortran_order) {
      source = 0;
      int64_t rest = i;
      for (int d = type->rank - 1; d >= 0; d--) {
        source = source * type->dims[d] + rest % type->dims[d];
        rest /= type->dims[d];
      }
    }
    for (int byte = 0; byte < size; byte++) {
      uint8_t value = from[source * size + (h->big_endian ? size - 1 - byte : byte)];
      to[i * size + byte] = type->dtype == IRC_BOOL ? value != 0 : value;
    }
  }
}

bool irc_npy_recognise(const void *bytes, size_t size) {
  return size >= MAGIC_SIZE && memcmp(bytes, magic, MAGIC_SIZE) == 0;
}

// Returns where the elements start, or 0 after an error.
static size_t read_preamble(const uint8_t *bytes, size_t size, header *h, irc_diag *diag) {
  enum { LONGEST_HEADER = 1 << 20 };
  int version = size > MAGIC_SIZE ? bytes[MAGIC_SIZE] : 1;
  if (version < 1 || version > 3) {
    irc_fail(diag, IRC_BAD_INPUT, "version %d of the .npy format is not supported", version);
    return 0;
  }
  size_t length_size = version == 1 ? 2 : 4;
  size_t start = MAGIC_SIZE + 2 + length_size;
  size_t length = 0;
  if (size >= start) {
    memcpy(&length, bytes + start - length_size, length_size);
  }
  if (size < start + length || length > LONGEST_HEADER) {
    irc_fail(diag, IRC_BAD_INPUT, "the .npy file is truncated or damaged in its header");
    return 0;
  }
  irc_text dictionary = {0};
  irc_text_append(&dictionary, bytes + start, length);
  bool ok = read_header(dictionary.data, h, diag);
  irc_text_free(&dictionary);
  return ok ? start + length : 0;
}

bool irc_npy_read(const void *bytes, size_t size, irc_store *store, irc_tensor *tensor,
                  irc_diag *diag) {
  if (!irc_npy_recognise(bytes, size)) {
    return irc_file_reject_lookalike(bytes, size, diag) &&
           irc_fail(diag, IRC_BAD_INPUT, "this is not a .npy file; write one with numpy.save");
  }
  header h = {0};
  size_t start = read_preamble(bytes, size, &h, diag);
  if (start == 0) {
    return false;
  }
  size_t needed = irc_type_bytes(&h.type);
  if (size - start < needed) {
    return irc_fail(diag, IRC_BAD_INPUT, "the .npy file is truncated: %s needs %zu bytes, not %zu",
                    irc_type_name(&h.type).text, needed, size - start);
  }
  *tensor = (irc_tensor){h.type, (const char *)bytes + start};
  if (h.big_endian || h.fortran_order || h.type.dtype == IRC_BOOL) {
    uint8_t *converted = irc_store_allocate(store, needed, diag);
    if (converted == NULL) {
      return false;
    }
    normalise(&h, tensor->data, converted);
    tensor->data = converted;
  }
  return true;
}

static bool write_elements(const char *path, const irc_tensor *tensor, irc_diag *diag) {
  const irc_type *type = &tensor->type;
  irc_text text = {0};
  irc_text_add(&text, magic);
  irc_text_append(&text, "\1\0\0\0", 4);
  size_t start = text.size;
  irc_text_format(&text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                  irc_dtype_size(type->dtype) == 1 ? '|' : '<', codes[type->dtype]);
  for (int d = 0; d < type->rank; d++) {
    irc_text_format(&text, "%s%" PRId64, d ? ", " : "", type->dims[d]);
  }
  irc_text_add(&text, type->rank == 1 ? ",), }" : "), }");
  irc_text_format(&text, "%*s\n", (int)(IRC_ALIGNMENT - 1 - text.size % IRC_ALIGNMENT), "");
  uint16_t length = (uint16_t)(text.size - start);
  memcpy(text.data + start - sizeof length, &length, sizeof length);
  irc_bytes parts[] = {{text.data, text.size}, {tensor->data, irc_type_bytes(type)}};
  bool ok = irc_file_write(path, parts, IRC_COUNT(parts), diag);
  irc_text_free(&text);
  return ok;
}

bool irc_npy_write(const char *path, const irc_tensor *tensor, irc_diag *diag) {
  irc_store store = {0};
  irc_tensor written = *tensor;
  bool ok =
      (tensor->type.dtype != IRC_BF16 || irc_tensor_convert(&written, IRC_F32, &store, diag)) &&
      write_elements(path, &written, diag);
  irc_store_free(&store);
  return ok;
}
