// Parsing a program's top level. It is skimmed first, so that declarations may come in any order,
// and so that the shapes of given inputs can bind dimensions before anything uses them.
#include "ir/calls.h"
#include "ir/text/cut.h"
#include "ir/text/decode.h"
#include "ir/text/parser.h"
#include "ir/verify.h"
#include "runtime/base/limits.h"

static bool end_line(irc_lexer *lexer) {
  return lexer->token.kind == IRC_TOKEN_END || irc_lexer_accept(lexer, "\n") ||
         irc_lexer_unexpected(lexer, "the end of the line");
}

static bool parse_version(irc_parser *p) {
  irc_lexer *lexer = &p->lexer;
  while (irc_lexer_accept(lexer, "\n")) {
  }
  if (!irc_lexer_accept(lexer, "ir")) {
    return true;
  }
  if (lexer->token.kind != IRC_TOKEN_NUMBER) {
    return irc_lexer_unexpected(lexer, "a version, as in 'ir 1'");
  }
  irc_token version = irc_lexer_take(lexer);
  if (!irc_token_is(&version, "1")) {
    return irc_lexer_fail(lexer, &version, "this irc reads version 1 of the IR, not %.*s",
                          version.length, version.text);
  }
  p->module->lowered = irc_lexer_accept(lexer, "lowered");
  return end_line(lexer);
}

static bool at_name(irc_lexer *lexer, const char *what) {
  return lexer->token.kind == IRC_TOKEN_WORD || lexer->token.kind == IRC_TOKEN_STRING ||
         irc_lexer_unexpected(lexer, what);
}

// Takes a new name, and gives it a position in `table`. Returns NULL after an error.
static const char *declare(irc_parser *p, irc_table *table, const char *kind) {
  if (!at_name(&p->lexer, "a name")) {
    return NULL;
  }
  irc_token token = irc_lexer_take(&p->lexer);
  const char *name = irc_token_name(&token, &p->module->arena);
  int position = (int)table->count;
  if (irc_table_intern(table, name, strlen(name), position) != position) {
    irc_lexer_fail(&p->lexer, &token, "the %s '%s' is already defined", kind, name);
    return NULL;
  }
  return name;
}

// Skips whole lines whatever their brackets, whose errors the real parse will find.
static irc_token skim(irc_lexer *lexer) {
  lexer->depth = 0;
  return irc_lexer_take(lexer);
}

static void skim_line(irc_parser *p) {
  // A bracket that is left open must not swallow the next function.
  while (p->lexer.token.kind != IRC_TOKEN_NEWLINE && p->lexer.token.kind != IRC_TOKEN_END &&
         !(p->lexer.depth > 0 && irc_token_is(&p->lexer.token, "func"))) {
    irc_lexer_take(&p->lexer);
  }
  p->lexer.depth = 0;
}

static void skim_dim(irc_parser *p) {
  irc_token token = p->lexer.token;
  const char *name = declare(p, &p->dim_positions, "dimension");
  if (name != NULL) {
    IRC_PUSH(p->dims, (irc_declared_dim){name, token, p->lexer});
  }
  skim_line(p);
}

static void skim_state(irc_parser *p) {
  if (p->lexer.token.kind != IRC_TOKEN_VALUE) {
    irc_lexer_unexpected(&p->lexer, "a name, as in 'state %count: i64[]'");
    return;
  }
  irc_token token = irc_lexer_take(&p->lexer);
  const char *name = irc_token_name(&token, &p->arena);
  int known = irc_table_intern(&p->state_positions, name, strlen(name), p->states.count);
  if (known != p->states.count) {
    irc_lexer_fail(&p->lexer, &token, "the state '%%%s' is already declared, on line %d", name,
                   p->states.items[known].token.line);
  }
  IRC_PUSH(p->states, (irc_declared_state){token, p->lexer});
  skim_line(p);
}

static bool parse_state(irc_parser *p, const irc_declared_state *declared) {
  irc_lexer *lexer = &p->lexer;
  irc_type type;
  *lexer = declared->rest;
  if ((!irc_lexer_accept(lexer, ":") && !irc_lexer_unexpected(lexer, "':' and a type")) ||
      !irc_parse_type(p, &type)) {
    return false;
  }
  if (irc_type_varies(&type)) {
    return irc_lexer_fail(lexer, &declared->token, "a state's shape cannot vary");
  }
  if (irc_token_is(&lexer->token, "=")) {
    return irc_lexer_fail(lexer, &lexer->token, "a state takes no value: it starts as zeros");
  }
  irc_add_state(p->module, irc_token_name(&declared->token, &p->arena), &type);
  return end_line(lexer);
}

static void skim_function(irc_parser *p, bool is_entry) {
  irc_lexer *lexer = &p->lexer;
  const char *name = declare(p, &p->function_positions, "function");
  if (name != NULL) {
    IRC_PUSH(p->functions,
             (irc_declared_function){name, *lexer, is_entry || strcmp(name, "main") == 0,
                                     .position = -1});
  }
  // Counting here refuses a function that is too long before any of it is built.
  int instructions = 0;
  for (bool ended = false; !ended && lexer->token.kind != IRC_TOKEN_END;) {
    irc_token token = skim(lexer);
    instructions += token.kind == IRC_TOKEN_WORD && irc_token_is(&lexer->token, "(");
    if (instructions > IRC_MAX_INSTRUCTIONS) {
      irc_lexer_fail(lexer, &token, "the program is past the limit of %d instructions",
                     IRC_MAX_INSTRUCTIONS);
    }
    ended = irc_token_is(&token, "}") ||
            (token.kind == IRC_TOKEN_NEWLINE && irc_token_is(&lexer->token, "func"));
  }
  lexer->depth = 0;
}

