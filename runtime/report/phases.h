// Documents on language models, each of which is one document for each phase.
#ifndef IRC_RUNTIME_REPORT_PHASES_H
#define IRC_RUNTIME_REPORT_PHASES_H

#include "runtime/report/writers.h"

// A report that has these and no rows of its own. It takes them over; one may be NULL.
irc_report *irc_report_of_phases(irc_report *const phases[IRC_PHASE_COUNT]);

typedef struct {
  struct {
    irc_phase phase;
    irc_document document;
    irc_sweep sweep; // what the document may point to
  } items[IRC_PHASE_COUNT];
  int count;
  irc_arena arena;
} irc_phase_documents;

// False if the document is not on a language model. Otherwise free the arena afterwards.
bool irc_document_split(const irc_document *document, irc_phase_documents *phases);

// The time until a prompt's last logits, and the same from the start of compiling. NaN without a
// prefill.
double irc_first_token_ms(const irc_report *report);
double irc_start_to_first_token_ms(const irc_report *report);

// What the timestamps cost by themselves, from the runs with empty kernels. The profiler's overhead
// holds it too, but a few long runs bury that in their noise.
double irc_probe_ms(const irc_report *report);

// The title of one of those documents.
void irc_phase_heading(const irc_document *document, irc_phase phase, irc_text *text);

// Each phase's speed and the truth of its report, in a few lines.
void irc_phases_headline(const irc_report *report, irc_text *text);

#endif
