// Parsing a function: its parameters, its instructions and its results.
#include "ir/attributes.h"
#include "ir/origin.h"
#include "ir/text/parser.h"
#include "ir/text/syntax.h"
#include "runtime/base/limits.h"

typedef struct {
  irc_token token;
  const char *name;
  bool typed;
  irc_type type;
  irc_token type_token;
} definition;

// A `layout` or an `offset`, for one result.
typedef struct {
  irc_token token;
  int result;
  bool is_layout;
  irc_attr value;
} placement;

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
  IRC_VECTOR(definition) results;
  IRC_VECTOR(irc_value) operands;   // IRC_NO_VALUE for a bare number
  IRC_VECTOR(irc_literal) literals; // the bare numbers, in order
  IRC_VECTOR(irc_attr) attrs;
  IRC_VECTOR(placement) placements;
} scope;

static bool at_value(scope *s) {
  return s->lexer->token.kind == IRC_TOKEN_VALUE ||
         irc_lexer_unexpected(s->lexer, "a value, such as %x");
}

static bool parse_definition(scope *s, definition *d) {
  if (!at_value(s)) {
    return false;
  }
  *d = (definition){irc_lexer_take(s->lexer)};
  d->name = irc_token_name(&d->token, &s->b.module->arena);
  d->typed = irc_lexer_accept(s->lexer, ":");
  d->type_token = s->lexer->token;
  return !d->typed || irc_parse_type(s->p, &d->type);
}

static bool define(scope *s, const definition *d, irc_value value) {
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
                        d->name, irc_type_name(&d->type).text, irc_op_name(s->op),
                        irc_type_name(&instruction->type).text);
}