static bool skim_declarations(irc_parser *p) {
  irc_lexer *lexer = &p->lexer;
  while (lexer->token.kind != IRC_TOKEN_END) {
    if (irc_lexer_accept(lexer, "dim")) {
      skim_dim(p);
    } else if (irc_lexer_accept(lexer, "func")) {
      skim_function(p, false);
    } else if (irc_lexer_accept(lexer, "entry")) {
      irc_lexer_expect(lexer, "func");
      skim_function(p, true);
    } else if (irc_lexer_accept(lexer, "state")) {
      skim_state(p);
    } else if (lexer->token.kind == IRC_TOKEN_VALUE || irc_token_is(&lexer->token, "store")) {
      irc_lexer_fail(lexer, &lexer->token, "an instruction belongs inside 'func main(...) { }'");
    } else if (!irc_lexer_accept(lexer, "\n")) {
      irc_lexer_unexpected(lexer, "'func', 'entry func', 'state' or 'dim'");
    }
  }
  return !irc_failed(p->diag);
}

static bool finish_function(irc_parser *p, irc_declared_function *declared) {
  if (declared->started) {
    return true;
  }
  declared->started = true;
  irc_lexer caller = p->lexer;
  irc_function *function = irc_function_new(declared->name);
  p->lexer = declared->rest;
  p->depth++;
  bool ok = irc_parse_function(p, function, declared->is_entry);
  p->depth--;
  p->lexer = caller;
  declared->position = p->module->functions.count;
  if (declared->is_entry) {
    irc_add_entry(p->module, function);
  } else {
    IRC_PUSH(p->module->functions, function);
  }
  return ok;
}

static irc_suggestion suggest_function(const irc_parser *p, const char *name) {
  irc_suggestion suggestion = {name};
  for (int i = 0; i < p->functions.count; i++) {
    irc_suggest(&suggestion, p->functions.items[i].name);
  }
  return suggestion;
}

bool irc_parse_callee(irc_parser *p, int64_t *position) {
  if (!at_name(&p->lexer, "a function's name")) {
    return false;
  }
  irc_token token = irc_lexer_take(&p->lexer);
  const char *name = irc_token_name(&token, &p->arena);
  int found = irc_find_name(&p->function_positions, name);
  if (found < 0) {
    irc_suggestion suggestion = suggest_function(p, name);
    return irc_lexer_unknown(&p->lexer, &token, "function", &suggestion);
  }
  irc_declared_function *callee = &p->functions.items[found];
  if (strcmp(name, "main") == 0) {
    return irc_lexer_fail(&p->lexer, &token, "main cannot be called");
  }
  if (callee->started && callee->position < 0) {
    return irc_lexer_fail(&p->lexer, &token, "'%s' calls itself; to loop, use repeat", name);
  }
  if (p->depth > IRC_MAX_NESTING) {
    return irc_lexer_fail(&p->lexer, &token, "calls nest past the limit of %d deep",
                          IRC_MAX_NESTING);
  }
  bool ok = finish_function(p, callee);
  *position = callee->position;
  return ok;
}

static bool parse_program(irc_parser *p) {
  p->lexer = irc_lexer_open(p->module, p->diag);
  if (!parse_version(p) || !skim_declarations(p)) {
    return false;
  }
  int entry = irc_find_name(&p->function_positions, "main");
  if (entry < 0 || p->functions.items == NULL) {
    irc_token start = {.line = 1, .column = 1};
    return irc_lexer_fail(&p->lexer, &start, "the program has no 'func main'");
  }
  int chosen = p->options->entry ? irc_find_name(&p->function_positions, p->options->entry) : -1;
  bool ok = irc_bind_dims(p, p->functions.items[chosen < 0 ? entry : chosen].rest);
  for (int i = 0; ok && i < p->states.count; i++) {
    ok = parse_state(p, &p->states.items[i]);
  }
  for (int i = 0; ok && i < p->functions.count; i++) {
    ok = finish_function(p, &p->functions.items[i]);
  }
  irc_function_order order = {0};
  ok = ok && irc_check_dims_used(p) && irc_order_functions(p->module, true, &order, p->diag) &&
       irc_check_sizes_known(p->module, p->diag);
  free(order.items);
  return ok && !irc_failed(p->diag);
}

static void parser_free(irc_parser *p) {
  for (int i = 0; i < p->files.count; i++) {
    irc_table_free(&p->files.items[i].positions);
    irc_gguf_free(&p->files.items[i].gguf);
  }
  irc_table_free(&p->dim_positions);
  irc_table_free(&p->function_positions);
  irc_table_free(&p->state_positions);
  irc_table_free(&p->file_positions);
  free(p->dims.items);
  free(p->functions.items);
  free(p->states.items);
  free(p->files.items);
  irc_arena_free(&p->arena);
}

irc_module *irc_parse(const char *path, const void *text, size_t size,
                      const irc_read_options *options, irc_diag *diag) {
  static const irc_read_options defaults = {0};
  irc_parser p = {irc_module_new(path), options ? options : &defaults, diag};
  irc_text decoded = {0};
  bool ok = irc_decode_text(text, size, &decoded, diag);
  p.module->source = irc_arena_string(&p.module->arena, irc_text_string(&decoded));
  irc_text_free(&decoded);
  ok = ok && parse_program(&p) && irc_cut_program(p.module, p.options, diag);
  parser_free(&p);
  if (!ok) {
    irc_diag_locate(diag, p.module->path, 0, 0);
    irc_module_free(p.module);
    return NULL;
  }
  return p.module;
}
