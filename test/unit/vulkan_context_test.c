// Executables that share a context's Vulkan device, and the weights on it.
#include "runtime/vulkan/shared_device.h"
#include "test/unit/context_harness.h"

// To the nearest weight, since each instance also has a small table of addresses.
static size_t weights_on_device(const irc_context *context) {
  const irc_shared_device *shared = context->parts[IRC_TARGET_VULKAN].data;
  return shared->device.allocated / WEIGHT_BYTES;
}

START_TEST(equal_weights_are_uploaded_once_and_freed) {
  enum { OWN = 3 }; // an instance's input, output and arena are each the size of a weight
  irc_diag diag = {0};
  irc_context *context = irc_context_new(0, -1, &diag);
  irc_executable *executables[] = {compile_into(context, "vulkan", 1, 1, NULL),
                                   compile_into(context, "vulkan", 1, 2, NULL)};
  runner first = open_runner(executables[0], 1);
  ck_assert_uint_eq(weights_on_device(context), OWN + 2);
  runner twin = open_runner(executables[0], 1);
  ck_assert_uint_eq(weights_on_device(context), 2 * OWN + 2);
  runner second = open_runner(executables[1], 2);
  ck_assert_uint_eq(weights_on_device(context), 3 * OWN + 3);
  ck_assert(runs_right(&first) && runs_right(&twin));
  close_runner(&first);
  close_runner(&twin);
  irc_executable_free(executables[0]);
  ck_assert(runs_right(&second));
  close_runner(&second);
  ck_assert_uint_eq(weights_on_device(context), 0);
  irc_executable_free(executables[1]);
  irc_context_free(context);
}

START_TEST(callers_take_turns_on_the_device) {
  check_runs_from_several_threads("vulkan", 0, 10);
}

static bool is_refused(runner *r, irc_executable *executable) {
  irc_diag diags[4] = {0};
  bool refused = !irc_instance_execute(r->instance, &diags[0]) &&
                 !irc_instance_run(r->instance, &diags[1]) &&
                 irc_instance_measure(r->instance, 1, &diags[2]) == NULL &&
                 irc_instance_new(executable, 0, -1, &diags[3]) == NULL;
  for (int i = 0; i < IRC_COUNT(diags); i++) {
    refused = refused && diags[i].status == IRC_UNAVAILABLE && strstr(diags[i].message, "fork");
  }
  return refused;
}

START_TEST(a_child_of_fork_cannot_use_the_device) {
  check_child("vulkan", is_refused);
}
END_TEST

IRC_TEST_MAIN(a_child_of_fork_cannot_use_the_device, equal_weights_are_uploaded_once_and_freed,
              callers_take_turns_on_the_device)
