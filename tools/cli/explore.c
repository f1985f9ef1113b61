// irc --explore.
#include "runtime/base/host.h"
#include "runtime/program/ircx.h"
#include "runtime/vulkan/gpu.h"
#include "tools/cli/report.h"

#include <math.h>
#include <string.h>

// For each side of a pair, unless --budget says otherwise.
#define BUDGET_S 1.0

typedef struct {
  const irc_arguments *arguments;
  irc_session reference;
  IRC_VECTOR(irc_variant) variants;
  IRC_VECTOR(irc_arguments) choices; // for each variant
  IRC_VECTOR(irc_report *) reports;  // all that were made
  IRC_VECTOR(double) reference_ms;   // in each pair
} explorer;

static irc_arguments choice_of(const explorer *e, irc_target target, irc_precision precision) {
  irc_arguments choice = *e->arguments;
  choice.options.target = target;
  choice.options.precision = (int)precision;
  choice.options.ceilings = IRC_CEILINGS_OFF;
  choice.options.budget_s = choice.options.budget_s < 0 ? BUDGET_S : choice.options.budget_s;
  choice.target_count = IRC_TARGET_COUNT; // so that a GPU's flags pass without a note
  return choice;
}

static void add_variant(explorer *e, const irc_arguments *choice, irc_variant variant) {
  irc_text flags = {0};
  irc_arguments_spell(choice, "--target", &flags);
  irc_arguments_spell(choice, "--precision", &flags);
  if (choice->options.target == IRC_TARGET_CPU) {
    irc_arguments_spell(choice, "--threads", &flags);
  }
  variant.options = irc_arena_string(choice->options.arena, flags.data + 1);
  irc_text_free(&flags);
  IRC_PUSH(e->variants, variant);
  IRC_PUSH(e->choices, *choice);
}

static irc_change change_between(const irc_report *before, const irc_report *after) {
  if (!irc_has_phases(before)) {
    return irc_paired_change(before->samples_ms, after->samples_ms, before->rounds);
  }
  // Each phase counts by its part of the whole time.
  irc_change whole = {0};
  for (int phase = 0; phase < IRC_PHASE_COUNT; phase++) {
    const irc_report *part = before->phases[phase];
    if (part != NULL) {
      irc_change own = change_between(part, after->phases[phase]);
      double share = irc_report_total_ms(part) * (double)part->tokens / (double)part->batch /
                     irc_report_total_ms(before);
      whole = (irc_change){whole.percent + (share * own.percent), whole.low + (share * own.low),
                           whole.high + (share * own.high)};
    }
  }
  return whole;
}

// As when a precision finds no product to round. What seems to be a gain is then noise.
static bool runs_the_same_code(const irc_session *a, const irc_session *b) {
  irc_bytes code = a->executable->code;
  return a->arguments.options.threads == b->arguments.options.threads && code.size > 0 &&
         code.size == b->executable->code.size &&
         memcmp(code.data, b->executable->code.data, code.size) == 0;
}

// A variant that cannot be built or run, or that fails an `expect`, is left out with a note.
static void try_variant(explorer *e, irc_arguments choice) {
  irc_session session;
  irc_report *reports[2] = {NULL, NULL};
  irc_diag diag = {0};
  choice.options.progress.note = NULL; // the reference gave the notes
  if (irc_session_open(&session, choice.models[0], &choice, &diag) &&
      irc_measure_sessions(&e->reference, &session, reports, &diag)) {
    double error = irc_output_distance(&e->reference, &session);
    bool is_same = error == 0 && runs_the_same_code(&e->reference, &session);
    irc_change change = is_same ? (irc_change){0} : change_between(reports[0], reports[1]);
    add_variant(e, &choice,
                (irc_variant){NULL, reports[1], change, isnan(error) ? INFINITY : error});
    IRC_PUSH(e->reference_ms, irc_report_total_ms(reports[0]));
  } else {
    irc_diag_prefix(&diag, "%s on %s is left out: ", irc_precision_name(choice.options.precision),
                    irc_target_name(choice.options.target));
    irc_console_note(choice.console, diag.message);
  }
  IRC_PUSH(e->reports, reports[0]);
  IRC_PUSH(e->reports, reports[1]);
  irc_session_close(&session);
}

