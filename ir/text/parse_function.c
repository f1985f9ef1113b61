// Parsing a function: its parameters, its lines, its stores and its results.
#include "ir/text/scope.h"

static irc_value parse_stored_value(irc_scope *s, const irc_type *type) {
  irc_token token = s->lexer->token;
  if (token.kind == IRC_TOKEN_WORD && irc_lexer_then(s->lexer, "(")) {
    irc_lexer_fail(s->lexer, &token, "instructions do not nest; give this one its own line");
    return IRC_NO_VALUE;
  }
  if (!irc_at_literal(s->p)) {
    return irc_scope_at_value(s) ? irc_parse_use(s) : IRC_NO_VALUE;
  }
  irc_literal literal;
  irc_scalar value;
  bool ok =
      irc_parse_literal(s->p, &literal) && irc_literal_value(s->p, &literal, type->dtype, &value);
  return ok ? irc_splat(&s->b, type, value) : IRC_NO_VALUE;
}

static bool parse_store(irc_scope *s) {
  irc_scope_begin_line(s);
  irc_token keyword = irc_lexer_take(s->lexer);
  if (s->lexer->token.kind != IRC_TOKEN_VALUE) {
    return irc_lexer_unexpected(s->lexer, "a state, as in 'store %count = %next'");
  }
  irc_token token = irc_lexer_take(s->lexer);
  irc_suggestion suggestion = {irc_token_name(&token, &s->scratch)};
  int state = irc_find_name(&s->p->state_positions, suggestion.word);
  if (state < 0) {
    irc_scope_suggest_states(s, &suggestion);
    return irc_lexer_unknown(s->lexer, &token, "state", &suggestion);
  }
  irc_lexer_expect(s->lexer, "=");
  s->op = IRC_OP_STORE;
  s->b.origin =
      irc_scope_new_origin(s, irc_arena_format(&s->scratch, "store %%%s", suggestion.word));
  irc_store_state(&s->b, state, parse_stored_value(s, &s->b.module->states.items[state].type));
  s->b.origin = 0;
  return !irc_failed(s->b.diag) || irc_lexer_locate(s->lexer, &keyword);
}

static bool parse_param(irc_scope *s) {
  irc_scope_begin_line(s);
  irc_definition param = {0};
  if (!irc_parse_definition(s, &param) ||
      (!param.typed && !irc_lexer_unexpected(s->lexer, "':' and a type"))) {
    return false;
  }
  while (irc_token_is(&s->lexer->token, "layout") || irc_token_is(&s->lexer->token, "offset")) {
    irc_parse_attr(s);
  }
  irc_value value = irc_param(&s->b, NULL, &param.type);
  if (value == IRC_NO_VALUE) {
    return irc_lexer_locate(s->lexer, &param.token);
  }
  return irc_scope_define(s, &param, value) && irc_scope_place(s, value);
}

static bool at_line_end(const irc_scope *s) {
  const irc_token *token = &s->lexer->token;
  return token->kind == IRC_TOKEN_NEWLINE || token->kind == IRC_TOKEN_END ||
         irc_token_is(token, "}");
}

static bool parse_return(irc_scope *s) {
  for (bool more = !at_line_end(s); more; more = irc_lexer_accept(s->lexer, ",")) {
    irc_token name = s->lexer->token;
    irc_value value = irc_scope_at_value(s) ? irc_parse_use(s) : IRC_NO_VALUE;
    if (irc_lexer_accept(s->lexer, "as") && irc_scope_at_value(s)) {
      name = irc_lexer_take(s->lexer);
    }
    irc_return(&s->b, value, irc_token_name(&name, &s->scratch));
  }
  return at_line_end(s) || irc_lexer_unexpected(s->lexer, "',' or the end of the line");
}

static bool parse_body(irc_scope *s) {
  bool has_effect = false;
  while (!irc_lexer_accept(s->lexer, "return")) {
    if (irc_lexer_accept(s->lexer, "\n")) {
      continue;
    }
    if (irc_token_is(&s->lexer->token, "}")) {
      return has_effect || irc_lexer_fail(s->lexer, &s->lexer->token, "'%s' ends with no 'return'",
                                          s->b.function->name);
    }
    const irc_token *first = &s->lexer->token;
    if (irc_token_is(first, "func") ||
        (irc_token_is(first, "entry") && irc_lexer_then(s->lexer, "func"))) {
      return irc_lexer_unexpected(s->lexer, "'}'");
    }
    if (irc_token_is(first, "state") && !irc_lexer_then(s->lexer, "=")) {
      return irc_lexer_fail(s->lexer, first, "a state is declared outside the functions");
    }
    bool stores = irc_token_is(first, "store") && !irc_lexer_then(s->lexer, "=");
    if (!(stores ? parse_store(s) : irc_parse_instruction(s)) ||
        (!at_line_end(s) && !irc_lexer_unexpected(s->lexer, "the end of the line"))) {
      return false;
    }
    has_effect = has_effect || s->results.count == 0;
  }
  return parse_return(s);
}

static void skip_line_ends(irc_lexer *lexer) {
  while (irc_lexer_accept(lexer, "\n")) {
  }
}

bool irc_parse_function(irc_parser *p, irc_function *function, bool is_entry) {
  irc_scope s = {p, &p->lexer, {p->module, function, p->diag}, is_entry};
  irc_lexer_expect(s.lexer, "(");
  while (irc_lexer_more(s.lexer, function->param_count, ")") && parse_param(&s)) {
  }
  skip_line_ends(s.lexer);
  if (irc_lexer_expect(s.lexer, "{") && parse_body(&s)) {
    skip_line_ends(s.lexer);
    irc_lexer_expect(s.lexer, "}");
  }
  irc_table_free(&s.values);
  irc_arena_free(&s.scratch);
  free((void *)s.names.items);
  free(s.results.items);
  free(s.operands.items);
  free(s.literals.items);
  free(s.attrs.items);
  free(s.placements.items);
  return !irc_failed(p->diag);
}
