// Giving the named dimensions their values: from options, from inputs' shapes, or as declared.
#include "ir/text/parser.h"

#include "runtime/base/limits.h"

#include <inttypes.h>

static irc_declared_dim *find_dim(irc_parser *p, const char *name) {
  int position = irc_find_name(&p->dim_positions, name);
  return position < 0 ? NULL : &p->dims.items[position];
}

static bool bind_dim(irc_parser *p, irc_declared_dim *dim, int64_t value, const char *by) {
  if (dim->bound_by != NULL && dim->value != value) {
    return irc_lexer_fail(&p->lexer, &dim->token,
                          "the dimension '%s' is %" PRId64 " by %s, but %" PRId64 " by %s",
                          dim->name, dim->value, dim->bound_by, value, by);
  }
  dim->bound_by = by;
  dim->value = value;
  return true;
}

static bool no_such_dim(irc_parser *p, const char *name) {
  irc_suggestion suggestion = {name};
  irc_text names = {0};
  for (int i = 0; i < p->dims.count; i++) {
    irc_suggest(&suggestion, p->dims.items[i].name);
    irc_text_format(&names, "%s%s", i ? ", " : "", p->dims.items[i].name);
  }
  if (suggestion.best != NULL) {
    irc_fail(p->diag, IRC_BAD_INPUT, "the program has no dimension '%s'; did you mean '%s'?", name,
             suggestion.best);
  } else {
    irc_fail(p->diag, IRC_BAD_INPUT, "the program has no dimension '%s'; it has %s", name,
             names.size ? names.data : "none");
  }
  irc_text_free(&names);
  return false;
}

// Whether it is to vary, whatever the given inputs' shapes.
static bool has_range(const irc_declared_dim *dim) {
  irc_diag ignored = {0};
  irc_lexer line = dim->rest;
  line.diag = &ignored;
  while (line.token.kind != IRC_TOKEN_NEWLINE && line.token.kind != IRC_TOKEN_END &&
         !irc_token_is(&line.token, "..")) {
    irc_lexer_take(&line);
  }
  return dim->bound_by ? dim->high > dim->value : irc_token_is(&line.token, "..");
}

static bool bind_options(irc_parser *p) {
  for (int i = 0; i < p->options->dim_count; i++) {
    const irc_dim *option = &p->options->dims[i];
    irc_declared_dim *dim = find_dim(p, option->name);
    if (dim == NULL) {
      return no_such_dim(p, option->name);
    }
    if (option->is_swept && has_range(dim)) {
      continue;
    }
    dim->bound_by = "--dim";
    dim->value = option->value;
    dim->high = option->high;
  }
  for (int i = 0; i < p->dims.count && p->options->batch != 0; i++) {
    irc_declared_dim *dim = &p->dims.items[i];
    if (irc_is_batch_name(dim->name) && dim->bound_by == NULL) {
      bind_dim(p, dim, p->options->batch, "--batch");
    }
  }
  return true;
}

// The last one given wins, as it does when the inputs are read.
static const irc_type *given_type(const irc_parser *p, const char *name, int position) {
  const irc_type *by_position = NULL;
  for (int i = p->options->input_count - 1; i >= 0; i--) {
    const irc_given_input *input = &p->options->inputs[i];
    if (input->name != NULL && strcmp(input->name, name) == 0) {
      return &input->tensor.type;
    }
    if (input->name == NULL && input->position == position) {
      by_position = &input->tensor.type;
    }
  }
  return by_position;
}

// Binds each extent of one parameter that is a dimension's name alone, if the ranks agree. The
// lexer stands at the opening bracket.
static void bind_extents(irc_parser *p, irc_lexer *lexer, const char *name, const irc_type *given) {
  irc_declared_dim *dims[IRC_MAX_RANK] = {0};
  int rank = 0;
  while (lexer->token.kind != IRC_TOKEN_END && !irc_token_is(&lexer->token, "]")) {
    irc_token token = irc_lexer_take(lexer);
    if (!irc_token_is(&token, "[") && !irc_token_is(&token, ",")) {
      continue;
    }
    bool alone = irc_lexer_then(lexer, ",") || irc_lexer_then(lexer, "]");
    if (rank < IRC_MAX_RANK && alone) {
      dims[rank] = find_dim(p, irc_token_name(&lexer->token, &p->arena));
    }
    rank += !irc_token_is(&lexer->token, "]");
  }
  for (int d = 0; d < rank && rank == given->rank; d++) {
    if (dims[d] != NULL && !has_range(dims[d])) {
      bind_dim(p, dims[d], given->dims[d],
               irc_arena_format(&p->arena, "the input '%s', %s", name, irc_type_name(given).text));
    }
  }
}

