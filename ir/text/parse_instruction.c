// Parsing an instruction: its results, op, operands, attributes and origin.
#include "ir/attributes.h"
#include "ir/origin.h"
#include "ir/text/scope.h"
#include "ir/text/syntax.h"
#include "runtime/base/limits.h"

static bool parse_ints(irc_scope *s, irc_ints *list) {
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

static bool parse_attr_value(irc_scope *s, irc_attr *attr) {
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
static bool is_placement(const char *name, irc_placement *place) {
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

static bool needs_lowered(irc_scope *s, const irc_token *token) {
  return s->b.module->lowered ||
         irc_lexer_fail(s->lexer, token,
                        "'%.*s' is only for programs that start with 'ir 1 lowered'", token->length,
                        token->text);
}

bool irc_parse_attr(irc_scope *s) {
  irc_placement place = {irc_lexer_take(s->lexer)};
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
static bool check_not_attr_value(irc_scope *s, const irc_token *token) {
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

static bool parse_operand(irc_scope *s) {
  irc_token token = s->lexer->token;
  if (s->attrs.count > 0 || irc_takes_type(s->op)) {
    return irc_lexer_unexpected(s->lexer, "an attribute, as name=value");
  }
  if (token.kind == IRC_TOKEN_VALUE) {
    irc_value value = irc_parse_use(s);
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
static bool parse_arguments(irc_scope *s, int count) {
  for (; irc_lexer_more(s->lexer, count, ")"); count++) {
    bool named = s->lexer->token.kind == IRC_TOKEN_WORD && irc_lexer_then(s->lexer, "=");
    if (!(named ? irc_parse_attr(s) : parse_operand(s))) {
      return false;
    }
  }
  return !irc_failed(s->b.diag);
}

// What bare numbers follow: the first operand that is data, else the declared result, else f32.
static irc_type leading_type(const irc_scope *s) {
  for (int i = 0; i < s->operands.count; i++) {
    if (s->operands.items[i] != IRC_NO_VALUE && !irc_is_selector(s->op, i)) {
      return *irc_type_of(&s->b, s->operands.items[i]);
    }
  }
  const irc_definition *result = s->results.count > 0 ? s->results.items : NULL;
  bool follows =
      result && result->typed && (result->type.dtype != IRC_BOOL || s->op == IRC_OP_WHERE);
  return (irc_type){follows && s->attrs.count == 0 ? result->type.dtype : IRC_F32};
}

static irc_type literal_type(const irc_scope *s, const irc_type *leading, int position) {
  if (irc_op_is(s->op, IRC_TRAIT_CONTROL) && position-- == 0) {
    return (irc_type){s->op == IRC_OP_IF ? IRC_BOOL : IRC_I64};
  }
  for (int i = 0; i < s->attrs.count; i++) {
    if (s->attrs.items[i].kind == IRC_ATTR_FUNCTION) {
      const irc_function *body = s->b.module->functions.items[s->attrs.items[i].integer];
      return position < body->param_count ? irc_at(body, position)->type : *leading;
    }
  }
  if ((s->op == IRC_OP_UNIFORM || s->op == IRC_OP_NORMAL) && position == 1) {
    return (irc_type){IRC_U64};
  }
  if (irc_is_selector(s->op, position)) {
    return (irc_type){s->op == IRC_OP_WHERE ? IRC_BOOL : IRC_I64};
  }
  return s->op == IRC_OP_EXPECT ? *leading : (irc_type){leading->dtype};
}

static irc_value build_operation(irc_scope *s) {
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

static irc_value parse_operation(irc_scope *s) {
  if (!irc_takes_type(s->op)) {
    return parse_arguments(s, 0) ? build_operation(s) : IRC_NO_VALUE;
  }
  irc_type type;
  if (!irc_parse_type(s->p, &type)) {
    return IRC_NO_VALUE;
  }
  if (irc_op_is(s->op, IRC_TRAIT_CONSTANT) && irc_type_varies(&type)) {
    return irc_emit_leaf(&s->b, IRC_OP_CONST, &type, IRC_NO_ATTRS); // which says why it cannot be
  }
  if (s->op != IRC_OP_CONST && s->op != IRC_OP_LOAD) {
    parse_arguments(s, 1);
    return irc_emit_leaf(&s->b, s->op, &type, s->attrs.items, s->attrs.count);
  }
  irc_lexer_expect(s->lexer, ",");
  irc_value value = (s->op == IRC_OP_CONST ? irc_parse_const : irc_parse_load)(s->p, &s->b, &type);
  return parse_arguments(s, 1) ? value : IRC_NO_VALUE;
}

static bool parse_op(irc_scope *s) {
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

irc_origin irc_scope_new_origin(irc_scope *s, const char *name) {
  return irc_origin_new(s->b.module, (irc_source){name, s->b.line}, irc_op_name(s->op));
}

static irc_origin parse_origin(irc_scope *s) {
  if (!irc_lexer_accept(s->lexer, "from")) {
    return irc_scope_new_origin(
        s, s->results.count == 0 ? irc_op_name(s->op)
                                 : irc_arena_format(&s->scratch, "%%%s", s->results.items[0].name));
  }
  irc_origin origin = 0;
  do {
    if (s->lexer->token.kind != IRC_TOKEN_STRING) {
      irc_lexer_unexpected(s->lexer, "a name in quotes");
      return 0;
    }
    irc_token token = irc_lexer_take(s->lexer);
    origin = irc_origin_merge(s->b.module, origin,
                              irc_scope_new_origin(s, irc_token_name(&token, &s->scratch)));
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

bool irc_scope_place(irc_scope *s, irc_value first) {
  for (int i = 0; i < s->placements.count; i++) {
    const irc_placement *place = &s->placements.items[i];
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

static bool define_results(irc_scope *s, irc_value first) {
  int count = irc_at(s->b.function, first)->result_count;
  if (count != s->results.count) {
    return irc_lexer_fail(s->lexer, &s->op_token, "%s gives %d result%s, but %d %s named",
                          irc_op_name(s->op), count, count == 1 ? "" : "s", s->results.count,
                          s->results.count == 1 ? "is" : "are");
  }
  for (int i = 0; i < count; i++) {
    if (!irc_scope_define(s, &s->results.items[i], first + i)) {
      return false;
    }
  }
  return irc_scope_place(s, first);
}

void irc_scope_begin_line(irc_scope *s) {
  irc_arena_free(&s->scratch);
  s->results.count = s->operands.count = s->literals.count = 0;
  s->attrs.count = s->placements.count = 0;
  s->b.line = s->lexer->token.line;
  s->b.column = s->lexer->token.column;
}

bool irc_parse_instruction(irc_scope *s) {
  irc_scope_begin_line(s);
  for (bool more = s->lexer->token.kind == IRC_TOKEN_VALUE; more;) {
    irc_definition result = {0};
    if (!irc_parse_definition(s, &result)) {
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
