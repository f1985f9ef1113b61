// Numbers as text: exact, and the same under every locale.
#include "runtime/tensor/number.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// Switches this thread, and no other, to the C locale. Returns the one to go back to.
static locale_t enter_c_locale(void) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (plain == (locale_t)0) {
    abort();
  }
  return uselocale(plain);
}

static void leave_c_locale(locale_t previous) {
  freelocale(uselocale(previous));
}

static double read_float(irc_dtype dtype, const char *text, char **end) {
  return dtype == IRC_F32 ? strtof(text, end) : irc_scalar_from_double(dtype, strtod(text, end)).f;
}

double irc_parse_float(irc_dtype dtype, const char *text, char **end) {
  locale_t previous = enter_c_locale();
  double value = read_float(dtype, text, end);
  leave_c_locale(previous);
  return value;
}

static irc_scalar_text float_name(irc_dtype dtype, double value) {
  irc_scalar_text name;
  locale_t previous = enter_c_locale();
  // %g drops trailing zeros, so a number that needs fewer digits than these still comes out short.
  int digits = irc_is_half(dtype) && fabs(value) < 100 ? 2 : 6;
  for (digits = dtype == IRC_F64 ? 15 : digits; digits <= 17; digits++) {
    snprintf(name.text, sizeof name.text, "%.*g", digits, value);
    if (read_float(dtype, name.text, NULL) == value) {
      break;
    }
  }
  leave_c_locale(previous);
  return name;
}

irc_scalar_text irc_scalar_name(irc_dtype dtype, irc_scalar value) {
  if (irc_is_float(dtype)) {
    return isnan(value.f) ? (irc_scalar_text){"nan"} : float_name(dtype, value.f);
  }
  if (dtype == IRC_BOOL) {
    return value.u ? (irc_scalar_text){"true"} : (irc_scalar_text){"false"};
  }
  irc_scalar_text name;
  if (irc_is_signed(dtype)) {
    snprintf(name.text, sizeof name.text, "%" PRId64, value.i);
  } else {
    snprintf(name.text, sizeof name.text, "%" PRIu64, value.u);
  }
  return name;
}
