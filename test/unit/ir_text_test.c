// Printing IR text and parsing it again.
#include "ir/print.h"
#include "ir/read.h"
#include "passes/pass.h"
#include "test/unit/check_main.h"

#include <glob.h>
#include <locale.h>
#include <math.h>
#include <string.h>

static irc_module *parse(const char *text) {
  irc_diag diag = {0};
  irc_module *module = irc_parse("text", text, strlen(text), NULL, &diag);
  ck_assert_msg(module != NULL, "%.200s, in: %s", diag.message, diag.excerpt);
  return module;
}

// Returns the module that the printed text parses to, which prints as the same bytes.
static irc_module *round_trip(irc_module *module) {
  irc_diag diag = {0};
  irc_text first = {0};
  irc_text second = {0};
  ck_assert(irc_print(module, &first, &diag));
  irc_module *again = parse(first.data);
  ck_assert(irc_print(again, &second, &diag));
  ck_assert_msg(strcmp(first.data, second.data) == 0, "%s prints differently", module->path);
  irc_text_free(&first);
  irc_text_free(&second);
  return again;
}

static void check_prints_as(const char *written, const char *want) {
  irc_module *module = parse(written);
  irc_module *again = round_trip(module);
  irc_text text = {0};
  irc_print(again, &text, &(irc_diag){0});
  ck_assert_str_eq(text.data, want);
  irc_text_free(&text);
  irc_module_free(again);
  irc_module_free(module);
}

START_TEST(printing_fills_in_types_and_keeps_names) {
  check_prints_as("func main(%\"a \\\"b\\\"\\x0a\": u8[n, (n + 5) / 2]) {\n"
                  "  %x.1 = and(%\"a \\\"b\\\"\\x0a\", 0xf0) from \"mask\"\n"
                  "  %v, %i = top_k(%x.1,\n"
                  "                 k=n - 1,)\n"
                  "  return %v as %best, %i, %i as %again\n"
                  "}\n"
                  "dim n = 2",
                  "ir 1\n"
                  "dim n = 2\n"
                  "\n"
                  "func main(%\"a \\\"b\\\"\\x0a\": u8[2, 3]) {\n"
                  "  %x.1: u8[2, 3] = and(%\"a \\\"b\\\"\\x0a\", 240) from \"mask\"\n"
                  "  %best: u8[2, 1], %i: i64[2, 1] = top_k(%x.1, k=1, axis=1) from \"%v\"\n"
                  "  return %best, %i, %i as %again\n"
                  "}\n");
}
END_TEST

START_TEST(a_decimal_comma_in_the_locale_changes_nothing) {
  setenv("LOCPATH", IRC_LOCALE_DIR, 1);
  ck_assert_ptr_nonnull(setlocale(LC_ALL, "tr_TR"));
  ck_assert_str_eq(localeconv()->decimal_point, ",");
  check_prints_as("func main(%I: f32[2]) {\n"
                  "  %\xc4\xb1 = layer_norm(%I, 1.5, -inf, epsilon=0.25)\n"
                  "  return %\xc4\xb1\n"
                  "}",
                  "ir 1\n"
                  "\n"
                  "func main(%I: f32[2]) {\n"
                  "  %0: f32[] = const(f32[], 1.5) from \"%\xc4\xb1\"\n"
                  "  %1: f32[] = const(f32[], -inf) from \"%\xc4\xb1\"\n"
                  "  %\"\xc4\xb1\": f32[2] = layer_norm(%I, %0, %1, axis=0, epsilon=0.25)\n"
                  "  return %\"\xc4\xb1\"\n"
                  "}\n");
}
END_TEST

START_TEST(arbitrary_elements_keep_their_bits) {
  enum { COUNT = 500 };
  static uint64_t bits[COUNT];
  for (irc_dtype dtype = 0; dtype < IRC_BOOL; dtype++) {
    for (int i = 0; i < COUNT; i++) {
      bits[i] = (uint64_t)i * UINT64_C(0x9e3779b97f4a7c15) >> i % 16;
    }
    irc_diag diag = {0};
    irc_builder b = {irc_module_new("built"), irc_function_new("main"), &diag};
    IRC_PUSH(b.module->functions, b.function);
    irc_return(&b, irc_const(&b, &(irc_tensor){{dtype, 1, {COUNT}}, bits}), "y");
    irc_module *again = round_trip(b.module);
    for (int i = 0; i < COUNT; i++) {
      irc_scalar want = irc_scalar_load(dtype, bits, i);
      irc_scalar got = irc_scalar_load(dtype, irc_at(irc_main(again), 0)->data, i);
      ck_assert(got.u == want.u || (irc_is_float(dtype) && isnan(got.f) && isnan(want.f)));
    }
    irc_module_free(again);
    irc_module_free(b.module);
  }
}
END_TEST

static void check_stages(const char *path) {
  irc_diag diag = {0};
  irc_module *module = irc_read_model(path, NULL, &diag);
  ck_assert_msg(module != NULL, "%s: %s", path, diag.message);
  static const char *const stages[] = {"dce", "inline,expand", "default"};
  for (int i = 0; i < IRC_COUNT(stages); i++) {
    ck_assert(
        irc_run_passes(module, &(irc_pipeline){stages[i]}, &(irc_pass_facts){0}, NULL, &diag));
    irc_module_free(round_trip(module));
  }
  irc_module_free(module);
}

START_TEST(the_test_programs_survive_printing_before_and_after_lowering) {
  glob_t found;
  ck_assert_int_eq(glob(IRC_SOURCE_DIR "/test/programs/*.ir", 0, NULL, &found), 0);
  for (size_t i = 0; i < found.gl_pathc; i++) {
    check_stages(found.gl_pathv[i]);
  }
  globfree(&found);
}
END_TEST

IRC_TEST_MAIN(printing_fills_in_types_and_keeps_names,
              a_decimal_comma_in_the_locale_changes_nothing, arbitrary_elements_keep_their_bits,
              the_test_programs_survive_printing_before_and_after_lowering)
