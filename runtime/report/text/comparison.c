// A comparison as text.
#include "runtime/report/text/names.h"
#include "runtime/report/text/page.h"

#include <math.h>
#include <string.h>

// Without --detailed, only this many of the changes that exceed their margins are listed.
enum { MOST_MATCHES = 20, FEW_SOURCES = 3 };

static irc_figure time_or_dash(double ms) {
  return ms >= IRC_RESOLUTION_MS ? irc_duration(ms) : (irc_figure){"-"};
}

void irc_text_add_change(irc_text *text, const char *name, double before_ms, double after_ms,
                         irc_estimate change) {
  irc_text_add(text, "  ");
  irc_text_add_column(text, name, IRC_CHANGE_NAME_WIDTH);
  irc_text_format(text, " %10s %10s  ", time_or_dash(before_ms).text, time_or_dash(after_ms).text);
  irc_text_add_column(text, irc_duration_interval(change, true).text, 20);
  double percent =
      before_ms >= IRC_RESOLUTION_MS && after_ms >= 0 ? 100 * change.value / before_ms : NAN;
  irc_text_format(text, "%8s %s\n", irc_number_or_dash(percent, 1, "%").text,
                  irc_change_verdict(change.value - change.margin, change.value + change.margin));
}

static void add_launches(irc_flow *flow, const irc_comparison *comparison, const irc_match *match,
                         int side, irc_arena *scratch) {
  int count = match->rows[side].count;
  const char *label = side == IRC_BEFORE ? "was" : "is";
  if (count == 1) {
    const irc_row *row = &comparison->reports[side]->rows.items[match->rows[side].items[0]];
    irc_flow_add(flow, ";", irc_arena_format(scratch, "%s %s", label, row->op));
  } else {
    irc_flow_add(flow, ";", irc_arena_format(scratch, "%s %d launches", label, count));
  }
}

static void write_match(irc_text *text, const irc_comparison *comparison, const irc_match *match,
                        const char *label, bool detailed) {
  irc_text_add_change(text, label, match->ms[IRC_BEFORE], match->ms[IRC_AFTER], match->change_ms);
  irc_arena scratch = {0};
  irc_text_add(text, "    ");
  irc_flow flow = {text, .column = 4, .indent = 4};
  add_launches(&flow, comparison, match, IRC_BEFORE, &scratch);
  add_launches(&flow, comparison, match, IRC_AFTER, &scratch);
  int count = match->sources.count;
  int shown = detailed || count <= FEW_SOURCES + 1 ? count : FEW_SOURCES;
  for (int i = 0; i < shown; i++) {
    const char *name = match->sources.items[i];
    irc_flow_add(&flow, i == 0 ? ";" : ",",
                 i == 0 ? irc_arena_format(&scratch, "from %s", name) : name);
  }
  if (shown < count) {
    irc_flow_add(&flow, ",", irc_arena_format(&scratch, "and %d more", count - shown));
  }
  irc_text_add(text, "\n");
  irc_arena_free(&scratch);
}

static void write_matches(irc_text *text, const irc_comparison *comparison, bool detailed,
                          bool lists_all) {
  irc_arena scratch = {0};
  const char **names = IRC_ARENA_NEW(&scratch, const char *, comparison->matches.count);
  for (int i = 0; i < comparison->matches.count; i++) {
    names[i] = comparison->matches.items[i].name;
  }
  irc_shorten_names(names, comparison->matches.count, IRC_CHANGE_NAME_WIDTH, &scratch);
  irc_text_format(text, "\n  %-*s %10s %10s  Change\n", IRC_CHANGE_NAME_WIDTH, "Instruction", "Old",
                  "New");
  int listed = 0;
  double rest_ms = 0;
  for (int i = 0; i < comparison->matches.count; i++) {
    const irc_match *match = &comparison->matches.items[i];
    bool clear = fabs(match->change_ms.value) > match->change_ms.margin;
    if (lists_all || comparison->matches.count <= MOST_MATCHES ||
        (clear && listed < MOST_MATCHES)) {
      write_match(text, comparison, match, names[i], detailed);
      listed++;
    } else {
      rest_ms += match->change_ms.value;
    }
  }
  if (listed < comparison->matches.count) {
    irc_text_format(text,
                    "  %d %schanges, small or within noise, come to %s; --detailed lists them.\n",
                    comparison->matches.count - listed, listed ? "other " : "",
                    irc_duration_interval((irc_estimate){rest_ms, INFINITY}, true).text);
  }
  irc_arena_free(&scratch);
}

