// Trying a way to import a node, and undoing it if it fails. Nothing is left that a user could see:
// no dimension, state, frozen input or note.
#include "ir/onnx/node/node.h"

#include <string.h>

// How far an import has come. The bounds that trials have found are not part of it, as each trial
// goes through the same attempts.
typedef struct {
  irc_value draft_end, followed, round;
  int functions, states, dims, sizes, bindings, evaluations, random_count, notes;
} checkpoint;

static checkpoint save(irc_onnx_importer *importer) {
  const irc_module *module = importer->module;
  irc_onnx_record_sources(importer);
  return (checkpoint){.draft_end = importer->draft.function->instructions.count,
                      .followed = importer->followed,
                      .round = importer->round,
                      .functions = module->functions.count,
                      .states = module->states.count,
                      .dims = module->dims.count,
                      .sizes = module->sizes->nodes.count,
                      .bindings = importer->bindings.count,
                      .evaluations = importer->evaluations.count,
                      .random_count = importer->random_count,
                      .notes = importer->notes.count};
}

static void forget(irc_table *table) {
  irc_table_free(table);
  *table = (irc_table){0};
}

static void restore_module(irc_module *module, const checkpoint *saved) {
  while (module->functions.count > saved->functions) {
    irc_function_free(module->functions.items[--module->functions.count]);
  }
  module->states.count = saved->states;
  module->dims.count = saved->dims;
  irc_size_rewind(module->sizes, saved->sizes);
}

static void restore(irc_onnx_importer *importer, const checkpoint *saved) {
  restore_module(importer->module, saved);
  while (importer->evaluations.count > saved->evaluations) {
    importer->facts.items[importer->evaluations.items[--importer->evaluations.count]].value = NULL;
  }
  for (int i = 0; i < saved->bindings; i++) {
    irc_onnx_binding *binding = &importer->bindings.items[i];
    if (binding->initializer != NULL && binding->value.tensor >= saved->draft_end) {
      binding->value.kind = IRC_ONNX_ABSENT;
    }
  }
  irc_function *draft = importer->draft.function;
  importer->instructions_undone += draft->instructions.count - saved->draft_end;
  draft->instructions.count = importer->facts.count = saved->draft_end;
  importer->followed = saved->followed;
  importer->round = saved->round;
  importer->random_count = saved->random_count;
  importer->notes.count = saved->notes;
  importer->pending.count = 0;
  forget(&importer->name_counts);
  forget(&importer->memory_numbers);
}

static bool run_guarded(irc_onnx_node *n, irc_onnx_way *way) {
  if (setjmp(n->importer->on_error) != 0) {
    return false;
  }
  way(n);
  irc_onnx_check(n->importer);
  return true;
}

bool irc_onnx_attempt(irc_onnx_node *n, irc_onnx_way *way, irc_diag *refusal) {
  irc_onnx_importer *importer = n->importer;
  irc_onnx_check(importer);
  jmp_buf outer;
  memcpy(outer, importer->on_error, sizeof outer);
  checkpoint saved = save(importer);
  bool done = run_guarded(n, way);
  memcpy(importer->on_error, outer, sizeof outer);
  if (done) {
    return true;
  }
  if (importer->diag->status != IRC_BAD_INPUT) {
    longjmp(importer->on_error, 1);
  }
  *refusal = *importer->diag;
  *importer->diag = (irc_diag){0};
  importer->node = n;
  restore(importer, &saved);
  return false;
}

void irc_onnx_run_or_decide(irc_onnx_node *n, irc_onnx_way *run, irc_onnx_way *decide) {
  irc_diag *refusals = irc_onnx_allocate(n, 2, sizeof *refusals);
  if (irc_onnx_attempt(n, run, &refusals[0]) || irc_onnx_attempt(n, decide, &refusals[1])) {
    return;
  }
  if (strcmp(refusals[0].message, refusals[1].message) == 0) {
    *n->importer->diag = refusals[0];
  } else {
    irc_fail(n->importer->diag, IRC_BAD_INPUT, "%s. Deciding it when compiling fails too: %s",
             refusals[0].message, refusals[1].message);
  }
  longjmp(n->importer->on_error, 1);
}
