// Cutting a parsed program at values inside its entry, as --output and --input ask.
#include "ir/text/cut.h"

#include "ir/builder.h"
#include "ir/extract.h"
#include "runtime/base/text.h"

#include <string.h>

static irc_value find_value(const irc_function *function, irc_suggestion *name) {
  for (irc_value value = 0; value < function->instructions.count; value++) {
    const char *own = irc_at(function, value)->name;
    if (own != NULL && strcmp(own, name->word) == 0) {
      return value;
    }
    if (own != NULL) {
      irc_suggest(name, own);
    }
  }
  return IRC_NO_VALUE;
}

static void choose_outputs(irc_builder *b, const char *names) {
  b->function->outputs.count = 0;
  while (names != NULL) {
    const char *word = irc_next_name(&names, &b->module->arena);
    irc_suggestion name = {word + (word[0] == '%')};
    irc_value value = find_value(b->function, &name);
    if (value == IRC_NO_VALUE) {
      irc_fail(b->diag, IRC_BAD_INPUT, "'%s' has no value '%s'%s%s%s", b->function->name, name.word,
               name.best ? "; did you mean '" : "", name.best ? name.best : "",
               name.best ? "'?" : "");
      return;
    }
    irc_return(b, value, name.word);
  }
}

static bool is_returned(const irc_function *function, irc_value value) {
  for (int i = 0; i < function->outputs.count; i++) {
    if (function->outputs.items[i].value == value) {
      return true;
    }
  }
  return false;
}

// A size that is no parameter's extent cannot be told from the inputs' shapes.
static bool is_extent_of_parameter(const irc_function *function, int64_t size) {
  for (irc_value value = 0; value < function->param_count; value++) {
    const irc_type *type = &irc_at(function, value)->type;
    for (int axis = 0; axis < type->rank; axis++) {
      if (type->dims[axis] == size) {
        return true;
      }
    }
  }
  return false;
}

static irc_type type_of_input(const irc_function *function, irc_value cut, const irc_type *given) {
  irc_type type = irc_at(function, cut)->type;
  for (int axis = 0; axis < type.rank; axis++) {
    if (irc_varies(type.dims[axis]) && !is_extent_of_parameter(function, type.dims[axis])) {
      type.dims[axis] =
          given->rank == type.rank ? given->dims[axis] : irc_size_bound(type.dims[axis]);
    }
  }
  return type;
}

// The same function, with a last parameter in place of the value `cut`, unless there is none.
static irc_function *copy_function(irc_module *module, const irc_function *old, irc_value cut,
                                   const irc_type *given, irc_diag *diag) {
  irc_builder b = {module, irc_function_new(old->name), diag};
  irc_value *map = irc_new_value_map(old);
  for (irc_value value = 0; value < old->param_count; value++) {
    map[value] = irc_param(&b, irc_at(old, value)->name, &irc_at(old, value)->type);
  }
  irc_value input = IRC_NO_VALUE;
  if (cut != IRC_NO_VALUE) {
    irc_type type = type_of_input(old, cut, given);
    input = irc_param(&b, irc_at(old, cut)->name, &type);
  }
  for (irc_value value = old->param_count; value < old->instructions.count; value++) {
    irc_instruction copy = *irc_at(old, value);
    irc_value *operands = IRC_NEW(irc_value, copy.operand_count + 1);
    for (int i = 0; i < copy.operand_count; i++) {
      irc_value used = copy.operands[i];
      operands[i] = map[used];
      if (used == cut && copy.op != IRC_OP_RESULT) {
        // Each run checks the extents that the input has fixed.
        const irc_instruction *replaced = irc_at(old, cut);
        b.origin = replaced->origin;
        operands[i] = input = irc_reshape(&b, input, replaced->type.dims, replaced->type.rank);
      }
    }
    copy.name = value == cut ? NULL : copy.name;
    map[value] = irc_clone(&b, &copy, operands);
    free(operands);
  }
  for (int i = 0; i < old->outputs.count; i++) {
    irc_return(&b, map[old->outputs.items[i].value], old->outputs.items[i].name);
  }
  free(map);
  return b.function;
}

static bool is_called(const irc_module *module, int position) {
  for (int f = 0; f < module->functions.count; f++) {
    const irc_function *function = module->functions.items[f];
    for (irc_value value = 0; value < function->instructions.count; value++) {
      for (int i = 0; i < irc_body_count(irc_at(function, value)); i++) {
        if (irc_body_position(irc_at(function, value), i) == position) {
          return true;
        }
      }
    }
  }
  return false;
}

// Puts a copy in the entry's place. Its callers keep the function as it was.
static void replace_entry(irc_module *module, int *position, irc_function *copy) {
  if (is_called(module, *position)) {
    *position = module->functions.count;
    IRC_PUSH(module->functions, copy);
  } else {
    irc_function_free(module->functions.items[*position]);
    module->functions.items[*position] = copy;
  }
}

bool irc_cut_program(irc_module *module, const irc_read_options *options, irc_diag *diag) {
  if (module->lowered) {
    return options->outputs == NULL ||
           irc_fail(diag, IRC_BAD_INPUT, "--output needs a program that is not lowered");
  }
  int *position = &module->main;
  for (int i = 0; options->entry != NULL && i < module->other_entries.count; i++) {
    if (strcmp(irc_entry_function(module, 1 + i)->name, options->entry) == 0) {
      position = &module->other_entries.items[i];
    }
  }
  if (options->outputs != NULL) {
    irc_function *copy =
        copy_function(module, module->functions.items[*position], IRC_NO_VALUE, NULL, diag);
    replace_entry(module, position, copy);
    choose_outputs(&(irc_builder){module, copy, diag}, options->outputs);
  }
  for (int i = 0; i < options->input_count && !irc_failed(diag); i++) {
    const irc_given_input *given = &options->inputs[i];
    const irc_function *old = module->functions.items[*position];
    irc_value value =
        given->name != NULL ? find_value(old, &(irc_suggestion){given->name}) : IRC_NO_VALUE;
    if (value >= old->param_count && irc_at(old, value)->op != IRC_OP_STATE &&
        !is_returned(old, value)) {
      replace_entry(module, position, copy_function(module, old, value, &given->tensor.type, diag));
    }
  }
  return !irc_failed(diag);
}
