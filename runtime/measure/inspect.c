// What is measured after the rounds: launches alone, transfers, and whether the outputs are finite.
#include "runtime/measure/sampler.h"
#include "runtime/program/outputs.h"

#include <math.h>
#include <string.h>

enum { MOST_SAMPLES = 9, FEWEST_SAMPLES = 3, PATIENCE_NS = 20000000 };

static bool wants_another(int taken, double spent_ns) {
  return taken < FEWEST_SAMPLES || (taken < MOST_SAMPLES && spent_ns < PATIENCE_NS);
}

static bool time_alone(const irc_sampler *sampler, irc_run run, double *ms, irc_diag *diag) {
  double samples[MOST_SAMPLES];
  double spent = 0;
  // The first run sets up, and the second tells how many make a sample.
  for (int i = 0; i < 2; i++) {
    if (!irc_sampler_time(sampler, &run, 1, &spent, diag)) {
      return false;
    }
  }
  int repeats = irc_sampler_repeats_for(sampler, spent);
  int taken = 0;
  for (; wants_another(taken, spent); spent += samples[taken++] * repeats) {
    if (!irc_sampler_time(sampler, &run, repeats, &samples[taken], diag)) {
      return false;
    }
  }
  *ms = irc_trimmed_mean(samples, taken).value / 1e6;
  return true;
}

// In program order, so that each launch finds the operands that it would in a whole run.
static bool isolate(const irc_sampler *sampler, irc_report *report, irc_diag *diag) {
  for (int i = 0; i < report->rows.count; i++) {
    if (!irc_progress_go_on(&sampler->subject->options.progress, "timing instructions alone",
                            (double)i / report->rows.count, diag)) {
      return false;
    }
    double count = (double)irc_sampler_count(sampler, i);
    if (count == 0) {
      continue;
    }
    double plain_ms = 0;
    double empty_ms = 0;
    if (!time_alone(sampler, (irc_run){IRC_RUN_PLAIN, NULL, i, i + 1}, &plain_ms, diag) ||
        !time_alone(sampler, (irc_run){IRC_RUN_EMPTY, NULL, i, i + 1}, &empty_ms, diag)) {
      return false;
    }
    plain_ms *= count;
    empty_ms *= count;
    report->rows.items[i].isolated_ms = plain_ms - empty_ms;
    report->isolated_ms += plain_ms;
    report->isolated_kernel_ms += plain_ms - empty_ms;
  }
  return true;
}

static bool upload(const irc_sampler *sampler, const irc_outputs *outputs, irc_diag *diag) {
  (void)outputs;
  const irc_inputs *inputs = sampler->subject->inputs;
  return inputs == NULL || irc_inputs_write(inputs, sampler->executor, diag);
}

static bool download(const irc_sampler *sampler, const irc_outputs *outputs, irc_diag *diag) {
  irc_executor *executor = sampler->executor;
  bool fine = true;
  for (int i = 0; i < executor->entry->visible_output_count && fine; i++) {
    fine = executor->methods->read_output(executor, i, (void *)outputs->items[i].data, diag);
  }
  return fine;
}

static bool time_transfer(const irc_sampler *sampler, const irc_outputs *outputs,
                          bool (*transfer)(const irc_sampler *, const irc_outputs *, irc_diag *),
                          double *ms, irc_diag *diag) {
  double samples[MOST_SAMPLES];
  int taken = 0;
  for (double spent = 0; wants_another(taken, spent); spent += samples[taken++]) {
    int64_t start = irc_sampler_now(sampler);
    if (!transfer(sampler, outputs, diag)) {
      return false;
    }
    samples[taken] = fmax((double)(irc_sampler_now(sampler) - start) - sampler->clock_ns, 0);
  }
  *ms = irc_distribution_of(samples, taken).median / 1e6;
  return true;
}

static irc_non_finite count_non_finite(irc_dtype dtype, const void *data, size_t size) {
  irc_non_finite found = {.elements = (int64_t)size / irc_dtype_size(dtype), .row = -1};
  for (int64_t i = 0; i < found.elements && irc_is_float(dtype); i++) {
    double value = irc_scalar_load(dtype, data, i).f;
    found.nans += isnan(value) != 0;
    found.infinities += isinf(value) != 0;
  }
  return found;
}

// Masks hold infinities on purpose, so an output with NaN sends the hunt after NaN alone.
static bool holds_the_same(const irc_non_finite *output, irc_dtype dtype, const void *data,
                           size_t size) {
  irc_non_finite found = count_non_finite(dtype, data, size);
  return output->nans ? found.nans > 0 : found.infinities > 0;
}

static bool holds_result(const irc_binding *binding) {
  return binding->written && !binding->temporary && irc_is_float(binding->dtype);
}

// As a part of a concatenation does, or an update.
static bool writes_part(const irc_launch *launch, const irc_binding *binding) {
  return holds_result(binding) && launch->written_bytes < (double)binding->size;
}

