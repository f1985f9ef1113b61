// The encoding of a .ircx file's description. Both architectures are little-endian.
#include "runtime/program/ircx_stream.h"

#include <limits.h>
#include <string.h>

void irc_stream_require(irc_stream *s, bool condition, const char *field) {
  if (!condition && s->fault == NULL && irc_stream_reads(s)) {
    s->fault = field;
  }
}

void irc_stream_require_known(irc_stream *s, bool condition, const char *what) {
  s->is_newer |= !condition && s->fault == NULL;
  irc_stream_require(s, condition, what);
}

int64_t irc_stream_integer(irc_stream *s, int64_t value, int64_t least, int64_t most,
                           const char *field) {
  if (!irc_stream_reads(s)) {
    irc_text_append(s->output, &value, sizeof value);
    return value;
  }
  irc_stream_require(s, (size_t)(s->end - s->next) >= sizeof value, field);
  if (s->fault == NULL) {
    memcpy(&value, s->next, sizeof value);
    s->next += sizeof value;
    irc_stream_require(s, value >= least && value <= most, field);
  }
  return s->fault == NULL ? value : least;
}

double irc_stream_amount(irc_stream *s, double value, const char *field) {
  int64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  bits = irc_stream_integer(s, bits, INT64_MIN, INT64_MAX, field);
  memcpy(&value, &bits, sizeof bits);
  irc_stream_require(s, value >= 0, field);
  return value;
}

// The bytes that are left after this many more numbers.
static int64_t room_after(const irc_stream *s, int numbers) {
  return irc_stream_reads(s) ? s->end - s->next - numbers * (int64_t)sizeof(int64_t) : 0;
}

// Its length, or -1 for none, then its bytes.
const char *irc_stream_string(irc_stream *s, const char *value, bool optional, const char *field) {
  int64_t length = value != NULL ? (int64_t)strlen(value) : -optional;
  length = irc_stream_integer(s, length, -optional, room_after(s, 1), field);
  if (length <= 0) {
    return length == 0 ? "" : NULL;
  }
  if (!irc_stream_reads(s)) {
    irc_text_append(s->output, value, (size_t)length);
    return value;
  }
  char *copy = irc_arena_allocate(s->arena, (size_t)length + 1);
  memcpy(copy, s->next, (size_t)length);
  s->next += length;
  return copy;
}

// Every record takes at least eight bytes, which bounds what a false count can allocate.
int irc_stream_count(irc_stream *s, int value, const char *field) {
  return (int)irc_stream_integer(s, value, 0, irc_min(room_after(s, 0) / 8, INT_MAX / 2), field);
}

// A record starts with the length of its fields, then the length of the essential ones.
enum { LENGTH_BEFORE_FIELDS = 16, ESSENTIAL_BEFORE_FIELDS = 8 };

irc_record irc_record_begin(irc_stream *s, const char *field) {
  irc_record record = {s->next, s->end, s->record_start};
  if (s->version == 1) {
    return record;
  }
  int64_t length = irc_stream_integer(s, 0, 0, room_after(s, 2), field);
  int64_t essential = irc_stream_integer(s, 0, 0, length, field);
  if (!irc_stream_reads(s)) {
    s->record_start = s->output->size;
  } else if (s->fault == NULL) {
    record.essential_end = s->next + essential;
    s->end = s->next + length;
  }
  return record;
}

static void write_length(irc_stream *s, size_t before_fields) {
  uint64_t length = s->output->size - s->record_start;
  memcpy(s->output->data + s->record_start - before_fields, &length, sizeof length);
}

void irc_record_mark_essential(irc_stream *s) {
  if (!irc_stream_reads(s)) {
    write_length(s, ESSENTIAL_BEFORE_FIELDS);
  }
}

void irc_record_end(irc_stream *s, irc_record record, const char *field) {
  if (!irc_stream_reads(s)) {
    write_length(s, LENGTH_BEFORE_FIELDS);
    s->record_start = record.outer_start;
  } else if (s->version > 1) {
    irc_stream_require_known(s, s->next >= record.essential_end, field);
    s->next = s->end;
    s->end = record.outer_end;
  }
}
