// Errors. A function that can fail takes an irc_diag, fills it, and returns false or NULL.
#ifndef IRC_RUNTIME_BASE_DIAG_H
#define IRC_RUNTIME_BASE_DIAG_H

#include <stdbool.h>

#define IRC_PRINTF(position) __attribute__((format(printf, position, (position) + 1)))

// The values are the tools' exit statuses.
typedef enum {
  IRC_OK = 0,
  IRC_CHECK_FAILED = 1,
  IRC_BAD_INPUT = 2,
  IRC_UNAVAILABLE = 3,
} irc_status;

// Zero it before use. It owns no memory.
typedef struct irc_diag {
  irc_status status;
  char message[4096];
  char file[1024];    // empty when the error belongs to no file
  int line, column;   // from 1; 0 when unknown
  char excerpt[256];  // the line at fault, or the part of it round the column
  int excerpt_column; // where the caret goes under the excerpt, from 1
} irc_diag;

// Records an error and returns false. The first error stands: later ones are its consequences.
IRC_PRINTF(3) bool irc_fail(irc_diag *diag, irc_status status, const char *format, ...);

// Puts context, such as "node 'fc': ", in front of the recorded message.
IRC_PRINTF(2) void irc_diag_prefix(irc_diag *diag, const char *format, ...);

// Gives the recorded error a place, unless it has one.
void irc_diag_locate(irc_diag *diag, const char *file, int line, int column);

static inline bool irc_failed(const irc_diag *diag) {
  return diag->status != IRC_OK;
}

// The public functions start with this, so that their callers may use a diag again.
static inline void irc_diag_clear(irc_diag *diag) {
  if (irc_failed(diag)) {
    *diag = (irc_diag){IRC_OK};
  }
}

#endif
