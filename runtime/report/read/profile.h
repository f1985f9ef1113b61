// ONNX Runtime's profile, as a report that a comparison can use.
#ifndef IRC_RUNTIME_REPORT_READ_PROFILE_H
#define IRC_RUNTIME_REPORT_READ_PROFILE_H

#include "runtime/report/report.h"

#include <jansson.h>

// `events` is the file's array. Free the result whether or not it fails.
irc_report *irc_read_profile(const json_t *events, const char *path, irc_diag *diag);

#endif
