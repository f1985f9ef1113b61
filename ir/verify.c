// Checking that a module keeps the IR's rules.
#include "ir/verify.h"

#include "ir/calls.h"
#include "ir/typing/typing.h"
#include "runtime/base/table.h"

#include <string.h>

static bool broken(irc_diag *diag, const irc_instruction *instruction, const char *what) {
  return irc_fail(diag, IRC_BAD_INPUT, "%s %s", irc_op_name(instruction->op), what);
}

static bool check_operands(const irc_function *function, irc_value value, irc_diag *diag) {
  const irc_instruction *instruction = irc_at(function, value);
  for (int i = 0; i < instruction->operand_count; i++) {
    irc_value operand = instruction->operands[i];
    if (operand < 0 || operand >= value || irc_at(function, operand)->result_count == 0) {
      return broken(diag, instruction, "has an operand that is not defined before it");
    }
  }
  return (instruction->op == IRC_OP_PARAM) == (value < function->param_count) ||
         broken(diag, instruction, "is out of place: the parameters come first");
}

static bool check_type(const irc_module *module, const irc_function *function,
                       const irc_instruction *instruction, irc_arena *scratch, irc_diag *diag) {
  irc_instruction inferred = *instruction;
  if (!irc_infer(module, function, &inferred, scratch, diag)) {
    return false;
  }
  if (!irc_same_type(&inferred.type, &instruction->type) ||
      inferred.result_count != instruction->result_count) {
    return irc_fail(diag, IRC_BAD_INPUT, "%s is marked %s, but gives %s",
                    irc_op_name(instruction->op),
                    irc_type_name_in(module->sizes, &instruction->type).text,
                    irc_type_name_in(module->sizes, &inferred.type).text);
  }
  bool normal = inferred.attr_count == instruction->attr_count;
  for (int i = 0; normal && i < inferred.attr_count; i++) {
    normal = irc_same_attr(&inferred.attrs[i], &instruction->attrs[i]);
  }
  return normal || broken(diag, instruction, "has attributes that are not in normal form");
}

static bool check_results(const irc_module *module, const irc_function *function, irc_value value,
                          irc_diag *diag) {
  const irc_instruction *instruction = irc_at(function, value);
  if (instruction->op == IRC_OP_RESULT) {
    return value - instruction->operands[0] < irc_operand(function, instruction, 0)->result_count ||
           broken(diag, instruction, "does not follow its instruction");
  }
  for (int i = 1; i < instruction->result_count; i++) {
    irc_type type = irc_result_type(module, instruction, i);
    const irc_instruction *result =
        value + i < function->instructions.count ? irc_at(function, value + i) : instruction;
    if (result->op != IRC_OP_RESULT || result->operands[0] != value ||
        !irc_same_type(&result->type, &type)) {
      return broken(diag, instruction, "is not followed by its results");
    }
  }
  return true;
}

static bool check_lowering(const irc_module *module, const irc_instruction *instruction,
                           irc_diag *diag) {
  if (!module->lowered && (irc_op_is(instruction->op, IRC_TRAIT_LOWERED) ||
                           instruction->has_layout || instruction->offset >= 0)) {
    return broken(diag, instruction, "is lowered, but the program is not");
  }
  unsigned axes = 0;
  for (int d = 0; d < instruction->type.rank; d++) {
    int axis = instruction->has_layout ? (uint8_t)instruction->layout[d] : d;
    axes |= axis < IRC_MAX_RANK ? 1U << axis : 0;
  }
  return axes + 1 == 1U << instruction->type.rank ||
         broken(diag, instruction, "has a layout that does not name each axis once");
}

static bool check_function(const irc_module *module, const irc_function *function, irc_diag *diag) {
  enum { INSTRUCTIONS_PER_ARENA = 256 };
  irc_arena scratch = {0};
  for (irc_value v = 0; v < function->instructions.count && !irc_failed(diag); v++) {
    const irc_instruction *instruction = irc_at(function, v);
    bool needs_data = instruction->op == IRC_OP_CONST || instruction->op == IRC_OP_LOAD;
    if (!check_operands(function, v, diag) ||
        !check_type(module, function, instruction, &scratch, diag) ||
        !check_results(module, function, v, diag) || !check_lowering(module, instruction, diag) ||
        (needs_data && instruction->data == NULL && !broken(diag, instruction, "has no data"))) {
      irc_diag_at(diag, module, instruction);
    }
    if (v % INSTRUCTIONS_PER_ARENA == 0) {
      irc_arena_free(&scratch);
    }
  }
  irc_arena_free(&scratch);
  for (int i = 0; i < function->outputs.count; i++) {
    irc_value value = function->outputs.items[i].value;
    if (value < 0 || value >= function->instructions.count ||
        irc_at(function, value)->result_count == 0) {
      return irc_fail(diag, IRC_BAD_INPUT, "'%s' returns a value that it lacks", function->name);
    }
  }
  return !irc_failed(diag);
}

// Users know entries, states and inputs by their names, which IR text must be able to tell apart.
static bool check_names(const irc_module *module, irc_diag *diag) {
  irc_table states = {0};
  irc_table entries = {0};
  for (int i = 0; i < module->states.count; i++) {
    const char *name = module->states.items[i].name;
    if (irc_table_intern(&states, name, strlen(name), i) != i) {
      irc_fail(diag, IRC_BAD_INPUT, "two states are named '%%%s'", name);
    }
  }
  for (int i = 0; i < irc_entry_count(module); i++) {
    const irc_function *entry = irc_entry_function(module, i);
    if (irc_table_intern(&entries, entry->name, strlen(entry->name), i) != i) {
      irc_fail(diag, IRC_BAD_INPUT, "two entries are named '%s'", entry->name);
    }
    for (irc_value v = 0; v < entry->param_count; v++) {
      const char *name = irc_at(entry, v)->name;
      if (name != NULL && irc_table_find(&states, name, strlen(name)) >= 0) {
        irc_fail(diag, IRC_BAD_INPUT, "'%%%s' is both a state and an input", name);
      }
    }
  }
  irc_table_free(&states);
  irc_table_free(&entries);
  return !irc_failed(diag);
}

