// Parsing the command line by the table of flags, and checking that it makes sense as a whole.
#include "tools/cli/options.h"

#include "tools/cli/option_table.h"
#include "tools/cli/tool.h"

#include <string.h>
#include <sys/stat.h>

enum { HELP_COLUMN = 28 };

irc_options irc_options_default(const irc_tool *tool, irc_console *console, irc_arena *arena) {
  return (irc_options){
      .tool = tool,
      .console = console,
      .arena = arena,
      .kept = IRC_ARENA_NEW(arena, irc_kept_text, IRC_COUNT((irc_options){0}.models)),
      .device = -1,
      .runs = 1,
      .atol = -1,
      .rtol = -1,
      .iterations = -1,
      .warmup = -1,
      .budget_s = -1,
      .pause_ms = -1,
      .fail_above = -1,
  };
}

static bool is_offered(const irc_tool *tool, const irc_option *option) {
  return tool->compiles || !option->needs_compiler;
}

static bool is_given(const irc_options *options, int row) {
  return options->given[row / 64] >> row % 64 & 1;
}

// Returns the flag's row, or -1.
static int find_flag(const irc_tool *tool, const char *flag, irc_diag *diag) {
  irc_suggestion suggestion = {.word = flag};
  const char *longer = NULL;
  const irc_option *option = NULL;
  for (int row = 0; (option = irc_option_at(row)) != NULL; row++) {
    if (option->flag == NULL) {
      continue;
    }
    if (strcmp(option->flag, flag) == 0) {
      if (is_offered(tool, option)) {
        return row;
      }
      irc_fail(diag, IRC_BAD_INPUT, "%s is an option of irc, since it needs the compiler", flag);
      return -1;
    }
    if (is_offered(tool, option)) {
      irc_suggest(&suggestion, option->flag);
      if (longer == NULL && strlen(flag) > 4 && strstr(option->flag, flag + 1) != NULL) {
        longer = option->flag;
      }
    }
  }
  const char *intended = longer != NULL ? longer : suggestion.best;
  if (intended != NULL) {
    irc_fail(diag, IRC_BAD_INPUT, "unknown option '%s'; did you mean '%s'?", flag, intended);
  } else {
    irc_fail(diag, IRC_BAD_INPUT, "unknown option '%s'; see '%s --help'", flag, tool->name);
  }
  return -1;
}

// `next` is the following argument, or NULL. Returns how many arguments it took, or 0 on failure.
static int parse_flag(irc_options *options, const char *argument, const char *next,
                      irc_diag *diag) {
  char *joined = irc_arena_string(options->arena, strcmp(argument, "-h") ? argument : "--help");
  int row = find_flag(options->tool, strsep(&joined, "="), diag);
  if (row < 0) {
    return 0;
  }
  const irc_option *option = irc_option_at(row);
  options->given[row / 64] |= UINT64_C(1) << row % 64;
  if (option->value_name[0] == '\0') {
    return joined == NULL ? option->parse(options, option, NULL, diag)
                          : irc_fail(diag, IRC_BAD_INPUT, "%s takes no value", option->flag);
  }
  const char *value = joined != NULL ? joined : next;
  // A flag where a value belongs is a slip. Such a value can still be given after "=".
  bool may_be_flag = joined != NULL || strcmp(option->value_name, "FLAGS") == 0;
  if (value == NULL || value[0] == '\0' || (!may_be_flag && strncmp(value, "--", 2) == 0)) {
    return irc_fail(diag, IRC_BAD_INPUT, "%s needs a value: %s", option->flag, option->value_name);
  }
  return !option->parse(options, option, value, diag) ? 0 : joined != NULL ? 1 : 2;
}

bool irc_options_parse(irc_options *options, int count, char *const *arguments, irc_diag *diag) {
  bool flags_ended = false;
  for (int i = 0; i < count;) {
    const char *argument = arguments[i];
    int taken = 1;
    if (flags_ended || argument[0] != '-' || argument[1] == '\0') {
      if (options->model_count == IRC_COUNT(options->models)) {
        return irc_fail(diag, IRC_BAD_INPUT, "unexpected argument '%s'", argument);
      }
      options->models[options->model_count++] = argument;
    } else if (strcmp(argument, "--") == 0) {
      flags_ended = true;
    } else if (!(taken = parse_flag(options, argument, i + 1 < count ? arguments[i + 1] : NULL,
                                    diag))) {
      return false;
    }
    i += taken;
  }
  return true;
}

// The flags that choose any of a set of commands.
static const char *command_flags(const irc_options *options, unsigned commands) {
  static const char *const flags[] = {"",          "--perf-report", "--sweep",
                                      "--compare", "--verify",      "--emit"};
  const char *first = flags[__builtin_ctz(commands)];
  unsigned rest = commands & (commands - 1);
  return rest ? irc_arena_format(options->arena, "%s or %s", first, command_flags(options, rest))
              : first;
}

