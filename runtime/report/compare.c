// What changed between two reports.
#include "runtime/report/compare.h"

#include "runtime/base/table.h"
#include "runtime/base/text.h"
#include "runtime/report/exploration.h"

#include <math.h>
#include <string.h>

// A floor for times that are divided by: one picosecond.
#define SHORTEST_MS 1e-9

static irc_change change_from_logarithm(irc_estimate ratio) {
  return (irc_change){100 * expm1(ratio.value), 100 * expm1(ratio.value - ratio.margin),
                      100 * expm1(ratio.value + ratio.margin)};
}

irc_change irc_paired_change(const double *before, const double *after, int count) {
  double *ratios = IRC_NEW(double, count);
  for (int i = 0; i < count; i++) {
    ratios[i] = log(fmax(after[i], SHORTEST_MS) / fmax(before[i], SHORTEST_MS));
  }
  irc_estimate ratio = irc_trimmed_mean(ratios, count);
  free(ratios);
  return change_from_logarithm(ratio);
}

static irc_change unpaired_change(irc_estimate before, irc_estimate after) {
  double from = fmax(before.value, SHORTEST_MS);
  double to = fmax(after.value, SHORTEST_MS);
  return change_from_logarithm(
      (irc_estimate){log(to / from), hypot(before.margin / from, after.margin / to)});
}

// The rows of both reports are numbered end to end, and joined into sets.
typedef struct {
  const irc_comparison *comparison;
  int count;
  int *parents;
} row_sets;

static int side_of(const row_sets *sets, int number) {
  return number >= sets->comparison->reports[IRC_BEFORE]->rows.count;
}

static int index_of(const row_sets *sets, int number) {
  return number - (side_of(sets, number) ? sets->comparison->reports[IRC_BEFORE]->rows.count : 0);
}

static const irc_row *row_of(const row_sets *sets, int number) {
  return &sets->comparison->reports[side_of(sets, number)]->rows.items[index_of(sets, number)];
}

// A row with no sources goes by its own name.
static int name_count(const irc_row *row) {
  return row->source_count ? row->source_count : 1;
}

static const char *name_at(const irc_row *row, int index) {
  return row->source_count ? row->sources[index].name : row->name;
}

static int root_of(row_sets *sets, int number) {
  while (sets->parents[number] != number) {
    number = sets->parents[number] = sets->parents[sets->parents[number]];
  }
  return number;
}

static void join(row_sets *sets, int a, int b) {
  a = root_of(sets, a);
  b = root_of(sets, b);
  sets->parents[irc_max(a, b)] = (int)irc_min(a, b);
}

// Joins the rows that have the very same sources. Returns, for the first row of each such set, how
// many more rows it has in the new report than in the old.
static int *join_equal_rows(row_sets *sets) {
  int *surplus = IRC_NEW(int, sets->count);
  irc_table first_row = {0};
  irc_text key = {0};
  for (int number = 0; number < sets->count; number++) {
    const irc_row *row = row_of(sets, number);
    key.size = 0;
    for (int i = 0; i < name_count(row); i++) {
      irc_text_append(&key, name_at(row, i), strlen(name_at(row, i)) + 1);
    }
    sets->parents[number] = irc_table_intern(&first_row, key.data, key.size, number);
    surplus[sets->parents[number]] += side_of(sets, number) == IRC_AFTER ? 1 : -1;
  }
  irc_text_free(&key);
  irc_table_free(&first_row);
  return surplus;
}

// Rows that have their equals in the other report stay apart from the rest, so that a node which is
// computed in many kernels, such as a mask, does not join them all.
static void join_by_source(row_sets *sets) {
  int *surplus = join_equal_rows(sets);
  irc_table first_row = {0};
  for (int number = 0; number < sets->count; number++) {
    const irc_row *row = row_of(sets, number);
    for (int i = 0; i < name_count(row) && surplus[number] != 0; i++) {
      const char *name = name_at(row, i);
      join(sets, number, irc_table_intern(&first_row, name, strlen(name), number));
    }
  }
  irc_table_free(&first_row);
  free(surplus);
}

