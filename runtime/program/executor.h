// Running an executable. Every target implements this interface, and measurement uses no other.
#ifndef IRC_RUNTIME_PROGRAM_EXECUTOR_H
#define IRC_RUNTIME_PROGRAM_EXECUTOR_H

#include "runtime/base/host.h"
#include "runtime/program/executable.h"

typedef enum {
  IRC_RUN_PLAIN,
  IRC_RUN_TIMED,       // with a timestamp between launches, which it serialises
  IRC_RUN_DRY,         // the host's walk, launching nothing
  IRC_RUN_EMPTY,       // every launch, barrier, submit and wait, with kernels that do nothing
  IRC_RUN_EMPTY_TIMED, // the same with timestamps
  IRC_RUN_SERIAL,      // plain, but serialised as a timed run is; only where `overlaps` is set
  IRC_RUN_DECIDING,    // dry, but with the waits and reads of the host's decisions; only with steps
  IRC_RUN_EMPTY_SERIAL, // empty, but serialised; only where `overlaps` is set
} irc_run_kind;

// Where a timed run puts its timestamps and what it read. A group is a run of neighbouring
// launches with one timestamp at each end.
typedef struct {
  const int *group_ends; // one past each group's last launch, rising
  int group_count;
  double *group_ns; // out: [group_count]
  // CPU only, may be NULL: [threads][busy_stride]. Each thread adds its time on the tasks of
  // launches that several threads share. In a row of its own, that seldom waits for a cache line.
  double *busy_ns;
  int busy_stride;
} irc_probes;

typedef struct {
  irc_run_kind kind;
  irc_probes *probes; // for the timed kinds
  int first, end;     // the launches to run, once each; both 0 for a whole run
  // A hint to take each launch's tasks in falling order, as every other round of a loop does: what
  // the last round read last is still in the cache, even if not all that it read fits there.
  bool backwards;
} irc_run;

// Bytes to put in a state.
typedef struct {
  int state;
  size_t offset, size;
  const void *data; // NULL for zeros, in the whole of the state
} irc_state_part;

typedef struct irc_executor irc_executor;
typedef struct irc_path irc_path;
typedef struct irc_run_sizes irc_run_sizes;

// Ports and launches are those of the chosen entry.
typedef struct {
  // Copy row-major data of the port's type, at the run's sizes, to and from the device.
  bool (*write_input)(irc_executor *executor, int index, const void *data, irc_diag *diag);
  bool (*read_output)(irc_executor *executor, int index, void *data, irc_diag *diag);
  // Copies out what a launch wrote, or a part of a state.
  bool (*read_binding)(irc_executor *executor, const irc_binding *binding, void *data,
                       irc_diag *diag);
  bool (*write_states)(irc_executor *executor, const irc_state_part *parts, int count,
                       irc_diag *diag);
  // Returns once the work is complete. The first run of each form may take longer to set up.
  bool (*run)(irc_executor *executor, const irc_run *run, irc_diag *diag);
  // Pushes the program's data out of the device's caches.
  bool (*flush_caches)(irc_executor *executor, irc_diag *diag);
  void (*destroy)(irc_executor *executor);

  // These may be NULL.
  // Called when another entry has been chosen.
  void (*follow_entry)(irc_executor *executor);
  // Called when the chosen entry's sizes have changed.
  void (*follow_sizes)(irc_executor *executor);
  // Zeroes a binding in the arena or an output.
  bool (*clear_binding)(irc_executor *executor, const irc_binding *binding, irc_diag *diag);
  // Stops using the processor until the next run, so that something else can be timed.
  void (*rest)(irc_executor *executor);
  // Makes later runs use the caller's memory, aligned to IRC_ALIGNMENT, as an input or an output.
  // NULL goes back to the executor's own.
  void (*bind)(irc_executor *executor, irc_space space, int index, void *data);
  // For an executor whose run is several runs of another: the mean of irc_executor_find_shares.
  bool (*find_shares)(irc_executor *executor, irc_work_share *shares, irc_diag *diag);
} irc_executor_methods;

// The first member of each target's own executor.
struct irc_executor {
  const irc_executor_methods *methods;
  const irc_executable *executable; // outlives the executor
  const irc_entry *entry;           // the chosen one; at first main
  char device[256];                 // the CPU's or GPU's name
  int threads;
  bool software;            // a Vulkan device that is really the CPU
  bool overlaps;            // a plain run may overlap launches
  const void *code_address; // CPU only: where the executable's code is mapped
  irc_path *path;           // see walk.h; NULL but while an entry with steps is measured
  irc_run_sizes *sizes;     // of each entry; see run_sizes.h. NULL if nothing varies
};

typedef struct {
  int threads;    // 0: irc_default_threads()
  int device;     // -1: the best one
  bool sync_each; // Vulkan: timed runs wait on the host after every launch
  bool poison;    // fill the arena and the outputs with NaN first, to expose reads of stale memory
  bool transient; // Vulkan: its pipelines are not cached
} irc_executor_options;

// For the executable's own target.
irc_executor *irc_executor_new(const irc_executable *executable,
                               const irc_executor_options *options, irc_diag *diag);
irc_executor *irc_cpu_executor_new(const irc_executable *executable,
                                   const irc_executor_options *options, irc_diag *diag);
irc_executor *irc_vulkan_executor_new(const irc_executable *executable,
                                      const irc_executor_options *options, irc_diag *diag);

// Each entry keeps its own inputs and outputs. All share the states, which start as zeros.
void irc_executor_choose(irc_executor *executor, int entry);

static inline int irc_executor_entry_number(const irc_executor *executor) {
  return (int)(executor->entry - executor->executable->entries.items);
}

bool irc_executor_read_state(irc_executor *executor, int index, void *data, irc_diag *diag);
bool irc_executor_reset_states(irc_executor *executor, irc_diag *diag);

// The share of each launch's work that a run does, from the present inputs and states. It makes
// that run if it has to.
bool irc_executor_find_shares(irc_executor *executor, irc_work_share *shares, irc_diag *diag);

// `write_states` for an executor that keeps state i at states[i].
void irc_write_host_states(void *const *states, const irc_state_part *parts, int count);

static inline void irc_executor_rest(irc_executor *executor) {
  if (executor->methods->rest != NULL) {
    executor->methods->rest(executor);
  }
}

#endif
