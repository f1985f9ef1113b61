// Reports, comparisons and sweeps as CSV (RFC 4180). New columns go at the end.
#include "runtime/base/printable.h"
#include "runtime/report/modules.h"
#include "runtime/report/phases.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// Quoted, and with an apostrophe in front of what a spreadsheet would take for a formula.
static void add_field(irc_text *text, const char *string) {
  irc_text printable = {0};
  irc_text_add_printable(&printable, string);
  char first = string[strspn(string, " ")];
  irc_text_add(text, first != '\0' && strchr("=+-@", first) ? "\"'" : "\"");
  for (size_t i = 0; i < printable.size; i++) {
    irc_text_add(text, printable.data[i] == '"' ? "\"" : "");
    irc_text_append(text, &printable.data[i], 1);
  }
  irc_text_add(text, "\"");
  irc_text_free(&printable);
}

static void add_string(irc_text *text, const char *string) {
  irc_text_add(text, ",");
  add_field(text, string ? string : "");
}

// A figure that is not known is an empty field.
static void add_numbers(irc_text *text, const double *values, int count) {
  for (int i = 0; i < count; i++) {
    irc_text_add(text, ",");
    if (isfinite(values[i])) {
      irc_text_format(text, "%.15g", values[i]);
    }
  }
}

#define ADD_NUMBERS(text, ...)                                                                     \
  add_numbers(text, (const double[]){__VA_ARGS__}, IRC_COUNT(((const double[]){__VA_ARGS__})))

static void add_sources(irc_text *text, const irc_row *row) {
  irc_text names = {0};
  irc_text lines = {0};
  for (int i = 0; i < row->source_count; i++) {
    irc_text_format(&names, "%s%s", i ? "; " : "", row->sources[i].name);
    if (row->sources[i].line > 0) {
      irc_text_format(&lines, "%s%d", lines.size ? "; " : "", row->sources[i].line);
    }
  }
  add_string(text, irc_text_string(&names));
  add_string(text, irc_text_string(&lines));
  irc_text_free(&names);
  irc_text_free(&lines);
}

static void write_report(const irc_report *report, irc_text *text) {
  irc_text_add(text, "row,name,op,time_ms,margin_ms,estimated,flops,bytes,gflops,gb_per_s,"
                     "ceiling_percent,raw_ms,dispatch_ms,wait_ms,isolated_ms,bound,level,shapes,"
                     "schedule,sources,lines,count,module\r\n");
  for (int i = 0; i < report->rows.count; i++) {
    const irc_row *row = &report->rows.items[i];
    double ms = irc_resolved_ms(row);
    irc_text_format(text, "%d", i);
    add_string(text, row->name);
    add_string(text, row->op);
    ADD_NUMBERS(text, row->time.value, row->time.margin, row->estimated, round(row->flops),
                round(row->bytes), irc_giga_rate(row->flops, ms), irc_giga_rate(row->bytes, ms),
                irc_percent_of_ceiling(row->ceiling_ms, ms), row->raw_ms, row->dispatch_ms,
                row->wait_ms, report->isolate ? row->isolated_ms : NAN);
    add_string(text, irc_bound_name(row->bound));
    add_string(text, row->level);
    add_string(text, row->shapes);
    add_string(text, row->schedule);
    add_sources(text, row);
    ADD_NUMBERS(text, (double)row->count);
    add_string(text, row->module);
    irc_text_add(text, "\r\n");
  }
}

static void write_comparison(const irc_comparison *comparison, irc_text *text) {
  irc_text_add(text, "sources,old_launches,new_launches,old_ms,new_ms,change_ms,margin_ms\r\n");
  for (int i = 0; i < comparison->matches.count; i++) {
    const irc_match *match = &comparison->matches.items[i];
    irc_text names = {0};
    for (int j = 0; j < match->sources.count; j++) {
      irc_text_format(&names, "%s%s", j ? "; " : "", match->sources.items[j]);
    }
    add_field(text, irc_text_string(&names));
    irc_text_free(&names);
    ADD_NUMBERS(text, match->rows[IRC_BEFORE].count, match->rows[IRC_AFTER].count,
                match->ms[IRC_BEFORE], match->ms[IRC_AFTER], match->change_ms.value,
                match->change_ms.margin);
    irc_text_add(text, "\r\n");
  }
}

