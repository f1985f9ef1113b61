// A program's inputs: read from the user's files, or made up from a seed.
#include "runtime/program/inputs.h"

#include "runtime/base/random.h"
#include "runtime/program/run_sizes.h"
#include "runtime/tensor/tensor_file.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

enum { DEFAULT_INTEGER_LIMIT = 100 }; // fits every integer type

// The N of a name that starts "PREFIX_N", or -1. Sets *suffix to the rest of it.
static int number_in_name(const char *name, const char *prefix, char **suffix) {
  size_t length = strlen(prefix);
  if (strncmp(name, prefix, length) != 0 || name[length] != '_' ||
      !isdigit((unsigned char)name[length + 1])) {
    return -1;
  }
  long position = strtol(name + length + 1, suffix, 10);
  return position < INT32_MAX ? (int)position : -1;
}

// The N of "PREFIX_N.npy" or "PREFIX_N.pb", or -1.
static int position_in_name(const char *name, const char *prefix) {
  char *suffix = NULL;
  int position = number_in_name(name, prefix, &suffix);
  return position >= 0 && (strcmp(suffix, ".npy") == 0 || strcmp(suffix, ".pb") == 0) ? position
                                                                                      : -1;
}

// The N of "PREFIX_N", or -1.
static int position_of_array(const char *name, const char *prefix) {
  char *suffix = NULL;
  int position = number_in_name(name, prefix, &suffix);
  return position >= 0 && *suffix == '\0' ? position : -1;
}

static bool is_output_array(const char *name) {
  return position_of_array(name, "output") >= 0;
}

static bool is_input_array(const char *name) {
  return !is_output_array(name);
}

static int by_position(const void *left, const void *right) {
  const irc_tensor_file *a = left;
  const irc_tensor_file *b = right;
  return a->position != b->position ? a->position - b->position : strcmp(a->path, b->path);
}

static bool has_name(const irc_tensor_files *files, int count, const char *name) {
  for (int i = 0; i < count; i++) {
    if (files->items[i].name != NULL && strcmp(files->items[i].name, name) == 0) {
      return true;
    }
  }
  return false;
}

// Keras names a model's first input "input_1", so such names are positions only beside "input_0".
static bool read_archive(const char *path, const char *prefix, irc_arena *arena, irc_store *store,
                         irc_tensor_files *files, irc_diag *diag) {
  bool outputs = strcmp(prefix, "output") == 0;
  irc_bytes file = {0};
  irc_named_tensor *arrays = NULL;
  int count = 0;
  file.data = irc_store_map(store, path, &file.size, diag);
  if (file.data == NULL) {
    return false;
  }
  if (irc_npy_recognise(file.data, file.size)) {
    irc_fail(diag, IRC_BAD_INPUT, "this is one array, not an .npz file; give it with --input");
  }
  if (irc_failed(diag) || !irc_npz_read(file, outputs ? is_output_array : is_input_array, arena,
                                        store, &arrays, &count, diag)) {
    irc_diag_locate(diag, path, 0, 0);
    return false;
  }
  bool numbered = outputs;
  for (int i = 0; i < count; i++) {
    numbered = numbered || position_of_array(arrays[i].name, prefix) == 0;
  }
  for (int i = 0, earlier = files->count; i < count; i++) {
    const char *name = arrays[i].name;
    int position = (int)irc_max(position_of_array(name, "arr"),
                                numbered ? position_of_array(name, prefix) : -1);
    if (!has_name(files, earlier, name)) {
      IRC_PUSH(*files, (irc_tensor_file){position < 0 ? name : NULL, position,
                                         irc_arena_format(arena, "%s[%s]", path, name),
                                         arrays[i].tensor, .unpacked = true});
    }
  }
  return true;
}

static bool list_folder(const char *folder, const char *prefix, irc_arena *arena,
                        irc_tensor_files *files, irc_diag *diag) {
  DIR *listing = opendir(folder);
  if (listing == NULL) {
    return irc_fail(diag, IRC_BAD_INPUT, "cannot read the folder '%s': %s", folder,
                    strerror(errno));
  }
  for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
    int position = position_in_name(entry->d_name, prefix);
    if (position >= 0) {
      const char *path = irc_arena_format(arena, "%s/%s", folder, entry->d_name);
      IRC_PUSH(*files, (irc_tensor_file){.position = position, .path = path});
    }
  }
  closedir(listing);
  return true;
}

bool irc_data_is_archive(const char *path) {
  struct stat status;
  const char *extension = strrchr(path, '.');
  return stat(path, &status) == 0 ? !S_ISDIR(status.st_mode)
                                  : extension != NULL && strcmp(extension, ".npz") == 0;
}

