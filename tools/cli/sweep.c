// irc --sweep.
#include "tools/cli/report.h"

#include <inttypes.h>

bool irc_command_sweep(const irc_arguments *arguments, irc_diag *diag) {
  irc_sweep sweep = {arguments->sweep.name, arguments->sweep.values, arguments->sweep.count,
                     (int)irc_max(arguments->target_count, 1)};
  int count = sweep.value_count * sweep.target_count;
  irc_report **reports = IRC_NEW(irc_report *, count);
  sweep.reports = reports;
  irc_check_destinations(arguments, diag);
  for (int i = 0; i < count && !irc_failed(diag); i++) {
    irc_arguments point = *arguments;
    int64_t value = sweep.values[i % sweep.value_count];
    irc_settings_put(&point.options.dims, (irc_setting){sweep.dimension, .value = value},
                     point.options.arena);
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
