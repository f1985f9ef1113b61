// Numbers as text: exact, and the same under every locale.
#ifndef IRC_RUNTIME_TENSOR_NUMBER_H
#define IRC_RUNTIME_TENSOR_NUMBER_H

#include "runtime/tensor/type.h"

// Reads a number as strtod does in the C locale, rounded to the float type. `end` may be NULL.
double irc_parse_float(irc_dtype dtype, const char *text, char **end);

// Short text that reads back as the same element: irc_scalar_name(dtype, value).text.
typedef struct {
  char text[32];
} irc_scalar_text;
irc_scalar_text irc_scalar_name(irc_dtype dtype, irc_scalar value);

#endif
