// The entry point of a unit test: IRC_TEST_MAIN(first_test, second_test, ...).
#ifndef IRC_TEST_UNIT_CHECK_MAIN_H
#define IRC_TEST_UNIT_CHECK_MAIN_H

#include <check.h>
#include <stdlib.h>

static inline int irc_run_tests(const char *name, const TTest *const *tests, size_t count) {
  Suite *suite = suite_create(name);
  TCase *cases = tcase_create(name);
  // The limit catches a hang. It is not a measure of speed.
  tcase_set_timeout(cases, 300);
  for (size_t i = 0; i < count; i++) {
    tcase_add_test(cases, tests[i]);
  }
  suite_add_tcase(suite, cases);
  SRunner *runner = srunner_create(suite);
  srunner_run_all(runner, CK_ENV);
  int failed = srunner_ntests_failed(runner);
  srunner_free(runner);
  return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

#define IRC_TEST_MAIN(...)                                                                         \
  int main(void) {                                                                                 \
    const TTest *const tests[] = {__VA_ARGS__};                                                    \
    return irc_run_tests(__FILE__, tests, sizeof tests / sizeof(const TTest *));                   \
  }

#endif
