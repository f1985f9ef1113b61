// cse: computes equal instructions once.
#include "passes/pass.h"
#include "passes/support/match.h"
#include "passes/support/rewrite.h"
#include "runtime/base/table.h"

#include <string.h>

// Larger constants are equal only when they share their data, so that no weight is read.
enum { MOST_COMPARED_BYTES = 1024 };

static void add_integer(irc_text *key, int64_t value) {
  irc_text_append(key, &value, sizeof value);
}

static void add_list(irc_text *key, const int64_t *items, int count) {
  add_integer(key, count);
  for (int i = 0; i < count; i++) {
    add_integer(key, items[i]);
  }
}

static void add_attribute(irc_text *key, const irc_attr *attr) {
  if (attr->kind == IRC_ATTR_INTS) {
    add_list(key, attr->list.items, attr->list.count);
  } else if (attr->kind == IRC_ATTR_STRING) {
    irc_text_append(key, attr->string, strlen(attr->string) + 1);
  } else {
    add_integer(key, attr->integer); // a float's bits too
  }
}

static void add_data(irc_text *key, const irc_instruction *constant) {
  size_t bytes = constant->splat ? (size_t)irc_dtype_size(constant->type.dtype)
                                 : irc_type_bytes(&constant->type);
  add_integer(key, (int64_t)bytes);
  if (bytes > MOST_COMPARED_BYTES) {
    add_integer(key, (int64_t)(intptr_t)constant->data);
  } else if (bytes > 0) {
    irc_text_append(key, constant->data, bytes);
  }
}

static void describe(const irc_instruction *instruction, const irc_value *operands, irc_text *key) {
  irc_op op = instruction->op;
  key->size = 0;
  add_integer(key, op * IRC_DTYPE_COUNT + instruction->type.dtype);
  add_list(key, instruction->type.dims, instruction->type.rank);
  bool swap = irc_op_is(op, IRC_TRAIT_COMMUTATIVE) && operands[0] > operands[1];
  for (int i = 0; i < instruction->operand_count; i++) {
    add_integer(key, operands[swap ? 1 - i : i]);
  }
  for (int i = 0; i < instruction->attr_count; i++) {
    add_attribute(key, &instruction->attrs[i]);
  }
  if (op == IRC_OP_CONST) {
    add_data(key, instruction);
  }
}

bool irc_pass_cse(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                  irc_diag *diag) {
  (void)facts;
  if (irc_is_scheduled(function)) {
    return true;
  }
  irc_table seen = {0};
  irc_text key = {0};
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  while (irc_rewrite_next(&r)) {
    if (irc_is_pure(r.instruction)) {
      describe(r.instruction, r.operands, &key);
      irc_value first = irc_table_intern(&seen, key.data, key.size, r.first_built);
      if (first != r.first_built) {
        irc_rewrite_replace(&r, first);
      }
    }
  }
  irc_table_free(&seen);
  irc_text_free(&key);
  return irc_rewrite_end(&r);
}
