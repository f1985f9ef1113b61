// Fuzzes the readers of JSON reports and of ONNX Runtime's profiles, and the comparison that is
// made of what they accept.
#include "runtime/report/forms.h"
#include "test/fuzz/fuzz.h"

static const char baseline[] =
    "{\"schema\": 1, \"target\": \"cpu\", \"total_ms\": {\"trimmed_mean\": 2},"
    " \"samples_ms\": [1, 2, 3], \"instructions\": [{\"name\": \"sum\", \"time_ms\": 2,"
    " \"sources\": [{\"name\": \"%a\"}, {\"name\": \"%b\"}]}]}";

static void write_comparison(const irc_report *before, const irc_report *after) {
  irc_comparison comparison = irc_compare(before, after, false);
  for (int form = 0; form < IRC_REPORT_FORM_COUNT; form++) {
    irc_text text = {0};
    irc_document_write(&(irc_document){.comparison = &comparison}, (irc_report_form)form, &text);
    irc_text_free(&text);
  }
  irc_comparison_free(&comparison);
}

bool irc_fuzz_read(const void *bytes, size_t size, irc_diag *diag) {
  irc_report *report = irc_report_read_json((irc_bytes){bytes, size}, "fuzzed.json", diag);
  if (report == NULL) {
    return false;
  }
  irc_report *known =
      irc_report_read_json((irc_bytes){baseline, sizeof baseline - 1}, "known.json", diag);
  if (report->is_foreign) {
    irc_adopt_names(report, known);
  }
  write_comparison(known, report);
  write_comparison(report, known);
  write_comparison(report, report);
  irc_report_free(known);
  irc_report_free(report);
  return true;
}
