// A report as text, for a terminal of 100 columns.
#include "runtime/report/format.h"
#include "runtime/report/writers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
  NOTE_INDENT = 7,
  LABEL_WIDTH = 25,
  // The most lines of names under a row, or for one fate, without --detailed.
  LINES_OF_NAMES = 2,
};

typedef struct {
  const irc_report *report;
  bool detailed;
  irc_text *text;
  irc_arena scratch;
} page;

static double percent_of_total(const page *p, double ms) {
  return 100 * ms / p->report->total.trimmed_mean.value;
}

static irc_flow start_line(page *p, const char *label) {
  irc_text_add(p->text, label);
  return (irc_flow){p->text, .column = irc_printable_width(label), .indent = 2};
}

static void write_inputs(page *p) {
  irc_flow flow = start_line(p, "Inputs: ");
  for (int i = 0; i < p->report->inputs.count; i++) {
    const irc_report_input *input = &p->report->inputs.items[i];
    irc_flow_add(
        &flow, ",",
        irc_arena_format(&p->scratch, "%s: %s (%s)", input->name, input->type, input->origin));
  }
  irc_text_add(p->text, flow.started ? "\n" : "none\n");
}

static void write_method(page *p) {
  const irc_report *report = p->report;
  irc_flow flow = start_line(p, "Samples: ");
  irc_flow_add(&flow, "", irc_arena_format(&p->scratch, "%d of each kind of run", report->rounds));
  if (report->repeats > 1) {
    irc_flow_add(&flow, ",",
                 irc_arena_format(&p->scratch, "each the mean of %d runs", report->repeats));
  }
  if (report->cold) {
    irc_flow_add(&flow, ",", "with cold caches");
  }
  if (report->pause_ms > 0) {
    irc_flow_add(&flow, ",",
                 irc_arena_format(&p->scratch, "after a pause of %g ms", report->pause_ms));
  }
  if (report->sync_each) {
    irc_flow_add(&flow, ",", "with a wait on the host after each timed launch");
  }
  irc_flow_add(&flow, ";", "± gives 95% intervals");
  irc_text_add(p->text, "\n");
}

static void write_heading(page *p) {
  irc_text_add_subject(p->text, "", p->report);
  write_inputs(p);
  write_method(p);
}

// Returns false, after saying how many are left, once the list has had its lines.
static bool add_name(page *p, irc_flow *flow, const char *separator, const char *name, int left) {
  bool full = flow->lines + (flow->column + irc_printable_width(name) + 16 > IRC_PAGE_WIDTH) >=
              LINES_OF_NAMES;
  bool stop = full && !p->detailed && left > 1 && separator[0] == ',';
  irc_flow_add(flow, separator, stop ? irc_arena_format(&p->scratch, "and %d more", left) : name);
  return !stop;
}

static const char *source_label(page *p, const irc_source *source) {
  return source->line > 0
             ? irc_arena_format(&p->scratch, "%s (line %d)", source->name, source->line)
             : source->name;
}

