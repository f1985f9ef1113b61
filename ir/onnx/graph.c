// Walking a graph: names and their scopes, nodes, subgraphs, and calls of the model's functions.
#include "ir/onnx/node/node.h"

#include <inttypes.h>
#include <string.h>

enum {
  MOST_SCOPE_DEPTH = 64,
  MOST_NODES = 1000000, // counting each call and each round of a loop
};

static const irc_text *binding_key(irc_onnx_importer *importer, const irc_onnx_scope *scope,
                                   const char *name) {
  importer->key.size = 0;
  irc_text_append(&importer->key, &scope->id, sizeof scope->id);
  irc_text_add(&importer->key, name);
  return &importer->key;
}

static void add_binding(irc_onnx_importer *importer, const irc_onnx_scope *scope, const char *name,
                        irc_onnx_binding binding) {
  const irc_text *key = binding_key(importer, scope, name);
  irc_table_put(&importer->binding_numbers, key->data, key->size, importer->bindings.count);
  IRC_PUSH(importer->bindings, binding);
}

static irc_onnx_binding *find_binding(irc_onnx_importer *importer, const irc_onnx_scope *scope,
                                      const char *name) {
  const irc_text *key = binding_key(importer, scope, name);
  int number = irc_table_find(&importer->binding_numbers, key->data, key->size);
  return number < 0 ? NULL : &importer->bindings.items[number];
}

void irc_onnx_bind(irc_onnx_importer *importer, const irc_onnx_scope *scope, const char *name,
                   irc_onnx_value value) {
  add_binding(importer, scope, name, (irc_onnx_binding){value});
  if (value.kind == IRC_ONNX_TENSOR && name[0] != '\0' &&
      irc_at(importer->draft.function, value.tensor)->name == NULL) {
    irc_set_name(&importer->draft, value.tensor, name);
  }
}

static irc_onnx_value look_up(irc_onnx_importer *importer, const irc_onnx_scope *scope,
                              const char *name) {
  if (name[0] == '\0') {
    return (irc_onnx_value){IRC_ONNX_ABSENT};
  }
  for (; scope != NULL; scope = scope->outer) {
    irc_onnx_binding *binding = find_binding(importer, scope, name);
    if (binding != NULL && binding->initializer != NULL && binding->value.kind == IRC_ONNX_ABSENT) {
      binding->value = irc_onnx_import_tensor(importer, binding->initializer);
      irc_set_name(&importer->draft, binding->value.tensor, name);
    }
    if (binding != NULL) {
      return binding->value;
    }
  }
  irc_onnx_fail(importer, "'%s' is not an input, an initializer or a node's output", name);
}

int irc_onnx_opset(irc_onnx_importer *importer, irc_proto_opsets imports, int inherited) {
  int highest = 0;
  for (int i = 0; i < imports.count; i++) {
    int64_t version = imports.items[i].version;
    if (!irc_onnx_is_standard(imports.items[i].domain)) {
      continue;
    }
    if (version < 1 || version > IRC_ONNX_NEWEST_OPSET) {
      irc_onnx_fail(importer, "opset %" PRId64 " is not supported: export at opset %d or lower",
                    version, IRC_ONNX_NEWEST_OPSET);
    }
    highest = (int)irc_max(highest, version);
  }
  return highest != 0 ? highest : inherited;
}

void irc_onnx_record_sources(irc_onnx_importer *importer) {
  irc_onnx_source *source = importer->node != NULL ? importer->node->source : NULL;
  while (importer->facts.count < importer->draft.function->instructions.count) {
    IRC_PUSH(importer->facts, (irc_onnx_fact){source});
  }
}

static const char *snake_case(irc_arena *arena, const char *name) {
  char *label = irc_arena_allocate(arena, 2 * strlen(name) + 1);
  char *end = label;
  for (const char *c = name; *c != '\0'; c++) {
    bool upper = *c >= 'A' && *c <= 'Z';
    if (upper && c > name && c[-1] >= 'a') {
      *end++ = '_';
    }
    *end++ = (char)(upper ? *c - 'A' + 'a' : *c);
  }
  return label;
}

static void count_work(irc_onnx_importer *importer) {
  if (++importer->nodes_imported > MOST_NODES) {
    irc_onnx_fail(importer, "the model has more than %d nodes once it is unrolled", MOST_NODES);
  }
}

static irc_onnx_scope inner_scope(irc_onnx_node *n) {
  if (n->scope->depth == MOST_SCOPE_DEPTH) {
    irc_onnx_fail(n->importer, "functions and subgraphs are nested more than %d deep",
                  MOST_SCOPE_DEPTH);
  }
  count_work(n->importer);
  irc_onnx_scope scope = *n->scope;
  scope.id = n->importer->scope_count++;
  scope.depth++;
  scope.outer = n->scope;
  return scope;
}

