// The runtime's basics: element types, numbers as text, memory, tables and messages.
#include "runtime/base/host.h"
#include "runtime/base/printable.h"
#include "runtime/base/table.h"
#include "runtime/tensor/number.h"
#include "runtime/tensor/tensor.h"
#include "test/unit/check_main.h"

#include <math.h>
#include <string.h>

static uint16_t half_bits(irc_dtype dtype, double value) {
  uint16_t bits = 0;
  irc_scalar_store(dtype, &bits, 0, (irc_scalar){.f = value});
  return bits;
}

static double half_value(irc_dtype dtype, int bits) {
  return irc_scalar_load(dtype, &(uint16_t){(uint16_t)bits}, 0).f;
}

START_TEST(halves_have_the_standard_encodings) {
  ck_assert_uint_eq(half_bits(IRC_F16, -2), 0xc000);
  ck_assert_uint_eq(half_bits(IRC_F16, 0x1p-24), 1);
  ck_assert_uint_eq(half_bits(IRC_F16, 65519), 0x7bff);
  ck_assert_uint_eq(half_bits(IRC_F16, 65520), 0x7c00);
  ck_assert_uint_eq(half_bits(IRC_BF16, 1), 0x3f80);
  ck_assert_uint_eq(half_bits(IRC_BF16, -0.0), 0x8000);
  ck_assert(isnan(half_value(IRC_BF16, half_bits(IRC_BF16, NAN))));
}
END_TEST

START_TEST(every_half_rounds_to_nearest_even_and_reads_back_from_its_name) {
  for (irc_dtype dtype = IRC_F16; dtype <= IRC_BF16; dtype++) {
    int wrong = -1;
    for (int bits = 0; isfinite(half_value(dtype, bits + 1)); bits++) {
      double value = half_value(dtype, bits);
      double tie = (value + half_value(dtype, bits + 1)) / 2;
      irc_scalar_text name = irc_scalar_name(dtype, (irc_scalar){.f = value});
      bool right = half_bits(dtype, nextafter(tie, 0)) == bits &&
                   half_bits(dtype, tie) == bits + bits % 2 &&
                   half_bits(dtype, nextafter(tie, INFINITY)) == bits + 1 &&
                   irc_parse_float(dtype, name.text, NULL) == value;
      wrong = right ? wrong : bits;
    }
    ck_assert_int_eq(wrong, -1);
  }
}
END_TEST

START_TEST(numbers_are_spelt_briefly_and_exactly) {
  static const struct {
    irc_dtype dtype;
    irc_scalar value;
    const char *text;
  } cases[] = {
      {IRC_F32, {.f = 0.1F}, "0.1"},
      {IRC_F64, {.f = 0.1F}, "0.10000000149011612"},
      {IRC_F32, {.f = 0x1.000002p0}, "1.0000001"},
      {IRC_F32, {.f = -0.0}, "-0"},
      {IRC_F16, {.f = -INFINITY}, "-inf"},
      {IRC_I64, {.i = INT64_MIN}, "-9223372036854775808"},
      {IRC_U64, {.u = UINT64_MAX}, "18446744073709551615"},
      {IRC_BOOL, {.u = 1}, "true"},
  };
  for (int i = 0; i < IRC_COUNT(cases); i++) {
    irc_scalar_text name = irc_scalar_name(cases[i].dtype, cases[i].value);
    ck_assert_str_eq(name.text, cases[i].text);
  }
}
END_TEST

