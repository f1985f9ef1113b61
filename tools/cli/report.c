// irc --perf-report.
#include "tools/cli/report.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

irc_report *irc_measure_session(irc_session *session, irc_diag *diag) {
  irc_report *report =
      irc_instance_measure_with(session->instance, &session->arguments.options, diag);
  // A failed `expect` leaves the outputs of a whole run, except in the interpreter.
  bool has_outputs = report != NULL || (diag->status == IRC_CHECK_FAILED &&
                                        session->arguments.options.target != IRC_TARGET_REF);
  if (has_outputs && !irc_session_save(session, diag)) {
    irc_report_free(report);
    report = NULL;
  }
  return report;
}

irc_report *irc_measure_model(const char *path, const irc_arguments *arguments, irc_diag *diag) {
  irc_session session;
  irc_report *report = irc_session_open(&session, path, arguments, diag)
                           ? irc_measure_session(&session, diag)
                           : NULL;
  irc_session_close(&session);
  return report;
}

// NULL when the form was not asked for. The text makes way for any other form on standard output.
static const char *destination_of(const irc_arguments *arguments, irc_report_form form) {
  const char *paths[IRC_REPORT_FORM_COUNT] = {
      [IRC_AS_TEXT] = "-",
      [IRC_AS_JSON] = arguments->json,
      [IRC_AS_CSV] = arguments->csv,
      [IRC_AS_TRACE] = arguments->trace,
      [IRC_AS_HTML] = arguments->html,
  };
  for (int i = IRC_AS_JSON; i < IRC_REPORT_FORM_COUNT; i++) {
    if (paths[i] != NULL && strcmp(paths[i], "-") == 0) {
      paths[IRC_AS_TEXT] = NULL;
    }
  }
  return paths[form];
}

bool irc_check_destinations(const irc_arguments *arguments, irc_diag *diag) {
  for (int form = 0; form < IRC_REPORT_FORM_COUNT; form++) {
    const char *path = destination_of(arguments, form);
    if (path == NULL || strcmp(path, "-") == 0) {
      continue;
    }
    const char *slash = strrchr(path, '/');
    const char *folder =
        slash ? irc_arena_format(arguments->options.arena, "%.*s/.", (int)(slash - path), path)
              : ".";
    struct stat status;
    bool exists = stat(path, &status) == 0;
    int error = exists ? (S_ISDIR(status.st_mode) ? EISDIR : 0) : access(folder, W_OK) ? errno : 0;
    if (error != 0) {
      return irc_fail(diag, IRC_BAD_INPUT, "cannot write '%s': %s", path, strerror(error));
    }
  }
  return true;
}

// A form that cannot be written does not cost the user the others.
bool irc_publish(const irc_arguments *arguments, irc_document document, irc_diag *diag) {
  document.detailed = arguments->options.detailed;
  document.rows = arguments->options.rows;
  bool fine = true;
  for (int form = IRC_REPORT_FORM_COUNT - 1; form >= 0; form--) {
    const char *path = destination_of(arguments, form);
    if (path != NULL) {
      irc_text text = {0};
      irc_document_write(&document, form, &text);
      fine &= strcmp(path, "-") == 0
                  ? irc_console_print(arguments->console, &text, diag)
                  : irc_file_write(path, &(irc_bytes){text.data, text.size}, 1, diag);
      irc_text_free(&text);
    }
  }
  return fine;
}

bool irc_command_report(const irc_arguments *arguments, irc_diag *diag) {
  irc_report *report = NULL;
  bool fine = irc_check_destinations(arguments, diag) &&
              (report = irc_measure_model(arguments->models[0], arguments, diag)) != NULL &&
              irc_publish(arguments, (irc_document){.report = report}, diag);
  irc_report_free(report);
  return fine;
}