// A part is told from the rest by what changes, so the last run's must not be there already.
static bool clear_parts(irc_executor *executor, irc_diag *diag) {
  for (int i = 0; executor->methods->clear_binding && i < executor->entry->launches.count; i++) {
    const irc_launch *launch = &executor->entry->launches.items[i];
    for (int j = 0; j < launch->binding_count; j++) {
      const irc_binding *binding = &launch->bindings[j];
      if (writes_part(launch, binding) && binding->space != IRC_SPACE_STATE &&
          !executor->methods->clear_binding(executor, binding, diag)) {
        return false;
      }
    }
  }
  return true;
}

// NULL after an error.
static char *read_result(irc_executor *executor, const irc_binding *binding, irc_store *store,
                         irc_diag *diag) {
  char *data = irc_store_allocate(store, binding->size, diag);
  return data && executor->methods->read_binding(executor, binding, data, diag) ? data : NULL;
}

static void zero_unchanged(const irc_binding *binding, const char *before, char *after) {
  size_t size = (size_t)irc_dtype_size(binding->dtype);
  for (size_t at = 0; at < binding->size; at += size) {
    if (memcmp(before + at, after + at, size) == 0) {
      memset(after + at, 0, size);
    }
  }
}

typedef struct {
  irc_executor *executor;
  irc_non_finite *output;
} maker_search;

static bool run_and_check(void *context, int i, irc_diag *diag) {
  maker_search *s = context;
  irc_executor *executor = s->executor;
  const irc_launch *launch = &executor->entry->launches.items[i];
  int count = s->output->row < 0 && irc_launch_runs(executor, launch) ? launch->binding_count : 0;
  irc_store store = {0};
  char **before = IRC_NEW(char *, count);
  for (int j = 0; j < count && !irc_failed(diag); j++) {
    irc_binding binding = irc_binding_in_run(executor, launch, j);
    before[j] = writes_part(launch, &launch->bindings[j])
                    ? read_result(executor, &binding, &store, diag)
                    : NULL;
  }
  bool fine = !irc_failed(diag) &&
              executor->methods->run(executor, &(irc_run){IRC_RUN_PLAIN, NULL, i, i + 1}, diag);
  for (int j = 0; j < count && fine && !irc_failed(diag); j++) {
    irc_binding binding = irc_binding_in_run(executor, launch, j);
    char *after = holds_result(&binding) ? read_result(executor, &binding, &store, diag) : NULL;
    if (after != NULL && before[j] != NULL) {
      zero_unchanged(&binding, before[j], after);
    }
    if (after != NULL && holds_the_same(s->output, binding.dtype, after, binding.size)) {
      s->output->row = i;
    }
  }
  free((void *)before);
  irc_store_free(&store);
  return fine && !irc_failed(diag);
}

static bool examine_outputs(const irc_sampler *sampler, const irc_outputs *outputs,
                            irc_report *report, irc_diag *diag) {
  const irc_entry *entry = sampler->executor->entry;
  irc_non_finite *worst = &report->non_finite;
  for (int i = 0; i < entry->visible_output_count && worst->nans == 0; i++) {
    const irc_tensor *output = &outputs->items[i];
    irc_non_finite found =
        count_non_finite(output->type.dtype, output->data,
                         irc_port_bytes_in_run(sampler->executor, &entry->outputs.items[i]));
    if (found.nans > 0 || (found.infinities > 0 && worst->output == NULL)) {
      *worst = found;
      worst->output = irc_report_string(report, entry->outputs.items[i].name);
    }
  }
  if (worst->output == NULL) {
    return true;
  }
  const irc_inputs *inputs = sampler->subject->inputs;
  for (int i = 0; inputs != NULL && i < inputs->count; i++) {
    const irc_tensor *input = &inputs->items[i].tensor;
    if (holds_the_same(worst, input->type.dtype, input->data, irc_type_bytes(&input->type))) {
      worst->input = report->inputs.items[i].name;
      return true;
    }
  }
  return report->target == IRC_TARGET_REF ||
         (clear_parts(sampler->executor, diag) &&
          irc_walk_singly(sampler->executor, run_and_check,
                          &(maker_search){sampler->executor, worst}, diag));
}

bool irc_sampler_inspect(irc_sampler *sampler, irc_report *report, irc_diag *diag) {
  irc_executor *executor = sampler->executor;
  if (report->isolate &&
      !(isolate(sampler, report, diag) && irc_checkpoint_restore(&sampler->checkpoint, diag) &&
        executor->methods->run(executor, &(irc_run){IRC_RUN_PLAIN}, diag) &&
        irc_checkpoint_restore(&sampler->checkpoint, diag))) {
    return false;
  }
  irc_outputs own = {0};
  const irc_outputs *outputs = sampler->subject->outputs != NULL ? sampler->subject->outputs : &own;
  bool fine = (outputs != &own || irc_outputs_allocate(&own, executor->entry, diag)) &&
              download(sampler, outputs, diag) &&
              time_transfer(sampler, outputs, upload, &report->upload_ms, diag) &&
              time_transfer(sampler, outputs, download, &report->download_ms, diag) &&
              examine_outputs(sampler, outputs, report, diag);
  irc_outputs_free(&own);
  return fine;
}
