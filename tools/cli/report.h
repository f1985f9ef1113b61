// What --perf-report, --compare, --sweep and --explore have in common.
#ifndef IRC_TOOLS_CLI_REPORT_H
#define IRC_TOOLS_CLI_REPORT_H

#include "runtime/report/forms.h"
#include "tools/cli/tool.h"

// Measures a model, and saves its outputs.
irc_report *irc_measure_session(irc_session *session, irc_diag *diag);
irc_report *irc_measure_model(const char *path, const irc_arguments *arguments, irc_diag *diag);

// Measures two open sessions in alternation.
bool irc_measure_sessions(irc_session *before, irc_session *after, irc_report *reports[2],
                          irc_diag *diag);

// After that: the largest relative error of an output of `after`, or NaN if their shapes differ.
double irc_output_distance(const irc_session *before, const irc_session *after);

// Fails if a file that the options name could not be written, before any time is spent measuring.
bool irc_check_destinations(const irc_arguments *arguments, irc_diag *diag);

// Writes every form that the options ask for.
bool irc_publish(const irc_arguments *arguments, irc_document document, irc_diag *diag);

#endif