// The line, from here to the end of the function, that defines a value; or 0.
static int line_defining(scope *s, const irc_token *use) {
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
static irc_value find_value(scope *s, const char *name) {
  irc_value value = irc_find_name(&s->values, name);
  int state = value < 0 ? irc_find_name(&s->p->state_positions, name) : -1;
  if (state >= 0 && (value = irc_read_state(&s->b, state)) != IRC_NO_VALUE) {
    irc_table_put(&s->values, name, strlen(name), value);
  }
  return value;
}

static void suggest_states(const scope *s, irc_suggestion *suggestion) {
  for (int i = 0; i < s->b.module->states.count; i++) {
    irc_suggest(suggestion, s->b.module->states.items[i].name);
  }
}

static irc_value parse_use(scope *s) {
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
  suggest_states(s, &suggestion);
  irc_lexer_unknown(s->lexer, &token, "value", &suggestion);
  return IRC_NO_VALUE;
}

static bool parse_ints(scope *s, irc_ints *list) {
  IRC_VECTOR(int64_t) items = {0};
  bool bracketed = irc_lexer_accept(s->lexer, "[");
  while (bracketed ? irc_lexer_more(s->lexer, items.count, "]") : items.count == 0) {
    int64_t item = 0;
    irc_parse_integer(s->p, &item);
    IRC_PUSH(items, item);
  }
  *list = (irc_ints){
      irc_arena_copy(&s->scratch, items.items, (size_t)items.count * sizeof(int64_t)), items.count};
  free(items.items);
  return !irc_failed(s->b.diag);
}

static bool parse_attr_value(scope *s, irc_attr *attr) {
  irc_token token = s->lexer->token;
  irc_dtype dtype = IRC_F32;
  switch (attr->kind) {
  case IRC_ATTR_INT:
    return irc_parse_integer(s->p, &attr->integer);
  case IRC_ATTR_FLOAT:
    return irc_parse_real(s->p, &attr->number);
  case IRC_ATTR_INTS:
    return parse_ints(s, &attr->list);
  case IRC_ATTR_FUNCTION:
    return irc_parse_callee(s->p, &attr->integer);
  case IRC_ATTR_BOOL:
    attr->integer = irc_lexer_accept(s->lexer, "true") || irc_lexer_accept(s->lexer, "1");
    return attr->integer || irc_lexer_accept(s->lexer, "false") ||
           irc_lexer_accept(s->lexer, "0") || irc_lexer_unexpected(s->lexer, "true or false");
  case IRC_ATTR_DTYPE:
    irc_parse_dtype(s->p, &dtype);
    attr->integer = dtype;
    break;
  case IRC_ATTR_STRING:
    if (token.kind != IRC_TOKEN_WORD && token.kind != IRC_TOKEN_STRING) {
      return irc_lexer_unexpected(s->lexer, "a word");
    }
    irc_lexer_take(s->lexer);
    attr->string = irc_token_name(&token, &s->scratch);
    break;
  }
  return !irc_failed(s->b.diag);
}

// `layout` and `offset` are the first result's, and `layout_1` and `offset_1` the second's.
static bool is_placement(const char *name, placement *place) {
  enum { LENGTH = sizeof "layout" - 1 };
  place->is_layout = strncmp(name, "layout", LENGTH) == 0;
  if (!place->is_layout && strncmp(name, "offset", LENGTH) != 0) {
    return false;
  }
  const char *suffix = name + LENGTH;
  size_t digits = *suffix == '_' ? strspn(suffix + 1, "0123456789") : 0;
  place->result = digits ? (int)irc_min(strtoll(suffix + 1, NULL, 10), IRC_MAX_INSTRUCTIONS) : 0;
  return suffix[digits ? digits + 1 : 0] == '\0';
}

static bool needs_lowered(scope *s, const irc_token *token) {
  return s->b.module->lowered ||
         irc_lexer_fail(s->lexer, token,
                        "'%.*s' is only for programs that start with 'ir 1 lowered'", token->length,
                        token->text);
}

static bool parse_attr(scope *s) {
  placement place = {irc_lexer_take(s->lexer)};
  irc_attr attr = {irc_token_name(&place.token, &s->scratch)};
  irc_lexer_expect(s->lexer, "=");
  if (is_placement(attr.name, &place)) {
    place.value.kind = place.is_layout ? IRC_ATTR_INTS : IRC_ATTR_INT;
    bool ok = needs_lowered(s, &place.token) && parse_attr_value(s, &place.value);
    IRC_PUSH(s->placements, place);
    return ok;
  }
  irc_attr_spec specs[IRC_MAX_ATTRS];
  bool positional = s->op == IRC_OP_LOAD;
  int count = positional ? 0 : irc_attr_specs(s->op, specs);
  int position = irc_attr_find(s->op, specs, count, attr.name, s->b.diag);
  if (position < 0) {
    return irc_lexer_locate(s->lexer, &place.token);
  }
  attr.kind = specs[position].kind;
  bool ok = parse_attr_value(s, &attr);
  IRC_PUSH(s->attrs, attr);
  return ok;
}

// For a list or a word that stands where an operand would. Returns false, unless no attribute of
// the op could have been meant.
static bool check_not_attr_value(scope *s, const irc_token *token) {
  irc_attr_spec specs[IRC_MAX_ATTRS];
  int count = irc_attr_specs(s->op, specs);
  for (int i = 0; i < count; i++) {
    irc_attr_kind kind = specs[i].kind;
    bool is_word = kind == IRC_ATTR_DTYPE || kind == IRC_ATTR_FUNCTION || kind == IRC_ATTR_STRING;
    if (token->kind == IRC_TOKEN_WORD ? is_word : kind == IRC_ATTR_INTS && *token->text == '[') {
      return irc_lexer_fail(s->lexer, token, "an attribute needs its name, as in '%s='",
                            specs[i].name);
    }
  }
  return true;
}

static bool parse_operand(scope *s) {
  irc_token token = s->lexer->token;
  if (s->attrs.count > 0 || irc_takes_type(s->op)) {
    return irc_lexer_unexpected(s->lexer, "an attribute, as name=value");
  }
  if (token.kind == IRC_TOKEN_VALUE) {
    irc_value value = parse_use(s);
    IRC_PUSH(s->operands, value);
    return value != IRC_NO_VALUE;
  }
  if (token.kind == IRC_TOKEN_WORD && irc_lexer_then(s->lexer, "(")) {
    return irc_lexer_fail(s->lexer, &token, "instructions do not nest; give this one its own line");
  }
  const char *word = token.kind == IRC_TOKEN_WORD ? irc_token_name(&token, &s->scratch) : NULL;
  bool is_number = irc_at_literal(s->p);
  if (!is_number && word != NULL && irc_find_name(&s->values, word) >= 0) {
    return irc_lexer_fail(s->lexer, &token, "a value starts with %%; did you mean '%%%s'?", word);
  }
  if (!is_number && (!check_not_attr_value(s, &token) || word == NULL)) {
    return irc_lexer_unexpected(s->lexer, "a value, a number, or an attribute as name=value");
  }
  irc_literal literal;
  bool ok = irc_parse_literal(s->p, &literal);
  IRC_PUSH(s->operands, IRC_NO_VALUE);
  IRC_PUSH(s->literals, literal);
  return ok;
}

// Up to and with the closing parenthesis.
static bool parse_arguments(scope *s, int count) {
  for (; irc_lexer_more(s->lexer, count, ")"); count++) {
    bool named = s->lexer->token.kind == IRC_TOKEN_WORD && irc_lexer_then(s->lexer, "=");
    if (!(named ? parse_attr(s) : parse_operand(s))) {
      return false;
    }
  }
  return !irc_failed(s->b.diag);
}

// What bare numbers follow: the first operand that is data, else the declared result, else f32.
static irc_type leading_type(const scope *s) {
  for (int i = 0; i < s->operands.count; i++) {
    if (s->operands.items[i] != IRC_NO_VALUE && !irc_is_selector(s->op, i)) {
      return *irc_type_of(&s->b, s->operands.items[i]);
    }
  }
  const definition *result = s->results.count > 0 ? s->results.items : NULL;
  bool follows =
      result && result->typed && (result->type.dtype != IRC_BOOL || s->op == IRC_OP_WHERE);
  return (irc_type){follows && s->attrs.count == 0 ? result->type.dtype : IRC_F32};
}

static irc_type literal_type(const scope *s, const irc_type *leading, int position) {
  for (int i = 0; i < s->attrs.count; i++) {
    if (s->attrs.items[i].kind == IRC_ATTR_FUNCTION) {
      const irc_function *body = s->b.module->functions.items[s->attrs.items[i].integer];
      return position < body->param_count ? irc_at(body, position)->type : *leading;
    }
  }
  if (irc_is_selector(s->op, position)) {
    return (irc_type){s->op == IRC_OP_WHERE ? IRC_BOOL : IRC_I64};
  }
  return s->op == IRC_OP_EXPECT ? *leading : (irc_type){leading->dtype};
}

static irc_value build_operation(scope *s) {
  irc_type leading = leading_type(s);
  for (int i = 0, next = 0; next < s->literals.count; i++) {
    if (s->operands.items[i] == IRC_NO_VALUE) {
      irc_type type = literal_type(s, &leading, i);
      irc_scalar value = {0};
      irc_literal_value(s->p, &s->literals.items[next++], type.dtype, &value);
      s->operands.items[i] = irc_splat(&s->b, &type, value);
    }
  }
  return irc_emit(&s->b, s->op, s->operands.items, s->operands.count, s->attrs.items,
                  s->attrs.count);
}

static irc_value parse_operation(scope *s) {
  if (!irc_takes_type(s->op)) {
    return parse_arguments(s, 0) ? build_operation(s) : IRC_NO_VALUE;
  }
  irc_type type;
  if (!irc_parse_type(s->p, &type)) {
    return IRC_NO_VALUE;
  }
  if (s->op != IRC_OP_CONST && s->op != IRC_OP_LOAD) {
    parse_arguments(s, 1);
    return irc_emit_leaf(&s->b, s->op, &type, s->attrs.items, s->attrs.count);
  }
  irc_lexer_expect(s->lexer, ",");
  irc_value value = (s->op == IRC_OP_CONST ? irc_parse_const : irc_parse_load)(s->p, &s->b, &type);
  return parse_arguments(s, 1) ? value : IRC_NO_VALUE;
}

static bool parse_op(scope *s) {
  if (s->lexer->token.kind != IRC_TOKEN_WORD) {
    return irc_lexer_unexpected(s->lexer, s->results.count ? "an op" : "an instruction or '}'");
  }
  s->op_token = irc_lexer_take(s->lexer);
  irc_suggestion suggestion = {irc_token_name(&s->op_token, &s->scratch)};
  if (irc_op_find(suggestion.word, &s->op)) {
    return (!irc_op_is(s->op, IRC_TRAIT_LOWERED) || needs_lowered(s, &s->op_token)) &&
           irc_lexer_expect(s->lexer, "(");
  }
  if (irc_find_name(&s->p->function_positions, suggestion.word) >= 0) {
    return irc_lexer_fail(s->lexer, &s->op_token, "'%s' is a function; write call(..., body=%s)",
                          suggestion.word, suggestion.word);
  }
  if (irc_token_is(&s->lexer->token, "=")) {
    return irc_lexer_fail(s->lexer, &s->op_token, "a value starts with %%; did you mean '%%%s'?",
                          suggestion.word);
  }
  for (int op = 0; op < IRC_OP_COUNT; op++) {
    if (!irc_op_is((irc_op)op, IRC_TRAIT_INTERNAL | IRC_TRAIT_LOWERED)) {
      irc_suggest(&suggestion, irc_op_name((irc_op)op));
    }
  }
  if (s->results.count == 0) {
    irc_suggest(&suggestion, "return");
    irc_suggest(&suggestion, "store");
  }
  return irc_lexer_unknown(s->lexer, &s->op_token, "op", &suggestion);
}

static irc_origin new_origin(scope *s, const char *name) {
  return irc_origin_new(s->b.module, (irc_source){name, s->b.line}, irc_op_name(s->op));
}

static irc_origin parse_origin(scope *s) {
  if (!irc_lexer_accept(s->lexer, "from")) {
    return new_origin(s, s->results.count == 0
                             ? irc_op_name(s->op)
                             : irc_arena_format(&s->scratch, "%%%s", s->results.items[0].name));
  }
  irc_origin origin = 0;
  do {
    if (s->lexer->token.kind != IRC_TOKEN_STRING) {
      irc_lexer_unexpected(s->lexer, "a name in quotes");
      return 0;
    }
    irc_token token = irc_lexer_take(s->lexer);
    origin =
        irc_origin_merge(s->b.module, origin, new_origin(s, irc_token_name(&token, &s->scratch)));
  } while (s->b.module->lowered && irc_lexer_accept(s->lexer, ","));
  return origin;
}

static bool set_layout(irc_instruction *instruction, irc_ints axes) {
  unsigned seen = 0;
  for (int d = 0; d < axes.count && d < IRC_MAX_RANK; d++) {
    seen |= axes.items[d] >= 0 && axes.items[d] < IRC_MAX_RANK ? 1U << axes.items[d] : 0;
    instruction->layout[d] = (int8_t)axes.items[d];
  }
  instruction->has_layout = true;
  return axes.count == instruction->type.rank && seen + 1 == 1U << axes.count;
}

static bool apply_placements(scope *s, irc_value first) {
  for (int i = 0; i < s->placements.count; i++) {
    const placement *place = &s->placements.items[i];
    if (place->result >= irc_at(s->b.function, first)->result_count) {
      return irc_lexer_fail(s->lexer, &place->token, "the instruction has no such result");
    }
    irc_instruction *result = irc_at(s->b.function, first + place->result);
    if (place->is_layout && !set_layout(result, place->value.list)) {
      return irc_lexer_fail(s->lexer, &place->token, "a layout must name each axis of %s once",
                            irc_type_name(&result->type).text);
    }
    if (!place->is_layout) {
      result->offset = place->value.integer;
      if (result->offset < 0 || result->offset > IRC_MAX_ELEMENTS) {
        return irc_lexer_fail(s->lexer, &place->token, "an offset must be from 0 to 2^40");
      }
    }
  }
  return true;
}

static bool define_results(scope *s, irc_value first) {
  int count = irc_at(s->b.function, first)->result_count;
  if (count != s->results.count) {
    return irc_lexer_fail(s->lexer, &s->op_token, "%s gives %d result%s, but %d %s named",
                          irc_op_name(s->op), count, count == 1 ? "" : "s", s->results.count,
                          s->results.count == 1 ? "is" : "are");
  }
  for (int i = 0; i < count; i++) {
    if (!define(s, &s->results.items[i], first + i)) {
      return false;
    }
  }
  return apply_placements(s, first);
}

static void begin_instruction(scope *s) {
  irc_arena_free(&s->scratch);
  s->results.count = s->operands.count = s->literals.count = 0;
  s->attrs.count = s->placements.count = 0;
  s->b.line = s->lexer->token.line;
  s->b.column = s->lexer->token.column;
}

static bool parse_instruction(scope *s) {
  begin_instruction(s);
  for (bool more = s->lexer->token.kind == IRC_TOKEN_VALUE; more;) {
    definition result = {0};
    if (!parse_definition(s, &result)) {
      return false;
    }
    IRC_PUSH(s->results, result);
    more = irc_lexer_accept(s->lexer, ",");
  }
  if ((s->results.count > 0 && !irc_lexer_expect(s->lexer, "=")) || !parse_op(s)) {
    return false;
  }
  s->b.line = s->op_token.line;
  s->b.column = s->op_token.column;
  irc_value built = s->b.function->instructions.count;
  irc_value first = parse_operation(s);
  if (first == IRC_NO_VALUE) {
    return irc_lexer_locate(s->lexer, &s->op_token);
  }
  for (irc_origin origin = parse_origin(s); built < s->b.function->instructions.count; built++) {
    irc_instruction *instruction = irc_at(s->b.function, built);
    instruction->origin = instruction->op == IRC_OP_STATE ? 0 : origin;
  }
  return define_results(s, first);
}

static irc_value parse_stored_value(scope *s, const irc_type *type) {
  irc_token token = s->lexer->token;
  if (token.kind == IRC_TOKEN_WORD && irc_lexer_then(s->lexer, "(")) {
    irc_lexer_fail(s->lexer, &token, "instructions do not nest; give this one its own line");
    return IRC_NO_VALUE;
  }
  if (!irc_at_literal(s->p)) {
    return at_value(s) ? parse_use(s) : IRC_NO_VALUE;
  }
  irc_literal literal;
  irc_scalar value;
  bool ok =
      irc_parse_literal(s->p, &literal) && irc_literal_value(s->p, &literal, type->dtype, &value);
  return ok ? irc_splat(&s->b, type, value) : IRC_NO_VALUE;
}

static bool parse_store(scope *s) {
  begin_instruction(s);
  irc_token keyword = irc_lexer_take(s->lexer);
  if (s->lexer->token.kind != IRC_TOKEN_VALUE) {
    return irc_lexer_unexpected(s->lexer, "a state, as in 'store %count = %next'");
  }
  irc_token token = irc_lexer_take(s->lexer);
  irc_suggestion suggestion = {irc_token_name(&token, &s->scratch)};
  int state = irc_find_name(&s->p->state_positions, suggestion.word);
  if (state < 0) {
    suggest_states(s, &suggestion);
    return irc_lexer_unknown(s->lexer, &token, "state", &suggestion);
  }
  irc_lexer_expect(s->lexer, "=");
  s->op = IRC_OP_STORE;
  s->b.origin = new_origin(s, irc_arena_format(&s->scratch, "store %%%s", suggestion.word));
  irc_store_state(&s->b, state, parse_stored_value(s, &s->b.module->states.items[state].type));
  s->b.origin = 0;
  return !irc_failed(s->b.diag) || irc_lexer_locate(s->lexer, &keyword);
}

static bool parse_param(scope *s) {
  begin_instruction(s);
  definition param = {0};
  if (!parse_definition(s, &param) ||
      (!param.typed && !irc_lexer_unexpected(s->lexer, "':' and a type"))) {
    return false;
  }
  while (irc_token_is(&s->lexer->token, "layout") || irc_token_is(&s->lexer->token, "offset")) {
    parse_attr(s);
  }
  irc_value value = irc_param(&s->b, NULL, &param.type);
  if (value == IRC_NO_VALUE) {
    return irc_lexer_locate(s->lexer, &param.token);
  }
  return define(s, &param, value) && apply_placements(s, value);
}

static bool at_line_end(const scope *s) {
  const irc_token *token = &s->lexer->token;
  return token->kind == IRC_TOKEN_NEWLINE || token->kind == IRC_TOKEN_END ||
         irc_token_is(token, "}");
}

static bool parse_return(scope *s) {
  for (bool more = !at_line_end(s); more; more = irc_lexer_accept(s->lexer, ",")) {
    irc_token name = s->lexer->token;
    irc_value value = at_value(s) ? parse_use(s) : IRC_NO_VALUE;
    if (irc_lexer_accept(s->lexer, "as") && at_value(s)) {
      name = irc_lexer_take(s->lexer);
    }
    irc_return(&s->b, value, irc_token_name(&name, &s->scratch));
  }
  return at_line_end(s) || irc_lexer_unexpected(s->lexer, "',' or the end of the line");
}

static bool parse_body(scope *s) {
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
    if (!(stores ? parse_store(s) : parse_instruction(s)) ||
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
  scope s = {p, &p->lexer, {p->module, function, p->diag}, is_entry};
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
