// Writing JSON as it goes.
#include "runtime/report/json_writer.h"

#include "runtime/base/printable.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>

static void begin_value(irc_json *json, const char *key) {
  irc_text_add(json->text, json->has_values ? "," : "");
  if (json->depth > 0 && json->depth <= json->line_depth) {
    irc_text_format(json->text, "\n%*s", 2 * json->depth, "");
  } else if (json->has_values) {
    irc_text_add(json->text, " ");
  }
  if (key != NULL) {
    irc_text_format(json->text, "\"%s\": ", key);
  }
  json->has_values = true;
}

static void begin_container(irc_json *json, const char *key, const char brackets[2]) {
  assert(json->depth < IRC_JSON_DEPTH);
  begin_value(json, key);
  irc_text_append(json->text, brackets, 1);
  json->closers[json->depth++] = brackets[1];
  json->has_values = false;
}

void irc_json_object(irc_json *json, const char *key) {
  begin_container(json, key, "{}");
}

void irc_json_array(irc_json *json, const char *key) {
  begin_container(json, key, "[]");
}

void irc_json_end(irc_json *json) {
  if (json->has_values && json->depth <= json->line_depth) {
    irc_text_format(json->text, "\n%*s", 2 * (json->depth - 1), "");
  }
  json->depth--;
  irc_text_format(json->text, "%c%s", json->closers[json->depth], json->depth == 0 ? "\n" : "");
  json->has_values = true;
}

void irc_json_null(irc_json *json, const char *key) {
  begin_value(json, key);
  irc_text_add(json->text, "null");
}

void irc_json_number(irc_json *json, const char *key, double value) {
  if (!isfinite(value)) {
    irc_json_null(json, key);
    return;
  }
  char digits[32];
  snprintf(digits, sizeof digits, "%.15g", value);
  if (strtod(digits, NULL) != value) {
    snprintf(digits, sizeof digits, "%.17g", value);
  }
  begin_value(json, key);
  irc_text_add(json->text, digits);
}

void irc_json_numbers(irc_json *json, const char *key, const double *values, int count) {
  int line_depth = json->line_depth;
  irc_json_array(json, key);
  json->line_depth = 0;
  for (int i = 0; i < count; i++) {
    irc_json_number(json, NULL, values[i]);
  }
  irc_json_end(json);
  json->line_depth = line_depth;
}

void irc_json_string(irc_json *json, const char *key, const char *string) {
  if (string == NULL) {
    irc_json_null(json, key);
    return;
  }
  begin_value(json, key);
  irc_text_add(json->text, "\"");
  while (*string != '\0') {
    uint32_t c = irc_utf8_next(&string);
    if (c > 0xffff) {
      irc_text_format(json->text, "\\u%04x\\u%04x", 0xd7c0 + (c >> 10), 0xdc00 + (c & 0x3ff));
    } else if (c < ' ' || c > '~' || c == '<' || c == '&') {
      irc_text_format(json->text, "\\u%04x", c);
    } else {
      const char escaped[] = {'\\', (char)c, '\0'};
      irc_text_add(json->text, c == '"' || c == '\\' ? escaped : escaped + 1);
    }
  }
  irc_text_add(json->text, "\"");
}

void irc_json_flag(irc_json *json, const char *key, bool flag) {
  begin_value(json, key);
  irc_text_add(json->text, flag ? "true" : "false");
}
