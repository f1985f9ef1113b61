// Measuring the machine's limits with compiled kernels, and remembering them.
#ifndef IRC_RUNTIME_MEASURE_CEILINGS_H
#define IRC_RUNTIME_MEASURE_CEILINGS_H

#include "runtime/base/progress.h"
#include "runtime/program/executor.h"
#include "runtime/report/report.h"

// The kernels come as an executable with code and no launches, in this order. They take their sizes
// at run time, since the machine that compiled them may have other caches. Compiled models store
// them, so this is a promise.
//
// Each has three buffers: i32[2] {count, passes}, and f32 arrays x and y. Task or workgroup t works
// on elements t * count onwards, `passes` times over. `count` is a multiple of IRC_CEILING_BLOCK.
typedef enum {
  IRC_CEILING_FMA,    // IRC_CEILING_FMAS multiply-adds a pass, in registers
  IRC_CEILING_READ,   // sums x
  IRC_CEILING_UPDATE, // y += x
  IRC_CEILING_COPY,   // y = x; on the CPU, past the caches
  IRC_CEILING_MATRIX, // optional: IRC_CEILING_MATRIX_FMAS a pass, on f16 matrix units
} irc_ceiling_kernel;

enum {
  IRC_CEILING_BLOCK = 1024,
  IRC_CEILING_FMAS = 49152,
  IRC_CEILING_MATRIX_FMAS = 1 << 20,
};

typedef struct {
  // Called only when the ceilings have to be measured. The result outlives the call that asked.
  const irc_executable *(*kernels)(void *context, irc_diag *diag);
  void *context;
  int device; // as in irc_executor_options
  bool fresh; // measure them even if they are cached
  irc_progress progress;
  bool no_cache; // neither read nor write the cache folder
} irc_ceiling_source;

// Gives the report its roofline, and draws its findings again. Cached ceilings are measured anew
// when a row beats the compute ceiling, or the machine was busy then and is not now.
bool irc_report_add_ceilings(irc_report *report, const irc_ceiling_source *source, irc_diag *diag);

// Measures them for the report's device and threads.
bool irc_ceilings_measure(const irc_executable *kernels, const irc_report *report,
                          const irc_ceiling_source *source, irc_ceilings *ceilings, irc_diag *diag);

#endif
