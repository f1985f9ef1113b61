// The command line's table of flags, and those that do more than store a value.
#include "tools/cli/flags.h"

#include "runtime/measure/measure.h"

#include <limits.h>
#include <string.h>

static bool take_form(irc_arguments *arguments, const irc_flag *flag, const char *value,
                      irc_diag *diag) {
  arguments->form = irc_option_read_choice(&flag->option, value, arguments->options.arena, diag);
  return arguments->form >= 0;
}

static bool take_targets(irc_arguments *arguments, const irc_flag *flag, const char *value,
                         irc_diag *diag) {
  irc_arena *arena = arguments->options.arena;
  unsigned seen = 0;
  arguments->target_count = 0;
  for (char *rest = irc_arena_string(arena, value); rest != NULL;) {
    int target = irc_option_read_choice(&flag->option, strsep(&rest, ","), arena, diag);
    if (target < 0) {
      return false;
    }
    if (!(seen & 1U << target)) {
      arguments->targets[arguments->target_count++] = (irc_target)target;
    }
    seen |= 1U << target;
  }
  arguments->options.target = arguments->targets[0];
  return true;
}

static bool take_sweep(irc_arguments *arguments, const irc_flag *flag, const char *value,
                       irc_diag *diag) {
  irc_arena *arena = arguments->options.arena;
  if (arguments->sweep.name != NULL) {
    irc_progress_note(&arguments->options.progress,
                      irc_arena_format(arena,
                                       "only the last --sweep counts, so the one of '%s' is "
                                       "dropped; bind other dimensions with --dim",
                                       arguments->sweep.name));
  }
  char *rest = irc_option_read_name(&flag->option, value, &arguments->sweep.name, arena, diag);
  if (rest == NULL) {
    return false;
  }
  int64_t *values = IRC_ARENA_NEW(arena, int64_t, strlen(rest));
  arguments->sweep.values = values;
  for (arguments->sweep.count = 0; rest != NULL; arguments->sweep.count++) {
    if (!irc_option_read_integer(&flag->option, strsep(&rest, ","), 0, INT64_MAX, values++, diag)) {
      return false;
    }
  }
  return true;
}

bool irc_flag_take(irc_arguments *arguments, const irc_flag *flag, const char *value,
                   irc_diag *diag) {
  // Later commands in the enumeration win, so that --help does, and --sweep over --perf-report.
  arguments->command = flag->command > arguments->command ? flag->command : arguments->command;
  if (strcmp(flag->option.flag, "--target") == 0) {
    return take_targets(arguments, flag, value, diag); // a list, where the library takes one
  }
  return flag->take != NULL
             ? flag->take(arguments, flag, value, diag)
             : irc_option_store(&flag->option, arguments, value, arguments->options.arena, diag);
}

#define IRC true
#define BOTH false
#define ONLY(name) (1U << IRC_COMMAND_##name)
#define ANY UINT_MAX
#define MEASURING (ONLY(REPORT) | ONLY(SWEEP) | ONLY(COMPARE) | ONLY(EXPLORE))
#define ONE_RESULT (ONLY(RUN) | ONLY(REPORT) | ONLY(VERIFY))

#define HEADING(text) {.option.help = (text)},
#define COMMAND(flag, value, tools, suits, name, take, help)                                       \
  {tools, suits, {flag, value, help}, take, IRC_COMMAND_##name},
#define FLAG(flag, value, tools, suits, storage, help)                                             \
  {tools, suits, {flag, value, help, IRC_KEPT_IN(irc_arguments, IRC_KEPT_AS_##storage)}},
#define OPTION(flag, value, tools, suits, storage, help)                                           \
  {tools, suits, {flag, value, help, IRC_KEPT_IN(irc_options, IRC_KEPT_AS_##storage)}},
_Static_assert(offsetof(irc_arguments, options) == 0, "an OPTION's offset holds for both");

const irc_flag *irc_flag_at(int index) {
  static const irc_flag table[] = {
#include "runtime/run/options.def"
  };
  _Static_assert(IRC_COUNT(table) <= sizeof(irc_arguments){0}.given * CHAR_BIT,
                 "a bit for each row");
  return index < IRC_COUNT(table) ? &table[index] : NULL;
}
