// The public interface on Vulkan, and stored models that the device cannot run.
#include "irc/compiler.h"
#include "runtime/program/executable.h"
#include "runtime/vulkan/device.h"
#include "test/unit/check_main.h"

#include <dlfcn.h>
#include <string.h>

static irc_executable *compile_for_vulkan(void) {
  static const char text[] = "func main(%x: f32[3]) {\n  %y = mul(%x, %x)\n  return %y\n}\n";
  irc_diag diag = {0};
  irc_compiler *compiler = irc_compiler_new();
  ck_assert(irc_compiler_set(compiler, "target", "vulkan", &diag));
  irc_executable *executable = irc_compile_text(compiler, "square.ir", text, strlen(text), &diag);
  ck_assert_msg(executable != NULL, "%s", diag.message);
  irc_compiler_free(compiler);
  return executable;
}

START_TEST(each_run_moves_the_bound_buffers) {
  irc_diag diag = {0};
  irc_executable *executable = compile_for_vulkan();
  irc_instance *instance = irc_instance_new(executable, 0, -1, &diag);
  float data[] = {1, 2, 3};
  ck_assert(instance != NULL && irc_instance_bind_input(instance, 0, data, sizeof data, &diag) &&
            irc_instance_bind_output(instance, 0, data, sizeof data, &diag));
  ck_assert(irc_instance_run(instance, &diag) && irc_instance_run(instance, &diag));
  ck_assert(data[0] == 1 && data[1] == 16 && data[2] == 81);
  irc_instance_free(instance);
  irc_executable_free(executable);
}

static void check_unavailable(const irc_executable *executable, const char *words) {
  irc_diag diag = {0};
  ck_assert_ptr_null(irc_instance_new(executable, 0, -1, &diag));
  ck_assert_int_eq(diag.status, IRC_UNAVAILABLE);
  ck_assert_msg(strstr(diag.message, words) != NULL, "%s", diag.message);
}

START_TEST(what_the_device_lacks_is_named) {
  irc_executable *executable = compile_for_vulkan();
  executable->kernels.items[0].subgroup_size = 4096;
  check_unavailable(executable, "subgroups of 4096");
  executable->kernels.items[0].shared_memory = 1 << 30;
  check_unavailable(executable, "past the limits");
  executable->features = "warp9";
  check_unavailable(executable, "needs warp9");
  irc_executable_free(executable);
}

START_TEST(a_driver_stays_loaded_after_its_last_instance) {
  irc_diag diag = {0};
  irc_device device = {0};
  ck_assert(irc_vulkan_open(&device.vk, &diag) &&
            irc_vulkan_choose(&device.vk, -1, &device.physical, &diag) &&
            irc_device_open(&device, 0, &diag));
  void *in_driver = *(void **)&device.vk.QueueSubmit;
  irc_device_close(&device);
  Dl_info library;
  ck_assert(dladdr(in_driver, &library));
}

IRC_TEST_MAIN(each_run_moves_the_bound_buffers, what_the_device_lacks_is_named,
              a_driver_stays_loaded_after_its_last_instance)
