// The typical timed run in Chrome's trace event format, which Perfetto opens. Each report is a
// process, and each thread or queue a track. Times there are microseconds.
#include "runtime/report/phases.h"

#include <inttypes.h>
#include <math.h>

// Tracks are numbered apart across processes, and none is 0, which viewers take for idle time.
enum { TRACKS_PER_PROCESS = 10000 };

static void begin_event(irc_json *json, const char *phase, const char *name, int process,
                        int track) {
  irc_json_object(json, NULL);
  irc_json_string(json, "ph", phase);
  irc_json_string(json, "name", name);
  irc_json_number(json, "pid", (double)process * TRACKS_PER_PROCESS);
  irc_json_number(json, "tid", (double)process * TRACKS_PER_PROCESS + track);
}

static void write_name(irc_json *json, const char *kind, int process, int track, const char *name) {
  begin_event(json, "M", kind, process, track);
  irc_json_object(json, "args");
  irc_json_string(json, "name", name);
  irc_json_end(json);
  irc_json_end(json);
}

static void write_details(irc_json *json, const irc_row *row, int index) {
  irc_json_object(json, "args");
  irc_json_number(json, "row", index);
  irc_json_string(json, "shapes", row->shapes);
  irc_json_string(json, "schedule", row->schedule);
  irc_json_number(json, "kernel_ms", row->time.value);
  irc_json_flag(json, "estimated", row->estimated);
  irc_json_array(json, "sources");
  for (int i = 0; i < row->source_count; i++) {
    irc_json_string(json, NULL, row->sources[i].name);
  }
  irc_json_end(json);
  irc_json_end(json);
}

// Viewers keep whole nanoseconds, and drop a slice that rounding makes overlap its neighbour.
static double whole_ns(double ms) {
  return floor(fmax(ms, 0) * 1e6);
}

static void write_report(irc_json *json, const irc_report *report, int process, const char *name,
                         irc_arena *scratch) {
  int tracks = report->thread_times ? report->threads : 1;
  write_name(json, "process_name", process, 0, name);
  for (int i = 0; i < tracks; i++) {
    const char *kind = report->target == IRC_TARGET_VULKAN ? "queue" : "thread";
    write_name(json, "thread_name", process, i, irc_arena_format(scratch, "%s %d", kind, i));
  }
  double start_ms = 0;
  for (int i = 0; i < report->rows.count; i++) {
    const irc_row *row = &report->rows.items[i];
    double end_ms = start_ms + fmax(row->raw_ms, 0);
    for (int track = 0; track < (row->busy_ms ? tracks : 1); track++) {
      double ns = whole_ns(row->busy_ms ? row->busy_ms[track] : row->time.value);
      begin_event(json, "X", row->name, process, track);
      irc_json_string(json, "cat", row->op);
      irc_json_number(json, "ts", whole_ns(start_ms) / 1e3);
      irc_json_number(json, "dur", fmin(ns, whole_ns(end_ms) - whole_ns(start_ms)) / 1e3);
      write_details(json, row, i);
      irc_json_end(json);
    }
    start_ms = end_ms;
  }
}

// Each process's name starts with `prefix`. Returns the number of the last.
static int write_processes(const irc_document *document, const char *prefix, int process,
                           irc_json *json, irc_arena *scratch) {
  if (document->report != NULL) {
    const char *name = irc_arena_format(scratch, "%s%s", prefix, document->report->model);
    write_report(json, document->report, ++process, name, scratch);
  }
  for (int side = 0; side < 2 && document->comparison != NULL; side++) {
    const irc_report *report = document->comparison->reports[side];
    const char *name = irc_arena_format(scratch, "%s%s: %s", prefix,
                                        side == IRC_BEFORE ? "old" : "new", report->model);
    write_report(json, report, ++process, name, scratch);
  }
  const irc_sweep *sweep = document->sweep;
  for (int i = 0; sweep != NULL && i < sweep->target_count * sweep->value_count; i++) {
    const char *name = irc_arena_format(scratch, "%s%s, %s=%" PRId64, prefix,
                                        irc_target_name(sweep->reports[i]->target),
                                        sweep->dimension, sweep->values[i % sweep->value_count]);
    write_report(json, sweep->reports[i], ++process, name, scratch);
  }
  return process;
}

void irc_document_trace(const irc_document *document, irc_json *json) {
  irc_json_object(json, NULL);
  irc_json_string(json, "displayTimeUnit", "ns");
  irc_json_array(json, "traceEvents");
  irc_phase_documents phases;
  if (!irc_document_split(document, &phases)) {
    write_processes(document, "", 0, json, &phases.arena);
  }
  for (int i = 0, process = 0; i < phases.count; i++) {
    const char *prefix =
        irc_arena_format(&phases.arena, "%s: ", irc_phase_name(phases.items[i].phase));
    process = write_processes(&phases.items[i].document, prefix, process, json, &phases.arena);
  }
  irc_json_end(json);
  irc_json_end(json);
  irc_arena_free(&phases.arena);
}
