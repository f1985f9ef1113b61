// Several runs of a language model's entries, presented as one.
#include "runtime/language/phase.h"

#include <math.h>
#include <string.h>

static irc_executor *inner_of(irc_executor *executor) {
  return ((irc_phase_executor *)executor)->sequence->executor;
}

// Times the launches from `first` to `end` of the phase, and adds to the groups that hold them.
static bool run_timed(irc_executor *inner, const irc_run *run, int first, int end, irc_diag *diag) {
  const irc_probes *whole = run->probes;
  int start = 0;
  while (start < whole->group_count && whole->group_ends[start] <= first) {
    start++;
  }
  int *ends = IRC_NEW(int, whole->group_count);
  irc_probes part = {ends, 0, IRC_NEW(double, whole->group_count),
                     whole->busy_ns ? whole->busy_ns + start : NULL, whole->busy_stride};
  for (int reached = first; reached < end; part.group_count++) {
    reached = (int)irc_min(whole->group_ends[start + part.group_count], end);
    ends[part.group_count] = reached - first;
  }
  bool ok = inner->methods->run(inner, &(irc_run){run->kind, &part, .end = run->end}, diag);
  for (int i = 0; i < part.group_count; i++) {
    whole->group_ns[start + i] += part.group_ns[i];
  }
  free(part.group_ns);
  free(ends);
  return ok;
}

// Where a step's launches start among the phase's, and where they end.
static int first_launch(const irc_phase_executor *phase, irc_language_step step) {
  return step.entry == 0 ? phase->prefill_launches : 0;
}

static int end_launch(const irc_phase_executor *phase, irc_language_step step) {
  if (step.launches > 0) {
    return first_launch(phase, step) + step.launches;
  }
  return step.entry == 0 ? phase->entry.launches.count : phase->prefill_launches;
}

static bool run_step(irc_phase_executor *phase, irc_language_step step, const irc_run *run,
                     irc_diag *diag) {
  irc_executor *inner = phase->sequence->executor;
  int first = first_launch(phase, step);
  int end = end_launch(phase, step);
  irc_run part = *run;
  part.end = run->end == 0 ? step.launches : run->end;
  if (run->first < run->end) {
    part.first = (int)irc_max(run->first, first) - first;
    part.end = (int)irc_min(run->end, end) - first;
    if (part.first >= part.end) {
      return true;
    }
  }
  return irc_sequence_load(phase->sequence, step, diag) &&
         (run->probes != NULL ? run_timed(inner, &part, first, end, diag)
                              : inner->methods->run(inner, &part, diag));
}

static bool run_phase(irc_executor *executor, const irc_run *run, irc_diag *diag) {
  irc_phase_executor *phase = (irc_phase_executor *)executor;
  if (run->probes != NULL) {
    memset(run->probes->group_ns, 0, (size_t)run->probes->group_count * sizeof(double));
  }
  for (int i = 0; i < phase->steps.count; i++) {
    if (!run_step(phase, phase->steps.items[i], run, diag)) {
      return false;
    }
  }
  // The interpreter has no outputs after a run that computes nothing.
  bool computes = run->kind == IRC_RUN_PLAIN || run->kind == IRC_RUN_TIMED;
  if (run->first < run->end || (!computes && phase->executable.target == IRC_TARGET_REF)) {
    return true;
  }
  phase->last =
      irc_sequence_read(phase->sequence, phase->steps.items[phase->steps.count - 1], diag);
  return phase->last != NULL;
}

static bool add_shares(const irc_phase_executor *phase, irc_language_step step,
                       irc_work_share *means, irc_diag *diag) {
  irc_executor *inner = phase->sequence->executor;
  if (!irc_sequence_load(phase->sequence, step, diag)) {
    return false;
  }
  irc_work_share *shares = IRC_NEW(irc_work_share, inner->entry->launches.count);
  bool ok = irc_executor_find_shares(inner, shares, diag);
  int first = first_launch(phase, step);
  for (int i = first; ok && i < end_launch(phase, step); i++) {
    means[i].flops += shares[i - first].flops / (double)phase->counts.items[i];
    means[i].bytes += shares[i - first].bytes / (double)phase->counts.items[i];
  }
  free(shares);
  return ok;
}