START_TEST(a_wide_integer_is_rounded_once) {
  // Just above a tie between two f32 values, by less than a double can see.
  irc_scalar above_tie = {.i = (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1};
  ck_assert(irc_scalar_cast(above_tie, IRC_I64, IRC_F32).f == 0x1.000002p60);
}
END_TEST

static int64_t mismatches(double got, double want, double atol, double rtol) {
  irc_type type = {IRC_F64};
  return irc_tensor_compare(&(irc_tensor){type, &got}, &(irc_tensor){type, &want},
                            (irc_tolerance){atol, rtol})
      .mismatches;
}

START_TEST(tolerances_never_excuse_a_nan_or_an_infinity) {
  ck_assert_int_eq(mismatches(103, 100, 1, 0.02), 0);
  ck_assert_int_eq(mismatches(103.5, 100, 1, 0.02), 1);
  ck_assert_int_eq(mismatches(NAN, NAN, 0, 0), 0);
  ck_assert_int_eq(mismatches(INFINITY, INFINITY, 0, 0), 0);
  ck_assert_int_eq(mismatches(NAN, 1, 1e9, 1e9), 1);
  ck_assert_int_eq(mismatches(1, NAN, 1e9, 1e9), 1);
  ck_assert_int_eq(mismatches(1, INFINITY, 1e9, 1e9), 1);
  ck_assert_int_eq(mismatches(-INFINITY, INFINITY, 1e9, 1e9), 1);
}
END_TEST

START_TEST(large_integers_are_compared_exactly) {
  irc_tensor got = {{IRC_I64, 2, {2, 1}}, (int64_t[]){5, INT64_MAX}};
  irc_tensor want = {got.type, (int64_t[]){5, INT64_MAX - 1}};
  irc_diag diag = {0};
  ck_assert(!irc_tensor_expect(&got, &want, (irc_tolerance){0}, &diag));
  ck_assert_int_eq(diag.status, IRC_CHECK_FAILED);
  ck_assert_ptr_nonnull(strstr(diag.message, "[1, 0]: got 9223372036854775807, want 9"));
}
END_TEST

START_TEST(a_store_gives_separate_aligned_zeroed_blocks) {
  static const size_t sizes[] = {0, 1, 197, 100000, 7, 3 << 20, 0, 65};
  irc_store store = {0};
  irc_diag diag = {0};
  for (int i = 0; i < IRC_COUNT(sizes); i++) {
    char *block = irc_store_allocate(&store, sizes[i], &diag);
    ck_assert_ptr_nonnull(block);
    ck_assert_uint_eq((uintptr_t)block % IRC_ALIGNMENT, 0);
    ck_assert_ptr_null(memchr(block, 1, sizes[i]));
    memset(block, 1, sizes[i]);
  }
  ck_assert_ptr_null(irc_store_allocate(&store, SIZE_MAX, &diag));
  ck_assert_int_eq(diag.status, IRC_UNAVAILABLE);
  irc_store_free(&store);
}
END_TEST

static int64_t memory_limit_of(const char *membership) {
  irc_text path = {0};
  irc_text_format(&path, IRC_SOURCE_DIR "/test/unit/cgroup/%s", membership);
  int64_t limit = irc_host_memory_limit(path.data, IRC_SOURCE_DIR "/test/unit/cgroup");
  irc_text_free(&path);
  return limit;
}

START_TEST(the_tightest_control_group_limits_memory) {
  ck_assert_int_eq(memory_limit_of("version2.txt"), 5000000);
  ck_assert_int_eq(memory_limit_of("version1.txt"), 3000000);
  ck_assert_int_eq(memory_limit_of("unlimited.txt"), INT64_MAX);
}
END_TEST

START_TEST(a_table_keeps_its_keys_as_it_grows) {
  enum { COUNT = 1000 };
  irc_table table = {0};
  ck_assert_int_eq(irc_table_find(&table, "", 0), -1);
  for (int key = 0; key < COUNT; key++) {
    irc_table_put(&table, &key, sizeof key, 2 * key);
  }
  for (int key = 0; key < COUNT; key++) {
    ck_assert_int_eq(irc_table_intern(&table, &key, sizeof key, -5), 2 * (int64_t)key);
  }
  ck_assert_int_eq(irc_table_find(&table, &(int){COUNT}, sizeof(int)), -1);
  ck_assert_int_eq(irc_table_intern(&table, "", 0, 7), 7);
  ck_assert_int_eq(irc_table_find(&table, "", 0), 7);
  irc_table_free(&table);
}
END_TEST

static const char *suggest(const char *word) {
  static const char *const known[] = {"x", "sub", "reduce_sum", "softmax", "softplus", "fc.bias"};
  irc_suggestion suggestion = {word};
  for (int i = 0; i < IRC_COUNT(known); i++) {
    irc_suggest(&suggestion, known[i]);
  }
  return suggestion.best ? suggestion.best : "nothing";
}

START_TEST(suggestions_are_near_or_absent) {
  static const char *const cases[][2] = {
      {"sfotmax", "softmax"}, {"SOFTMAX", "softmax"}, {"softpls", "softplus"},
      {"sum", "reduce_sum"},  {"bias", "fc.bias"},    {"X", "x"},
      {"y", "nothing"},       {"", "nothing"},        {"convolve", "nothing"},
  };
  for (int i = 0; i < IRC_COUNT(cases); i++) {
    ck_assert_str_eq(suggest(cases[i][0]), cases[i][1]);
  }
}
END_TEST

START_TEST(the_first_error_and_its_first_place_stand) {
  irc_diag diag = {0};
  irc_fail(&diag, IRC_BAD_INPUT, "no '%s'", "a\033[0m\xff");
  irc_fail(&diag, IRC_UNAVAILABLE, "a consequence");
  irc_diag_prefix(&diag, "node %d: ", 3);
  irc_diag_locate(&diag, "inner.ir", 4, 2);
  irc_diag_locate(&diag, "outer.ir", 1, 1);
  irc_text text = {0};
  irc_diag_render(&diag, "irc", &text);
  ck_assert_int_eq(diag.status, IRC_BAD_INPUT);
  ck_assert_str_eq(text.data, "inner.ir:4:2: error: node 3: no 'a\\x1b[0m\\xff'\n");
  irc_text_free(&text);
}
END_TEST

IRC_TEST_MAIN(halves_have_the_standard_encodings,
              every_half_rounds_to_nearest_even_and_reads_back_from_its_name,
              numbers_are_spelt_briefly_and_exactly, a_wide_integer_is_rounded_once,
              tolerances_never_excuse_a_nan_or_an_infinity, large_integers_are_compared_exactly,
              a_store_gives_separate_aligned_zeroed_blocks,
              the_tightest_control_group_limits_memory, a_table_keeps_its_keys_as_it_grows,
              suggestions_are_near_or_absent, the_first_error_and_its_first_place_stand)
