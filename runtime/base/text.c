// Growable text, and helpers for messages.
#include "runtime/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static char *reserve(irc_text *text, size_t size) {
  if (text->data == NULL || text->size + size >= text->capacity) {
    text->capacity = (text->size + size) * 2 + 64;
    char *data = realloc(text->data, text->capacity);
    if (data == NULL) {
      abort();
    }
    text->data = data;
  }
  return text->data + text->size;
}

void irc_text_append(irc_text *text, const void *data, size_t size) {
  char *end = reserve(text, size);
  if (size) {
    memcpy(end, data, size);
  }
  end[size] = '\0';
  text->size += size;
}

void irc_text_add(irc_text *text, const char *string) {
  irc_text_append(text, string, strlen(string));
}

void irc_text_format(irc_text *text, const char *format, ...) {
  for (size_t room = 128;;) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(reserve(text, room), room + 1, format, arguments);
    va_end(arguments);
    if (size <= room) {
      text->size += size;
      return;
    }
    room = size;
  }
}

const char *irc_text_string(const irc_text *text) {
  return text->data ? text->data : "";
}

void irc_text_free(irc_text *text) {
  free(text->data);
  *text = (irc_text){0};
}

enum { LONGEST_WORD = 63 };

// Not tolower, which depends on the locale.
static int fold_case(char c) {
  return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

// Insertions, deletions, substitutions and swaps of neighbours each count one. Case is ignored.
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
  int cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
  for (int i = 0; i <= a_length; i++) {
    for (int j = 0; j <= b_length; j++) {
      int64_t best = i + j;
      if (i > 0 && j > 0) {
        best = irc_min(cost[i - 1][j - 1] + (fold_case(a[i - 1]) != fold_case(b[j - 1])),
                       irc_min(cost[i - 1][j], cost[i][j - 1]) + 1);
      }
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        best = irc_min(best, cost[i - 2][j - 2] + 1);
      }
      cost[i][j] = (int)best;
    }
  }
  return cost[a_length][b_length];
}

// Whether `whole` is `part` with more words before or after it, as reduce_sum is to sum.
static bool has_part(const char *whole, size_t whole_length, const char *part, size_t length) {
  if (length < 3 || whole_length <= length) {
    return false;
  }
  const char *tail = whole + whole_length - length;
  return (strncmp(whole, part, length) == 0 && strchr("_./", whole[length]) != NULL) ||
         (strcmp(tail, part) == 0 && strchr("_./", tail[-1]) != NULL);
}

static void offer(irc_suggestion *suggestion, const char *candidate, int distance) {
  if (suggestion->best == NULL || distance < suggestion->distance) {
    suggestion->best = candidate;
    suggestion->distance = distance;
  }
}

// A whole word in common counts as half an edit, so distances are kept doubled.
void irc_suggest(irc_suggestion *suggestion, const char *candidate) {
  size_t length = strlen(suggestion->word);
  size_t other = strlen(candidate);
  // One edit would turn a single letter into any other.
  size_t most_edits = length > 1 ? (length + 2) / 3 : 0;
  if (has_part(candidate, other, suggestion->word, length)) {
    offer(suggestion, candidate, 1);
  }
  if (length <= LONGEST_WORD && other <= LONGEST_WORD && other <= length + most_edits &&
      length <= other + most_edits) {
    int edits = edit_distance(suggestion->word, (int)length, candidate, (int)other);
    if (edits <= (int)most_edits) {
      offer(suggestion, candidate, 2 * edits);
    }
  }
}
