// The state of parsing one function, and its parts.
#ifndef IRC_IR_TEXT_SCOPE_H
#define IRC_IR_TEXT_SCOPE_H

#include "ir/text/parser.h"

typedef struct {
  irc_token token;
  const char *name;
  bool typed;
  irc_type type;
  irc_token type_token;
} irc_definition;

// A `layout` or an `offset`, for one result.
typedef struct {
  irc_token token;
  int result;
  bool is_layout;
  irc_attr value;
} irc_placement;

typedef struct {
  irc_parser *p;
  irc_lexer *lexer;
  irc_builder b;
  bool is_entry;
  irc_table values;
  IRC_VECTOR(const char *) names;

  // The instruction being read.
  irc_op op;
  irc_token op_token;
  irc_arena scratch;
  IRC_VECTOR(irc_definition) results;
  IRC_VECTOR(irc_value) operands;   // IRC_NO_VALUE for a bare number
  IRC_VECTOR(irc_literal) literals; // the bare numbers, in order
  IRC_VECTOR(irc_attr) attrs;
  IRC_VECTOR(irc_placement) placements;
} irc_scope;

// scope.c: the names of values. A use gives IRC_NO_VALUE after an error.
bool irc_scope_at_value(irc_scope *s);
bool irc_parse_definition(irc_scope *s, irc_definition *d);
bool irc_scope_define(irc_scope *s, const irc_definition *d, irc_value value);
irc_value irc_parse_use(irc_scope *s);
void irc_scope_suggest_states(const irc_scope *s, irc_suggestion *suggestion);

// parse_instruction.c: an instruction, and the parts that a parameter or a store has too.
bool irc_parse_instruction(irc_scope *s);
void irc_scope_begin_line(irc_scope *s);
bool irc_parse_attr(irc_scope *s);
// Gives the line's layouts and offsets to its results, from `first` on.
bool irc_scope_place(irc_scope *s, irc_value first);
irc_origin irc_scope_new_origin(irc_scope *s, const char *name);

#endif
