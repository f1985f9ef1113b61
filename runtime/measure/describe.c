// Starting a report from what an executable says about itself.
#include "runtime/measure/sampler.h"

#include <math.h>

static irc_source copy_source(irc_report *report, irc_source source) {
  return (irc_source){irc_report_string(report, source.name), source.line};
}

static double written_bytes_of(const irc_launch *launch) {
  double bytes = launch->written_bytes;
  for (int i = 0; i < launch->binding_count && launch->written_bytes == 0 && launch->sizes == NULL;
       i++) {
    bytes += launch->bindings[i].written ? (double)launch->bindings[i].size : 0;
  }
  return bytes;
}

// A launch may bind a constant and read little of it, as a lookup in an embedding table does.
static double weight_bytes_of(const irc_launch *launch, double *read_of_constant) {
  double left = fmax(launch->bytes - written_bytes_of(launch), 0);
  double bytes = 0;
  for (int i = 0; i < launch->binding_count; i++) {
    const irc_binding *binding = &launch->bindings[i];
    if (binding->space == IRC_SPACE_CONSTANT) {
      double read = fmin((double)binding->size, left - bytes);
      read_of_constant[binding->index] = fmax(read_of_constant[binding->index], read);
      bytes += read;
    }
  }
  return bytes;
}

static irc_row describe_launch(irc_report *report, const irc_executable *executable,
                               const irc_launch *launch) {
  bool has_code = launch->kernel >= 0 && launch->kernel < executable->kernels.count;
  irc_row row = {
      .name = irc_report_string(report, launch->name),
      .op = irc_report_string(report, launch->op),
      .shapes = irc_report_string(report, launch->shapes),
      .schedule = irc_report_string(report, launch->schedule),
      .kernel =
          irc_report_string(report, has_code ? executable->kernels.items[launch->kernel].name : ""),
      .sources = IRC_ARENA_NEW(&report->arena, irc_source, launch->source_count),
      .source_count = launch->source_count,
      .dtype = launch->dtype,
      .count = 1,
      .flops = launch->flops,
      .issued_flops = launch->issued_flops > 0 ? launch->issued_flops : launch->flops,
      .bytes = launch->bytes,
      .written_bytes = written_bytes_of(launch),
      .is_delay = launch->kernel == IRC_KERNEL_DELAY,
  };
  for (int i = 0; i < launch->source_count; i++) {
    row.sources[i] = copy_source(report, launch->sources[i]);
  }
  row.module = launch->module_path != NULL ? irc_report_string(report, launch->module_path)
                                           : irc_module_of_sources(report, &row);
  return row;
}

static void describe_rows(irc_report *report, const irc_executor *executor) {
  const irc_executable *executable = executor->executable;
  const irc_entry *entry = executor->entry;
  double *read_of_constant = IRC_NEW(double, executable->constants.count);
  for (int i = 0; i < entry->launches.count; i++) {
    irc_launch launch = irc_launch_in_run(executor, &entry->launches.items[i]);
    irc_row row = describe_launch(report, executable, &launch);
    row.weight_bytes = weight_bytes_of(&launch, read_of_constant);
    row.is_spare = !irc_launch_runs(executor, &launch);
    row.shared = irc_launch_is_shared(executor, i);
    IRC_PUSH(report->rows, row);
  }
  for (int i = 0; i < executable->constants.count; i++) {
    report->weight_bytes += (double)executable->constants.items[i].size;
    report->read_weight_bytes += read_of_constant[i];
  }
  free(read_of_constant);
  for (int i = 0; i < entry->elided.count; i++) {
    irc_elided elided = entry->elided.items[i];
    elided.source = copy_source(report, elided.source);
    IRC_PUSH(report->elided, elided);
  }
}

static void describe_ports(irc_report *report, const irc_subject *subject) {
  const irc_executable *executable = subject->executor->executable;
  const irc_entry *entry = subject->executor->entry;
  for (int i = 0; i < executable->states.count; i++) {
    report->state_bytes += (double)irc_type_bytes(&executable->states.items[i].type);
  }
  for (int i = 0; i < entry->inputs.count; i++) {
    const irc_port *port = &entry->inputs.items[i];
    irc_type type = irc_port_type_in_run(subject->executor, port);
    irc_report_input input = {
        irc_report_string(report, port->name),
        irc_report_string(report, irc_type_name(&type).text),
        irc_report_string(report, subject->inputs ? subject->inputs->items[i].origin : "given"),
    };
    IRC_PUSH(report->inputs, input);
    report->port_bytes += (double)irc_type_bytes(&type);
  }
  for (int i = 0; i < entry->outputs.count; i++) {
    report->port_bytes +=
        (double)irc_port_bytes_in_run(subject->executor, &entry->outputs.items[i]);
  }
}

irc_report *irc_report_describe(const irc_subject *subject) {
  const irc_executor *executor = subject->executor;
  const irc_executable *executable = executor->executable;
  irc_report *report = irc_report_new();
  report->model = irc_report_string(report, executable->model);
  report->entry = irc_report_string(report, executor->entry->name);
  report->source = executable->source ? irc_report_string(report, executable->source) : NULL;
  report->target = executable->target;
  report->device = irc_report_string(report, executor->device);
  report->machine = irc_report_string(report, executable->machine);
  report->threads = executor->threads;
  report->batch = irc_batch_in_run(executor);
  report->software = executor->software;
  report->precision = executable->precision;
  report->overlaps = executor->overlaps;
  report->cold = subject->options.cold;
  report->isolate = subject->options.isolate;
  report->sync_each = subject->options.sync_each;
  report->pause_ms = subject->options.pause_ms;
  report->compile_ms = subject->compile_ms;
  report->arena_bytes = (double)executable->arena_size;
  for (int i = 0; i < executable->stages.count; i++) {
    irc_stage_time stage = executable->stages.items[i];
    stage.name = irc_report_string(report, stage.name);
    IRC_PUSH(report->stages, stage);
  }
  describe_ports(report, subject);
  describe_rows(report, executor);
  return report;
}
