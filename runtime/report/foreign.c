// Finding the model's nodes behind the names that ONNX Runtime gives to what it has fused.
#include "runtime/base/table.h"
#include "runtime/report/compare.h"

#include <string.h>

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

// A node in another layout is named after its result, which PyTorch's exporters name after the node.
static void define_row(glossary *g, const irc_row *row) {
  static const char node_prefix[] = "node_";
  for (int i = 0; i < row->source_count; i++) {
    const char *name = row->sources[i].name;
    define(g, name, strlen(name), (meaning){name, row});
    if (strncmp(name, node_prefix, strlen(node_prefix)) == 0) {
      define(g, name + strlen(node_prefix), strlen(name) - strlen(node_prefix), (meaning){name, row});
    }
  }
  if (row->name[0] == '%' && row->source_count > 0) {
    define(g, row->name + 1, strlen(row->name + 1), (meaning){row->sources[row->source_count - 1].name, row});
  }
}

// A fused node has one of its parts' names, with more after a slash or an underscore. A number
// there, as in "Add_7", makes the name of another node.
static const meaning *look_up(const glossary *g, const char *name) {
  static const char fused_prefix[] = "fused ";
  name += strncmp(name, fused_prefix, strlen(fused_prefix)) == 0 ? strlen(fused_prefix) : 0;
  for (size_t size = strlen(name); size > 0; size--) {
    bool ends = name[size] == '\0' || name[size] == '/' || (name[size] == '_' && (name[size + 1] < '0' || name[size + 1] > '9'));
    int at = ends ? irc_table_find(&g->positions, name, size) : -1;
    if (at >= 0 && at < g->meanings.count) {
      return &g->meanings.items[at];
    }
  }
  return NULL;
}

void irc_adopt_names(irc_report *foreign, const irc_report *own) {
  glossary g = {0};
  for (int i = 0; i < own->rows.count; i++) {
    define_row(&g, &own->rows.items[i]);
  }
  for (int i = 0; i < own->elided.count; i++) {
    const char *name = own->elided.items[i].source.name;
    define(&g, name, strlen(name), (meaning){name});
  }
  // Where only irc knows the modules, a node that it lacks takes the module of the one before.
  const char *module = "";
  for (int i = 0; i < foreign->rows.count; i++) {
    irc_row *row = &foreign->rows.items[i];
    const meaning *meant = look_up(&g, row->name);
    if (meant != NULL) {
      row->sources[0].name = irc_report_string(foreign, meant->source);
    }
    if (meant != NULL && meant->row != NULL) {
      module = irc_report_string(foreign, meant->row->module);
    } else if (row->name[0] == '/') {
      module = irc_module_of_sources(foreign, row);
    }
    row->module = module;
  }
  irc_table_free(&g.positions);
  free(g.meanings.items);
}