bool irc_tensor_files_read(const char *path, const char *prefix, irc_arena *arena, irc_store *store,
                           irc_tensor_files *files, irc_diag *diag) {
  int first = files->count;
  if (irc_data_is_archive(path) ? !read_archive(path, prefix, arena, store, files, diag)
                                : !list_folder(path, prefix, arena, files, diag)) {
    return false;
  }
  if (files->count > first) {
    qsort(files->items + first, (size_t)(files->count - first), sizeof *files->items, by_position);
  }
  for (int i = first; i < files->count; i++) {
    irc_tensor_file *file = &files->items[i];
    if (i > first && file->position >= 0 && file[-1].position == file->position) {
      return irc_fail(diag, IRC_BAD_INPUT, "both '%s' and '%s' give %s %d", file[-1].path,
                      file->path, prefix, file->position);
    }
    if (!file->unpacked && !irc_tensor_read_file(file->path, store, &file->tensor, diag)) {
      return false;
    }
  }
  return true;
}

bool irc_inputs_add_file(irc_inputs *inputs, const char *name, const char *path, irc_diag *diag) {
  irc_tensor_file file = {.name = irc_arena_string(&inputs->arena, name),
                          .position = -1,
                          .path = irc_arena_string(&inputs->arena, path)};
  if (!irc_tensor_read_file(path, &inputs->store, &file.tensor, diag)) {
    return false;
  }
  IRC_PUSH(inputs->files, file);
  return true;
}

bool irc_inputs_add_folder(irc_inputs *inputs, const char *path, irc_diag *diag) {
  return irc_tensor_files_read(path, "input", &inputs->arena, &inputs->store, &inputs->files, diag);
}

static irc_scalar random_element(const irc_port *port, uint64_t bits) {
  irc_dtype dtype = port->type.dtype;
  if (irc_is_float(dtype)) {
    return (irc_scalar){.f = (double)(bits >> 40) * 0x1p-23 - 1};
  }
  uint64_t limit = port->fill.limit > 0 ? (uint64_t)port->fill.limit : DEFAULT_INTEGER_LIMIT;
  uint64_t highest = irc_scalar_highest(dtype).u;
  return (irc_scalar){.u = bits % (limit > highest ? highest + 1 : limit)};
}

void irc_input_generate(const irc_port *port, int position, uint64_t seed, void *data) {
  if (port->frozen != NULL) {
    memcpy(data, port->frozen, irc_type_bytes(&port->type));
    return;
  }
  uint64_t state = irc_random_next(&seed) + (uint64_t)position;
  state = irc_random_next(&state);
  irc_scalar same = irc_scalar_from_double(
      port->type.dtype, port->fill.kind == IRC_FILL_LIMIT ? (double)port->fill.limit : 1);
  bool is_uniform = port->fill.kind == IRC_FILL_ONES || port->fill.kind == IRC_FILL_LIMIT;
  int64_t count = irc_type_count(&port->type);
  for (int64_t i = 0; i < count; i++) {
    irc_scalar_store(port->type.dtype, data, i,
                     is_uniform ? same : random_element(port, irc_random_next(&state)));
  }
}

int64_t irc_port_table_rows(const irc_port *port) {
  return port->fill.kind == IRC_FILL_INDICES ? port->fill.limit : 0;
}

bool irc_port_check_indices(const irc_port *port, const void *data, size_t count, irc_diag *diag) {
  irc_diag_clear(diag);
  irc_dtype dtype = port->type.dtype;
  int64_t rows = irc_port_table_rows(port);
  for (size_t i = 0; i < count && rows > 0; i++) {
    double index = irc_scalar_to_double(dtype, irc_scalar_load(dtype, data, (int64_t)i));
    if (index < -(double)rows || index >= (double)rows) {
      return irc_fail(diag, IRC_BAD_INPUT,
                      "element %zu of input '%s' is %.0f, but it indexes a table of %lld rows", i,
                      port->name, index, (long long)rows);
    }
  }
  return true;
}

bool irc_input_check_frozen(const irc_port *port, const void *data, irc_diag *diag) {
  size_t size = irc_type_bytes(&port->type);
  if (port->frozen == NULL || size == 0 || memcmp(port->frozen, data, size) == 0) {
    return true;
  }
  return irc_fail(diag, IRC_BAD_INPUT,
                  "input '%s' decides a shape or an axis, and the program was frozen at another "
                  "value of it; convert or compile the model again with this value",
                  port->name);
}

