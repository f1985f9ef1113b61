// A report's launches as text: each of them or folded, and summed by op.
#include "runtime/report/modules.h"
#include "runtime/report/text/names.h"
#include "runtime/report/text/page.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
  NOTE_INDENT = 7,
  NAME_WIDTH = 22,
  PATH_WIDTH = 39,
  // The most lines of names under a row, or for one fate, without --detailed.
  LINES_OF_NAMES = 2,
  // A report of more rows is folded, and then lists this many groups at the most.
  MOST_UNFOLDED = 30,
  MOST_FOLDED = 16,
};

// Returns false, after saying how many are left, once the list has had its lines.
static bool add_name(irc_page *p, irc_flow *flow, const char *separator, const char *name,
                     int left) {
  bool full = flow->lines + (flow->column + irc_printable_width(name) + 16 > IRC_PAGE_WIDTH) >=
              LINES_OF_NAMES;
  bool stop = full && !p->detailed && left > 1 && separator[0] == ',';
  irc_flow_add(flow, separator, stop ? irc_arena_format(&p->scratch, "and %d more", left) : name);
  return !stop;
}

static const char *source_label(irc_page *p, const irc_source *source) {
  return source->line > 0
             ? irc_arena_format(&p->scratch, "%s (line %d)", source->name, source->line)
             : source->name;
}

static void write_row_note(irc_page *p, const irc_row *row) {
  const irc_report *report = p->report;
  irc_flow flow = {p->text, .column = NOTE_INDENT, .indent = NOTE_INDENT};
  size_t start = p->text->size;
  irc_text_format(p->text, "%*s", NOTE_INDENT, "");
  if (row->count > 1) {
    irc_flow_add(&flow, ";",
                 irc_resolved_ms(row) > 0
                     ? irc_arena_format(&p->scratch, "%" PRId64 " times, at %s", row->count,
                                        irc_duration(row->time.value / (double)row->count).text)
                     : irc_arena_format(&p->scratch, "%" PRId64 " times", row->count));
  }
  if (report->isolate) {
    irc_flow_add(
        &flow, ";",
        irc_arena_format(&p->scratch, "alone %s", irc_measured_duration(row->isolated_ms).text));
  }
  if (report->sync_each) {
    irc_flow_add(
        &flow, ";",
        irc_arena_format(&p->scratch, "with its wait %s", irc_measured_duration(row->raw_ms).text));
  }
  if (p->detailed && row->shapes[0] != '\0') {
    irc_flow_add(&flow, ";", row->shapes);
  }
  if (row->schedule[0] != '\0') {
    irc_flow_add(&flow, ";", row->schedule);
  }
  for (int i = 0; i < row->source_count; i++) {
    const char *label = source_label(p, &row->sources[i]);
    label = i == 0 ? irc_arena_format(&p->scratch, "from %s", label) : label;
    if (!add_name(p, &flow, i == 0 ? ";" : ",", label, row->source_count - i)) {
      break;
    }
  }
  p->text->size = flow.started ? p->text->size : start;
  irc_text_add(p->text, flow.started ? "\n" : "");
}

static void write_rates(irc_page *p, const irc_summary_group *group) {
  bool is_delay = p->report->rows.items[group->slowest_row].is_delay;
  irc_text_add_rate(p->text, irc_giga_rate(group->flops, group->ms), 8);
  irc_text_add_rate(p->text, irc_giga_rate(is_delay ? 0 : group->bytes, group->ms), 7);
}

static bool is_resolved(const irc_summary_group *group) {
  return group->count > 0 && group->ms >= IRC_RESOLUTION_MS * (double)group->count;
}

// The rest of a line of either table.
static void write_figures(irc_page *p, const irc_summary_group *group, int share) {
  const irc_row *slowest = &p->report->rows.items[group->slowest_row];
  if (!is_resolved(group)) {
    irc_text_format(p->text, " %18s\n", group->count == 0 ? "not run" : IRC_BELOW_RESOLUTION);
    return;
  }
  const char *time = irc_arena_format(&p->scratch, "%s%s", group->estimated ? "~" : "",
                                      irc_duration(group->ms).text);
  irc_text_format(p->text, " %10s %5.1f%%", time, share / 10.0);
  if (isfinite(group->margin_ms) && group->margin_ms > group->ms) {
    irc_text_add(p->text, "  uncertain\n");
    return;
  }
  write_rates(p, group);
  if (slowest->bound != IRC_BOUND_UNKNOWN) {
    irc_text_add_ceiling(p->text, group->ceiling_ms, group->ms, 4);
    irc_text_format(p->text, " %s", irc_row_limit(slowest));
  }
  irc_text_add(p->text, "\n");
}

