// Copying expressions, with other indices for their axes or other nodes for some of theirs.
#ifndef IRC_TARGETS_KERNEL_SUBSTITUTION_H
#define IRC_TARGETS_KERNEL_SUBSTITUTION_H

#include "targets/kernel/kernel.h"

typedef struct {
  const irc_kernel *from;
  irc_kernel *to;               // which may be the same
  irc_index axes[IRC_MAX_AXES]; // what each old axis is in the new kernel; 0 to begin with
  // The copy of each old node, plus one. Set it beforehand to replace a node. An accumulator has no
  // copy unless it is given one so, or is stage 0 and `accumulator` is the old node that it stands
  // for.
  int *nodes;
  irc_index *indices; // likewise of each old index
  int accumulator;
  // Whether all loads are of constants, which `to` has by their data or is given. Otherwise buffers
  // keep their numbers.
  bool finds_buffers;
} irc_substitution;

irc_substitution irc_substitution_begin(const irc_kernel *from, irc_kernel *to);
int irc_substitute_node(irc_substitution *s, int node);
irc_index irc_substitute_index(irc_substitution *s, irc_index index);
// Returns `to`.
irc_kernel *irc_substitution_end(irc_substitution *s);

// The kernel's buffer with a constant's data and type, or -1.
int irc_kernel_find_constant(const irc_kernel *kernel, const irc_buffer *constant);

#endif
