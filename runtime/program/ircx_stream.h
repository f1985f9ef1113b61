// The encoding of a .ircx file's description: numbers, strings and records.
//
// A stream either writes or reads, so that one function can spell out a record for both. Each
// function here returns what it read, or what it was given to write.
#ifndef IRC_RUNTIME_PROGRAM_IRCX_STREAM_H
#define IRC_RUNTIME_PROGRAM_IRCX_STREAM_H

#include "runtime/base/text.h"

typedef struct {
  irc_text *output; // NULL when reading
  int version;
  const char *next, *end; // the unread part of the innermost record
  size_t record_start;    // when writing: where that record's fields start
  irc_arena *arena;
  const char *fault; // the first field found wrong; all later ones read as their least value
  bool is_newer;     // the fault is something essential that this reader does not know
} irc_stream;

static inline bool irc_stream_reads(const irc_stream *s) {
  return s->output == NULL;
}

// When reading, a false condition is a fault at the field.
void irc_stream_require(irc_stream *s, bool condition, const char *field);
// Likewise, for a file that is sound but needs a later irc.
void irc_stream_require_known(irc_stream *s, bool condition, const char *what);

int64_t irc_stream_integer(irc_stream *s, int64_t value, int64_t least, int64_t most,
                           const char *field);
// Not negative.
double irc_stream_amount(irc_stream *s, double value, const char *field);
const char *irc_stream_string(irc_stream *s, const char *value, bool optional, const char *field);
// Of records that follow.
int irc_stream_count(irc_stream *s, int value, const char *field);

// A record has its length in front, so that a reader can pass over fields that were added after
// its time. Version 1 has the fields alone.
typedef struct {
  const char *essential_end, *outer_end;
  size_t outer_start;
} irc_record;

irc_record irc_record_begin(irc_stream *s, const char *field);
void irc_record_end(irc_stream *s, irc_record record, const char *field);

// Guards a field that was added to a record: older files end before it, and leave it zero.
static inline bool irc_record_has_more(const irc_stream *s) {
  return !irc_stream_reads(s) || (s->version > 1 && s->next < s->end);
}

// When writing: a reader that does not know every field of the record so far must refuse the file.
// Call it after an added field whose value changes what the program does.
void irc_record_mark_essential(irc_stream *s);

#endif
