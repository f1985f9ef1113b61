// States and entries through the public interface, on Vulkan.
#include "test/unit/state_harness.h"

START_TEST(entries_share_their_instances_states) {
  check_states("vulkan");
}

IRC_TEST_MAIN(entries_share_their_instances_states)
