// Finding what a node's type stands for, and listing the types that stand for nothing.
#include "ir/onnx/families.h"
#include "ir/onnx/importer.h"

#include <string.h>

const irc_onnx_family *irc_onnx_family_at(int position) {
  static const irc_onnx_family *const families[] = {
      &irc_onnx_arithmetic, &irc_onnx_activations,  &irc_onnx_constants, &irc_onnx_shapes,
      &irc_onnx_slicing,    &irc_onnx_indexing,     &irc_onnx_selecting, &irc_onnx_reductions,
      &irc_onnx_products,   &irc_onnx_convolutions, &irc_onnx_norms,     &irc_onnx_resizing,
      &irc_onnx_sampling,   &irc_onnx_attention,    &irc_onnx_recurrent, &irc_onnx_quantising,
      &irc_onnx_losses,     &irc_onnx_signals,      &irc_onnx_random,    &irc_onnx_branches,
      &irc_onnx_loops,      &irc_onnx_sequences,    &irc_onnx_fused,     &irc_onnx_fused_norms,
      &irc_onnx_multi_head, &irc_onnx_decoders,     &irc_onnx_blocks,    &irc_onnx_qlinear,
  };
  return position < IRC_COUNT(families) ? families[position] : NULL;
}

bool irc_onnx_is_standard(const char *domain) {
  return domain[0] == '\0' || strcmp(domain, "ai.onnx") == 0;
}

// Such as "Conv", "com.example.Layer" or "com.example.Layer:overload".
static const irc_text *full_name(irc_onnx_importer *importer, const char *domain, const char *name,
                                 const char *overload) {
  irc_text *key = &importer->key;
  key->size = 0;
  if (!irc_onnx_is_standard(domain)) {
    irc_text_format(key, "%s.", domain);
  }
  irc_text_add(key, name);
  if (overload[0] != '\0') {
    irc_text_format(key, ":%s", overload);
  }
  return key;
}

static const irc_text *type_name(irc_onnx_importer *importer, const irc_proto_node *node) {
  return full_name(importer, node->domain, node->op_type, node->overload);
}

void irc_onnx_index_operators(irc_onnx_importer *importer) {
  const irc_onnx_family *family = NULL;
  for (int position = 0; (family = irc_onnx_family_at(position)) != NULL; position++) {
    for (int i = 0; i < family->count; i++) {
      const irc_onnx_operator *row = &family->operators[i];
      const irc_text *key = full_name(importer, family->domain, row->name, "");
      irc_table_put(&importer->operator_numbers, key->data, key->size, importer->operators.count);
      IRC_PUSH(importer->operators, row);
    }
  }
  for (int i = 0; i < importer->model->functions.count; i++) {
    const irc_proto_function *function = &importer->model->functions.items[i];
    const irc_text *key = full_name(importer, function->domain, function->name, function->overload);
    irc_table_put(&importer->function_numbers, key->data, key->size, i);
  }
}

const irc_onnx_operator *irc_onnx_find_operator(irc_onnx_importer *importer,
                                                const irc_proto_node *node) {
  const irc_text *key = type_name(importer, node);
  int number = irc_table_find(&importer->operator_numbers, key->data, key->size);
  return number < 0 ? NULL : importer->operators.items[number];
}

const irc_proto_function *irc_onnx_find_function(irc_onnx_importer *importer,
                                                 const irc_proto_node *node) {
  const irc_text *key = type_name(importer, node);
  int number = irc_table_find(&importer->function_numbers, key->data, key->size);
  return number < 0 ? NULL : &importer->model->functions.items[number];
}

irc_text *irc_onnx_add_problem(irc_onnx_importer *importer) {
  if (importer->problems.size != 0) {
    irc_text_add(&importer->problems, "; ");
  }
  return &importer->problems;
}

typedef struct {
  const irc_proto_node *first;
  int count;
} unsupported_type;

typedef struct {
  irc_table numbers;
  IRC_VECTOR(unsupported_type) types;
  IRC_VECTOR(const irc_proto_function *) called;
  bool *is_called; // by the function's position
} unsupported_list;

static void collect(irc_onnx_importer *importer, irc_proto_nodes nodes, unsupported_list *list) {
  for (int i = 0; i < nodes.count; i++) {
    const irc_proto_node *node = &nodes.items[i];
    const irc_proto_function *function = irc_onnx_find_function(importer, node);
    if (function != NULL) {
      bool *is_called = &list->is_called[function - importer->model->functions.items];
      if (!*is_called) {
        IRC_PUSH(list->called, function);
      }
      *is_called = true;
    } else if (irc_onnx_find_operator(importer, node) == NULL) {
      const irc_text *key = type_name(importer, node);
      int number = irc_table_intern(&list->numbers, key->data, key->size, list->types.count);
      if (number == list->types.count) {
        IRC_PUSH(list->types, (unsupported_type){node});
      }
      list->types.items[number].count++;
    }
    for (int j = 0; j < node->attributes.count; j++) {
      const irc_proto_graph *graph = node->attributes.items[j].graph;
      if (graph != NULL) {
        collect(importer, graph->nodes, list);
      }
    }
  }
}

static unsupported_list find_unsupported(irc_onnx_importer *importer, irc_proto_nodes nodes) {
  unsupported_list list = {.is_called = IRC_NEW(bool, importer->model->functions.count)};
  collect(importer, nodes, &list);
  for (int i = 0; i < list.called.count; i++) {
    collect(importer, list.called.items[i]->nodes, &list);
  }
  irc_table_free(&list.numbers);
  free((void *)list.called.items);
  free(list.is_called);
  return list;
}

bool irc_onnx_supports(irc_onnx_importer *importer, const irc_proto_node *node) {
  irc_proto_node copy = *node;
  unsupported_list list = find_unsupported(importer, (irc_proto_nodes){&copy, 1});
  free(list.types.items);
  return list.types.count == 0;
}

void irc_onnx_list_unsupported(irc_onnx_importer *importer) {
  unsupported_list list = find_unsupported(importer, importer->model->graph->nodes);
  irc_text *text = &importer->problems;
  if (list.types.count != 0) {
    irc_text_format(irc_onnx_add_problem(importer),
                    "unsupported operator%s: ", list.types.count > 1 ? "s" : "");
  }
  bool from_onnx_runtime = false;
  for (int i = 0; i < list.types.count; i++) {
    const unsupported_type *type = &list.types.items[i];
    from_onnx_runtime |= strstr(type->first->domain, "com.microsoft") != NULL;
    irc_text_format(text, "%s%s (node '%s'", i > 0 ? ", " : "",
                    type_name(importer, type->first)->data, irc_onnx_node_name(type->first));
    if (type->count > 1) {
      irc_text_format(text, " and %d more", type->count - 1);
    }
    irc_text_add(text, ")");
  }
  if (from_onnx_runtime) {
    irc_text_add(text,
                 ": use the model as it was exported, before ONNX Runtime's tools rewrote it");
  }
  if (list.types.count != 0) {
    irc_onnx_suggest_cut(importer, NULL);
  }
  free(list.types.items);
}
