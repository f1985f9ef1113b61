// A module's path, such as "encoder/layer/0/attention": the part of the user's model that an
// instruction belongs to. The top level's is "".
#ifndef IRC_RUNTIME_BASE_MODULE_PATH_H
#define IRC_RUNTIME_BASE_MODULE_PATH_H

#include "runtime/base/text.h"

// Extends a path by the modules in `size` bytes of a name. Slashes and dots part them. A module
// that spells out its parent again, as PyTorch does in "layer1/layer1.0", counts it once.
void irc_module_path_extend(irc_text *path, const char *name, size_t size);

// The same for a node's name, whose last part is the node and not a module.
void irc_module_path_of_node(irc_text *path, const char *name);

// Cuts a path back to the modules that it shares with another.
void irc_module_path_keep_shared(irc_text *path, const char *other);

// Whether a part of a path is the number of a repeated layer.
bool irc_is_layer_number(const char *part, size_t size);

#endif
