// Printing a module as IR text.
#include "ir/print.h"

#include "ir/attributes.h"
#include "ir/calls.h"
#include "ir/origin.h"
#include "ir/text/names.h"
#include "ir/text/syntax.h"
#include "runtime/base/file_kind.h"
#include "runtime/base/printable.h"
#include "runtime/tensor/number.h"
#include "runtime/tensor/tensor_file.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_INLINE_ELEMENTS = 64 }; // of a constant, when there is somewhere else for it

// The safetensors file that large constants go to.
typedef struct {
  const char *name;  // as the text refers to it
  bool beside_model; // so the model's own `load`s still resolve
  IRC_VECTOR(irc_named_tensor) tensors;
  irc_table positions; // by data and type, so that copies of a constant are stored once
  irc_names keys;
  irc_table brought; // GGUF files stay as they are, and go beside the text
} weights_file;

typedef struct {
  irc_module *module;
  irc_text *text;
  bool brief;
  weights_file *weights; // may be NULL
  const char **function_names;
  irc_origin_list sources;

  const irc_function *function;
  const char **names;
} printer;

static void add(printer *p, const char *string) {
  irc_text_add(p->text, string);
}

static void add_element(printer *p, const irc_instruction *constant, int64_t index) {
  irc_dtype dtype = constant->type.dtype;
  add(p, irc_scalar_name(dtype, irc_scalar_load(dtype, constant->data, index)).text);
}

// Whether every element has the same spelling. All NaNs do.
static bool prints_as_splat(const irc_instruction *constant) {
  irc_dtype dtype = constant->type.dtype;
  int64_t count = irc_type_count(&constant->type);
  for (int64_t i = 1; i < count && !constant->splat; i++) {
    irc_scalar first = irc_scalar_load(dtype, constant->data, 0);
    irc_scalar other = irc_scalar_load(dtype, constant->data, i);
    if (first.u != other.u && !(irc_is_float(dtype) && isnan(first.f) && isnan(other.f))) {
      return false;
    }
  }
  return count > 0;
}

static const char *store_weights(weights_file *file, const irc_instruction *constant,
                                 const char *name) {
  struct {
    const void *data;
    irc_type type;
  } identity = {constant->data, constant->type};
  int position =
      irc_table_intern(&file->positions, &identity, sizeof identity, file->tensors.count);
  if (position == file->tensors.count) {
    const char *own = constant->op == IRC_OP_LOAD ? irc_get_string(constant, "key") : "";
    irc_text hint = {0};
    irc_text_add_printable(&hint, *own ? own : name);
    const char *key =
        irc_names_fresh(&file->keys, irc_arena_string(&file->keys.arena, irc_text_string(&hint)));
    IRC_PUSH(file->tensors, (irc_named_tensor){key, {constant->type, constant->data}});
    irc_text_free(&hint);
  }
  return file->tensors.items[position].name;
}

static const char *base_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

static void add_load(printer *p, const irc_type *type, const char *file, const char *key) {
  irc_text_format(p->text, "load(%s, ", irc_type_name(type).text);
  irc_text_add_quoted(p->text, file);
  if (*key != '\0') {
    add(p, ", ");
    irc_text_add_quoted(p->text, key);
  }
}

static void add_data(printer *p, const irc_instruction *constant, const char *name) {
  weights_file *weights = p->weights;
  const char *file = constant->op == IRC_OP_LOAD ? irc_get_string(constant, "file") : NULL;
  if (file != NULL &&
      (weights == NULL || irc_table_find(&weights->brought, file, strlen(file)) > 0 ||
       (weights->beside_model && strcmp(base_name(file), weights->name) != 0))) {
    add_load(p, &constant->type, file, irc_get_string(constant, "key"));
    return;
  }
  int64_t count = irc_type_count(&constant->type);
  bool splat = prints_as_splat(constant);
  bool large = !splat && count > MOST_INLINE_ELEMENTS;
  if (large && weights != NULL) {
    add_load(p, &constant->type, weights->name, store_weights(weights, constant, name));
    return;
  }
  irc_text_format(p->text, "const(%s, ", irc_type_name(&constant->type).text);
  if (splat && (count > 1 || constant->type.rank == 0)) {
    add_element(p, constant, 0);
  } else if (large && p->brief) {
    add(p, "...");
  } else {
    add(p, "[");
    for (int64_t i = 0; i < count; i++) {
      add(p, i ? ", " : "");
      add_element(p, constant, i);
    }
    add(p, "]");
  }
}

