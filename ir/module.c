// Modules and functions, and reading an instruction.
#include "ir/module.h"

#include "ir/origin.h"

#include <assert.h>
#include <string.h>

irc_module *irc_module_new(const char *path) {
  irc_module *module = IRC_NEW(irc_module, 1);
  module->path = irc_arena_string(&module->arena, path ? path : "<memory>");
  module->sizes = IRC_ARENA_NEW(&module->arena, irc_sizes, 1);
  return module;
}

void irc_module_free(irc_module *module) {
  if (module == NULL) {
    return;
  }
  for (int i = 0; i < module->functions.count; i++) {
    irc_function_free(module->functions.items[i]);
  }
  free((void *)module->functions.items);
  free(module->other_entries.items);
  free(module->states.items);
  free(module->dims.items);
  irc_sizes_free(module->sizes);
  free(module->origins.items);
  free((void *)module->derived.items);
  irc_table_free(&module->derived_ids);
  irc_arena_free(&module->arena);
  irc_store_free(&module->store);
  free(module);
}

irc_function *irc_function_new(const char *name) {
  irc_function *function = IRC_NEW(irc_function, 1);
  function->name = irc_arena_string(&function->arena, name);
  return function;
}

void irc_function_free(irc_function *function) {
  if (function == NULL) {
    return;
  }
  free((void *)function->instructions.items);
  free(function->outputs.items);
  irc_arena_free(&function->arena);
  free(function);
}

bool irc_is_entry(const irc_module *module, int position) {
  for (int entry = 0; entry < irc_entry_count(module); entry++) {
    if (irc_entry_position(module, entry) == position) {
      return true;
    }
  }
  return false;
}

void irc_add_entry(irc_module *module, irc_function *function) {
  if (strcmp(function->name, "main") == 0) {
    module->main = module->functions.count;
  } else {
    IRC_PUSH(module->other_entries, module->functions.count);
  }
  IRC_PUSH(module->functions, function);
}

int irc_add_state(irc_module *module, const char *name, const irc_type *type) {
  IRC_PUSH(module->states, (irc_state){irc_arena_string(&module->arena, name), *type});
  return module->states.count - 1;
}

int irc_body_count(const irc_instruction *instruction) {
  int count = 0;
  while (count < instruction->attr_count && instruction->attrs[count].kind == IRC_ATTR_FUNCTION) {
    count++;
  }
  return count;
}

irc_function *irc_body(const irc_module *module, const irc_instruction *instruction) {
  return irc_body_count(instruction) > 0 ? irc_nth_body(module, instruction, 0) : NULL;
}

bool irc_owns_bodies(const irc_module *module, const irc_instruction *instruction) {
  return irc_op_is(instruction->op, IRC_TRAIT_CONTROL) && irc_body(module, instruction)->is_body;
}

irc_type irc_result_type(const irc_module *module, const irc_instruction *instruction, int result) {
  irc_type type = instruction->type;
  if (result == 0) {
    return type;
  }
  if (instruction->op == IRC_OP_TOP_K) {
    type.dtype = IRC_I64;
    return type;
  }
  const irc_function *body = irc_body(module, instruction);
  return irc_at(body, body->outputs.items[result].value)->type;
}

bool irc_instruction_varies(const irc_function *function, const irc_instruction *instruction) {
  bool varies = irc_type_varies(&instruction->type);
  for (int i = 0; i < instruction->operand_count; i++) {
    varies |= irc_type_varies(&irc_operand(function, instruction, i)->type);
  }
  for (int i = 0; i < instruction->attr_count; i++) {
    irc_ints numbers = irc_attr_numbers(&instruction->attrs[i]);
    for (int j = 0; j < numbers.count; j++) {
      varies |= irc_varies(numbers.items[j]) && instruction->op != IRC_OP_RANDOM;
    }
  }
  return varies;
}

int64_t irc_slice_start(irc_sizes *sizes, const irc_instruction *slice, int axis, int64_t extent) {
  int64_t start = irc_get_ints(slice, "starts").items[axis];
  return irc_size_high(sizes, start) < 0 ? irc_size_add(sizes, start, extent) : start;
}

bool irc_same_attr(const irc_attr *a, const irc_attr *b) {
  if (a->kind != b->kind || strcmp(a->name, b->name) != 0) {
    return false;
  }
  if (a->kind == IRC_ATTR_INTS) {
    size_t size = (size_t)a->list.count * sizeof(int64_t);
    return a->list.count == b->list.count &&
           (size == 0 || memcmp(a->list.items, b->list.items, size) == 0);
  }
  // Floats are compared by their bits.
  return a->kind == IRC_ATTR_STRING ? strcmp(a->string, b->string) == 0 : a->integer == b->integer;
}

static const irc_attr *get(const irc_instruction *instruction, const char *name) {
  for (int i = 0; i < instruction->attr_count; i++) {
    if (strcmp(instruction->attrs[i].name, name) == 0) {
      return &instruction->attrs[i];
    }
  }
  assert(!"the op has no such attribute");
  abort();
}

int64_t irc_get_int(const irc_instruction *instruction, const char *name) {
  return get(instruction, name)->integer;
}

double irc_get_float(const irc_instruction *instruction, const char *name) {
  return get(instruction, name)->number;
}

irc_ints irc_get_ints(const irc_instruction *instruction, const char *name) {
  return get(instruction, name)->list;
}

const char *irc_get_string(const irc_instruction *instruction, const char *name) {
  return get(instruction, name)->string;
}

void irc_diag_at(irc_diag *diag, const irc_module *module, const irc_instruction *instruction) {
  if (diag->file[0] != '\0') {
    return;
  }
  if (instruction->line == 0 && instruction->origin != 0) {
    irc_diag_prefix(diag, "node '%s': ", irc_origin_first(module, instruction->origin).source.name);
  }
  irc_diag_at_text(diag, module, instruction->line, instruction->column);
}

static const char *next_character(const char *text) {
  const char *next = text + 1;
  while (next < text + 4 && (*next & 0xc0) == 0x80) {
    next++;
  }
  return next;
}

// Takes the characters round the column. Control characters become spaces, which keeps the caret in
// place under a tab and escape sequences off the terminal.
static void set_excerpt(irc_diag *diag, const char *text, int column) {
  enum { BYTES_BEFORE_CARET = 120 };
  const char *caret = text;
  for (int c = 1; c < column && *caret != '\0' && *caret != '\n'; c++) {
    caret = next_character(caret);
  }
  while (caret - text > BYTES_BEFORE_CARET) {
    text = next_character(text);
  }
  size_t size = 0;
  diag->excerpt_column = 1;
  while (*text != '\0' && *text != '\n' && size + 5 < sizeof diag->excerpt) {
    const unsigned char *bytes = (const unsigned char *)text;
    bool control = bytes[0] < ' ' || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0);
    size_t length = control ? 1 : (size_t)(next_character(text) - text);
    memcpy(diag->excerpt + size, control ? " " : text, length);
    size += length;
    diag->excerpt_column += text < caret ? (int)length : 0;
    text = next_character(text);
  }
  diag->excerpt[size] = '\0';
}

void irc_diag_at_text(irc_diag *diag, const irc_module *module, int line, int column) {
  if (diag->file[0] != '\0') {
    return;
  }
  irc_diag_locate(diag, module->path, line, column);
  const char *text = line > 0 ? module->source : NULL;
  for (int skipped = 1; skipped < line && text != NULL; skipped++) {
    text = strchr(text, '\n');
    text = text ? text + 1 : NULL;
  }
  if (text != NULL) {
    set_excerpt(diag, text, column);
  }
}
