// Showing users' text on a terminal, where it must not act as a control sequence.
#include "runtime/base/printable.h"

#include <string.h>

int irc_utf8_read(const char *bytes, size_t size, uint32_t *code) {
  static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
  *code = (uint8_t)bytes[0];
  if (*code < 0x80) {
    return 1;
  }
  int length = 1 + (*code >= 0xc0) + (*code >= 0xe0) + (*code >= 0xf0);
  if (length == 1 || (size_t)length > size || *code >= 0xf8) {
    return 0;
  }
  *code &= 0x7fU >> length;
  for (int i = 1; i < length; i++) {
    if ((bytes[i] & 0xc0) != 0x80) {
      return 0;
    }
    *code = *code << 6 | (bytes[i] & 0x3fU);
  }
  return *code >= lowest[length] && irc_is_character(*code) ? length : 0;
}

void irc_text_add_valid(irc_text *text, const char *bytes, size_t size) {
  for (size_t at = 0; at < size;) {
    uint32_t character = 0;
    size_t length = (size_t)irc_utf8_read(bytes + at, size - at, &character);
    irc_text_append(text, length ? bytes + at : "\xef\xbf\xbd", length ? length : 3);
    at += length ? length : 1;
  }
}

static bool is_control(uint32_t c) {
  return c < 0x20 || (c >= 0x7f && c <= 0x9f) || (c >= 0x2028 && c <= 0x202e) ||
         (c >= 0x2066 && c <= 0x2069);
}

// `kept` is the one control character to let through, or NUL.
static void add_escaped(irc_text *text, const char *string, char kept) {
  while (*string != '\0') {
    uint32_t character = 0;
    int length = irc_utf8_read(string, SIZE_MAX, &character);
    if (length == 0 || (is_control(character) && *string != kept)) {
      irc_text_format(text, "\\x%02x", (unsigned char)*string++);
    } else {
      irc_text_append(text, string, (size_t)length);
      string += length;
    }
  }
}

void irc_text_add_printable(irc_text *text, const char *string) {
  add_escaped(text, string, '\0');
}

void irc_text_add_printable_lines(irc_text *text, const char *string) {
  add_escaped(text, string, '\n');
}

// The main blocks of combining marks, and of East Asian and emoji characters. wcwidth would depend
// on the locale.
static int character_width(uint32_t c) {
  if (c >= 0x300 && c <= 0x36f) {
    return 0;
  }
  bool wide = (c >= 0x1100 && c <= 0x115f) || (c >= 0x2e80 && c <= 0xa4cf) ||
              (c >= 0xac00 && c <= 0xd7a3) || (c >= 0xf900 && c <= 0xfaff) ||
              (c >= 0xff01 && c <= 0xff60) || (c >= 0x1f300 && c <= 0x1faff) ||
              (c >= 0x20000 && c <= 0x3fffd);
  return wide ? 2 : 1;
}

int irc_printable_width(const char *string) {
  int width = 0;
  while (*string != '\0') {
    uint32_t character = 0;
    string += irc_max(irc_utf8_read(string, SIZE_MAX, &character), 1);
    width += character_width(character);
  }
  return width;
}

void irc_text_add_column(irc_text *text, const char *string, int width) {
  irc_text printable = {0};
  irc_text_add_printable(&printable, string);
  const char *next = irc_text_string(&printable);
  int whole = irc_printable_width(next);
  // Names in a model differ at their ends more than at their starts.
  int head = whole <= width ? whole : (width - 2) / 3;
  int tail = whole <= width ? 0 : width - 2 - head;
  int written = 0;
  for (int position = 0; *next != '\0';) {
    uint32_t character = 0;
    int length = irc_utf8_read(next, SIZE_MAX, &character);
    int columns = character_width(character);
    if (position + columns <= head || position >= whole - tail) {
      irc_text_append(text, next, (size_t)length);
      written += columns;
    } else if (position <= head) {
      irc_text_add(text, "..");
      written += 2;
    }
    position += columns;
    next += length;
  }
  irc_text_format(text, "%*s", width - written, "");
  irc_text_free(&printable);
}

uint32_t irc_utf8_next(const char **string) {
  uint32_t character = 0;
  int length = irc_utf8_read(*string, SIZE_MAX, &character);
  *string += irc_max(length, 1);
  return length ? character : 0xfffd;
}

static void add_excerpt(const irc_diag *diag, irc_text *text) {
  char line[sizeof diag->excerpt];
  memcpy(line, diag->excerpt, sizeof line);
  line[strcspn(line, "\r\n")] = '\0';
  for (char *tab = line; (tab = strchr(tab, '\t')) != NULL;) {
    *tab = ' ';
  }
  irc_text_add_printable(text, line);
  irc_text_add(text, "\n");
  if (diag->excerpt_column < 1 || diag->excerpt_column > (int)sizeof line) {
    return;
  }
  line[diag->excerpt_column - 1] = '\0';
  irc_text before = {0};
  irc_text_add_printable(&before, line);
  irc_text_format(text, "%*s^\n", irc_printable_width(irc_text_string(&before)), "");
  irc_text_free(&before);
}

void irc_diag_render(const irc_diag *diag, const char *program, irc_text *text) {
  irc_text_add_printable(text, diag->file[0] != '\0' ? diag->file : program);
  if (diag->line > 0) {
    irc_text_format(text, ":%d", diag->line);
  }
  if (diag->line > 0 && diag->column > 0) {
    irc_text_format(text, ":%d", diag->column);
  }
  irc_text_add(text, ": error: ");
  irc_text_add_printable_lines(text, diag->message);
  irc_text_add(text, "\n");
  if (diag->excerpt[0] != '\0') {
    add_excerpt(diag, text);
  }
}

void irc_text_add_quoted(irc_text *text, const char *string) {
  irc_text escaped = {0};
  for (; *string != '\0'; string++) {
    irc_text_append(&escaped, "\\", *string == '"' || *string == '\\');
    irc_text_append(&escaped, string, 1);
  }
  irc_text_add(text, "\"");
  irc_text_add_printable(text, irc_text_string(&escaped));
  irc_text_add(text, "\"");
  irc_text_free(&escaped);
}

static void add_name(irc_text *text, const char *name, bool is_value) {
  size_t plain = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.");
  if (plain > 0 && name[plain] == '\0' && (is_value || (*name > '9' && !strchr(name, '.')))) {
    irc_text_add(text, name);
  } else {
    irc_text_add_quoted(text, name);
  }
}

void irc_text_add_word(irc_text *text, const char *word) {
  add_name(text, word, false);
}

void irc_text_add_value(irc_text *text, const char *name) {
  irc_text_add(text, "%");
  add_name(text, name, true);
}
