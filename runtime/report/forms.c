// Choosing the writer for a form.
#include "runtime/report/phases.h"

#include <locale.h>

static void write_text(const irc_document *document, irc_text *text) {
  irc_phase_documents phases;
  if (irc_document_split(document, &phases)) {
    for (int i = 0; i < phases.count; i++) {
      irc_text_add(text, i > 0 ? "\n" : "");
      irc_phase_heading(&phases.items[i].document, phases.items[i].phase, text);
      write_text(&phases.items[i].document, text);
    }
    if (document->report != NULL) {
      irc_text_add(text, "\n");
      irc_phases_headline(document->report, text);
    }
    irc_arena_free(&phases.arena);
  } else if (document->comparison != NULL) {
    irc_comparison_text(document, text);
  } else if (document->exploration != NULL) {
    irc_exploration_text(document->exploration, text);
  } else if (document->sweep != NULL) {
    irc_sweep_text(document->sweep, text);
  } else {
    irc_report_text(document, text);
  }
}

void irc_document_write(const irc_document *document, irc_report_form form, irc_text *text) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
  locale_t callers = uselocale(plain);
  switch (form) {
  case IRC_AS_TEXT:
    write_text(document, text);
    break;
  case IRC_AS_JSON:
    irc_document_json(document, &(irc_json){text, .line_depth = 2}, NULL);
    break;
  case IRC_AS_CSV:
    irc_document_csv(document, text);
    break;
  case IRC_AS_TRACE:
    irc_document_trace(document, &(irc_json){text, .line_depth = 2});
    break;
  case IRC_AS_HTML:
    irc_document_html(document, text);
    break;
  }
  uselocale(callers);
  freelocale(plain);
}
