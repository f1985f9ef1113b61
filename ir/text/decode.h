// Turning a text file's bytes into UTF-8 with plain line ends.
#ifndef IRC_IR_TEXT_DECODE_H
#define IRC_IR_TEXT_DECODE_H

#include "runtime/base/text.h"

// Takes UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, and LF, CRLF or CR. A byte that
// is not UTF-8 is read as Latin-1. Fails on what is not text.
bool irc_decode_text(const void *bytes, size_t size, irc_text *text, irc_diag *diag);

#endif
