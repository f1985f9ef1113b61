// The phases of a language model's report, and its headline.
#include "runtime/report/phases.h"

#include "runtime/report/format.h"

#include <inttypes.h>
#include <math.h>

const char *irc_phase_name(irc_phase phase) {
  return phase == IRC_PREFILL ? "prefill" : "decode";
}

irc_report *irc_report_of_phases(irc_report *const phases[IRC_PHASE_COUNT]) {
  irc_report *report = irc_report_new();
  for (int phase = IRC_PHASE_COUNT - 1; phase >= 0; phase--) {
    const irc_report *part = report->phases[phase] = phases[phase];
    if (part != NULL) {
      report->model = part->model;
      report->source = part->source;
      report->target = part->target;
      report->total.trimmed_mean.value +=
          part->total.trimmed_mean.value * (double)part->tokens / (double)part->batch;
    }
  }
  return report;
}

static bool split_sweep(const irc_sweep *sweep, irc_phase phase, irc_sweep *part,
                        irc_arena *arena) {
  int count = sweep->value_count * sweep->target_count;
  irc_report **reports = IRC_ARENA_NEW(arena, irc_report *, count);
  bool complete = true;
  for (int i = 0; i < count; i++) {
    reports[i] = sweep->reports[i]->phases[phase];
    complete &= reports[i] != NULL;
  }
  *part = *sweep;
  part->reports = reports;
  return complete;
}

bool irc_document_split(const irc_document *document, irc_phase_documents *phases) {
  *phases = (irc_phase_documents){0};
  if (document->exploration != NULL) {
    return false;
  }
  const irc_report *first = document->comparison ? document->comparison->reports[IRC_BEFORE]
                            : document->sweep    ? document->sweep->reports[0]
                                                 : document->report;
  for (int phase = 0; phase < IRC_PHASE_COUNT && irc_has_phases(first); phase++) {
    irc_document part = *document;
    bool present = false;
    if (document->comparison != NULL) {
      part.comparison = document->comparison->phases[phase];
      present = part.comparison != NULL;
    } else if (document->sweep != NULL) {
      irc_sweep *sweep = &phases->items[phases->count].sweep;
      present = split_sweep(document->sweep, phase, sweep, &phases->arena);
      part.sweep = sweep;
    } else {
      part.report = first->phases[phase];
      present = part.report != NULL;
    }
    phases->items[phases->count].phase = phase;
    phases->items[phases->count].document = part;
    phases->count += present;
  }
  return irc_has_phases(first);
}

double irc_first_token_ms(const irc_report *report) {
  const irc_report *prefill = report->phases[IRC_PREFILL];
  return prefill != NULL ? prefill->total.trimmed_mean.value : NAN;
}

double irc_start_to_first_token_ms(const irc_report *report) {
  const irc_report *prefill = report->phases[IRC_PREFILL];
  return prefill != NULL ? prefill->compile_ms + prefill->first_run_ms : NAN;
}

double irc_probe_ms(const irc_report *report) {
  double launching = report->dispatch.value - report->submit_ms - report->decisions_ms;
  return fmax(report->raw_ms - report->kernel.value - launching, 0);
}

void irc_phase_heading(const irc_document *document, irc_phase phase, irc_text *text) {
  const irc_report *report = document->report;
  irc_text_add(text, phase == IRC_PREFILL ? "=== Prefill" : "=== Decode");
  if (report != NULL && phase == IRC_PREFILL) {
    irc_text_format(text, " of %" PRId64 " tokens", report->tokens);
  } else if (report != NULL) {
    irc_text_format(text, ", for each of %" PRId64 " tokens after %" PRId64, report->tokens,
                    report->first_position);
  }
  irc_text_add(text, " ===\n\n");
}

static void write_phase(const irc_report *part, irc_phase phase, irc_text *text) {
  double ms = part->total.trimmed_mean.value;
  double flops = 0;
  double bytes = 0;
  double ceiling_ms = 0;
  for (int i = 0; i < part->rows.count; i++) {
    flops += part->rows.items[i].flops;
    bytes += part->rows.items[i].bytes;
    ceiling_ms += part->rows.items[i].ceiling_ms;
  }
  irc_text_format(text, "%-8s %7" PRId64 " %10s %10s %9s %7s %8s %7s ± %-5s %6s\n",
                  irc_phase_name(phase), part->tokens,
                  irc_number_or_dash(1e9 * irc_giga_rate((double)part->batch, ms), 1, "").text,
                  irc_duration(ms / (double)part->batch).text,
                  irc_number_or_dash(irc_giga_rate(flops, ms), 1, "").text,
                  irc_number_or_dash(irc_giga_rate(bytes, ms), 1, "").text,
                  irc_number_or_dash(irc_percent_of_ceiling(ceiling_ms, ms), 0, "%").text,
                  irc_number_or_dash(100 * part->unattributed.value / ms, 1, "%").text,
                  irc_number_or_dash(100 * part->unattributed.margin / ms, 1, "").text,
                  irc_number_or_dash(100 * irc_probe_ms(part) / ms, 2, "%").text);
}

void irc_phases_headline(const irc_report *report, irc_text *text) {
  const irc_report *prefill = report->phases[IRC_PREFILL];
  irc_text_add_subject(text, "", prefill != NULL ? prefill : report->phases[IRC_DECODE]);
  irc_text_format(text, "%-8s %7s %10s %10s %9s %7s %8s %14s %7s\n", "Phase", "Tokens", "Tokens/s",
                  "Per token", "GOP/s", "GB/s", "Ceiling", "Unattributed", "Probe");
  for (int phase = 0; phase < IRC_PHASE_COUNT; phase++) {
    if (report->phases[phase] != NULL) {
      write_phase(report->phases[phase], phase, text);
    }
  }
  if (prefill != NULL) {
    irc_text_format(text, "Time to first token: %s, or %s from the start of compiling\n",
                    irc_duration(irc_first_token_ms(report)).text,
                    irc_duration(irc_start_to_first_token_ms(report)).text);
  }
}
