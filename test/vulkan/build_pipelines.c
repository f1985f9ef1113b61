// Has the driver compile a stored program's shaders, and runs nothing. test/vulkan/radv uses it on
// a device that cannot run anything.
#include "runtime/include/irc/runtime.h"
#include "runtime/vulkan/pipelines.h"
#include "runtime/vulkan/requirements.h"

#include <stdio.h>

int main(int argc, char **argv) {
  irc_diag diag = {0};
  irc_executable *executable = irc_executable_load(argv[argc - 1], &diag);
  irc_device device = {0};
  irc_pipelines pipelines = {0};
  unsigned features = 0;
  // It has no fences either, so it is not opened in the usual way.
  if (executable != NULL && irc_vulkan_open(&device.vk, &diag) &&
      irc_vulkan_choose(&device.vk, -1, &device.physical, &diag) &&
      irc_requirements_check(executable, &device.physical.gpu, &features, &diag) &&
      irc_vulkan_create_device(&device.vk, &device.physical, features, &device.handle, &diag)) {
    irc_vulkan_load_device(&device.vk, device.handle);
    irc_pipelines_make(&pipelines, &device, executable, false, &diag);
  }
  if (irc_failed(&diag)) {
    fprintf(stderr, "build_pipelines: %s\n", diag.message);
  }
  irc_pipelines_free(&pipelines, &device);
  irc_device_close(&device);
  irc_executable_free(executable);
  return (int)diag.status;
}
