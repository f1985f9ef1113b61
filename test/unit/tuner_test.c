// The Vulkan tuner's store of winners.
#include "runtime/base/cache_folder.h"
#include "targets/vulkan/tune/tuner.h"
#include "test/unit/check_main.h"

#include <string.h>
#include <unistd.h>

START_TEST(names_from_an_earlier_release_are_translated) {
  char folder[] = "/tmp/irc-tuner-XXXXXX";
  ck_assert_ptr_nonnull(mkdtemp(folder));
  setenv("XDG_CACHE_HOME", folder, 1);
  unsetenv("IRC_NO_CACHE");
  const char *stored = "01 64x64x16 turned, 8x8 threads, woven, 2 ahead, split 4\n"
                       "02 64x64x16, 8x8 threads, double, 2 ahead\n";
  irc_cache_save("0000000000000007.tuned", (irc_bytes){stored, strlen(stored)});

  irc_gpu gpu = {.identity = 7};
  irc_tuner tuner = irc_tuner_open(&gpu, false, true, (irc_progress){0});
  ck_assert_int_eq(tuner.winners.count, 2);
  ck_assert_str_eq(tuner.winners.items[0].name,
                   "64x64x16 transposed, 8x8 threads, interleaved, 2 ahead, split 4");
  ck_assert_str_eq(tuner.winners.items[1].name, "64x64x16, 8x8 threads, double, 2 ahead");
  irc_tuner_close(&tuner);

  ck_assert(chdir(folder) == 0 && unlink("irc/0000000000000007.tuned") == 0 && rmdir("irc") == 0 &&
            rmdir(folder) == 0);
}
END_TEST

IRC_TEST_MAIN(names_from_an_earlier_release_are_translated)
