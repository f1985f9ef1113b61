// Measuring one instance, or two in turn: the public face of runtime/measure.
#include "runtime/run/instance.h"

#include "irc/language.h"
#include "runtime/base/float_environment.h"
#include "runtime/language/measure.h"
#include "runtime/measure/ceilings.h"
#include "runtime/measure/measure.h"

#include <math.h>

// Smaller buffers are copied while measuring, so that the report can say what their transfers cost.
// Higher holds more memory twice.
enum { LEAST_MEASURED_IN_PLACE = 64 << 20 };

// What a subject points to.
typedef struct {
  irc_instance *instance;
  const irc_options *options;
  irc_inputs inputs;
  irc_outputs outputs;
  irc_executable *ceiling_kernels; // if they had to be compiled
} measured;

static irc_measure_options sampling_of(const irc_options *options, bool sync_each) {
  return (irc_measure_options){
      .iterations = (int)irc_max(options->iterations, 0),
      .fixed_warmup = options->warmup >= 0,
      .warmup = (int)irc_max(options->warmup, 0),
      .budget_s = options->budget_s < 0 ? 0 : fmax(options->budget_s, 1e-9),
      .pause_ms = fmax(options->pause_ms, 0),
      .cold = options->cold,
      .isolate = options->isolate,
      .has_limit = options->fail_above >= 0,
      .limit_percent = options->fail_above,
      .sync_each = sync_each,
      .progress = options->progress,
  };
}

static void describe_inputs(measured *m) {
  const irc_entry *entry = m->instance->executor->entry;
  m->inputs.count = entry->inputs.count;
  m->inputs.items = IRC_ARENA_NEW(&m->inputs.arena, irc_input, m->inputs.count);
  for (int i = 0; i < m->inputs.count; i++) {
    const irc_port *port = &entry->inputs.items[i];
    const irc_bound_buffer *buffer = &m->instance->bound->buffers[i];
    m->inputs.items[i] = (irc_input){port->name,
                                     {buffer->type, buffer->data != NULL ? buffer->data : ""},
                                     buffer->origin.size > 0 ? buffer->origin.data : "given",
                                     true};
  }
}

// The room that is allocated for an output stays untouched if the caller's buffer can serve.
static bool describe_outputs(measured *m, irc_diag *diag) {
  bool ok = irc_outputs_allocate(&m->outputs, m->instance->executor->entry, diag);
  for (int i = 0; ok && i < m->outputs.count; i++) {
    const irc_bound_buffer *buffer =
        &m->instance->bound->buffers[m->instance->executor->entry->inputs.count + i];
    if (buffer->data != NULL && buffer->size >= irc_type_bytes(&m->outputs.items[i].type) &&
        !irc_instance_overlaps(m->instance, buffer)) {
      m->outputs.items[i].data = buffer->data;
    }
  }
  return ok;
}

static bool prepare(measured *m, irc_subject *subject, irc_diag *diag) {
  irc_instance *instance = m->instance;
  const irc_options *options = m->options;
  if ((options->isolate || options->cold) && instance->executable->target == IRC_TARGET_REF) {
    return irc_fail(diag, IRC_BAD_INPUT, "%s needs a compiled target, not the interpreter",
                    options->cold ? "--cold" : "--isolate");
  }
  *subject = (irc_subject){instance->executor, &m->inputs, instance->ready_ms,
                           sampling_of(options, instance->settings.sync_each), &m->outputs};
  return describe_outputs(m, diag);
}

static const irc_executable *ceiling_kernels_of(void *context, irc_diag *diag) {
  measured *m = context;
  const irc_executable *executable = m->instance->executable;
  if (executable->ceiling_kernels != NULL) {
    return executable->ceiling_kernels;
  }
  if (m->options->compile_ceilings == NULL) {
    irc_fail(diag, IRC_BAD_INPUT, "the model lacks the kernels that measure the machine");
    return NULL;
  }
  m->ceiling_kernels = m->options->compile_ceilings(m->options, executable, diag);
  return m->ceiling_kernels;
}

