// Turning a text file's bytes into UTF-8 with plain line ends.
#include "ir/text/decode.h"

#include "runtime/base/limits.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

// A program starts with a byte-order mark or an ASCII character, whose zeros tell as much.
static const char *encoding_of(const uint8_t *bytes, size_t size) {
  uint8_t b[4] = {1, 1, 1, 1};
  memcpy(b, bytes, size < sizeof b ? size : sizeof b);
  if ((b[0] == 0xff && b[1] == 0xfe) || (b[0] != 0 && b[1] == 0)) {
    return b[2] == 0 && b[3] == 0 ? "UTF-32LE" : "UTF-16LE";
  }
  if (b[0] == 0 || (b[0] == 0xfe && b[1] == 0xff)) {
    return b[1] == 0 ? "UTF-32BE" : "UTF-16BE";
  }
  return "UTF-8";
}

static bool open_converter(const char *encoding, iconv_t *converter, irc_diag *diag) {
  *converter = iconv_open("UTF-8", encoding);
  return (intptr_t)*converter != -1 ||
         irc_fail(diag, IRC_UNAVAILABLE, "the C library cannot convert from %s", encoding);
}

// Stops at the end, or at the first byte that is not in the encoding. Returns the bytes taken.
static size_t convert(iconv_t converter, const char *bytes, size_t size, irc_text *text) {
  char *in = (char *)bytes;
  for (bool more = true; more;) {
    char block[4096];
    char *out = block;
    size_t room = sizeof block;
    more = iconv(converter, &in, &size, &out, &room) == (size_t)-1 && errno == E2BIG;
    irc_text_append(text, block, sizeof block - room);
  }
  return (size_t)(in - bytes);
}

static bool convert_file(const char *bytes, size_t size, irc_text *text, irc_diag *diag) {
  const char *encoding = encoding_of((const uint8_t *)bytes, size);
  iconv_t converter = NULL;
  iconv_t latin1 = NULL;
  if (!open_converter(encoding, &converter, diag)) {
    return false;
  }
  size_t done = convert(converter, bytes, size, text);
  if (done < size && strcmp(encoding, "UTF-8") != 0) {
    irc_fail(diag, IRC_BAD_INPUT, "this is a binary file, or %s text that is damaged at byte %zu",
             encoding, done);
  } else if (done < size && open_converter("ISO-8859-1", &latin1, diag)) {
    while (done < size) {
      done += convert(latin1, bytes + done, 1, text);
      done += convert(converter, bytes + done, size - done, text);
    }
    iconv_close(latin1);
  }
  iconv_close(converter);
  return !irc_failed(diag);
}

// Also drops a byte-order mark, and DOS's mark for the end of a file.
static void unify_line_ends(irc_text *text) {
  static const char mark[] = "\xef\xbb\xbf";
  const char *in = text->data;
  const char *end = in + text->size - (in[text->size - 1] == '\x1a');
  char *out = text->data;
  while (strncmp(in, mark, strlen(mark)) == 0) {
    in += strlen(mark);
  }
  for (; in < end; in++) {
    // CR CR LF, from converting CRLF twice, is one line end. CR CR alone is two.
    if (*in != '\r') {
      *out++ = *in;
    } else if (in[1] != '\n' && (in[1] != '\r' || in[2] != '\n')) {
      *out++ = '\n';
    }
  }
  *out = '\0';
  text->size = (size_t)(out - text->data);
}

bool irc_decode_text(const void *bytes, size_t size, irc_text *text, irc_diag *diag) {
  if (size > IRC_MAX_TEXT_BYTES) {
    return irc_fail(diag, IRC_BAD_INPUT, "the file is past the limit of 1 GiB of IR text");
  }
  if (size == 0) {
    irc_text_add(text, "");
    return true;
  }
  if (!convert_file(bytes, size, text, diag)) {
    return false;
  }
  if (strlen(text->data) < text->size) {
    return irc_fail(diag, IRC_BAD_INPUT, "this is a binary file, not IR text");
  }
  unify_line_ends(text);
  return true;
}
