// Writing a report, a comparison or a sweep in any form, and reading a report back.
#ifndef IRC_RUNTIME_REPORT_FORMS_H
#define IRC_RUNTIME_REPORT_FORMS_H

#include "runtime/base/text.h"
#include "runtime/report/compare.h"
#include "runtime/report/sweep.h"

typedef enum { IRC_AS_TEXT, IRC_AS_JSON, IRC_AS_CSV, IRC_AS_TRACE, IRC_AS_HTML } irc_report_form;
enum { IRC_REPORT_FORM_COUNT = IRC_AS_HTML + 1 };

// One of the first three is set.
typedef struct {
  const irc_report *report;
  const irc_comparison *comparison;
  const irc_sweep *sweep;
  bool detailed;
} irc_document;

// Adds the document to `text`, the same under any locale.
void irc_document_write(const irc_document *document, irc_report_form form, irc_text *text);

// Reads what a comparison needs of a JSON report. `path` names it, in errors and as its model.
irc_report *irc_report_read_json(irc_bytes json, const char *path, irc_diag *diag);

#endif
