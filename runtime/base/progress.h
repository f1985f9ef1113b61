// How a library tells its caller what is happening, since it never prints.
#ifndef IRC_RUNTIME_BASE_PROGRESS_H
#define IRC_RUNTIME_BASE_PROGRESS_H

#include "runtime/base/diag.h"

#include <stddef.h>

// Either callback may be NULL. Both are called on the caller's thread.
typedef struct {
  void (*step)(void *context, const char *stage, double fraction_done);
  void (*note)(void *context, const char *message);
  void *context;
  const volatile int *stop; // or NULL
} irc_progress;

static inline void irc_progress_step(const irc_progress *progress, const char *stage,
                                     double fraction_done) {
  if (progress->step != NULL) {
    progress->step(progress->context, stage, fraction_done);
  }
}

// A step at which the work can be given up. Fails if the caller has asked for that.
static inline bool irc_progress_go_on(const irc_progress *progress, const char *stage,
                                      double fraction_done, irc_diag *diag) {
  irc_progress_step(progress, stage, fraction_done);
  return progress->stop == NULL || !*progress->stop ||
         irc_fail(diag, IRC_UNAVAILABLE, "stopped at the caller's request");
}

static inline void irc_progress_note(const irc_progress *progress, const char *message) {
  if (progress->note != NULL) {
    progress->note(progress->context, message);
  }
}

#endif
