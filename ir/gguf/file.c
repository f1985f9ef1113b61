// Reading GGUF versions 2 and 3. Every count is checked against the bytes that are left, so time
// and memory follow the file's size.
#include "ir/gguf/file.h"

#include "ir/gguf/formats.h"
#include "runtime/base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
  DEFAULT_ALIGNMENT = 32,
  MOST_AXES = 4,
  MOST_ENTRIES = 1 << 20, // of metadata, and of tensors
  LONGEST_NAME = 65535,
  MOST_PARTS = 99999,
  KIND_STRING = 8,
  KIND_ARRAY = 9,
};

// By the file's number for a kind of value. Strings and arrays leave a gap.
static const irc_dtype number_types[] = {
    IRC_U8,  IRC_I8,   IRC_U16,        IRC_I16, IRC_U32, IRC_I32,
    IRC_F32, IRC_BOOL, [10] = IRC_U64, IRC_I64, IRC_F64};

typedef struct {
  irc_gguf *gguf;
  const char *start;
  size_t size, at;
  irc_diag *diag;
} reader;

// NULL after any error.
static const char *take(reader *r, uint64_t count, size_t size) {
  if (count > (r->size - r->at) / size) {
    irc_fail(r->diag, IRC_BAD_INPUT,
             "the file is cut short or damaged: its header runs past its %zu bytes", r->size);
  }
  if (irc_failed(r->diag)) {
    return NULL;
  }
  r->at += count * size;
  return r->start + r->at - (count * size);
}

static uint64_t take_integer(reader *r, size_t size) {
  uint64_t value = 0;
  const char *bytes = take(r, 1, size);
  if (bytes != NULL) {
    memcpy(&value, bytes, size);
  }
  return value;
}

static char *terminated(irc_arena *arena, irc_bytes string) {
  return memcpy(irc_arena_allocate(arena, string.size + 1), string.data, string.size);
}

static const char *take_name(reader *r) {
  uint64_t size = take_integer(r, 8);
  const char *bytes = take(r, size, 1);
  if (bytes != NULL && size > LONGEST_NAME) {
    irc_fail(r->diag, IRC_BAD_INPUT, "the file is damaged: a name has %" PRIu64 " bytes", size);
  }
  return irc_failed(r->diag) ? "" : terminated(&r->gguf->arena, (irc_bytes){bytes, size});
}

static void read_value(reader *r) {
  irc_gguf_value value = {take_name(r)};
  uint64_t kind = take_integer(r, 4);
  uint64_t count = 1;
  value.is_array = kind == KIND_ARRAY;
  if (value.is_array) {
    kind = take_integer(r, 4);
    count = take_integer(r, 8);
  }
  value.count = (int64_t)count;
  value.data = r->start + r->at;
  value.is_string = kind == KIND_STRING;
  if (value.is_string) {
    for (uint64_t i = 0; i < count && !irc_failed(r->diag); i++) {
      take(r, take_integer(r, 8), 1);
    }
  } else if (kind != KIND_ARRAY && kind < IRC_COUNT(number_types)) {
    value.dtype = number_types[kind];
    take(r, count, (size_t)irc_dtype_size(value.dtype));
  } else {
    irc_fail(r->diag, IRC_BAD_INPUT,
             "the file is damaged: '%.200s' holds values of the unknown kind %" PRIu64, value.key,
             kind);
  }
  irc_gguf *gguf = r->gguf;
  if (irc_table_intern(&gguf->value_positions, value.key, strlen(value.key), gguf->values.count) !=
      gguf->values.count) {
    irc_fail(r->diag, IRC_BAD_INPUT, "the file is damaged: it gives '%.200s' twice", value.key);
  }
  IRC_PUSH(gguf->values, value);
}

static void add_tensor(irc_gguf *gguf, irc_gguf_tensor tensor, irc_diag *diag) {
  if (irc_table_intern(&gguf->tensor_positions, tensor.name, strlen(tensor.name),
                       gguf->tensors.count) != gguf->tensors.count) {
    irc_fail(diag, IRC_BAD_INPUT, "the file is damaged: it has two tensors named '%.200s'",
             tensor.name);
  }
  IRC_PUSH(gguf->tensors, tensor);
}

// Returns its offset from the start of the data.
static uint64_t read_tensor(reader *r, const char *file) {
  irc_gguf_tensor tensor = {take_name(r), file};
  uint64_t rank = take_integer(r, 4);
  if (rank > MOST_AXES) {
    irc_fail(r->diag, IRC_BAD_INPUT, "the file is damaged: tensor '%.200s' has %" PRIu64 " axes",
             tensor.name, rank);
    return 0;
  }
  tensor.shape = (irc_type){IRC_F32, rank > 0 ? (int)rank : 1, {1}};
  for (int axis = (int)rank - 1; axis >= 0; axis--) {
    tensor.shape.dims[axis] = (int64_t)take_integer(r, 8);
  }
  if (!irc_failed(r->diag) && !irc_type_check(&tensor.shape, r->diag)) {
    irc_diag_prefix(r->diag, "the file is damaged: tensor '%.200s': ", tensor.name);
  }
  tensor.format = (uint32_t)take_integer(r, 4);
  add_tensor(r->gguf, tensor, r->diag);
  return take_integer(r, 8);
}