static void list_sources(const irc_comparison *comparison, irc_match *match) {
  irc_table listed = {0};
  const irc_row *slowest = NULL;
  for (int side = 0; side < 2; side++) {
    for (int i = 0; i < match->rows[side].count; i++) {
      const irc_row *row = &comparison->reports[side]->rows.items[match->rows[side].items[i]];
      if (slowest == NULL || row->time.value > slowest->time.value) {
        slowest = row;
        match->name = row->name;
      }
      for (int j = 0; j < name_count(row); j++) {
        const char *name = name_at(row, j);
        int count = match->sources.count;
        if (irc_table_intern(&listed, name, strlen(name), count) == count) {
          IRC_PUSH(match->sources, name);
        }
      }
    }
  }
  irc_table_free(&listed);
}

static void collect_matches(irc_comparison *comparison) {
  int count =
      comparison->reports[IRC_BEFORE]->rows.count + comparison->reports[IRC_AFTER]->rows.count;
  row_sets sets = {comparison, count, IRC_NEW(int, count)};
  join_by_source(&sets);
  int *match_of = IRC_NEW(int, count);
  for (int number = 0; number < count; number++) {
    if (root_of(&sets, number) == number) {
      match_of[number] = comparison->matches.count;
      IRC_PUSH(comparison->matches, (irc_match){0});
    }
    irc_match *match = &comparison->matches.items[match_of[root_of(&sets, number)]];
    IRC_PUSH(match->rows[side_of(&sets, number)], index_of(&sets, number));
  }
  free(match_of);
  free(sets.parents);
}

// Rows that share timestamps are split by an estimate, whose error no sample shows. The split is
// in most doubt where the match has half of a group, and in none where it has all.
static double doubt_of_split(const irc_report *report, const irc_match *match, int side) {
  double doubt_ms = 0;
  for (int i = 0; i < match->rows[side].count;) {
    int group = report->rows.items[match->rows[side].items[i]].group;
    double ms = 0;
    double share = 0;
    for (const irc_row *row;
         i < match->rows[side].count &&
         (row = &report->rows.items[match->rows[side].items[i]])->group == group;
         i++) {
      ms += row->time.value;
      share += row->group_share;
    }
    doubt_ms += fabs(ms * (1 - share));
  }
  return doubt_ms;
}

// A match's times come from its own samples, so that a stall in one round does not count as change.
static void time_paired(const irc_comparison *comparison, irc_match *match) {
  int rounds = comparison->reports[IRC_BEFORE]->rounds;
  double *series[2] = {IRC_NEW(double, rounds), IRC_NEW(double, rounds)};
  for (int side = 0; side < 2; side++) {
    const irc_report *report = comparison->reports[side];
    for (int i = 0; i < match->rows[side].count; i++) {
      const irc_row *row = &report->rows.items[match->rows[side].items[i]];
      for (int round = 0; round < rounds; round++) {
        double ms = report->group_samples_ms[(size_t)round * report->group_count + row->group];
        series[side][round] += ms * row->group_share;
      }
    }
    match->ms[side] = irc_trimmed_mean(series[side], rounds).value;
  }
  match->change_ms = irc_difference_of_trimmed_means(series[IRC_AFTER], series[IRC_BEFORE], rounds);
  for (int side = 0; side < 2; side++) {
    match->change_ms.margin =
        hypot(match->change_ms.margin, doubt_of_split(comparison->reports[side], match, side));
  }
  free(series[IRC_BEFORE]);
  free(series[IRC_AFTER]);
}

// Rows of one report drift together, so their margins add.
static void time_unpaired(const irc_comparison *comparison, irc_match *match) {
  double margins[2] = {0};
  for (int side = 0; side < 2; side++) {
    for (int i = 0; i < match->rows[side].count; i++) {
      irc_estimate time = comparison->reports[side]->rows.items[match->rows[side].items[i]].time;
      match->ms[side] += time.value;
      margins[side] += time.margin;
    }
  }
  match->change_ms = (irc_estimate){match->ms[IRC_AFTER] - match->ms[IRC_BEFORE],
                                    hypot(margins[IRC_BEFORE], margins[IRC_AFTER])};
}

static int compare_matches(const void *a, const void *b) {
  const irc_match *x = a;
  const irc_match *y = b;
  double gap = fabs(y->change_ms.value) - fabs(x->change_ms.value);
  return gap != 0 ? (gap > 0) - (gap < 0) : strcmp(x->sources.items[0], y->sources.items[0]);
}

