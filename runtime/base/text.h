// Growable text, and helpers for messages.
#ifndef IRC_RUNTIME_BASE_TEXT_H
#define IRC_RUNTIME_BASE_TEXT_H

#include "runtime/base/memory.h"

// Zero it before use. It may hold any bytes, and always ends in a NUL that `size` leaves out.
typedef struct {
  char *data;
  size_t size, capacity;
} irc_text;

void irc_text_append(irc_text *text, const void *data, size_t size);
void irc_text_add(irc_text *text, const char *string);
IRC_PRINTF(2) void irc_text_format(irc_text *text, const char *format, ...);
const char *irc_text_string(const irc_text *text);
void irc_text_free(irc_text *text);

// Finds the likeliest intended word for a misspelt one. Set `word`, then offer each candidate.
typedef struct {
  const char *word;
  const char *best; // NULL while no candidate is close enough
  int distance;
} irc_suggestion;

void irc_suggest(irc_suggestion *suggestion, const char *candidate);

#endif
