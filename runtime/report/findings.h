// What the rules that draw findings share.
#ifndef IRC_RUNTIME_REPORT_FINDINGS_H
#define IRC_RUNTIME_REPORT_FINDINGS_H

#include "runtime/report/report.h"

// Keeps them in order of their stakes.
void irc_add_finding(irc_report *report, irc_finding finding);

#define IRC_FIND(report, kind, stake_ms, ...)                                                      \
  irc_add_finding(report,                                                                          \
                  (irc_finding){kind, irc_arena_format(&(report)->arena, __VA_ARGS__), stake_ms})

// "row 3 (%y)".
const char *irc_row_label(irc_report *report, int index);

// What a part of a run is a share of: the total, or the sum of the parts where that is more, as it
// is when launches overlap or the timed runs were unlucky.
double irc_accounted_ms(const irc_report *report);

// advice.c.
void irc_find_odd_layers(irc_report *report);
void irc_find_narrower_precision(irc_report *report);

#endif