static void import_node(irc_onnx_importer *importer, const irc_onnx_scope *scope,
                        const irc_proto_node *proto);

static void call_function(irc_onnx_node *n, const irc_proto_function *function) {
  irc_onnx_importer *importer = n->importer;
  if (n->input_count > function->inputs.count || n->output_count > function->outputs.count) {
    irc_onnx_fail(importer, "it has %d inputs and %d outputs, but the function has %d and %d",
                  n->input_count, n->output_count, function->inputs.count, function->outputs.count);
  }
  irc_onnx_scope scope = inner_scope(n);
  scope.outer = NULL;
  scope.call = n;
  scope.function = function;
  scope.opset = irc_onnx_opset(importer, function->opsets, n->opset);
  for (int i = 0; i < function->inputs.count; i++) {
    add_binding(importer, &scope, function->inputs.items[i],
                (irc_onnx_binding){irc_onnx_any_input(n, i)});
  }
  for (int i = 0; i < function->nodes.count; i++) {
    import_node(importer, &scope, &function->nodes.items[i]);
  }
  for (int i = 0; i < n->output_count; i++) {
    n->outputs[i] = look_up(importer, &scope, function->outputs.items[i]);
  }
}

// Returns the type that the outputs go back to.
static irc_dtype widen_inputs(irc_onnx_node *n) {
  irc_dtype narrow = IRC_F32;
  for (int i = n->input_count - 1; i >= 0; i--) {
    irc_onnx_value *value = &n->inputs[i];
    if (value->kind == IRC_ONNX_TENSOR && irc_is_float(dtype_of(n, value->tensor))) {
      narrow = dtype_of(n, value->tensor);
      value->tensor = widened(n, value->tensor);
    }
  }
  return irc_is_half(narrow) ? narrow : IRC_F32;
}

static void apply_operator(irc_onnx_node *n, const irc_onnx_operator *row) {
  irc_arena *arena = &n->importer->arena;
  n->source->op = row->label != NULL ? row->label : snake_case(arena, row->name);
  n->variant = row->variant;
  irc_dtype narrow = row->widen ? widen_inputs(n) : IRC_F32;
  irc_value first = row->import(n);
  irc_onnx_check(n->importer);
  if (first != IRC_NO_VALUE) {
    irc_onnx_set_output(n, 0, first);
  }
  for (int i = 0; i < n->output_count; i++) {
    irc_onnx_value *value = &n->outputs[i];
    REQUIRE(n,
            first == IRC_NO_VALUE || value->kind != IRC_ONNX_ABSENT || !irc_onnx_wants_output(n, i),
            "output %d is not supported", i);
    if (value->kind == IRC_ONNX_TENSOR) {
      irc_value y = value->tensor;
      y = dtype_of(n, y) == IRC_F32 ? cast(n, y, narrow) : y;
      value->tensor = irc_onnx_simplify(n->importer, y);
    }
  }
}

// PyTorch lists a convolution under the batch norm that it has folded into it, and older exporters
// say nothing. In both cases, the name of its weight still does.
static const char *module_of(const irc_proto_node *node, irc_arena *arena) {
  static const char suffix[] = ".weight";
  const char *weight = node->inputs.count > 1 ? node->inputs.items[1] : "";
  int length = (int)strlen(weight) - (int)strlen(suffix);
  bool asks_weight = node->module != NULL ? strncmp(node->op_type, "Conv", strlen("Conv")) == 0
                                          : strchr(node->name, '/') == NULL;
  return asks_weight && length > 0 && strcmp(weight + length, suffix) == 0
             ? irc_arena_format(arena, "%.*s", (int)irc_min(length, 300), weight)
             : node->module;
}

static void import_node(irc_onnx_importer *importer, const irc_onnx_scope *scope,
                        const irc_proto_node *proto) {
  irc_arena *arena = &importer->arena;
  irc_onnx_node n = {importer, &importer->draft, scope, proto, .opset = scope->opset};
  n.source = IRC_ARENA_NEW(arena, irc_onnx_source, 1);
  n.source->name = irc_onnx_node_name(proto);
  n.source->module = module_of(proto, arena);
  if (scope->call != NULL) {
    n.source->module = scope->call->source->module;
    n.source->name =
        irc_arena_format(arena, "%.300s/%.100s", scope->call->source->name, n.source->name);
  }
  irc_onnx_record_sources(importer);
  irc_onnx_node *outer = importer->node;
  importer->node = &n;
  count_work(importer);

  n.input_count = proto->inputs.count;
  n.output_count = proto->outputs.count;
  n.inputs = irc_onnx_allocate(&n, n.input_count, sizeof *n.inputs);
  n.outputs = irc_onnx_allocate(&n, n.output_count, sizeof *n.outputs);
  const irc_onnx_operator *row = irc_onnx_find_operator(importer, proto);
  const irc_proto_function *function = irc_onnx_find_function(importer, proto);
  bool computable = true;
  // An unsupported operator's weights may be of an unsupported type too, and are left unread.
  for (int i = 0; (row != NULL || function != NULL) && i < n.input_count; i++) {
    n.inputs[i] = look_up(importer, scope, proto->inputs.items[i]);
    computable = computable && n.inputs[i].kind != IRC_ONNX_UNSUPPORTED;
  }
  if (row != NULL && computable) {
    apply_operator(&n, row);
  } else if (function != NULL) {
    call_function(&n, function);
  } else {
    importer->met_unsupported = true;
    for (int i = 0; i < n.output_count; i++) {
      n.outputs[i].kind = IRC_ONNX_UNSUPPORTED;
    }
  }
  irc_onnx_check(importer);
  for (int i = 0; i < n.output_count; i++) {
    irc_onnx_bind(importer, scope, proto->outputs.items[i], n.outputs[i]);
  }
  irc_onnx_record_sources(importer);
  importer->node = outer;
}

