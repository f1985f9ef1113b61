// Reading a model: telling IR text from ONNX, and both from what is neither.
#include "ir/read.h"

#include "ir/verify.h"
#include "runtime/base/limits.h"
#include "runtime/tensor/tensor_file.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

bool irc_is_batch_name(const char *dim_name) {
  return strcmp(dim_name, "batch") == 0 || strcmp(dim_name, "batch_size") == 0;
}

const char *irc_next_name(const char **list, irc_arena *arena) {
  int length = (int)strcspn(*list, ",");
  const char *name = irc_arena_format(arena, "%.*s", length, *list);
  *list = (*list)[length] == ',' ? *list + length + 1 : NULL;
  return name;
}

static const void *read_standard_input(irc_store *store, size_t *size, irc_diag *diag) {
  irc_text text = {0};
  char block[1 << 16];
  for (ssize_t got = 1; got != 0 && text.size <= IRC_MAX_TEXT_BYTES && !irc_failed(diag);) {
    got = read(STDIN_FILENO, block, sizeof block);
    if (got < 0 && errno != EINTR) {
      irc_fail(diag, IRC_BAD_INPUT, "cannot read standard input: %s", strerror(errno));
    }
    irc_text_append(&text, block, got < 0 ? 0 : (size_t)got);
  }
  if (text.size > IRC_MAX_TEXT_BYTES) {
    irc_fail(diag, IRC_BAD_INPUT, "standard input is past the limit of 1 GiB");
  }
  void *bytes = irc_failed(diag) ? NULL : irc_store_allocate(store, text.size, diag);
  if (bytes != NULL) {
    memcpy(bytes, irc_text_string(&text), text.size);
  }
  *size = text.size;
  irc_text_free(&text);
  return bytes;
}

static bool could_be_model(const char *path, const void *bytes, size_t size, irc_diag *diag) {
  if (size == 0) {
    return irc_fail(diag, IRC_BAD_INPUT, "the file is empty");
  }
  // Raw weights have no signature. Exporters add "_data", ".data" or "_data_1" to the model's name.
  if (fnmatch("*.onnx[._]data?(_+([0-9]))", path, FNM_EXTMATCH | FNM_CASEFOLD) == 0) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "this is an ONNX model's external data, which has weights but no program; use "
                    "the .onnx file beside it");
  }
  if (irc_npy_recognise(bytes, size)) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "this is a NumPy array, not a model; give it with --input");
  }
  if (irc_safetensors_recognise(bytes, size)) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "this is a safetensors file, which has weights but no program; use the "
                    "model's ONNX file, or load the weights from IR text");
  }
  if (*(const char *)bytes == '{') {
    return irc_fail(diag, IRC_BAD_INPUT, "this is JSON, not a model; a report goes with --compare");
  }
  return irc_file_reject_lookalike(bytes, size, diag);
}

// An ONNX file starts with the tag of its version field, which is no character of text.
static bool is_onnx(const char *path, const void *bytes) {
  const char *extension = strrchr(path, '.');
  return *(const char *)bytes == '\x08' ||
         (extension != NULL && strcasecmp(extension, ".onnx") == 0);
}

// The module takes over the store, which holds the bytes.
static irc_module *import(const char *path, irc_store *store, irc_bytes bytes,
                          const irc_read_options *options, irc_diag *diag) {
  static const irc_read_options defaults = {0};
  irc_module *module = irc_module_new(path);
  module->store = *store;
  *store = (irc_store){0};
  if (irc_onnx_import(module, bytes.data, bytes.size, options ? options : &defaults, diag) &&
      irc_verify(module, diag)) {
    return module;
  }
  irc_module_free(module);
  return NULL;
}

irc_module *irc_read_model(const char *path, const irc_read_options *options, irc_diag *diag) {
  bool piped = strcmp(path, "-") == 0;
  const char *name = piped ? "<stdin>" : path;
  irc_store store = {0};
  irc_bytes bytes = {0};
  bytes.data = piped ? read_standard_input(&store, &bytes.size, diag)
                     : irc_store_map(&store, path, &bytes.size, diag);
  irc_module *module = NULL;
  if (bytes.data != NULL && could_be_model(name, bytes.data, bytes.size, diag)) {
    module = is_onnx(name, bytes.data) ? import(name, &store, bytes, options, diag)
                                       : irc_parse(name, bytes.data, bytes.size, options, diag);
  }
  if (module == NULL && bytes.data != NULL) {
    irc_diag_locate(diag, name, 0, 0);
  }
  irc_store_free(&store);
  return module;
}