static void write_modules(const irc_report *const *reports, int count, irc_text *text) {
  irc_module_tree tree = irc_modules_of(reports, count);
  irc_text_add(text,
               count == 1
                   ? "path,depth,count,time_ms,margin_ms,launches,flops,bytes,ceiling_percent\r\n"
                   : "path,depth,count,old_ms,new_ms,change_ms,margin_ms\r\n");
  for (int i = 0; i < tree.count; i++) {
    const irc_module_time *module = &tree.items[i];
    irc_estimate change = irc_module_change(module);
    add_field(text, module->path);
    ADD_NUMBERS(text, module->depth, module->count, module->time[0].value);
    if (count == 1) {
      ADD_NUMBERS(text, module->time[0].margin, (double)module->launches, round(module->flops),
                  round(module->bytes),
                  irc_percent_of_ceiling(module->ceiling_ms, module->time[0].value));
    } else {
      ADD_NUMBERS(text, module->time[1].value, change.value, change.margin);
    }
    irc_text_add(text, "\r\n");
  }
  irc_arena_free(&tree.arena);
}

static void write_exploration(const irc_exploration *exploration, irc_text *text) {
  irc_text_add(text, "options,total_ms,speed,weights_bytes,working_bytes,error,best\r\n");
  for (int i = 0; i < exploration->count; i++) {
    const irc_variant *variant = &exploration->variants[i];
    const irc_report *report = irc_first_part(variant->report);
    add_field(text, variant->options);
    ADD_NUMBERS(text, irc_variant_ms(exploration, i), irc_change_speed(variant->change.percent),
                report->weight_bytes, report->arena_bytes + report->state_bytes, variant->error,
                i == irc_exploration_best(exploration));
    irc_text_add(text, "\r\n");
  }
}

static void write_sweep(const irc_sweep *sweep, irc_text *text) {
  irc_text_add(text, "value,dimension,target,launches,total_ms,margin_ms,kernel_ms,dispatch_ms,"
                     "dry_run_ms,unattributed_ms,step_ms\r\n");
  for (int target = 0; target < sweep->target_count; target++) {
    for (int value = 0; value < sweep->value_count; value++) {
      const irc_report *report = irc_sweep_at(sweep, target, value);
      irc_text_format(text, "%" PRId64, sweep->values[value]);
      add_string(text, sweep->dimension);
      add_string(text, irc_target_name(report->target));
      ADD_NUMBERS(text, (double)irc_report_launches(report), report->total.trimmed_mean.value,
                  report->total.trimmed_mean.margin, report->kernel.value, report->dispatch.value,
                  report->dry_run.value, report->unattributed.value,
                  irc_sweep_step_ms(sweep, target, value));
      irc_text_add(text, "\r\n");
    }
  }
}

// No field holds a line break, so each line is a record.
static void write_phase(const irc_document *document, const char *name, bool with_header,
                        irc_text *text) {
  irc_text own = {0};
  irc_document_csv(document, &own);
  for (const char *line = own.data; *line != '\0';) {
    size_t length = strcspn(line, "\r");
    if (line != own.data || with_header) {
      irc_text_append(text, line, length);
      irc_text_format(text, ",%s\r\n", line == own.data ? "phase" : name);
    }
    line += length + strlen("\r\n");
  }
  irc_text_free(&own);
}

void irc_document_csv(const irc_document *document, irc_text *text) {
  irc_phase_documents phases;
  if (irc_document_split(document, &phases)) {
    for (int i = 0; i < phases.count; i++) {
      write_phase(&phases.items[i].document, irc_phase_name(phases.items[i].phase), i == 0, text);
    }
    irc_arena_free(&phases.arena);
  } else if (document->exploration != NULL) {
    write_exploration(document->exploration, text);
  } else if (document->sweep != NULL) {
    write_sweep(document->sweep, text);
  } else if (document->rows == IRC_ROWS_MODULES) {
    write_modules(document->report ? &document->report : document->comparison->reports,
                  document->report ? 1 : 2, text);
  } else if (document->comparison != NULL) {
    write_comparison(document->comparison, text);
  } else {
    write_report(document->report, text);
  }
}