static void bind_inputs(irc_parser *p, irc_lexer lexer) {
  int position = 0;
  while (p->options->input_count > 0 && lexer.token.kind != IRC_TOKEN_END &&
         !irc_token_is(&lexer.token, "{")) {
    irc_token token = irc_lexer_take(&lexer);
    if (token.kind != IRC_TOKEN_VALUE) {
      continue;
    }
    const char *name = irc_token_name(&token, &p->arena);
    const irc_type *given = given_type(p, name, position++);
    if (given != NULL) {
      bind_extents(p, &lexer, name, given);
    }
  }
}

// Returns what the text gives, or what is bound if it gives nothing.
static irc_dim declared_value(irc_parser *p, const irc_declared_dim *dim) {
  irc_dim value = {dim->name, dim->value, dim->high};
  p->lexer = dim->rest;
  if (irc_lexer_accept(&p->lexer, "=")) {
    irc_parse_integer(p, &value.value);
    value.high = 0;
  }
  if (irc_lexer_accept(&p->lexer, "..") && irc_parse_integer(p, &value.high) &&
      (value.value < 0 || value.value > value.high || value.high > IRC_MAX_ELEMENTS)) {
    irc_lexer_fail(&p->lexer, &dim->token,
                   "the range of '%s' must be LOW..HIGH: fixed numbers from 0 to 2^40, in order",
                   dim->name);
  }
  if (p->lexer.token.kind != IRC_TOKEN_NEWLINE && p->lexer.token.kind != IRC_TOKEN_END) {
    irc_lexer_unexpected(&p->lexer, "the end of the line");
  }
  return value;
}

static bool lacks_value(const irc_declared_dim *dim) {
  irc_token_kind next = dim->rest.token.kind;
  return dim->bound_by == NULL && (next == IRC_TOKEN_NEWLINE || next == IRC_TOKEN_END);
}

// With no dimension named for it, the batch is the one that is left, if that is a first axis.
static void bind_batch_by_place(irc_parser *p, irc_lexer lexer) {
  irc_declared_dim *left = NULL;
  for (int i = 0; i < p->dims.count; i++) {
    irc_declared_dim *dim = &p->dims.items[i];
    if (irc_is_batch_name(dim->name) || (lacks_value(dim) && left != NULL)) {
      return;
    }
    left = lacks_value(dim) ? dim : left;
  }
  while (left != NULL && lexer.token.kind != IRC_TOKEN_END && !irc_token_is(&lexer.token, "{")) {
    irc_token token = irc_lexer_take(&lexer);
    if (irc_token_is(&token, "[") && (irc_lexer_then(&lexer, ",") || irc_lexer_then(&lexer, "]")) &&
        find_dim(p, irc_token_name(&lexer.token, &p->arena)) == left) {
      bind_dim(p, left, p->options->batch, "--batch");
      return;
    }
  }
}

static bool check_all_bound(irc_parser *p) {
  const irc_declared_dim *first = NULL;
  irc_text flags = {0};
  for (int i = 0; i < p->dims.count; i++) {
    const irc_declared_dim *dim = &p->dims.items[i];
    if (lacks_value(dim)) {
      first = first ? first : dim;
      irc_text_format(&flags, " --dim %s=N", dim->name);
    }
  }
  if (first != NULL) {
    irc_lexer_fail(&p->lexer, &first->token, "the dimension '%s' has no value; give%s", first->name,
                   flags.data);
  }
  irc_text_free(&flags);
  return first == NULL;
}

bool irc_bind_dims(irc_parser *p, irc_lexer signature) {
  if (!bind_options(p)) {
    return false;
  }
  bind_inputs(p, signature);
  if (p->options->batch != 0) {
    bind_batch_by_place(p, signature);
  }
  check_all_bound(p);
  for (int i = 0; i < p->dims.count && !irc_failed(p->diag); i++) {
    irc_declared_dim *dim = &p->dims.items[i];
    int64_t range_uses = p->range_uses;
    irc_dim declared = declared_value(p, dim);
    dim->follows_range = declared.high > declared.value || p->range_uses > range_uses;
    irc_dim chosen = dim->bound_by ? (irc_dim){dim->name, dim->value, dim->high} : declared;
    bool varies = chosen.high > chosen.value && chosen.value >= 0;
    dim->value = varies ? irc_size_dim(p->module->sizes, dim->name, chosen.value, chosen.high)
                        : chosen.value;
    dim->known = true;
    // Restating a dimension's own value is harmless, whether or not anything uses it.
    dim->used = chosen.value == declared.value && (!varies || chosen.high == declared.high);
    IRC_PUSH(p->module->dims, (irc_dim){dim->name, dim->value});
  }
  return !irc_failed(p->diag);
}

bool irc_check_dims_used(irc_parser *p) {
  for (int i = 0; i < p->dims.count; i++) {
    const irc_declared_dim *dim = &p->dims.items[i];
    if (!dim->used) {
      return irc_lexer_fail(&p->lexer, &dim->token,
                            "%s cannot change '%s', since nothing here uses it; a printed program "
                            "has fixed shapes, so print it again from its model",
                            dim->bound_by, dim->name);
    }
  }
  return true;
}
