// Reading what ONNX Runtime writes under `enable_profiling`: a Chrome trace with an event for each
// node's kernel, and after those of a run, one for the run. Times are microseconds.
#include "runtime/report/read/profile.h"

#include "runtime/base/table.h"
#include "runtime/base/text.h"

#include <math.h>
#include <string.h>

#define LONGEST_US 1e15
// Of a long profile, only the last runs are kept, since each node has a time in each.
enum { MOST_RUNS = 200, MOST_TIMES = 1 << 24 };

typedef struct {
  irc_report *report;
  int first_run;              // the earlier ones warm up
  irc_table rows;             // by the node's name
  IRC_VECTOR(double *) times; // for each row, of each run that is kept
} reader;

static const char *string_in(const json_t *object, const char *key) {
  const char *string = json_string_value(json_object_get(object, key));
  return string != NULL ? string : "";
}

static bool is_run(const json_t *event) {
  return strcmp(string_in(event, "cat"), "Session") == 0 &&
         strcmp(string_in(event, "name"), "model_run") == 0;
}

// The length of the node's name, or -1 unless the event is a kernel's. A branch or a loop spans
// the events of the nodes in it.
static int node_name_length(const json_t *event) {
  static const char suffix[] = "_kernel_time";
  const char *name = string_in(event, "name");
  const char *op = string_in(json_object_get(event, "args"), "op_name");
  int length = (int)strlen(name) - (int)strlen(suffix);
  bool is_kernel = strcmp(string_in(event, "cat"), "Node") == 0 && length >= 0 &&
                   strcmp(name + length, suffix) == 0;
  return is_kernel && strcmp(op, "If") != 0 && strcmp(op, "Loop") != 0 && strcmp(op, "Scan") != 0
             ? length
             : -1;
}

static double duration_ms(const json_t *event, size_t position, irc_diag *diag) {
  const json_t *value = json_object_get(event, "dur");
  double us = json_number_value(value);
  if (!json_is_number(value) || us < 0 || us > LONGEST_US) {
    irc_fail(diag, IRC_BAD_INPUT, "event %zu: \"dur\" must hold a time in microseconds", position);
    return 0;
  }
  return us / 1e3;
}

// The extents of a convolution's weights, as irc's shapes have them; otherwise "".
static const char *weight_extents(irc_report *report, const json_t *args) {
  json_t *type = json_array_get(json_object_get(args, "input_type_shape"), 1);
  const json_t *extents = json_object_iter_value(json_object_iter(type));
  size_t rank = strstr(string_in(args, "op_name"), "Conv") != NULL ? json_array_size(extents) : 0;
  irc_text text = {0};
  for (size_t i = 0; i < rank; i++) {
    irc_text_format(&text, "%s%lld%s", i ? ", " : "[",
                    json_integer_value(json_array_get(extents, i)), i + 1 == rank ? "]" : "");
  }
  const char *kept = irc_report_string(report, text.data);
  irc_text_free(&text);
  return kept;
}

static void add_node_time(reader *r, const json_t *event, int run, double ms, irc_diag *diag) {
  irc_report *report = r->report;
  const char *name = string_in(event, "name");
  int length = node_name_length(event);
  int index = irc_table_intern(&r->rows, name, (size_t)length, report->rows.count);
  if (index == report->rows.count) {
    if (index >= MOST_TIMES / report->rounds) {
      irc_fail(diag, IRC_BAD_INPUT, "the profile has more than %d nodes", index);
      return;
    }
    irc_source *source = IRC_ARENA_NEW(&report->arena, irc_source, 1);
    source->name = irc_arena_format(&report->arena, "%.*s", length, name);
    irc_row row = {source->name,
                   irc_report_string(report, string_in(json_object_get(event, "args"), "op_name")),
                   "",
                   "",
                   "",
                   source,
                   1};
    row.shapes = weight_extents(report, json_object_get(event, "args"));
    row.module = irc_module_of_sources(report, &row);
    IRC_PUSH(report->rows, row);
    IRC_PUSH(r->times, IRC_ARENA_NEW(&report->arena, double, report->rounds));
  }
  r->times.items[index][run] += ms;
  report->rows.items[index].count += run == report->rounds - 1;
}

// What lies between the kernels is the runtime's own walk, and its profiler.
static void add_up(const reader *r) {
  irc_report *report = r->report;
  double *kernel_ms = IRC_NEW(double, report->rounds);
  for (int i = 0; i < r->times.count; i++) {
    irc_row *row = &report->rows.items[i];
    row->time = irc_trimmed_mean(r->times.items[i], report->rounds);
    row->raw_ms = row->time.value;
    report->kernel.value += row->time.value;
    for (int run = 0; run < report->rounds; run++) {
      kernel_ms[run] += r->times.items[i][run];
    }
  }
  report->total = irc_distribution_of(report->samples_ms, report->rounds);
  report->raw_ms = report->kernel.value;
  report->kernel.margin = irc_trimmed_mean(kernel_ms, report->rounds).margin;
  report->dispatch = irc_paired_difference(report->samples_ms, kernel_ms, report->rounds);
  report->unattributed = (irc_estimate){
      report->total.trimmed_mean.value - report->kernel.value - report->dispatch.value, INFINITY};
  free(kernel_ms);
}

irc_report *irc_read_profile(const json_t *events, const char *path, irc_diag *diag) {
  irc_report *report = irc_report_new();
  report->model = irc_report_string(report, path);
  report->device = "ONNX Runtime";
  report->is_foreign = true;
  int runs = 0;
  for (size_t i = 0; i < json_array_size(events); i++) {
    runs += is_run(json_array_get(events, i));
  }
  if (runs == 0) {
    irc_fail(diag, IRC_BAD_INPUT,
             "this is no report from --json, and no ONNX Runtime profile: it has no \"model_run\" "
             "event");
    return report;
  }
  reader r = {report, (int)irc_max(runs > 1, runs - MOST_RUNS)};
  report->rounds = runs - r.first_run;
  report->samples_ms = IRC_ARENA_NEW(&report->arena, double, report->rounds);
  int run = -r.first_run;
  for (size_t i = 0; i < json_array_size(events) && run < report->rounds && !irc_failed(diag);
       i++) {
    const json_t *event = json_array_get(events, i);
    if (run >= 0 && is_run(event)) {
      report->samples_ms[run] = duration_ms(event, i, diag);
    } else if (run >= 0 && node_name_length(event) >= 0) {
      add_node_time(&r, event, run, duration_ms(event, i, diag), diag);
    }
    run += is_run(event);
  }
  add_up(&r);
  irc_table_free(&r.rows);
  free((void *)r.times.items);
  return report;
}
