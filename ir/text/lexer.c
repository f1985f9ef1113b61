// The tokens of IR text, and errors that point at them.
#include "ir/text/lexer.h"

#include "runtime/base/limits.h"
#include "runtime/base/printable.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool irc_lexer_locate(irc_lexer *lexer, const irc_token *at) {
  irc_diag_at_text(lexer->diag, lexer->module, at->line, at->column);
  lexer->token.kind = IRC_TOKEN_END;
  return false;
}

bool irc_lexer_fail(irc_lexer *lexer, const irc_token *at, const char *format, ...) {
  char message[sizeof lexer->diag->message];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  irc_fail(lexer->diag, IRC_BAD_INPUT, "%s", message);
  return irc_lexer_locate(lexer, at);
}

bool irc_lexer_unknown(irc_lexer *lexer, const irc_token *at, const char *kind,
                       const irc_suggestion *suggestion) {
  const char *sigil = at->kind == IRC_TOKEN_VALUE ? "%" : "";
  if (suggestion->best == NULL) {
    return irc_lexer_fail(lexer, at, "unknown %s '%s%s'", kind, sigil, suggestion->word);
  }
  return irc_lexer_fail(lexer, at, "unknown %s '%s%s'; did you mean '%s%s'?", kind, sigil,
                        suggestion->word, sigil, suggestion->best);
}

bool irc_lexer_unexpected(irc_lexer *lexer, const char *what) {
  irc_token at = lexer->token;
  bool at_end = at.kind == IRC_TOKEN_END;
  // Inside brackets the next token may be on a later line, but what is missing belongs on this one.
  bool line_ended = lexer->depth > 0 && at.line > lexer->previous_line;
  if ((line_ended || at_end) && lexer->previous_line > 0) {
    at.line = lexer->previous_line;
    at.column = lexer->previous_column;
  }
  if (line_ended || at_end || at.kind == IRC_TOKEN_NEWLINE) {
    return irc_lexer_fail(lexer, &at, "expected %s, found the end of the %s", what,
                          at_end ? "file" : "line");
  }
  return irc_lexer_fail(lexer, &at, "expected %s, found '%.*s'", what, (int)irc_min(at.length, 64),
                        at.text);
}

// The C library's character classes depend on the locale.
static bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

static uint32_t character_at(const char *text, int *length) {
  uint32_t code = 0;
  *length = (int)irc_max(irc_utf8_read(text, 4, &code), 1);
  return code;
}

static bool is_space(uint32_t code) {
  return code == ' ' || code == '\t' || code == '\f' || code == '\v' || code == 0xa0 ||
         (code >= 0x2000 && code <= 0x200b) || code == 0x202f || code == 0x3000 || code == 0xfeff;
}

// Past ASCII, all but the spaces and punctuation that word processors put in.
static bool is_letter(uint32_t code) {
  if (code < 0x80) {
    return code == '_' || ((code | 0x20) >= 'a' && (code | 0x20) <= 'z');
  }
  return code > 0xa0 && !is_space(code) && code != 0x2212 && (code < 0x2000 || code > 0x206f);
}

static const char *skip_name(const char *text, bool dots) {
  int length = 0;
  while (is_letter(character_at(text, &length)) || is_digit(*text) || (dots && *text == '.')) {
    text += length;
  }
  return text;
}

// Takes in any letters, so that `2x` is one bad number.
static const char *skip_number(const char *text) {
  const char *whole = skip_name(text, false);
  if (whole[0] == '.' && whole[1] == '.') {
    return whole;
  }
  text = skip_name(text, true);
  bool exponent = (text[-1] | 0x20) == 'e' && (*text == '+' || *text == '-');
  return exponent ? skip_name(text + 1, true) : text;
}

