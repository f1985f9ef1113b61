// An executable's kernels as compute pipelines.
#ifndef IRC_RUNTIME_VULKAN_PIPELINES_H
#define IRC_RUNTIME_VULKAN_PIPELINES_H

#include "runtime/program/executable.h"
#include "runtime/vulkan/device.h"

typedef struct {
  VkPipelineLayout layout;
  VkPipeline *items; // one for each kernel, then one that does nothing
  int count;         // without that last one
} irc_pipelines;

// Zero `pipelines` first, and free them whatever the outcome.
bool irc_pipelines_make(irc_pipelines *pipelines, const irc_device *device,
                        const irc_executable *executable, bool cached, irc_diag *diag);
void irc_pipelines_free(irc_pipelines *pipelines, const irc_device *device);

#endif