static void bind_initializers(irc_onnx_importer *importer, const irc_onnx_scope *scope,
                              const irc_proto_graph *graph) {
  for (int i = 0; i < graph->initializers.count; i++) {
    const irc_proto_tensor *tensor = &graph->initializers.items[i];
    count_work(importer);
    if (find_binding(importer, scope, tensor->name) == NULL) {
      add_binding(importer, scope, tensor->name, (irc_onnx_binding){.initializer = tensor});
    }
  }
  for (int i = 0; i < graph->sparse_initializers.count; i++) {
    const irc_proto_sparse *sparse = &graph->sparse_initializers.items[i];
    if (find_binding(importer, scope, sparse->values->name) == NULL) {
      irc_value dense = irc_onnx_import_sparse(importer, sparse);
      irc_onnx_bind(importer, scope, sparse->values->name, tensor_value(dense));
    }
  }
}

irc_onnx_value *irc_onnx_import_graph(irc_onnx_importer *importer, const irc_onnx_scope *scope,
                                      const irc_proto_graph *graph) {
  bind_initializers(importer, scope, graph);
  for (int i = 0; i < graph->nodes.count; i++) {
    if (scope->depth == 0) {
      importer->outermost = &graph->nodes.items[i];
      if (!irc_progress_go_on(&importer->options->progress, "importing",
                              (double)i / (double)graph->nodes.count, importer->diag)) {
        irc_onnx_check(importer);
      }
    }
    import_node(importer, scope, &graph->nodes.items[i]);
  }
  importer->outermost = scope->depth == 0 ? NULL : importer->outermost;
  irc_onnx_value *outputs = IRC_ARENA_NEW(&importer->arena, irc_onnx_value, graph->outputs.count);
  for (int i = 0; i < graph->outputs.count; i++) {
    count_work(importer);
    outputs[i] = look_up(importer, scope, graph->outputs.items[i].name);
    if (outputs[i].kind == IRC_ONNX_UNSUPPORTED) {
      irc_onnx_fail(importer, "an output needs an unsupported operator");
    }
  }
  return outputs;
}

int irc_onnx_sort_inputs(const irc_proto_graph *graph, int *positions) {
  irc_table initialized = {0};
  for (int i = 0; i < graph->initializers.count; i++) {
    const char *name = graph->initializers.items[i].name;
    irc_table_put(&initialized, name, strlen(name), 0);
  }
  for (int i = 0; i < graph->sparse_initializers.count; i++) {
    const char *name = graph->sparse_initializers.items[i].values->name;
    irc_table_put(&initialized, name, strlen(name), 0);
  }
  int count = 0;
  int required = 0;
  for (int defaults = 0; defaults < 2; defaults++) {
    required = count;
    for (int i = 0; i < graph->inputs.count; i++) {
      const char *name = graph->inputs.items[i].name;
      if ((irc_table_find(&initialized, name, strlen(name)) >= 0) == defaults) {
        positions[count++] = i;
      }
    }
  }
  irc_table_free(&initialized);
  return required;
}

irc_onnx_value *irc_onnx_import_subgraph(irc_onnx_node *node, const irc_proto_graph *graph,
                                         const irc_onnx_value *inputs, int input_count) {
  int *positions = NULL;
  if (graph->inputs.count != input_count) {
    positions = irc_onnx_allocate(node, graph->inputs.count, sizeof *positions);
    int required = irc_onnx_sort_inputs(graph, positions);
    REQUIRE(node, required == input_count, "its subgraph should take %d inputs, but takes %d",
            input_count, required);
  }
  irc_onnx_scope scope = inner_scope(node);
  for (int i = 0; i < input_count; i++) {
    const char *name = graph->inputs.items[positions != NULL ? positions[i] : i].name;
    add_binding(node->importer, &scope, name, (irc_onnx_binding){inputs[i]});
  }
  return irc_onnx_import_graph(node->importer, &scope, graph);
}
