// The parts of the public interface that only look inside a handle.
#include "irc/runtime.h"

#include "runtime/base/float_environment.h"
#include "runtime/report/forms.h"
#include "runtime/run/options.h"

#include <string.h>

const char *irc_version(void) {
  return IRC_VERSION;
}

irc_diag *irc_diag_new(void) {
  return IRC_NEW(irc_diag, 1);
}

void irc_diag_free(irc_diag *diag) {
  free(diag);
}

int irc_diag_status(const irc_diag *diag) {
  return (int)diag->status;
}

const char *irc_diag_message(const irc_diag *diag) {
  return diag->message;
}

const char *irc_diag_file(const irc_diag *diag) {
  return diag->file;
}

int irc_diag_line(const irc_diag *diag) {
  return diag->line;
}

int irc_diag_column(const irc_diag *diag) {
  return diag->column;
}

const char *irc_executable_target(const irc_executable *executable) {
  return irc_target_name(executable->target);
}

int irc_executable_entry_count(const irc_executable *executable) {
  return executable->entries.count;
}

const irc_entry *irc_executable_entry(const irc_executable *executable, int index) {
  return index >= 0 && index < executable->entries.count ? &executable->entries.items[index] : NULL;
}

const irc_entry *irc_executable_find_entry(const irc_executable *executable, const char *name,
                                           irc_diag *diag) {
  irc_diag_clear(diag);
  for (int i = 0; i < executable->entries.count; i++) {
    if (name == NULL || strcmp(executable->entries.items[i].name, name) == 0) {
      return &executable->entries.items[i];
    }
  }
  irc_text names = {0};
  for (int i = 0; i < executable->entries.count; i++) {
    irc_text_format(&names, "%s'%s'", i > 0 ? ", " : "", executable->entries.items[i].name);
  }
  irc_fail(diag, IRC_BAD_INPUT, "the model has no entry '%s'; it has %s", name,
           irc_text_string(&names));
  irc_text_free(&names);
  return NULL;
}

const char *irc_entry_name(const irc_entry *entry) {
  return entry->name;
}

static const irc_port *port_at(const irc_port *ports, int count, int index) {
  return index >= 0 && index < count ? &ports[index] : NULL;
}

int irc_entry_input_count(const irc_entry *entry) {
  return entry->inputs.count;
}

int irc_entry_output_count(const irc_entry *entry) {
  return entry->visible_output_count;
}

const irc_port *irc_entry_input(const irc_entry *entry, int index) {
  return port_at(entry->inputs.items, entry->inputs.count, index);
}

const irc_port *irc_entry_output(const irc_entry *entry, int index) {
  return port_at(entry->outputs.items, entry->visible_output_count, index);
}

int irc_executable_input_count(const irc_executable *executable) {
  return irc_entry_input_count(irc_main_entry(executable));
}

int irc_executable_output_count(const irc_executable *executable) {
  return irc_entry_output_count(irc_main_entry(executable));
}

const irc_port *irc_executable_input(const irc_executable *executable, int index) {
  return irc_entry_input(irc_main_entry(executable), index);
}

const irc_port *irc_executable_output(const irc_executable *executable, int index) {
  return irc_entry_output(irc_main_entry(executable), index);
}

int irc_executable_state_count(const irc_executable *executable) {
  return executable->states.count;
}

const irc_port *irc_executable_state(const irc_executable *executable, int index) {
  return port_at(executable->states.items, executable->states.count, index);
}

const char *irc_port_name(const irc_port *port) {
  return port->name;
}

const char *irc_port_element_type(const irc_port *port) {
  return irc_dtype_name(port->type.dtype);
}

int irc_port_rank(const irc_port *port) {
  return port->type.rank;
}

const int64_t *irc_port_shape(const irc_port *port) {
  return port->type.dims;
}

size_t irc_port_size(const irc_port *port) {
  return irc_type_bytes(&port->type);
}

const char *irc_port_extent_name(const irc_port *port, int axis) {
  return port->sizes != NULL && axis >= 0 && axis < port->type.rank ? port->sizes->names[axis]
                                                                    : NULL;
}

bool irc_port_follows_data(const irc_port *port) {
  return port->sizes != NULL && port->sizes->follows_data;
}

const char *irc_executable_dimension(const irc_executable *executable, int index, int64_t *low,
                                     int64_t *high) {
  for (int i = 0; i < executable->sizes.nodes.count; i++) {
    const irc_size_node *node = &executable->sizes.nodes.items[i];
    if (node->op == IRC_SIZE_DIM && index-- == 0) {
      *low = node->low;
      *high = node->high;
      return node->name;
    }
  }
  return NULL;
}

const void *irc_port_frozen_value(const irc_port *port) {
  return port->frozen;
}

double irc_report_total_ms(const irc_report *report) {
  return report->total.trimmed_mean.value;
}

static const char *write_document(const irc_document *document, const char *form, irc_report *owner,
                                  irc_diag *diag) {
  static const char *const names[IRC_REPORT_FORM_COUNT] = {
      [IRC_AS_TEXT] = "text",   [IRC_AS_JSON] = "json", [IRC_AS_CSV] = "csv",
      [IRC_AS_TRACE] = "trace", [IRC_AS_HTML] = "html",
  };
  irc_diag_clear(diag);
  for (int i = 0; i < IRC_REPORT_FORM_COUNT; i++) {
    if (strcmp(form, names[i]) == 0) {
      irc_text text = {0};
      fenv_t callers = irc_float_environment_enter();
      irc_document_write(document, (irc_report_form)i, &text);
      fesetenv(&callers);
      const char *kept = irc_report_string(owner, text.data);
      irc_text_free(&text);
      return kept;
    }
  }
  irc_fail(diag, IRC_BAD_INPUT, "expected the form text, json, csv, trace or html, found '%s'",
           form);
  return NULL;
}

const char *irc_report_as(irc_report *report, const char *form, irc_diag *diag) {
  return write_document(&(irc_document){.report = report}, form, report, diag);
}

const char *irc_report_as_with(irc_report *report, const char *form, const irc_options *options,
                               irc_diag *diag) {
  return write_document(
      &(irc_document){.report = report, .detailed = options->detailed, .rows = options->rows}, form,
      report, diag);
}

const char *irc_report_compare(const irc_report *before, irc_report *after, bool paired,
                               const char *form, irc_diag *diag) {
  irc_diag_clear(diag);
  if (!irc_check_comparable(before, after, paired, diag)) {
    return NULL;
  }
  fenv_t callers = irc_float_environment_enter();
  irc_comparison comparison = irc_compare(before, after, paired);
  fesetenv(&callers);
  const char *text = write_document(&(irc_document){.comparison = &comparison}, form, after, diag);
  irc_comparison_free(&comparison);
  return text;
}
