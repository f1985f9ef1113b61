// Origins: which of the user's instructions an instruction stands for.
#ifndef IRC_IR_ORIGIN_H
#define IRC_IR_ORIGIN_H

#include "ir/module.h"
#include "runtime/base/source.h"

// A new set of one source, different from every other set even if the source is equal. `op` is what
// the user would call the operation, such as "layer_norm". The strings are copied.
irc_origin irc_origin_new(irc_module *module, irc_source source, const char *op);

// The union, in constant time.
irc_origin irc_origin_merge(irc_module *module, irc_origin a, irc_origin b);

// An equal set with an identity of its own, for each inlined copy of an instruction.
irc_origin irc_origin_fork(irc_module *module, irc_origin origin);

// The same for a copy within a call. `caller` is a module path, and has to last as long as the
// module.
irc_origin irc_origin_fork_within(irc_module *module, irc_origin origin, const char *caller);

// Says which modules a new source lies in, where its name does not: see irc_module_path_extend.
void irc_origin_place(irc_module *module, irc_origin source, const char *place);

// A new source for a step that a pass adds, named and placed as the first of the set is.
irc_origin irc_origin_step(irc_module *module, irc_origin origin, const char *op);

typedef struct {
  irc_source source;
  const char *op;
  int id;                     // the same for a source and all its forks, rising in program order
  const char *place, *caller; // either may be NULL
} irc_origin_entry;

typedef IRC_VECTOR(irc_origin_entry) irc_origin_list;

// Replaces the list's contents with the set's sources, each once, in program order. It takes time
// in proportion to the set, not to the module.
void irc_origin_sources(irc_module *module, irc_origin origin, irc_origin_list *list);

// The first of those, in constant time. The set must not be empty.
irc_origin_entry irc_origin_first(const irc_module *module, irc_origin origin);

// As irc_origin_sources, for every source that the module has had.
void irc_origin_all_sources(irc_module *module, irc_origin_list *list);

#endif
