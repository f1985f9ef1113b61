// Origins, as a graph of unions whose leaves are the sources. Node 0 is the empty set.
#include "ir/origin.h"

#include <assert.h>

struct irc_origin_node {
  irc_source source; // leaves only, as is `op`
  const char *op;
  irc_origin left, right; // a union has both, a fork only `left`, and a leaf neither
  irc_origin first;       // the earliest leaf in the set
  const char *place;      // a leaf's own, or a fork's caller; or NULL
  unsigned visit;         // the last walk that reached it; node 0 counts the walks
};

static irc_origin add_node(irc_module *module, struct irc_origin_node node) {
  if (module->origins.count == 0) {
    IRC_PUSH(module->origins, (struct irc_origin_node){0});
  }
  node.first = node.first ? node.first : module->origins.count;
  IRC_PUSH(module->origins, node);
  return module->origins.count - 1;
}

irc_origin irc_origin_new(irc_module *module, irc_source source, const char *op) {
  source.name = irc_arena_string(&module->arena, source.name);
  return add_node(module, (struct irc_origin_node){source, irc_arena_string(&module->arena, op)});
}

static bool is_child(const struct irc_origin_node *node, irc_origin origin) {
  return node->right != 0 && (node->left == origin || node->right == origin);
}

irc_origin irc_origin_merge(irc_module *module, irc_origin a, irc_origin b) {
  const struct irc_origin_node *nodes = module->origins.items;
  if (a == b || b == 0 || is_child(&nodes[a], b)) {
    return a;
  }
  if (a == 0 || is_child(&nodes[b], a)) {
    return b;
  }
  irc_origin first = (irc_origin)irc_min(nodes[a].first, nodes[b].first);
  return add_node(module, (struct irc_origin_node){.left = a, .right = b, .first = first});
}

irc_origin irc_origin_fork_within(irc_module *module, irc_origin origin, const char *caller) {
  if (origin == 0) {
    return 0;
  }
  const struct irc_origin_node *node = &module->origins.items[origin];
  bool is_fork = node->left != 0 && node->right == 0;
  return add_node(
      module, (struct irc_origin_node){.left = is_fork ? node->left : origin,
                                       .first = node->first,
                                       .place = caller == NULL && is_fork ? node->place : caller});
}

irc_origin irc_origin_fork(irc_module *module, irc_origin origin) {
  return irc_origin_fork_within(module, origin, NULL);
}

void irc_origin_place(irc_module *module, irc_origin source, const char *place) {
  module->origins.items[source].place =
      place != NULL ? irc_arena_string(&module->arena, place) : NULL;
}

irc_origin irc_origin_step(irc_module *module, irc_origin origin, const char *op) {
  irc_origin_list sources = {0};
  irc_origin_sources(module, origin, &sources);
  irc_origin step = 0;
  if (sources.count > 0) {
    step = irc_origin_new(module, sources.items[0].source, op);
    irc_origin_place(module, step, sources.items[0].place);
    step = irc_origin_fork_within(module, step, sources.items[0].caller);
  }
  free(sources.items);
  return step;
}

static irc_origin_entry entry_of(const irc_module *module, irc_origin leaf) {
  const struct irc_origin_node *node = &module->origins.items[leaf];
  return (irc_origin_entry){node->source, node->op, leaf, node->place};
}

irc_origin_entry irc_origin_first(const irc_module *module, irc_origin origin) {
  assert(origin != 0);
  return entry_of(module, module->origins.items[origin].first);
}

static int by_id(const void *a, const void *b) {
  return ((const irc_origin_entry *)a)->id - ((const irc_origin_entry *)b)->id;
}

void irc_origin_sources(irc_module *module, irc_origin origin, irc_origin_list *list) {
  list->count = 0;
  if (origin == 0) {
    return;
  }
  struct irc_origin_node *nodes = module->origins.items;
  unsigned visit = ++nodes[0].visit;
  typedef struct {
    irc_origin origin;
    const char *caller;
  } branch;
  IRC_VECTOR(branch) pending = {0};
  IRC_PUSH(pending, (branch){origin});
  while (pending.count > 0) {
    branch at = pending.items[--pending.count];
    struct irc_origin_node *node = &nodes[at.origin];
    if (node->visit == visit) {
      continue;
    }
    node->visit = visit;
    if (node->left == 0) {
      IRC_PUSH(*list, entry_of(module, at.origin));
      list->items[list->count - 1].caller = at.caller;
    } else {
      const char *caller = node->place != NULL ? node->place : at.caller;
      IRC_PUSH(pending, (branch){node->right, caller});
      IRC_PUSH(pending, (branch){node->left, caller});
    }
  }
  free(pending.items);
  if (list->count > 1) {
    qsort(list->items, (size_t)list->count, sizeof *list->items, by_id);
  }
}

void irc_origin_all_sources(irc_module *module, irc_origin_list *list) {
  list->count = 0;
  for (irc_origin at = 1; at < module->origins.count; at++) {
    if (module->origins.items[at].left == 0) {
      IRC_PUSH(*list, entry_of(module, at));
    }
  }
}
