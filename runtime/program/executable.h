// A compiled program: the code, constants and states that its entries share, and each entry's ports
// and launches. It refers to nothing of the compiler's.
#ifndef IRC_RUNTIME_PROGRAM_EXECUTABLE_H
#define IRC_RUNTIME_PROGRAM_EXECUTABLE_H

#include "irc/runtime.h"
#include "runtime/base/file.h"
#include "runtime/base/source.h"
#include "runtime/program/scaling.h"
#include "runtime/tensor/sizes.h"
#include "runtime/tensor/tensor.h"

typedef enum { IRC_TARGET_CPU, IRC_TARGET_VULKAN, IRC_TARGET_REF } irc_target;

// What --precision does to the factors of products. Stored files hold these numbers.
typedef enum {
  IRC_PRECISION_F32,
  IRC_PRECISION_F16,
  IRC_PRECISION_BF16,
  IRC_PRECISION_INT8,
  IRC_PRECISION_INT8_ACTIVATIONS, // int8 for the products whose weights are quantised already
} irc_precision;

// As the flag spells it.
const char *irc_precision_name(irc_precision precision);
// The narrowest type that it makes.
irc_dtype irc_precision_type(irc_precision precision);

// How to make up an input that the user did not give.
typedef struct {
  enum {
    IRC_FILL_RANDOM,
    IRC_FILL_ONES,
    IRC_FILL_LIMIT,   // each element is the limit
    IRC_FILL_INDICES, // random, and each element picks one of the `limit` rows of a table
  } kind;
  int64_t limit; // random integers lie in [0, limit); 0 when nothing in the program limits them
} irc_fill;

// What varies in a port.
typedef struct {
  int64_t extents[IRC_MAX_RANK];   // as sizes
  const char *names[IRC_MAX_RANK]; // of those that vary, as IR text spells them
  bool follows_data;               // the inputs' shapes do not tell them all
} irc_port_sizes;

typedef struct irc_port {
  const char *name;
  irc_type type;
  irc_fill fill;         // inputs only
  const void *frozen;    // inputs only: when not NULL, the one value that the code was compiled for
  irc_port_sizes *sizes; // NULL if nothing varies; otherwise `type` has the bounds
} irc_port;

// A state of this name and of type u64[] starts as the instance's seed, and not as 0.
#define IRC_SEED_STATE "random_seed"
bool irc_is_seed(const char *name, const irc_type *type);

// An `expect`. Its operands are hidden outputs, which the host compares after a run.
typedef struct {
  int got, want;
  irc_tolerance tolerance;
  int line, column;
  const char *excerpt; // the source line, or NULL
} irc_check;

typedef enum {
  IRC_SPACE_INPUT,
  IRC_SPACE_OUTPUT,
  IRC_SPACE_CONSTANT,
  IRC_SPACE_ARENA,
  IRC_SPACE_STATE,
  IRC_SPACE_SIZES, // the run's values of irc_executable.loaded_sizes
} irc_space;

// The memory behind one of a kernel's parameters. It starts on an IRC_ALIGNMENT boundary, unless
// it is a caller's own buffer, and no kernel touches a byte outside it.
typedef struct {
  irc_space space;
  int index;     // which input, output, constant or state
  size_t offset; // in the arena, a state or the sizes
  size_t size;
  bool written;
  irc_dtype dtype;
  bool temporary; // a step's working memory, which it need not fill
} irc_binding;

// One kernel's code, which any number of launches may share.
typedef struct {
  const char *name;
  size_t offset, size; // in irc_executable.code: machine code's entry point, or a SPIR-V module
  int workgroup[3];    // Vulkan only
  int subgroup_size;   // Vulkan only: what the code assumes, or 0
  int shared_memory;   // Vulkan only: bytes for a workgroup
} irc_code;

// A CPU kernel. A launch calls it once for each task, in any order and on any thread. `scratch` is
// the calling thread's own, and aligned to IRC_ALIGNMENT.
typedef void irc_cpu_kernel(void *const *buffers, int64_t task, void *scratch);

// The `kernel` of a `delay`, which the executor performs itself: task 0 copies its first binding to
// its second, and each task spins until delay_us have passed since it began.
enum { IRC_KERNEL_DELAY = -1 };

// What varies in a launch, as sizes. The launch's own fields have the bounds.
typedef struct {
  int64_t when; // it runs only if this is above 0
  int64_t need; // the run is refused if this is below 0
  int64_t grid[3];
  int64_t flops, bytes, written_bytes; // its work is in proportion to these
  int64_t *used;                       // bytes of each binding
} irc_launch_sizes;

