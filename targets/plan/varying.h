// What the plan does about sizes that vary.
#ifndef IRC_TARGETS_PLAN_VARYING_H
#define IRC_TARGETS_PLAN_VARYING_H

#include "targets/plan/plan_state.h"

// An input or an output of an entry's function. The name is not copied.
irc_port irc_describe_port(irc_module *module, const irc_function *function, const char *name,
                           const irc_type *type, irc_arena *arena);

// The least `need` in the current instruction.
int64_t irc_plan_need(irc_plan *plan);

// Schedules a kernel, as often as it takes to serve every run well.
void irc_plan_kernel(irc_plan *plan, irc_backend *backend, irc_kernel *kernel);

// Binds the sizes that some code loads.
irc_binding irc_plan_loaded_sizes(irc_plan *plan, const irc_loops *code);

// Gives a launch its grid and, if any of them varies, its sizes, which are copied.
void irc_plan_size_launch(irc_plan *plan, irc_launch *launch, irc_launch_sizes sizes);

#endif
