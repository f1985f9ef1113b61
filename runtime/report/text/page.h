// What the parts of a report's text share.
#ifndef IRC_RUNTIME_REPORT_TEXT_PAGE_H
#define IRC_RUNTIME_REPORT_TEXT_PAGE_H

#include "runtime/report/format.h"
#include "runtime/report/writers.h"

typedef struct {
  const irc_report *report;
  bool detailed;
  irc_row_listing rows;
  irc_text *text;
  irc_arena scratch;
} irc_page;

static inline irc_flow irc_page_line(irc_page *p, const char *label) {
  irc_text_add(p->text, label);
  return (irc_flow){p->text, .column = irc_printable_width(label), .indent = 2};
}

// rows.c: the launches and the sources that have none; and the summary by op.
void irc_page_rows(irc_page *p);
void irc_page_summary(irc_page *p);

// tree.c: time by module. Both add nothing for a model that names none.
void irc_page_modules(irc_page *p);
void irc_comparison_modules(const irc_comparison *comparison, bool whole, irc_text *text);

// comparison.c: one line of its tables.
enum { IRC_CHANGE_NAME_WIDTH = 36 };
void irc_text_add_change(irc_text *text, const char *name, double before_ms, double after_ms,
                         irc_estimate change);

#endif
