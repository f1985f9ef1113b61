// Time by the user's modules.
#include "runtime/report/modules.h"

#include "runtime/base/module_path.h"
#include "runtime/base/table.h"

#include <math.h>
#include <string.h>

// Deeper modules count as part of the one at this depth.
enum { DEEPEST = 32 };

typedef struct {
  irc_module_time module;
  int first_child, last_child, next_sibling; // 0 for none, which is the root's position
  int copies[2];
} node;

typedef struct {
  IRC_VECTOR(node) nodes;
  irc_table by_path, seen[2];
  bool folds;
  irc_module_tree tree;
} builder;

static void add_part(irc_text *text, const char *part, size_t size, bool folds) {
  bool is_starred = folds && irc_is_layer_number(part, size);
  irc_text_append(text, is_starred ? "*" : part, is_starred ? 1 : size);
}

void irc_add_folded_path(irc_text *text, const char *path) {
  while (*path != '\0') {
    size_t size = strcspn(path, "/");
    add_part(text, path, size, true);
    irc_text_append(text, "/", path[size] == '/');
    path += size + (path[size] == '/');
  }
}

static int find_child(builder *b, int parent, const irc_text *path, size_t name_start) {
  int child = irc_table_intern(&b->by_path, path->data, path->size, b->nodes.count);
  if (child == b->nodes.count) {
    const char *kept = irc_arena_string(&b->tree.arena, path->data);
    int depth = b->nodes.items[parent].module.depth + 1;
    IRC_PUSH(b->nodes, (node){{kept, kept + name_start, depth, .slowest_row = -1}});
    node *above = &b->nodes.items[parent];
    *(above->last_child ? &b->nodes.items[above->last_child].next_sibling : &above->first_child) =
        child;
    above->last_child = child;
  }
  return child;
}

static void add_work(irc_module_time *module, const irc_report *report, int index) {
  const irc_row *row = &report->rows.items[index];
  module->launches += row->count;
  module->flops += row->flops;
  module->bytes += row->is_delay ? 0 : row->bytes;
  module->ceiling_ms += row->ceiling_ms;
  if (module->slowest_row < 0 ||
      row->time.value > report->rows.items[module->slowest_row].time.value) {
    module->slowest_row = index;
  }
}

// Rows of one report drift together, so their margins add.
static void add_row(builder *b, const irc_report *report, int index, int side, bool is_last) {
  const irc_row *row = &report->rows.items[index];
  irc_text path = {0};
  const char *part = row->module;
  for (int at = 0, depth = 0; *part != '\0' && depth < DEEPEST; depth++) {
    size_t size = strcspn(part, "/");
    irc_text_add(&path, depth > 0 ? "/" : "");
    size_t name_start = path.size;
    add_part(&path, part, size, b->folds);
    at = find_child(b, at, &path, name_start);
    node *own = &b->nodes.items[at];
    size_t known = b->seen[side].count;
    irc_table_intern(&b->seen[side], row->module, (size_t)(part - row->module) + size, 0);
    own->copies[side] += b->seen[side].count > known;
    own->module.time[side].value += row->time.value;
    own->module.time[side].margin += row->time.margin;
    if (is_last) {
      add_work(&own->module, report, index);
    }
    part += size + (part[size] == '/');
  }
  irc_text_free(&path);
}

static void list_children(builder *b, int parent) {
  for (int at = b->nodes.items[parent].first_child; at != 0; at = b->nodes.items[at].next_sibling) {
    const node *own = &b->nodes.items[at];
    irc_module_time *module = &b->tree.items[b->tree.count++];
    *module = own->module;
    module->count = (int)irc_max(own->copies[0], own->copies[1]);
    list_children(b, at);
    module->end = b->tree.count;
  }
}

static irc_module_tree build(const irc_report *const *reports, int count, bool folds) {
  builder b = {.folds = folds};
  IRC_PUSH(b.nodes, (node){{.depth = -1}});
  for (int side = 0; side < count; side++) {
    for (int i = 0; i < reports[side]->rows.count; i++) {
      add_row(&b, reports[side], i, side, side == count - 1);
    }
    irc_table_free(&b.seen[side]);
  }
  b.tree.items = IRC_ARENA_NEW(&b.tree.arena, irc_module_time, b.nodes.count);
  list_children(&b, 0);
  irc_table_free(&b.by_path);
  free(b.nodes.items);
  return b.tree;
}

irc_module_tree irc_modules_of(const irc_report *const *reports, int count) {
  return build(reports, count, true);
}

irc_module_tree irc_numbered_modules_of(const irc_report *report) {
  return build(&report, 1, false);
}

irc_estimate irc_module_change(const irc_module_time *module) {
  return (irc_estimate){module->time[1].value - module->time[0].value,
                        hypot(module->time[0].margin, module->time[1].margin)};
}
