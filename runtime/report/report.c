// The lifetime of a report, and the figures that several forms derive from it.
#include "runtime/report/report.h"

#include "runtime/base/module_path.h"
#include "runtime/base/table.h"
#include "runtime/report/modules.h"

#include <math.h>
#include <string.h>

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

bool irc_is_made_up(const irc_report_input *input) {
  return strncmp(input->origin, "seed ", strlen("seed ")) == 0;
}

const char *irc_module_of_sources(irc_report *report, const irc_row *row) {
  irc_text path = {0};
  if (row->source_count > 0) {
    irc_module_path_of_node(&path, row->sources[0].name);
  }
  const char *module = irc_report_string(report, path.data);
  irc_text_free(&path);
  return module;
}

static int compare_groups(const void *a, const void *b) {
  const irc_summary_group *x = a;
  const irc_summary_group *y = b;
  return x->ms != y->ms ? (x->ms < y->ms) - (x->ms > y->ms) : x->slowest_row - y->slowest_row;
}

irc_summary_group *irc_report_summarise(const irc_report *report, irc_grouping grouping,
                                        int *count) {
  irc_summary_group *groups = IRC_NEW(irc_summary_group, report->rows.count);
  irc_table known = {0};
  irc_text key = {0};
  *count = 0;
  for (int i = 0; i < report->rows.count; i++) {
    const irc_row *row = &report->rows.items[i];
    if (row->is_spare && row->count == 0) {
      continue;
    }
    const char *shapes = grouping != IRC_BY_OP ? row->shapes : "";
    key.size = 0;
    irc_text_format(&key, "%s\n%s\n", row->op, shapes);
    irc_add_folded_path(&key, grouping == IRC_BY_MODULE ? row->module : "");
    irc_summary_group *group = &groups[irc_table_intern(&known, key.data, key.size, *count)];
    if (group->op == NULL) {
      *group = (irc_summary_group){row->op, shapes, .first_row = i, .slowest_row = i};
      ++*count;
    }
    if (row->time.value > report->rows.items[group->slowest_row].time.value) {
      group->slowest_row = i;
    }
    group->count += row->count;
    group->ms += row->time.value;
    group->margin_ms += row->time.margin;
    group->estimated = group->estimated || row->estimated;
    group->flops += row->flops;
    group->bytes += row->bytes;
    group->ceiling_ms += row->ceiling_ms;
  }
  irc_text_free(&key);
  irc_table_free(&known);
  if (grouping != IRC_BY_MODULE) {
    qsort(groups, (size_t)*count, sizeof *groups, compare_groups);
  }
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
  return ms >= IRC_RESOLUTION_MS ? amount / ms / 1e6 : NAN;
}

double irc_percent_of_ceiling(double ceiling_ms, double ms) {
  return ceiling_ms > 0 && ms >= IRC_RESOLUTION_MS ? 100 * ceiling_ms / ms : NAN;
}

int64_t irc_report_launches(const irc_report *report) {
  int64_t count = 0;
  for (int i = 0; i < report->rows.count; i++) {
    count += report->rows.items[i].count;
  }
  return count;
}
