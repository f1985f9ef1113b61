// irc --compare.
#include "tools/cli/report.h"

#include "runtime/base/file_kind.h"

#include <math.h>
#include <string.h>

// No model starts with a brace.
static bool is_saved_report(const char *path) {
  return irc_file_is_kind(path, ".json", (irc_bytes){"{", 1});
}

// What a comparison is made of.
typedef struct {
  irc_report *reports[2];
  bool paired;
  double output_error;        // as in irc_comparison
  const char *unlike_outputs; // likewise
} sides;

static bool read_report(const irc_arguments *arguments, int side, sides *s, irc_diag *diag) {
  if (arguments->side_options[side] != NULL) {
    return irc_fail(diag, IRC_BAD_INPUT, "saved reports cannot be given options");
  }
  const char *path = arguments->models[irc_min(side, arguments->model_count - 1)];
  irc_store store = {0};
  irc_bytes json = {0};
  json.data = irc_store_map(&store, path, &json.size, diag);
  s->reports[side] = json.data ? irc_report_read_json(json, path, diag) : NULL;
  irc_store_free(&store);
  return s->reports[side] != NULL;
}

// What belongs to the comparison as a whole, and cannot differ between its sides.
static bool differ_as_a_whole(const irc_arguments *a, const irc_arguments *b) {
  return a->command != b->command || a->model_count != b->model_count ||
         a->options.iterations != b->options.iterations ||
         a->options.budget_s != b->options.budget_s ||
         a->options.fail_above != b->options.fail_above ||
         a->options.detailed != b->options.detailed || a->options.rows != b->options.rows ||
         a->json != b->json || a->csv != b->csv || a->trace != b->trace || a->html != b->html ||
         a->side_options[0] != b->side_options[0] || a->side_options[1] != b->side_options[1];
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

bool irc_measure_sessions(irc_session *before, irc_session *after, irc_report *reports[2],
                          irc_diag *diag) {
  irc_instance *instances[] = {before->instance, after->instance};
  const irc_options *options[] = {&before->arguments.options, &after->arguments.options};
  return irc_instance_measure_pair(instances, options, reports, diag) &&
         irc_session_take_shapes(before, diag) && irc_session_take_shapes(after, diag);
}

double irc_output_distance(const irc_session *before, const irc_session *after) {
  double worst = before->outputs.count == after->outputs.count ? 0 : NAN;
  for (int i = 0; i < before->outputs.count && !isnan(worst); i++) {
    const irc_tensor *want = &before->outputs.items[i];
    const irc_tensor *got = &after->outputs.items[i];
    if (!irc_same_shape(&got->type, &want->type)) {
      return NAN;
    }
    double error = irc_tensor_compare(got, want, (irc_tolerance){0}).relative_error;
    worst = fmax(worst, isnan(error) ? INFINITY : error);
  }
  return worst;
}

static bool have_equal_inputs(const irc_session *a, const irc_session *b) {
  bool equal = a->inputs.count == b->inputs.count;
  for (int i = 0; equal && i < a->inputs.count; i++) {
    const irc_tensor *x = &a->inputs.items[i].tensor;
    const irc_tensor *y = &b->inputs.items[i].tensor;
    equal = irc_same_shape(&x->type, &y->type) &&
            irc_tensor_compare(x, y, (irc_tolerance){0}).mismatches == 0;
  }
  const irc_options *options[] = {&a->arguments.options, &b->arguments.options};
  return equal &&
         (!a->is_language_model ||
          (options[0]->seed == options[1]->seed && options[0]->prefill == options[1]->prefill &&
           (options[0]->prefill > 0 || options[0]->decode == options[1]->decode)));
}

static void compare_outputs(const irc_session sessions[2], sides *s) {
  if (!have_equal_inputs(&sessions[IRC_BEFORE], &sessions[IRC_AFTER])) {
    s->unlike_outputs = "the inputs differ";
    return;
  }
  s->output_error = irc_output_distance(&sessions[IRC_BEFORE], &sessions[IRC_AFTER]);
  s->unlike_outputs = isnan(s->output_error) ? "their shapes differ" : NULL;
}

static bool measure_models(const irc_arguments *common, sides *s, irc_diag *diag) {
  irc_report **reports = s->reports;
  s->paired = true;
  const char *paths[] = {common->models[0], common->models[common->model_count - 1]};
  irc_arguments arguments[2];
  irc_session sessions[2] = {0};
  bool fine = apply_side_options(common, IRC_BEFORE, &arguments[IRC_BEFORE], diag) &&
              apply_side_options(common, IRC_AFTER, &arguments[IRC_AFTER], diag);
  for (int side = 0; side < 2 && fine; side++) {
    fine = irc_session_open(&sessions[side], paths[side], &arguments[side], diag);
  }
  fine = fine && irc_measure_sessions(&sessions[IRC_BEFORE], &sessions[IRC_AFTER], reports, diag);
  if (fine) {
    compare_outputs(sessions, s);
  }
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

// Only another runtime's profile can stand beside a model, which is then measured by itself.
static bool measure_beside(const irc_arguments *common, int side, sides *s, irc_diag *diag) {
  if (!s->reports[!side]->is_foreign) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "'%s' is a saved report and '%s' is not: give two reports or two models",
                    common->models[!side], common->models[side]);
  }
  irc_arguments arguments;
  if (apply_side_options(common, side, &arguments, diag) &&
      (s->reports[side] = irc_measure_model(common->models[side], &arguments, diag)) != NULL) {
    s->reports[side]->options = irc_report_string(s->reports[side], common->side_options[side]);
  }
  return s->reports[side] != NULL;
}

static bool gather(const irc_arguments *arguments, sides *s, irc_diag *diag) {
  bool saved[] = {is_saved_report(arguments->models[0]),
                  is_saved_report(arguments->models[arguments->model_count - 1])};
  if (!saved[IRC_BEFORE] && !saved[IRC_AFTER]) {
    return measure_models(arguments, s, diag);
  }
  int first = saved[IRC_BEFORE] ? IRC_BEFORE : IRC_AFTER;
  if (!read_report(arguments, first, s, diag) ||
      !(saved[!first] ? read_report : measure_beside)(arguments, !first, s, diag)) {
    return false;
  }
  for (int side = 0; side < 2; side++) {
    if (s->reports[side]->is_foreign && !s->reports[!side]->is_foreign) {
      irc_adopt_names(s->reports[side], s->reports[!side]);
    }
  }
  return true;
}

static bool judge(const irc_arguments *arguments, const sides *s, irc_diag *diag) {
  irc_comparison comparison = irc_compare(s->reports[IRC_BEFORE], s->reports[IRC_AFTER], s->paired);
  // A language model's outputs are the last logits of its first phase.
  irc_comparison *part = comparison.phases[comparison.phases[IRC_PREFILL] == NULL];
  part = part != NULL ? part : &comparison;
  part->output_error = s->output_error;
  part->unlike_outputs = s->unlike_outputs;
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
  sides s = {.output_error = NAN};
  bool fine = irc_check_destinations(arguments, diag) && gather(arguments, &s, diag) &&
              irc_check_comparable(s.reports[IRC_BEFORE], s.reports[IRC_AFTER], s.paired, diag) &&
              judge(arguments, &s, diag);
  irc_report_free(s.reports[IRC_BEFORE]);
  irc_report_free(s.reports[IRC_AFTER]);
  return fine;
}
