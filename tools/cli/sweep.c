// irc --sweep.
#include "tools/cli/report.h"

#include "runtime/base/file_kind.h"

#include <inttypes.h>
#include <string.h>

// A GGUF model's sizes are options, where another's are dimensions.
static bool set_value(irc_arguments *point, int64_t value, irc_diag *diag) {
  static const char *const sizes[] = {"prefill", "decode", "context", "chunk"};
  irc_options *options = &point->options;
  for (int i = 0; i < IRC_COUNT(sizes); i++) {
    if (strcmp(point->sweep.name, sizes[i]) == 0 && irc_is_gguf(point->models[0])) {
      return irc_options_set(options, sizes[i], irc_arena_format(options->arena, "%" PRId64, value),
                             diag);
    }
  }
  irc_settings_put(&options->dims, (irc_setting){point->sweep.name, .value = value},
                   options->arena);
  return true;
}

// One context serves every point, so that they share a program.
static int64_t most_tokens(const irc_arguments *arguments, irc_diag *diag) {
  int64_t most = 0;
  for (int i = 0; i < arguments->sweep.count && !irc_failed(diag); i++) {
    irc_arguments point = *arguments;
    set_value(&point, arguments->sweep.values[i], diag);
    most = irc_max(most, point.options.prefill + point.options.decode);
  }
  return most;
}

bool irc_command_sweep(const irc_arguments *arguments, irc_diag *diag) {
  irc_sweep sweep = {arguments->sweep.name, arguments->sweep.values, arguments->sweep.count,
                     (int)irc_max(arguments->target_count, 1)};
  int count = sweep.value_count * sweep.target_count;
  irc_report **reports = IRC_NEW(irc_report *, count);
  sweep.reports = reports;
  int64_t tokens = irc_check_destinations(arguments, diag) ? most_tokens(arguments, diag) : 0;
  for (int i = 0; i < count && !irc_failed(diag); i++) {
    irc_arguments point = *arguments;
    int64_t value = sweep.values[i % sweep.value_count];
    set_value(&point, value, diag);
    point.options.tokens_needed = tokens;
    point.options.target =
        arguments->target_count ? arguments->targets[i / sweep.value_count] : point.options.target;
    if (point.options.ceilings == IRC_CEILINGS_FRESH && i % sweep.value_count != 0) {
      point.options.ceilings = IRC_CEILINGS_CACHED;
    }
    reports[i] = irc_measure_model(point.models[0], &point, diag);
    if (irc_failed(diag) && i > 0) {
      irc_diag_prefix(diag, "with %s=%" PRId64 " on %s: ", sweep.dimension, value,
                      irc_target_name(point.options.target));
    }
  }
  bool fine = !irc_failed(diag) && irc_publish(arguments, (irc_document){.sweep = &sweep}, diag);
  for (int i = 0; i < count; i++) {
    irc_report_free(reports[i]);
  }
  free((void *)reports);
  return fine;
}
