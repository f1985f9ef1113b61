// The executable under construction, as a scheduler sees it: it asks for memory, and adds launches.
#ifndef IRC_TARGETS_PLAN_PLAN_H
#define IRC_TARGETS_PLAN_PLAN_H

#include "targets/kernel/kernel.h"
#include "targets/loop/loop.h"

typedef struct irc_plan irc_plan;

// Errors recorded here are located at the instruction being scheduled.
irc_diag *irc_plan_diag(irc_plan *plan);

// The names that the current instruction's launches will have.
const irc_launch *irc_plan_label(const irc_plan *plan);

// Whether the current instruction runs round after round.
bool irc_plan_is_in_loop(const irc_plan *plan);

// Adds to the kernel a buffer that lasts through the launches of the current instruction. `count`
// is a size.
int irc_plan_temporary(irc_plan *plan, irc_kernel *kernel, irc_dtype dtype, int64_t count);

// Adds to the kernel a constant that the scheduler makes out of the constant buffer `source`, such
// as packed weights, or out of nothing for -1. `recipe` is bytes that tell how, so that an equal
// constant is made once. Sets *data to zeroed memory to fill, or to NULL if it is already made.
// Returns -1 on failure.
int irc_plan_derived(irc_plan *plan, irc_kernel *kernel, int source, irc_bytes recipe,
                     irc_dtype dtype, int64_t count, void **data);

typedef struct {
  int64_t grid[3];      // sizes; 0 means 1
  const char *schedule; // copied
  // NULL for the launch that does the kernel's main work, and is credited with its arithmetic.
  // Otherwise a word for the step, such as "pack". The step "copy" is reported as a layout copy.
  const char *step;
  double issued_flops; // 0: as many as the kernel counts
  irc_dtype units; // what is multiplied, if the kernel's own type hides it: see irc_narrow_units
} irc_launch_shape;

// Adds a launch, and takes ownership of its code. Equal code is compiled once.
void irc_plan_launch(irc_plan *plan, const irc_kernel *kernel, irc_loops *code,
                     const irc_launch_shape *shape);

#endif
