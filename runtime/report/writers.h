// The writers behind irc_document_write.
#ifndef IRC_RUNTIME_REPORT_WRITERS_H
#define IRC_RUNTIME_REPORT_WRITERS_H

#include "runtime/report/forms.h"
#include "runtime/report/json_writer.h"

enum { IRC_REPORT_SCHEMA = 1 };

void irc_report_text(const irc_document *document, irc_text *text);
void irc_comparison_text(const irc_document *document, irc_text *text);
void irc_exploration_text(const irc_exploration *exploration, irc_text *text);
void irc_sweep_text(const irc_sweep *sweep, irc_text *text);

void irc_document_json(const irc_document *document, irc_json *json, const char *key);
void irc_document_trace(const irc_document *document, irc_json *json);
void irc_document_csv(const irc_document *document, irc_text *text);
void irc_document_html(const irc_document *document, irc_text *text);

#endif
