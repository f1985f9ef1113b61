// Measuring prefill, and then decode after it.
#include "runtime/language/measure.h"

#include "runtime/language/phase.h"
#include "runtime/report/phases.h"

#include <inttypes.h>

typedef struct {
  const irc_language_subject *given;
  irc_sequence sequence;
  int32_t prompt, end;
  irc_phase_executor phase;
  irc_report *reports[IRC_PHASE_COUNT];
} side;

static bool open_side(side *s, irc_diag *diag) {
  const int64_t *tokens = s->given->tokens;
  if (!irc_sequence_open(&s->sequence, s->given->subject.executor, diag)) {
    return false;
  }
  if (!irc_check_room(&s->sequence.model, tokens[IRC_PREFILL] + tokens[IRC_DECODE], diag)) {
    irc_diag_prefix(diag, "with --prefill %" PRId64 " and --decode %" PRId64 ", ",
                    tokens[IRC_PREFILL], tokens[IRC_DECODE]);
    return false;
  }
  s->prompt = (int32_t)tokens[IRC_PREFILL];
  s->end = s->prompt + (int32_t)tokens[IRC_DECODE];
  irc_make_up_tokens(&s->sequence.model, s->given->seed, s->sequence.tokens, s->end);
  return true;
}

static void finish_report(const side *s, irc_phase phase, irc_report *report) {
  const irc_executable *executable = s->sequence.executor->executable;
  report->tokens = s->given->tokens[phase];
  report->first_position = phase == IRC_DECODE ? s->prompt : 0;
  report->upload_ms = report->download_ms = 0; // they are in the dry run
  report->inputs.items[0].origin =
      irc_arena_format(&report->arena, "seed %" PRIu64, s->given->seed);
  for (int i = 0; i < executable->states.count; i++) {
    report->state_bytes += (double)irc_type_bytes(&executable->states.items[i].type);
  }
}

// Decode's rounds visit its positions out of order, so their tokens go into the cache first.
static bool fill_cache(side *s, irc_diag *diag) {
  irc_progress_step(&s->given->subject.options.progress, "filling the cache", 0);
  int32_t done = s->reports[IRC_PREFILL] != NULL ? s->prompt : 0;
  bool ok = irc_sequence_feed(&s->sequence, done, s->end, NULL, diag) != NULL;
  irc_executor_rest(s->sequence.executor);
  return ok;
}

static bool measure_phase(side *sides, int count, irc_phase phase, irc_diag *diag) {
  bool decodes = phase == IRC_DECODE;
  irc_subject subjects[2];
  irc_report *reports[2] = {NULL, NULL};
  bool ok = true;
  for (int i = 0; i < count; i++) {
    side *s = &sides[i];
    ok = ok && (!decodes || fill_cache(s, diag));
    irc_phase_open(&s->phase, &s->sequence, decodes, decodes ? s->prompt : 0,
                   decodes ? s->end : s->prompt);
    subjects[i] = s->given->subject;
    subjects[i].executor = &s->phase.base;
    subjects[i].begin_round = irc_phase_next_round;
    subjects[i].launch_counts = s->phase.counts.items;
    subjects[i].outputs = s->reports[IRC_PREFILL] == NULL ? subjects[i].outputs : NULL;
  }
  ok = ok && (count == 2 ? irc_measure_pair(subjects, reports, diag)
                         : (reports[0] = irc_measure(subjects, diag)) != NULL);
  for (int i = 0; i < count; i++) {
    if (ok) {
      finish_report(&sides[i], phase, reports[i]);
      sides[i].reports[phase] = reports[i];
    }
    sides[i].phase.base.methods->destroy(&sides[i].phase.base);
  }
  return ok;
}

bool irc_measure_phases(const irc_language_subject *subjects, int count, irc_report **reports,
                        irc_diag *diag) {
  side sides[2] = {{&subjects[0]}, {&subjects[count - 1]}};
  bool ok = open_side(&sides[0], diag) && (count == 1 || open_side(&sides[1], diag));
  bool any = false;
  for (int phase = 0; phase < IRC_PHASE_COUNT && ok; phase++) {
    if (sides[0].given->tokens[phase] > 0 && sides[1].given->tokens[phase] > 0) {
      any = true;
      ok = measure_phase(sides, count, phase, diag);
    }
  }
  ok = ok &&
       (any || irc_fail(diag, IRC_BAD_INPUT, "--prefill and --decode leave nothing to measure"));
  for (int i = 0; i < count; i++) {
    reports[i] = irc_report_of_phases(sides[i].reports);
    if (!ok) {
      irc_report_free(reports[i]);
      reports[i] = NULL;
    }
    irc_sequence_close(&sides[i].sequence);
  }
  return ok;
}
