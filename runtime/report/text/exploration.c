// An exploration as text.
#include "runtime/report/text/page.h"

#include <math.h>
#include <stdio.h>

enum { OPTIONS_WIDTH = 33 };

static irc_figure error_figure(double error) {
  irc_figure figure = {"unbounded"};
  if (isfinite(error)) {
    snprintf(figure.text, sizeof figure.text, error == 0 ? "%.0f" : "%.1e", error);
  }
  return figure;
}

static void write_variant(const irc_exploration *exploration, int index, bool is_best,
                          irc_text *text) {
  const irc_variant *variant = &exploration->variants[index];
  const irc_report *report = irc_first_part(variant->report);
  irc_change change = variant->change;
  irc_text_add(text, is_best ? "* " : "  ");
  irc_text_add_column(text, variant->options, OPTIONS_WIDTH);
  irc_text_format(text, " %10s %6.2f", irc_duration(irc_variant_ms(exploration, index)).text,
                  irc_change_speed(change.percent));
  double margin = (irc_change_speed(change.low) - irc_change_speed(change.high)) / 2;
  bool has_margin = index > 0 && margin < irc_change_speed(change.percent);
  irc_text_format(text, " %s %-5s", has_margin ? "±" : " ",
                  has_margin  ? irc_number_or_dash(margin, 2, "").text
                  : index > 0 ? "?"
                              : "");
  irc_text_format(text, " %10s %10s %9s%s\n", irc_byte_size(report->weight_bytes).text,
                  irc_byte_size(report->arena_bytes + report->state_bytes).text,
                  error_figure(variant->error).text,
                  variant->error <= exploration->max_error ? "" : "  too far");
}

void irc_exploration_text(const irc_exploration *exploration, irc_text *text) {
  const irc_report *reference = irc_first_part(exploration->variants[0].report);
  int best = irc_exploration_best(exploration);
  irc_text_add_subject(text, "", reference);
  bool made_up = false;
  for (int i = 0; i < reference->inputs.count; i++) {
    made_up = made_up || irc_is_made_up(&reference->inputs.items[i]);
  }
  for (int i = 1; i < exploration->count; i++) {
    const irc_report *report = irc_first_part(exploration->variants[i].report);
    if (report->target != irc_first_part(exploration->variants[i - 1].report)->target &&
        report->target != reference->target) {
      irc_text_add_subject(text, "", report);
    }
  }
  irc_text_add(
      text, "Each variant is measured in alternation with the first; ± gives 95% intervals.\n"
            "The error is the worst output's, relative to the first variant's, in the 2-norm.\n");
  irc_text_format(text, "\n  %-*s %10s %6s %7s %10s %10s %9s\n", OPTIONS_WIDTH, "Options", "Time",
                  "Speed", "", "Weights", "Working", "Error");
  for (int i = 0; i < exploration->count; i++) {
    write_variant(exploration, i, i == best, text);
  }
  const irc_variant *chosen = &exploration->variants[best];
  irc_text_format(text, "\nBest within --max-error %g: %s\n", exploration->max_error,
                  chosen->options);
  if (best > 0) {
    irc_text_format(text, "It has %.2f times the speed, and an error of %s.\n",
                    irc_change_speed(chosen->change.percent), error_figure(chosen->error).text);
  } else {
    irc_text_add(text, "No other variant within the limit is clearly faster.\n");
  }
  if (reference->tokens > 0) {
    irc_text_add(text, "The tokens are made up: check the choice on real text.\n");
  } else if (made_up) {
    irc_text_add(
        text, "The inputs are made up: give real ones, with --data, before you trust an error.\n");
  }
}
