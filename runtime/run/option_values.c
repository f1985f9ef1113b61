// Reading the value of an option, and storing it.
#include "runtime/run/options.h"

#include "runtime/base/limits.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <string.h>

static bool fail_value(const irc_option *option, const char *value, irc_diag *diag) {
  return irc_fail(diag, IRC_BAD_INPUT, "%s takes %s, not '%s'", option->flag, option->value_name,
                  value);
}

bool irc_option_read_integer(const irc_option *option, const char *text, int64_t least,
                             int64_t most, int64_t *value, irc_diag *diag) {
  char *end = NULL;
  errno = 0;
  int64_t number = strtoll(text, &end, 10);
  if (isdigit((unsigned char)text[0]) && *end == '\0' && errno == 0 && number >= least &&
      number <= most) {
    *value = number;
    return true;
  }
  return irc_fail(diag, IRC_BAD_INPUT,
                  "%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'", option->flag,
                  least, most, text);
}

// A program that embeds irc may have a locale with a decimal comma.
static bool read_number(const irc_option *option, const char *text, double *value, irc_diag *diag) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  char *end = NULL;
  double number = strtod_l(text, &end, plain);
  freelocale(plain);
  if (end != text && *end == '\0' && isgreaterequal(number, 0) && number <= option->highest) {
    *value = number;
    return true;
  }
  return irc_fail(diag, IRC_BAD_INPUT, "%s takes a number from 0 to %g, not '%s'", option->flag,
                  option->highest, text);
}

int irc_option_read_choice(const irc_option *option, const char *value, irc_arena *arena,
                           irc_diag *diag) {
  irc_suggestion suggestion = {.word = value};
  char *rest = irc_arena_string(arena, option->value_name);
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

char *irc_option_read_name(const irc_option *option, const char *value, const char **name,
                           irc_arena *arena, irc_diag *diag) {
  char *rest = irc_arena_string(arena, value);
  *name = strsep(&rest, "=");
  if (rest == NULL || **name == '\0' || *rest == '\0') {
    fail_value(option, value, diag);
    return NULL;
  }
  return rest;
}

void irc_settings_put(irc_settings *settings, irc_setting setting, irc_arena *arena) {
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

// N, or LOW..HIGH if the option's spelling has that.
static bool read_range(const irc_option *option, char *text, irc_setting *setting, irc_diag *diag) {
  char *dots = strstr(option->value_name, "..") ? strstr(text, "..") : NULL;
  if (dots == NULL) {
    return irc_option_read_integer(option, text, 0, INT64_MAX, &setting->value, diag);
  }
  *dots = '\0';
  return irc_option_read_integer(option, text, 0, IRC_MAX_ELEMENTS, &setting->value, diag) &&
         irc_option_read_integer(option, dots + 2, setting->value, IRC_MAX_ELEMENTS, &setting->high,
                                 diag);
}

static bool store_setting(const irc_option *option, irc_settings *settings, const char *value,
                          irc_arena *arena, irc_diag *diag) {
  irc_setting setting = {0};
  char *rest = irc_option_read_name(option, value, &setting.name, arena, diag);
  if (rest == NULL) {
    return false;
  }
  if (option->kind == IRC_OPTION_FILES) {
    setting.path = rest;
  } else if (!read_range(option, rest, &setting, diag)) {
    return false;
  }
  irc_settings_put(settings, setting, arena);
  return true;
}

bool irc_option_store(const irc_option *option, void *holder, const char *value, irc_arena *arena,
                      irc_diag *diag) {
  void *field = (char *)holder + option->field;
  const char **text = (const char **)field;
  switch (option->kind) {
  case IRC_OPTION_UNSTORED:
    break;
  case IRC_OPTION_SWITCH:
    *(bool *)field = true;
    break;
  case IRC_OPTION_TEXT:
  case IRC_OPTION_LIST:
    *text = option->kind == IRC_OPTION_LIST && *text != NULL
                ? irc_arena_format(arena, "%s,%s", *text, value)
                : irc_arena_string(arena, value);
    break;
  case IRC_OPTION_INTEGER:
    return irc_option_read_integer(option, value, option->least, option->most, field, diag);
  case IRC_OPTION_NUMBER:
    return read_number(option, value, field, diag);
  case IRC_OPTION_CHOICE: {
    int choice = irc_option_read_choice(option, value, arena, diag);
    *(int *)field = choice >= 0 ? choice : *(int *)field;
    return choice >= 0;
  }
  case IRC_OPTION_DIMS:
  case IRC_OPTION_FILES:
    return store_setting(option, field, value, arena, diag);
  }
  return true;
}
