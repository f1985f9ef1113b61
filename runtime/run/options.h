// What a caller asks of compiling, running and measuring. The options are the rows of options.def.
#ifndef IRC_RUNTIME_RUN_OPTIONS_H
#define IRC_RUNTIME_RUN_OPTIONS_H

#include "runtime/base/progress.h"
#include "runtime/base/text.h"
#include "runtime/program/executor.h"

enum { IRC_MOST_TOKENS = 1 << 24 };

typedef enum { IRC_CEILINGS_CACHED, IRC_CEILINGS_FRESH, IRC_CEILINGS_OFF } irc_ceiling_choice;

// NAME=VALUE. The lists never change: setting a name makes a new one, so copies of the options are
// independent.
typedef struct {
  const char *name;
  const char *path; // of an input
  int64_t value;    // of a dimension
  int64_t high;     // if it is above `value`, the dimension varies up to it
  bool is_swept;    // it gives way to a range in the model
} irc_setting;

typedef struct {
  const irc_setting *items;
  int count;
} irc_settings;

// It may be copied and changed, as a sweep or a comparison does. A string that was not given is
// NULL, and a choice is its position in the row's list.
struct irc_options {
  irc_arena *arena; // holds the strings and lists, for every copy

  // The target.
  irc_target target;
  int64_t threads; // 0: the default
  int64_t device;  // -1: the best one
  bool poison, perf_map;
  bool no_cache;        // the cache folder is left alone
  bool caches_programs; // otherwise it holds these too, besides ceilings, pipelines and tuning

  const char *entry; // that an instance starts with, and that given inputs are for

  // Compiling.
  irc_settings dims;
  const char *outputs;
  bool keep_past;
  int64_t batch; // 0: not given
  const char *cpu;
  int precision; // negative: not given
  int schedule;
  bool no_fuse, no_winograd, no_cooperative_matrices, tune, time_passes;
  const char *passes, *disabled_passes, *print_after;

  // Language models.
  int64_t context, chunk; // 0: not given
  int all_logits;
  int64_t tokens_needed; // by the command, which a context that was not given makes room for
  int64_t prefill, decode;
  double temperature, top_p; // negative: not given
  int64_t top_k, seed;

  // Measuring. A number that was not given is negative.
  int64_t iterations, warmup;
  double budget_s, pause_ms, fail_above;
  int ceilings; // an irc_ceiling_choice
  int rows;     // an irc_row_listing
  bool detailed, isolate, cold, sync_each;
  // If this is set, compiling leaves out the kernels that measure the machine, and measuring gets
  // them from here on the rare occasion that it needs them.
  irc_executable *(*compile_ceilings)(const irc_options *options, const irc_executable *model,
                                      irc_diag *diag);

  irc_progress progress;
  irc_note_callback listing; // takes progress.context
};

#define IRC_BATCH_BINDS_NOTHING                                                                    \
  "no dimension was bound by --batch: the work is the same, and only counts as that many items"

irc_options irc_options_default(irc_arena *arena);

// For the functions that take these two as numbers.
bool irc_check_threads_and_device(int threads, int device, irc_diag *diag);

irc_executor_options irc_executor_options_of(const irc_options *options);

void irc_settings_put(irc_settings *settings, irc_setting setting, irc_arena *arena);

// How a row's value is kept.
typedef enum {
  IRC_OPTION_UNSTORED,
  IRC_OPTION_SWITCH,  // bool
  IRC_OPTION_TEXT,    // const char *
  IRC_OPTION_LIST,    // the same, and each value is added after a comma
  IRC_OPTION_INTEGER, // int64_t
  IRC_OPTION_NUMBER,  // double
  IRC_OPTION_CHOICE,  // int
  IRC_OPTION_DIMS,    // irc_settings, with values
  IRC_OPTION_FILES,   // irc_settings, with paths
} irc_option_kind;

typedef struct {
  const char *flag;       // errors call it this
  const char *value_name; // empty when it takes no value; "a|b" lists the choices
  const char *help;
  irc_option_kind kind;
  size_t field, size; // within the structure that holds it
  int64_t least, most;
  double highest;
} irc_option;

// IRC_KEPT_IN(irc_options, IRC_KEPT_AS_SWITCH(tune)) gives the members from `kind` on, for a row
// that says SWITCH(tune).
#define IRC_KEPT_AS_SWITCH(name) name, IRC_OPTION_SWITCH, 0, 0, 0
#define IRC_KEPT_AS_TEXT(name) name, IRC_OPTION_TEXT, 0, 0, 0
#define IRC_KEPT_AS_LIST(name) name, IRC_OPTION_LIST, 0, 0, 0
#define IRC_KEPT_AS_CHOICE(name) name, IRC_OPTION_CHOICE, 0, 0, 0
#define IRC_KEPT_AS_DIMS(name) name, IRC_OPTION_DIMS, 0, 0, 0
#define IRC_KEPT_AS_FILES(name) name, IRC_OPTION_FILES, 0, 0, 0
#define IRC_KEPT_AS_INTEGER(name, least, most) name, IRC_OPTION_INTEGER, least, most, 0
#define IRC_KEPT_AS_NUMBER(name, highest) name, IRC_OPTION_NUMBER, 0, 0, highest
#define IRC_KEPT_IN(holder, ...) IRC_KEPT_FIELD(holder, __VA_ARGS__)
#define IRC_KEPT_FIELD(holder, name, kind, ...)                                                    \
  kind, offsetof(holder, name), sizeof((holder *)NULL)->name, __VA_ARGS__

// Checks a value, and keeps it in the holder's field. A switch ignores the value.
bool irc_option_store(const irc_option *option, void *holder, const char *value, irc_arena *arena,
                      irc_diag *diag);

// The parts of that, for a flag whose value is more than one of the kinds.
bool irc_option_read_integer(const irc_option *option, const char *text, int64_t least,
                             int64_t most, int64_t *value, irc_diag *diag);
// The position of `value` among the choices, or -1.
int irc_option_read_choice(const irc_option *option, const char *value, irc_arena *arena,
                           irc_diag *diag);
// Splits NAME=REST at the first '=', and returns the rest, or NULL. Both are copies.
char *irc_option_read_name(const irc_option *option, const char *value, const char **name,
                           irc_arena *arena, irc_diag *diag);

#endif