static bool place_tensor(reader *r, irc_gguf_tensor *tensor, size_t start, uint64_t offset) {
  const irc_gguf_format *format = irc_gguf_format_of(tensor->format);
  if (format == NULL) {
    return true;
  }
  int64_t row = tensor->shape.dims[tensor->shape.rank - 1];
  if (row % format->elements != 0) {
    return irc_fail(r->diag, IRC_BAD_INPUT,
                    "the file is damaged: tensor '%.200s' has rows of %" PRId64
                    ", which are no whole number of %s blocks",
                    tensor->name, row, format->name);
  }
  size_t size = (size_t)(irc_type_count(&tensor->shape) / format->elements * format->bytes);
  if (offset > r->size || start + offset + size > r->size) {
    return irc_fail(r->diag, IRC_BAD_INPUT,
                    "the file is cut short: it has %zu bytes, and tensor '%.200s' ends at %.0f",
                    r->size, tensor->name, (double)(start + size) + (double)offset);
  }
  tensor->data = r->start + start + offset;
  return true;
}

static void place_tensors(reader *r, const uint64_t *offsets) {
  double given = irc_gguf_number(r->gguf, "general.alignment", DEFAULT_ALIGNMENT, r->diag);
  int64_t alignment = given >= 1 && given <= INT32_MAX ? (int64_t)given : 0;
  if (alignment == 0 || (alignment & (alignment - 1)) != 0) {
    irc_fail(r->diag, IRC_BAD_INPUT, "the file is damaged: its alignment, %g, is no power of 2",
             given);
    return;
  }
  size_t start = (size_t)irc_round_up((int64_t)r->at, alignment);
  for (int i = 0; i < r->gguf->tensors.count && !irc_failed(r->diag); i++) {
    irc_gguf_tensor *tensor = &r->gguf->tensors.items[i];
    if (offsets[i] % (uint64_t)alignment != 0) {
      irc_fail(r->diag, IRC_BAD_INPUT, "the file is damaged: tensor '%.200s' is not aligned",
               tensor->name);
    }
    place_tensor(r, tensor, start, offsets[i]);
  }
}

bool irc_gguf_recognise(const void *bytes, size_t size) {
  return size >= 4 && memcmp(bytes, "GGUF", 4) == 0;
}

static bool read_version(reader *r) {
  if (r->size == 0) {
    return irc_fail(r->diag, IRC_BAD_INPUT, "the file is empty");
  }
  if (!irc_gguf_recognise(r->start, r->size)) {
    return irc_file_reject_lookalike(r->start, r->size, r->diag) &&
           irc_fail(r->diag, IRC_BAD_INPUT, "this is no GGUF file: it does not start with 'GGUF'");
  }
  r->at = 4;
  uint32_t version = (uint32_t)take_integer(r, 4);
  if (__builtin_bswap32(version) == 2 || __builtin_bswap32(version) == 3) {
    return irc_fail(r->diag, IRC_BAD_INPUT, "this GGUF file is big-endian, which is not supported");
  }
  return version == 2 || version == 3 ||
         irc_fail(r->diag, IRC_BAD_INPUT, "this is GGUF version %u; irc reads versions 2 and 3",
                  version);
}

static const char *base_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash != NULL ? slash + 1 : path;
}

bool irc_gguf_read(irc_gguf *gguf, const char *path, irc_bytes bytes, irc_diag *diag) {
  reader r = {gguf, bytes.data, bytes.size, 0, diag};
  if (!read_version(&r)) {
    return false;
  }
  uint64_t tensors = take_integer(&r, 8);
  uint64_t values = take_integer(&r, 8);
  if (tensors > MOST_ENTRIES || values > MOST_ENTRIES) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "the file is damaged: it claims %" PRIu64 " tensors and %" PRIu64 " keys",
                    tensors, values);
  }
  for (uint64_t i = 0; i < values && !irc_failed(diag); i++) {
    read_value(&r);
  }
  const char *file = irc_arena_string(&gguf->arena, base_name(path));
  uint64_t *offsets = IRC_NEW(uint64_t, tensors);
  for (uint64_t i = 0; i < tensors && !irc_failed(diag); i++) {
    offsets[i] = read_tensor(&r, file);
  }
  if (!irc_failed(diag)) {
    place_tensors(&r, offsets);
  }
  free(offsets);
  return !irc_failed(diag);
}