// Attention's work grows evenly with the position, so decode's middle one stands for them all.
static bool find_shares(irc_executor *executor, irc_work_share *shares, irc_diag *diag) {
  const irc_phase_executor *phase = (irc_phase_executor *)executor;
  memset(shares, 0, (size_t)phase->entry.launches.count * sizeof *shares);
  if (phase->length > 0) {
    int32_t middle = phase->start + (phase->length / 2);
    return add_shares(phase, (irc_language_step){0, middle, middle + 1}, shares, diag);
  }
  bool ok = true;
  for (int i = 0; ok && i < phase->steps.count; i++) {
    ok = add_shares(phase, phase->steps.items[i], shares, diag);
  }
  return ok;
}

static bool read_output(irc_executor *executor, int index, void *data, irc_diag *diag) {
  (void)index;
  (void)diag;
  const irc_phase_executor *phase = (irc_phase_executor *)executor;
  memcpy(data, phase->last, irc_type_bytes(&phase->logits.type));
  return true;
}

static bool read_binding(irc_executor *executor, const irc_binding *binding, void *data,
                         irc_diag *diag) {
  return inner_of(executor)->methods->read_binding(inner_of(executor), binding, data, diag);
}

static bool flush_caches(irc_executor *executor, irc_diag *diag) {
  return inner_of(executor)->methods->flush_caches(inner_of(executor), diag);
}

static void rest(irc_executor *executor) {
  irc_executor_rest(inner_of(executor));
}

static void destroy(irc_executor *executor) {
  irc_phase_executor *phase = (irc_phase_executor *)executor;
  free(phase->steps.items);
  free(phase->counts.items);
  free(phase->entry.launches.items);
  free(phase->entry.elided.items);
}

// The steps that run this launch of an entry.
static int count_steps(const irc_phase_executor *phase, int entry, int launch) {
  int count = 0;
  for (int i = 0; i < phase->steps.count; i++) {
    irc_language_step step = phase->steps.items[i];
    count += step.entry == entry && (step.launches == 0 || launch < step.launches);
  }
  return count;
}

static void add_launches(irc_phase_executor *phase, int number) {
  const irc_entry *entry = &phase->sequence->executor->executable->entries.items[number];
  if (count_steps(phase, number, 0) == 0) {
    return;
  }
  for (int i = 0; i < entry->elided.count && phase->entry.launches.count == 0; i++) {
    IRC_PUSH(phase->entry.elided, entry->elided.items[i]);
  }
  for (int i = 0; i < entry->launches.count && count_steps(phase, number, i) > 0; i++) {
    IRC_PUSH(phase->entry.launches, entry->launches.items[i]);
    IRC_PUSH(phase->counts, count_steps(phase, number, i));
  }
}

void irc_phase_open(irc_phase_executor *phase, const irc_sequence *sequence, bool decodes,
                    int32_t start, int32_t end) {
  static const irc_executor_methods methods = {.read_output = read_output,
                                               .read_binding = read_binding,
                                               .run = run_phase,
                                               .flush_caches = flush_caches,
                                               .destroy = destroy,
                                               .rest = rest,
                                               .find_shares = find_shares};
  const irc_executor *inner = sequence->executor;
  int32_t tokens = decodes ? 1 : end - start;
  *phase = (irc_phase_executor){
      .base = *inner,
      .executable = *inner->executable,
      .entry = {.name = "main",
                .inputs = {&phase->tokens, 1},
                .outputs = {&phase->logits, 1},
                .visible_output_count = 1},
      .tokens = {"tokens", {IRC_I32, 1, {tokens}}},
      .logits = {"logits", {IRC_F32, 2, {1, sequence->model.vocabulary}}},
      .sequence = sequence,
      .start = start,
      .length = decodes ? end - start : 0,
      .last = sequence->logits,
  };
  phase->base.methods = &methods;
  phase->base.executable = &phase->executable;
  phase->base.entry = phase->executable.entries.items = &phase->entry;
  phase->executable.entries.count = 1;
  phase->executable.states.count = 0;
  phase->executable.batch = tokens;
  for (int32_t done = start; done < start + tokens;) {
    irc_language_step step = irc_next_step(&sequence->model, done, start + tokens, false);
    IRC_PUSH(phase->steps, step);
    done = step.end;
  }
  add_launches(phase, sequence->model.prefill);
  phase->prefill_launches = phase->entry.launches.count;
  add_launches(phase, 0);
}

// Multiples of the golden ratio fall evenly, from the first few on.
void irc_phase_next_round(irc_executor *executor) {
  irc_phase_executor *phase = (irc_phase_executor *)executor;
  if (phase->length > 0) {
    double fraction = fmod(0.5 + (phase->rounds++ * 0.6180339887498949), 1);
    int32_t position = phase->start + (int32_t)(fraction * phase->length);
    phase->steps.items[0] = (irc_language_step){0, position, position + 1};
  }
}