static void separate(printer *p) {
  add(p, p->text->data[p->text->size - 1] == '(' ? "" : ", ");
}

static void add_attr(printer *p, const irc_attr *attr) {
  separate(p);
  irc_text_format(p->text, "%s=", attr->name);
  switch (attr->kind) {
  case IRC_ATTR_INT:
    irc_text_add_size(p->text, p->module->sizes, attr->integer);
    break;
  case IRC_ATTR_BOOL:
    add(p, attr->integer ? "true" : "false");
    break;
  case IRC_ATTR_FLOAT:
    add(p, irc_scalar_name(IRC_F64, (irc_scalar){.f = attr->number}).text);
    break;
  case IRC_ATTR_INTS:
    add(p, "[");
    for (int i = 0; i < attr->list.count; i++) {
      add(p, i ? ", " : "");
      irc_text_add_size(p->text, p->module->sizes, attr->list.items[i]);
    }
    add(p, "]");
    break;
  case IRC_ATTR_STRING:
    irc_text_add_word(p->text, attr->string);
    break;
  case IRC_ATTR_DTYPE:
    add(p, irc_dtype_name((irc_dtype)attr->integer));
    break;
  case IRC_ATTR_FUNCTION:
    irc_text_add_word(p->text, p->function_names[attr->integer]);
    break;
  }
}

// An attribute at its default is left out, unless it is an axis.
static void add_attrs(printer *p, const irc_instruction *instruction) {
  irc_attr_spec specs[IRC_MAX_ATTRS];
  int count = irc_attr_specs(instruction->op, specs);
  for (int i = 0; i < count; i++) {
    irc_attr fallback = irc_attr_default(&specs[i]);
    if (specs[i].fallback[0] == '\0' || strcmp(specs[i].name, "axis") == 0 ||
        !irc_same_attr(&fallback, &instruction->attrs[i])) {
      add_attr(p, &instruction->attrs[i]);
    }
  }
}

static void add_placement_name(printer *p, const char *name, const irc_instruction *value,
                               int result) {
  if (value->op == IRC_OP_PARAM) {
    add(p, " ");
  } else {
    separate(p);
  }
  add(p, name);
  if (result > 0) {
    irc_text_format(p->text, "_%d", result);
  }
}

static void add_placement(printer *p, const irc_instruction *value, int result) {
  if (value->has_layout) {
    add_placement_name(p, "layout", value, result);
    add(p, "=[");
    for (int d = 0; d < value->type.rank; d++) {
      irc_text_format(p->text, "%s%d", d ? ", " : "", value->layout[d]);
    }
    add(p, "]");
  }
  if (value->offset >= 0) {
    add_placement_name(p, "offset", value, result);
    irc_text_format(p->text, "=%" PRId64, value->offset);
  }
}

// Leaves the instruction's differently named sources in p->sources. Source-level text has room
// for only one.
static void find_sources(printer *p, irc_origin origin) {
  p->sources.count = 0;
  if (!p->module->lowered && !p->brief) {
    IRC_PUSH(p->sources, irc_origin_first(p->module, origin));
    return;
  }
  irc_origin_sources(p->module, origin, &p->sources);
  if (p->sources.count > 1) {
    irc_names seen = {0};
    int count = 0;
    for (int i = 0; i < p->sources.count; i++) {
      p->sources.items[count] = p->sources.items[i];
      count += irc_names_claim(&seen, p->sources.items[i].source.name);
    }
    p->sources.count = count;
    irc_names_free(&seen);
  }
}

static void add_origin(printer *p, const irc_instruction *instruction, const char *name) {
  if (instruction->origin == 0) {
    return;
  }
  find_sources(p, instruction->origin);
  const char *first = p->sources.items[0].source.name;
  bool implicit = name ? *first == '%' && strcmp(first + 1, name) == 0
                       : strcmp(first, irc_op_name(instruction->op)) == 0;
  for (int i = 0; i < p->sources.count && !(implicit && p->sources.count == 1); i++) {
    add(p, i ? ", " : " from ");
    irc_text_add_quoted(p->text, p->sources.items[i].source.name);
  }
}

