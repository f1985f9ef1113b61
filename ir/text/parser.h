// The state of the parser, and its parts. Each part returns false after an error.
#ifndef IRC_IR_TEXT_PARSER_H
#define IRC_IR_TEXT_PARSER_H

#include "ir/builder.h"
#include "ir/gguf/file.h"
#include "ir/read.h"
#include "ir/text/lexer.h"
#include "runtime/base/table.h"

#include <string.h>

typedef struct {
  const char *name;
  irc_token token;
  irc_lexer rest;       // after its name
  const char *bound_by; // the option or input that gave its value, or NULL
  int64_t value;
  int64_t high; // above `value` if an option gave it a range
  bool known, used;
  bool follows_range; // its line has a range, or uses a dimension that follows one
} irc_declared_dim;

typedef struct {
  const char *name;
  irc_lexer rest; // after its name
  bool is_entry, started;
  int position; // in the module, or -1 until it is finished
} irc_declared_function;

typedef struct {
  irc_token token;
  irc_lexer rest; // after its name
} irc_declared_state;

typedef struct {
  irc_named_tensor *tensors;
  int count;
  bool keyed;    // not a single tensor
  irc_gguf gguf; // if it is such a file, `tensors` has only the names
  irc_table positions;
} irc_weights_file;

typedef struct {
  irc_module *module;
  const irc_read_options *options;
  irc_diag *diag;
  irc_lexer lexer;
  irc_arena arena; // lasts until the end of parsing
  int depth;       // of functions that wait for one that they call

  IRC_VECTOR(irc_declared_dim) dims;
  IRC_VECTOR(irc_declared_function) functions;
  IRC_VECTOR(irc_declared_state) states;
  IRC_VECTOR(irc_weights_file) files;
  irc_table dim_positions, function_positions, state_positions, file_positions;
  int64_t range_uses; // so far, of dimensions that follow a range
} irc_parser;

static inline int irc_find_name(const irc_table *table, const char *name) {
  return irc_table_find(table, name, strlen(name));
}

// parse.c: the position in the module of the function that the next token names.
bool irc_parse_callee(irc_parser *p, int64_t *position);

// parse_function.c: the parameters and the body.
bool irc_parse_function(irc_parser *p, irc_function *function, bool is_entry);

// parse_dims.c: gives each declared dimension its value; and, at the end, refuses an option that
// changed one that nothing uses. `signature` stands at the chosen entry's parameters.
bool irc_bind_dims(irc_parser *p, irc_lexer signature);
bool irc_check_dims_used(irc_parser *p);

// parse_number.c: numbers, arithmetic on dimensions, and types.
typedef struct {
  irc_token token;
  bool negative;
} irc_literal;
bool irc_at_literal(irc_parser *p);
bool irc_parse_literal(irc_parser *p, irc_literal *literal);
bool irc_literal_value(irc_parser *p, const irc_literal *literal, irc_dtype dtype,
                       irc_scalar *value);
bool irc_parse_integer(irc_parser *p, int64_t *value);
bool irc_parse_real(irc_parser *p, double *value);
bool irc_parse_dtype(irc_parser *p, irc_dtype *dtype);
bool irc_parse_type(irc_parser *p, irc_type *type);

// parse_constant.c: what follows the type and its comma in `const` and `load`.
irc_value irc_parse_const(irc_parser *p, irc_builder *b, const irc_type *type);
irc_value irc_parse_load(irc_parser *p, irc_builder *b, const irc_type *type);

#endif
