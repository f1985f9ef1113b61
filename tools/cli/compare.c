// irc --compare.
#include "tools/cli/report.h"

#include "runtime/base/file_kind.h"

#include <string.h>

// No model starts with a brace.
static bool is_saved_report(const char *path) {
  return irc_file_is_kind(path, ".json", (irc_bytes){"{", 1});
}

static bool read_reports(const irc_arguments *arguments, irc_report *reports[2], irc_diag *diag) {
  if (arguments->side_options[0] != NULL || arguments->side_options[1] != NULL) {
    return irc_fail(diag, IRC_BAD_INPUT, "saved reports cannot be given options");
  }
  for (int side = 0; side < 2 && !irc_failed(diag); side++) {
    irc_store store = {0};
    irc_bytes json = {0};
    json.data = irc_store_map(&store, arguments->models[side], &json.size, diag);
    reports[side] = json.data ? irc_report_read_json(json, arguments->models[side], diag) : NULL;
    irc_store_free(&store);
  }
  return !irc_failed(diag);
}

// What belongs to the comparison as a whole, and cannot differ between its sides.
static bool differ_as_a_whole(const irc_arguments *a, const irc_arguments *b) {
  return a->command != b->command || a->model_count != b->model_count ||
         a->options.iterations != b->options.iterations ||
         a->options.budget_s != b->options.budget_s ||
         a->options.fail_above != b->options.fail_above ||
         a->options.detailed != b->options.detailed || a->json != b->json || a->csv != b->csv ||
         a->trace != b->trace || a->html != b->html || a->side_options[0] != b->side_options[0] ||
         a->side_options[1] != b->side_options[1];
}

static bool apply_side_options(const irc_arguments *common, int side, irc_arguments *arguments,
                               irc_diag *diag) {
  *arguments = *common;
  if (common->side_options[side] == NULL) {
    return true;
  }
  IRC_VECTOR(char *) words = {0};
  char *rest = irc_arena_string(common->options.arena, common->side_options[side]);
  for (char *word; (word = strtok_r(rest, " \t\n", &rest)) != NULL;) {
    IRC_PUSH(words, word);
  }
  if (irc_arguments_parse(arguments, words.count, words.items, diag) &&
      irc_arguments_finish(arguments, diag) && differ_as_a_whole(common, arguments)) {
    irc_fail(diag, IRC_BAD_INPUT, "only options for compiling and running one model belong here");
  }
  free((void *)words.items);
  if (irc_failed(diag)) {
    irc_diag_prefix(diag, "in --%s-options: ", side == IRC_BEFORE ? "old" : "new");
  }
  return !irc_failed(diag);
}

static bool measure_models(const irc_arguments *common, irc_report *reports[2], irc_diag *diag) {
  const char *paths[] = {common->models[0], common->models[common->model_count - 1]};
  irc_arguments arguments[2];
  irc_session sessions[2] = {0};
  bool fine = apply_side_options(common, IRC_BEFORE, &arguments[IRC_BEFORE], diag) &&
              apply_side_options(common, IRC_AFTER, &arguments[IRC_AFTER], diag);
  for (int side = 0; side < 2 && fine; side++) {
    fine = irc_session_open(&sessions[side], paths[side], &arguments[side], diag);
  }
  irc_instance *instances[] = {sessions[0].instance, sessions[1].instance};
  const irc_options *options[] = {&sessions[0].arguments.options, &sessions[1].arguments.options};
  fine = fine && irc_instance_measure_pair(instances, options, reports, diag);
  for (int side = 0; side < 2 && fine; side++) {
    reports[side]->options = irc_report_string(reports[side], common->side_options[side]);
    for (int phase = 0; phase < IRC_PHASE_COUNT; phase++) {
      if (reports[side]->phases[phase] != NULL) {
        reports[side]->phases[phase]->options = reports[side]->options;
      }
    }
  }
  irc_session_close(&sessions[IRC_BEFORE]);
  irc_session_close(&sessions[IRC_AFTER]);
  return fine;
}

static bool judge(const irc_arguments *arguments, irc_report *reports[2], bool paired,
                  irc_diag *diag) {
  irc_comparison comparison = irc_compare(reports[IRC_BEFORE], reports[IRC_AFTER], paired);
  bool fine = irc_publish(arguments, (irc_document){.comparison = &comparison}, diag);
  if (arguments->options.fail_above >= 0 &&
      irc_comparison_exceeds(&comparison, arguments->options.fail_above)) {
    fine = irc_fail(diag, IRC_CHECK_FAILED, "the new one is %.1f%% slower, and the limit is %g%%",
                    comparison.total.percent, arguments->options.fail_above);
  } else if (arguments->options.fail_above >= 0 &&
             comparison.total.percent > arguments->options.fail_above) {
    irc_console_note(arguments->console, "the change is above the limit but within the noise; a "
                                         "larger --budget would settle it");
  }
  irc_comparison_free(&comparison);
  return fine;
}

bool irc_command_compare(const irc_arguments *arguments, irc_diag *diag) {
  const char *last = arguments->models[arguments->model_count - 1];
  bool saved = is_saved_report(arguments->models[0]);
  if (saved != is_saved_report(last)) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "'%s' is a saved report and '%s' is not: give two reports or two models",
                    saved ? arguments->models[0] : last, saved ? last : arguments->models[0]);
  }
  irc_report *reports[2] = {NULL, NULL};
  bool fine = irc_check_destinations(arguments, diag) &&
              (saved ? read_reports : measure_models)(arguments, reports, diag) &&
              irc_check_comparable(reports[IRC_BEFORE], reports[IRC_AFTER], !saved, diag) &&
              judge(arguments, reports, !saved, diag);
  irc_report_free(reports[IRC_BEFORE]);
  irc_report_free(reports[IRC_AFTER]);
  return fine;
}