// A report is still of use without its roofline, so a failure is only a note.
static void add_ceilings(measured *m, irc_report *report) {
  if (irc_has_phases(report)) {
    irc_report *decode = report->phases[IRC_DECODE];
    irc_report *first = report->phases[IRC_PREFILL] != NULL ? report->phases[IRC_PREFILL] : decode;
    add_ceilings(m, first);
    if (decode != NULL && decode != first && first->has_ceilings) {
      irc_report_apply_ceilings(decode, &first->ceilings);
      irc_report_find(decode);
    }
    return;
  }
  const irc_options *options = m->options;
  const irc_executor_options *settings = &m->instance->settings;
  irc_ceiling_source source = {.kernels = ceiling_kernels_of,
                               .context = m,
                               .features = m->instance->executable->features,
                               .device = settings->device,
                               .fresh = options->ceilings == IRC_CEILINGS_FRESH,
                               .progress = options->progress,
                               .no_cache = options->no_cache || settings->transient};
  irc_diag diag = {0};
  if (options->ceilings != IRC_CEILINGS_OFF && report->target != IRC_TARGET_REF &&
      !irc_report_add_ceilings(report, &source, &diag)) {
    irc_diag_prefix(&diag, "cannot measure the machine's ceilings: ");
    irc_progress_note(&options->progress, diag.message);
  }
}

static bool measure_entries(measured *all, int count, irc_subject *subjects, irc_report **reports,
                            irc_diag *diag) {
  bool fine = true;
  for (int i = 0; i < count && fine; i++) {
    describe_inputs(&all[i]);
    fine = irc_instance_load_inputs(all[i].instance, LEAST_MEASURED_IN_PLACE, diag);
  }
  fine = fine && (count == 2 ? irc_measure_pair(subjects, reports, diag)
                             : (reports[0] = irc_measure(subjects, diag)) != NULL);
  for (int i = 0; i < count && fine; i++) {
    all[i].instance->bound->executed = true;
    fine = irc_instance_read_outputs(all[i].instance, diag);
  }
  return fine;
}

static bool has_phases(const measured *m) {
  return !m->instance->has_chosen && irc_executable_is_language_model(m->instance->executable);
}

static bool measure_phases(measured *all, int count, irc_subject *subjects, irc_report **reports,
                           irc_diag *diag) {
  irc_language_subject models[2] = {0};
  for (int i = 0; i < count; i++) {
    const irc_options *options = all[i].options;
    if (!has_phases(&all[i])) {
      return irc_fail(diag, IRC_BAD_INPUT, "only one of the two is a language model");
    }
    irc_instance_release_buffers(all[i].instance);
    subjects[i].inputs = NULL;
    models[i] = (irc_language_subject){
        subjects[i], {options->prefill, options->decode}, (uint64_t)options->seed};
  }
  bool fine = irc_measure_phases(models, count, reports, diag);
  for (int i = 0; i < count; i++) {
    irc_executor_choose(all[i].instance->executor, 0);
  }
  return fine;
}

static bool measure(measured *all, int count, irc_report **reports, irc_diag *diag) {
  irc_diag_clear(diag);
  fenv_t callers = irc_float_environment_enter();
  irc_subject subjects[2];
  bool fine = true;
  for (int i = 0; i < count; i++) {
    reports[i] = NULL;
    fine = fine && prepare(&all[i], &subjects[i], diag);
  }
  bool by_phase = has_phases(&all[0]) || has_phases(&all[count - 1]);
  fine = fine && (by_phase ? measure_phases : measure_entries)(all, count, subjects, reports, diag);
  for (int i = 0; i < count; i++) {
    irc_inputs_free(&all[i].inputs);
    irc_outputs_free(&all[i].outputs);
    if (fine) {
      add_ceilings(&all[i], reports[i]);
    } else {
      irc_report_free(reports[i]);
      reports[i] = NULL;
    }
    irc_executable_free(all[i].ceiling_kernels);
  }
  fesetenv(&callers);
  return fine;
}

irc_report *irc_instance_measure_with(irc_instance *instance, const irc_options *options,
                                      irc_diag *diag) {
  irc_report *report = NULL;
  measure(&(measured){instance, options}, 1, &report, diag);
  return report;
}

irc_report *irc_instance_measure(irc_instance *instance, int iterations, irc_diag *diag) {
  irc_diag_clear(diag);
  if (iterations < 0 || iterations > IRC_MOST_ITERATIONS) {
    irc_fail(diag, IRC_BAD_INPUT, "expected 0 to %d iterations, found %d", IRC_MOST_ITERATIONS,
             iterations);
    return NULL;
  }
  irc_options options = irc_options_default(NULL);
  options.iterations = iterations;
  return irc_instance_measure_with(instance, &options, diag);
}

bool irc_instance_measure_pair(irc_instance *const instances[2],
                               const irc_options *const options[2], irc_report *reports[2],
                               irc_diag *diag) {
  measured both[] = {{instances[0], options[0]}, {instances[1], options[1]}};
  return measure(both, 2, reports, diag);
}
