// Numbers and lists as the text forms print them.
#ifndef IRC_RUNTIME_REPORT_FORMAT_H
#define IRC_RUNTIME_REPORT_FORMAT_H

#include "runtime/base/printable.h"
#include "runtime/report/report.h"

enum { IRC_PAGE_WIDTH = 100 };

// Returned by value so that it can be a printf argument: irc_duration(ms).text.
typedef struct {
  char text[64];
} irc_figure;

// One unit and one number of decimals, for times that are read against each other.
typedef struct {
  const char *name;
  double per_ms;
  int decimals;
} irc_time_unit;

// The unit in which this time has four digits.
irc_time_unit irc_time_unit_for(double ms);
irc_figure irc_duration_in(double ms, irc_time_unit unit);
irc_figure irc_duration(double ms);
// For a measured time, which noise can make less than any real one.
#define IRC_BELOW_RESOLUTION "below resolution"
irc_figure irc_measured_duration(double ms);
// "1.234 ms ± 0.012", with a plus sign if `signed_value`.
irc_figure irc_duration_interval(irc_estimate estimate, bool signed_value);
irc_figure irc_byte_size(double bytes);
// With `decimals` and then `suffix`, or "-" for NaN.
irc_figure irc_number_or_dash(double value, int decimals, const char *suffix);

// A space, then the figure at the right of `width` columns. One that only noise can give is a dash,
// or for a ceiling "over".
void irc_text_add_rate(irc_text *text, double rate, int width);
void irc_text_add_ceiling(irc_text *text, double ceiling_ms, double ms, int width);

// Each value's share of their sum in tenths of a percent, rounded so that they add up to 1000.
// A negative value counts as 0. Release it with free.
int *irc_shares_in_tenths(const double *values, int count);

// Fills lines with items. Set `text`, and `column` and `indent` for the first and later lines.
typedef struct {
  irc_text *text;
  int column, indent;
  int lines; // that have been ended
  bool started;
} irc_flow;

// Adds an item printably, after `separator` and a space or a new line.
void irc_flow_add(irc_flow *flow, const char *separator, const char *item);
// A number stays with its unit.
void irc_flow_add_words(irc_flow *flow, const char *sentence);

// The label, then "model.onnx on cpu (AMD EPYC, 2 threads)", printably and in whole lines.
void irc_text_add_subject(irc_text *text, const char *label, const irc_report *report);

#endif
