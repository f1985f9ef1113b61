// What --perf-report, --compare and --sweep have in common.
#ifndef IRC_TOOLS_CLI_REPORT_H
#define IRC_TOOLS_CLI_REPORT_H

#include "runtime/measure/measure.h"
#include "runtime/report/forms.h"
#include "tools/cli/tool.h"

// Opens the session, and describes it for measuring. Its compile time counts from `start_ns`.
bool irc_session_open_subject(irc_session *session, const char *path, const irc_options *options,
                              int64_t start_ns, irc_subject *subject, irc_diag *diag);

// Adds the roofline. A report is still of use without one, so a failure is only a note.
void irc_session_add_ceilings(irc_session *session, irc_report *report);

// Fails if a file that the options name could not be written, before any time is spent measuring.
bool irc_check_destinations(const irc_options *options, irc_diag *diag);

// Writes every form that the options ask for.
bool irc_publish(const irc_options *options, irc_document document, irc_diag *diag);

#endif
