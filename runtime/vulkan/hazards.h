// Which launches must wait for earlier ones.
#ifndef IRC_RUNTIME_VULKAN_HAZARDS_H
#define IRC_RUNTIME_VULKAN_HAZARDS_H

#include "runtime/program/executable.h"

// Whether launch `next` needs a barrier, given that the launches from `first` up to it have none
// between them: it writes what one of those touches, or reads what one of them writes.
bool irc_needs_barrier(const irc_launch *launches, int first, int next);

#endif
