// irc --perf-report.
#include "tools/cli/report.h"

#include "runtime/measure/ceilings.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool irc_session_open_subject(irc_session *session, const char *path, const irc_options *options,
                              int64_t start_ns, irc_subject *subject, irc_diag *diag) {
  if (!irc_session_open(session, path, options, diag)) {
    return false;
  }
  bool on_vulkan = session->executable->target == IRC_TARGET_VULKAN;
  if (options->sync_each && !on_vulkan && options->target_count < 2) {
    return irc_fail(diag, IRC_BAD_INPUT, "--sync-each is only for the vulkan target");
  }
  if ((options->isolate || options->cold) && session->executable->target == IRC_TARGET_REF) {
    return irc_fail(diag, IRC_BAD_INPUT, "%s needs a compiled target, not the interpreter",
                    options->cold ? "--cold" : "--isolate");
  }
  *subject = (irc_subject){
      .executor = session->executor,
      .inputs = &session->inputs,
      .compile_ms = (double)(session->ready_ns - start_ns) / 1e6,
      .options = {.iterations = (int)irc_max(options->iterations, 0),
                  .fixed_warmup = options->warmup >= 0,
                  .warmup = (int)irc_max(options->warmup, 0),
                  .budget_s = options->budget_s < 0 ? 0 : fmax(options->budget_s, 1e-9),
                  .pause_ms = fmax(options->pause_ms, 0),
                  .cold = options->cold,
                  .isolate = options->isolate,
                  .has_limit = options->fail_above >= 0,
                  .limit_percent = options->fail_above,
                  .sync_each = options->sync_each && on_vulkan,
                  .progress = session->progress},
  };
  return true;
}

static const irc_executable *ceiling_kernels_of(void *context, irc_diag *diag) {
  irc_session *session = context;
  if (session->executable->ceiling_kernels == NULL) {
    if (session->options.tool->compile_ceilings == NULL) {
      irc_fail(diag, IRC_BAD_INPUT, "the model lacks the kernels that measure the machine");
    } else {
      session->options.tool->compile_ceilings(session, diag);
    }
  }
  return session->executable->ceiling_kernels;
}

void irc_session_add_ceilings(irc_session *session, irc_report *report) {
  const irc_options *options = &session->options;
  irc_ceiling_source source = {ceiling_kernels_of, session, (int)options->device,
                               options->ceilings == IRC_CEILINGS_FRESH, session->progress};
  irc_diag diag = {0};
  if (options->ceilings != IRC_CEILINGS_OFF && report->target != IRC_TARGET_REF &&
      !irc_report_add_ceilings(report, &source, &diag)) {
    irc_diag_prefix(&diag, "cannot measure the machine's ceilings: ");
    irc_console_note(options->console, diag.message);
  }
}

// NULL when the form was not asked for. The text makes way for any other form on standard output.
static const char *destination_of(const irc_options *options, irc_report_form form) {
  const char *paths[IRC_REPORT_FORM_COUNT] = {
      [IRC_AS_TEXT] = "-",           [IRC_AS_JSON] = options->json,
      [IRC_AS_CSV] = options->csv,   [IRC_AS_TRACE] = options->trace,
      [IRC_AS_HTML] = options->html,
  };
  for (int i = IRC_AS_JSON; i < IRC_REPORT_FORM_COUNT; i++) {
    if (paths[i] != NULL && strcmp(paths[i], "-") == 0) {
      paths[IRC_AS_TEXT] = NULL;
    }
  }
  return paths[form];
}

bool irc_check_destinations(const irc_options *options, irc_diag *diag) {
  for (int form = 0; form < IRC_REPORT_FORM_COUNT; form++) {
    const char *path = destination_of(options, form);
    if (path == NULL || strcmp(path, "-") == 0) {
      continue;
    }
    const char *slash = strrchr(path, '/');
    const char *folder =
        slash ? irc_arena_format(options->arena, "%.*s/.", (int)(slash - path), path) : ".";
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
bool irc_publish(const irc_options *options, irc_document document, irc_diag *diag) {
  document.detailed = options->detailed;
  bool fine = true;
  for (int form = IRC_REPORT_FORM_COUNT - 1; form >= 0; form--) {
    const char *path = destination_of(options, form);
    if (path != NULL) {
      irc_text text = {0};
      irc_document_write(&document, form, &text);
      fine &= strcmp(path, "-") == 0
                  ? irc_console_print(options->console, &text, diag)
                  : irc_file_write(path, &(irc_bytes){text.data, text.size}, 1, diag);
      irc_text_free(&text);
    }
  }
  return fine;
}

bool irc_command_report(const irc_options *options, irc_diag *diag) {
  irc_session session = {0};
  irc_subject subject;
  irc_report *report = NULL;
  bool fine = irc_check_destinations(options, diag) &&
              irc_session_open_subject(&session, options->models[0], options,
                                       options->console->start_ns, &subject, diag) &&
              (report = irc_measure(&subject, diag)) != NULL && irc_session_collect(&session, diag);
  if (fine) {
    irc_session_add_ceilings(&session, report);
    fine = irc_publish(options, (irc_document){.report = report}, diag);
  }
  irc_report_free(report);
  irc_session_close(&session);
  return fine;
}
