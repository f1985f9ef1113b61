// Parsing the contents of `const`, and reading the files that `load` names.
#include "ir/text/parser.h"

#include "ir/gguf/formats.h"
#include "runtime/tensor/tensor_file.h"

#include <inttypes.h>

static bool parse_element(irc_parser *p, irc_dtype dtype, irc_scalar *value) {
  irc_literal literal;
  return irc_parse_literal(p, &literal) && irc_literal_value(p, &literal, dtype, value);
}

// Appends the elements of a list along `axis` of `shape`. They are gathered as they come, so that
// the memory taken follows the text and not the type that it claims.
static bool parse_list(irc_parser *p, const irc_type *shape, int axis, irc_text *data) {
  irc_token start = p->lexer.token;
  int64_t count = 0;
  for (irc_lexer_expect(&p->lexer, "["); irc_lexer_more(&p->lexer, count, "]"); count++) {
    irc_scalar value = {0};
    uint64_t bits = 0;
    if (axis + 1 < shape->rank) {
      parse_list(p, shape, axis + 1, data);
    } else if (parse_element(p, shape->dtype, &value)) {
      irc_scalar_store(shape->dtype, &bits, 0, value);
      irc_text_append(data, &bits, (size_t)irc_dtype_size(shape->dtype));
    }
  }
  if (count != shape->dims[axis]) {
    irc_lexer_fail(&p->lexer, &start,
                   "this list has %" PRId64 " item%s, but its type needs %" PRId64, count,
                   count == 1 ? "" : "s", shape->dims[axis]);
  }
  return !irc_failed(p->diag);
}

irc_value irc_parse_const(irc_parser *p, irc_builder *b, const irc_type *type) {
  if (!irc_token_is(&p->lexer.token, "[")) {
    irc_scalar value = {0};
    return parse_element(p, type->dtype, &value) ? irc_splat(b, type, value) : IRC_NO_VALUE;
  }
  irc_type flat = {type->dtype, 1, {irc_type_count(type)}};
  bool nested = type->rank > 1 && irc_lexer_then(&p->lexer, "[");
  irc_text data = {0};
  irc_value value = IRC_NO_VALUE;
  if (parse_list(p, nested ? type : &flat, 0, &data)) {
    value =
        irc_const(b, &(irc_tensor){*type, irc_arena_copy(&p->module->arena, data.data, data.size)});
  }
  irc_text_free(&data);
  return value;
}

static bool read_gguf(irc_parser *p, const char *name, irc_bytes bytes, irc_weights_file *file) {
  if (!irc_gguf_read(&file->gguf, name, bytes, p->diag)) {
    return false;
  }
  file->keyed = true;
  file->count = file->gguf.tensors.count;
  file->tensors = IRC_ARENA_NEW(&p->arena, irc_named_tensor, file->count);
  for (int i = 0; i < file->count; i++) {
    file->tensors[i].name = file->gguf.tensors.items[i].name;
  }
  return true;
}

static bool read_tensors(irc_parser *p, const char *name, irc_bytes bytes, irc_weights_file *file) {
  if (irc_gguf_recognise(bytes.data, bytes.size)) {
    return read_gguf(p, name, bytes, file);
  }
  const char *extension = strrchr(name, '.');
  file->keyed = !irc_npy_recognise(bytes.data, bytes.size) &&
                (extension == NULL || strcmp(extension, ".npy") != 0);
  file->tensors = IRC_ARENA_NEW(&p->arena, irc_named_tensor, 1);
  return file->keyed ? irc_safetensors_read(bytes.data, bytes.size, &p->arena, &file->tensors,
                                            &file->count, p->diag)
                     : irc_npy_read(bytes.data, bytes.size, &p->module->store,
                                    &file->tensors->tensor, p->diag);
}

static void list_given_weights(irc_parser *p, irc_weights_file *file) {
  file->keyed = true;
  file->count = p->options->weight_count;
  file->tensors = IRC_ARENA_NEW(&p->arena, irc_named_tensor, file->count);
  for (int i = 0; i < file->count; i++) {
    file->tensors[i].name = p->options->weights[i].name;
    file->tensors[i].tensor = p->options->weights[i].tensor;
  }
}

static bool read_file(irc_parser *p, const char *name, irc_weights_file *file) {
  size_t size = 0;
  const void *bytes = irc_file_map_beside(&p->module->store, p->module->path, name, &size, p->diag);
  if (bytes != NULL && !read_tensors(p, name, (irc_bytes){bytes, size}, file)) {
    irc_diag_prefix(p->diag, "the weights file '%s': ", name);
  }
  return !irc_failed(p->diag);
}

