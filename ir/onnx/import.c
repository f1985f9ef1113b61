// Importing an ONNX model: the stages in order, and what happens on an error.
#include "ir/onnx/past.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MOST_DRAFT_INSTRUCTIONS = 2000000 };

void irc_onnx_fail(irc_onnx_importer *importer, const char *format, ...) {
  char message[sizeof importer->diag->message];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  irc_fail(importer->diag, IRC_BAD_INPUT, "%s", message);
  const irc_onnx_node *node = importer->node;
  if (node != NULL) {
    irc_diag_prefix(importer->diag, "node '%.400s' (%.60s): ", node->source->name,
                    node->proto->op_type);
  }
  longjmp(importer->on_error, 1);
}

void irc_onnx_check(irc_onnx_importer *importer) {
  int64_t built = importer->draft.function->instructions.count + importer->instructions_undone;
  if (irc_failed(importer->diag) || built > MOST_DRAFT_INSTRUCTIONS) {
    irc_onnx_fail(importer, "the model takes more than %d instructions once it is unrolled",
                  MOST_DRAFT_INSTRUCTIONS);
  }
}

void irc_onnx_note(irc_onnx_importer *importer, const char *format, ...) {
  char note[sizeof importer->diag->message];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(note, sizeof note, format, arguments);
  va_end(arguments);
  IRC_PUSH(importer->notes, irc_arena_string(&importer->arena, note));
}

static void import_model(irc_onnx_importer *importer) {
  const irc_proto_model *model = importer->model;
  const irc_proto_graph *graph = model->graph;
  irc_onnx_scope scope = {.id = importer->scope_count++};
  scope.opset = irc_onnx_opset(importer, model->opsets, 1);
  if (!importer->model->is_cut) {
    irc_onnx_cut(importer);
  }
  irc_onnx_index_operators(importer);
  irc_onnx_import_inputs(importer, &scope);
  const irc_onnx_value *outputs = irc_onnx_import_graph(importer, &scope, graph);
  if (graph->outputs.count == 0) {
    irc_onnx_fail(importer, "the model has no outputs");
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    const char *name = graph->outputs.items[i].name;
    if (outputs[i].kind != IRC_ONNX_TENSOR) {
      irc_onnx_fail(importer, "output '%s' is %s, which is not supported", name,
                    outputs[i].kind == IRC_ONNX_SEQUENCE ? "a sequence" : "an empty optional");
    }
    if (!irc_onnx_store_present(importer, name, outputs[i].tensor)) {
      irc_return(&importer->draft, outputs[i].tensor, name);
    }
  }
  irc_onnx_check(importer);
  irc_onnx_check_dims(importer);
  irc_onnx_finish(importer);
}

static void import_or_unwind(irc_onnx_importer *importer) {
  if (setjmp(importer->on_error) == 0) {
    memcpy(importer->on_end, importer->on_error, sizeof importer->on_end);
    import_model(importer);
  } else if (importer->is_trial) {
    return;
  } else if (importer->met_unsupported) {
    *importer->diag = (irc_diag){0};
    irc_onnx_list_unsupported(importer);
    irc_fail(importer->diag, IRC_BAD_INPUT, "%s", irc_text_string(&importer->problems));
  } else if (importer->outermost != NULL && importer->diag->status == IRC_BAD_INPUT) {
    importer->problems.size = 0;
    irc_text_add(&importer->problems, importer->diag->message);
    irc_onnx_suggest_cut(importer, importer->outermost);
    snprintf(importer->diag->message, sizeof importer->diag->message, "%s",
             importer->problems.data);
  }
}

static void free_importer(irc_onnx_importer *importer) {
  irc_function_free(importer->draft.function);
  free(importer->facts.items);
  irc_table_free(&importer->operator_numbers);
  irc_table_free(&importer->function_numbers);
  irc_table_free(&importer->binding_numbers);
  irc_table_free(&importer->file_numbers);
  free((void *)importer->operators.items);
  free(importer->bindings.items);
  free(importer->files.items);
  irc_arena_free(&importer->arena);
  irc_store_free(&importer->evaluated);
  irc_text_free(&importer->key);
  irc_text_free(&importer->problems);
  free(importer->evaluations.items);
  free(importer->pending.items);
  free(importer->bounds.items);
  irc_table_free(&importer->name_counts);
  irc_table_free(&importer->memory_numbers);
  free(importer->memories.items);
  free((void *)importer->notes.items);
}