static void write_headings(irc_page *p, const char *first) {
  irc_text_format(p->text, "\n%-52s %10s %6s %8s %7s%s\n", first, "Time", "Share", "GFLOP/s",
                  "GB/s", p->report->has_ceilings ? "   Of ceiling" : "");
}

static void write_each_row(irc_page *p) {
  const irc_report *report = p->report;
  double *times = IRC_ARENA_NEW(&p->scratch, double, report->rows.count);
  const char **names = IRC_ARENA_NEW(&p->scratch, const char *, report->rows.count);
  for (int i = 0; i < report->rows.count; i++) {
    times[i] = report->rows.items[i].time.value;
    names[i] = report->rows.items[i].name;
  }
  irc_shorten_names(names, report->rows.count, NAME_WIDTH, &p->scratch);
  int *shares = irc_shares_in_tenths(times, report->rows.count);
  write_headings(p, "  Row  Instruction            Op");
  for (int i = 0; i < report->rows.count; i++) {
    const irc_row *row = &report->rows.items[i];
    if (row->is_spare && row->count == 0) {
      continue;
    }
    irc_text_format(p->text, "%5d  ", i);
    irc_text_add_column(p->text, names[i], NAME_WIDTH);
    irc_text_add(p->text, " ");
    irc_text_add_column(p->text, row->op, NAME_WIDTH);
    write_figures(p,
                  &(irc_summary_group){row->op, row->shapes, row->count, i, i, row->time.value,
                                       row->time.margin, row->flops, row->bytes, row->ceiling_ms,
                                       row->estimated},
                  shares[i]);
    write_row_note(p, row);
  }
  free(shares);
}

static const char *folded_name(irc_page *p, const irc_summary_group *group) {
  const irc_row *row = &p->report->rows.items[group->first_row];
  irc_text path = {0};
  irc_add_folded_path(&path, row->module);
  const char *name = path.size == 0      ? row->name
                     : group->count == 1 ? row->module
                                         : irc_arena_string(&p->scratch, path.data);
  irc_text_free(&path);
  return name;
}

static void write_folded_row(irc_page *p, const irc_summary_group *group, const char *name,
                             int share) {
  irc_text_format(p->text, "%5d %5" PRId64 "  ", group->first_row, group->count);
  irc_text_add_column(p->text, name, PATH_WIDTH);
  write_figures(p, group, share);
  irc_flow flow = irc_page_line(p, "             ");
  flow.indent = flow.column;
  irc_flow_add(&flow, "", group->op);
  irc_flow_add(&flow, ":", irc_brief_shapes(group->shapes, &p->scratch));
  irc_text_add(p->text, "\n");
}

// The same launch in each of a model's layers is one row. The longest are listed, in the order run.
static void write_folded_rows(irc_page *p) {
  int count = 0;
  irc_summary_group *groups = irc_report_summarise(p->report, IRC_BY_MODULE, &count);
  double *times = IRC_ARENA_NEW(&p->scratch, double, count);
  const char **names = IRC_ARENA_NEW(&p->scratch, const char *, count);
  bool *is_listed = IRC_ARENA_NEW(&p->scratch, bool, count);
  for (int i = 0; i < count; i++) {
    times[i] = groups[i].ms;
    names[i] = folded_name(p, &groups[i]);
  }
  irc_shorten_names(names, count, PATH_WIDTH, &p->scratch);
  int *shares = irc_shares_in_tenths(times, count);
  int *order = irc_order_by_size(times, count);
  for (int i = 0; i < count && i < MOST_FOLDED; i++) {
    is_listed[order[i]] = true;
  }
  write_headings(p, "  Row Count  Module, then op and shapes");
  irc_summary_group rest = {0};
  int rest_share = 0;
  for (int i = 0; i < count; i++) {
    if (is_listed[i]) {
      write_folded_row(p, &groups[i], names[i], shares[i]);
    } else {
      rest.count += groups[i].count;
      rest.ms += groups[i].ms;
      rest_share += shares[i];
    }
  }
  if (count > MOST_FOLDED) {
    irc_text_format(p->text, "%5s %5" PRId64 "  %-*s %16s %5.1f%%\n", "", rest.count,
                    PATH_WIDTH - 6, "(the shorter ones)", irc_measured_duration(rest.ms).text,
                    rest_share / 10.0);
  }
  irc_text_format(
      p->text, "Folded from %d rows. --rows all lists each, with its schedule and its sources.\n",
      p->report->rows.count);
  free(order);
  free(shares);
  free(groups);
}

