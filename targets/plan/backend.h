// What a target provides: schedulers, and a way from loop IR to code.
#ifndef IRC_TARGETS_PLAN_BACKEND_H
#define IRC_TARGETS_PLAN_BACKEND_H

#include "targets/plan/ceilings.h"
#include "targets/plan/options.h"
#include "targets/plan/plan.h"

typedef struct irc_backend irc_backend;

// Where one schedule does not suit every run, a kernel is also scheduled for the runs in which
// these axes have at most so many points. The limits rise, and 0 is none.
typedef struct {
  irc_axes axes;
  int64_t limits[3];
} irc_variants;

// The first member of each target's own back end.
struct irc_backend {
  const irc_compile_options *options;
  // Adds the launches that compute the kernel, which it may change.
  bool (*schedule)(irc_backend *backend, irc_plan *plan, irc_kernel *kernel);
  // code[i] belongs to executable->kernels.items[i], which has its name. Fills in the rest of each,
  // and the executable's code, machine and features. Serves options->listing for its own stages.
  bool (*generate)(irc_backend *backend, irc_loops *const *code, irc_executable *executable,
                   irc_diag *diag);
  void (*destroy)(irc_backend *backend);
  // One of the kernels that measure the machine, or NULL for an optional one that it lacks.
  irc_loops *(*ceiling)(irc_backend *backend, irc_ceiling_kernel kernel);
  // Asked only about a kernel with axes that vary.
  irc_variants (*variants)(irc_backend *backend, const irc_kernel *kernel);
};

irc_backend *irc_cpu_backend_new(const irc_compile_options *options, irc_diag *diag);
irc_backend *irc_vulkan_backend_new(const irc_compile_options *options, irc_diag *diag);

#endif
