// A finished measurement, which every form is written from. It refers to no executable.
// Times are milliseconds for one run. Strings are as the user wrote them: each form escapes them.
#ifndef IRC_RUNTIME_REPORT_REPORT_H
#define IRC_RUNTIME_REPORT_REPORT_H

#include "runtime/program/executable.h"
#include "runtime/report/statistics.h"

enum { IRC_MOST_LEVELS = 4 };

typedef struct {
  char name[8];            // "L1", "L2", "L3", "cache" or "memory"
  double capacity;         // bytes; 0 for main memory
  double bytes_per_s;      // read plus written
  double read_bytes_per_s; // the most of those that can be reads
} irc_level;

// Arithmetic on narrow operands, which has a peak of its own.
typedef struct {
  irc_dtype dtype; // of the launches that do it
  const char *name, *json_key;
} irc_narrow_units;

enum { IRC_NARROW_KINDS = 4 };
const irc_narrow_units *irc_narrow_units_at(int kind);
// -1 for any other arithmetic.
int irc_narrow_kind(irc_dtype dtype);

typedef struct {
  double flops_per_s;                    // f32
  double narrow_per_s[IRC_NARROW_KINDS]; // operations; 0 if it was not measured
  irc_level levels[IRC_MOST_LEVELS];     // nearest first
  int level_count;
} irc_limits;

typedef struct {
  irc_limits machine;
  irc_limits one_thread; // CPU only
  bool disturbed;        // other programs were using the CPUs, so these may be too low
} irc_ceilings;

// Threads that wait for a CPU for more than this fraction of their time are on a busy machine.
#define IRC_BUSY_MACHINE 0.05

typedef enum { IRC_BOUND_UNKNOWN, IRC_BOUND_COMPUTE, IRC_BOUND_MEMORY, IRC_BOUND_LAUNCH } irc_bound;

// One launch. Its work and its times are sums over its turns in one run.
typedef struct {
  const char *name, *op, *shapes, *schedule;
  const char *kernel; // its name in listings and perf maps; empty for a delay
  irc_source *sources;
  int source_count;
  irc_dtype dtype;
  int64_t count; // of those turns: many in a loop, and 0 in a branch that is not taken
  double flops, issued_flops, bytes;
  double weight_bytes, written_bytes; // parts of `bytes`. After a flush, inputs count as weights
  bool is_delay;
  bool is_spare;      // it serves only other sizes than the run's
  const char *module; // the path of its heaviest source's module; empty at the top level
  bool shared;        // CPU: several threads run it

  irc_estimate time; // in the kernel
  double raw_ms;     // between its timestamps
  double dispatch_ms;
  double wait_ms;
  double *busy_ms;    // for each thread, when it is shared
  double isolated_ms; // in the kernel, when run alone
  bool estimated;     // too short for timestamps of its own
  int group;          // which pair of timestamps it lies between
  double group_share; // of the time between them

  irc_bound bound;
  double ceiling_ms; // the least time that the ceilings allow, or 0 when they do not say
  const char *level; // where a memory-bound row's data has to come from
} irc_row;

typedef struct {
  const char *name, *type;
  const char *origin; // a file's path, or how it was made up
} irc_report_input;

bool irc_is_made_up(const irc_report_input *input);

typedef struct {
  double busy_ms, wait_ms;
} irc_thread_time;

typedef struct {
  const char *kind; // a stable word for scripts
  const char *message;
  double stake_ms;
  const char *options; // the flags to try, or NULL
  double gain;         // with those, the likely speed over the present one
} irc_finding;

// The first output that holds NaN or an infinity.
typedef struct {
  const char *output; // NULL when all are finite
  int64_t nans, infinities, elements;
  const char *input; // an input that already held such a value, or NULL
  int row;           // else the first launch that wrote one, or -1
} irc_non_finite;

typedef enum { IRC_PREFILL, IRC_DECODE } irc_phase;
enum { IRC_PHASE_COUNT = IRC_DECODE + 1 };

struct irc_report {
  // A language model's report owns one for each phase that was measured, and has no rows itself.
  struct irc_report *phases[IRC_PHASE_COUNT];
  int64_t tokens, first_position; // of a phase; 0 tokens in any other report

