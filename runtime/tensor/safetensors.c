// Safetensors files: the length of a JSON header, the header, then the tensors' elements.
#include "runtime/base/file.h"
#include "runtime/tensor/tensor_file.h"

#include <jansson.h>
#include <string.h>

static const char *const codes[IRC_DTYPE_COUNT] = {
#define IRC_DTYPE(id, name, size, kind, npy, safetensors) safetensors,
#include "runtime/tensor/types.def"
};

enum { LENGTH_SIZE = 8, LONGEST_HEADER = 100000000 };

// Returns IRC_DTYPE_COUNT for a code that irc has no type for.
static int find_dtype(const char *code) {
  int dtype = 0;
  while (dtype < IRC_DTYPE_COUNT && strcmp(codes[dtype], code) != 0) {
    dtype++;
  }
  return dtype;
}

static bool read_type(const json_t *entry, irc_type *type, irc_diag *diag) {
  const char *code = json_string_value(json_object_get(entry, "dtype"));
  const json_t *shape = json_object_get(entry, "shape");
  if (code == NULL || !json_is_array(shape)) {
    return irc_fail(diag, IRC_BAD_INPUT, "its 'dtype' or 'shape' is missing");
  }
  *type = (irc_type){(irc_dtype)find_dtype(code), (int)json_array_size(shape)};
  for (int d = 0; d < type->rank && d < IRC_MAX_RANK; d++) {
    const json_t *extent = json_array_get(shape, (size_t)d);
    if (!json_is_integer(extent)) {
      return irc_fail(diag, IRC_BAD_INPUT, "its shape is not a list of integers");
    }
    type->dims[d] = json_integer_value(extent);
  }
  return irc_type_check(type, diag);
}

static bool read_tensor(const json_t *entry, irc_bytes data, irc_tensor *tensor, irc_diag *diag) {
  if (!read_type(entry, &tensor->type, diag)) {
    return false;
  }
  json_int_t begin = -1;
  json_int_t end = -1;
  json_unpack(json_object_get(entry, "data_offsets"), "[II!]", &begin, &end);
  size_t size = irc_type_bytes(&tensor->type);
  if (begin < 0 || end < begin || (size_t)(end - begin) != size) {
    return irc_fail(diag, IRC_BAD_INPUT, "its 'data_offsets' do not fit %s",
                    irc_type_name(&tensor->type).text);
  }
  if ((size_t)end > data.size) {
    return irc_fail(diag, IRC_BAD_INPUT, "the file is truncated, and ends before this tensor does");
  }
  const uint8_t *elements = (const uint8_t *)data.data + begin;
  for (size_t i = 0; i < size && tensor->type.dtype == IRC_BOOL; i++) {
    if (elements[i] > 1) {
      return irc_fail(diag, IRC_BAD_INPUT, "it has a bool that is neither 0 nor 1");
    }
  }
  tensor->data = elements;
  return true;
}

bool irc_safetensors_recognise(const void *bytes, size_t size) {
  return size > LENGTH_SIZE && memcmp((const char *)bytes + 4, "\0\0\0\0{", 5) == 0;
}

bool irc_safetensors_read(const void *bytes, size_t size, irc_arena *arena,
                          irc_named_tensor **tensors, int *count, irc_diag *diag) {
  if (!irc_safetensors_recognise(bytes, size)) {
    return irc_file_reject_lookalike(bytes, size, diag) &&
           irc_fail(diag, IRC_BAD_INPUT, "this is not a safetensors file");
  }
  uint64_t length = 0;
  memcpy(&length, bytes, LENGTH_SIZE);
  if (length > size - LENGTH_SIZE || length > LONGEST_HEADER) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "the safetensors file is truncated or damaged in its header");
  }
  const char *text = (const char *)bytes + LENGTH_SIZE;
  json_error_t error;
  json_t *header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);
  if (header == NULL) {
    return irc_fail(diag, IRC_BAD_INPUT, "the safetensors header is damaged: %s", error.text);
  }
  json_object_del(header, "__metadata__");
  irc_bytes data = {text + length, size - LENGTH_SIZE - length};
  *tensors = IRC_ARENA_NEW(arena, irc_named_tensor, json_object_size(header));
  *count = 0;
  const char *name = NULL;
  const json_t *entry = NULL;
  json_object_foreach(header, name, entry) {
    irc_named_tensor *named = &(*tensors)[(*count)++];
    named->name = irc_arena_string(arena, name);
    const char *code = json_string_value(json_object_get(entry, "dtype"));
    if (code != NULL && find_dtype(code) == IRC_DTYPE_COUNT) {
      named->unknown_type = irc_arena_string(arena, code);
    } else if (!read_tensor(entry, data, &named->tensor, diag)) {
      irc_diag_prefix(diag, "tensor '%s': ", name);
      break;
    }
  }
  json_decref(header);
  return !irc_failed(diag);
}

static json_t *describe(const irc_type *type, size_t offset) {
  json_t *shape = json_array();
  for (int d = 0; d < type->rank; d++) {
    json_array_append_new(shape, json_integer(type->dims[d]));
  }
  return json_pack("{sssos[II]}", "dtype", codes[type->dtype], "shape", shape, "data_offsets",
                   (json_int_t)offset, (json_int_t)offset + (json_int_t)irc_type_bytes(type));
}

static int append_json(const char *buffer, size_t size, void *text) {
  irc_text_append(text, buffer, size);
  return 0;
}

bool irc_safetensors_write(const char *path, const irc_named_tensor *tensors, int count,
                           irc_diag *diag) {
  irc_bytes *parts = IRC_NEW(irc_bytes, count + 2);
  json_t *header = json_object();
  size_t offset = 0;
  int used = 2;
  // The format allows no gaps, so writing the widest elements first is what keeps all aligned.
  for (int width = 8; width > 0; width /= 2) {
    for (int i = 0; i < count; i++) {
      const irc_tensor *tensor = &tensors[i].tensor;
      if (irc_dtype_size(tensor->type.dtype) != width) {
        continue;
      }
      if (json_object_set_new(header, tensors[i].name, describe(&tensor->type, offset)) != 0) {
        irc_fail(diag, IRC_BAD_INPUT, "the tensor name '%s' is not UTF-8", tensors[i].name);
      }
      parts[used++] = (irc_bytes){tensor->data, irc_type_bytes(&tensor->type)};
      offset += irc_type_bytes(&tensor->type);
    }
  }
  irc_text text = {0};
  json_dump_callback(header, append_json, &text, JSON_COMPACT);
  irc_text_format(&text, "%*s", (int)(-(LENGTH_SIZE + text.size) % IRC_ALIGNMENT), "");
  uint64_t length = text.size;
  parts[0] = (irc_bytes){&length, LENGTH_SIZE};
  parts[1] = (irc_bytes){text.data, text.size};
  bool ok = !irc_failed(diag) && irc_file_write(path, parts, used, diag);
  irc_text_free(&text);
  json_decref(header);
  free(parts);
  return ok;
}
