// Reading a saved report. Only the keys that every release writes are required.
#include "runtime/report/phases.h"
#include "runtime/report/read/profile.h"

#include <limits.h>
#include <math.h>
#include <string.h>

// No run takes this long, and sums of such times stay finite.
#define LONGEST_MS 1e15

static double time_of(const json_t *value, const char *key, irc_diag *diag) {
  if (!json_is_number(value) || fabs(json_number_value(value)) > LONGEST_MS) {
    irc_fail(diag, IRC_BAD_INPUT, "\"%s\" must hold a time in milliseconds", key);
    return 0;
  }
  return json_number_value(value);
}

static double required_time(const json_t *object, const char *key, irc_diag *diag) {
  return time_of(json_object_get(object, key), key, diag);
}

static double optional_time(const json_t *object, const char *key, double absent, irc_diag *diag) {
  const json_t *value = json_object_get(object, key);
  return value == NULL || json_is_null(value) ? absent : time_of(value, key, diag);
}

static const json_t *required_array(const json_t *object, const char *key, irc_diag *diag) {
  const json_t *array = json_object_get(object, key);
  if (!json_is_array(array)) {
    irc_fail(diag, IRC_BAD_INPUT, "\"%s\" must be an array", key);
  }
  return array;
}

static const char *string_at(irc_report *report, const json_t *object, const char *key) {
  return irc_report_string(report, json_string_value(json_object_get(object, key)));
}

static const char *name_of(irc_report *report, const json_t *object, irc_diag *diag) {
  if (!json_is_string(json_object_get(object, "name"))) {
    irc_fail(diag, IRC_BAD_INPUT, "each instruction and source must have a \"name\"");
  }
  return string_at(report, object, "name");
}

static double amount_at(const json_t *object, const char *key) {
  return fmax(json_number_value(json_object_get(object, key)), 0);
}

static int count_at(const json_t *object, const char *key, int least) {
  return (int)fmax(fmin(amount_at(object, key), INT_MAX), least);
}

static void read_row(irc_report *report, const json_t *object, irc_diag *diag) {
  const json_t *sources = required_array(object, "sources", diag);
  irc_row row = {
      .name = name_of(report, object, diag),
      .op = string_at(report, object, "op"),
      .shapes = string_at(report, object, "shapes"),
      .schedule = string_at(report, object, "schedule"),
      .kernel = string_at(report, object, "kernel"),
      .sources = IRC_ARENA_NEW(&report->arena, irc_source, json_array_size(sources)),
      .source_count = (int)json_array_size(sources),
      .count = json_object_get(object, "count") != NULL ? count_at(object, "count", 0) : 1,
      .flops = amount_at(object, "flops"),
      .issued_flops = amount_at(object, "issued_flops"),
      .bytes = amount_at(object, "bytes"),
      .time = {required_time(object, "time_ms", diag),
               fabs(optional_time(object, "margin_ms", INFINITY, diag))},
      .estimated = json_is_true(json_object_get(object, "estimated")),
  };
  row.raw_ms = optional_time(object, "raw_ms", row.time.value, diag);
  row.dispatch_ms = optional_time(object, "dispatch_ms", 0, diag);
  row.wait_ms = optional_time(object, "wait_ms", 0, diag);
  for (int i = 0; i < row.source_count; i++) {
    const json_t *source = json_array_get(sources, (size_t)i);
    row.sources[i] = (irc_source){name_of(report, source, diag), count_at(source, "line", 0)};
  }
  row.module = json_is_string(json_object_get(object, "module"))
                   ? string_at(report, object, "module")
                   : irc_module_of_sources(report, &row);
  IRC_PUSH(report->rows, row);
}

static void read_total(irc_report *report, const json_t *root, irc_diag *diag) {
  const json_t *samples = required_array(root, "samples_ms", diag);
  report->rounds = (int)json_array_size(samples);
  report->samples_ms = IRC_ARENA_NEW(&report->arena, double, report->rounds);
  for (int i = 0; i < report->rounds; i++) {
    report->samples_ms[i] = time_of(json_array_get(samples, (size_t)i), "samples_ms", diag);
  }
  if (report->rounds == 0) {
    irc_fail(diag, IRC_BAD_INPUT, "\"samples_ms\" is empty");
    return;
  }
  report->total = irc_distribution_of(report->samples_ms, report->rounds);
  report->total.trimmed_mean.value =
      required_time(json_object_get(root, "total_ms"), "trimmed_mean", diag);
}

static irc_estimate estimate_at(const json_t *root, const char *key, const char *margin_key,
                                irc_diag *diag) {
  const json_t *margins = json_object_get(root, "margins_ms");
  return (irc_estimate){optional_time(root, key, 0, diag),
                        fabs(optional_time(margins, margin_key, INFINITY, diag))};
}

