// Finding the model's nodes behind the names that ONNX Runtime gives to what it has fused.
#include "runtime/base/table.h"
#include "runtime/report/compare.h"

#include <string.h>

// How many rows from the last one that was found a node with no telling name is looked for.
enum { REACH_BY_WEIGHTS = 16, REACH_BY_OP = 1 };

// What a name stands for in irc's report.
typedef struct {
  const char *source;
  const irc_row *row; // NULL for a source that no launch runs
} meaning;

typedef struct {
  irc_table positions;
  IRC_VECTOR(meaning) meanings;
} glossary;

static void define(glossary *g, const char *name, size_t size, meaning meant) {
  if (irc_table_intern(&g->positions, name, size, g->meanings.count) == g->meanings.count) {
    IRC_PUSH(g->meanings, meant);
  }
}

// A node in another layout is named after its result, which PyTorch's exporters name after the
// node.
static void define_row(glossary *g, const irc_row *row) {
  static const char node_prefix[] = "node_";
  for (int i = 0; i < row->source_count; i++) {
    const char *name = row->sources[i].name;
    define(g, name, strlen(name), (meaning){name, row});
    if (strncmp(name, node_prefix, strlen(node_prefix)) == 0) {
      define(g, name + strlen(node_prefix), strlen(name) - strlen(node_prefix),
             (meaning){name, row});
    }
  }
  if (row->name[0] == '%' && row->source_count > 0) {
    define(g, row->name + 1, strlen(row->name + 1),
           (meaning){row->sources[row->source_count - 1].name, row});
  }
}

// A fused node has one of its parts' names, with more after a slash or an underscore. A number
// there, as in "Add_7", makes the name of another node.
static const meaning *look_up(const glossary *g, const char *name) {
  static const char fused_prefix[] = "fused ";
  name += strncmp(name, fused_prefix, strlen(fused_prefix)) == 0 ? strlen(fused_prefix) : 0;
  for (size_t size = strlen(name); size > 0; size--) {
    bool ends = name[size] == '\0' || name[size] == '/' ||
                (name[size] == '_' && (name[size + 1] < '0' || name[size + 1] > '9'));
    int at = ends ? irc_table_find(&g->positions, name, size) : -1;
    if (at >= 0 && at < g->meanings.count) {
      return &g->meanings.items[at];
    }
  }
  return NULL;
}

// Whether one of the ops of "matmul+layer_norm" is within a name such as "SkipLayerNormalization".
static bool shares_an_op(const char *ops, const char *foreign_op) {
  char word[32];
  for (size_t size = 0;; ops++) {
    if (*ops == '+' || *ops == '\0') {
      word[size] = '\0';
      if (size > 0 && strcasestr(foreign_op, word) != NULL) {
        return true;
      }
      size = 0;
    } else if (*ops != '_' && size + 1 < sizeof word) {
      word[size++] = *ops;
    }
    if (*ops == '\0') {
      return false;
    }
  }
}

// The nearest row that does the node's op, or -1. A convolution's must have its weights, and be
// free.
static int find_nearby(const irc_row *node, const irc_report *own, const bool *taken, int last) {
  bool has_weights = node->shapes[0] != '\0';
  for (int step = 0; step <= 2 * (has_weights ? REACH_BY_WEIGHTS : REACH_BY_OP); step++) {
    int at = last + (step % 2 ? (step + 1) / 2 : -step / 2);
    const irc_row *row = at >= 0 && at < own->rows.count ? &own->rows.items[at] : NULL;
    if (row != NULL && row->source_count > 0 && shares_an_op(row->op, node->op) &&
        (has_weights ? !taken[at] && strstr(row->shapes, node->shapes) != NULL : at >= last)) {
      return at;
    }
  }
  return -1;
}

static glossary glossary_of(const irc_report *own) {
  glossary g = {0};
  for (int i = 0; i < own->rows.count; i++) {
    define_row(&g, &own->rows.items[i]);
  }
  for (int i = 0; i < own->elided.count; i++) {
    const char *name = own->elided.items[i].source.name;
    define(&g, name, strlen(name), (meaning){name});
  }
  return g;
}

void irc_adopt_names(irc_report *foreign, const irc_report *own) {
  glossary g = glossary_of(own);
  bool *taken = IRC_NEW(bool, own->rows.count);
  for (int i = 0; i < foreign->rows.count; i++) {
    const meaning *meant = look_up(&g, foreign->rows.items[i].name);
    if (meant != NULL && meant->row != NULL && foreign->rows.items[i].shapes[0] != '\0') {
      taken[meant->row - own->rows.items] = true;
    }
  }
  // Where only irc knows the modules, a node that it lacks takes the module of the one before.
  const char *module = "";
  for (int i = 0, last = 0; i < foreign->rows.count; i++) {
    irc_row *node = &foreign->rows.items[i];
    const meaning *meant = look_up(&g, node->name);
    int at = meant == NULL        ? find_nearby(node, own, taken, last)
             : meant->row != NULL ? (int)(meant->row - own->rows.items)
                                  : -1;
    if (at >= 0) {
      last = at;
      taken[at] = taken[at] || node->shapes[0] != '\0';
      module = irc_report_string(foreign, own->rows.items[at].module);
    } else if (node->name[0] == '/') {
      module = irc_module_of_sources(foreign, node);
    }
    if (meant != NULL || at >= 0) {
      node->sources[0].name = irc_report_string(
          foreign, meant != NULL ? meant->source : own->rows.items[at].sources[0].name);
    }
    node->module = module;
  }
  free(taken);
  irc_table_free(&g.positions);
  free(g.meanings.items);
}
