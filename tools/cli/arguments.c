// Parsing the command line by the table of flags, and checking that it makes sense as a whole.
#include "tools/cli/arguments.h"

#include "runtime/base/file.h"
#include "runtime/base/printable.h"
#include "tools/cli/flags.h"
#include "tools/cli/tool.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

enum { HELP_COLUMN = 28 };

irc_arguments irc_arguments_default(const irc_tool *tool, irc_console *console, irc_arena *arena) {
  irc_arguments arguments = {
      .options = irc_options_default(arena),
      .tool = tool,
      .console = console,
      .kept = IRC_ARENA_NEW(arena, irc_kept_text, IRC_COUNT(arguments.models)),
      .runs = 1,
      .generate = -1,
      .atol = -1,
      .rtol = -1,
      .max_error = 0.01,
  };
  arguments.options.caches_programs = true;
  arguments.options.compile_ceilings = tool->compile_ceilings;
  irc_console_listen(console, &arguments.options);
  return arguments;
}

static bool is_offered(const irc_tool *tool, const irc_flag *entry) {
  return tool->compiles || !entry->needs_compiler;
}

static bool is_given(const irc_arguments *arguments, int row) {
  return arguments->given[row / 64] >> row % 64 & 1;
}

// Returns the flag's row, or -1.
static int find_flag(const irc_tool *tool, const char *flag, irc_diag *diag) {
  irc_suggestion suggestion = {.word = flag};
  const char *longer = NULL;
  const irc_flag *entry = NULL;
  for (int row = 0; (entry = irc_flag_at(row)) != NULL; row++) {
    if (entry->option.flag == NULL) {
      continue;
    }
    if (strcmp(entry->option.flag, flag) == 0) {
      if (is_offered(tool, entry)) {
        return row;
      }
      irc_fail(diag, IRC_BAD_INPUT, "%s is an option of irc, since it needs the compiler", flag);
      return -1;
    }
    if (is_offered(tool, entry)) {
      irc_suggest(&suggestion, entry->option.flag);
      if (longer == NULL && strlen(flag) > 4 && strstr(entry->option.flag, flag + 1) != NULL) {
        longer = entry->option.flag;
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
static int parse_flag(irc_arguments *arguments, const char *argument, const char *next,
                      irc_diag *diag) {
  char *joined =
      irc_arena_string(arguments->options.arena, strcmp(argument, "-h") ? argument : "--help");
  int row = find_flag(arguments->tool, strsep(&joined, "="), diag);
  if (row < 0) {
    return 0;
  }
  const irc_flag *entry = irc_flag_at(row);
  arguments->given[row / 64] |= UINT64_C(1) << row % 64;
  if (entry->option.value_name[0] == '\0') {
    return joined == NULL ? irc_flag_take(arguments, entry, NULL, diag)
                          : irc_fail(diag, IRC_BAD_INPUT, "%s takes no value", entry->option.flag);
  }
  const char *value = joined != NULL ? joined : next;
  // A flag where a value belongs is a slip. Such a value can still be given after "=".
  bool is_text = strcmp(entry->option.value_name, "TEXT") == 0;
  bool may_be_flag = joined != NULL || is_text || strcmp(entry->option.value_name, "FLAGS") == 0;
  if (value == NULL || (value[0] == '\0' && !is_text) ||
      (!may_be_flag && strncmp(value, "--", 2) == 0)) {
    return irc_fail(diag, IRC_BAD_INPUT, "%s needs a value: %s", entry->option.flag,
                    entry->option.value_name);
  }
  return !irc_flag_take(arguments, entry, value, diag) ? 0 : joined != NULL ? 1 : 2;
}

bool irc_arguments_parse(irc_arguments *arguments, int count, char *const *words, irc_diag *diag) {
  bool flags_ended = false;
  for (int i = 0; i < count;) {
    const char *argument = words[i];
    int taken = 1;
    if (flags_ended || argument[0] != '-' || argument[1] == '\0') {
      if (arguments->model_count == IRC_COUNT(arguments->models)) {
        return irc_fail(diag, IRC_BAD_INPUT, "unexpected argument '%s'", argument);
      }
      arguments->models[arguments->model_count++] = argument;
    } else if (strcmp(argument, "--") == 0) {
      flags_ended = true;
    } else if (!(taken =
                     parse_flag(arguments, argument, i + 1 < count ? words[i + 1] : NULL, diag))) {
      return false;
    }
    i += taken;
  }
  return true;
}

// The flags that choose any of a set of commands.
static const char *command_flags(const irc_arguments *arguments, unsigned commands) {
  static const char *const flags[] = {"",          "--perf-report", "--sweep", "--compare",
                                      "--explore", "--verify",      "--emit"};
  const char *first = flags[__builtin_ctz(commands)];
  unsigned rest = commands & (commands - 1);
  return rest ? irc_arena_format(arguments->options.arena, "%s or %s", first,
                                 command_flags(arguments, rest))
              : first;
}

// The first flag given that suits none of a set of commands, or NULL.
static const irc_flag *find_misfit(const irc_arguments *arguments, unsigned commands) {
  const irc_flag *entry = NULL;
  for (int row = 0; (entry = irc_flag_at(row)) != NULL; row++) {
    if (is_given(arguments, row) && !(entry->commands & commands)) {
      break;
    }
  }
  return entry;
}

static bool settle_command(irc_arguments *arguments, irc_diag *diag) {
  const irc_flag *misfit = find_misfit(arguments, 1U << arguments->command);
  if (misfit == NULL) {
    return true;
  }
  if (arguments->command != IRC_COMMAND_RUN) {
    return irc_fail(diag, IRC_BAD_INPUT, "%s does not go with %s", misfit->option.flag,
                    command_flags(arguments, 1U << arguments->command));
  }
  // Asking for a form of the report, or for a way to measure, asks for the report.
  if (find_misfit(arguments, 1U << IRC_COMMAND_REPORT) == NULL) {
    arguments->command = IRC_COMMAND_REPORT;
    return true;
  }
  const irc_flag *stray = find_misfit(arguments, 1U << IRC_COMMAND_RUN | 1U << IRC_COMMAND_REPORT);
  misfit = stray != NULL ? stray : misfit;
  return irc_fail(diag, IRC_BAD_INPUT, "%s needs %s", misfit->option.flag,
                  command_flags(arguments, misfit->commands));
}

static bool check_models(const irc_arguments *arguments, irc_diag *diag) {
  if (arguments->command == IRC_COMMAND_COMPARE) {
    bool has_sides = arguments->side_options[0] != NULL || arguments->side_options[1] != NULL;
    return arguments->model_count == 2 || (arguments->model_count == 1 && has_sides) ||
           irc_fail(diag, IRC_BAD_INPUT,
                    "--compare takes two reports or two models, OLD NEW; or one model with "
                    "--old-options or --new-options");
  }
  if (arguments->model_count == 0) {
    return irc_fail(diag, IRC_BAD_INPUT, "no model given; see '%s --help'", arguments->tool->name);
  }
  return arguments->model_count == 1 ||
         irc_fail(diag, IRC_BAD_INPUT, "expected one model, found '%s' and '%s'",
                  arguments->models[0], arguments->models[1]);
}

static bool is_same_file(const char *a, const char *b) {
  struct stat first;
  struct stat second;
  return strcmp(a, "-") != 0 && stat(a, &first) == 0 && stat(b, &second) == 0 &&
         S_ISREG(first.st_mode) && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static bool is_read(const irc_arguments *arguments, const char *path) {
  bool found = arguments->data != NULL && is_same_file(path, arguments->data);
  for (int i = 0; i < arguments->model_count; i++) {
    found |= is_same_file(path, arguments->models[i]);
  }
  for (int i = 0; i < arguments->inputs.count; i++) {
    found |= is_same_file(path, arguments->inputs.items[i].path);
  }
  return found;
}

// Neither need exist yet.
static bool is_same_place(const char *a, const char *b) {
  if (strcmp(a, "-") == 0 || strcmp(b, "-") == 0) {
    return strcmp(a, b) == 0;
  }
  return strcmp(a, b) == 0 || is_same_file(a, b) ||
         (strcmp(basename(a), basename(b)) == 0 && irc_file_same_folder(a, b));
}

// Nothing that the tool writes may replace what it reads, or something else that it writes.
static bool check_destinations(const irc_arguments *arguments, irc_diag *diag) {
  const char *paths[] = {arguments->output, arguments->json, arguments->csv, arguments->trace,
                         arguments->html};
  for (int i = 0; i < IRC_COUNT(paths); i++) {
    if (paths[i] != NULL && is_read(arguments, paths[i])) {
      return irc_fail(diag, IRC_BAD_INPUT, "refusing to write over '%s', which is an input",
                      paths[i]);
    }
    for (int j = 0; paths[i] != NULL && j < i; j++) {
      if (paths[j] != NULL && is_same_place(paths[i], paths[j])) {
        return irc_fail(diag, IRC_BAD_INPUT, "two results would both be written to '%s'", paths[i]);
      }
    }
  }
  return true;
}

bool irc_arguments_finish(irc_arguments *arguments, irc_diag *diag) {
  if (arguments->command > IRC_COMMAND_EMIT) {
    return true;
  }
  if (!settle_command(arguments, diag) || !check_models(arguments, diag)) {
    return false;
  }
  if (arguments->target_count > 1 && arguments->command != IRC_COMMAND_SWEEP &&
      arguments->command != IRC_COMMAND_EXPLORE) {
    return irc_fail(diag, IRC_BAD_INPUT, "only --sweep and --explore take several targets");
  }
  return check_destinations(arguments, diag);
}

const char *irc_arguments_compiler_flag(const irc_arguments *arguments) {
  const irc_flag *entry = NULL;
  for (int row = 0; (entry = irc_flag_at(row)) != NULL; row++) {
    if (is_given(arguments, row) && entry->needs_compiler &&
        entry->commands != 1U << IRC_COMMAND_VERIFY && entry->commands != 1U << IRC_COMMAND_RUN &&
        strcmp(entry->option.flag, "--target") != 0) {
      return entry->option.flag;
    }
  }
  return NULL;
}

const char *irc_arguments_language_flag(const irc_arguments *arguments, bool of_gguf) {
  const irc_flag *entry = NULL;
  bool within = false;
  for (int row = 0; (entry = irc_flag_at(row)) != NULL; row++) {
    bool shapes = entry->needs_compiler && entry->commands != 1U << IRC_COMMAND_RUN;
    if (entry->option.flag == NULL) {
      within = strcmp(entry->option.help, "Language models") == 0;
    } else if (within && is_given(arguments, row) && shapes == of_gguf) {
      return entry->option.flag;
    }
  }
  return NULL;
}

void irc_arguments_spell(const irc_arguments *arguments, const char *flag, irc_text *text) {
  irc_diag never = {0};
  const irc_option *option = &irc_flag_at(find_flag(arguments->tool, flag, &never))->option;
  irc_options defaults = irc_options_default(NULL);
  const void *field = (const char *)&arguments->options + option->field;
  if (memcmp(field, (const char *)&defaults + option->field, option->size) == 0) {
    return;
  }
  irc_text_format(text, " %s%s", flag, option->kind == IRC_OPTION_SWITCH ? "" : " ");
  if (option->kind == IRC_OPTION_INTEGER) {
    irc_text_format(text, "%" PRId64, *(const int64_t *)field);
  } else if (option->kind == IRC_OPTION_CHOICE) {
    const char *choice = option->value_name;
    for (int i = 0; i < *(const int *)field; i++) {
      choice += strcspn(choice, "|") + 1;
    }
    irc_text_append(text, choice, strcspn(choice, "|"));
  } else if (option->kind != IRC_OPTION_SWITCH) {
    irc_text_add_printable(text, *(const char *const *)field);
  }
}

void irc_arguments_help(const irc_tool *tool, irc_text *text) {
  irc_text_add(text, tool->usage);
  const char *heading = NULL;
  const irc_flag *entry = NULL;
  for (int row = 0; (entry = irc_flag_at(row)) != NULL; row++) {
    if (entry->option.flag == NULL) {
      heading = entry->option.help;
    } else if (is_offered(tool, entry)) {
      if (heading != NULL) {
        irc_text_format(text, "\n%s:\n", heading);
        heading = NULL;
      }
      size_t start = text->size;
      irc_text_format(text, "  %s %s", entry->option.flag, entry->option.value_name);
      if (text->size - start >= HELP_COLUMN) {
        irc_text_add(text, "\n");
        start = text->size;
      }
      irc_text_format(text, "%*s%s\n", (int)(HELP_COLUMN - (text->size - start)), "",
                      entry->option.help);
    }
  }
  irc_text_add(text, "\nExit status: 0 fine, 1 a check failed, 2 bad usage or input, 3 the machine "
                     "cannot do it.\n");
}
