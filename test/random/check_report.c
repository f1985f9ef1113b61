// Reports on a compiled program, with a made-up clock: once exact, and then as noisy as a machine
// that stalls. No figure may be impossible.
#include "runtime/measure/sampler.h"
#include "runtime/report/forms.h"
#include "test/random/check.h"

#include <math.h>
#include <regex.h>
#include <string.h>

// Nanoseconds.
enum {
  CLOCK_NS = 20,
  WALK_NS = 100,
  LAUNCH_NS = 50,
  BARRIER_NS = 400,
  PROBE_NS = 30,
  JITTER_NS = 200
};
// The made-up machine does this much in a nanosecond.
enum { FLOPS_PER_NS = 100, BYTES_PER_NS = 50 };

typedef struct {
  irc_executor_methods methods; // first, since the executor points here
  const irc_executor_methods *real;
  bool is_noisy, has_run;
  uint64_t draws;
  int64_t now_ns;
} stand_in;

static int64_t read_clock(void *context) {
  return ((stand_in *)context)->now_ns += CLOCK_NS;
}

static void pass_time(void *context, double ms) {
  ((stand_in *)context)->now_ns += (int64_t)(ms * 1e6);
}

static int64_t never_starved(void *context) {
  (void)context;
  return 0;
}

static bool flush_nothing(irc_executor *executor, irc_diag *diag) {
  (void)executor;
  (void)diag;
  return true;
}

static double bound_bytes(const irc_launch *launch) {
  double bytes = 0;
  for (int i = 0; i < launch->binding_count; i++) {
    bytes += (double)launch->bindings[i].size;
  }
  return bytes;
}

// It moves all that it binds, at the rate of main memory.
static int64_t kernel_ns(const irc_launch *launch) {
  return (int64_t)ceil((fmax(launch->flops, launch->issued_flops) / FLOPS_PER_NS) +
                       (bound_bytes(launch) / BYTES_PER_NS));
}

static int64_t noise_ns(stand_in *s) {
  s->draws = irc_hash(&s->draws, sizeof s->draws);
  return !s->is_noisy ? 0 : (int64_t)(s->draws % JITTER_NS) * (s->draws >> 32 & 3 ? 1 : 1000);
}

// Where launches overlap, each odd one hides behind the one before, and needs no barrier.
static bool run_in_no_time(irc_executor *executor, const irc_run *run, irc_diag *diag) {
  stand_in *s = (stand_in *)executor->methods;
  bool computes =
      run->kind == IRC_RUN_PLAIN || run->kind == IRC_RUN_TIMED || run->kind == IRC_RUN_SERIAL;
  // Whoever runs a part of the program goes on to read what it wrote, such as a loop's count.
  bool is_read = !s->has_run || (computes && run->end > 0);
  if (is_read && !s->real->run(executor, run, diag)) {
    return false;
  }
  s->has_run = true;
  bool overlaps = executor->overlaps && (run->kind == IRC_RUN_PLAIN || run->kind == IRC_RUN_EMPTY);
  bool launches = run->kind != IRC_RUN_DRY && run->kind != IRC_RUN_DECIDING;
  s->now_ns += WALK_NS + noise_ns(s);
  int64_t group_ns = 0;
  for (int i = run->first, group = 0;
       launches && i < (run->end ? run->end : executor->entry->launches.count); i++) {
    const irc_launch *launch = &executor->entry->launches.items[i];
    int64_t count =
        executor->path != NULL ? executor->path->counts[i] : irc_launch_runs(executor, launch);
    int64_t own_ns = overlaps && i % 2 ? 0 : BARRIER_NS + (computes ? kernel_ns(launch) : 0);
    group_ns += count * (LAUNCH_NS + own_ns + noise_ns(s));
    if (run->probes != NULL && run->probes->group_ends[group] == i + 1) {
      group_ns += count * PROBE_NS;
      run->probes->group_ns[group++] = (double)group_ns;
      s->now_ns += group_ns;
      group_ns = 0;
    }
  }
  s->now_ns += group_ns;
  return true;
}