static irc_exploration exploration_of(const explorer *e) {
  return (irc_exploration){e->variants.items, e->variants.count,
                           irc_trimmed_mean(e->reference_ms.items, e->reference_ms.count).value,
                           e->arguments->max_error};
}

// Half of the threads, a quarter and one, in the precision that has done best on the CPU.
static void try_fewer_threads(explorer *e) {
  int best = -1;
  for (int i = 0; i < e->variants.count; i++) {
    const irc_variant *variant = &e->variants.items[i];
    if (e->choices.items[i].options.target == IRC_TARGET_CPU &&
        variant->error <= e->arguments->max_error &&
        (best < 0 || variant->change.high < e->variants.items[best].change.percent)) {
      best = i;
    }
  }
  int last = irc_default_threads();
  const int counts[] = {last / 2, last / 4, 1};
  for (int i = 0; i < IRC_COUNT(counts) && best >= 0 && e->arguments->options.threads == 0; i++) {
    if (counts[i] > 0 && counts[i] < last) {
      irc_arguments choice = e->choices.items[best];
      choice.options.threads = last = counts[i];
      try_variant(e, choice);
    }
  }
}

// With no --target: the CPU, and a GPU if there is a real one.
static int choose_targets(const irc_arguments *arguments, irc_target *targets) {
  for (int i = 0; i < arguments->target_count; i++) {
    targets[i] = arguments->targets[i];
  }
  if (arguments->target_count > 0) {
    return arguments->target_count;
  }
  irc_gpu gpu;
  irc_diag absent = {0};
  bool has_device = irc_gpu_choose((int)arguments->options.device, &gpu, &absent);
  if (has_device && gpu.software) {
    irc_console_note(
        arguments->console,
        "the only Vulkan device is software, so it is left out; --target cpu,vulkan takes it in");
  }
  targets[0] = IRC_TARGET_CPU;
  targets[1] = IRC_TARGET_VULKAN;
  return has_device && !gpu.software ? 2 : 1;
}

static bool measure_reference(explorer *e, irc_target target, irc_diag *diag) {
  irc_arguments choice = choice_of(e, target, IRC_PRECISION_F32);
  irc_report *report = NULL;
  if (!irc_session_open(&e->reference, choice.models[0], &choice, diag) ||
      (report = irc_measure_session(&e->reference, diag)) == NULL) {
    return false;
  }
  add_variant(e, &choice, (irc_variant){.report = report});
  IRC_PUSH(e->reference_ms, irc_report_total_ms(report));
  IRC_PUSH(e->reports, report);
  return true;
}

bool irc_command_explore(const irc_arguments *arguments, irc_diag *diag) {
  if (arguments->options.precision >= 0) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "--precision does not go with --explore, which tries each");
  }
  if (irc_is_ircx(arguments->models[0])) {
    return irc_fail(diag, IRC_BAD_INPUT, "'%s' is already compiled; --explore needs the model",
                    arguments->models[0]);
  }
  explorer e = {arguments};
  irc_target targets[IRC_TARGET_COUNT];
  int count = choose_targets(arguments, targets);
  bool fine = irc_check_destinations(arguments, diag) && measure_reference(&e, targets[0], diag);
  for (int i = 0; i < count && fine; i++) {
    for (irc_precision precision = i == 0; precision <= IRC_PRECISION_INT8; precision++) {
      try_variant(&e, choice_of(&e, targets[i], precision));
    }
  }
  if (fine) {
    try_fewer_threads(&e);
    irc_exploration exploration = exploration_of(&e);
    fine = irc_publish(arguments, (irc_document){.exploration = &exploration}, diag);
  }
  irc_session_close(&e.reference);
  for (int i = 0; i < e.reports.count; i++) {
    irc_report_free(e.reports.items[i]);
  }
  free((void *)e.reports.items);
  free(e.reference_ms.items);
  free(e.choices.items);
  free(e.variants.items);
  return fine;
}