bool irc_check_comparable(const irc_report *before, const irc_report *after, bool paired,
                          irc_diag *diag) {
  if (irc_has_phases(before) != irc_has_phases(after)) {
    return irc_fail(diag, IRC_BAD_INPUT, "only one of the two is a language model");
  }
  bool shared = !irc_has_phases(before);
  for (int phase = 0; phase < IRC_PHASE_COUNT; phase++) {
    if (before->phases[phase] != NULL && after->phases[phase] != NULL) {
      shared = irc_check_comparable(before->phases[phase], after->phases[phase], paired, diag);
    }
  }
  if (paired && before->rounds != after->rounds) {
    irc_fail(diag, IRC_BAD_INPUT, "the reports were not measured as a pair");
  }
  return !irc_failed(diag) &&
         (shared || irc_fail(diag, IRC_BAD_INPUT, "the reports have no phase in common"));
}

// A change that is clearly a rise is worse than any that is not.
static bool is_worse(irc_change a, irc_change b) {
  return (a.low > 0) != (b.low > 0) ? a.low > 0 : a.percent > b.percent;
}

static void compare_phases(irc_comparison *comparison) {
  comparison->total = (irc_change){-INFINITY};
  for (int phase = 0; phase < IRC_PHASE_COUNT; phase++) {
    const irc_report *before = comparison->reports[IRC_BEFORE]->phases[phase];
    const irc_report *after = comparison->reports[IRC_AFTER]->phases[phase];
    if (before != NULL && after != NULL) {
      irc_comparison *part = comparison->phases[phase] = IRC_NEW(irc_comparison, 1);
      *part = irc_compare(before, after, comparison->paired);
      comparison->total =
          is_worse(part->total, comparison->total) ? part->total : comparison->total;
    }
  }
}

irc_comparison irc_compare(const irc_report *before, const irc_report *after, bool paired) {
  irc_comparison comparison = {{before, after}, paired, .output_error = NAN};
  if (irc_has_phases(before)) {
    compare_phases(&comparison);
    return comparison;
  }
  comparison.total = paired
                         ? irc_paired_change(before->samples_ms, after->samples_ms, before->rounds)
                         : unpaired_change(before->total.trimmed_mean, after->total.trimmed_mean);
  collect_matches(&comparison);
  for (int i = 0; i < comparison.matches.count; i++) {
    irc_match *match = &comparison.matches.items[i];
    list_sources(&comparison, match);
    (paired ? time_paired : time_unpaired)(&comparison, match);
  }
  if (comparison.matches.count > 0) {
    qsort(comparison.matches.items, (size_t)comparison.matches.count, sizeof(irc_match),
          compare_matches);
  }
  return comparison;
}

void irc_comparison_free(irc_comparison *comparison) {
  for (int phase = 0; phase < IRC_PHASE_COUNT; phase++) {
    if (comparison->phases[phase] != NULL) {
      irc_comparison_free(comparison->phases[phase]);
      free(comparison->phases[phase]);
    }
  }
  for (int i = 0; i < comparison->matches.count; i++) {
    irc_match *match = &comparison->matches.items[i];
    free(match->rows[IRC_BEFORE].items);
    free(match->rows[IRC_AFTER].items);
    free((void *)match->sources.items);
  }
  free(comparison->matches.items);
  *comparison = (irc_comparison){0};
}

const char *irc_change_verdict(double low, double high) {
  return low > 0 ? "slower" : high < 0 ? "faster" : "unclear";
}

bool irc_comparison_exceeds(const irc_comparison *comparison, double percent) {
  // With a single sample there is no interval, and the gate must not pass for lack of one.
  bool has_interval = isfinite(comparison->total.high);
  return comparison->total.percent > percent && (comparison->total.low > 0 || !has_interval);
}

int irc_exploration_best(const irc_exploration *exploration) {
  int best = 0;
  for (int i = 1; i < exploration->count; i++) {
    const irc_variant *variant = &exploration->variants[i];
    bool is_clear = variant->change.high < 0 || !isfinite(variant->change.high);
    if (variant->error <= exploration->max_error && is_clear &&
        variant->change.percent < exploration->variants[best].change.percent) {
      best = i;
    }
  }
  return best;
}
