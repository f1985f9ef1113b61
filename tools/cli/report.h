// What --perf-report, --compare and --sweep have in common.
#ifndef IRC_TOOLS_CLI_REPORT_H
#define IRC_TOOLS_CLI_REPORT_H

#include "runtime/report/forms.h"
#include "tools/cli/tool.h"

// Measures a model, and saves its outputs.
irc_report *irc_measure_session(irc_session *session, irc_diag *diag);
irc_report *irc_measure_model(const char *path, const irc_arguments *arguments, irc_diag *diag);

// Fails if a file that the options name could not be written, before any time is spent measuring.
bool irc_check_destinations(const irc_arguments *arguments, irc_diag *diag);

// Writes every form that the options ask for.
bool irc_publish(const irc_arguments *arguments, irc_document document, irc_diag *diag);

#endif