static int hex_digit(char c) {
  if (is_digit(c)) {
    return c - '0';
  }
  return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

// Reads one byte of a string, and moves past it. Returns 0 for a bad escape.
static char string_byte(const char **text) {
  const char *at = *text;
  if (*at != '\\') {
    return *(*text)++;
  }
  if (at[1] == '"' || at[1] == '\\') {
    *text += 2;
    return at[1];
  }
  if (at[1] != 'x' || hex_digit(at[2]) < 0 || hex_digit(at[3]) < 0) {
    return 0;
  }
  *text += 4;
  return (char)(hex_digit(at[2]) * 16 + hex_digit(at[3]));
}

static const char *skip_string(irc_lexer *lexer, const char *text) {
  for (text++; *text != '"';) {
    if (*text == '\0' || *text == '\n') {
      irc_lexer_fail(lexer, &lexer->token, "this string has no closing quote");
      return text;
    }
    if (string_byte(&text) == 0) {
      irc_lexer_fail(lexer, &lexer->token,
                     "this string has a bad escape; there are \\\", \\\\ and \\x01 to \\xff");
      return text;
    }
  }
  return text + 1;
}

static const char *skip_symbol(irc_lexer *lexer, const char *text) {
  int length = 0;
  uint32_t code = character_at(text, &length);
  if (code == '\'' || (code >= 0x2018 && code <= 0x201f)) {
    irc_lexer_fail(lexer, &lexer->token, "a string takes plain double quotes: \"");
  } else if (code >= 0x7f || code < ' ') {
    bool dash = code == 0x2212 || (code >= 0x2010 && code <= 0x2015);
    const char *hint = code == '\033' ? "; is this coloured terminal output?" : "";
    irc_lexer_fail(lexer, &lexer->token, "unexpected character U+%04X%s", code,
                   dash ? "; a minus sign is '-'" : hint);
  } else if (code == '/' && text[1] == '/') {
    irc_lexer_fail(lexer, &lexer->token, "unexpected '//'; a comment starts with '#'");
  }
  return text + length;
}

static void move_to(irc_lexer *lexer, const char *end) {
  for (; lexer->rest < end; lexer->rest++) {
    bool ends_line = *lexer->rest == '\n';
    lexer->line += ends_line;
    lexer->column = ends_line ? 1 : lexer->column + ((*lexer->rest & 0xc0) != 0x80);
  }
}

static void skip_blanks(irc_lexer *lexer) {
  for (int length = 0;; move_to(lexer, lexer->rest + length)) {
    uint32_t code = character_at(lexer->rest, &length);
    if (code == '#') {
      length = (int)strcspn(lexer->rest, "\n");
    } else if (!is_space(code) && (code != '\n' || lexer->depth == 0)) {
      return;
    }
  }
}

static void scan(irc_lexer *lexer) {
  skip_blanks(lexer);
  const char *text = lexer->rest;
  const char *end = text;
  irc_token *token = &lexer->token;
  *token = (irc_token){IRC_TOKEN_END, text, 0, lexer->line, lexer->column};
  if (*text == '\0' || irc_failed(lexer->diag)) {
    return;
  }
  if (*text == '\n') {
    token->kind = IRC_TOKEN_NEWLINE;
    end++;
  } else if (*text == '"') {
    token->kind = IRC_TOKEN_STRING;
    end = skip_string(lexer, text);
  } else if (*text == '%' && (text[1] == '"' || skip_name(text + 1, true) > text + 1)) {
    token->kind = IRC_TOKEN_VALUE;
    end = text[1] == '"' ? skip_string(lexer, text + 1) : skip_name(text + 1, true);
  } else if (text[0] == '.' && text[1] == '.' && text[2] != '.') {
    token->kind = IRC_TOKEN_SYMBOL;
    end += 2;
  } else if (is_digit(text[*text == '.'])) {
    token->kind = IRC_TOKEN_NUMBER;
    end = skip_number(text);
  } else {
    end = skip_name(text, false);
    token->kind = end > text ? IRC_TOKEN_WORD : IRC_TOKEN_SYMBOL;
    end = end > text ? end : skip_symbol(lexer, text);
  }
  token->length = (int)(end - text);
  move_to(lexer, end);
}

irc_lexer irc_lexer_open(const irc_module *module, irc_diag *diag) {
  irc_lexer lexer = {module, diag, .rest = module->source, .line = 1, .column = 1};
  scan(&lexer);
  return lexer;
}

irc_token irc_lexer_take(irc_lexer *lexer) {
  irc_token token = lexer->token;
  if (token.kind == IRC_TOKEN_SYMBOL) {
    lexer->depth += *token.text == '(' || *token.text == '[';
    lexer->depth -= lexer->depth > 0 && (*token.text == ')' || *token.text == ']');
  }
  if (lexer->depth > IRC_MAX_NESTING) {
    irc_lexer_fail(lexer, &token, "brackets nest past the limit of %d deep", IRC_MAX_NESTING);
  }
  if (token.kind != IRC_TOKEN_NEWLINE && token.kind != IRC_TOKEN_END) {
    lexer->previous_line = lexer->line;
    lexer->previous_column = lexer->column;
  }
  scan(lexer);
  return token;
}

bool irc_token_is(const irc_token *token, const char *text) {
  return token->kind != IRC_TOKEN_END && *token->text == *text &&
         strncmp(token->text, text, (size_t)token->length) == 0 && text[token->length] == '\0';
}

bool irc_lexer_accept(irc_lexer *lexer, const char *text) {
  bool found = irc_token_is(&lexer->token, text);
  if (found) {
    irc_lexer_take(lexer);
  }
  return found;
}

bool irc_lexer_expect(irc_lexer *lexer, const char *text) {
  if (irc_lexer_accept(lexer, text)) {
    return true;
  }
  char quoted[32];
  snprintf(quoted, sizeof quoted, "'%s'", text);
  return irc_lexer_unexpected(lexer, quoted);
}

bool irc_lexer_then(const irc_lexer *lexer, const char *text) {
  irc_lexer ahead = *lexer;
  irc_lexer_take(&ahead);
  return irc_token_is(&ahead.token, text);
}

bool irc_lexer_more(irc_lexer *lexer, int64_t items_so_far, const char *closing) {
  bool separated = items_so_far == 0 || irc_lexer_accept(lexer, ",");
  if (irc_lexer_accept(lexer, closing) || irc_failed(lexer->diag)) {
    return false;
  }
  return separated || irc_lexer_unexpected(lexer, *closing == ')' ? "',' or ')'" : "',' or ']'");
}

char *irc_token_name(const irc_token *token, irc_arena *arena) {
  const char *text = token->text + (token->kind == IRC_TOKEN_VALUE);
  const char *end = token->text + token->length;
  char *name = irc_arena_allocate(arena, (size_t)token->length + 1);
  if (token->kind == IRC_TOKEN_END || *text != '"') {
    return memcpy(name, text, (size_t)(end - text));
  }
  text++;
  for (char *next = name; text < end - 1; next++) {
    *next = string_byte(&text);
  }
  return name;
}