// The first flag given that does not suit the command, or NULL.
static const irc_option *find_misfit(const irc_options *options, irc_command command) {
  const irc_option *option = NULL;
  for (int row = 0; (option = irc_option_at(row)) != NULL; row++) {
    if (is_given(options, row) && !(option->commands & 1U << command)) {
      break;
    }
  }
  return option;
}

static bool settle_command(irc_options *options, irc_diag *diag) {
  const irc_option *misfit = find_misfit(options, options->command);
  if (misfit == NULL) {
    return true;
  }
  if (options->command != IRC_COMMAND_RUN) {
    return irc_fail(diag, IRC_BAD_INPUT, "%s does not go with %s", misfit->flag,
                    command_flags(options, 1U << options->command));
  }
  // Asking for a form of the report, or for a way to measure, asks for the report.
  if (find_misfit(options, IRC_COMMAND_REPORT) == NULL) {
    options->command = IRC_COMMAND_REPORT;
    return true;
  }
  return irc_fail(diag, IRC_BAD_INPUT, "%s needs %s", misfit->flag,
                  command_flags(options, misfit->commands));
}

static bool check_models(const irc_options *options, irc_diag *diag) {
  if (options->command == IRC_COMMAND_COMPARE) {
    bool has_sides = options->side_options[0] != NULL || options->side_options[1] != NULL;
    return options->model_count == 2 || (options->model_count == 1 && has_sides) ||
           irc_fail(diag, IRC_BAD_INPUT,
                    "--compare takes two reports or two models, OLD NEW; or one model with "
                    "--old-options or --new-options");
  }
  if (options->model_count == 0) {
    return irc_fail(diag, IRC_BAD_INPUT, "no model given; see '%s --help'", options->tool->name);
  }
  return options->model_count == 1 ||
         irc_fail(diag, IRC_BAD_INPUT, "expected one model, found '%s' and '%s'",
                  options->models[0], options->models[1]);
}

static bool is_same_file(const char *a, const char *b) {
  struct stat first;
  struct stat second;
  return strcmp(a, "-") != 0 && stat(a, &first) == 0 && stat(b, &second) == 0 &&
         S_ISREG(first.st_mode) && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static bool is_read(const irc_options *options, const char *path) {
  bool found = false;
  for (int i = 0; i < options->model_count; i++) {
    found |= is_same_file(path, options->models[i]);
  }
  for (int i = 0; i < options->inputs.count; i++) {
    found |= is_same_file(path, options->inputs.items[i].path);
  }
  return found;
}

// Nothing that the tool writes may replace what it reads, or something else that it writes.
static bool check_destinations(const irc_options *options, irc_diag *diag) {
  const char *paths[] = {options->output, options->json, options->csv, options->trace,
                         options->html};
  for (int i = 0; i < IRC_COUNT(paths); i++) {
    if (paths[i] != NULL && is_read(options, paths[i])) {
      return irc_fail(diag, IRC_BAD_INPUT, "refusing to write over '%s', which is an input",
                      paths[i]);
    }
    for (int j = 0; paths[i] != NULL && j < i; j++) {
      if (paths[j] != NULL &&
          (strcmp(paths[i], paths[j]) == 0 || is_same_file(paths[i], paths[j]))) {
        return irc_fail(diag, IRC_BAD_INPUT, "two results would both be written to '%s'", paths[i]);
      }
    }
  }
  return true;
}

bool irc_options_finish(irc_options *options, irc_diag *diag) {
  if (options->command > IRC_COMMAND_EMIT) {
    return true;
  }
  if (!settle_command(options, diag) || !check_models(options, diag)) {
    return false;
  }
  if (options->target_count > 1 && options->command != IRC_COMMAND_SWEEP) {
    return irc_fail(diag, IRC_BAD_INPUT, "only --sweep takes several targets");
  }
  return check_destinations(options, diag);
}

const char *irc_options_compiler_flag(const irc_options *options) {
  const irc_option *option = NULL;
  for (int row = 0; (option = irc_option_at(row)) != NULL; row++) {
    if (is_given(options, row) && option->needs_compiler &&
        option->commands != 1U << IRC_COMMAND_VERIFY && strcmp(option->flag, "--target") != 0) {
      return option->flag;
    }
  }
  return NULL;
}

void irc_options_help(const irc_tool *tool, irc_text *text) {
  irc_text_add(text, tool->usage);
  const char *heading = NULL;
  const irc_option *option = NULL;
  for (int row = 0; (option = irc_option_at(row)) != NULL; row++) {
    if (option->flag == NULL) {
      heading = option->help;
    } else if (is_offered(tool, option)) {
      if (heading != NULL) {
        irc_text_format(text, "\n%s:\n", heading);
        heading = NULL;
      }
      size_t start = text->size;
      irc_text_format(text, "  %s %s", option->flag, option->value_name);
      if (text->size - start >= HELP_COLUMN) {
        irc_text_add(text, "\n");
        start = text->size;
      }
      irc_text_format(text, "%*s%s\n", (int)(HELP_COLUMN - (text->size - start)), "", option->help);
    }
  }
  irc_text_add(text, "\nExit status: 0 fine, 1 a check failed, 2 bad usage or input, 3 the machine "
                     "cannot do it.\n");
}
