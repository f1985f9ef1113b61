// What changed between two reports, and whether it is more than noise.
#ifndef IRC_RUNTIME_REPORT_COMPARE_H
#define IRC_RUNTIME_REPORT_COMPARE_H

#include "runtime/report/report.h"

enum { IRC_BEFORE, IRC_AFTER };

// The rows of both reports that share source nodes, directly or through one another. However the
// two were fused, these rows do the same work.
typedef struct {
  const char *name; // of its slowest row
  IRC_VECTOR(int) rows[2];
  IRC_VECTOR(const char *) sources;
  double ms[2];
  irc_estimate change_ms;
} irc_match;

// The new time over the old, less one, with the ends of its 95% interval.
typedef struct {
  double percent, low, high;
} irc_change;

typedef struct irc_comparison {
  const irc_report *reports[2]; // outlive the comparison
  bool paired;                  // measured in alternation, round by round
  irc_change total;
  // Left to whoever has the outputs: as in irc_variant, or NaN; and why not, if they were unlike.
  double output_error;
  const char *unlike_outputs;
  IRC_VECTOR(irc_match) matches; // largest change first
  // Of language models, which have no matches, and the total of the phase that fared worst.
  struct irc_comparison *phases[IRC_PHASE_COUNT];
} irc_comparison;

// Fails unless both or neither are on language models, with a phase in common.
bool irc_check_comparable(const irc_report *before, const irc_report *after, bool paired,
                          irc_diag *diag);
irc_comparison irc_compare(const irc_report *before, const irc_report *after, bool paired);
void irc_comparison_free(irc_comparison *comparison);

// Gives another runtime's nodes the sources and modules that they have in irc's report.
void irc_adopt_names(irc_report *foreign, const irc_report *own);

// The new speed over the old.
static inline double irc_change_speed(double percent) {
  return 100 / (100 + percent);
}

// From the ratio within each pair of samples.
irc_change irc_paired_change(const double *before, const double *after, int count);

// "slower", "faster" or "unclear", as the interval lies above, below or across zero.
const char *irc_change_verdict(double low, double high);

// The gate: the total rose by more than `percent`, and the interval rules out no change.
bool irc_comparison_exceeds(const irc_comparison *comparison, double percent);

#endif
