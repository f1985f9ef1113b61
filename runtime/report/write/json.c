// Reports, comparisons and sweeps as JSON. The keys are a promise: add to them, and change none.
#include "runtime/report/modules.h"
#include "runtime/report/phases.h"

#include <math.h>

static void begin_document(irc_json *json, const char *key, const char *kind) {
  irc_json_object(json, key);
  irc_json_number(json, "schema", IRC_REPORT_SCHEMA);
  irc_json_string(json, "kind", kind);
  irc_json_string(json, "irc", IRC_VERSION);
}

static void begin_source(irc_json *json, const irc_source *source) {
  irc_json_object(json, NULL);
  irc_json_string(json, "name", source->name);
  irc_json_number(json, "line", source->line > 0 ? (double)source->line : NAN);
}

static void write_row(irc_json *json, const irc_report *report, const irc_row *row) {
  irc_json_object(json, NULL);
  irc_json_string(json, "name", row->name);
  irc_json_string(json, "op", row->op);
  irc_json_number(json, "time_ms", row->time.value);
  irc_json_string(json, "arithmetic", row->bound ? irc_dtype_name(row->dtype) : NULL);
  irc_json_number(json, "flops", round(row->flops));
  irc_json_number(json, "bytes", round(row->bytes));
  irc_json_array(json, "sources");
  for (int i = 0; i < row->source_count; i++) {
    begin_source(json, &row->sources[i]);
    irc_json_end(json);
  }
  irc_json_end(json);
  irc_json_number(json, "count", (double)row->count);
  irc_json_string(json, "module", row->module);
  irc_json_string(json, "shapes", row->shapes);
  irc_json_string(json, "schedule", row->schedule);
  irc_json_string(json, "kernel", row->kernel);
  irc_json_number(json, "issued_flops", round(row->issued_flops));
  irc_json_number(json, "margin_ms", row->time.margin);
  irc_json_flag(json, "estimated", row->estimated);
  irc_json_number(json, "raw_ms", row->raw_ms);
  irc_json_number(json, "dispatch_ms", row->dispatch_ms);
  irc_json_number(json, "wait_ms", row->wait_ms);
  irc_json_numbers(json, "busy_ms", row->busy_ms, row->busy_ms ? report->threads : 0);
  irc_json_number(json, "isolated_ms", report->isolate ? row->isolated_ms : NAN);
  irc_json_number(json, "gflops", irc_giga_rate(row->flops, irc_resolved_ms(row)));
  irc_json_number(json, "gb_per_s", irc_giga_rate(row->bytes, irc_resolved_ms(row)));
  irc_json_string(json, "bound", row->bound ? irc_bound_name(row->bound) : NULL);
  irc_json_string(json, "level", row->level);
  irc_json_number(json, "ceiling_percent",
                  irc_percent_of_ceiling(row->ceiling_ms, irc_resolved_ms(row)));
  irc_json_end(json);
}

static void write_subject(irc_json *json, const irc_report *report) {
  irc_json_string(json, "model", report->model);
  irc_json_string(json, "entry", report->entry != NULL ? report->entry : "main");
  irc_json_string(json, "options", report->options);
  irc_json_string(json, "target", irc_target_name(report->target));
  irc_json_string(json, "device", report->device);
  irc_json_string(json, "machine", report->machine);
  irc_json_flag(json, "software_device", report->software);
  irc_json_number(json, "threads", report->is_foreign ? NAN : (double)report->threads);
  irc_json_string(json, "precision", irc_precision_name(report->precision));
  irc_json_number(json, "batch", (double)report->batch);
  if (report->tokens > 0) {
    irc_json_number(json, "tokens", (double)report->tokens);
    irc_json_number(json, "first_position", (double)report->first_position);
  }
  irc_json_array(json, "inputs");
  for (int i = 0; i < report->inputs.count; i++) {
    irc_json_object(json, NULL);
    irc_json_string(json, "name", report->inputs.items[i].name);
    irc_json_string(json, "type", report->inputs.items[i].type);
    irc_json_string(json, "origin", report->inputs.items[i].origin);
    irc_json_end(json);
  }
  irc_json_end(json);
  irc_json_number(json, "runs_per_sample", report->repeats);
  irc_json_flag(json, "cold", report->cold);
  irc_json_number(json, "pause_ms", report->pause_ms);
  irc_json_flag(json, "sync_each", report->sync_each);
  irc_json_number(json, "starved_percent", 100 * report->starved);
}

