// The lifetime of a report, and the figures that several forms derive from it.
#include "runtime/report/report.h"

#include "runtime/base/table.h"
#include "runtime/base/text.h"

#include <math.h>

irc_report *irc_report_new(void) {
  irc_report *report = IRC_NEW(irc_report, 1);
  *report = (irc_report){
      .model = "", .options = "", .device = "", .machine = "", .batch = 1, .repeats = 1};
  return report;
}

void irc_report_free(irc_report *report) {
  if (report == NULL) {
    return;
  }
  for (int phase = 0; phase < IRC_PHASE_COUNT; phase++) {
    irc_report_free(report->phases[phase]);
  }
  free(report->inputs.items);
  free(report->rows.items);
  free(report->elided.items);
  free(report->stages.items);
  free(report->findings.items);
  irc_arena_free(&report->arena);
  free(report);
}

const char *irc_report_string(irc_report *report, const char *string) {
  return irc_arena_string(&report->arena, string ? string : "");
}

static int compare_groups(const void *a, const void *b) {
  const irc_summary_group *x = a;
  const irc_summary_group *y = b;
  return x->ms != y->ms ? (x->ms < y->ms) - (x->ms > y->ms) : x->slowest_row - y->slowest_row;
}

irc_summary_group *irc_report_summarise(const irc_report *report, bool detailed, int *count) {
  irc_summary_group *groups = IRC_NEW(irc_summary_group, report->rows.count);
  irc_table known = {0};
  irc_text key = {0};
  *count = 0;
  for (int i = 0; i < report->rows.count; i++) {
    const irc_row *row = &report->rows.items[i];
    const char *shapes = detailed ? row->shapes : "";
    key.size = 0;
    irc_text_format(&key, "%s\n%s", row->op, shapes);
    irc_summary_group *group = &groups[irc_table_intern(&known, key.data, key.size, *count)];
    if (group->op == NULL) {
      *group = (irc_summary_group){row->op, shapes, .slowest_row = i};
      ++*count;
    }
    if (row->time.value > report->rows.items[group->slowest_row].time.value) {
      group->slowest_row = i;
    }
    group->count += row->count;
    group->ms += row->time.value;
    group->flops += row->flops;
    group->bytes += row->bytes;
    group->ceiling_ms += row->ceiling_ms;
  }
  irc_text_free(&key);
  irc_table_free(&known);
  qsort(groups, (size_t)*count, sizeof *groups, compare_groups);
  return groups;
}

const char *irc_bound_name(irc_bound bound) {
  static const char *const names[] = {"", "compute", "memory", "launch"};
  return names[bound];
}

const char *irc_fate_name(const irc_elided *elided) {
  static const char *const names[] = {"folded", "view", "dead"};
  return names[elided->fate];
}

double irc_giga_rate(double amount, double ms) {
  return ms > 0 ? amount / ms / 1e6 : NAN;
}

double irc_percent_of_ceiling(double ceiling_ms, double ms) {
  return ceiling_ms > 0 && ms > 0 ? 100 * ceiling_ms / ms : NAN;
}

int64_t irc_report_launches(const irc_report *report) {
  int64_t count = 0;
  for (int i = 0; i < report->rows.count; i++) {
    count += report->rows.items[i].count;
  }
  return count;
}
