// The sizes of an executor's run, which follow its inputs' shapes and what its kernels compute.
// Each function concerns the chosen entry, and takes a program in which nothing varies too.
#ifndef IRC_RUNTIME_PROGRAM_RUN_SIZES_H
#define IRC_RUNTIME_PROGRAM_RUN_SIZES_H

#include "runtime/program/executor.h"

struct irc_run_sizes {
  int64_t *values; // of the executable's table
  int64_t *loaded; // of its `loaded_sizes`, aligned to IRC_ALIGNMENT
  irc_sized_input *inputs;
  bool is_settled; // the values are for those inputs
};

// For an executor to call as it is made and destroyed. Everything starts at its bound.
void irc_run_sizes_open(irc_executor *executor);
void irc_run_sizes_close(irc_executor *executor);

static inline irc_run_sizes *irc_run_sizes_of(const irc_executor *executor) {
  return &executor->sizes[irc_executor_entry_number(executor)];
}

// Give the inputs' shapes and settle them, before writing the inputs. Do not run after a failure.
void irc_executor_give_shape(irc_executor *executor, int input, const irc_type *type);
bool irc_executor_settle_shapes(irc_executor *executor, irc_diag *diag);

// Fails outside the dimension's range.
bool irc_executor_set_dim(irc_executor *executor, int64_t dim, int64_t value, irc_diag *diag);
// Fails if the shapes of one of these launches do not fit together.
bool irc_executor_check_needs(const irc_executor *executor, int first, int end, irc_diag *diag);

// The port's type with its sizes, and in this run.
irc_type irc_port_declared_type(const irc_port *port);
irc_type irc_port_type_in_run(const irc_executor *executor, const irc_port *port);
size_t irc_port_bytes_in_run(const irc_executor *executor, const irc_port *port);

// 0 on every axis if the launch does not run.
int64_t irc_grid_in_run(const irc_executor *executor, const irc_launch *launch, int axis);

static inline bool irc_launch_runs(const irc_executor *executor, const irc_launch *launch) {
  return launch->sizes == NULL || irc_grid_in_run(executor, launch, 0) > 0;
}

// The part of a binding that this run uses.
irc_binding irc_binding_in_run(const irc_executor *executor, const irc_launch *launch, int index);
// A copy with this run's FLOPs and bytes.
irc_launch irc_launch_in_run(const irc_executor *executor, const irc_launch *launch);
int64_t irc_batch_in_run(const irc_executor *executor);

// The dimension that counts the items in a run, if it varies; or 0.
int64_t irc_batch_dimension(const irc_executable *executable);

#endif
