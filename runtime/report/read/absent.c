// What a build without Jansson has in place of the rest of this folder.
#include "runtime/report/forms.h"

irc_report *irc_report_read_json(irc_bytes json, const char *path, irc_diag *diag) {
  (void)json;
  irc_fail(diag, IRC_UNAVAILABLE, "this static build cannot read reports; compare them with irc");
  irc_diag_locate(diag, path, 0, 0);
  return NULL;
}
