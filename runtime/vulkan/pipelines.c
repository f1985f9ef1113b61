// Making compute pipelines from SPIR-V, in parallel and through a cache on disk.
#include "runtime/vulkan/pipelines.h"

#include "runtime/base/cache_folder.h"
#include "runtime/base/parallel.h"
#include "runtime/base/table.h"
#include "runtime/program/executor.h"
#include "runtime/vulkan/convention.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

// clang-format off
static const uint32_t empty_shader[] = {
    0x07230203, 0x00010000, 0, 5, 0,   // SPIR-V 1.0, with ids below 5
    0x00020011, 1,                     // OpCapability Shader
    0x0003000e, 0, 1,                  // OpMemoryModel Logical GLSL450
    0x0005000f, 5, 1, 0x6e69616d, 0,   // OpEntryPoint GLCompute %1 "main"
    0x00060010, 1, 17, 1, 1, 1,        // OpExecutionMode %1 LocalSize 1 1 1
    0x00020013, 2,                     // %2 = OpTypeVoid
    0x00030021, 3, 2,                  // %3 = OpTypeFunction %2
    0x00050036, 2, 1, 0, 3,            // %1 = OpFunction %2 None %3
    0x000200f8, 4,                     // %4 = OpLabel
    0x000100fd,                        // OpReturn
    0x00010038,                        // OpFunctionEnd
};
// clang-format on

typedef struct {
  irc_pipelines *pipelines;
  const irc_device *device;
  const irc_executable *executable;
  VkPipelineCache cache;
} pipeline_batch;

static bool check_limits(const irc_gpu *gpu, const irc_code *kernel, irc_diag *diag) {
  int size = kernel->subgroup_size;
  if (size != 0 && (size < gpu->smallest_subgroup || size > gpu->largest_subgroup)) {
    return irc_fail(diag, IRC_UNAVAILABLE,
                    "the program was compiled for subgroups of %d, which %s does not have", size,
                    gpu->name);
  }
  int64_t most = size != 0 && gpu->max_subgroups > 0
                     ? irc_min(gpu->max_threads, (int64_t)size * gpu->max_subgroups)
                     : gpu->max_threads;
  return kernel->workgroup[0] <= most ||
         irc_fail(diag, IRC_UNAVAILABLE,
                  "the program was compiled for workgroups of %d, but %s has at most %d",
                  kernel->workgroup[0], gpu->name, (int)most);
}

static VkResult make_from_module(const pipeline_batch *batch, VkShaderModule module,
                                 int subgroup_size, VkPipeline *pipeline) {
  const irc_device *device = batch->device;
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT size = {
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT,
      .requiredSubgroupSize = (uint32_t)subgroup_size};
  VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module,
                .pName = "main"},
      .layout = batch->pipelines->layout};
  if (subgroup_size != 0) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
    info.stage.pNext = device->physical.resizes_subgroups ? &size : NULL;
  }
  return device->vk.CreateComputePipelines(device->handle, batch->cache, 1, &info, NULL, pipeline);
}

static bool make_pipeline(void *context, int index, irc_diag *diag) {
  const pipeline_batch *batch = context;
  const irc_device *device = batch->device;
  irc_code kernel = {.size = sizeof empty_shader};
  const uint32_t *words = empty_shader;
  if (index < batch->pipelines->count) {
    kernel = batch->executable->kernels.items[index];
    words = (const uint32_t *)batch->executable->code.data + kernel.offset / sizeof *words;
  }
  if (!check_limits(&device->physical.gpu, &kernel, diag)) {
    return false;
  }
  VkShaderModuleCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                   .codeSize = kernel.size,
                                   .pCode = words};
  VkShaderModule module;
  VkResult result = device->vk.CreateShaderModule(device->handle, &info, NULL, &module);
  if (result == VK_SUCCESS) {
    result = make_from_module(batch, module, kernel.subgroup_size, &batch->pipelines->items[index]);
    device->vk.DestroyShaderModule(device->handle, module, NULL);
  }
  return irc_vulkan_check(result, "have the Vulkan driver compile a kernel", diag);
}

static bool make_all(pipeline_batch *batch, irc_diag *diag) {
  return irc_parallel_for(batch->pipelines->count + 1, irc_default_threads(), make_pipeline, batch,
                          diag);
}

static void save_cache(const pipeline_batch *batch, const char *name) {
  const irc_device *device = batch->device;
  size_t size = 0;
  if (device->vk.GetPipelineCacheData(device->handle, batch->cache, &size, NULL) != VK_SUCCESS) {
    return;
  }
  void *data = irc_allocate(size + 1, 1);
  if (device->vk.GetPipelineCacheData(device->handle, batch->cache, &size, data) == VK_SUCCESS) {
    irc_cache_save(name, (irc_bytes){data, size});
  }
  free(data);
}

// Each program has its own entry, so an entry never grows and is only written once.
static bool make_through_cache(pipeline_batch *batch, irc_diag *diag) {
  const irc_device *device = batch->device;
  irc_bytes code = batch->executable->code;
  char name[64];
  snprintf(name, sizeof name, "%016" PRIx64 "-%016" PRIx64 ".pipelines",
           device->physical.gpu.identity, irc_hash(code.data, code.size));
  irc_store store = {0};
  irc_bytes saved = irc_cache_load(name, &store);
  VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                    .initialDataSize = saved.size,
                                    .pInitialData = saved.data};
  bool made =
      irc_vulkan_check(device->vk.CreatePipelineCache(device->handle, &info, NULL, &batch->cache),
                       "make a pipeline cache", diag);
  if (made) {
    made = make_all(batch, diag);
    // A software driver's cache holds nothing but its header.
    if (made && saved.size == 0 && !device->physical.gpu.software) {
      save_cache(batch, name);
    }
    device->vk.DestroyPipelineCache(device->handle, batch->cache, NULL);
  }
  irc_store_free(&store);
  return made;
}

bool irc_pipelines_make(irc_pipelines *pipelines, const irc_device *device,
                        const irc_executable *executable, bool cached, irc_diag *diag) {
  VkPushConstantRange range = {.stageFlags = VK_SHADER_STAGE_COMPUTE_BIT,
                               .size = IRC_PUSHED_ADDRESSES * sizeof(VkDeviceAddress)};
  VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                       .pushConstantRangeCount = 1,
                                       .pPushConstantRanges = &range};
  if (!irc_vulkan_check(
          device->vk.CreatePipelineLayout(device->handle, &layout, NULL, &pipelines->layout),
          "make a pipeline layout", diag)) {
    return false;
  }
  pipelines->count = executable->kernels.count;
  pipelines->items = IRC_NEW(VkPipeline, pipelines->count + 1);
  pipeline_batch batch = {.pipelines = pipelines, .device = device, .executable = executable};
  return cached ? make_through_cache(&batch, diag) : make_all(&batch, diag);
}

void irc_pipelines_free(irc_pipelines *pipelines, const irc_device *device) {
  if (pipelines->items == NULL) {
    return;
  }
  for (int i = 0; i <= pipelines->count; i++) {
    device->vk.DestroyPipeline(device->handle, pipelines->items[i], NULL);
  }
  device->vk.DestroyPipelineLayout(device->handle, pipelines->layout, NULL);
  free((void *)pipelines->items);
}
