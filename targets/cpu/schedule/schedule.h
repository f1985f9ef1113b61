// The CPU schedulers, and what they share.
#ifndef IRC_TARGETS_CPU_SCHEDULE_SCHEDULE_H
#define IRC_TARGETS_CPU_SCHEDULE_SCHEDULE_H

#include "targets/cpu/machine.h"
#include "targets/cpu/schedule/tuning.h"
#include "targets/loop/body.h"
#include "targets/plan/options.h"
#include "targets/plan/plan.h"

typedef struct {
  const irc_cpu_machine *machine;
  const irc_compile_options *options;
  irc_plan *plan;
} irc_cpu_context;

// `step` is that of irc_launch_shape.
void irc_cpu_map(const irc_cpu_context *c, const irc_kernel *kernel, const char *step);
void irc_cpu_rows(const irc_cpu_context *c, irc_kernel *kernel);
void irc_cpu_lines(const irc_cpu_context *c, const irc_kernel *kernel);
void irc_cpu_attention(const irc_cpu_context *c, irc_kernel *kernel);

// These return false, having added no launch, when the kernel is not of their kind.
bool irc_cpu_transpose(const irc_cpu_context *c, const irc_kernel *kernel, const char *step);
bool irc_cpu_stencil(const irc_cpu_context *c, const irc_kernel *kernel);
bool irc_cpu_lines_across(const irc_cpu_context *c, const irc_kernel *kernel);
bool irc_cpu_grouped(const irc_cpu_context *c, irc_kernel *kernel);
bool irc_cpu_matmul(const irc_cpu_context *c, irc_kernel *kernel);

// The lanes of one machine vector of the widest type that the kernel computes in.
int irc_cpu_lanes(const irc_cpu_context *c, const irc_kernel *kernel);

// How many tasks to make of work that takes about so many cycles.
int64_t irc_cpu_tasks(const irc_cpu_context *c, double cycles);

// The threads that those keep busy.
static inline int64_t irc_cpu_threads(const irc_cpu_context *c, double cycles) {
  return irc_min(irc_cpu_tasks(c, cycles), c->options->threads);
}

// The cycles of arithmetic during which a thread fetches so many bytes from beyond its own caches.
double irc_cpu_with_fetching(double cycles, double bytes);

// The same as a size, for work that takes so many cycles at the bounds and follows a set of axes.
int64_t irc_cpu_run_tasks(const irc_cpu_context *c, const irc_kernel *kernel, irc_axes axes,
                          double cycles);

// Whether the result is too large to be in any cache when it is next read.
bool irc_cpu_streams(const irc_cpu_context *c, const irc_kernel *kernel);

// Adds a launch, described as printf would.
IRC_PRINTF(5)
void irc_cpu_launch(const irc_cpu_context *c, const irc_kernel *kernel, irc_loops *code,
                    irc_launch_shape shape, const char *format, ...);

#endif