static void add_definition(printer *p, irc_value value) {
  irc_text_add_value(p->text, p->names[value]);
  add(p, ": ");
  irc_text_add_type(p->text, p->module->sizes, &irc_at(p->function, value)->type);
}

static void add_operation(printer *p, const irc_instruction *instruction) {
  irc_text_format(p->text, "%s(", irc_op_name(instruction->op));
  if (irc_takes_type(instruction->op)) {
    irc_text_add_type(p->text, p->module->sizes, &instruction->type);
  }
  for (int i = 0; i < instruction->operand_count; i++) {
    separate(p);
    const char *name = p->names[instruction->operands[i]];
    if (name != NULL) {
      irc_text_add_value(p->text, name);
    } else {
      add_element(p, irc_operand(p->function, instruction, i), 0);
    }
  }
  add_attrs(p, instruction);
}

static void add_instruction(printer *p, irc_value value) {
  const irc_instruction *instruction = irc_at(p->function, value);
  add(p, "  ");
  for (int i = 0; i < instruction->result_count; i++) {
    add_definition(p, value + i);
    add(p, i + 1 < instruction->result_count ? ", " : " = ");
  }
  if (instruction->op == IRC_OP_CONST || instruction->op == IRC_OP_LOAD) {
    add_data(p, instruction, p->names[value]);
  } else {
    add_operation(p, instruction);
  }
  for (int i = 0; i < instruction->result_count; i++) {
    add_placement(p, irc_at(p->function, value + i), i);
  }
  add(p, ")");
  add_origin(p, instruction, p->names[value]);
  add(p, "\n");
}

static void add_store(printer *p, const irc_instruction *store) {
  add(p, "  store ");
  irc_text_add_value(p->text, p->module->states.items[irc_get_int(store, "state")].name);
  add(p, " = ");
  irc_text_add_value(p->text, p->names[store->operands[0]]);
  add(p, "\n");
}

static void add_return(printer *p, bool is_entry) {
  add(p, "  return");
  for (int i = 0; i < p->function->outputs.count; i++) {
    irc_output output = p->function->outputs.items[i];
    add(p, i ? ", " : " ");
    irc_text_add_value(p->text, p->names[output.value]);
    if (is_entry && output.name != NULL && strcmp(output.name, p->names[output.value]) != 0) {
      add(p, " as ");
      irc_text_add_value(p->text, output.name);
    }
  }
  add(p, "\n");
}

static void add_function(printer *p, int position) {
  const irc_function *function = p->module->functions.items[position];
  irc_names taken = {0};
  p->function = function;
  p->names = irc_name_values(p->module, position, &taken);
  bool is_entry = irc_is_entry(p->module, position);
  add(p, is_entry && position != p->module->main ? "\nentry func " : "\nfunc ");
  irc_text_add_word(p->text, p->function_names[position]);
  add(p, "(");
  for (irc_value v = 0; v < function->param_count; v++) {
    separate(p);
    add_definition(p, v);
    add_placement(p, irc_at(function, v), 0);
  }
  add(p, ") {\n");
  for (irc_value v = function->param_count; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    bool bare = p->names[v] == NULL && instruction->result_count > 0;
    if (instruction->op == IRC_OP_STORE) {
      add_store(p, instruction);
    } else if (!irc_op_is(instruction->op, IRC_TRAIT_INTERNAL) && !bare) {
      add_instruction(p, v);
    }
  }
  add_return(p, is_entry);
  add(p, "}\n");
  free((void *)p->names);
  irc_names_free(&taken);
}

// The ranges come first, since other names may stand for sizes that follow from them.
static void add_dims(printer *p) {
  const irc_module *module = p->module;
  irc_names ranges = {0};
  for (int i = 0; i < module->sizes->nodes.count; i++) {
    const irc_size_node *dim = &module->sizes->nodes.items[i];
    if (dim->op == IRC_SIZE_DIM) {
      irc_names_claim(&ranges, dim->name);
      add(p, "dim ");
      irc_text_add_word(p->text, dim->name);
      irc_text_format(p->text, " = %" PRId64 "..%" PRId64 "\n", dim->low, dim->high);
    }
  }
  for (int i = 0; i < module->dims.count; i++) {
    if (irc_names_claim(&ranges, module->dims.items[i].name)) {
      add(p, "dim ");
      irc_text_add_word(p->text, module->dims.items[i].name);
      add(p, " = ");
      irc_text_add_size(p->text, module->sizes, module->dims.items[i].value);
      add(p, "\n");
    }
  }
  irc_names_free(&ranges);
}