// `known` marks the dimensions that have a value. Returns one of the size's that has none, or NULL.
static const char *unknown_in(const irc_sizes *sizes, bool *known, int64_t size) {
  const irc_size_node *node = irc_size_node_of(sizes, size);
  if (node == NULL || known[irc_size_position(size)]) {
    return NULL;
  }
  const char *name = node->name;
  for (int i = 0; name == NULL && i < IRC_COUNT(node->operands); i++) {
    name = unknown_in(sizes, known, node->operands[i]);
  }
  known[irc_size_position(size)] = name == NULL;
  return name;
}

static bool check_known(const irc_sizes *sizes, bool *known, irc_ints used, irc_diag *diag) {
  for (int i = 0; i < used.count; i++) {
    const char *name = unknown_in(sizes, known, used.items[i]);
    if (name != NULL) {
      return irc_fail(diag, IRC_BAD_INPUT,
                      "the dimension '%s' has no value here: it is the extent of no input, and no "
                      "set_dim comes before",
                      name);
    }
  }
  return true;
}

static bool follow_sizes(const irc_module *module, const irc_function *function, bool *known,
                         irc_diag *diag);

static bool sets_dim(const irc_sizes *sizes, const bool *before, const bool *after) {
  for (int n = 0; n < sizes->nodes.count; n++) {
    if (after[n] && !before[n] && sizes->nodes.items[n].op == IRC_SIZE_DIM) {
      return true;
    }
  }
  return false;
}

// The functions of one instruction are alternatives, so each may set the same dimension. A loop may
// have no rounds, so what its body sets has no value after it.
static void follow_bodies(const irc_module *module, const irc_instruction *instruction, bool *known,
                          irc_diag *diag) {
  size_t count = (size_t)module->sizes->nodes.count;
  bool *before = memcpy(IRC_NEW(bool, 2 * count), known, count);
  int64_t times = instruction->op == IRC_OP_REPEAT ? irc_get_int(instruction, "times") : 1;
  bool surely_runs = times > 0 && instruction->op != IRC_OP_FOR && instruction->op != IRC_OP_WHILE;
  for (int i = 0; i < irc_body_count(instruction); i++) {
    const irc_function *body = irc_nth_body(module, instruction, i);
    bool *after = memcpy(before + count, before, count);
    follow_sizes(module, body, after, diag);
    if (times > 1 && sets_dim(module->sizes, before, after)) {
      follow_sizes(module, body, after, diag); // which finds it set twice
    }
    for (size_t n = 0; surely_runs && n < count; n++) {
      known[n] = after[n] && (i == 0 || known[n]);
    }
  }
  free(before);
}

static bool follow_sizes(const irc_module *module, const irc_function *function, bool *known,
                         irc_diag *diag) {
  const irc_sizes *sizes = module->sizes;
  for (irc_value v = 0; v < function->instructions.count && !irc_failed(diag); v++) {
    const irc_instruction *instruction = irc_at(function, v);
    if (instruction->op == IRC_OP_SET_DIM) {
      int position = irc_size_position(irc_get_int(instruction, "dim"));
      if (known[position]) {
        irc_fail(diag, IRC_BAD_INPUT, "the dimension '%s' already has a value",
                 sizes->nodes.items[position].name);
      }
      known[position] = true;
    } else if (irc_body(module, instruction) != NULL && instruction->op != IRC_OP_KERNEL) {
      follow_bodies(module, instruction, known, diag);
    }
    check_known(sizes, known, (irc_ints){instruction->type.dims, instruction->type.rank}, diag);
    for (int i = 0; i < instruction->attr_count; i++) {
      check_known(sizes, known, irc_attr_numbers(&instruction->attrs[i]), diag);
    }
    if (irc_failed(diag)) {
      irc_diag_at(diag, module, instruction);
    }
  }
  return !irc_failed(diag);
}

bool irc_check_sizes_known(const irc_module *module, irc_diag *diag) {
  const irc_sizes *sizes = module->sizes;
  if (sizes->full) {
    return irc_fail(diag, IRC_BAD_INPUT, "the program has too many different sizes");
  }
  for (int entry = 0; sizes->nodes.count > 0 && entry < irc_entry_count(module); entry++) {
    const irc_function *function = irc_entry_function(module, entry);
    bool *known = IRC_NEW(bool, sizes->nodes.count);
    for (irc_value v = 0; v < function->param_count; v++) {
      const irc_type *type = &irc_at(function, v)->type;
      for (int d = 0; d < type->rank; d++) {
        if (irc_size_is_dim(sizes, type->dims[d])) {
          known[irc_size_position(type->dims[d])] = true;
        }
      }
    }
    follow_sizes(module, function, known, diag);
    free(known);
  }
  return !irc_failed(diag);
}

bool irc_verify(irc_module *module, irc_diag *diag) {
  irc_function_order order = {0};
  bool ok = check_names(module, diag) && irc_order_functions(module, false, &order, diag);
  for (int i = 0; ok && i < order.count; i++) {
    ok = check_function(module, module->functions.items[order.items[i]], diag);
  }
  free(order.items);
  return ok && irc_check_sizes_known(module, diag);
}
