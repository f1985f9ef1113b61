// Parsing numbers, arithmetic on dimensions, and types.
#include "ir/text/parser.h"

#include "runtime/tensor/number.h"

#include <errno.h>
#include <math.h>

static bool parse_signs(irc_lexer *lexer) {
  bool negative = false;
  while (irc_token_is(&lexer->token, "-") || irc_token_is(&lexer->token, "+")) {
    negative ^= *irc_lexer_take(lexer).text == '-';
  }
  return negative;
}

bool irc_parse_literal(irc_parser *p, irc_literal *literal) {
  literal->negative = parse_signs(&p->lexer);
  literal->token = p->lexer.token;
  if (literal->token.kind != IRC_TOKEN_NUMBER && literal->token.kind != IRC_TOKEN_WORD) {
    return irc_lexer_unexpected(&p->lexer, "a number");
  }
  irc_lexer_take(&p->lexer);
  return true;
}

static bool dim_value(irc_parser *p, const irc_token *token, int64_t *value) {
  const char *name = irc_token_name(token, &p->arena);
  int position = irc_find_name(&p->dim_positions, name);
  if (position < 0) {
    irc_suggestion suggestion = {name};
    for (int i = 0; i < p->dims.count; i++) {
      irc_suggest(&suggestion, p->dims.items[i].name);
    }
    return irc_lexer_unknown(&p->lexer, token, "dimension", &suggestion);
  }
  irc_declared_dim *dim = &p->dims.items[position];
  dim->used = true;
  p->range_uses += dim->follows_range;
  *value = dim->value;
  return dim->known || irc_lexer_fail(&p->lexer, token, "'%s' is used before its 'dim' line", name);
}

static bool fixed_dim_value(irc_parser *p, const irc_token *token, int64_t *value) {
  return dim_value(p, token, value) &&
         (irc_size_node_of(p->module->sizes, *value) == NULL ||
          irc_lexer_fail(&p->lexer, token, "'%.*s' varies, so it is no constant; use size(of=%.*s)",
                         token->length, token->text, token->length, token->text));
}

static bool is_float_word(const irc_token *token) {
  return irc_token_is(token, "nan") || irc_token_is(token, "inf") || irc_token_is(token, "NaN");
}

static bool is_truth(const irc_token *token) {
  return irc_token_is(token, "true") || irc_token_is(token, "false");
}

bool irc_at_literal(irc_parser *p) {
  const irc_token *token = &p->lexer.token;
  if (token->kind == IRC_TOKEN_WORD) {
    return is_float_word(token) || is_truth(token) ||
           irc_table_find(&p->dim_positions, token->text, (size_t)token->length) >= 0;
  }
  return token->kind == IRC_TOKEN_NUMBER || irc_token_is(token, "-") || irc_token_is(token, "+");
}

static bool is_hexadecimal(const irc_token *token) {
  return token->text[0] == '0' && (token->text[1] | 0x20) == 'x';
}

static bool does_not_fit(irc_parser *p, const irc_literal *literal, irc_dtype dtype) {
  const irc_token *token = &literal->token;
  return irc_lexer_fail(&p->lexer, token, "%s%.*s does not fit in %s", literal->negative ? "-" : "",
                        token->length, token->text, irc_dtype_name(dtype));
}

static bool float_value(irc_parser *p, const irc_token *token, irc_dtype dtype, double *value) {
  if (token->kind == IRC_TOKEN_WORD && !is_float_word(token) && !is_truth(token)) {
    int64_t extent = 0;
    bool ok = fixed_dim_value(p, token, &extent);
    *value = irc_scalar_cast((irc_scalar){.i = extent}, IRC_I64, dtype).f;
    return ok;
  }
  char *end = NULL;
  *value = irc_parse_float(dtype, token->text, &end);
  return (end == token->text + token->length && !is_hexadecimal(token)) ||
         irc_lexer_fail(&p->lexer, token, "'%.*s' is not a decimal number", token->length,
                        token->text);
}

// Sets the magnitude, and flips `negative` for a dimension below zero.
static bool whole_value(irc_parser *p, irc_literal *literal, uint64_t *magnitude, bool *fits) {
  const irc_token *token = &literal->token;
  if (token->kind == IRC_TOKEN_WORD && !is_float_word(token) && !is_truth(token)) {
    int64_t extent = 0;
    bool ok = fixed_dim_value(p, token, &extent);
    literal->negative ^= extent < 0;
    *magnitude = extent < 0 ? -(uint64_t)extent : (uint64_t)extent;
    return ok;
  }
  char *end = NULL;
  errno = 0;
  *magnitude = strtoull(token->text, &end, is_hexadecimal(token) ? 16 : 10);
  *fits = errno == 0;
  if (end == token->text + token->length) {
    return true;
  }
  double number = 0;
  if (!float_value(p, token, IRC_F64, &number)) {
    return false;
  }
  // From 2^53 up, the double may not be the integer that was written.
  bool exact = number < 0x1p53 && number == floor(number);
  *fits = true;
  *magnitude = exact ? (uint64_t)number : 0;
  return exact || irc_lexer_fail(&p->lexer, token, "expected an integer, found '%.*s'",
                                 token->length, token->text);
}

