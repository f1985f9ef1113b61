// The sizes of an executor's run.
#include "runtime/program/run_sizes.h"

irc_type irc_port_declared_type(const irc_port *port) {
  irc_type type = port->type;
  for (int d = 0; port->sizes != NULL && d < type.rank; d++) {
    type.dims[d] = port->sizes->extents[d];
  }
  return type;
}

static void fill_loaded(const irc_executable *executable, irc_run_sizes *sizes) {
  for (int i = 0; i < executable->loaded_sizes.count; i++) {
    sizes->loaded[i] = irc_size_in(sizes->values, executable->loaded_sizes.items[i]);
  }
}

// `loaded` lies in the allocation of `values`, after them.
static irc_run_sizes new_sizes(const irc_executable *executable, const irc_entry *entry) {
  int count = executable->sizes.nodes.count;
  irc_run_sizes sizes = {
      IRC_NEW(int64_t, count + (IRC_ALIGNMENT / sizeof(int64_t)) + executable->loaded_sizes.count),
      .inputs = IRC_NEW(irc_sized_input, entry->inputs.count)};
  sizes.loaded = sizes.values + count;
  sizes.loaded += (-(uintptr_t)sizes.loaded % IRC_ALIGNMENT) / sizeof(int64_t);
  for (int i = 0; i < count; i++) {
    sizes.values[i] = executable->sizes.nodes.items[i].high;
  }
  irc_sizes_evaluate(&executable->sizes, sizes.values);
  fill_loaded(executable, &sizes);
  for (int i = 0; i < entry->inputs.count; i++) {
    const irc_port *port = &entry->inputs.items[i];
    sizes.inputs[i] = (irc_sized_input){port->name, irc_port_declared_type(port), port->type};
  }
  return sizes;
}

void irc_run_sizes_open(irc_executor *executor) {
  const irc_executable *executable = executor->executable;
  if (executable->sizes.nodes.count > 0) {
    executor->sizes = IRC_NEW(irc_run_sizes, executable->entries.count);
    for (int e = 0; e < executable->entries.count; e++) {
      executor->sizes[e] = new_sizes(executable, &executable->entries.items[e]);
    }
  }
}

void irc_run_sizes_close(irc_executor *executor) {
  for (int e = 0; executor->sizes != NULL && e < executor->executable->entries.count; e++) {
    free(executor->sizes[e].values);
    free(executor->sizes[e].inputs);
  }
  free(executor->sizes);
}

static void announce(irc_executor *executor) {
  fill_loaded(executor->executable, irc_run_sizes_of(executor));
  if (executor->methods->follow_sizes != NULL) {
    executor->methods->follow_sizes(executor);
  }
}

void irc_executor_give_shape(irc_executor *executor, int input, const irc_type *type) {
  if (executor->sizes != NULL) {
    irc_run_sizes *sizes = irc_run_sizes_of(executor);
    sizes->is_settled = sizes->is_settled && irc_same_shape(&sizes->inputs[input].given, type);
    sizes->inputs[input].given = *type;
  }
}

// With steps, each range's needs are checked as the walk comes to it.
bool irc_executor_settle_shapes(irc_executor *executor, irc_diag *diag) {
  if (executor->sizes == NULL || irc_run_sizes_of(executor)->is_settled) {
    return true;
  }
  irc_run_sizes *sizes = irc_run_sizes_of(executor);
  const irc_entry *entry = executor->entry;
  sizes->is_settled = irc_sizes_bind(&executor->executable->sizes, sizes->values, sizes->inputs,
                                     entry->inputs.count, diag) &&
                      (entry->steps.count > 0 ||
                       irc_executor_check_needs(executor, 0, entry->launches.count, diag));
  if (sizes->is_settled) {
    announce(executor);
  }
  return sizes->is_settled;
}

static int64_t value_of(const irc_executor *executor, int64_t size) {
  return irc_varies(size) ? irc_size_in(irc_run_sizes_of(executor)->values, size) : size;
}

bool irc_executor_set_dim(irc_executor *executor, int64_t dim, int64_t value, irc_diag *diag) {
  const irc_sizes *table = &executor->executable->sizes;
  int64_t *values = irc_run_sizes_of(executor)->values;
  if (irc_size_in(values, dim) == value) {
    return true;
  }
  if (!irc_sizes_set(table, values, dim, value, diag)) {
    return false;
  }
  irc_sizes_evaluate(table, values);
  announce(executor);
  return true;
}

bool irc_executor_check_needs(const irc_executor *executor, int first, int end, irc_diag *diag) {
  for (int i = first; executor->sizes != NULL && i < end; i++) {
    const irc_launch *launch = &executor->entry->launches.items[i];
    if (launch->sizes != NULL && value_of(executor, launch->sizes->need) < 0) {
      return irc_sizes_refuse(&executor->executable->sizes, irc_run_sizes_of(executor)->values,
                              launch->sizes->need, launch->name, diag);
    }
  }
  return true;
}

// A size may be out of range where it is not going to be used, or is about to be refused.
static int64_t value_within(const irc_executor *executor, int64_t size, int64_t bound) {
  return irc_min(irc_max(value_of(executor, size), 0), bound);
}

irc_type irc_port_type_in_run(const irc_executor *executor, const irc_port *port) {
  irc_type type = port->type;
  for (int d = 0; port->sizes != NULL && d < type.rank; d++) {
    type.dims[d] = value_within(executor, port->sizes->extents[d], type.dims[d]);
  }
  return type;
}

size_t irc_port_bytes_in_run(const irc_executor *executor, const irc_port *port) {
  irc_type type = irc_port_type_in_run(executor, port);
  return irc_type_bytes(&type);
}

int64_t irc_grid_in_run(const irc_executor *executor, const irc_launch *launch, int axis) {
  if (launch->sizes == NULL) {
    return launch->grid[axis];
  }
  return value_of(executor, launch->sizes->when) > 0
             ? value_within(executor, launch->sizes->grid[axis], launch->grid[axis])
             : 0;
}

irc_binding irc_binding_in_run(const irc_executor *executor, const irc_launch *launch, int index) {
  irc_binding binding = launch->bindings[index];
  if (launch->sizes != NULL) {
    binding.size =
        (size_t)value_within(executor, launch->sizes->used[index], (int64_t)binding.size);
  }
  return binding;
}

static double share_of(const irc_executor *executor, int64_t size) {
  int64_t most = irc_size_high(&executor->executable->sizes, size);
  return most > 0 ? (double)value_within(executor, size, most) / (double)most : 1;
}

irc_launch irc_launch_in_run(const irc_executor *executor, const irc_launch *launch) {
  irc_launch scaled = *launch;
  if (launch->sizes != NULL) {
    scaled.flops *= share_of(executor, launch->sizes->flops);
    scaled.issued_flops *= share_of(executor, launch->sizes->flops);
    scaled.bytes *= share_of(executor, launch->sizes->bytes);
    scaled.written_bytes *= share_of(executor, launch->sizes->written_bytes);
  }
  return scaled;
}

int64_t irc_batch_dimension(const irc_executable *executable) {
  int64_t dim = irc_sizes_find(&executable->sizes, "batch");
  return dim != 0 ? dim : irc_sizes_find(&executable->sizes, "batch_size");
}

int64_t irc_batch_in_run(const irc_executor *executor) {
  int64_t dim = irc_batch_dimension(executor->executable);
  return dim != 0 ? value_of(executor, dim) : executor->executable->batch;
}
