// Choosing the names that a module is printed with, and spelling them.
#include "ir/text/names.h"

#include "ir/text/syntax.h"
#include "runtime/base/printable.h"

#include <string.h>

bool irc_names_claim(irc_names *names, const char *name) {
  size_t count = names->next_suffix.count;
  irc_table_intern(&names->next_suffix, name, strlen(name), 1);
  return names->next_suffix.count > count;
}

const char *irc_names_fresh(irc_names *names, const char *hint) {
  if (hint != NULL && irc_names_claim(names, hint)) {
    return hint;
  }
  // No name holds a NUL, so that key is free to count the unnamed values.
  const char *key = hint ? hint : "";
  size_t size = hint ? strlen(hint) : 1;
  int suffix = irc_table_intern(&names->next_suffix, key, size, 0);
  const char *name = NULL;
  do {
    name = irc_arena_format(&names->arena, "%s%s%d", key, hint ? "_" : "", suffix++);
  } while (!irc_names_claim(names, name));
  irc_table_put(&names->next_suffix, key, size, suffix);
  return name;
}

void irc_names_free(irc_names *names) {
  irc_table_free(&names->next_suffix);
  irc_arena_free(&names->arena);
}

static bool is_plain_scalar(const irc_instruction *instruction) {
  return instruction->op == IRC_OP_CONST && instruction->type.rank == 0 &&
         instruction->name == NULL && instruction->offset < 0;
}

// Whether another operand tells the parser what type the instruction's bare numbers have.
static bool types_its_numbers(const irc_function *function, const irc_instruction *instruction) {
  irc_op op = instruction->op;
  if (!irc_op_is(op, IRC_TRAIT_POINTWISE) && op != IRC_OP_PAD && op != IRC_OP_CLAMP &&
      op != IRC_OP_MOD) {
    return false;
  }
  for (int i = 0; i < instruction->operand_count; i++) {
    if (!irc_is_selector(op, i) && !is_plain_scalar(irc_operand(function, instruction, i))) {
      return true;
    }
  }
  return false;
}

typedef enum { UNUSED, USED_AS_NUMBER, USED_BY_NAME } usage;

static usage *find_usage(const irc_function *function) {
  usage *usages = IRC_NEW(usage, function->instructions.count);
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    bool typed = types_its_numbers(function, instruction);
    for (int i = 0; i < instruction->operand_count; i++) {
      usage *use = &usages[instruction->operands[i]];
      bool bare =
          typed && *use != USED_BY_NAME && is_plain_scalar(irc_operand(function, instruction, i));
      *use = bare ? USED_AS_NUMBER : USED_BY_NAME;
    }
  }
  for (int i = 0; i < function->outputs.count; i++) {
    usages[function->outputs.items[i].value] = USED_BY_NAME;
  }
  return usages;
}

static void offer(irc_names *names, const char **chosen, const char *name) {
  if (*chosen == NULL && name != NULL && irc_names_claim(names, name)) {
    *chosen = name;
  }
}

// The names that callers know come first, then each hint's first bearer, so that printing a
// printed program renames nothing.
const char **irc_name_values(const irc_module *module, int position, irc_names *names) {
  const irc_function *function = module->functions.items[position];
  bool is_entry = irc_is_entry(module, position);
  int count = function->instructions.count;
  const char **chosen = IRC_NEW(const char *, count);
  for (int i = 0; i < module->states.count; i++) {
    irc_names_claim(names, module->states.items[i].name);
  }
  for (irc_value v = 0; v < count; v++) {
    if (irc_at(function, v)->op == IRC_OP_STATE) {
      chosen[v] = module->states.items[irc_get_int(irc_at(function, v), "state")].name;
    }
  }
  for (irc_value v = 0; v < function->param_count; v++) {
    offer(names, &chosen[v], irc_at(function, v)->name);
  }
  for (int i = 0; is_entry && i < function->outputs.count; i++) {
    irc_output output = function->outputs.items[i];
    if (output.value >= function->param_count) {
      offer(names, &chosen[output.value], output.name);
    }
  }
  for (irc_value v = 0; v < count; v++) {
    offer(names, &chosen[v], irc_at(function, v)->result_count ? irc_at(function, v)->name : NULL);
  }
  usage *usages = find_usage(function);
  for (irc_value v = 0; v < count; v++) {
    if (chosen[v] == NULL && irc_at(function, v)->result_count > 0 && usages[v] != USED_AS_NUMBER) {
      chosen[v] = irc_names_fresh(names, irc_at(function, v)->name);
    }
  }
  free(usages);
  return chosen;
}
