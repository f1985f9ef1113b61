// Numbers and lists as the text forms print them.
#include "runtime/report/format.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

irc_time_unit irc_time_unit_for(double ms) {
  double size = fabs(ms);
  irc_time_unit unit = size >= 1      ? (irc_time_unit){"ms", 1}
                       : size >= 1e-3 ? (irc_time_unit){"us", 1e3}
                                      : (irc_time_unit){"ns", 1e6};
  size *= unit.per_ms;
  unit.decimals = size >= 1000 ? 0 : size >= 100 ? 1 : size >= 10 ? 2 : 3;
  // No one time is known to picoseconds, but the cost of a step in a sweep may be.
  if (unit.per_ms == 1e6 && (size >= 1 || size < 5e-4)) {
    unit.decimals = 1;
  }
  return unit;
}

irc_figure irc_duration_in(double ms, irc_time_unit unit) {
  char suffix[8];
  snprintf(suffix, sizeof suffix, " %s", unit.name);
  return irc_number_or_dash(ms * unit.per_ms, unit.decimals, suffix);
}

irc_figure irc_duration(double ms) {
  return irc_duration_in(ms, irc_time_unit_for(ms));
}

irc_figure irc_measured_duration(double ms) {
  return ms >= IRC_RESOLUTION_MS ? irc_duration(ms) : (irc_figure){IRC_BELOW_RESOLUTION};
}

void irc_text_add_rate(irc_text *text, double rate, int width) {
  irc_figure figure = irc_number_or_dash(rate > 0 ? rate : NAN, 1, "");
  irc_text_format(text, " %*s", width, (int)strlen(figure.text) > width ? "-" : figure.text);
}

// Ceilings are measured too, so a row may pass one by a little.
void irc_text_add_ceiling(irc_text *text, double ceiling_ms, double ms, int width) {
  enum { MOST_PERCENT = 110 };
  double percent = irc_percent_of_ceiling(ceiling_ms, ms);
  irc_text_format(text, " %*s", width,
                  percent > MOST_PERCENT ? "over" : irc_number_or_dash(percent, 0, "%").text);
}

irc_figure irc_duration_interval(irc_estimate estimate, bool signed_value) {
  bool has_margin = isfinite(estimate.margin);
  irc_time_unit unit =
      irc_time_unit_for(fmax(fabs(estimate.value), has_margin ? estimate.margin : 0));
  irc_figure value = irc_duration_in(estimate.value, unit);
  irc_figure figure;
  snprintf(figure.text, sizeof figure.text, "%s%.30s%s%.20s",
           signed_value && value.text[0] != '-' ? "+" : "", value.text, has_margin ? " ± " : "",
           has_margin ? irc_number_or_dash(estimate.margin * unit.per_ms, unit.decimals, "").text
                      : "");
  return figure;
}

irc_figure irc_byte_size(double bytes) {
  return bytes >= 1e9   ? irc_number_or_dash(bytes / 1e9, 2, " GB")
         : bytes >= 1e6 ? irc_number_or_dash(bytes / 1e6, 1, " MB")
         : bytes >= 1e3 ? irc_number_or_dash(bytes / 1e3, 1, " kB")
                        : irc_number_or_dash(bytes, 0, " B");
}

irc_figure irc_number_or_dash(double value, int decimals, const char *suffix) {
  irc_figure figure = {"-"};
  if (isfinite(value)) {
    // What rounds to zero has no sign.
    value = fabs(value) < 0.5 * pow(10, -decimals) ? 0 : value;
    snprintf(figure.text, sizeof figure.text, "%.*f%s", decimals, value, suffix);
  }
  return figure;
}

int *irc_shares_in_tenths(const double *values, int count) {
  int *shares = IRC_NEW(int, count);
  double sum = 0;
  for (int i = 0; i < count; i++) {
    sum += fmax(values[i], 0);
  }
  double *remainders = IRC_NEW(double, count);
  int missing = 1000;
  for (int i = 0; i < count; i++) {
    double exact = sum > 0 ? 1000 * (fmax(values[i], 0) / sum) : 1000.0 / count;
    shares[i] = (int)exact;
    remainders[i] = exact - shares[i];
    missing -= shares[i];
  }
  int *order = irc_order_by_size(remainders, count);
  for (int i = 0; i < missing && i < count; i++) {
    shares[order[i]]++;
  }
  free(order);
  free(remainders);
  return shares;
}

void irc_flow_add(irc_flow *flow, const char *separator, const char *item) {
  irc_text printable = {0};
  irc_text_add_printable(&printable, item);
  // One column is kept for the next item's separator.
  int width = (int)irc_min(irc_printable_width(irc_text_string(&printable)),
                           IRC_PAGE_WIDTH - 1 - flow->indent);
  irc_text_free(&printable);
  if (flow->started) {
    irc_text_add(flow->text, separator);
    flow->column += (int)strlen(separator);
  }
  if (flow->column + flow->started + width >= IRC_PAGE_WIDTH) {
    irc_text_format(flow->text, "\n%*s", flow->indent, "");
    flow->column = flow->indent;
    flow->lines++;
  } else if (flow->started) {
    irc_text_add(flow->text, " ");
    flow->column++;
  }
  irc_text_add_column(flow->text, item, width);
  flow->column += width;
  flow->started = true;
}

static bool is_time_unit(const char *word) {
  return strspn(word, "mun") == 1 && word[1] == 's' && strchr(" .,", word[2]) != NULL;
}

void irc_flow_add_words(irc_flow *flow, const char *sentence) {
  irc_text word = {0};
  while (*sentence != '\0') {
    size_t size = strcspn(sentence, " ");
    if (sentence[size] == ' ' && is_time_unit(sentence + size + 1)) {
      size += 1 + strcspn(sentence + size + 1, " ");
    }
    word.size = 0;
    irc_text_append(&word, sentence, size);
    irc_flow_add(flow, "", irc_text_string(&word));
    sentence += size + (sentence[size] == ' ');
  }
  irc_text_free(&word);
}

void irc_text_add_subject(irc_text *text, const char *label, const irc_report *report) {
  irc_text_add(text, label);
  irc_flow flow = {text, .column = (int)strlen(label), .indent = (int)strlen(label)};
  irc_flow_add(&flow, "", report->model);
  if (report->entry != NULL && strcmp(report->entry, "main") != 0) {
    irc_flow_add_words(&flow, "entry");
    irc_flow_add_words(&flow, report->entry);
  }
  irc_flow_add_words(&flow, report->options);
  irc_text place = {0};
  irc_text_format(&place, "on %s (%s", irc_target_name(report->target),
                  report->device[0] ? report->device : "unnamed device");
  if (report->target == IRC_TARGET_CPU && !report->is_foreign) {
    irc_text_format(&place, ", %d thread%s", report->threads, report->threads == 1 ? "" : "s");
  }
  if (report->precision != IRC_PRECISION_F32) {
    irc_text_format(&place, ", %s", irc_precision_name(report->precision));
  }
  irc_text_add(&place, ")");
  irc_flow_add(&flow, "", irc_text_string(&place));
  irc_text_free(&place);
  irc_text_add(text, "\n");
  if (report->software) {
    irc_text_format(text, "%*sThis is a software device: its times say nothing about a GPU.\n",
                    flow.indent, "");
  }
}