static void write_setup(irc_json *json, const irc_report *report) {
  irc_json_number(json, "compile_ms", report->compile_ms);
  irc_json_array(json, "stages");
  for (int i = 0; i < report->stages.count; i++) {
    irc_json_object(json, NULL);
    irc_json_string(json, "name", report->stages.items[i].name);
    irc_json_number(json, "time_ms", report->stages.items[i].ms);
    irc_json_end(json);
  }
  irc_json_end(json);
  irc_json_number(json, "first_run_ms", report->first_run_ms);
  irc_json_object(json, "memory_bytes");
  irc_json_number(json, "weights", report->weight_bytes);
  irc_json_number(json, "arena", report->arena_bytes);
  irc_json_number(json, "state", report->state_bytes);
  irc_json_number(json, "inputs_and_outputs", report->port_bytes);
  irc_json_number(json, "peak", report->peak_bytes);
  irc_json_end(json);
}

static void write_total(irc_json *json, const irc_report *report) {
  irc_json_object(json, "total_ms");
  irc_json_number(json, "trimmed_mean", report->total.trimmed_mean.value);
  irc_json_number(json, "min", report->total.min);
  irc_json_number(json, "max", report->total.max);
  irc_json_number(json, "mean", report->total.mean);
  irc_json_number(json, "median", report->total.median);
  irc_json_number(json, "p90", report->total.p90);
  irc_json_number(json, "p95", report->total.p95);
  irc_json_number(json, "p99", report->total.p99);
  irc_json_end(json);
  irc_json_number(json, "items_per_s",
                  1e9 * irc_giga_rate((double)report->batch, report->total.trimmed_mean.value));
  irc_json_numbers(json, "samples_ms", report->samples_ms, report->rounds);
}

static void write_account(irc_json *json, const irc_report *report) {
  const struct {
    const char *key, *margin_key;
    irc_estimate estimate;
  } parts[] = {
      {"kernel_ms", "kernel", report->kernel},
      {"dispatch_ms", "dispatch", report->dispatch},
      {"dry_run_ms", "dry_run", report->dry_run},
      {"overlap_ms", "overlap", report->overlap},
      {"unattributed_ms", "unattributed", report->unattributed},
      {"profiler_overhead_ms", "profiler_overhead", report->profiler_overhead},
  };
  for (int i = 0; i < IRC_COUNT(parts); i++) {
    irc_json_number(json, parts[i].key, parts[i].estimate.value);
  }
  irc_json_object(json, "margins_ms");
  irc_json_number(json, "total", report->total.trimmed_mean.margin);
  for (int i = 0; i < IRC_COUNT(parts); i++) {
    irc_json_number(json, parts[i].margin_key, parts[i].estimate.margin);
  }
  irc_json_end(json);
  irc_json_number(json, "submit_ms", report->submit_ms);
  irc_json_number(json, "decisions", (double)report->decisions);
  irc_json_number(json, "decisions_ms", report->decisions_ms);
  irc_json_number(json, "wait_ms", report->wait_ms);
  irc_json_number(json, "probe_ms", irc_probe_ms(report));
  irc_json_number(json, "raw_ms", report->raw_ms);
  irc_json_number(json, "transfer_ms", report->upload_ms + report->download_ms);
  irc_json_number(json, "upload_ms", report->upload_ms);
  irc_json_number(json, "download_ms", report->download_ms);
  irc_json_number(json, "isolated_ms", report->isolate ? report->isolated_ms : NAN);
  irc_json_number(json, "isolated_kernel_ms", report->isolate ? report->isolated_kernel_ms : NAN);
  irc_json_array(json, "thread_times");
  for (int i = 0; i < report->threads && report->thread_times != NULL; i++) {
    irc_json_object(json, NULL);
    irc_json_number(json, "busy_ms", report->thread_times[i].busy_ms);
    irc_json_number(json, "wait_ms", report->thread_times[i].wait_ms);
    irc_json_end(json);
  }
  irc_json_end(json);
}