static void write_elided(irc_page *p) {
  static const char *const labels[] = {"Folded", "Views, which cost nothing", "Dead"};
  const irc_report *report = p->report;
  irc_text_add(p->text, report->elided.count ? "\n" : "");
  for (int fate = 0; fate < IRC_COUNT(labels); fate++) {
    int left = 0;
    for (int i = 0; i < report->elided.count; i++) {
      left += (int)report->elided.items[i].fate == fate;
    }
    if (left == 0) {
      continue;
    }
    irc_flow flow =
        irc_page_line(p, irc_arena_format(&p->scratch, "%s (%d): ", labels[fate], left));
    for (int i = 0; i < report->elided.count; i++) {
      const irc_elided *elided = &report->elided.items[i];
      if ((int)elided->fate == fate &&
          !add_name(p, &flow, flow.started ? "," : "", source_label(p, &elided->source), left--)) {
        break;
      }
    }
    irc_text_add(p->text, "\n");
  }
}

void irc_page_rows(irc_page *p) {
  const irc_report *report = p->report;
  bool folds = report->rows.count > MOST_UNFOLDED && p->rows == IRC_ROWS_FOLDED && !p->detailed;
  (folds ? write_folded_rows : write_each_row)(p);
  bool any_estimated = false;
  for (int i = 0; i < report->rows.count; i++) {
    any_estimated = any_estimated || report->rows.items[i].estimated;
  }
  if (any_estimated) {
    irc_text_format(p->text, "%s~ marks an estimate: a launch too short to time by itself.\n",
                    folds ? "" : "\n");
  }
  if (!folds) {
    write_elided(p);
  }
}

static void write_summary_group(irc_page *p, const irc_summary_group *group, int share) {
  irc_text_add(p->text, "  ");
  irc_text_add_column(p->text, group->op, 31);
  if (!is_resolved(group)) {
    irc_text_format(p->text, " %16s %5" PRId64 " %10s %5.1f%%\n",
                    group->count == 0 ? "not run" : IRC_BELOW_RESOLUTION, group->count, "-",
                    share / 10.0);
  } else {
    irc_text_format(p->text, " %16s %5" PRId64 " %10s %5.1f%%", irc_duration(group->ms).text,
                    group->count, irc_duration(group->ms / (double)group->count).text,
                    share / 10.0);
    write_rates(p, group);
    if (p->report->has_ceilings) {
      irc_text_add_ceiling(p->text, group->ceiling_ms, group->ms, 8);
    }
    irc_text_add(p->text, "\n");
  }
  if (group->shapes[0] != '\0') {
    irc_flow flow = irc_page_line(p, "    ");
    flow.indent = 4;
    irc_flow_add_words(&flow, group->shapes);
    irc_text_add(p->text, "\n");
  }
}

void irc_page_summary(irc_page *p) {
  int count = 0;
  irc_summary_group *groups =
      irc_report_summarise(p->report, p->detailed ? IRC_BY_SHAPES : IRC_BY_OP, &count);
  double *times = IRC_NEW(double, count);
  for (int i = 0; i < count; i++) {
    times[i] = groups[i].ms;
  }
  int *shares = irc_shares_in_tenths(times, count);
  irc_text_format(p->text, "\nSummary:\n  %-31s %16s %5s %10s %6s %8s %7s%s\n", "Group", "Time",
                  "Count", "Mean", "Share", "GFLOP/s", "GB/s",
                  p->report->has_ceilings ? "  Ceiling" : "");
  for (int i = 0; i < count; i++) {
    write_summary_group(p, &groups[i], shares[i]);
  }
  free(shares);
  free(times);
  free(groups);
}