static void write_row_note(page *p, const irc_row *row) {
  const irc_report *report = p->report;
  irc_flow flow = {p->text, .column = NOTE_INDENT, .indent = NOTE_INDENT};
  size_t start = p->text->size;
  irc_text_format(p->text, "%*s", NOTE_INDENT, "");
  if (row->count > 1) {
    irc_flow_add(
        &flow, ";",
        irc_arena_format(&p->scratch, "%" PRId64 " times, at %s", row->count,
                         irc_duration(fmax(row->time.value, 0) / (double)row->count).text));
  }
  if (report->isolate) {
    irc_flow_add(
        &flow, ";",
        irc_arena_format(&p->scratch, "alone %s", irc_duration(fmax(row->isolated_ms, 0)).text));
  }
  if (report->sync_each) {
    irc_flow_add(&flow, ";",
                 irc_arena_format(&p->scratch, "with its wait %s", irc_duration(row->raw_ms).text));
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

// Only a time that is lost in the noise gives a rate too large for its column.
static void write_rate(page *p, double rate, int decimals, const char *suffix, int width) {
  irc_figure figure = irc_number_or_dash(rate > 0 ? rate : NAN, decimals, suffix);
  irc_text_format(p->text, " %*s", width, (int)strlen(figure.text) > width ? "-" : figure.text);
}

static void write_rates(page *p, double flops, double bytes, double ms) {
  write_rate(p, irc_giga_rate(flops, ms), 1, "", 8);
  write_rate(p, irc_giga_rate(bytes, ms), 1, "", 7);
}

static void write_row(page *p, int index, int share) {
  const irc_row *row = &p->report->rows.items[index];
  irc_text_format(p->text, "%5d  ", index);
  irc_text_add_column(p->text, row->name, 22);
  irc_text_add(p->text, " ");
  irc_text_add_column(p->text, row->op, 22);
  if (row->time.value <= 0) {
    irc_text_format(p->text, " %18s\n", row->count == 0 ? "not run" : "below resolution");
  } else {
    const char *time = irc_arena_format(&p->scratch, "%s%s", row->estimated ? "~" : "",
                                        irc_duration(row->time.value).text);
    irc_text_format(p->text, " %10s %5.1f%%", time, share / 10.0);
    write_rates(p, row->flops, row->is_delay ? 0 : row->bytes, row->time.value);
    if (row->bound != IRC_BOUND_UNKNOWN) {
      write_rate(p, irc_percent_of_ceiling(row->ceiling_ms, row->time.value), 0, "%", 4);
      irc_text_format(p->text, " %s", irc_row_limit(row));
    }
    irc_text_add(p->text, "\n");
  }
  write_row_note(p, row);
}

static void write_rows(page *p) {
  const irc_report *report = p->report;
  double *times = IRC_NEW(double, report->rows.count);
  bool any_estimated = false;
  for (int i = 0; i < report->rows.count; i++) {
    times[i] = report->rows.items[i].time.value;
    any_estimated = any_estimated || report->rows.items[i].estimated;
  }
  int *shares = irc_shares_in_tenths(times, report->rows.count);
  irc_text_format(p->text, "\n%5s  %-22s %-22s %10s %6s %8s %7s%s\n", "Row", "Instruction", "Op",
                  "Time", "Share", "GFLOP/s", "GB/s", report->has_ceilings ? "   Of ceiling" : "");
  for (int i = 0; i < report->rows.count; i++) {
    write_row(p, i, shares[i]);
  }
  if (any_estimated) {
    irc_text_add(p->text, "\n~ marks an estimate: a launch too short to time by itself.\n");
  }
  free(shares);
  free(times);
}

static void write_elided(page *p) {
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
    irc_flow flow = start_line(p, irc_arena_format(&p->scratch, "%s (%d): ", labels[fate], left));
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

static void write_summary_group(page *p, const irc_summary_group *group, int share) {
  irc_text_add(p->text, "  ");
  irc_text_add_column(p->text, group->op, 31);
  if (group->ms <= 0) {
    irc_text_format(p->text, " %16s %5" PRId64 " %10s %5.1f%%\n",
                    group->count == 0 ? "not run" : "below resolution", group->count, "-",
                    share / 10.0);
  } else {
    irc_text_format(p->text, " %16s %5" PRId64 " %10s %5.1f%%", irc_duration(group->ms).text,
                    group->count, irc_duration(group->ms / (double)group->count).text,
                    share / 10.0);
    bool is_delay = p->report->rows.items[group->slowest_row].is_delay;
    write_rates(p, group->flops, is_delay ? 0 : group->bytes, group->ms);
    if (p->report->has_ceilings) {
      write_rate(p, irc_percent_of_ceiling(group->ceiling_ms, group->ms), 0, "%", 8);
    }
    irc_text_add(p->text, "\n");
  }
  if (group->shapes[0] != '\0') {
    irc_flow flow = start_line(p, "    ");
    flow.indent = 4;
    irc_flow_add_words(&flow, group->shapes);
    irc_text_add(p->text, "\n");
  }
}

static void write_summary(page *p) {
  int count = 0;
  irc_summary_group *groups = irc_report_summarise(p->report, p->detailed, &count);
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

static void write_total(page *p) {
  const irc_distribution *total = &p->report->total;
  irc_time_unit unit = irc_time_unit_for(total->trimmed_mean.value);
  double rate = 1e9 * irc_giga_rate((double)p->report->batch, total->trimmed_mean.value);
  irc_text_format(p->text, "\nBatch size: %" PRId64 "\n", p->report->batch);
  irc_text_format(p->text, "Rate: %s %s/s\n",
                  irc_number_or_dash(rate,
                                     rate < 10    ? 3
                                     : rate < 1e4 ? 1
                                                  : 0,
                                     "")
                      .text,
                  p->report->tokens > 0 ? "tokens" : "items");
  irc_text_format(p->text, "Total time: %s (min %s, max %s, mean %s, median %s)\n",
                  irc_duration_interval(total->trimmed_mean, false).text,
                  irc_duration_in(total->min, unit).text, irc_duration_in(total->max, unit).text,
                  irc_duration_in(total->mean, unit).text,
                  irc_duration_in(total->median, unit).text);
  irc_text_format(p->text, "Percentiles (90, 95, 99): %s, %s, %s\n",
                  irc_duration_in(total->p90, unit).text, irc_duration_in(total->p95, unit).text,
                  irc_duration_in(total->p99, unit).text);
}

static void write_account_line(page *p, const char *label, irc_estimate estimate, bool is_signed,
                               const char *meaning) {
  irc_text_format(p->text, "%-*s", LABEL_WIDTH, label);
  irc_text_add_column(p->text, irc_duration_interval(estimate, is_signed).text, 21);
  irc_text_format(p->text, "%8s  %s\n",
                  irc_number_or_dash(percent_of_total(p, estimate.value), 1, "%").text, meaning);
}

static void write_part(page *p, const char *label, double ms, const char *meaning) {
  write_account_line(p, label, (irc_estimate){ms, INFINITY}, false, meaning);
}

static void write_account(page *p) {
  const irc_report *report = p->report;
  if (report->kernel.value < 0) {
    irc_text_add(p->text, "Total instructions time: below resolution\n");
  } else {
    write_account_line(p, "Total instructions time:", report->kernel, false, "inside kernels");
  }
  if (report->thread_times != NULL && report->threads > 1) {
    write_part(p, "  Wait:", report->wait_ms, "of that, threads idle at barriers");
  }
  double launches_ms = report->dispatch.value - report->submit_ms - report->decisions_ms;
  int64_t count = irc_report_launches(report);
  const char *launches =
      irc_arena_format(&p->scratch, "%" PRId64 " launch%s at %s", count, count == 1 ? "" : "es",
                       irc_duration(launches_ms / fmax((double)count, 1)).text);
  bool split = report->target == IRC_TARGET_VULKAN || report->decisions > 0;
  write_account_line(p, "Dispatch overhead:", report->dispatch, false,
                     split ? "with kernels that do nothing" : launches);
  if (report->target == IRC_TARGET_VULKAN) {
    write_part(p, "  Submit and wait:", report->submit_ms, "once a run");
  }
  if (report->decisions > 0) {
    write_part(p, "  Decisions:", report->decisions_ms,
               irc_arena_format(&p->scratch, "%" PRId64 " value%s that the host waits for",
                                report->decisions, report->decisions == 1 ? "" : "s"));
  }
  if (split) {
    write_part(p, "  Launches:", launches_ms, launches);
  }
  write_account_line(p, "Dry run overhead:", report->dry_run, false,
                     report->tokens > 0 ? "the host's walk, and transfers" : "the host's own walk");
  if (report->overlaps) {
    write_account_line(p, "Overlap:", report->overlap, false, "saved by running launches at once");
  }
  write_account_line(p, "Unattributed:", report->unattributed, true,
                     "the total less the lines above");
  write_account_line(p, "Profiler overhead:", report->profiler_overhead, true,
                     "timestamps; not in the total");
  if (report->tokens == 0) {
    write_part(p, "Transfers:", report->upload_ms + report->download_ms,
               irc_arena_format(&p->scratch, "%s in, %s out; not in the total",
                                irc_duration(report->upload_ms).text,
                                irc_duration(report->download_ms).text));
  }
  if (report->sync_each) {
    write_part(p, "Sum with waits:", report->raw_ms, "what timing from the host would report");
  }
  if (report->isolate) {
    write_part(p, "Sum run alone:", report->isolated_ms, "each instruction as a run of its own");
    write_part(p, "  Inside kernels:", report->isolated_kernel_ms, "with its data in the caches");
  }
}

static void write_threads(page *p) {
  const irc_report *report = p->report;
  if (report->thread_times == NULL || report->threads == 1) {
    return;
  }
  irc_time_unit unit = irc_time_unit_for(report->total.trimmed_mean.value);
  irc_flow flow = start_line(p, "Threads: ");
  for (int i = 0; i < report->threads; i++) {
    const irc_thread_time *thread = &report->thread_times[i];
    irc_flow_add(&flow, ";",
                 irc_arena_format(&p->scratch, "%d busy %s, waiting %s", i,
                                  irc_duration_in(fmax(thread->busy_ms, 0), unit).text,
                                  irc_duration_in(fmax(thread->wait_ms, 0), unit).text));
  }
  irc_text_add(p->text, "\n");
}

static void write_limits(page *p, const char *label, const irc_limits *limits) {
  irc_flow flow = start_line(p, label);
  irc_flow_add(&flow, ",", irc_number_or_dash(limits->flops_per_s / 1e9, 0, " GFLOP/s").text);
  for (int kind = 0; kind < IRC_NARROW_KINDS; kind++) {
    if (limits->narrow_per_s[kind] > 0) {
      irc_flow_add(&flow, ",",
                   irc_arena_format(&p->scratch, "%.0f on %s", limits->narrow_per_s[kind] / 1e9,
                                    irc_narrow_units_at(kind)->name));
    }
  }
  for (int i = 0; i < limits->level_count; i++) {
    const irc_level *level = &limits->levels[i];
    double rate = level->bytes_per_s / 1e9;
    double reads = level->read_bytes_per_s / 1e9;
    const char *note = level->capacity == 0 && reads < 0.95 * rate
                           ? irc_arena_format(&p->scratch, " (%.*f read)", reads < 10, reads)
                           : "";
    irc_flow_add(
        &flow, ",",
        irc_arena_format(&p->scratch, "%s %.*f GB/s%s", level->name, rate < 10, rate, note));
  }
  irc_text_add(p->text, "\n");
}

// Stages that are under a hundredth of the whole are left to --detailed.
static void write_setup(page *p) {
  const irc_report *report = p->report;
  irc_flow flow = start_line(p, "Compile time: ");
  irc_flow_add(&flow, "", irc_duration(report->compile_ms).text);
  const char *separator = ";";
  for (int i = 0; i < report->stages.count; i++) {
    const irc_stage_time *stage = &report->stages.items[i];
    if (p->detailed || stage->ms >= report->compile_ms / 100) {
      irc_flow_add(
          &flow, separator,
          irc_arena_format(&p->scratch, "%s %s", stage->name, irc_duration(stage->ms).text));
      separator = ",";
    }
  }
  irc_text_format(p->text, "\nFirst run: %s\n", irc_duration(report->first_run_ms).text);
  irc_text_format(p->text, "Memory: weights %s, ", irc_byte_size(report->weight_bytes).text);
  if (report->state_bytes > 0) {
    irc_text_format(p->text, "state %s, ", irc_byte_size(report->state_bytes).text);
  }
  irc_text_format(p->text, "arena %s, inputs and outputs %s, process peak %s\n",
                  irc_byte_size(report->arena_bytes).text, irc_byte_size(report->port_bytes).text,
                  irc_byte_size(report->peak_bytes).text);
}

static void write_findings(page *p) {
  const irc_report *report = p->report;
  irc_text_add(p->text, report->findings.count ? "\nFindings, by the time at stake:\n"
                                               : "\nFindings: none\n");
  for (int i = 0; i < report->findings.count; i++) {
    const irc_finding *finding = &report->findings.items[i];
    irc_figure stake = finding->stake_ms > 0 ? irc_duration(finding->stake_ms) : (irc_figure){"-"};
    irc_flow flow = start_line(p, irc_arena_format(&p->scratch, "%10s  ", stake.text));
    flow.indent = flow.column;
    irc_flow_add_words(&flow, finding->message);
    irc_text_add(p->text, "\n");
  }
}

void irc_report_text(const irc_report *report, bool detailed, irc_text *text) {
  page p = {report, detailed, text};
  write_heading(&p);
  write_rows(&p);
  write_elided(&p);
  write_summary(&p);
  write_total(&p);
  write_account(&p);
  irc_text_add(text, "\n");
  write_threads(&p);
  if (report->has_ceilings) {
    write_limits(&p, "Ceilings: ", &report->ceilings.machine);
    if (report->target == IRC_TARGET_CPU && report->threads > 1) {
      write_limits(&p, "  One thread: ", &report->ceilings.one_thread);
    }
    if (report->ceilings.disturbed) {
      irc_text_add(text, "  They were measured on a busy machine, and may be too low.\n");
    }
  }
  write_setup(&p);
  write_findings(&p);
  irc_arena_free(&p.scratch);
}