static void write_limits(irc_json *json, const char *key, const irc_limits *limits) {
  if (limits->level_count == 0) {
    irc_json_null(json, key);
    return;
  }
  irc_json_object(json, key);
  irc_json_number(json, "gflops", limits->flops_per_s / 1e9);
  for (int kind = 0; kind < IRC_NARROW_KINDS; kind++) {
    double rate = limits->narrow_per_s[kind];
    irc_json_number(json, irc_narrow_units_at(kind)->json_key, rate > 0 ? rate / 1e9 : NAN);
  }
  irc_json_array(json, "levels");
  for (int i = 0; i < limits->level_count; i++) {
    const irc_level *level = &limits->levels[i];
    irc_json_object(json, NULL);
    irc_json_string(json, "name", level->name);
    irc_json_number(json, "bytes", level->capacity > 0 ? level->capacity : NAN);
    irc_json_number(json, "gb_per_s", level->bytes_per_s / 1e9);
    irc_json_number(json, "read_gb_per_s", level->read_bytes_per_s / 1e9);
    irc_json_end(json);
  }
  irc_json_end(json);
  irc_json_end(json);
}

static void write_findings(irc_json *json, const irc_report *report) {
  irc_json_array(json, "findings");
  for (int i = 0; i < report->findings.count; i++) {
    irc_json_object(json, NULL);
    irc_json_string(json, "kind", report->findings.items[i].kind);
    irc_json_number(json, "stake_ms", report->findings.items[i].stake_ms);
    irc_json_string(json, "message", report->findings.items[i].message);
    irc_json_string(json, "options", report->findings.items[i].options);
    irc_json_number(json, "gain",
                    report->findings.items[i].options != NULL ? report->findings.items[i].gain
                                                              : NAN);
    irc_json_end(json);
  }
  irc_json_end(json);
}

static void write_summary(irc_json *json, const irc_report *report, bool detailed) {
  int count = 0;
  irc_summary_group *groups =
      irc_report_summarise(report, detailed ? IRC_BY_SHAPES : IRC_BY_OP, &count);
  irc_json_array(json, "summary");
  for (int i = 0; i < count; i++) {
    irc_json_object(json, NULL);
    irc_json_string(json, "op", groups[i].op);
    irc_json_string(json, "shapes", detailed ? groups[i].shapes : NULL);
    irc_json_number(json, "time_ms", groups[i].ms);
    irc_json_number(json, "count", (double)groups[i].count);
    irc_json_number(json, "ceiling_percent",
                    irc_percent_of_ceiling(groups[i].ceiling_ms, groups[i].ms));
    irc_json_end(json);
  }
  irc_json_end(json);
  free(groups);
}

static void write_modules(irc_json *json, const irc_report *report) {
  irc_module_tree tree = irc_modules_of(&report, 1);
  irc_json_array(json, "modules");
  for (int i = 0; i < tree.count; i++) {
    const irc_module_time *module = &tree.items[i];
    irc_json_object(json, NULL);
    irc_json_string(json, "path", module->path);
    irc_json_number(json, "time_ms", module->time[0].value);
    irc_json_number(json, "count", module->count);
    irc_json_number(json, "margin_ms", module->time[0].margin);
    irc_json_number(json, "launches", (double)module->launches);
    irc_json_number(json, "flops", round(module->flops));
    irc_json_number(json, "bytes", round(module->bytes));
    irc_json_number(json, "ceiling_percent",
                    irc_percent_of_ceiling(module->ceiling_ms, module->time[0].value));
    irc_json_end(json);
  }
  irc_json_end(json);
  irc_arena_free(&tree.arena);
}

