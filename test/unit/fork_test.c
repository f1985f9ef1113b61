// A CPU instance in a child of fork. It stands apart from the tests of contexts, which also run
// under ThreadSanitizer: that allows no new thread there.
#include "test/unit/context_harness.h"

#include <sys/stat.h>

// A folder has two links, and one for each folder in it: here, for each thread.
static bool runs_and_measures(runner *r, irc_executable *executable) {
  (void)executable;
  irc_diag diag = {0};
  irc_options *options = irc_options_new();
  bool right = runs_right(r) && irc_options_set(options, "iterations", "2", &diag) &&
               irc_options_set(options, "ceilings", "off", &diag) &&
               irc_instance_measure_with(r->instance, options, &diag) != NULL;
  struct stat tasks;
  return right && stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink >= 2 + 3;
}

START_TEST(a_child_of_fork_starts_its_own_threads) {
  check_child("cpu", runs_and_measures);
}
END_TEST

IRC_TEST_MAIN(a_child_of_fork_starts_its_own_threads)