// One launch is one row of the report.
typedef struct {
  int kernel;
  int64_t grid[3]; // workgroups; on the CPU grid[0] tasks, and one task means one thread
  irc_binding *bindings;
  int binding_count;
  bool joins_previous; // writes a part of the previous launch's result that is disjoint from it
  double delay_us;

  const char *name;        // "%y", or "%y.pack" for a step towards it
  const char *op;          // the summary group, such as "conv+add+relu"; "copy" only moves data
  const char *shapes;      // operand and result types, which --detailed splits the groups by
  const char *schedule;    // what the scheduler chose, in a few words
  const char *module_path; // of its heaviest source; NULL in a file from before there were any
  irc_dtype dtype;         // of the arithmetic
  double flops;            // useful ones, as the plain algorithm counts them
  double issued_flops;     // the ones performed, which Winograd makes fewer
  double bytes;            // read plus written, each byte once
  double written_bytes;    // the part of those that is written; 0 if it is not known
  irc_source *sources;
  int source_count;
  // The work above is the most that it can be. A run does the product of these shares of it.
  irc_work_scaling *scalings;
  int scaling_count;
  irc_launch_sizes *sizes; // NULL if nothing varies
} irc_launch;

// What the host does in an entry that branches or loops. The steps are a tree in preorder: those
// under one follow it, up to its `next`.
typedef struct {
  enum { IRC_STEP_LAUNCH, IRC_STEP_BRANCH, IRC_STEP_LOOP, IRC_STEP_SET_DIM } kind;
  int first, end; // the launches of IRC_STEP_LAUNCH. In order, these steps have each launch once
  int otherwise;  // a branch's steps for false start here, and those for true end here
  int next;
  // A binding of size 0 is none.
  irc_binding condition; // a bool. A loop reads it before each round
  irc_binding count;     // an i64, read once: the most rounds of a loop
  int64_t limit;         // the same, where there is no `count`
  // IRC_STEP_SET_DIM gives the dimension `limit` the value of `count`.
} irc_host_step;

// A source instruction that no launch runs.
typedef struct {
  irc_source source;
  enum { IRC_FATE_FOLDED, IRC_FATE_VIEW, IRC_FATE_DEAD } fate;
} irc_elided;

typedef struct {
  const char *name;
  double ms;
} irc_stage_time;

typedef struct irc_holding irc_holding;

typedef struct irc_entry {
  const char *name;
  IRC_VECTOR(irc_port) inputs;
  IRC_VECTOR(irc_port) outputs; // the program's own, then the hidden ones
  int visible_output_count;
  IRC_VECTOR(irc_check) checks;
  IRC_VECTOR(irc_launch) launches;
  IRC_VECTOR(irc_host_step) steps; // none if each launch runs once
  IRC_VECTOR(irc_elided) elided;
} irc_entry;

// ircx_records.c lists every field that is stored.
typedef struct irc_executable {
  irc_target target;
  const char *model;    // the path that it was compiled from
  const char *source;   // the IR text, or NULL for ONNX
  const char *machine;  // what the code was made for: "x86-64 znver4", or the device's name
  const char *features; // what the code needs of the machine, separated by commas
  int threads;          // what the schedules were chosen for; any number can run them
  int64_t batch;        // items per run
  irc_precision precision;

  IRC_VECTOR(irc_entry) entries; // main is the first
  IRC_VECTOR(irc_port) states;
  irc_sizes sizes;
  IRC_VECTOR(int64_t) loaded_sizes; // the lists that kernels read, end to end

  irc_bytes code; // for the CPU: position-independent when mapped at a page boundary
  IRC_VECTOR(irc_code) kernels;
  IRC_VECTOR(irc_bytes) constants; // each aligned to IRC_ALIGNMENT
  size_t arena_size;               // it serves each entry in turn
  size_t thread_scratch_size;

  IRC_VECTOR(irc_stage_time) stages; // of compiling
  // The kernels of runtime/measure/ceilings.h, in an executable that this one owns; or NULL.
  struct irc_executable *ceiling_kernels;

  // The rest is not stored.
  double compile_ms; // the whole of reading and compiling the model; 0 if it was loaded
  // See weights.h. Both are NULL outside a context.
  irc_context *context;
  irc_holding *holding; // has taken over the store
  // The ref target's program, which the executable owns, and its executor.
  struct {
    void *module;
    void (*free)(void *module);
    struct irc_executor *(*open)(const struct irc_executable *executable, irc_diag *diag);
  } interpreted;
  // Called, unless it is NULL, when the executable is about to be freed.
  struct {
    void (*call)(struct irc_executable *executable, const void *data);
    const void *data;
  } at_end;

  irc_arena arena; // owns the strings and small arrays
  irc_store store; // owns the code and the constants
} irc_executable;

// It has one entry, an empty main.
irc_executable *irc_executable_new(irc_target target);

static inline irc_entry *irc_main_entry(const irc_executable *executable) {
  return executable->entries.items;
}

const char *irc_target_name(irc_target target);

#endif