static void write_report(irc_json *json, const char *key, const irc_report *report, bool detailed) {
  begin_document(json, key, "report");
  write_subject(json, report);
  write_setup(json, report);
  write_total(json, report);
  write_account(json, report);
  write_limits(json, "ceilings", &report->ceilings.machine);
  write_limits(json, "one_thread_ceilings", &report->ceilings.one_thread);
  irc_json_flag(json, "ceilings_disturbed", report->ceilings.disturbed);
  write_findings(json, report);
  write_summary(json, report, detailed);
  write_modules(json, report);
  irc_json_array(json, "instructions");
  for (int i = 0; i < report->rows.count; i++) {
    write_row(json, report, &report->rows.items[i]);
  }
  irc_json_end(json);
  irc_json_array(json, "elided");
  for (int i = 0; i < report->elided.count; i++) {
    begin_source(json, &report->elided.items[i].source);
    irc_json_string(json, "fate", irc_fate_name(&report->elided.items[i]));
    irc_json_end(json);
  }
  irc_json_end(json);
  irc_json_end(json);
}

static void write_change(irc_json *json, irc_estimate change) {
  irc_json_number(json, "change_ms", change.value);
  irc_json_number(json, "margin_ms", change.margin);
  irc_json_string(json, "verdict",
                  irc_change_verdict(change.value - change.margin, change.value + change.margin));
}

static void write_module_changes(irc_json *json, const irc_comparison *comparison) {
  irc_module_tree tree = irc_modules_of(comparison->reports, 2);
  irc_json_array(json, "modules");
  for (int i = 0; i < tree.count; i++) {
    const irc_module_time *module = &tree.items[i];
    irc_json_object(json, NULL);
    irc_json_string(json, "path", module->path);
    irc_json_number(json, "count", module->count);
    irc_json_number(json, "old_ms", module->time[IRC_BEFORE].value);
    irc_json_number(json, "new_ms", module->time[IRC_AFTER].value);
    write_change(json, irc_module_change(module));
    irc_json_end(json);
  }
  irc_json_end(json);
  irc_arena_free(&tree.arena);
}

static void write_match(irc_json *json, const irc_match *match) {
  irc_json_object(json, NULL);
  irc_json_string(json, "name", match->name);
  irc_json_array(json, "sources");
  for (int i = 0; i < match->sources.count; i++) {
    irc_json_string(json, NULL, match->sources.items[i]);
  }
  irc_json_end(json);
  for (int side = 0; side < 2; side++) {
    irc_json_array(json, side == IRC_BEFORE ? "old_rows" : "new_rows");
    for (int i = 0; i < match->rows[side].count; i++) {
      irc_json_number(json, NULL, match->rows[side].items[i]);
    }
    irc_json_end(json);
    irc_json_number(json, side == IRC_BEFORE ? "old_ms" : "new_ms", match->ms[side]);
  }
  write_change(json, match->change_ms);
  irc_json_end(json);
}

static void write_comparison(irc_json *json, const char *key, const irc_comparison *comparison,
                             bool detailed) {
  const irc_change *total = &comparison->total;
  begin_document(json, key, "comparison");
  irc_json_flag(json, "alternated", comparison->paired);
  irc_json_number(json, "change_percent", total->percent);
  irc_json_numbers(json, "interval_percent", (const double[]){total->low, total->high}, 2);
  irc_json_string(json, "verdict", irc_change_verdict(total->low, total->high));
  irc_json_number(json, "output_error", comparison->output_error);
  write_module_changes(json, comparison);
  irc_json_array(json, "changes");
  for (int i = 0; i < comparison->matches.count; i++) {
    write_match(json, &comparison->matches.items[i]);
  }
  irc_json_end(json);
  write_report(json, "old", comparison->reports[IRC_BEFORE], detailed);
  write_report(json, "new", comparison->reports[IRC_AFTER], detailed);
  irc_json_end(json);
}

static void write_line(irc_json *json, const char *key, irc_line_fit line) {
  irc_json_object(json, key);
  irc_json_number(json, "fixed_ms", line.intercept);
  irc_json_number(json, "step_ms", line.slope);
  irc_json_end(json);
}

static void write_fit(irc_json *json, const irc_sweep *sweep, int target) {
  irc_sweep_fit fit;
  if (!irc_sweep_fit_target(sweep, target, &fit)) {
    irc_json_null(json, "fit");
    return;
  }
  irc_json_object(json, "fit");
  write_line(json, "total", fit.total);
  write_line(json, "kernel", fit.kernel);
  write_line(json, "dispatch", fit.dispatch);
  irc_json_number(json, "worst_error_percent", 100 * fit.worst_error);
  irc_json_end(json);
}

