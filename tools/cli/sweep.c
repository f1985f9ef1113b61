// irc --sweep.
#include "tools/cli/report.h"

#include "runtime/base/file_kind.h"
#include "runtime/program/ircx.h"
#include "tools/cli/tool.h"

#include <inttypes.h>
#include <string.h>

// Whether it is known, without reading the model, that the dimension cannot be bound anew.
static bool must_vary(const irc_arguments *arguments) {
  bool varies = !arguments->tool->compiles || irc_is_ircx(arguments->models[0]);
  for (int i = 0; i < arguments->options.dims.count; i++) {
    const irc_setting *dim = &arguments->options.dims.items[i];
    varies = varies || (dim->high > dim->value && strcmp(dim->name, arguments->sweep.name) == 0);
  }
  return varies;
}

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
  irc_setting setting = {point->sweep.name, .value = value, .is_swept = !must_vary(point)};
  if (setting.is_swept) {
    irc_settings_put(&options->dims, setting, options->arena);
  }
  irc_settings_put(&point->at, setting, options->arena);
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

// The last point's program serves again if the dimension varies in it.
static bool open_point(irc_session *session, const irc_arguments *point, irc_diag *diag) {
  if (session->instance != NULL &&
      irc_sizes_find(&session->executable->sizes, point->sweep.name) != 0) {
    session->arguments.at = point->at;
    session->arguments.options.ceilings = point->options.ceilings;
    return irc_session_bind(session, diag);
  }
  irc_session_close(session);
  return irc_session_open(session, point->models[0], point, diag);
}

bool irc_command_sweep(const irc_arguments *arguments, irc_diag *diag) {
  irc_sweep sweep = {arguments->sweep.name, arguments->sweep.values, arguments->sweep.count,
                     (int)irc_max(arguments->target_count, 1)};
  int count = sweep.value_count * sweep.target_count;
  irc_report **reports = IRC_NEW(irc_report *, count);
  sweep.reports = reports;
  int64_t tokens = irc_check_destinations(arguments, diag) ? most_tokens(arguments, diag) : 0;
  irc_session session = {0};
  for (int i = 0; i < count && !irc_failed(diag); i++) {
    if (i % sweep.value_count == 0) {
      irc_session_close(&session);
    }
    irc_arguments point = *arguments;
    int64_t value = sweep.values[i % sweep.value_count];
    set_value(&point, value, diag);
    point.options.tokens_needed = tokens;
    point.options.target =
        arguments->target_count ? arguments->targets[i / sweep.value_count] : point.options.target;
    if (point.options.ceilings == IRC_CEILINGS_FRESH && i % sweep.value_count != 0) {
      point.options.ceilings = IRC_CEILINGS_CACHED;
    }
    reports[i] = open_point(&session, &point, diag) ? irc_measure_session(&session, diag) : NULL;
    if (irc_failed(diag) && i > 0) {
      irc_diag_prefix(diag, "with %s=%" PRId64 " on %s: ", sweep.dimension, value,
                      irc_target_name(point.options.target));
    }
  }
  irc_session_close(&session);
  bool fine = !irc_failed(diag) && irc_publish(arguments, (irc_document){.sweep = &sweep}, diag);
  for (int i = 0; i < count; i++) {
    irc_report_free(reports[i]);
  }
  free((void *)reports);
  return fine;
}
