// Measuring the machine's limits with compiled kernels, and remembering them.
#ifndef IRC_RUNTIME_MEASURE_CEILINGS_H
#define IRC_RUNTIME_MEASURE_CEILINGS_H

#include "runtime/base/progress.h"
#include "runtime/program/executor.h"
#include "runtime/report/report.h"

// The kernels come as an executable with code and no launches, under these names. They take their
// sizes at run time, since the machine that compiled them may have other caches. Compiled models
// store them, so this is a promise.
//
// Each has three buffers: i32[2] {count, passes}, and f32 arrays x and y. Task or workgroup t works
// on elements t * count onwards, `passes` times over. `count` is a multiple of IRC_CEILING_BLOCK.
typedef enum {
  IRC_CEILING_FMA,    // IRC_CEILING_FMAS multiply-adds a pass, in registers
  IRC_CEILING_READ,   // sums x
  IRC_CEILING_UPDATE, // y += x
  IRC_CEILING_COPY,   // y = x; on the CPU, past the caches
  // The rest are optional: one for each kind of irc_narrow_units, in order.
  IRC_CEILING_MATRIX, // IRC_CEILING_MATRIX_FMAS a pass, on f16 matrix units
  IRC_CEILING_BF16,   // IRC_CEILING_FMAS dots a pass, each of two pairs
  IRC_CEILING_INT16,  // likewise
  IRC_CEILING_INT8,   // likewise, of four
} irc_ceiling_kernel;
enum { IRC_CEILING_KERNELS = IRC_CEILING_MATRIX + IRC_NARROW_KINDS };

const char *irc_ceiling_name(irc_ceiling_kernel kernel);

enum {
  IRC_CEILING_BLOCK = 1024,
  IRC_CEILING_FMAS = 49152,
  IRC_CEILING_MATRIX_FMAS = 1 << 20,
};

typedef struct {
  // Called only when the ceilings have to be measured. The result outlives the call that asked.
  const irc_executable *(*kernels)(void *context, irc_diag *diag);
  void *context;
  const char *features; // the model's, which decide the instructions of its dots
  int device;           // as in irc_executor_options
  bool fresh;           // measure them even if they are cached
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
