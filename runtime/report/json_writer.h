// Writing JSON as it goes. The output is ASCII and has no markup characters, so it is as safe on a
// terminal or inside an HTML page as in a file.
#ifndef IRC_RUNTIME_REPORT_JSON_WRITER_H
#define IRC_RUNTIME_REPORT_JSON_WRITER_H

#include "runtime/base/text.h"

enum { IRC_JSON_DEPTH = 16 };

// Set `text`, and `line_depth`: values nested no deeper than this get a line each.
typedef struct {
  irc_text *text;
  int line_depth;
  int depth;
  char closers[IRC_JSON_DEPTH];
  bool has_values; // the innermost open object or array does
} irc_json;

// `key` is NULL for an element of an array, and for the outermost value.
void irc_json_object(irc_json *json, const char *key);
void irc_json_array(irc_json *json, const char *key);
void irc_json_end(irc_json *json);

// A number that is not finite, and a NULL string, are written as null.
void irc_json_number(irc_json *json, const char *key, double value);
void irc_json_numbers(irc_json *json, const char *key, const double *values, int count);
void irc_json_string(irc_json *json, const char *key, const char *string);
void irc_json_flag(irc_json *json, const char *key, bool flag);
void irc_json_null(irc_json *json, const char *key);

#endif