static void write_sweep(irc_json *json, const char *key, const irc_sweep *sweep, bool detailed) {
  begin_document(json, key, "sweep");
  irc_json_string(json, "dimension", sweep->dimension);
  irc_json_array(json, "values");
  for (int value = 0; value < sweep->value_count; value++) {
    irc_json_number(json, NULL, (double)sweep->values[value]);
  }
  irc_json_end(json);
  irc_json_array(json, "targets");
  for (int target = 0; target < sweep->target_count; target++) {
    irc_json_object(json, NULL);
    irc_json_string(json, "target", irc_target_name(irc_sweep_at(sweep, target, 0)->target));
    write_fit(json, sweep, target);
    irc_json_array(json, "reports");
    for (int value = 0; value < sweep->value_count; value++) {
      write_report(json, NULL, irc_sweep_at(sweep, target, value), detailed);
    }
    irc_json_end(json);
    irc_json_end(json);
  }
  irc_json_end(json);
  irc_json_end(json);
}

static void write_variant(irc_json *json, const irc_exploration *exploration, int index) {
  const irc_variant *variant = &exploration->variants[index];
  const irc_report *report = irc_first_part(variant->report);
  irc_json_object(json, NULL);
  irc_json_string(json, "options", variant->options);
  irc_json_number(json, "total_ms", irc_variant_ms(exploration, index));
  irc_json_number(json, "weights_bytes", report->weight_bytes);
  irc_json_number(json, "working_bytes", report->arena_bytes + report->state_bytes);
  irc_json_number(json, "error", variant->error);
  irc_json_number(json, "speed", irc_change_speed(variant->change.percent));
  irc_json_numbers(json, "speed_interval",
                   (const double[]){irc_change_speed(variant->change.high),
                                    irc_change_speed(variant->change.low)},
                   2);
  irc_json_string(json, "target", irc_target_name(report->target));
  irc_json_string(json, "device", report->device);
  irc_json_number(json, "threads", report->threads);
  irc_json_string(json, "precision", irc_precision_name(report->precision));
  irc_json_end(json);
}

static void write_exploration(irc_json *json, const char *key, const irc_exploration *exploration) {
  begin_document(json, key, "exploration");
  write_subject(json, irc_first_part(exploration->variants[0].report));
  irc_json_number(json, "max_error", exploration->max_error);
  irc_json_string(json, "best", exploration->variants[irc_exploration_best(exploration)].options);
  irc_json_array(json, "variants");
  for (int i = 0; i < exploration->count; i++) {
    write_variant(json, exploration, i);
  }
  irc_json_end(json);
  irc_json_end(json);
}

static void write_phases(irc_json *json, const char *key, const irc_report *report,
                         const irc_phase_documents *phases) {
  begin_document(json, key, "phases");
  if (report != NULL) {
    irc_json_string(json, "model", report->model);
    irc_json_number(json, "time_to_first_token_ms", irc_first_token_ms(report));
    irc_json_number(json, "start_to_first_token_ms", irc_start_to_first_token_ms(report));
  }
  json->line_depth += json->line_depth > 0 ? 2 : 0;
  irc_json_object(json, "phases");
  for (int i = 0; i < phases->count; i++) {
    irc_document_json(&phases->items[i].document, json, irc_phase_name(phases->items[i].phase));
  }
  irc_json_end(json);
  irc_json_end(json);
}

void irc_document_json(const irc_document *document, irc_json *json, const char *key) {
  irc_phase_documents phases;
  if (irc_document_split(document, &phases)) {
    write_phases(json, key, document->report, &phases);
    irc_arena_free(&phases.arena);
  } else if (document->comparison != NULL) {
    write_comparison(json, key, document->comparison, document->detailed);
  } else if (document->exploration != NULL) {
    write_exploration(json, key, document->exploration);
  } else if (document->sweep != NULL) {
    write_sweep(json, key, document->sweep, document->detailed);
  } else {
    write_report(json, key, document->report, document->detailed);
  }
}