bool irc_literal_value(irc_parser *p, const irc_literal *literal, irc_dtype dtype,
                       irc_scalar *value) {
  const irc_token *token = &literal->token;
  if (irc_is_float(dtype)) {
    bool ok = float_value(p, token, dtype, &value->f);
    value->f = literal->negative ? -value->f : value->f;
    return ok && (isfinite(value->f) || is_float_word(token) || does_not_fit(p, literal, dtype));
  }
  irc_literal whole = *literal;
  uint64_t magnitude = irc_token_is(token, "true");
  bool fits = true;
  if (!(dtype == IRC_BOOL && is_truth(token)) && !whole_value(p, &whole, &magnitude, &fits)) {
    return false;
  }
  value->u = whole.negative ? -magnitude : magnitude;
  uint64_t most = whole.negative ? -irc_scalar_lowest(dtype).u : irc_scalar_highest(dtype).u;
  return (fits && magnitude <= most) || does_not_fit(p, literal, dtype);
}

static int64_t calculate_size(irc_sizes *sizes, char symbol, int64_t x, int64_t y) {
  if (symbol == '+' || symbol == '-') {
    return irc_size_partial_sum(sizes, x, symbol == '+' ? y : irc_size_mul(sizes, y, -1));
  }
  return (symbol == '*' ? irc_size_mul : irc_size_div)(sizes, x, y);
}

// Arithmetic is in i64 or in f64.
static bool calculate(irc_parser *p, const irc_token *symbol, irc_dtype dtype, irc_scalar *x,
                      irc_scalar y) {
  bool real = dtype == IRC_F64;
  irc_sizes *sizes = p->module->sizes;
  if (!real && (irc_size_node_of(sizes, x->i) || irc_size_node_of(sizes, y.i)) &&
      (y.i != 0 || *symbol->text != '/')) {
    x->i = calculate_size(sizes, *symbol->text, x->i, y.i);
    return true;
  }
  bool overflow = false;
  irc_scalar result = {0};
  double exact = 0;
  if (*symbol->text == '+') {
    exact = x->f + y.f;
    overflow = __builtin_add_overflow(x->i, y.i, &result.i);
  } else if (*symbol->text == '-') {
    exact = x->f - y.f;
    overflow = __builtin_sub_overflow(x->i, y.i, &result.i);
  } else if (*symbol->text == '*') {
    exact = x->f * y.f;
    overflow = __builtin_mul_overflow(x->i, y.i, &result.i);
  } else if (real) {
    exact = x->f / y.f;
  } else if (y.i == 0) {
    return irc_lexer_fail(&p->lexer, symbol, "division by zero");
  } else {
    overflow = x->i == INT64_MIN && y.i == -1;
    result.i = overflow ? 0 : x->i / y.i;
  }
  *x = real ? (irc_scalar){.f = exact} : result;
  return real || !overflow || irc_lexer_fail(&p->lexer, symbol, "this overflows 64 bits");
}

static bool parse_operations(irc_parser *p, irc_dtype dtype, bool sum, irc_scalar *value);

// min(a, b), max(a, b), or if_negative(a, then, otherwise).
static bool parse_size_function(irc_parser *p, int64_t *value) {
  irc_token name = irc_lexer_take(&p->lexer);
  bool chooses = irc_token_is(&name, "if_negative");
  if (!chooses && !irc_token_is(&name, "min") && !irc_token_is(&name, "max")) {
    return irc_lexer_fail(&p->lexer, &name, "the functions of sizes are min, max and if_negative");
  }
  int64_t operands[3] = {0};
  for (int i = 0; i < 2 + chooses; i++) {
    if (!irc_lexer_expect(&p->lexer, i ? "," : "(") || !irc_parse_integer(p, &operands[i])) {
      return false;
    }
  }
  irc_sizes *sizes = p->module->sizes;
  *value = chooses ? irc_size_choose(sizes, operands[0], 0, operands[1], operands[2])
                   : (irc_token_is(&name, "min") ? irc_size_min : irc_size_max)(sizes, operands[0],
                                                                                operands[1]);
  return irc_lexer_expect(&p->lexer, ")");
}

