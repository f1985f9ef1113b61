// Showing users' text on a terminal, where it must not act as a control sequence.
#ifndef IRC_RUNTIME_BASE_PRINTABLE_H
#define IRC_RUNTIME_BASE_PRINTABLE_H

#include "runtime/base/text.h"

// Adds the string with \xNN for each byte of a control character, of a character that changes the
// direction of text, or of malformed UTF-8.
void irc_text_add_printable(irc_text *text, const char *string);
// The same, but keeps line breaks.
void irc_text_add_printable_lines(irc_text *text, const char *string);

// The terminal columns that a printable string takes.
int irc_printable_width(const char *string);

// Adds the string printably in exactly `width` columns: padded, or with its middle left out.
void irc_text_add_column(irc_text *text, const char *string, int width);

static inline bool irc_is_character(uint32_t code) {
  return code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
}

// Reads the UTF-8 character at the start of `size` bytes, never past a NUL. Returns its length, or
// 0 if it is malformed.
int irc_utf8_read(const char *bytes, size_t size, uint32_t *code);

// Adds the bytes, with U+FFFD for each that is malformed UTF-8.
void irc_text_add_valid(irc_text *text, const char *bytes, size_t size);

// Steps over one character and returns it. A byte of malformed UTF-8 gives U+FFFD.
uint32_t irc_utf8_next(const char **string);

// Adds "FILE:LINE:COLUMN: error: MESSAGE", the line and a caret. `program` stands in for the place
// when the error has none.
void irc_diag_render(const irc_diag *diag, const char *program, irc_text *text);

void irc_text_add_quoted(irc_text *text, const char *string);
// These add quotes where they are needed.
void irc_text_add_word(irc_text *text, const char *word);
void irc_text_add_value(irc_text *text, const char *name);

#endif
