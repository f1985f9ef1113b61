// Cutting a model at values inside it, as --output and --input ask, and suggesting where to.
#include "ir/onnx/importer.h"

#include <string.h>

enum { MOST_SUGGESTED = 4 };

typedef IRC_VECTOR(const char *) name_list;

static bool same(const char *a, const char *b) {
  return strcmp(a, b) == 0;
}

static bool has(const irc_table *set, const char *name) {
  return irc_table_find(set, name, strlen(name)) >= 0;
}

static void include(irc_table *set, const char *name) {
  if (name[0] != '\0') {
    irc_table_put(set, name, strlen(name), 0);
  }
}

// What a node reads, in its subgraphs too.
static void list_reads(const irc_proto_node *node, name_list *names) {
  for (int i = 0; i < node->inputs.count; i++) {
    IRC_PUSH(*names, node->inputs.items[i]);
  }
  for (int i = 0; i < node->attributes.count; i++) {
    const irc_proto_graph *graph = node->attributes.items[i].graph;
    for (int j = 0; graph != NULL && j < graph->nodes.count; j++) {
      list_reads(&graph->nodes.items[j], names);
    }
    for (int j = 0; graph != NULL && j < graph->outputs.count; j++) {
      IRC_PUSH(*names, graph->outputs.items[j].name);
    }
  }
}

const irc_proto_port *irc_onnx_find_port(irc_proto_ports ports, const char *name) {
  for (int i = 0; i < ports.count; i++) {
    if (same(ports.items[i].name, name)) {
      return &ports.items[i];
    }
  }
  return NULL;
}

static void append_port(irc_onnx_importer *importer, irc_proto_ports *ports, irc_proto_port port) {
  irc_proto_port *items = IRC_ARENA_NEW(importer->model->arena, irc_proto_port, ports->count + 1);
  for (int i = 0; i <= ports->count; i++) {
    items[i] = i < ports->count ? ports->items[i] : port;
  }
  *ports = (irc_proto_ports){items, ports->count + 1};
}

// Where a node names the value among its outputs, or NULL.
static const char **find_result(const irc_proto_graph *graph, const char *name) {
  for (int i = 0; name[0] != '\0' && i < graph->nodes.count; i++) {
    irc_proto_strings outputs = graph->nodes.items[i].outputs;
    for (int j = 0; j < outputs.count; j++) {
      if (same(outputs.items[j], name)) {
        return &outputs.items[j];
      }
    }
  }
  return NULL;
}

static bool is_initializer(const irc_proto_graph *graph, const char *name) {
  for (int i = 0; i < graph->initializers.count; i++) {
    if (same(graph->initializers.items[i].name, name)) {
      return true;
    }
  }
  for (int i = 0; i < graph->sparse_initializers.count; i++) {
    if (same(graph->sparse_initializers.items[i].values->name, name)) {
      return true;
    }
  }
  return false;
}

// A report names nodes, so a node's name stands for its first output.
static const char *value_named(irc_onnx_importer *importer, const char *name) {
  const irc_proto_graph *graph = importer->model->graph;
  if (find_result(graph, name) != NULL || irc_onnx_find_port(graph->inputs, name) != NULL ||
      is_initializer(graph, name)) {
    return name;
  }
  irc_suggestion suggestion = {name};
  for (int i = 0; i < graph->nodes.count; i++) {
    const irc_proto_node *node = &graph->nodes.items[i];
    for (int j = 0; j < node->outputs.count; j++) {
      if (node->outputs.items[j][0] != '\0' && same(node->name, name)) {
        return node->outputs.items[j];
      }
      irc_suggest(&suggestion, node->outputs.items[j]);
    }
  }
  if (suggestion.best != NULL && suggestion.best[0] != '\0') {
    irc_onnx_fail(importer, "the model has no value '%s'; did you mean '%s'?", name,
                  suggestion.best);
  }
  irc_onnx_fail(importer, "the model has no value '%s' in its main graph", name);
}

static irc_proto_port declaration_of(const irc_proto_graph *graph, const char *name) {
  const irc_proto_port *port = irc_onnx_find_port(graph->outputs, name);
  port = port != NULL ? port : irc_onnx_find_port(graph->values, name);
  return port != NULL ? *port : (irc_proto_port){name};
}

// A name that is no value's is left for whoever binds the inputs to refuse. So is a final output,
// which an archive may hold as the expected result.
static bool cut_above(irc_onnx_importer *importer, const char *name) {
  irc_proto_graph *graph = importer->model->graph;
  const char **result = find_result(graph, name);
  if (irc_onnx_find_port(graph->inputs, name) != NULL ||
      irc_onnx_find_port(graph->outputs, name) != NULL ||
      (result == NULL && !is_initializer(graph, name))) {
    return false;
  }
  irc_proto_port port = declaration_of(graph, name);
  port.is_inner = true;
  append_port(importer, &graph->inputs, port);
  if (result != NULL) {
    *result = "";
  }
  return true;
}

