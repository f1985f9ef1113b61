// What must hold of anything that a reader accepts.
#include "ir/interpreter.h"
#include "ir/print.h"
#include "ir/read.h"
#include "ir/verify.h"
#include "passes/pass.h"
#include "passes/support/constants.h"
#include "test/fuzz/fuzz.h"

#include <stdio.h>
#include <string.h>

// Past these, a program would only slow the search.
enum { MOST_REPEATS = 16, MOST_WORK = 1 << 15 };

static void require(bool holds, const char *what, const char *detail) {
  if (!holds) {
    fprintf(stderr, "%s: %s\n", what, detail);
    abort();
  }
}

bool irc_fuzz_once(const void *bytes, size_t size, irc_diag *diag) {
  bool accepted = irc_fuzz_read(bytes, size, diag);
  require(accepted == !irc_failed(diag), "the result and the status disagree", diag->message);
  require(accepted || diag->message[0] != '\0', "refused", "there is no message");
  return accepted;
}

void irc_fuzz_check_tensor(const irc_tensor *tensor) {
  irc_diag diag = {0};
  require(irc_type_check(&tensor->type, &diag), "a bad type was accepted", diag.message);
  require(irc_tensor_compare(tensor, tensor, (irc_tolerance){0}).mismatches == 0,
          "a tensor differs from itself", irc_type_name(&tensor->type).text);
}

bool irc_fuzz_read_tensor(irc_fuzz_tensor_reader *reader, const void *bytes, size_t size,
                          irc_diag *diag) {
  irc_store store = {0};
  irc_tensor tensor;
  bool accepted = reader(bytes, size, &store, &tensor, diag);
  if (accepted) {
    irc_fuzz_check_tensor(&tensor);
  }
  irc_store_free(&store);
  return accepted;
}

static void check_printing(irc_module *module) {
  irc_diag diag = {0};
  irc_text first = {0};
  irc_text second = {0};
  require(irc_print(module, &first, &diag), "cannot print", diag.message);
  irc_module *again = irc_parse(module->path, first.data, first.size, NULL, &diag);
  require(again != NULL, diag.message, first.data);
  require(irc_print(again, &second, &diag), "cannot print again", diag.message);
  require(strcmp(first.data, second.data) == 0, first.data, second.data);
  irc_module_free(again);
  irc_text_free(&first);
  irc_text_free(&second);
}

static bool is_slow_to_print(const irc_module *module) {
  double elements = 0;
  for (int i = 0; i < module->functions.count; i++) {
    const irc_function *function = module->functions.items[i];
    for (irc_value v = 0; v < function->instructions.count; v++) {
      const irc_instruction *instruction = irc_at(function, v);
      elements += instruction->op == IRC_OP_CONST ? (double)irc_type_count(&instruction->type) : 0;
    }
  }
  return elements > MOST_WORK;
}

static bool is_slow_to_inline(const irc_module *module) {
  for (int i = 0; i < module->functions.count; i++) {
    const irc_function *function = module->functions.items[i];
    for (irc_value v = 0; v < function->instructions.count; v++) {
      const irc_instruction *instruction = irc_at(function, v);
      if (instruction->op == IRC_OP_REPEAT && irc_get_int(instruction, "times") > MOST_REPEATS) {
        return true;
      }
    }
  }
  return false;
}

static bool is_quick_to_run(const irc_function *entry) {
  double work = 0;
  for (irc_value v = 0; v < entry->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(entry, v);
    if (instruction->op == IRC_OP_DELAY || irc_body_count(instruction) > 0) {
      return false;
    }
    work += (double)irc_type_count(&instruction->type);
    work += irc_op_is(instruction->op, IRC_TRAIT_CONTRACTION)
                ? irc_evaluation_work(entry, instruction)
                : 0;
  }
  return work <= MOST_WORK;
}

// On zeros. An `expect` or an `assume` may fail, so only a crash is a finding.
static void run(irc_module *module, int number, void *const *states) {
  const irc_function *entry = irc_entry_function(module, number);
  irc_diag diag = {0};
  irc_store store = {0};
  irc_tensor *tensors = IRC_NEW(irc_tensor, entry->param_count + entry->outputs.count);
  for (irc_value v = 0; v < entry->param_count; v++) {
    const irc_type *type = &irc_at(entry, v)->type;
    tensors[v] = (irc_tensor){*type, irc_store_allocate(&store, irc_type_bytes(type), &diag)};
  }
  irc_interpret_entry(module, number, states, tensors, tensors + entry->param_count, &store, NULL,
                      &diag);
  free(tensors);
  irc_store_free(&store);
}

static void run_entries(irc_module *module) {
  double elements = 0;
  for (int i = 0; i < module->states.count; i++) {
    elements += (double)irc_type_count(&module->states.items[i].type);
  }
  irc_store store = {0};
  void **states =
      elements <= MOST_WORK ? irc_interpreter_states(module, &store, &(irc_diag){0}) : NULL;
  for (int i = irc_entry_count(module) - 1; i >= 0; i--) {
    if (is_quick_to_run(irc_entry_function(module, i))) {
      run(module, i, states);
    }
  }
  irc_store_free(&store);
}

void irc_fuzz_check_module(irc_module *module) {
  irc_diag diag = {0};
  require(irc_verify(module, &diag), "an invalid program was accepted", diag.message);
  if (!is_slow_to_print(module)) {
    check_printing(module);
  }
  irc_pipeline pipeline = {"inline,expand"};
  if (!is_slow_to_inline(module) &&
      irc_run_passes(module, &pipeline, &(irc_pass_facts){0}, NULL, &diag)) {
    run_entries(module);
  }
}
