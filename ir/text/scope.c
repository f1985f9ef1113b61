// The names of a function's values: defining them, and finding them or the states.
#include "ir/text/scope.h"

bool irc_scope_at_value(irc_scope *s) {
  return s->lexer->token.kind == IRC_TOKEN_VALUE ||
         irc_lexer_unexpected(s->lexer, "a value, such as %x");
}

bool irc_parse_definition(irc_scope *s, irc_definition *d) {
  if (!irc_scope_at_value(s)) {
    return false;
  }
  *d = (irc_definition){irc_lexer_take(s->lexer)};
  d->name = irc_token_name(&d->token, &s->b.module->arena);
  d->typed = irc_lexer_accept(s->lexer, ":");
  d->type_token = s->lexer->token;
  return !d->typed || irc_parse_type(s->p, &d->type);
}

bool irc_scope_define(irc_scope *s, const irc_definition *d, irc_value value) {
  irc_instruction *instruction = irc_at(s->b.function, value);
  // The parameter of a function that is only called hides a state of its name.
  int state = irc_find_name(&s->p->state_positions, d->name);
  if (state >= 0 && (instruction->op != IRC_OP_PARAM || s->is_entry)) {
    return irc_lexer_fail(s->lexer, &d->token,
                          "'%%%s' is a state, declared on line %d; only 'store' gives it a value",
                          d->name, s->p->states.items[state].token.line);
  }
  irc_value known = irc_table_intern(&s->values, d->name, strlen(d->name), value);
  if (known != value) {
    return irc_lexer_fail(s->lexer, &d->token, "'%%%s' is already defined, on line %d", d->name,
                          irc_at(s->b.function, known)->line);
  }
  IRC_PUSH(s->names, d->name);
  instruction->name = d->name;
  return !d->typed || irc_same_type(&d->type, &instruction->type) ||
         irc_lexer_fail(s->lexer, &d->type_token, "'%%%s' is declared as %s, but %s gives %s",
                        d->name, irc_type_name_in(s->b.module->sizes, &d->type).text,
                        irc_op_name(s->op),
                        irc_type_name_in(s->b.module->sizes, &instruction->type).text);
}

// The line, from here to the end of the function, that defines a value; or 0.
static int line_defining(irc_scope *s, const irc_token *use) {
  irc_diag ignored = {0};
  irc_lexer ahead = *s->lexer;
  ahead.diag = &ignored;
  while (ahead.token.kind != IRC_TOKEN_END && !irc_token_is(&ahead.token, "}")) {
    bool line_starts = irc_lexer_take(&ahead).kind == IRC_TOKEN_NEWLINE;
    if (line_starts && ahead.token.length == use->length &&
        memcmp(ahead.token.text, use->text, (size_t)use->length) == 0) {
      return ahead.token.line;
    }
  }
  return 0;
}

// A function reads a state where it first names it.
static irc_value find_value(irc_scope *s, const char *name) {
  irc_value value = irc_find_name(&s->values, name);
  int state = value < 0 ? irc_find_name(&s->p->state_positions, name) : -1;
  if (state >= 0 && (value = irc_read_state(&s->b, state)) != IRC_NO_VALUE) {
    irc_table_put(&s->values, name, strlen(name), value);
  }
  return value;
}

void irc_scope_suggest_states(const irc_scope *s, irc_suggestion *suggestion) {
  for (int i = 0; i < s->b.module->states.count; i++) {
    irc_suggest(suggestion, s->b.module->states.items[i].name);
  }
}

irc_value irc_parse_use(irc_scope *s) {
  irc_token token = irc_lexer_take(s->lexer);
  irc_suggestion suggestion = {irc_token_name(&token, &s->scratch)};
  irc_value value = find_value(s, suggestion.word);
  if (value >= 0) {
    return value;
  }
  int later = line_defining(s, &token);
  if (later != 0) {
    irc_lexer_fail(s->lexer, &token, "'%%%s' is used before line %d defines it", suggestion.word,
                   later);
  }
  for (int i = s->names.count - 1; i >= 0; i--) {
    irc_suggest(&suggestion, s->names.items[i]);
  }
  irc_scope_suggest_states(s, &suggestion);
  irc_lexer_unknown(s->lexer, &token, "value", &suggestion);
  return IRC_NO_VALUE;
}
