// Checking one random program against the interpreter.
#ifndef IRC_TEST_RANDOM_CHECK_H
#define IRC_TEST_RANDOM_CHECK_H

#include "targets/driver/hunt/hunt.h"

typedef struct {
  int64_t exact, bounded, unbounded; // output elements, by their tolerance
} tally;

// For the ref target, checks the program after each pass: the interpreter's results, and that its
// text parses and prints again to the same bytes. For the others, compiles and runs it.
bool check_program(const irc_text *source, const irc_trial_options *way, tally *counts,
                   irc_diag *diag);

// check_report.c: measures the executor's entry on a made-up clock, and fails on an impossible
// figure.
bool check_reports(irc_executor *executor, irc_diag *diag);

#endif
