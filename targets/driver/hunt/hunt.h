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

// What the target's roundings account for.
typedef struct {
  // Given the target's choice at each tie, the interpreter agrees with every other value. The run's
  // outputs then match it too, or else, as a second compilation may choose otherwise, are no
  // further off than those choices take them.
  enum { IRC_TIES_DO_NOT_EXPLAIN, IRC_TIES_EXPLAIN_VALUES, IRC_TIES_EXPLAIN_SIZE } verdict;
  int64_t ties, rounded; // elements
  irc_source first;      // its name belongs to the module
  bool has_precision;    // the interpreter rounded as --precision asks, too
  bool is_too_coarse;    // and then an output's relative error is beyond its rtol
} irc_rounding_account;

// Zero it before use.
typedef struct {
  irc_rounding_account rounding;
  bool found;        // false if the target agrees with the interpreter
  irc_source source; // the first wrong instruction; its name belongs to the module
  const char *op;
  const char *pass; // the first after which the interpreter is wrong too; NULL: the back end
  int instructions; // in the reproducer, apart from its constants and checks
  // Checks itself with `expect`, on constants behind `copy`. If the fault shows only on true
  // inputs, it has parameters and outputs instead, and `inputs` has their values.
  irc_module *reproducer;
  bool drops_precision; // it needs no --precision
  irc_text passes;      // if it has been through some already, those that are left
  IRC_VECTOR(irc_tensor) inputs;
  irc_store store;
} irc_culprit;

typedef struct {
  int entry;
  const irc_tensor *inputs;
  void *const *states;       // before the run; NULL for zeros
  const irc_tensor *outputs; // what the target gave, or NULL
} irc_hunted_run;

// A reproducer has no state: it takes the old values as inputs, and checks the new ones.
// The module must be at source level. It is rewritten in place, and must outlive the finding.
bool irc_hunt(irc_module *module, const irc_hunted_run *run, const irc_trial_options *options,
              irc_accuracy accuracy, irc_culprit *finding, irc_diag *diag);

void irc_culprit_free(irc_culprit *finding);

#endif
