// Recording errors.
#include "runtime/base/diag.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool irc_fail(irc_diag *diag, irc_status status, const char *format, ...) {
  if (irc_failed(diag)) {
    return false;
  }
  diag->status = status;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(diag->message, sizeof diag->message, format, arguments);
  va_end(arguments);
  return false;
}

void irc_diag_prefix(irc_diag *diag, const char *format, ...) {
  char prefix[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(prefix, sizeof prefix, format, arguments);
  va_end(arguments);
  size_t length = strlen(prefix);
  size_t kept = strnlen(diag->message, sizeof diag->message - length - 1);
  memmove(diag->message + length, diag->message, kept);
  memcpy(diag->message, prefix, length);
  diag->message[length + kept] = '\0';
}

void irc_diag_locate(irc_diag *diag, const char *file, int line, int column) {
  if (diag->file[0] != '\0' || file == NULL) {
    return;
  }
  snprintf(diag->file, sizeof diag->file, "%s", file);
  diag->line = line;
  diag->column = column;
}
