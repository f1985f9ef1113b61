// The command line, parsed. The flags themselves are the rows of options.def.
#ifndef IRC_TOOLS_CLI_OPTIONS_H
#define IRC_TOOLS_CLI_OPTIONS_H

#include "runtime/program/executor.h"
#include "tools/cli/console.h"

typedef enum {
  IRC_COMMAND_RUN,
  IRC_COMMAND_REPORT,
  IRC_COMMAND_SWEEP,
  IRC_COMMAND_COMPARE,
  IRC_COMMAND_VERIFY,
  IRC_COMMAND_EMIT,
  IRC_COMMAND_DEVICES,
  IRC_COMMAND_LIST_PASSES,
  IRC_COMMAND_VERSION,
  IRC_COMMAND_HELP,
} irc_command;
enum { IRC_COMMAND_COUNT = IRC_COMMAND_HELP + 1, IRC_TARGET_COUNT = IRC_TARGET_REF + 1 };

// What --emit writes, in the order of its choices.
typedef enum {
  IRC_FORM_IR,
  IRC_FORM_LOOPS,
  IRC_FORM_LLVM,
  IRC_FORM_ASM,
  IRC_FORM_GLSL,
  IRC_FORM_SPIRV,
  IRC_FORM_IRCX,
} irc_form;

typedef enum { IRC_CEILINGS_CACHED, IRC_CEILINGS_FRESH, IRC_CEILINGS_OFF } irc_ceiling_choice;

// NAME=VALUE. The lists never change: setting a name makes a new one, so copies of the options are
// independent.
typedef struct {
  const char *name;
  const char *path; // --input
  int64_t value;    // --dim
} irc_setting;

typedef struct {
  const irc_setting *items;
  int count;
} irc_settings;

// The IR text of a model that has been read. A pipe gives it only once.
typedef struct {
  const char *path, *name, *source;
} irc_kept_text;

typedef struct irc_tool irc_tool;

// It may be copied and changed, as a sweep or a comparison does. A string that was not given is
// NULL.
typedef struct {
  const irc_tool *tool;
  irc_console *console;
  irc_arena *arena;  // lasts as long as the tool
  uint64_t given[2]; // a bit for each row of the table

  irc_command command;
  const char *models[2];
  int model_count;
  irc_kept_text *kept; // one for each of `models`, shared by all copies of the options

  // The target.
  irc_target target;                    // the first of `targets`
  irc_target targets[IRC_TARGET_COUNT]; // several only in a sweep
  int target_count;                     // 0 when --target was not given
  int64_t threads;                      // 0: the default
  int64_t device;                       // -1: the best one
  bool poison;

  // Inputs and outputs.
  irc_settings dims, inputs;
  const char *data, *output_dir;
  int64_t seed, runs;
  int64_t batch; // 0: not given

  // Compiling.
  const char *cpu;
  int precision; // 0: f32, 1: f16
  int schedule;  // an irc_schedule_style
  bool no_fuse, no_winograd, no_cache, tune, time_passes;
  const char *passes, *disabled_passes, *print_after;
  int form; // an irc_form
  const char *output;

  // Verifying. A number that was not given is negative.
  double atol, rtol;

  // Measuring. A number that was not given is negative.
  int64_t iterations, warmup;
  double budget_s, pause_ms, fail_above;
  int ceilings; // an irc_ceiling_choice
  const char *side_options[2];
  bool detailed, isolate, cold, sync_each, perf_map;
  const char *json, *csv, *trace, *html;
  struct {
    const char *name;
    const int64_t *values;
    int count;
  } sweep;
} irc_options;

irc_options irc_options_default(const irc_tool *tool, irc_console *console, irc_arena *arena);

// Applies arguments on top of the options so far. They must outlive the options.
bool irc_options_parse(irc_options *options, int count, char *const *arguments, irc_diag *diag);
// Settles the command, and checks that the options and the models suit it.
bool irc_options_finish(irc_options *options, irc_diag *diag);

void irc_options_set_dim(irc_options *options, const char *name, int64_t value);

// The name of a flag that was given and only has meaning when compiling, or NULL.
const char *irc_options_compiler_flag(const irc_options *options);

void irc_options_help(const irc_tool *tool, irc_text *text);

#endif