// Floats may round but not overflow. Integers must keep their value.
static bool survives_cast(irc_scalar value, irc_dtype from, irc_scalar result, irc_dtype to) {
  if (irc_is_float(from)) {
    return !isfinite(value.f) || isfinite(result.f);
  }
  return value.u == result.u && (value.i >= 0 || irc_is_signed(from) == irc_is_signed(to));
}

static bool convert(irc_store *store, const irc_port *port, irc_tensor *tensor, irc_diag *diag) {
  irc_dtype from = tensor->type.dtype;
  irc_dtype to = port->type.dtype;
  void *data = irc_store_allocate(store, irc_type_bytes(&port->type), diag);
  if (data == NULL) {
    return false;
  }
  int64_t count = irc_type_count(&port->type);
  for (int64_t i = 0; i < count; i++) {
    irc_scalar value = irc_scalar_load(from, tensor->data, i);
    irc_scalar_store(to, data, i, irc_scalar_cast(value, from, to));
    if (!survives_cast(value, from, irc_scalar_load(to, data, i), to)) {
      return irc_fail(diag, IRC_BAD_INPUT,
                      "input '%s' is %s, which cannot hold %.17g, the file's element %" PRId64,
                      port->name, irc_dtype_name(to), irc_scalar_to_double(from, value), i);
    }
  }
  *tensor = (irc_tensor){port->type, data};
  return true;
}

// Out of the file's mapping, which it then leaves, into memory that a kernel can use in place.
static bool move_in(irc_store *store, irc_tensor *tensor, irc_diag *diag) {
  size_t size = irc_type_bytes(&tensor->type);
  void *data = irc_store_allocate(store, size, diag);
  if (data != NULL) {
    irc_store_move(store, data, tensor->data, size);
    tensor->data = data;
  }
  return data != NULL;
}

static bool take_file(irc_inputs *inputs, const irc_tensor_file *file, const irc_port *port,
                      irc_input *input, const irc_progress *progress, irc_diag *diag) {
  const irc_type *type = &file->tensor.type;
  if (!irc_same_shape(type, &port->type) ||
      irc_is_float(type->dtype) != irc_is_float(port->type.dtype)) {
    return irc_fail(diag, IRC_BAD_INPUT, "input '%s' is %s, but the file holds %s", port->name,
                    irc_type_name(&port->type).text, irc_type_name(type).text);
  }
  input->tensor = file->tensor;
  input->origin = file->path;
  if (type->dtype != port->type.dtype) {
    if (!convert(&inputs->store, port, &input->tensor, diag)) {
      return false;
    }
    irc_progress_note(progress, irc_arena_format(&inputs->arena,
                                                 "converted '%s' from %s to %s for input '%s'",
                                                 file->path, irc_dtype_name(type->dtype),
                                                 irc_dtype_name(port->type.dtype), port->name));
    irc_store_evict(&inputs->store, file->tensor.data, irc_type_bytes(type));
  } else if (!(file->unpacked && (uintptr_t)file->tensor.data % IRC_ALIGNMENT == 0) &&
             !move_in(&inputs->store, &input->tensor, diag)) {
    return false;
  }
  irc_diag stray = {0};
  if (!irc_port_check_indices(port, input->tensor.data, (size_t)irc_type_count(type), &stray)) {
    irc_progress_note(
        progress, irc_arena_format(&inputs->arena, "%s; the nearest row is used", stray.message));
  }
  return irc_input_check_frozen(port, input->tensor.data, diag);
}

static bool make_up(irc_inputs *inputs, const irc_port *port, int position, uint64_t seed,
                    irc_diag *diag) {
  irc_input *input = &inputs->items[position];
  size_t size = irc_type_bytes(&port->type);
  void *data = irc_store_allocate(&inputs->store, size, diag);
  if (data == NULL) {
    irc_diag_prefix(diag, "input '%s': ", port->name);
    return false;
  }
  input->tensor = (irc_tensor){port->type, data};
  irc_input_generate(port, position, seed, data);
  input->origin = port->frozen != NULL                ? "frozen"
                  : port->fill.kind == IRC_FILL_LIMIT ? "full length"
                  : port->fill.kind == IRC_FILL_ONES
                      ? "ones"
                      : irc_arena_format(&inputs->arena, "seed %" PRIu64, seed);
  return true;
}

