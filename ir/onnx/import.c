// Importing an ONNX model: the stages in order, and what happens on an error.
#include "ir/onnx/importer.h"

#include <stdarg.h>
#include <stdio.h>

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
  if (irc_failed(importer->diag) ||
      importer->draft.function->instructions.count > MOST_DRAFT_INSTRUCTIONS) {
    irc_onnx_fail(importer, "the model takes more than %d instructions once it is unrolled",
                  MOST_DRAFT_INSTRUCTIONS);
  }
}

static void import_model(irc_onnx_importer *importer) {
  const irc_proto_model *model = importer->model;
  const irc_proto_graph *graph = model->graph;
  irc_onnx_scope scope = {.id = importer->scope_count++};
  scope.opset = irc_onnx_opset(importer, model->opsets, 1);
  irc_onnx_cut(importer);
  irc_onnx_index_operators(importer);
  irc_onnx_import_inputs(importer, &scope);
  const irc_onnx_value *outputs = irc_onnx_import_graph(importer, &scope, graph);
  if (graph->outputs.count == 0) {
    irc_onnx_fail(importer, "the model has no outputs");
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    const char *name = graph->outputs.items[i].name;
    if (outputs[i].kind != IRC_ONNX_TENSOR || outputs[i].packed) {
      irc_onnx_fail(importer, "output '%s' is %s, which is not supported", name,
                    outputs[i].kind == IRC_ONNX_SEQUENCE ? "a sequence"
                    : outputs[i].packed                  ? "of packed integers"
                                                         : "an empty optional");
    }
    irc_return(&importer->draft, outputs[i].tensor, name);
  }
  irc_onnx_check(importer);
  irc_onnx_finish(importer);
}

static void import_or_unwind(irc_onnx_importer *importer) {
  if (setjmp(importer->on_error) == 0) {
    import_model(importer);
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
  free(importer->pending.items);
}

bool irc_onnx_import(irc_module *module, const void *bytes, size_t size,
                     const irc_read_options *options, irc_diag *diag) {
  const irc_read_options defaults = {0};
  irc_onnx_importer importer = {module, options != NULL ? options : &defaults, diag};
  importer.draft = (irc_builder){module, irc_function_new("main"), diag};
  importer.model = irc_onnx_read_message(bytes, size, &importer.arena, diag);
  if (importer.model != NULL) {
    import_or_unwind(&importer);
  }
  free_importer(&importer);
  if (irc_failed(diag)) {
    irc_diag_locate(diag, module->path, 0, 0);
  }
  return !irc_failed(diag);
}