static bool read_weights(irc_parser *p, const char *name, irc_weights_file *file) {
  if (p->options->weight_count > 0 && strcmp(name, IRC_MEMORY_FILE) == 0) {
    list_given_weights(p, file);
  } else if (!read_file(p, name, file)) {
    return false;
  }
  for (int i = 0; i < file->count; i++) {
    irc_table_put(&file->positions, file->tensors[i].name, strlen(file->tensors[i].name), i);
  }
  return true;
}

// Reads each file once.
static const irc_weights_file *open_weights(irc_parser *p, const char *name) {
  int position = irc_table_intern(&p->file_positions, name, strlen(name), p->files.count);
  if (position == p->files.count) {
    IRC_PUSH(p->files, (irc_weights_file){0});
    read_weights(p, name, &p->files.items[position]);
  }
  return irc_failed(p->diag) ? NULL : &p->files.items[position];
}

static bool view_gguf(irc_parser *p, const irc_gguf_tensor *stored, irc_dtype dtype,
                      irc_tensor *tensor) {
  if (!irc_gguf_contents(stored, dtype, tensor, p->diag)) {
    return false;
  }
  irc_gguf_note_use(p->module, stored);
  return true;
}

static bool find_tensor(irc_parser *p, const char *name, const char *key, irc_dtype dtype,
                        irc_tensor *tensor) {
  const irc_weights_file *file = open_weights(p, name);
  if (file == NULL) {
    return false;
  }
  int position = file->keyed ? irc_find_name(&file->positions, key) : 0;
  if (position >= 0 && file->gguf.tensors.count > 0) {
    return view_gguf(p, &file->gguf.tensors.items[position], dtype, tensor);
  }
  if (position >= 0 && file->tensors[position].unknown_type != NULL) {
    return irc_fail(p->diag, IRC_BAD_INPUT,
                    "the weights file '%s': tensor '%s': its element type, %s, is not supported",
                    name, key, file->tensors[position].unknown_type);
  }
  if (position >= 0) {
    *tensor = file->tensors[position].tensor;
    return file->keyed || *key == '\0' ||
           irc_fail(p->diag, IRC_BAD_INPUT, "'%s' holds one tensor, so it takes no key", name);
  }
  if (file->count == 0) {
    return irc_fail(p->diag, IRC_BAD_INPUT, "'%s' holds no tensors", name);
  }
  irc_suggestion suggestion = {key};
  for (int i = 0; i < file->count; i++) {
    irc_suggest(&suggestion, file->tensors[i].name);
  }
  if (suggestion.best != NULL) {
    return irc_fail(p->diag, IRC_BAD_INPUT, "'%s' has no tensor '%s'; did you mean '%s'?", name,
                    key, suggestion.best);
  }
  return irc_fail(p->diag, IRC_BAD_INPUT, "'%s' has no tensor '%s'; the first of its %d is '%s'",
                  name, key, file->count, file->tensors[0].name);
}

static bool fit_type(irc_parser *p, const char *what, irc_tensor *tensor, const irc_type *type) {
  irc_dtype held = tensor->type.dtype;
  bool converts = (irc_is_float(held) && irc_is_float(type->dtype)) ||
                  (irc_is_integer(held) && held != IRC_U64 && type->dtype == IRC_I64);
  if (!irc_same_shape(&tensor->type, type) || (held != type->dtype && !converts)) {
    return irc_fail(p->diag, IRC_BAD_INPUT, "'%s' holds %s, not %s", what,
                    irc_type_name(&tensor->type).text, irc_type_name(type).text);
  }
  if (held != type->dtype) {
    irc_progress_note(&p->options->progress,
                      irc_arena_format(&p->arena, "converted '%s' from %s to %s", what,
                                       irc_dtype_name(held), irc_dtype_name(type->dtype)));
  }
  return irc_tensor_convert(tensor, type->dtype, &p->module->store, p->diag);
}

irc_value irc_parse_load(irc_parser *p, irc_builder *b, const irc_type *type) {
  irc_lexer *lexer = &p->lexer;
  if (lexer->token.kind != IRC_TOKEN_STRING) {
    irc_lexer_unexpected(lexer, "a file's name in quotes");
    return IRC_NO_VALUE;
  }
  irc_token file = irc_lexer_take(lexer);
  const char *name = irc_token_name(&file, &p->arena);
  const char *key = "";
  irc_lexer ahead = *lexer;
  if (irc_lexer_accept(&ahead, ",") && ahead.token.kind == IRC_TOKEN_STRING) {
    key = irc_token_name(&ahead.token, &p->arena);
    *lexer = ahead;
    irc_lexer_take(lexer);
  }
  irc_tensor tensor = {0};
  if (!find_tensor(p, name, key, type->dtype, &tensor) ||
      !fit_type(p, *key ? key : name, &tensor, type)) {
    irc_lexer_locate(lexer, &file);
    return IRC_NO_VALUE;
  }
  return irc_load(b, &tensor, name, key);
}