static bool fail_unknown_name(const irc_entry *entry, const char *name, irc_diag *diag) {
  irc_suggestion suggestion = {.word = name};
  irc_text names = {0};
  for (int i = 0; i < entry->inputs.count; i++) {
    irc_suggest(&suggestion, entry->inputs.items[i].name);
    irc_text_format(&names, "%s'%s'", i ? ", " : "", entry->inputs.items[i].name);
  }
  if (suggestion.best != NULL) {
    irc_fail(diag, IRC_BAD_INPUT, "the model has no input '%s'; did you mean '%s'?", name,
             suggestion.best);
  } else {
    irc_fail(diag, IRC_BAD_INPUT, "the model has no input '%s'; it has %s", name,
             names.size ? names.data : "none");
  }
  irc_text_free(&names);
  return false;
}

// Finds each input's file, if it has one.
static bool match_files(const irc_tensor_files *files, const irc_entry *entry,
                        const irc_tensor_file **matches, irc_diag *diag) {
  int count = entry->inputs.count;
  for (int f = 0; f < files->count; f++) {
    const irc_tensor_file *file = &files->items[f];
    int position = file->name != NULL ? 0 : file->position;
    while (file->name != NULL && position < count &&
           strcmp(entry->inputs.items[position].name, file->name) != 0) {
      position++;
    }
    if (position >= count) {
      return file->name != NULL
                 ? fail_unknown_name(entry, file->name, diag)
                 : irc_fail(diag, IRC_BAD_INPUT, "'%s' has no place: the model has %d input%s",
                            file->path, count, count == 1 ? "" : "s");
    }
    if (matches[position] == NULL || file->name != NULL) {
      matches[position] = file;
    }
  }
  return true;
}

// Takes the dimensions that the files have, and checks that they agree.
static bool take_dimensions(irc_inputs *inputs, const irc_entry *entry,
                            const irc_tensor_file **matches, irc_diag *diag) {
  irc_sized_input *given = IRC_ARENA_NEW(&inputs->arena, irc_sized_input, inputs->count);
  int count = 0;
  for (int i = 0; i < inputs->count; i++) {
    const irc_port *port = &entry->inputs.items[i];
    if (matches[i] != NULL && port->sizes != NULL) {
      given[count++] =
          (irc_sized_input){port->name, irc_port_declared_type(port), matches[i]->tensor.type};
    }
  }
  return irc_sizes_bind(inputs->sizes, inputs->values, given, count, diag);
}

bool irc_inputs_bind(irc_inputs *inputs, const irc_entry *entry, uint64_t seed,
                     const irc_progress *progress, irc_diag *diag) {
  inputs->count = entry->inputs.count;
  inputs->items = IRC_ARENA_NEW(&inputs->arena, irc_input, inputs->count);
  const irc_tensor_file **matches =
      IRC_ARENA_NEW(&inputs->arena, const irc_tensor_file *, inputs->count);
  if (!match_files(&inputs->files, entry, matches, diag) ||
      (inputs->values != NULL && !take_dimensions(inputs, entry, matches, diag))) {
    return false;
  }
  for (int i = 0; i < inputs->count; i++) {
    irc_port fixed = entry->inputs.items[i];
    const irc_port *port = &fixed;
    for (int d = 0; inputs->values != NULL && port->sizes != NULL && d < port->type.rank; d++) {
      fixed.type.dims[d] = irc_max(irc_size_in(inputs->values, port->sizes->extents[d]), 0);
    }
    inputs->items[i] = (irc_input){.name = irc_arena_string(&inputs->arena, port->name),
                                   .given = matches[i] != NULL};
    if (matches[i] == NULL) {
      if (!make_up(inputs, port, i, seed, diag)) {
        return false;
      }
    } else if (!take_file(inputs, matches[i], port, &inputs->items[i], progress, diag)) {
      irc_diag_locate(diag, matches[i]->path, 0, 0);
      return false;
    }
  }
  return irc_store_check_files(&inputs->store, diag);
}

bool irc_inputs_write(const irc_inputs *inputs, irc_executor *executor, irc_diag *diag) {
  for (int i = 0; i < inputs->count; i++) {
    irc_executor_give_shape(executor, i, &inputs->items[i].tensor.type);
  }
  if (!irc_executor_settle_shapes(executor, diag)) {
    return false;
  }
  for (int i = 0; i < inputs->count; i++) {
    if (!executor->methods->write_input(executor, i, inputs->items[i].tensor.data, diag)) {
      return false;
    }
  }
  return true;
}

void irc_inputs_free(irc_inputs *inputs) {
  free(inputs->files.items);
  free(inputs->values);
  irc_arena_free(&inputs->arena);
  irc_store_free(&inputs->store);
  *inputs = (irc_inputs){0};
}
