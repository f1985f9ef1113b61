// Remembering the machine's ceilings between reports.
#include "runtime/base/cache_folder.h"
#include "runtime/base/table.h"
#include "runtime/cpu/features.h"
#include "runtime/measure/ceilings.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

// Change it with the kernels, the trials or irc_ceilings.
enum { CEILINGS_VERSION = 3 };
// A row may beat its ceiling by this much through noise alone.
#define TOLERANCE 1.03

typedef struct {
  char text[40];
} entry_name;

// A bit for each kind of dot that the rows use.
static unsigned dots_of(const irc_report *report) {
  unsigned kinds = 0;
  for (int i = 0; i < report->rows.count; i++) {
    int kind = irc_narrow_kind(report->rows.items[i].dtype);
    kinds |= kind >= IRC_CEILING_BF16 - IRC_CEILING_MATRIX ? 1U << kind : 0;
  }
  return kinds;
}

// The host's name is in it because machines can share a home folder, and a processor's name.
static entry_name name_for(const irc_report *report, const char *features) {
  struct utsname host = {0};
  uname(&host);
  irc_text key = {0};
  irc_text_format(&key, "%s %d %s\n%s\n%s\n%d %d %d", IRC_VERSION, CEILINGS_VERSION, host.nodename,
                  report->device, report->machine, report->target, report->threads,
                  report->target == IRC_TARGET_CPU ? irc_default_threads() : 0);
  if (dots_of(report) != 0) {
    irc_text_format(&key, " %u %s", dots_of(report), features != NULL ? features : "");
  }
  entry_name name;
  snprintf(name.text, sizeof name.text, "%016" PRIx64 ".ceilings", irc_hash(key.data, key.size));
  irc_text_free(&key);
  return name;
}

static bool load(const char *name, irc_ceilings *ceilings) {
  irc_store store = {0};
  irc_bytes saved = irc_cache_load(name, &store);
  bool found = saved.data != NULL && saved.size == sizeof *ceilings;
  if (found) {
    memcpy(ceilings, saved.data, sizeof *ceilings);
  }
  irc_store_free(&store);
  return found;
}

static bool any_row_beats_compute(const irc_report *report) {
  for (int i = 0; i < report->rows.count; i++) {
    const irc_row *row = &report->rows.items[i];
    if (row->bound == IRC_BOUND_COMPUTE && !row->estimated && row->time.value > 0 &&
        row->ceiling_ms > TOLERANCE * (row->time.value + row->time.margin + row->dispatch_ms)) {
      return true;
    }
  }
  return false;
}

static void keep_higher(irc_limits *limits, const irc_limits *earlier) {
  limits->flops_per_s = fmax(limits->flops_per_s, earlier->flops_per_s);
  for (int kind = 0; kind < IRC_NARROW_KINDS; kind++) {
    limits->narrow_per_s[kind] = fmax(limits->narrow_per_s[kind], earlier->narrow_per_s[kind]);
  }
  for (int i = 0; i < limits->level_count && limits->level_count == earlier->level_count; i++) {
    limits->levels[i].bytes_per_s =
        fmax(limits->levels[i].bytes_per_s, earlier->levels[i].bytes_per_s);
    limits->levels[i].read_bytes_per_s =
        fmax(limits->levels[i].read_bytes_per_s, earlier->levels[i].read_bytes_per_s);
  }
}

static bool host_has_int8_dots(void) {
  static const char *const kinds[] = {"x86-64,avx512vnni", "x86-64,avxvnni", "aarch64,dotprod"};
  bool has = false;
  for (int i = 0; i < IRC_COUNT(kinds); i++) {
    has = has || irc_cpu_check_features(kinds[i], &(irc_diag){0});
  }
  return has;
}

bool irc_report_add_ceilings(irc_report *report, const irc_ceiling_source *source, irc_diag *diag) {
  entry_name name = name_for(report, source->features);
  irc_ceilings cached = {0};
  if (!source->fresh && !source->no_cache && load(name.text, &cached)) {
    irc_report_apply_ceilings(report, &cached);
  }
  bool calmer_now = cached.disturbed && report->starved < IRC_BUSY_MACHINE / 2;
  if (!report->has_ceilings || calmer_now || any_row_beats_compute(report)) {
    irc_ceilings ceilings;
    const irc_executable *kernels = source->kernels(source->context, diag);
    if (kernels == NULL || !irc_ceilings_measure(kernels, report, source, &ceilings, diag)) {
      return false;
    }
    keep_higher(&ceilings.machine, &cached.machine);
    keep_higher(&ceilings.one_thread, &cached.one_thread);
    ceilings.disturbed = ceilings.disturbed && (cached.disturbed || !report->has_ceilings);
    if (!source->no_cache) {
      irc_cache_save(name.text, (irc_bytes){&ceilings, sizeof ceilings});
    }
    irc_report_apply_ceilings(report, &ceilings);
  }
  report->has_int8_dots = report->target == IRC_TARGET_CPU && host_has_int8_dots();
  irc_report_find(report);
  return true;
}