static irc_onnx_importer new_importer(irc_module *module, irc_proto_model *model,
                                      const irc_read_options *options, irc_diag *diag) {
  return (irc_onnx_importer){module, options, diag, .model = model,
                             .draft = {module, irc_function_new("main"), diag}};
}

// The trial's program sets the dimension too, so that it makes up the same inputs.
_Noreturn static void end_trial(irc_onnx_importer *importer, const char *name, irc_value count) {
  memcpy(importer->on_error, importer->on_end, sizeof importer->on_end);
  irc_builder *b = &importer->draft;
  count = irc_cast(b, irc_reshape(b, count, NULL, 0), IRC_I64);
  irc_set_dim(b, irc_size_dim(importer->module->sizes, name, 0, IRC_ONNX_UNBOUNDED), count);
  irc_return(b, count, name);
  importer->node = NULL;
  irc_onnx_check(importer);
  irc_onnx_finish(importer);
  longjmp(importer->on_error, 1);
}

// Compiling consumes a module, so the model is imported again, as far as this same extent.
int64_t irc_onnx_try(irc_onnx_importer *importer, const char *name, irc_value count) {
  if (importer->is_trial) {
    end_trial(importer, name, count);
  }
  irc_read_options quiet = *importer->options;
  quiet.progress = (irc_progress){0};
  irc_diag diag = {0};
  irc_module *module = irc_module_new(importer->module->path);
  irc_onnx_importer trial = new_importer(module, importer->model, &quiet, &diag);
  trial.is_trial = true;
  trial.freezes_data = importer->freezes_data;
  for (int i = 0; i < importer->bounds.count; i++) {
    IRC_PUSH(trial.bounds, importer->bounds.items[i]);
  }
  if (quiet.run == NULL) {
    irc_fail(&diag, IRC_BAD_INPUT, "this reader runs nothing");
  } else {
    import_or_unwind(&trial);
  }
  free_importer(&trial);
  int64_t needed = irc_failed(&diag) || quiet.run == NULL ? 0 : quiet.run(module, &quiet, &diag);
  irc_module_free(module);
  if (irc_failed(&diag)) {
    irc_onnx_fail(importer,
                  "dimension '%s' is computed here, and needs a bound: use --dim %s=0..N. A trial "
                  "run found none: %.1000s",
                  name, name, diag.message);
  }
  return needed;
}

// Returns whether any extent was left for the runs to compute.
static bool import_once(irc_module *module, irc_proto_model *model, const irc_read_options *options,
                        bool freezes_data, irc_diag *diag) {
  irc_onnx_importer importer = new_importer(module, model, options, diag);
  importer.freezes_data = freezes_data;
  import_or_unwind(&importer);
  for (int i = 0; !irc_failed(diag) && i < importer.notes.count; i++) {
    irc_progress_note(&options->progress, importer.notes.items[i]);
  }
  free_importer(&importer);
  return importer.computed_dims > 0;
}

// Where an operator needs an extent fixed that was left to vary, the given inputs may fix it.
static void import_frozen(irc_module *module, irc_proto_model *model,
                          const irc_read_options *options, irc_diag *diag) {
  irc_module *other = irc_module_new(module->path);
  irc_module failed = *module;
  *module = *other;
  module->store = failed.store; // it may hold the model's bytes
  failed.store = other->store;
  *other = failed;
  irc_module_free(other);
  irc_diag refusal = {0};
  import_once(module, model, options, true, &refusal);
  *diag = irc_failed(&refusal) ? *diag : refusal;
}

bool irc_onnx_import(irc_module *module, const void *bytes, size_t size,
                     const irc_read_options *options, irc_diag *diag) {
  const irc_read_options defaults = {0};
  options = options != NULL ? options : &defaults;
  irc_arena arena = {0};
  irc_proto_model *model = irc_onnx_read_message(bytes, size, &arena, diag);
  if (model != NULL && import_once(module, model, options, false, diag) && irc_failed(diag) &&
      options->input_count > 0) {
    import_frozen(module, model, options, diag);
  }
  irc_arena_free(&arena);
  if (irc_failed(diag)) {
    irc_diag_locate(diag, module->path, 0, 0);
  }
  return !irc_failed(diag);
}