static bool parse_factor(irc_parser *p, irc_dtype dtype, irc_scalar *value) {
  irc_token minus = p->lexer.token;
  bool negative = parse_signs(&p->lexer);
  irc_token token = p->lexer.token;
  bool is_name = token.kind == IRC_TOKEN_WORD && !is_float_word(&token) && !is_truth(&token);
  bool is_quoted_dim = token.kind == IRC_TOKEN_STRING &&
                       irc_find_name(&p->dim_positions, irc_token_name(&token, &p->arena)) >= 0;
  irc_scalar inner = {0};
  bool ok = false;
  if (irc_lexer_accept(&p->lexer, "(")) {
    ok = parse_operations(p, dtype, true, &inner) && irc_lexer_expect(&p->lexer, ")");
  } else if (dtype == IRC_I64 && is_name && irc_lexer_then(&p->lexer, "(")) {
    ok = parse_size_function(p, &inner.i);
  } else if (dtype == IRC_I64 && (is_name || is_quoted_dim)) {
    irc_lexer_take(&p->lexer);
    ok = dim_value(p, &token, &inner.i);
  } else {
    irc_literal literal;
    ok = irc_parse_literal(p, &literal);
    literal.negative = negative;
    return ok && irc_literal_value(p, &literal, dtype, value);
  }
  minus.text = negative ? "-" : "+";
  *value = (irc_scalar){0};
  return ok && calculate(p, &minus, dtype, value, inner);
}

// A sum of products, or a product of factors.
static bool parse_operations(irc_parser *p, irc_dtype dtype, bool sum, irc_scalar *value) {
  irc_token symbol = {0};
  int64_t range_uses = p->range_uses;
  for (bool first = true;; first = false) {
    irc_scalar next = {0};
    if (!(sum ? parse_operations(p, dtype, false, &next) : parse_factor(p, dtype, &next))) {
      return false;
    }
    if (first) {
      *value = next;
    } else if (dtype == IRC_I64 && *symbol.text == '/' && next.i != 0 &&
               p->range_uses > range_uses) {
      // A size rounds down, also when --dim has fixed its dimensions.
      value->i = irc_size_div(p->module->sizes, value->i, next.i);
    } else if (!calculate(p, &symbol, dtype, value, next)) {
      return false;
    }
    symbol = p->lexer.token;
    if (!irc_lexer_accept(&p->lexer, sum ? "+" : "*") &&
        !irc_lexer_accept(&p->lexer, sum ? "-" : "/")) {
      value->i = dtype == IRC_I64 ? irc_size_add(p->module->sizes, value->i, 0) : value->i;
      return true;
    }
  }
}

bool irc_parse_integer(irc_parser *p, int64_t *value) {
  irc_scalar result = {0};
  bool ok = parse_operations(p, IRC_I64, true, &result);
  *value = result.i;
  return ok;
}

bool irc_parse_real(irc_parser *p, double *value) {
  irc_scalar result = {0};
  bool ok = parse_operations(p, IRC_F64, true, &result);
  *value = result.f;
  return ok;
}

bool irc_parse_dtype(irc_parser *p, irc_dtype *dtype) {
  if (p->lexer.token.kind != IRC_TOKEN_WORD) {
    return irc_lexer_unexpected(&p->lexer, "a type");
  }
  irc_token token = irc_lexer_take(&p->lexer);
  for (int i = 0; i < IRC_DTYPE_COUNT; i++) {
    *dtype = (irc_dtype)i;
    if (irc_token_is(&token, irc_dtype_name(*dtype))) {
      return true;
    }
  }
  return irc_lexer_fail(&p->lexer, &token,
                        "unknown element type '%.*s'; the types are f32 f64 f16 bf16 i8 i16 i32 "
                        "i64 u8 u16 u32 u64 bool",
                        token.length, token.text);
}

bool irc_parse_type(irc_parser *p, irc_type *type) {
  irc_token start = p->lexer.token;
  *type = (irc_type){0};
  if (!irc_parse_dtype(p, &type->dtype) || !irc_lexer_expect(&p->lexer, "[")) {
    return false;
  }
  for (int64_t extent = 0; irc_lexer_more(&p->lexer, type->rank, "]"); type->rank++) {
    if (irc_parse_integer(p, &extent) && type->rank < IRC_MAX_RANK) {
      type->dims[type->rank] = extent;
    }
  }
  return (!irc_failed(p->diag) && irc_type_check_in(p->module->sizes, type, p->diag)) ||
         irc_lexer_locate(&p->lexer, &start);
}
