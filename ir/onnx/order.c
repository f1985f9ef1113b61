// Putting each graph's nodes in an order in which they can be imported, and leaving out those that
// no output needs. Files are meant to be in such an order, but converters do not all keep to it.
#include "ir/onnx/importer.h"

#include <string.h>

enum { NOT_FROM_A_NODE = INT32_MAX };

typedef IRC_VECTOR(const char *) name_list;

typedef struct {
  int first_use, next_use, end_use; // in `uses`
  enum { UNSEEN, OPEN, PLACED } stage;
  bool needed;
} node_state;

typedef struct {
  irc_onnx_importer *importer;
  irc_proto_nodes *nodes;
  irc_table producers;     // from a name to its node's position
  name_list uses;          // what each node reads, in its subgraphs too, and last the outputs
  IRC_VECTOR(int) sources; // each use's node, or NOT_FROM_A_NODE, or -1 if this graph lacks it
  node_state *states;
} ordering;

static void define(ordering *o, const char *name, int producer) {
  irc_table_put(&o->producers, name, strlen(name), producer);
}

static int producer_of(const ordering *o, const char *name) {
  return name[0] == '\0' ? NOT_FROM_A_NODE : irc_table_find(&o->producers, name, strlen(name));
}

static void resolve_new_uses(ordering *o) {
  while (o->sources.count < o->uses.count) {
    int source = producer_of(o, o->uses.items[o->sources.count]);
    IRC_PUSH(o->sources, source);
  }
}

static void order_graph(irc_onnx_importer *importer, irc_proto_graph *graph, name_list *captured);

static void list_uses(ordering *o) {
  for (int i = 0; i < o->nodes->count; i++) {
    const irc_proto_node *node = &o->nodes->items[i];
    int first = o->uses.count;
    for (int j = 0; j < node->inputs.count; j++) {
      IRC_PUSH(o->uses, node->inputs.items[j]);
    }
    for (int j = 0; j < node->attributes.count; j++) {
      if (node->attributes.items[j].graph != NULL) {
        order_graph(o->importer, node->attributes.items[j].graph, &o->uses);
      }
    }
    resolve_new_uses(o);
    o->states[i] = (node_state){first, first, o->uses.count};
    for (int j = 0; j < node->outputs.count; j++) {
      define(o, node->outputs.items[j], i);
    }
  }
}

static bool is_node(int source) {
  return source >= 0 && source != NOT_FROM_A_NODE;
}

// Each node comes as soon as it can, after those that it reads, so a file in order stays so.
static void sort(ordering *o, int *order) {
  int *open = IRC_NEW(int, o->nodes->count);
  int placed = 0;
  for (int root = 0; root < o->nodes->count; root++) {
    int depth = o->states[root].stage == UNSEEN;
    for (open[0] = root; depth > 0;) {
      node_state *state = &o->states[open[depth - 1]];
      state->stage = OPEN;
      if (state->next_use == state->end_use) {
        state->stage = PLACED;
        order[placed++] = open[--depth];
        continue;
      }
      int use = state->next_use++;
      int source = o->sources.items[use];
      if (is_node(source) && o->states[source].stage == UNSEEN) {
        open[depth++] = source;
      } else if (is_node(source) && o->states[source].stage == OPEN) {
        const irc_proto_node *node = &o->nodes->items[open[depth - 1]];
        irc_fail(o->importer->diag, IRC_BAD_INPUT,
                 "node '%.200s' (%.60s): the graph has a cycle: '%.200s' depends on this node",
                 irc_onnx_node_name(node), node->op_type, o->uses.items[use]);
      }
    }
  }
  free(open);
}

static void need(ordering *o, int first_use, int end_use, name_list *captured) {
  for (int use = first_use; use < end_use; use++) {
    int source = o->sources.items[use];
    if (is_node(source)) {
      o->states[source].needed = true;
    } else if (source < 0 && captured != NULL) {
      IRC_PUSH(*captured, o->uses.items[use]);
    }
  }
}

// Adds the names that the nodes take from an outer graph to `captured`, unless that is NULL.
static void order_nodes(ordering *o, irc_proto_strings outputs, name_list *captured) {
  int count = o->nodes->count;
  o->states = IRC_NEW(node_state, count);
  list_uses(o);
  int first_output = o->uses.count;
  for (int use = 0; use < first_output; use++) {
    if (o->sources.items[use] < 0) {
      o->sources.items[use] = producer_of(o, o->uses.items[use]);
    }
  }
  for (int i = 0; i < outputs.count; i++) {
    IRC_PUSH(o->uses, outputs.items[i]);
  }
  resolve_new_uses(o);
  int *order = IRC_NEW(int, count);
  sort(o, order);

  irc_proto_node *kept = IRC_ARENA_NEW(o->importer->model->arena, irc_proto_node, count);
  int first_kept = count;
  need(o, first_output, o->uses.count, captured);
  for (int i = count - 1; i >= 0; i--) {
    const node_state *state = &o->states[order[i]];
    if (state->needed) {
      need(o, state->first_use, state->end_use, captured);
      kept[--first_kept] = o->nodes->items[order[i]];
    }
  }
  *o->nodes = (irc_proto_nodes){kept + first_kept, count - first_kept};
  free(order);
  free(o->states);
  free(o->sources.items);
  free((void *)o->uses.items);
  irc_table_free(&o->producers);
}

static void order_graph(irc_onnx_importer *importer, irc_proto_graph *graph, name_list *captured) {
  ordering o = {importer, &graph->nodes};
  for (int i = 0; i < graph->inputs.count; i++) {
    define(&o, graph->inputs.items[i].name, NOT_FROM_A_NODE);
  }
  for (int i = 0; i < graph->initializers.count; i++) {
    define(&o, graph->initializers.items[i].name, NOT_FROM_A_NODE);
  }
  for (int i = 0; i < graph->sparse_initializers.count; i++) {
    define(&o, graph->sparse_initializers.items[i].values->name, NOT_FROM_A_NODE);
  }
  irc_proto_strings outputs = {IRC_ARENA_NEW(&importer->arena, const char *, graph->outputs.count)};
  for (; outputs.count < graph->outputs.count; outputs.count++) {
    outputs.items[outputs.count] = graph->outputs.items[outputs.count].name;
  }
  order_nodes(&o, outputs, captured);
}

void irc_onnx_order_nodes(irc_onnx_importer *importer) {
  irc_proto_model *model = importer->model;
  order_graph(importer, model->graph, NULL);
  for (int i = 0; i < model->functions.count; i++) {
    irc_proto_function *function = &model->functions.items[i];
    ordering o = {importer, &function->nodes};
    for (int j = 0; j < function->inputs.count; j++) {
      define(&o, function->inputs.items[j], NOT_FROM_A_NODE);
    }
    order_nodes(&o, function->outputs, NULL);
  }
  irc_onnx_check(importer);
}
