// Turning a text file's bytes into UTF-8 with plain line ends.
#include "ir/text/decode.h"

#include "runtime/base/limits.h"
#include "runtime/base/printable.h"

#include <string.h>

enum { BYTE_ORDER_MARK = 0xfeff, REPLACEMENT = 0xfffd, END_OF_FILE_MARK = 0x1a };

static void add_utf8(irc_text *text, uint32_t code) {
  int length = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  uint8_t bytes[4] = {0};
  for (int i = length - 1; i > 0; i--, code >>= 6) {
    bytes[i] = (uint8_t)(0x80 | (code & 0x3f));
  }
  bytes[0] = (uint8_t)(length == 1 ? code : code | 0xff00U >> length);
  irc_text_append(text, bytes, (size_t)length);
}

typedef struct {
  const uint8_t *next, *end;
  int width; // of a code unit, in bytes
  bool big_endian;
} reader;

static uint32_t take_unit(reader *r) {
  uint32_t unit = 0;
  for (int i = 0; i < r->width && r->next < r->end; i++) {
    unit |= (uint32_t)*r->next++ << 8 * (r->big_endian ? r->width - 1 - i : i);
  }
  return unit;
}

static uint32_t take_character(reader *r) {
  uint32_t code = 0;
  if (r->width == 1) {
    int length = irc_utf8_read((const char *)r->next, (size_t)(r->end - r->next), &code);
    r->next += length;
    return length ? code : *r->next++;
  }
  code = take_unit(r);
  reader ahead = *r;
  uint32_t low = code >> 10 == 0xd800 >> 10 ? take_unit(&ahead) : 0;
  if (low >> 10 == 0xdc00 >> 10) {
    *r = ahead;
    return 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
  }
  return irc_is_character(code) ? code : REPLACEMENT;
}

// A program starts with an ASCII character, so its first unit shows the encoding as a mark would.
static reader open_reader(const uint8_t *bytes, size_t size) {
  for (int form = 0; form < 4; form++) {
    reader r = {bytes, bytes + size, form < 2 ? 4 : 2, form % 2 == 1};
    reader ahead = r;
    uint32_t first = size >= (size_t)r.width ? take_unit(&ahead) : 0;
    if (first == BYTE_ORDER_MARK || (first > 0 && first < 0x80)) {
      return r;
    }
  }
  return (reader){bytes, bytes + size, 1};
}

// Copies a run of printable ASCII, which is nearly all of a program.
static void take_plain_run(reader *r, irc_text *text) {
  const uint8_t *start = r->next;
  while (r->width == 1 && r->next < r->end && *r->next >= ' ' && *r->next < 0x80) {
    r->next++;
  }
  irc_text_append(text, start, (size_t)(r->next - start));
}

bool irc_decode_text(const void *bytes, size_t size, irc_text *text, irc_diag *diag) {
  if (size > IRC_MAX_TEXT_BYTES) {
    return irc_fail(diag, IRC_BAD_INPUT, "the file is past the limit of 1 GiB of IR text");
  }
  reader r = open_reader(size ? bytes : "", size);
  size_t after_return = SIZE_MAX; // the text's size just after a carriage return
  for (take_plain_run(&r, text); r.next < r.end; take_plain_run(&r, text)) {
    uint32_t code = take_character(&r);
    if (code == 0) {
      return irc_fail(diag, IRC_BAD_INPUT, "this is a binary file, not IR text");
    }
    bool ended_already = text->size == after_return && (code == '\n' || code == '\r');
    // CR CR LF, from converting CRLF twice, is one line end. CR CR alone is two.
    reader ahead = r;
    if (code == '\r' && ended_already) {
      ended_already = take_unit(&ahead) == '\n';
    }
    bool mark = (code == BYTE_ORDER_MARK && text->size == 0) ||
                (code == END_OF_FILE_MARK && r.next == r.end);
    if (!ended_already && !mark) {
      add_utf8(text, code == '\r' ? '\n' : code);
    }
    after_return = code == '\r' ? text->size : SIZE_MAX;
  }
  return true;
}
