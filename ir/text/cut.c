// Cutting a parsed program at values inside its entry, as --output and --input ask.
#include "ir/text/cut.h"

#include "ir/builder.h"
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

static bool choose_outputs(irc_builder *b, const char *names) {
  b->function->outputs.count = 0;
  while (names != NULL) {
    const char *word = irc_next_name(&names, &b->module->arena);
    irc_suggestion name = {word + (word[0] == '%')};
    irc_value value = find_value(b->function, &name);
    if (value == IRC_NO_VALUE) {
      irc_fail(b->diag, IRC_BAD_INPUT, "'%s' has no value '%s'%s%s%s", b->function->name, name.word,
               name.best ? "; did you mean '" : "", name.best ? name.best : "",
               name.best ? "'?" : "");
      return false;
    }
    irc_return(b, value, name.word);
  }
  return true;
}

static bool is_returned(const irc_function *function, irc_value value) {
  for (int i = 0; i < function->outputs.count; i++) {
    if (function->outputs.items[i].value == value) {
      return true;
    }
  }
  return false;
}

// The same function, with a last parameter in place of the value.
static irc_function *with_parameter(irc_module *module, const irc_function *old, irc_value cut,
                                    irc_diag *diag) {
  irc_builder b = {module, irc_function_new(old->name), diag};
  irc_value param = old->param_count;
  for (irc_value value = 0; value <= param; value++) {
    const irc_instruction *model = irc_at(old, value < param ? value : cut);
    irc_param(&b, model->name, &model->type);
  }
  for (irc_value value = param; value < old->instructions.count && !irc_failed(diag); value++) {
    irc_instruction copy = *irc_at(old, value);
    irc_value *operands = IRC_NEW(irc_value, copy.operand_count + 1);
    for (int i = 0; i < copy.operand_count; i++) {
      irc_value used = copy.operands[i];
      operands[i] = used == cut && copy.op != IRC_OP_RESULT ? param : used + (used >= param);
    }
    copy.name = value == cut ? NULL : copy.name;
    irc_clone(&b, &copy, operands);
    free(operands);
  }
  for (int i = 0; i < old->outputs.count; i++) {
    irc_output output = old->outputs.items[i];
    irc_return(&b, output.value + (output.value >= param), output.name);
  }
  return b.function;
}

bool irc_cut_program(irc_module *module, const irc_read_options *options, irc_diag *diag) {
  irc_function **place = &module->functions.items[module->main];
  for (int entry = 0; options->entry != NULL && entry < irc_entry_count(module); entry++) {
    if (strcmp(irc_entry_function(module, entry)->name, options->entry) == 0) {
      place = &module->functions.items[irc_entry_position(module, entry)];
    }
  }
  if (module->lowered) {
    return options->outputs == NULL ||
           irc_fail(diag, IRC_BAD_INPUT, "--output needs a program that is not lowered");
  }
  if (options->outputs != NULL &&
      !choose_outputs(&(irc_builder){module, *place, diag}, options->outputs)) {
    return false;
  }
  for (int i = 0; i < options->input_count && !irc_failed(diag); i++) {
    irc_suggestion name = {options->inputs[i].name};
    irc_function *old = *place;
    irc_value value = name.word != NULL ? find_value(old, &name) : IRC_NO_VALUE;
    if (value >= old->param_count && !is_returned(old, value)) {
      *place = with_parameter(module, old, value, diag);
      irc_function_free(old);
    }
  }
  return !irc_failed(diag);
}
