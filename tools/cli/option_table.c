// The table of flags, and how each one's value is stored.
#include "tools/cli/option_table.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

static void *field(irc_options *options, const irc_option *option) {
  return (char *)options + option->field;
}

static bool fail_value(const irc_option *option, const char *value, irc_diag *diag) {
  return irc_fail(diag, IRC_BAD_INPUT, "%s takes %s, not '%s'", option->flag, option->value_name,
                  value);
}

static bool read_integer(const irc_option *option, const char *text, int64_t least, int64_t most,
                         int64_t *value, irc_diag *diag) {
  char *end = NULL;
  errno = 0;
  *value = strtoll(text, &end, 10);
  if (isdigit((unsigned char)text[0]) && *end == '\0' && errno == 0 && *value >= least &&
      *value <= most) {
    return true;
  }
  return irc_fail(diag, IRC_BAD_INPUT,
                  "%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'", option->flag,
                  least, most, text);
}

// The position of `value` among the choices in the option's value name, or -1.
static int read_choice(irc_options *options, const irc_option *option, const char *value,
                       irc_diag *diag) {
  irc_suggestion suggestion = {.word = value};
  char *rest = irc_arena_string(options->arena, option->value_name);
  for (int position = 0; rest != NULL; position++) {
    const char *choice = strsep(&rest, "|");
    if (strcmp(choice, value) == 0) {
      return position;
    }
    irc_suggest(&suggestion, choice);
  }
  if (suggestion.best != NULL) {
    irc_fail(diag, IRC_BAD_INPUT, "%s takes %s, not '%s'; did you mean '%s'?", option->flag,
             option->value_name, value, suggestion.best);
  } else {
    fail_value(option, value, diag);
  }
  return -1;
}

// Splits NAME=REST at the first '=', and returns the rest. Both are copies.
static char *read_name(irc_options *options, const irc_option *option, const char *value,
                       const char **name, irc_diag *diag) {
  char *rest = irc_arena_string(options->arena, value);
  *name = strsep(&rest, "=");
  if (rest == NULL || **name == '\0' || *rest == '\0') {
    fail_value(option, value, diag);
    return NULL;
  }
  return rest;
}

static void set(irc_arena *arena, irc_settings *settings, irc_setting setting) {
  irc_setting *items = IRC_ARENA_NEW(arena, irc_setting, settings->count + 1);
  int count = 0;
  for (int i = 0; i < settings->count; i++) {
    if (strcmp(settings->items[i].name, setting.name) != 0) {
      items[count++] = settings->items[i];
    }
  }
  items[count++] = setting;
  *settings = (irc_settings){items, count};
}

void irc_options_set_dim(irc_options *options, const char *name, int64_t value) {
  set(options->arena, &options->dims, (irc_setting){.name = name, .value = value});
}

#define PARSER(name)                                                                               \
  static bool name(__attribute__((unused)) irc_options *options,                                   \
                   __attribute__((unused)) const irc_option *option,                               \
                   __attribute__((unused)) const char *value,                                      \
                   __attribute__((unused)) irc_diag *diag)

// Later commands in the enumeration win, so that --help does, and --sweep over --perf-report.
static bool choose_command(irc_options *options, irc_command command) {
  options->command = command > options->command ? command : options->command;
  return true;
}

PARSER(parse_command) {
  return choose_command(options, option->command);
}

PARSER(parse_switch) {
  *(bool *)field(options, option) = true;
  return true;
}

PARSER(parse_text) {
  *(const char **)field(options, option) = value;
  return true;
}

PARSER(parse_list) {
  const char **list = field(options, option);
  *list = *list == NULL ? value : irc_arena_format(options->arena, "%s,%s", *list, value);
  return true;
}

PARSER(parse_integer) {
  return read_integer(option, value, option->least, option->most, field(options, option), diag);
}

PARSER(parse_number) {
  char *end = NULL;
  double number = strtod(value, &end);
  *(double *)field(options, option) = number;
  return (end != value && *end == '\0' && number >= 0 && number <= option->highest) ||
         irc_fail(diag, IRC_BAD_INPUT, "%s takes a number from 0 to %g, not '%s'", option->flag,
                  option->highest, value);
}

PARSER(parse_choice) {
  int choice = read_choice(options, option, value, diag);
  *(int *)field(options, option) = choice;
  return choice >= 0;
}

PARSER(parse_form) {
  options->form = read_choice(options, option, value, diag);
  return options->form >= 0 && choose_command(options, IRC_COMMAND_EMIT);
}

PARSER(parse_targets) {
  unsigned seen = 0;
  options->target_count = 0;
  for (char *rest = irc_arena_string(options->arena, value); rest != NULL;) {
    int target = read_choice(options, option, strsep(&rest, ","), diag);
    if (target < 0) {
      return false;
    }
    if (!(seen & 1U << target)) {
      options->targets[options->target_count++] = (irc_target)target;
    }
    seen |= 1U << target;
  }
  options->target = options->targets[0];
  return true;
}

PARSER(parse_dim) {
  const char *name = NULL;
  const char *number = read_name(options, option, value, &name, diag);
  int64_t extent = 0;
  if (number == NULL || !read_integer(option, number, 0, INT64_MAX, &extent, diag)) {
    return false;
  }
  irc_options_set_dim(options, name, extent);
  return true;
}

PARSER(parse_input) {
  irc_setting input = {0};
  input.path = read_name(options, option, value, &input.name, diag);
  if (input.path == NULL) {
    return false;
  }
  set(options->arena, &options->inputs, input);
  return true;
}

PARSER(parse_sweep) {
  char *rest = read_name(options, option, value, &options->sweep.name, diag);
  if (rest == NULL) {
    return false;
  }
  int64_t *values = IRC_ARENA_NEW(options->arena, int64_t, strlen(rest));
  options->sweep.values = values;
  for (options->sweep.count = 0; rest != NULL; options->sweep.count++) {
    if (!read_integer(option, strsep(&rest, ","), 0, INT64_MAX, values++, diag)) {
      return false;
    }
  }
  return choose_command(options, IRC_COMMAND_SWEEP);
}

#define IRC true
#define BOTH false
#define ONLY(name) (1U << IRC_COMMAND_##name)
#define ANY UINT_MAX
#define MEASURING (ONLY(REPORT) | ONLY(SWEEP) | ONLY(COMPARE))
#define ONE_RESULT (ONLY(RUN) | ONLY(REPORT) | ONLY(VERIFY))

#define CUSTOM(function) .parse = (function)
#define COMMAND(name) CUSTOM(parse_command), .command = IRC_COMMAND_##name
#define STORED(function, name) CUSTOM(function), .field = offsetof(irc_options, name)
#define SWITCH(name) STORED(parse_switch, name)
#define TEXT(name) STORED(parse_text, name)
#define LIST(name) STORED(parse_list, name)
#define CHOICE(name) STORED(parse_choice, name)
#define INTEGER(name, low, high) STORED(parse_integer, name), .least = (low), .most = (high)
#define NUMBER(name, high) STORED(parse_number, name), .highest = (high)

const irc_option *irc_option_at(int index) {
  static const irc_option table[] = {
#define HEADING(text) {.help = (text)},
#define OPTION(name, value, tools, suits, action, text) {name, value, text, tools, suits, action},
#include "tools/cli/options.def"
  };
  _Static_assert(IRC_COUNT(table) <= sizeof(irc_options){0}.given * CHAR_BIT, "a bit for each row");
  return index < IRC_COUNT(table) ? &table[index] : NULL;
}