static bool check_rows(const irc_report *report, const irc_entry *entry, bool is_noisy,
                       irc_diag *diag) {
  for (int i = 0; i < report->rows.count; i++) {
    const irc_row *row = &report->rows.items[i];
    double slack = 1 + 1e-9;
    if (!(row->flops >= 0 && row->weight_bytes >= 0 && row->weight_bytes <= slack * row->bytes &&
          row->wait_ms >= 0 &&
          row->bytes <= slack * (double)row->count * bound_bytes(&entry->launches.items[i]))) {
      return irc_fail(diag, IRC_CHECK_FAILED,
                      "row %d moves %g bytes, %g of them weights, and binds %g", i, row->bytes,
                      row->weight_bytes, bound_bytes(&entry->launches.items[i]));
    }
    bool has_peak = row->dtype != IRC_F64 || report->target != IRC_TARGET_CPU; // that one's is half
    if (!is_noisy && !row->estimated && has_peak &&
        row->ceiling_ms > (slack * row->time.value) + 1e-12) {
      return irc_fail(diag, IRC_CHECK_FAILED, "row %d is at %g%% of its ceiling", i,
                      100 * row->ceiling_ms / row->time.value);
    }
  }
  return is_noisy || fabs(report->unattributed.value) < 1e-9 ||
         irc_fail(diag, IRC_CHECK_FAILED, "%g ms is unattributed on an exact clock",
                  report->unattributed.value);
}

// Only a difference has a sign, and only what is apart from a run, or overlaps in it, is longer.
enum { NOT_A_NUMBER, APART, OVERLAPPING, TOO_SMALL, TOO_LARGE, PATTERN_COUNT };
static const char *const patterns[PATTERN_COUNT] = {
    [NOT_A_NUMBER] = "(^| )[-+]?(nan|inf)( |%|$)",
    [APART] = "^(Unattributed|Profiler|Transfers|Compile)|busy|add up to|spans|than the total",
    [OVERLAPPING] = "^(Total instructions|Overlap|  Wait|Dispatch|  Launches)",
    [TOO_SMALL] = "-[0-9.]+( [mun]s|%)|[ ~]0\\.[01][0-9]* ns",
    [TOO_LARGE] = "(^| )(11[1-9]|1[2-9][0-9]|[2-9][0-9][0-9]|[0-9]{4,})(\\.[0-9])?%",
};

static bool is_impossible(const irc_report *report, const regex_t *compiled, const char *line) {
  bool has[PATTERN_COUNT];
  for (int i = 0; i < PATTERN_COUNT; i++) {
    has[i] = regexec(&compiled[i], line, 0, NULL, 0) == 0;
  }
  bool may_be_longer = report->overlaps && has[OVERLAPPING];
  return has[NOT_A_NUMBER] ||
         (!has[APART] && (has[TOO_SMALL] || (has[TOO_LARGE] && !may_be_longer)));
}

static bool check_text(const irc_report *report, irc_diag *diag) {
  regex_t compiled[PATTERN_COUNT];
  for (int i = 0; i < PATTERN_COUNT; i++) {
    if (regcomp(&compiled[i], patterns[i], REG_EXTENDED | REG_NOSUB) != 0) {
      abort();
    }
  }
  irc_text text = {0};
  irc_row_listing rows = report->cold ? IRC_ROWS_ALL : IRC_ROWS_FOLDED;
  irc_document_write(&(irc_document){.report = report, .rows = rows}, IRC_AS_TEXT, &text);
  for (char *rest = text.data, *line = NULL; (line = strsep(&rest, "\n")) != NULL;) {
    if (is_impossible(report, compiled, line)) {
      irc_fail(diag, IRC_CHECK_FAILED, "the report says: %s", line);
    }
  }
  irc_text_free(&text);
  for (int i = 0; i < PATTERN_COUNT; i++) {
    regfree(&compiled[i]);
  }
  return !irc_failed(diag);
}

static bool check_one(irc_executor *executor, bool is_noisy, irc_measure_options options,
                      irc_diag *diag) {
  static const irc_limits limits = {1e9 * FLOPS_PER_NS,
                                    {0},
                                    {{"L1", 4096, 4e9 * BYTES_PER_NS, 4e9 * BYTES_PER_NS},
                                     {"memory", 0, 1e9 * BYTES_PER_NS, 1e9 * BYTES_PER_NS}},
                                    2};
  stand_in s = {*executor->methods, executor->methods, is_noisy,
                .draws = executor->executable->code.size};
  s.methods.run = run_in_no_time;
  s.methods.flush_caches = flush_nothing;
  executor->methods = &s.methods;
  options.clock = &(irc_clock){read_clock, pass_time, never_starved, &s};
  options.fixed_warmup = true;
  irc_report *report = irc_measure(&(irc_subject){executor, .options = options}, diag);
  executor->methods = s.real;
  if (report != NULL) {
    irc_report_apply_ceilings(report, &(irc_ceilings){limits, limits});
    irc_report_find(report);
  }
  bool fine = report != NULL && check_rows(report, executor->entry, is_noisy, diag) &&
              check_text(report, diag);
  irc_report_free(report);
  return fine;
}

bool check_reports(irc_executor *executor, irc_diag *diag) {
  return check_one(executor, false, (irc_measure_options){.iterations = 4, .cold = true}, diag) &&
         check_one(executor, true, (irc_measure_options){.iterations = 10, .pause_ms = 20}, diag);
}
