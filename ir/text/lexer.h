// The tokens of IR text, and errors that point at them.
#ifndef IRC_IR_TEXT_LEXER_H
#define IRC_IR_TEXT_LEXER_H

#include "ir/module.h"
#include "runtime/base/text.h"

typedef enum {
  IRC_TOKEN_END, // also every token after an error
  IRC_TOKEN_NEWLINE,
  IRC_TOKEN_WORD,
  IRC_TOKEN_VALUE,
  IRC_TOKEN_NUMBER,
  IRC_TOKEN_STRING,
  IRC_TOKEN_SYMBOL, // one character, or the two dots of a range
} irc_token_kind;

typedef struct {
  irc_token_kind kind;
  const char *text; // in the module's source
  int length;
  int line, column;
} irc_token;

// A copy is a bookmark. Line ends inside brackets are skipped.
typedef struct {
  const irc_module *module;
  irc_diag *diag;
  irc_token token; // the next one to take
  const char *rest;
  int line, column;                   // of `rest`
  int previous_line, previous_column; // just after the last token taken
  int depth;                          // of brackets
} irc_lexer;

irc_lexer irc_lexer_open(const irc_module *module, irc_diag *diag);
irc_token irc_lexer_take(irc_lexer *lexer);

bool irc_token_is(const irc_token *token, const char *text);
// Takes the next token if it is this word or symbol.
bool irc_lexer_accept(irc_lexer *lexer, const char *text);
bool irc_lexer_expect(irc_lexer *lexer, const char *text);
// Whether the token after the next is this one.
bool irc_lexer_then(const irc_lexer *lexer, const char *text);
// Before each item of a list: takes the comma, or the closing bracket and returns false.
bool irc_lexer_more(irc_lexer *lexer, int64_t items_so_far, const char *closing);

// Fails with "expected WHAT, found ...".
bool irc_lexer_unexpected(irc_lexer *lexer, const char *what);
IRC_PRINTF(3) bool irc_lexer_fail(irc_lexer *lexer, const irc_token *at, const char *format, ...);
// Fails with "unknown KIND 'word'", and the suggestion if there is one.
bool irc_lexer_unknown(irc_lexer *lexer, const irc_token *at, const char *kind,
                       const irc_suggestion *suggestion);
// Puts an error that something else recorded at the token, and returns false.
bool irc_lexer_locate(irc_lexer *lexer, const irc_token *at);

// A word, string or value's name, without quotes, escapes or %.
char *irc_token_name(const irc_token *token, irc_arena *arena);

#endif
