// Writing a report, a comparison, a sweep or an exploration in any form, and reading a report back.
#ifndef IRC_RUNTIME_REPORT_FORMS_H
#define IRC_RUNTIME_REPORT_FORMS_H

#include "runtime/base/text.h"
#include "runtime/report/exploration.h"
#include "runtime/report/sweep.h"

typedef enum { IRC_AS_TEXT, IRC_AS_JSON, IRC_AS_CSV, IRC_AS_TRACE, IRC_AS_HTML } irc_report_form;
enum { IRC_REPORT_FORM_COUNT = IRC_AS_HTML + 1 };

// What text and CSV list, in the order of the choices of --rows. Only long text is ever folded.
typedef enum { IRC_ROWS_FOLDED, IRC_ROWS_ALL, IRC_ROWS_MODULES } irc_row_listing;

// One of the first four is set.
typedef struct {
  const irc_report *report;
  const irc_comparison *comparison;
  const irc_sweep *sweep;
  const irc_exploration *exploration;
  bool detailed;
  irc_row_listing rows;
} irc_document;

// Adds the document to `text`, the same under any locale.
void irc_document_write(const irc_document *document, irc_report_form form, irc_text *text);

// Reads what a comparison needs of a JSON report, or of ONNX Runtime's profile. `path` names it, in
// errors and as its model.
irc_report *irc_report_read_json(irc_bytes json, const char *path, irc_diag *diag);

#endif
