// The public interface to options: setting the rows of options.def by name.
#include "runtime/run/options.h"

#include "runtime/measure/measure.h"

#include <string.h>

enum { DEFAULT_PHASE_TOKENS = 256 };

static const irc_option table[] = {
#define COMMAND(...)
#define HEADING(text)
#define FLAG(...)
#define OPTION(flag, value, tools, suits, storage, help)                                           \
  {flag, value, help, IRC_KEPT_IN(irc_options, IRC_KEPT_AS_##storage)},
#include "runtime/run/options.def"
};

irc_options irc_options_default(irc_arena *arena) {
  return (irc_options){.arena = arena,
                       .device = -1,
                       .precision = -1,
                       .prefill = DEFAULT_PHASE_TOKENS,
                       .decode = DEFAULT_PHASE_TOKENS,
                       .temperature = -1,
                       .top_p = -1,
                       .iterations = -1,
                       .warmup = -1,
                       .budget_s = -1,
                       .pause_ms = -1,
                       .fail_above = -1};
}

bool irc_check_threads_and_device(int threads, int device, irc_diag *diag) {
  return (threads >= 0 && threads <= IRC_MOST_THREADS && device >= -1) ||
         irc_fail(diag, IRC_BAD_INPUT,
                  "expected 0 to %d threads and a device from -1, found %d and %d",
                  IRC_MOST_THREADS, threads, device);
}

irc_executor_options irc_executor_options_of(const irc_options *options) {
  return (irc_executor_options){.threads = (int)options->threads,
                                .device = (int)options->device,
                                .sync_each = options->sync_each,
                                .poison = options->poison,
                                .transient = options->no_cache};
}

irc_options *irc_options_new(void) {
  irc_options *options = IRC_NEW(irc_options, 1);
  *options = irc_options_default(IRC_NEW(irc_arena, 1));
  return options;
}

void irc_options_free(irc_options *options) {
  if (options != NULL) {
    irc_arena_free(options->arena);
    free(options->arena);
    free(options);
  }
}

static const irc_option *row_at(int index) {
  return index >= 0 && index < IRC_COUNT(table) ? &table[index] : NULL;
}

static bool is_negated(const irc_option *option) {
  return strncmp(option->flag, "--no-", strlen("--no-")) == 0;
}

const char *irc_option_name(int index) {
  const irc_option *option = row_at(index);
  return option == NULL ? NULL : option->flag + strlen(is_negated(option) ? "--no-" : "--");
}

const char *irc_option_values(int index) {
  const irc_option *option = row_at(index);
  return option == NULL ? NULL : option->kind == IRC_OPTION_SWITCH ? "on|off" : option->value_name;
}

// Returns its index, or -1.
static int find_option(const char *name, irc_diag *diag) {
  irc_suggestion suggestion = {.word = name};
  for (int i = 0; i < IRC_COUNT(table); i++) {
    if (strcmp(irc_option_name(i), name) == 0) {
      return i;
    }
    irc_suggest(&suggestion, irc_option_name(i));
  }
  if (suggestion.best != NULL) {
    irc_fail(diag, IRC_BAD_INPUT, "unknown option '%s'; did you mean '%s'?", name, suggestion.best);
  } else {
    irc_fail(diag, IRC_BAD_INPUT, "unknown option '%s'", name);
  }
  return -1;
}

// An integer whose default is outside its range, such as 0 threads, may be set to it.
static bool spells_default(const irc_option *option, const void *initial, const char *value) {
  char *end = NULL;
  return option->kind == IRC_OPTION_INTEGER &&
         strtoll(value, &end, 10) == *(const int64_t *)initial && end != value && *end == '\0';
}

bool irc_options_set(irc_options *options, const char *name, const char *value, irc_diag *diag) {
  irc_diag_clear(diag);
  int index = find_option(name, diag);
  if (index < 0) {
    return false;
  }
  irc_option option = table[index];
  option.flag = name;
  option.value_name = irc_option_values(index);
  irc_options defaults = irc_options_default(NULL);
  const void *initial = (const char *)&defaults + option.field;
  void *field = (char *)options + option.field;
  if (value == NULL || spells_default(&option, initial, value)) {
    memcpy(field, initial, option.size);
  } else if (option.kind != IRC_OPTION_SWITCH) {
    return irc_option_store(&option, options, value, options->arena, diag);
  } else {
    int choice = irc_option_read_choice(&option, value, options->arena, diag);
    if (choice < 0) {
      return false;
    }
    *(bool *)field = (choice == 0) != is_negated(&table[index]);
  }
  if (field == &options->no_cache) {
    options->caches_programs = value != NULL && !options->no_cache;
  }
  return true;
}

void irc_options_set_callbacks(irc_options *options, irc_progress_callback progress,
                               irc_note_callback note, irc_note_callback listing, void *user) {
  options->progress = (irc_progress){progress, note, user, options->progress.stop};
  options->listing = listing;
}

void irc_options_set_stop_flag(irc_options *options, const volatile int *flag) {
  options->progress.stop = flag;
}