static void read_part(irc_gguf *gguf, const char *path, const char *name, int number,
                      irc_store *store, irc_diag *diag) {
  irc_bytes bytes = {0};
  bytes.data = irc_file_map_beside(store, path, name, &bytes.size, diag);
  if (bytes.data == NULL) {
    return;
  }
  irc_gguf part = {0};
  if (irc_gguf_read(&part, name, bytes, diag) &&
      irc_gguf_number(&part, "split.no", -1, diag) != number) {
    irc_fail(diag, IRC_BAD_INPUT, "this is not part %d of the model", number + 1);
  }
  for (int i = 0; i < part.tensors.count && !irc_failed(diag); i++) {
    irc_gguf_tensor tensor = part.tensors.items[i];
    tensor.name = irc_arena_string(&gguf->arena, tensor.name);
    tensor.file = name;
    add_tensor(gguf, tensor, diag);
  }
  if (irc_failed(diag)) {
    irc_diag_prefix(diag, "'%s': ", name);
  }
  irc_gguf_free(&part);
}

bool irc_gguf_read_other_parts(irc_gguf *gguf, const char *path, irc_store *store, irc_diag *diag) {
  double count = irc_gguf_number(gguf, "split.count", 1, diag);
  double number = irc_gguf_number(gguf, "split.no", 0, diag);
  if (!(count > 1) || irc_failed(diag)) {
    return !irc_failed(diag);
  }
  int parts = (int)fmin(count, MOST_PARTS);
  const char *ending = irc_arena_format(&gguf->arena, "-00001-of-%05d.gguf", parts);
  const char *name = base_name(path);
  int stem = (int)strlen(name) - (int)strlen(ending);
  if (number != 0) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "this is part %g of a split model; give the first, whose name ends in '%s'",
                    number + 1, ending);
  }
  if (stem < 0 || strcmp(name + stem, ending) != 0) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "this is the first of %d parts, and its name must end in '%s' for the others "
                    "to be found",
                    parts, ending);
  }
  for (int i = 1; i < parts && !irc_failed(diag); i++) {
    read_part(gguf, path,
              irc_arena_format(&gguf->arena, "%.*s-%05d-of-%05d.gguf", stem, name, i + 1, parts), i,
              store, diag);
  }
  return !irc_failed(diag);
}

void irc_gguf_free(irc_gguf *gguf) {
  free(gguf->values.items);
  free(gguf->tensors.items);
  irc_table_free(&gguf->value_positions);
  irc_table_free(&gguf->tensor_positions);
  irc_arena_free(&gguf->arena);
}

const irc_gguf_value *irc_gguf_find(const irc_gguf *gguf, const char *key) {
  int position = irc_table_find(&gguf->value_positions, key, strlen(key));
  return position < 0 ? NULL : &gguf->values.items[position];
}

const irc_gguf_tensor *irc_gguf_find_tensor(const irc_gguf *gguf, const char *name) {
  int position = irc_table_find(&gguf->tensor_positions, name, strlen(name));
  return position < 0 ? NULL : &gguf->tensors.items[position];
}

static const irc_gguf_value *find_single(const irc_gguf *gguf, const char *key, bool is_string,
                                         irc_diag *diag) {
  const irc_gguf_value *value = irc_gguf_find(gguf, key);
  if (value != NULL && (value->is_array || value->is_string != is_string)) {
    irc_fail(diag, IRC_BAD_INPUT, "'%s' must be one %s, but is %s", key,
             is_string ? "string" : "number",
             value->is_array ? "an array"
             : is_string     ? "a number"
                             : "a string");
    return NULL;
  }
  return value;
}

double irc_gguf_number(const irc_gguf *gguf, const char *key, double otherwise, irc_diag *diag) {
  const irc_gguf_value *value = find_single(gguf, key, false, diag);
  return value != NULL ? irc_gguf_element(value, 0) : otherwise;
}

const char *irc_gguf_string(irc_gguf *gguf, const char *key, const char *otherwise,
                            irc_diag *diag) {
  const irc_gguf_value *value = find_single(gguf, key, true, diag);
  if (value == NULL) {
    return otherwise;
  }
  const char *cursor = value->data;
  return terminated(&gguf->arena, irc_gguf_next_string(&cursor));
}

double irc_gguf_element(const irc_gguf_value *numbers, int64_t index) {
  return irc_scalar_to_double(numbers->dtype,
                              irc_scalar_load(numbers->dtype, numbers->data, index));
}

irc_bytes irc_gguf_next_string(const char **cursor) {
  uint64_t size = 0;
  memcpy(&size, *cursor, sizeof size);
  irc_bytes string = {*cursor + sizeof size, size};
  *cursor += sizeof size + size;
  return string;
}
