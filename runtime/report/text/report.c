// A report as text, for a terminal of 100 columns.
#include "runtime/report/text/page.h"

#include <inttypes.h>
#include <math.h>

enum { LABEL_WIDTH = 25 };

static double percent_of_total(const irc_page *p, double ms) {
  return 100 * ms / p->report->total.trimmed_mean.value;
}

static void write_inputs(irc_page *p) {
  irc_flow flow = irc_page_line(p, "Inputs: ");
  for (int i = 0; i < p->report->inputs.count; i++) {
    const irc_report_input *input = &p->report->inputs.items[i];
    irc_flow_add(
        &flow, ",",
        irc_arena_format(&p->scratch, "%s: %s (%s)", input->name, input->type, input->origin));
  }
  irc_text_add(p->text, flow.started ? "\n" : "none\n");
}

static void write_method(irc_page *p) {
  const irc_report *report = p->report;
  irc_flow flow = irc_page_line(p, "Samples: ");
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

static void write_heading(irc_page *p) {
  irc_text_add_subject(p->text, "", p->report);
  write_inputs(p);
  write_method(p);
}

static void write_total(irc_page *p) {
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

// A part of a run is no less than nothing, and no more than the run would be without overlap. A
// difference has a sign. What is apart from the run has any length.
typedef enum { PART, DIFFERENCE, APART } line_kind;

// Sampling noise allows a part this much more.
#define MOST_OF_THE_WHOLE 1.05

static void write_line(irc_page *p, const char *label, irc_estimate estimate, line_kind kind,
                       const char *meaning) {
  const irc_report *report = p->report;
  irc_text_format(p->text, "%-*s", LABEL_WIDTH, label);
  if (kind != DIFFERENCE && estimate.value < IRC_RESOLUTION_MS) {
    irc_text_format(p->text, "%-30s %s\n", IRC_BELOW_RESOLUTION, meaning);
    return;
  }
  double most =
      MOST_OF_THE_WHOLE * (report->total.trimmed_mean.value + fmax(report->overlap.value, 0));
  bool is_noise =
      isfinite(estimate.margin) &&
      estimate.margin > (kind == PART ? estimate.value : fmax(most, fabs(estimate.value)));
  irc_text_add_column(p->text, irc_duration_interval(estimate, kind == DIFFERENCE).text, 20);
  irc_text_format(p->text, "%9s  %s\n",
                  is_noise || (kind == PART && estimate.value > most)
                      ? "uncertain"
                      : irc_number_or_dash(percent_of_total(p, estimate.value), 1, "%").text,
                  meaning);
}

static void write_part(irc_page *p, const char *label, double ms, const char *meaning) {
  write_line(p, label, (irc_estimate){ms, INFINITY}, PART, meaning);
}

static void write_apart(irc_page *p, const char *label, double ms, const char *meaning) {
  write_line(p, label, (irc_estimate){ms, INFINITY}, APART, meaning);
}

static void write_dispatch(irc_page *p) {
  const irc_report *report = p->report;
  double launches_ms = report->dispatch.value - report->submit_ms - report->decisions_ms;
  int64_t count = irc_report_launches(report);
  const char *launches =
      irc_arena_format(&p->scratch, "%" PRId64 " launch%s", count, count == 1 ? "" : "es");
  double each_ms = launches_ms / (double)count;
  bool is_clear = !isfinite(report->dispatch.margin) || launches_ms > report->dispatch.margin;
  if (count > 0 && each_ms >= IRC_RESOLUTION_MS && is_clear) {
    launches = irc_arena_format(&p->scratch, "%s at %s", launches, irc_duration(each_ms).text);
  }
  bool split = report->target == IRC_TARGET_VULKAN || report->decisions > 0;
  write_line(p, "Dispatch overhead:", report->dispatch, PART,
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
}

static void write_account(irc_page *p) {
  const irc_report *report = p->report;
  write_line(p, "Total instructions time:", report->kernel, PART, "inside kernels");
  if (report->thread_times != NULL && report->threads > 1) {
    write_part(p, "  Wait:", report->wait_ms, "of that, threads idle at barriers");
  }
  write_dispatch(p);
  write_line(p, "Dry run overhead:", report->dry_run, PART,
             report->tokens > 0 ? "the host's walk, and transfers" : "the host's own walk");
  if (report->overlaps) {
    write_line(p, "Overlap:", report->overlap, PART, "saved by running kernels at once");
  }
  write_line(p, "Unattributed:", report->unattributed, DIFFERENCE,
             "the total less the lines above");
  write_line(p, "Profiler overhead:", report->profiler_overhead, DIFFERENCE,
             "timestamps; not in the total");
  if (report->tokens == 0) {
    bool has_both = fmin(report->upload_ms, report->download_ms) >= IRC_RESOLUTION_MS;
    write_apart(p, "Transfers:", report->upload_ms + report->download_ms,
                !has_both ? "not in the total"
                          : irc_arena_format(&p->scratch, "%s in, %s out; not in the total",
                                             irc_duration(report->upload_ms).text,
                                             irc_duration(report->download_ms).text));
  }
  if (report->sync_each) {
    write_apart(p, "Sum with waits:", report->raw_ms, "what timing from the host would report");
  }
  if (report->isolate) {
    write_apart(p, "Sum run alone:", report->isolated_ms, "each instruction as a run of its own");
    write_apart(p, "  Inside kernels:", report->isolated_kernel_ms, "with its data in the caches");
  }
}

static void write_threads(irc_page *p) {
  const irc_report *report = p->report;
  if (report->thread_times == NULL || report->threads == 1) {
    return;
  }
  irc_time_unit unit = irc_time_unit_for(report->total.trimmed_mean.value);
  irc_flow flow = irc_page_line(p, "Threads: ");
  for (int i = 0; i < report->threads; i++) {
    const irc_thread_time *thread = &report->thread_times[i];
    irc_flow_add(&flow, ";",
                 irc_arena_format(&p->scratch, "%d busy %s, waiting %s", i,
                                  irc_duration_in(fmax(thread->busy_ms, 0), unit).text,
                                  irc_duration_in(fmax(thread->wait_ms, 0), unit).text));
  }
  irc_text_add(p->text, "\n");
}

static void write_limits(irc_page *p, const char *label, const irc_limits *limits) {
  irc_flow flow = irc_page_line(p, label);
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
static void write_setup(irc_page *p) {
  const irc_report *report = p->report;
  irc_flow flow = irc_page_line(p, "Compile time: ");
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

static void write_findings(irc_page *p) {
  const irc_report *report = p->report;
  irc_text_add(p->text, report->findings.count ? "\nFindings, by the time at stake:\n"
                                               : "\nFindings: none\n");
  for (int i = 0; i < report->findings.count; i++) {
    const irc_finding *finding = &report->findings.items[i];
    irc_figure stake = finding->stake_ms > 0 ? irc_duration(finding->stake_ms) : (irc_figure){"-"};
    irc_flow flow = irc_page_line(p, irc_arena_format(&p->scratch, "%10s  ", stake.text));
    flow.indent = flow.column;
    irc_flow_add_words(&flow, finding->message);
    irc_text_add(p->text, "\n");
  }
}

void irc_report_text(const irc_document *document, irc_text *text) {
  const irc_report *report = document->report;
  irc_page p = {report, document->detailed, document->rows, text};
  write_heading(&p);
  if (p.rows != IRC_ROWS_MODULES) {
    irc_page_rows(&p);
  }
  irc_page_modules(&p);
  irc_page_summary(&p);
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
