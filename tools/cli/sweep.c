// irc --sweep.
#include "tools/cli/report.h"

#include "runtime/base/clock.h"

#include <inttypes.h>

static irc_report *measure_point(const irc_options *options, irc_diag *diag) {
  irc_session session = {0};
  irc_subject subject;
  irc_report *report = NULL;
  if (irc_session_open_subject(&session, options->models[0], options, irc_now_ns(), &subject,
                               diag) &&
      (report = irc_measure(&subject, diag)) != NULL && irc_session_collect(&session, diag)) {
    irc_session_add_ceilings(&session, report);
  }
  irc_session_close(&session);
  return report;
}

bool irc_command_sweep(const irc_options *options, irc_diag *diag) {
  irc_sweep sweep = {options->sweep.name, options->sweep.values, options->sweep.count,
                     (int)irc_max(options->target_count, 1)};
  int count = sweep.value_count * sweep.target_count;
  irc_report **reports = IRC_NEW(irc_report *, count);
  sweep.reports = reports;
  irc_check_destinations(options, diag);
  for (int i = 0; i < count && !irc_failed(diag); i++) {
    irc_options point = *options;
    int64_t value = sweep.values[i % sweep.value_count];
    irc_options_set_dim(&point, sweep.dimension, value);
    point.target = options->target_count ? options->targets[i / sweep.value_count] : point.target;
    if (point.ceilings == IRC_CEILINGS_FRESH && i % sweep.value_count != 0) {
      point.ceilings = IRC_CEILINGS_CACHED;
    }
    reports[i] = measure_point(&point, diag);
    if (irc_failed(diag) && i > 0) {
      irc_diag_prefix(diag, "with %s=%" PRId64 " on %s: ", sweep.dimension, value,
                      irc_target_name(point.target));
    }
  }
  bool fine = !irc_failed(diag) && irc_publish(options, (irc_document){.sweep = &sweep}, diag);
  for (int i = 0; i < count; i++) {
    irc_report_free(reports[i]);
  }
  free((void *)reports);
  return fine;
}
