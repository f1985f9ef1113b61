// The wrong-result hunter: narrows a disagreement between a target and the interpreter down to one
// instruction and one pass, and writes a small program that shows it.
#ifndef IRC_TARGETS_DRIVER_HUNT_HUNT_H
#define IRC_TARGETS_DRIVER_HUNT_HUNT_H

#include "runtime/program/outputs.h"
#include "targets/driver/compile.h"

// How close a result must be to the interpreter's.
typedef struct {
  irc_tolerance given; // a negative field takes its default
  irc_dtype precision; // the least precise float type that the program computes in
} irc_accuracy;

irc_dtype irc_least_precision(const irc_module *module, irc_precision asked);
// The float type whose tolerance suits what the precision rounds, or `otherwise` if it rounds
// nothing.
irc_dtype irc_rounding_type(irc_precision asked, irc_dtype otherwise);

// By default integers are exact. For floats, rtol follows the precision, and atol is rtol times the
// root mean square of the wanted elements, or times 0.01 if that is more.
irc_tolerance irc_tolerance_for(irc_accuracy accuracy, const irc_tensor *want);

typedef struct {
  irc_compile_options compile;
  irc_executor_options executor;
} irc_trial_options;

// A module, compiled and ready to run.
typedef struct {
  irc_executable *executable;
  irc_executor *executor;
} irc_trial;

// Lowers the module in place. The ref target runs passes only if the pipeline names some. Close the
// trial whether or not this succeeds.
bool irc_trial_open(irc_trial *trial, irc_module *module, const irc_trial_options *options,
                    irc_diag *diag);
// Runs an entry, and performs its `expect`s.
bool irc_trial_step(irc_trial *trial, int entry, const irc_tensor *inputs, irc_outputs *outputs,
                    irc_diag *diag);
void irc_trial_close(irc_trial *trial);

// All three, for one run of main.
bool irc_trial_run(irc_module *module, const irc_trial_options *options, const irc_tensor *inputs,
                   irc_outputs *outputs, irc_diag *diag);

// Zero it before use.
typedef struct {
  bool found;        // false if the target agrees with the interpreter
  irc_source source; // the first wrong instruction; its name belongs to the module
  const char *op;
  const char *pass; // the first after which the interpreter is wrong too; NULL: the back end
  int instructions; // in the reproducer, apart from its constants and checks
  // Checks itself with `expect`, on constants behind `copy`. If the fault shows only on true
  // inputs, it has parameters and outputs instead, and `inputs` has their values.
  irc_module *reproducer;
  IRC_VECTOR(irc_tensor) inputs;
  irc_store store;
} irc_culprit;

typedef struct {
  int entry;
  const irc_tensor *inputs;
  void *const *states; // before the run, which changes them; NULL for zeros
} irc_hunted_run;

// A reproducer has no state: it takes the old values as inputs, and checks the new ones.
// The module must be at source level. It is inlined in place, and must outlive the finding.
bool irc_hunt(irc_module *module, const irc_hunted_run *run, const irc_trial_options *options,
              irc_accuracy accuracy, irc_culprit *finding, irc_diag *diag);

void irc_culprit_free(irc_culprit *finding);

#endif
