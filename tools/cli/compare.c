// irc --compare.
#include "tools/cli/report.h"

#include "runtime/base/clock.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

// No model starts with a brace. Only a plain file can be looked into without being used up.
static bool is_saved_report(const char *path) {
  const char *extension = strrchr(path, '.');
  if (extension != NULL && strcmp(extension, ".json") == 0) {
    return true;
  }
  struct stat status;
  FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
  if (file == NULL) {
    return false;
  }
  bool is_json = fgetc(file) == '{';
  fclose(file);
  return is_json;
}

static bool read_reports(const irc_options *options, irc_report *reports[2], irc_diag *diag) {
  if (options->side_options[0] != NULL || options->side_options[1] != NULL) {
    return irc_fail(diag, IRC_BAD_INPUT, "saved reports cannot be given options");
  }
  for (int side = 0; side < 2 && !irc_failed(diag); side++) {
    irc_store store = {0};
    irc_bytes json = {0};
    json.data = irc_store_map(&store, options->models[side], &json.size, diag);
    reports[side] = json.data ? irc_report_read_json(json, options->models[side], diag) : NULL;
    irc_store_free(&store);
  }
  return !irc_failed(diag);
}

// What belongs to the comparison as a whole, and cannot differ between its sides.
static bool differ_as_a_whole(const irc_options *a, const irc_options *b) {
  return a->command != b->command || a->model_count != b->model_count ||
         a->iterations != b->iterations || a->budget_s != b->budget_s ||
         a->fail_above != b->fail_above || a->detailed != b->detailed || a->json != b->json ||
         a->csv != b->csv || a->trace != b->trace || a->html != b->html ||
         a->side_options[0] != b->side_options[0] || a->side_options[1] != b->side_options[1];
}

static bool apply_side_options(const irc_options *common, int side, irc_options *options,
                               irc_diag *diag) {
  *options = *common;
  if (common->side_options[side] == NULL) {
    return true;
  }
  IRC_VECTOR(char *) words = {0};
  char *rest = irc_arena_string(common->arena, common->side_options[side]);
  for (char *word; (word = strtok_r(rest, " \t\n", &rest)) != NULL;) {
    IRC_PUSH(words, word);
  }
  if (irc_options_parse(options, words.count, words.items, diag) &&
      irc_options_finish(options, diag) && differ_as_a_whole(common, options)) {
    irc_fail(diag, IRC_BAD_INPUT, "only options for compiling and running one model belong here");
  }
  free((void *)words.items);
  if (irc_failed(diag)) {
    irc_diag_prefix(diag, "in --%s-options: ", side == IRC_BEFORE ? "old" : "new");
  }
  return !irc_failed(diag);
}

static bool measure_models(const irc_options *common, irc_report *reports[2], irc_diag *diag) {
  const char *paths[] = {common->models[0], common->models[common->model_count - 1]};
  irc_options options[2];
  irc_session sessions[2] = {0};
  irc_subject subjects[2];
  bool fine = apply_side_options(common, IRC_BEFORE, &options[IRC_BEFORE], diag) &&
              apply_side_options(common, IRC_AFTER, &options[IRC_AFTER], diag);
  for (int side = 0; side < 2 && fine; side++) {
    fine = irc_session_open_subject(&sessions[side], paths[side], &options[side], irc_now_ns(),
                                    &subjects[side], diag);
  }
  fine = fine && irc_measure_pair(subjects, reports, diag);
  for (int side = 0; side < 2 && fine; side++) {
    reports[side]->options = irc_report_string(reports[side], common->side_options[side]);
    irc_session_add_ceilings(&sessions[side], reports[side]);
    fine = irc_session_collect(&sessions[side], diag);
  }
  irc_session_close(&sessions[IRC_BEFORE]);
  irc_session_close(&sessions[IRC_AFTER]);
  return fine;
}

static bool judge(const irc_options *options, irc_report *reports[2], bool paired, irc_diag *diag) {
  irc_comparison comparison = irc_compare(reports[IRC_BEFORE], reports[IRC_AFTER], paired);
  bool fine = irc_publish(options, (irc_document){.comparison = &comparison}, diag);
  if (options->fail_above >= 0 && irc_comparison_exceeds(&comparison, options->fail_above)) {
    fine = irc_fail(diag, IRC_CHECK_FAILED, "the new one is %.1f%% slower, and the limit is %g%%",
                    comparison.total.percent, options->fail_above);
  } else if (options->fail_above >= 0 && comparison.total.percent > options->fail_above) {
    irc_console_note(options->console, "the change is above the limit but within the noise; a "
                                       "larger --budget would settle it");
  }
  irc_comparison_free(&comparison);
  return fine;
}

bool irc_command_compare(const irc_options *options, irc_diag *diag) {
  const char *last = options->models[options->model_count - 1];
  bool saved = is_saved_report(options->models[0]);
  if (saved != is_saved_report(last)) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "'%s' is a saved report and '%s' is not: give two reports or two models",
                    saved ? options->models[0] : last, saved ? last : options->models[0]);
  }
  irc_report *reports[2] = {NULL, NULL};
  bool fine = irc_check_destinations(options, diag) &&
              (saved ? read_reports : measure_models)(options, reports, diag) &&
              judge(options, reports, !saved, diag);
  irc_report_free(reports[IRC_BEFORE]);
  irc_report_free(reports[IRC_AFTER]);
  return fine;
}
