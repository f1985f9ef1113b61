// Computing a node that reads only constants, while compiling, a row along one axis at a time. This
// is how weights get from a file's format to a kernel's without ever being whole in between.
#ifndef IRC_TARGETS_PLAN_EVALUATE_H
#define IRC_TARGETS_PLAN_EVALUATE_H

#include "targets/kernel/kernel.h"

typedef struct irc_row_evaluator irc_row_evaluator;

// A row has the points at every multiple of `step` along the axis.
irc_row_evaluator *irc_row_evaluator_new(const irc_kernel *kernel, int axis, int64_t step);
void irc_row_evaluator_free(irc_row_evaluator *e);

// The row's elements, in the node's type, at these coordinates on the other axes. They last until
// the next call.
const void *irc_evaluate_row(irc_row_evaluator *e, int node, const int64_t *at);

#endif