static void mark_unused_inputs(irc_proto_graph *graph) {
  name_list names = {0};
  irc_table used = {0};
  for (int i = 0; i < graph->nodes.count; i++) {
    list_reads(&graph->nodes.items[i], &names);
  }
  for (int i = 0; i < names.count; i++) {
    include(&used, names.items[i]);
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    include(&used, graph->outputs.items[i].name);
  }
  for (int i = 0; i < graph->inputs.count; i++) {
    graph->inputs.items[i].is_cut_off = !has(&used, graph->inputs.items[i].name);
  }
  free((void *)names.items);
  irc_table_free(&used);
}

void irc_onnx_cut(irc_onnx_importer *importer) {
  const irc_read_options *options = importer->options;
  irc_proto_graph *graph = importer->model->graph;
  irc_proto_ports outputs = {0};
  for (const char *rest = options->outputs; rest != NULL;) {
    const char *name = value_named(importer, irc_next_name(&rest, importer->model->arena));
    append_port(importer, &outputs, declaration_of(graph, name));
  }
  bool is_cut = outputs.count > 0;
  graph->outputs = is_cut ? outputs : graph->outputs;
  for (int i = 0; i < options->input_count; i++) {
    is_cut |= options->inputs[i].name != NULL && cut_above(importer, options->inputs[i].name);
  }
  irc_onnx_order_nodes(importer);
  importer->model->is_cut = true;
  if (is_cut) {
    mark_unused_inputs(graph);
  }
}

typedef struct {
  irc_table lost;     // values that a refused node leads to
  irc_table computed; // from the inputs' elements, by nodes that are not refused
  irc_table listed;
  name_list last;  // the computed values that the lost ones come from
  name_list first; // the results of refused nodes that other nodes read
} frontier;

static void list_once(frontier *f, name_list *list, const char *name) {
  if (!has(&f->listed, name)) {
    include(&f->listed, name);
    IRC_PUSH(*list, name);
  }
}

static void find_frontier(irc_onnx_importer *importer, const irc_proto_node *refused, frontier *f) {
  const irc_proto_graph *graph = importer->model->graph;
  irc_table inputs = {0};
  irc_table results = {0};
  for (int i = 0; i < graph->inputs.count; i++) {
    include(&inputs, graph->inputs.items[i].name);
  }
  name_list reads = {0};
  for (int i = 0; i < graph->nodes.count; i++) {
    const irc_proto_node *node = &graph->nodes.items[i];
    bool is_refused = refused != NULL ? node == refused : !irc_onnx_supports(importer, node);
    bool is_lost = is_refused;
    bool computes = false;
    reads.count = 0;
    list_reads(node, &reads);
    for (int j = 0; j < reads.count; j++) {
      is_lost |= has(&f->lost, reads.items[j]);
      computes |= has(&f->computed, reads.items[j]) || has(&inputs, reads.items[j]);
    }
    for (int j = 0; is_lost && j < reads.count; j++) {
      if (has(&f->computed, reads.items[j])) {
        list_once(f, &f->last, reads.items[j]);
      } else if (!is_refused && has(&results, reads.items[j])) {
        list_once(f, &f->first, reads.items[j]);
      }
    }
    computes &= !same(node->op_type, "Shape") && !same(node->op_type, "Size");
    for (int j = 0; j < node->outputs.count; j++) {
      include(&results, is_refused ? node->outputs.items[j] : "");
      include(is_lost ? &f->lost : &f->computed, is_lost || computes ? node->outputs.items[j] : "");
    }
  }
  free((void *)reads.items);
  irc_table_free(&inputs);
  irc_table_free(&results);
}

const char *irc_onnx_quote_for(const char *word) {
  return strpbrk(word, " *?()[]$<>&;|") != NULL ? "'" : "";
}

static void add_flags(irc_text *text, const char *flag, name_list names, const char *suffix) {
  for (int i = 0; i < irc_min(names.count, MOST_SUGGESTED); i++) {
    const char *quote = irc_onnx_quote_for(names.items[i]);
    irc_text_format(text, " %s %s%.200s%s%s", flag, quote, names.items[i], suffix, quote);
  }
}

void irc_onnx_suggest_cut(irc_onnx_importer *importer, const irc_proto_node *refused) {
  frontier f = {0};
  find_frontier(importer, refused, &f);
  if (f.last.count > 0) {
    irc_text_add(irc_onnx_add_problem(importer), "for the part before, use");
    add_flags(&importer->problems, "--output", f.last, "");
  }
  if (f.first.count > 0 && f.first.count <= MOST_SUGGESTED) {
    irc_text_add(irc_onnx_add_problem(importer), "for the rest, use");
    add_flags(&importer->problems, "--input", f.first, "=FILE");
  }
  irc_table_free(&f.lost);
  irc_table_free(&f.computed);
  irc_table_free(&f.listed);
  free((void *)f.last.items);
  free((void *)f.first.items);
}