  // What ran.
  const char *model, *source; // the source is NULL unless the model is IR text
  const char *entry;          // NULL stands for main
  const char *options;        // what sets it apart in a comparison; often empty
  irc_target target;
  const char *device, *machine;
  int threads;
  int64_t batch;
  bool software, overlaps;
  bool is_foreign; // another runtime's profile, which has only its nodes' names and times
  irc_precision precision;
  IRC_VECTOR(irc_report_input) inputs;
  IRC_VECTOR(irc_row) rows;
  IRC_VECTOR(irc_elided) elided;

  // How it was sampled.
  int rounds;
  int repeats; // runs in each sample
  bool cold, isolate, sync_each;
  double pause_ms;
  double starved;     // CPU: the fraction of the threads' time spent ready to run but with no CPU
  double *samples_ms; // [rounds] plain runs, in the order run
  int group_count;
  double *group_samples_ms; // [rounds][group_count] kernel times; NULL in a report read from JSON

  // Where the time went.
  irc_distribution total;
  irc_estimate kernel, dispatch, dry_run, overlap, unattributed, profiler_overhead;
  double submit_ms;    // Vulkan: the part of dispatch that is paid once a run
  int64_t decisions;   // conditions and counts that the host reads in one run
  double decisions_ms; // the part of dispatch that is waiting for them and reading them
  double wait_ms, raw_ms;
  double upload_ms, download_ms;
  double isolated_ms, isolated_kernel_ms; // the sums over the launches run alone
  irc_thread_time *thread_times;          // [threads], on the CPU

  double compile_ms, first_run_ms;
  IRC_VECTOR(irc_stage_time) stages;
  double weight_bytes, arena_bytes, state_bytes, port_bytes, peak_bytes;
  double read_weight_bytes; // the part of the weights that a run reads

  bool has_ceilings;
  bool has_int8_dots; // the processor has, whether or not the model uses them
  irc_ceilings ceilings;
  irc_non_finite non_finite;
  IRC_VECTOR(irc_finding) findings; // largest stake first

  irc_arena arena;
};

irc_report *irc_report_new(void);

static inline bool irc_has_phases(const irc_report *report) {
  return report->phases[IRC_PREFILL] != NULL || report->phases[IRC_DECODE] != NULL;
}

// The report itself, or its first phase's.
static inline const irc_report *irc_first_part(const irc_report *report) {
  return irc_has_phases(report) ? report->phases[report->phases[IRC_PREFILL] == NULL] : report;
}

// For a row that comes with no module: the one in its first source's name.
const char *irc_module_of_sources(irc_report *report, const irc_row *row);

// About one cycle of a fast processor. No launch or part of a run takes less.
#define IRC_RESOLUTION_MS 2e-7

// The row's time, or 0 if that is below resolution.
static inline double irc_resolved_ms(const irc_row *row) {
  return row->time.value >= IRC_RESOLUTION_MS * (double)row->count ? row->time.value : 0;
}

const char *irc_phase_name(irc_phase phase);

// A copy that the report owns. NULL becomes "".
const char *irc_report_string(irc_report *report, const char *string);

// The sum of the rows' counts.
int64_t irc_report_launches(const irc_report *report);

// What the rows of a group have in common: each takes in the one before. The last is the module,
// but for the numbers of its layers.
typedef enum { IRC_BY_OP, IRC_BY_SHAPES, IRC_BY_MODULE } irc_grouping;

typedef struct {
  const char *op, *shapes;
  int64_t count; // of their turns
  int first_row, slowest_row;
  double ms, margin_ms, flops, bytes, ceiling_ms;
  bool estimated; // any of them is
} irc_summary_group;

// Largest first, but by module in the order run. Release it with free.
irc_summary_group *irc_report_summarise(const irc_report *report, irc_grouping grouping,
                                        int *count);

// Sets the report's ceilings, and what bounds each row.
void irc_report_apply_ceilings(irc_report *report, const irc_ceilings *ceilings);
const char *irc_bound_name(irc_bound bound);
// The bound's name, or the level's for a row that memory bounds.
static inline const char *irc_row_limit(const irc_row *row) {
  return row->level ? row->level : irc_bound_name(row->bound);
}
const char *irc_fate_name(const irc_elided *elided);

// Draws the findings from everything else.
void irc_report_find(irc_report *report);

// An amount per second, in billions; NaN when the time is too short to say.
double irc_giga_rate(double amount, double ms);
// The row's speed as a percentage of its ceiling; NaN when either is unknown.
double irc_percent_of_ceiling(double ceiling_ms, double ms);

#endif
