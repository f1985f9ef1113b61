// Shapes that vary on a Vulkan device.
#include "test/unit/varying_harness.h"

#include <string.h>

START_TEST(one_instance_runs_many_shapes) {
  check_many_shapes("vulkan");
}

// Each length has its own grid.
START_TEST(recordings_are_forgotten_and_made_again) {
  enum { LENGTHS = 300, STEP = 1024 };
  static const char text[] = "dim n = 1..400000\n"
                             "func main(%x: f32[n]) {\n  %y = add(%x, 1)\n  return %y\n}\n";
  static float x[LENGTHS * STEP];
  static float y[LENGTHS * STEP];
  irc_diag *diag = irc_diag_new();
  irc_compiler *compiler = irc_compiler_new();
  SUCCEEDS(irc_compiler_set(compiler, "target", "vulkan", diag));
  irc_executable *executable = irc_compile_text(compiler, "add.ir", text, strlen(text), diag);
  irc_instance *instance = executable ? irc_instance_new(executable, 1, -1, diag) : NULL;
  SUCCEEDS(instance != NULL && irc_instance_bind_output(instance, 0, y, sizeof y, diag));
  for (int i = 0; i < LENGTHS + 2; i++) {
    int64_t n = (int64_t)((i % LENGTHS) + 1) * STEP;
    x[n - 1] = (float)i;
    SUCCEEDS(irc_instance_bind_shaped_input(instance, 0, x, n * sizeof *x, 1, &n, diag) &&
             irc_instance_run(instance, diag));
    ck_assert(y[n - 1] == (float)(i + 1));
  }
  irc_instance_free(instance);
  irc_executable_free(executable);
  irc_compiler_free(compiler);
  irc_diag_free(diag);
}

IRC_TEST_MAIN(one_instance_runs_many_shapes, recordings_are_forgotten_and_made_again)
