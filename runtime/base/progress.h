// How a library tells its caller what is happening, since it never prints.
#ifndef IRC_RUNTIME_BASE_PROGRESS_H
#define IRC_RUNTIME_BASE_PROGRESS_H

#include <stddef.h>

// Either callback may be NULL. Both are called on the caller's thread.
typedef struct {
  void (*step)(void *context, const char *stage, double fraction_done);
  void (*note)(void *context, const char *message);
  void *context;
} irc_progress;

static inline void irc_progress_step(const irc_progress *progress, const char *stage,
                                     double fraction_done) {
  if (progress->step != NULL) {
    progress->step(progress->context, stage, fraction_done);
  }
}

static inline void irc_progress_note(const irc_progress *progress, const char *message) {
  if (progress->note != NULL) {
    progress->note(progress->context, message);
  }
}

#endif