static bool print(printer p, irc_diag *diag) {
  const irc_module *module = p.module;
  add(&p, module->lowered ? "ir 1 lowered\n" : "ir 1\n");
  add_dims(&p);
  for (int i = 0; i < module->states.count; i++) {
    add(&p, "state ");
    irc_text_add_value(p.text, module->states.items[i].name);
    irc_text_format(p.text, ": %s\n", irc_type_name(&module->states.items[i].type).text);
  }
  irc_function_order order = {0};
  bool ok = irc_order_functions(module, !module->lowered, &order, diag);
  irc_names taken = {0};
  p.function_names = IRC_NEW(const char *, module->functions.count);
  for (int i = 0; i < irc_entry_count(module); i++) {
    p.function_names[irc_entry_position(module, i)] =
        irc_names_fresh(&taken, i == 0 ? "main" : irc_entry_function(module, i)->name);
  }
  for (int i = 0; ok && i < order.count; i++) {
    int position = order.items[i];
    if (p.function_names[position] == NULL) {
      p.function_names[position] = irc_names_fresh(&taken, module->functions.items[position]->name);
    }
    add_function(&p, position);
  }
  irc_names_free(&taken);
  free((void *)p.function_names);
  free(p.sources.items);
  free(order.items);
  return ok;
}

bool irc_print(irc_module *module, irc_text *text, irc_diag *diag) {
  return print((printer){module, text}, diag);
}

void irc_print_brief(irc_module *module, irc_text *text) {
  irc_diag ignored = {0};
  print((printer){module, text, .brief = true}, &ignored);
}

static bool bring_gguf_files(const irc_module *module, const char *path, weights_file *weights,
                             irc_diag *diag) {
  int folder = (int)(base_name(module->path) - module->path);
  for (int f = 0; f < module->functions.count; f++) {
    const irc_function *function = module->functions.items[f];
    for (irc_value v = 0; v < function->instructions.count && !irc_failed(diag); v++) {
      const irc_instruction *load = irc_at(function, v);
      const char *file = load->op == IRC_OP_LOAD ? irc_get_string(load, "file") : "/";
      if (strchr(file, '/') == NULL && irc_table_find(&weights->brought, file, strlen(file)) < 0) {
        bool brought = irc_is_gguf(irc_arena_format(&weights->keys.arena, "%.*s%s", folder,
                                                    module->path, file)) &&
                       irc_file_bring(module->path, file, path, diag);
        irc_table_put(&weights->brought, file, strlen(file), brought);
      }
    }
  }
  return !irc_failed(diag);
}

bool irc_print_to_file(irc_module *module, const char *path, irc_diag *diag) {
  struct stat status;
  bool stream = strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0 ||
                (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
  weights_file weights = {.beside_model = irc_file_same_folder(path, module->path)};
  // Not model.safetensors, which is what a downloaded model's own weights are called.
  const char *weights_path = irc_arena_format(&weights.keys.arena, "%s.safetensors", path);
  weights.name = base_name(weights_path);
  irc_names_claim(&weights.keys, "__metadata__");
  irc_names_claim(&weights.keys, "");
  irc_text text = {0};
  bool ok =
      (stream || weights.beside_model || bring_gguf_files(module, path, &weights, diag)) &&
      print((printer){module, &text, .weights = stream ? NULL : &weights}, diag) &&
      (weights.tensors.count == 0 ||
       irc_safetensors_write(weights_path, weights.tensors.items, weights.tensors.count, diag)) &&
      irc_file_write(path, &(irc_bytes){text.data, text.size}, 1, diag);
  irc_text_free(&text);
  free(weights.tensors.items);
  irc_table_free(&weights.positions);
  irc_table_free(&weights.brought);
  irc_names_free(&weights.keys);
  return ok;
}
