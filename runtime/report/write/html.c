// One page that needs nothing else. It holds the document as JSON, and the scripts in page/ draw
// it. They put names into the page only as text.
#include "runtime/report/writers.h"

// The build makes these from the files in page/.
static const unsigned char style[] = {
#include "page_style.inc"
    0};
static const unsigned char script[] = {
#include "page_script.inc"
    0};

// The IR text of each model, or null for one that has none.
static void write_sources(const irc_document *document, irc_json *json) {
  const irc_report *const *reports = document->comparison ? document->comparison->reports
                                     : document->sweep
                                         ? (const irc_report *const *)document->sweep->reports
                                         : &document->report;
  irc_json_array(json, "sources");
  for (int i = 0; i < (document->comparison ? 2 : document->exploration == NULL); i++) {
    irc_json_string(json, NULL, reports[i]->source);
  }
  irc_json_end(json);
}

void irc_document_html(const irc_document *document, irc_text *text) {
  irc_text_format(text,
                  "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                  "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                  "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
                  "<title>irc</title>\n<style>\n%s</style>\n</head>\n<body>\n"
                  "<noscript>This page draws itself with JavaScript.</noscript>\n"
                  "<script id=\"data\" type=\"application/json\">\n",
                  (const char *)style);
  irc_json json = {text};
  irc_json_object(&json, NULL);
  irc_document_json(document, &json, "document");
  write_sources(document, &json);
  irc_json_end(&json);
  irc_text_format(text, "</script>\n<script>\n%s</script>\n</body>\n</html>\n",
                  (const char *)script);
}
