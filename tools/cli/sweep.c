// irc --sweep.
#include "tools/cli/report.h"

#include "runtime/base/file_kind.h"
#include "runtime/program/ircx.h"
#include "tools/cli/tool.h"

#include <inttypes.h>
#include <string.h>

static bool is_compiled(const irc_arguments *arguments) {
  return !arguments->tool->compiles || irc_is_ircx(arguments->models[0]);
}

static bool sweeps_either(const irc_arguments *arguments, const char *one, const char *other) {
  return strcmp(arguments->sweep.name, one) == 0 || strcmp(arguments->sweep.name, other) == 0;
}

// A language model's sizes are options, where another's are dimensions.
static bool sweeps_an_option(const irc_arguments *arguments) {
  bool is_gguf = irc_is_gguf(arguments->models[0]);
  return sweeps_either(arguments, "prefill", "decode")
             ? is_gguf || is_compiled(arguments)
             : is_gguf && sweeps_either(arguments, "context", "chunk");
}

// Whether it is known, without reading the model, that the dimension cannot be bound anew.
static bool must_vary(const irc_arguments *arguments) {
  bool varies = is_compiled(arguments);
  for (int i = 0; i < arguments->options.dims.count; i++) {
    const irc_setting *dim = &arguments->options.dims.items[i];
    varies = varies || (dim->high > dim->value && strcmp(dim->name, arguments->sweep.name) == 0);
  }
  return varies;
}

static bool set_value(irc_arguments *point, int64_t value, irc_diag *diag) {
  irc_options *options = &point->options;
  if (sweeps_an_option(point)) {
    return irc_options_set(options, point->sweep.name,
                           irc_arena_format(options->arena, "%" PRId64, value), diag);
  }
  // Like --dim and --at, --batch gives way.
  options->batch = sweeps_either(point, "batch", "batch_size") ? 0 : options->batch;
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
  return irc_session_open(session, point->models[0], point, diag) &&
         (session->is_language_model || !sweeps_either(point, "prefill", "decode") ||
          !sweeps_an_option(point) ||
          irc_fail(diag, IRC_BAD_INPUT, "a sweep of '%s' needs a language model, and no --entry",
                   point->sweep.name));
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