static void read_account(irc_report *report, const json_t *root, irc_diag *diag) {
  report->kernel = estimate_at(root, "kernel_ms", "kernel", diag);
  report->dispatch = estimate_at(root, "dispatch_ms", "dispatch", diag);
  report->dry_run = estimate_at(root, "dry_run_ms", "dry_run", diag);
  report->overlap = estimate_at(root, "overlap_ms", "overlap", diag);
  report->unattributed = estimate_at(root, "unattributed_ms", "unattributed", diag);
  report->profiler_overhead = estimate_at(root, "profiler_overhead_ms", "profiler_overhead", diag);
  report->submit_ms = optional_time(root, "submit_ms", 0, diag);
  report->decisions = count_at(root, "decisions", 0);
  report->decisions_ms = optional_time(root, "decisions_ms", 0, diag);
  report->wait_ms = optional_time(root, "wait_ms", 0, diag);
  report->raw_ms = optional_time(root, "raw_ms", 0, diag);
  report->download_ms = optional_time(root, "download_ms", 0, diag);
  report->upload_ms = optional_time(root, "transfer_ms", 0, diag) - report->download_ms;
  report->compile_ms = optional_time(root, "compile_ms", 0, diag);
  report->first_run_ms = optional_time(root, "first_run_ms", 0, diag);
}

static void read_subject(irc_report *report, const json_t *root, const char *path, irc_diag *diag) {
  const char *target = string_at(report, root, "target");
  while (report->target < IRC_TARGET_REF && strcmp(target, irc_target_name(report->target)) != 0) {
    report->target++;
  }
  if (strcmp(target, irc_target_name(report->target)) != 0) {
    irc_fail(diag, IRC_BAD_INPUT, "\"target\" must be cpu, vulkan or ref");
  }
  report->model = irc_report_string(report, path);
  const char *entry = string_at(report, root, "entry");
  report->entry = entry[0] != '\0' ? entry : NULL;
  report->device = string_at(report, root, "device");
  report->machine = string_at(report, root, "machine");
  report->software = json_is_true(json_object_get(root, "software_device"));
  const char *precision = string_at(report, root, "precision");
  for (irc_precision known = IRC_PRECISION_F32; known <= IRC_PRECISION_INT8; known++) {
    report->precision =
        strcmp(precision, irc_precision_name(known)) == 0 ? known : report->precision;
  }
  report->threads = count_at(root, "threads", 1);
  report->starved = fmin(amount_at(root, "starved_percent") / 100, 1);
  report->batch = count_at(root, "batch", 1);
  report->tokens = count_at(root, "tokens", 0);
  report->repeats = count_at(root, "runs_per_sample", 1);
}

static bool check_schema(const json_t *root, irc_diag *diag) {
  const json_t *schema = json_object_get(root, "schema");
  const char *kind = json_string_value(json_object_get(root, "kind"));
  if (!json_is_integer(schema)) {
    return irc_fail(diag, IRC_BAD_INPUT, "this is not a report from --json: it has no \"schema\"");
  }
  if (json_integer_value(schema) != IRC_REPORT_SCHEMA) {
    return irc_fail(diag, IRC_BAD_INPUT, "the report has schema %lld, and this irc reads schema %d",
                    json_integer_value(schema), IRC_REPORT_SCHEMA);
  }
  return kind == NULL || strcmp(kind, "report") == 0 ||
         irc_fail(diag, IRC_BAD_INPUT, "this holds a %.20s, not a single report", kind);
}

static irc_report *read_report(const json_t *root, const char *path, irc_diag *diag) {
  irc_report *report = irc_report_new();
  if (check_schema(root, diag)) {
    read_subject(report, root, path, diag);
    read_total(report, root, diag);
    read_account(report, root, diag);
    const json_t *rows = required_array(root, "instructions", diag);
    for (size_t i = 0; i < json_array_size(rows) && !irc_failed(diag); i++) {
      read_row(report, json_array_get(rows, i), diag);
    }
  }
  return report;
}

static irc_report *read_phases(const json_t *root, const char *path, irc_diag *diag) {
  irc_report *phases[IRC_PHASE_COUNT] = {0};
  for (int phase = 0; phase < IRC_PHASE_COUNT; phase++) {
    const json_t *part = json_object_get(json_object_get(root, "phases"), irc_phase_name(phase));
    phases[phase] = part != NULL ? read_report(part, path, diag) : NULL;
  }
  if (phases[IRC_PREFILL] == NULL && phases[IRC_DECODE] == NULL) {
    irc_fail(diag, IRC_BAD_INPUT, "\"phases\" must have \"prefill\" or \"decode\"");
  }
  return irc_report_of_phases(phases);
}

irc_report *irc_report_read_json(irc_bytes json, const char *path, irc_diag *diag) {
  json_error_t error;
  json_t *root = json_loadb(json.data, json.size, 0, &error);
  if (root == NULL) {
    irc_fail(diag, IRC_BAD_INPUT, "not valid JSON: %s", error.text);
    irc_diag_locate(diag, path, (int)irc_max(error.line, 0), (int)irc_max(error.column, 1));
    return NULL;
  }
  irc_report *report = json_is_array(root)               ? irc_read_profile(root, path, diag)
                       : json_object_get(root, "phases") ? read_phases(root, path, diag)
                                                         : read_report(root, path, diag);
  json_decref(root);
  if (irc_failed(diag)) {
    irc_diag_locate(diag, path, 0, 0);
    irc_report_free(report);
    return NULL;
  }
  return report;
}