static void write_part(irc_text *text, const char *name, irc_estimate before, irc_estimate after) {
  irc_text_add_change(
      text, name, before.value, after.value,
      (irc_estimate){after.value - before.value, hypot(before.margin, after.margin)});
}

static void write_verdict(irc_text *text, const irc_comparison *comparison) {
  const irc_change *total = &comparison->total;
  irc_text_format(text, "\nTotal time: %s -> %s\nChange: %+.1f%%",
                  irc_duration(comparison->reports[IRC_BEFORE]->total.trimmed_mean.value).text,
                  irc_duration(comparison->reports[IRC_AFTER]->total.trimmed_mean.value).text,
                  total->percent);
  if (!isfinite(total->high)) {
    irc_text_add(text, ", from too few samples for an interval\n");
    return;
  }
  irc_text_format(text, " (95%% interval %+.1f%% to %+.1f%%): ", total->low, total->high);
  if (total->low > 0) {
    irc_text_add(text, "slower\n");
  } else if (total->high < 0) {
    irc_text_format(text, "faster, at %.2f times the speed\n", irc_change_speed(total->percent));
  } else {
    irc_text_add(text, "no change beyond the noise\n");
  }
}

static void write_outputs(irc_text *text, const irc_comparison *comparison) {
  double error = comparison->output_error;
  if (comparison->unlike_outputs != NULL) {
    irc_text_format(text, "Outputs: not compared, as %s\n", comparison->unlike_outputs);
  } else if (error == 0) {
    irc_text_add(text, "Outputs: the same\n");
  } else if (isinf(error)) {
    irc_text_add(text, "Outputs: apart without bound\n");
  } else if (!isnan(error)) {
    irc_text_format(text, "Outputs: %.1e apart (the worst one's relative error, in the 2-norm)\n",
                    error);
  }
}

void irc_comparison_text(const irc_document *document, irc_text *text) {
  const irc_comparison *comparison = document->comparison;
  const irc_report *before = comparison->reports[IRC_BEFORE];
  const irc_report *after = comparison->reports[IRC_AFTER];
  irc_text_add_subject(text, "Old: ", before);
  irc_text_add_subject(text, "New: ", after);
  if (comparison->paired) {
    irc_text_format(text, "Measured in alternation, %d rounds; ± gives 95%% intervals.\n",
                    before->rounds);
  } else if (before->is_foreign || after->is_foreign) {
    irc_text_add(text, "Nodes are matched by name. ONNX Runtime's times include its profiler's own "
                       "cost, and drift of\n"
                       "the machine between the two runs is not accounted for.\n");
  } else {
    irc_text_add(text, "These are saved reports: drift of the machine between the two runs is "
                       "not accounted for.\nCompare the models themselves to rule it out.\n");
  }
  if (document->rows != IRC_ROWS_MODULES) {
    write_matches(text, comparison, document->detailed,
                  document->detailed || document->rows == IRC_ROWS_ALL);
  }
  irc_comparison_modules(comparison, document->detailed || document->rows == IRC_ROWS_MODULES,
                         text);
  irc_text_add(text, "\n");
  write_part(text, "Total instructions time", before->kernel, after->kernel);
  write_part(text, "Dispatch overhead", before->dispatch, after->dispatch);
  write_verdict(text, comparison);
  write_outputs(text, comparison);
  double starved = fmax(before->starved, after->starved);
  if (starved > IRC_BUSY_MACHINE) {
    irc_text_format(text, "The machine was busy: threads had no CPU for %.0f%% of the time.\n",
                    100 * starved);
  }
  for (int side = 0; side < 2; side++) {
    if (comparison->reports[side]->non_finite.output != NULL) {
      irc_text_format(text, "An output of the %s program holds NaN or an infinity.\n",
                      side == IRC_BEFORE ? "old" : "new");
    }
  }
}
