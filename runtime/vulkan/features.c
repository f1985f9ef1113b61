// Reading a physical device's features and limits, and enabling features on a logical one.
#include "runtime/base/table.h"
#include "runtime/vulkan/khr_matrices.h"

#include <stdio.h>
#include <string.h>

typedef struct {
  bool size_control, dot, matrix_khr, matrix_nv, nvidia_cores, amd_cores;
} extension_set;

// The structures point to each other, so this is never copied.
typedef struct {
  VkPhysicalDeviceFeatures2 base;
  VkPhysicalDeviceVulkan11Features v11;
  VkPhysicalDeviceVulkan12Features v12;
  VkPhysicalDeviceSubgroupSizeControlFeaturesEXT size_control;
  VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dot;
  VkPhysicalDeviceCooperativeMatrixFeaturesNV matrix_nv;
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix_khr;
} feature_chain;

// Gives a structure its type and, if wanted, puts it in a chain.
static void link_after(void *head, void *structure, VkStructureType type, bool wanted) {
  memcpy(structure, &type, sizeof type);
  if (wanted) {
    size_t next = offsetof(VkBaseOutStructure, pNext);
    memcpy((char *)structure + next, (char *)head + next, sizeof structure);
    memcpy((char *)head + next, (const void *)&structure, sizeof structure);
  }
}
#define LINK(head, structure, type, wanted)                                                        \
  link_after(head, structure, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##type, wanted)

static void chain_features(feature_chain *chain, extension_set has) {
  *chain = (feature_chain){.base.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  LINK(chain, &chain->v11, VULKAN_1_1_FEATURES, true);
  LINK(chain, &chain->v12, VULKAN_1_2_FEATURES, true);
  LINK(chain, &chain->size_control, SUBGROUP_SIZE_CONTROL_FEATURES_EXT, has.size_control);
  LINK(chain, &chain->dot, SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR, has.dot);
  LINK(chain, &chain->matrix_nv, COOPERATIVE_MATRIX_FEATURES_NV, has.matrix_nv);
  LINK(chain, &chain->matrix_khr, COOPERATIVE_MATRIX_FEATURES_KHR, has.matrix_khr);
}

// The switch behind a feature, or NULL if it is a property, or unknown to these headers.
static VkBool32 *feature_switch(feature_chain *chain, irc_gpu_feature feature) {
  VkBool32 *switches[IRC_GPU_FEATURE_COUNT] = {
      [IRC_GPU_INT8] = &chain->v12.shaderInt8,
      [IRC_GPU_INT16] = &chain->base.features.shaderInt16,
      [IRC_GPU_INT64] = &chain->base.features.shaderInt64,
      [IRC_GPU_FLOAT16] = &chain->v12.shaderFloat16,
      [IRC_GPU_FLOAT64] = &chain->base.features.shaderFloat64,
      [IRC_GPU_STORAGE8] = &chain->v12.storageBuffer8BitAccess,
      [IRC_GPU_STORAGE16] = &chain->v11.storageBuffer16BitAccess,
      [IRC_GPU_SUBGROUPS] = &chain->size_control.computeFullSubgroups,
      [IRC_GPU_DOT] = &chain->dot.shaderIntegerDotProduct,
      [IRC_GPU_MATRIX_NV] = &chain->matrix_nv.cooperativeMatrix,
      [IRC_GPU_MATRIX_KHR] = &chain->matrix_khr.cooperativeMatrix,
  };
  return switches[feature];
}

static extension_set read_extensions(const irc_vulkan *vk, VkPhysicalDevice handle) {
  uint32_t count = 0;
  vk->EnumerateDeviceExtensionProperties(handle, NULL, &count, NULL);
  VkExtensionProperties *all = IRC_NEW(VkExtensionProperties, count + 1);
  vk->EnumerateDeviceExtensionProperties(handle, NULL, &count, all);
  extension_set has = {0};
  for (uint32_t i = 0; i < count; i++) {
    const char *name = all[i].extensionName;
    has.size_control |= strcmp(name, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME) == 0;
    has.dot |= strcmp(name, irc_gpu_feature_name(IRC_GPU_DOT)) == 0;
    has.matrix_khr |= strcmp(name, irc_gpu_feature_name(IRC_GPU_MATRIX_KHR)) == 0;
    has.matrix_nv |= strcmp(name, irc_gpu_feature_name(IRC_GPU_MATRIX_NV)) == 0;
    has.nvidia_cores |= strcmp(name, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME) == 0;
    has.amd_cores |= strcmp(name, VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME) == 0;
  }
  free(all);
  return has;
}

static void set_feature(irc_gpu *gpu, irc_gpu_feature feature, bool present) {
  gpu->features = (gpu->features & ~(1U << feature)) | (unsigned)present << feature;
}

static void read_features(const irc_vulkan *vk, irc_physical_device *device, extension_set has) {
  irc_gpu *gpu = &device->gpu;
  feature_chain chain;
  chain_features(&chain, has);
  vk->GetPhysicalDeviceFeatures2(device->handle, &chain.base);
  for (int feature = 0; feature < IRC_GPU_FEATURE_COUNT; feature++) {
    const VkBool32 *present = feature_switch(&chain, feature);
    set_feature(gpu, feature, present != NULL && *present);
  }
  device->resizes_subgroups = chain.size_control.subgroupSizeControl;
  if (!chain.v12.vulkanMemoryModel) {
    set_feature(gpu, IRC_GPU_MATRIX_KHR, false);
    set_feature(gpu, IRC_GPU_MATRIX_NV, false);
  }
  if (!chain.v12.bufferDeviceAddress) {
    gpu->unusable = "it lacks the bufferDeviceAddress feature";
  }
}

static void read_subgroups(irc_physical_device *device,
                           const VkPhysicalDeviceVulkan11Properties *v11,
                           const VkPhysicalDeviceSubgroupSizeControlPropertiesEXT *sizes) {
  irc_gpu *gpu = &device->gpu;
  device->resizes_subgroups = device->resizes_subgroups && (sizes->requiredSubgroupSizeStages &
                                                            VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  gpu->subgroup_size = (int)irc_max(1, v11->subgroupSize);
  gpu->smallest_subgroup = gpu->largest_subgroup = gpu->subgroup_size;
  if (device->resizes_subgroups) {
    gpu->smallest_subgroup = (int)sizes->minSubgroupSize;
    gpu->largest_subgroup = (int)sizes->maxSubgroupSize;
    gpu->max_subgroups = irc_min(sizes->maxComputeWorkgroupSubgroups, INT32_MAX);
  }
  VkSubgroupFeatureFlags needed = VK_SUBGROUP_FEATURE_SHUFFLE_BIT | VK_SUBGROUP_FEATURE_VOTE_BIT;
  if ((v11->subgroupSupportedOperations & needed) != needed) {
    set_feature(gpu, IRC_GPU_SUBGROUPS, false);
  }
}

// A device with matrices and subgroups of 32 or 64 is AMD's RDNA. Its matrix factors take a thread
// as many registers at either size, and with 64 threads large tiles spill far more.
static void choose_subgroup_size(irc_gpu *gpu) {
  gpu->replicates_factors = irc_gpu_has(gpu, irc_gpu_matrix_feature(gpu)) &&
                            gpu->smallest_subgroup == 32 && gpu->largest_subgroup == 64;
  gpu->subgroup_size = gpu->replicates_factors ? 32 : gpu->subgroup_size;
  if (gpu->max_subgroups > 0) {
    gpu->max_threads = irc_min(gpu->max_threads, (int64_t)gpu->max_subgroups * gpu->subgroup_size);
  }
}

static void read_float_controls(irc_gpu *gpu, const VkPhysicalDeviceVulkan12Properties *v12) {
  set_feature(gpu, IRC_GPU_PRESERVE16, v12->shaderSignedZeroInfNanPreserveFloat16);
  set_feature(gpu, IRC_GPU_PRESERVE32, v12->shaderSignedZeroInfNanPreserveFloat32);
  set_feature(gpu, IRC_GPU_PRESERVE64, v12->shaderSignedZeroInfNanPreserveFloat64);
  bool apart = v12->roundingModeIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL;
  bool wide = v12->shaderRoundingModeRTEFloat32 && v12->shaderRoundingModeRTEFloat64;
  set_feature(gpu, IRC_GPU_ROUND_APART, apart);
  set_feature(gpu, IRC_GPU_ROUND_WIDE, wide);
  set_feature(gpu, IRC_GPU_ROUND16, v12->shaderRoundingModeRTEFloat16 && (apart || wide));
}

static void read_properties(const irc_vulkan *vk, irc_physical_device *device, extension_set has) {
  VkPhysicalDeviceProperties2 base = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceVulkan11Properties v11 = {0};
  VkPhysicalDeviceVulkan12Properties v12 = {0};
  VkPhysicalDeviceSubgroupSizeControlPropertiesEXT sizes = {0};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {0};
  VkPhysicalDeviceShaderCorePropertiesAMD amd = {0};
  LINK(&base, &v11, VULKAN_1_1_PROPERTIES, true);
  LINK(&base, &v12, VULKAN_1_2_PROPERTIES, true);
  LINK(&base, &sizes, SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT, has.size_control);
  LINK(&base, &nvidia, SHADER_SM_BUILTINS_PROPERTIES_NV, has.nvidia_cores);
  LINK(&base, &amd, SHADER_CORE_PROPERTIES_AMD, has.amd_cores);
  vk->GetPhysicalDeviceProperties2(device->handle, &base);

  irc_gpu *gpu = &device->gpu;
  snprintf(gpu->driver, sizeof gpu->driver, "%s %s", v12.driverName, v12.driverInfo);
  gpu->largest_allocation = irc_min(v11.maxMemoryAllocationSize >> 1, gpu->memory >> 1) * 2;
  // A virtual device may count none.
  uint32_t processors = has.nvidia_cores ? nvidia.shaderSMCount
                                         : amd.shaderEngineCount * amd.shaderArraysPerEngineCount *
                                               amd.computeUnitsPerShaderArray;
  gpu->processors = processors > 0 ? (int)processors : gpu->processors;
  // No query tells of these two.
  set_feature(gpu, IRC_GPU_FUSED_FMA, v12.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY);
  set_feature(gpu, IRC_GPU_LONG_LOOPS, v12.driverID != VK_DRIVER_ID_MESA_LLVMPIPE);
  read_subgroups(device, &v11, &sizes);
  read_float_controls(gpu, &v12);
}

// Tiles are built from powers of two, and read in 16-byte pieces.
static void offer_shape(irc_matrix_shapes *shapes, uint32_t rows, uint32_t columns,
                        uint32_t depth) {
  uint32_t volume = rows * columns * depth;
  bool fits = (volume & (volume - 1)) == 0 && rows >= 8 && columns >= 8 && depth >= 8 &&
              rows <= 16 && columns <= 16 && depth <= 16;
  irc_matrix_shape shape = {(int)rows, (int)columns, (int)depth};
  if (!fits || irc_matrix_shapes_have(shapes, shape)) {
    return;
  }
  irc_matrix_shape first = shapes->items[0];
  bool largest = (int)volume > first.rows * first.columns * first.depth;
  shapes->items[shapes->count++] = largest ? first : shape;
  shapes->items[0] = largest ? shape : first;
}

enum { MOST_SHAPES = 256 };

static void read_matrices_nv(const irc_vulkan *vk, irc_physical_device *device) {
  PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesNV read =
      (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesNV)vk->GetInstanceProcAddr(
          vk->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesNV");
  VkCooperativeMatrixPropertiesNV shapes[MOST_SHAPES] = {0};
  uint32_t count = MOST_SHAPES;
  for (uint32_t i = 0; i < count; i++) {
    shapes[i].sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_NV;
  }
  if (read == NULL || read(device->handle, &count, shapes) < VK_SUCCESS) {
    return;
  }
  for (const VkCooperativeMatrixPropertiesNV *s = shapes; s < shapes + count; s++) {
    if (s->AType == VK_COMPONENT_TYPE_FLOAT16_NV && s->BType == s->AType &&
        s->CType == VK_COMPONENT_TYPE_FLOAT32_NV && s->DType == s->CType &&
        s->scope == VK_SCOPE_SUBGROUP_NV) {
      offer_shape(&device->gpu.matrix_nv, s->MSize, s->NSize, s->KSize);
    }
  }
}

static void read_matrices_khr(const irc_vulkan *vk, irc_physical_device *device) {
  PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR read =
      (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)vk->GetInstanceProcAddr(
          vk->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  VkCooperativeMatrixPropertiesKHR shapes[MOST_SHAPES] = {0};
  uint32_t count = MOST_SHAPES;
  for (uint32_t i = 0; i < count; i++) {
    shapes[i].sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR;
  }
  if (read == NULL || read(device->handle, &count, shapes) < VK_SUCCESS) {
    return;
  }
  for (const VkCooperativeMatrixPropertiesKHR *s = shapes; s < shapes + count; s++) {
    if (s->AType == VK_COMPONENT_TYPE_FLOAT16_NV && s->BType == s->AType &&
        s->CType == VK_COMPONENT_TYPE_FLOAT32_NV && s->ResultType == s->CType &&
        s->scope == VK_SCOPE_SUBGROUP_NV && !s->saturatingAccumulation) {
      offer_shape(&device->gpu.matrix_khr, s->MSize, s->NSize, s->KSize);
    }
  }
}

static void read_matrices(const irc_vulkan *vk, irc_physical_device *device) {
  irc_gpu *gpu = &device->gpu;
  bool possible = irc_gpu_has(gpu, IRC_GPU_SUBGROUPS) && irc_gpu_has(gpu, IRC_GPU_FLOAT16);
  if (possible && irc_gpu_has(gpu, IRC_GPU_MATRIX_NV)) {
    read_matrices_nv(vk, device);
  }
  if (possible && irc_gpu_has(gpu, IRC_GPU_MATRIX_KHR)) {
    read_matrices_khr(vk, device);
  }
  set_feature(gpu, IRC_GPU_MATRIX_NV, gpu->matrix_nv.count > 0);
  set_feature(gpu, IRC_GPU_MATRIX_KHR, gpu->matrix_khr.count > 0);
}

// Takes the first family that computes, or a later one if only that has timestamps.
static void read_queues(const irc_vulkan *vk, irc_physical_device *device) {
  VkQueueFamilyProperties families[32];
  uint32_t count = IRC_COUNT(families);
  vk->GetPhysicalDeviceQueueFamilyProperties(device->handle, &count, families);
  bool found = false;
  for (uint32_t i = 0; i < count && device->timestamp_bits == 0; i++) {
    if ((families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) != 0) {
      found = true;
      device->queue_family = i;
      device->timestamp_bits = families[i].timestampValidBits;
    }
  }
  if (!found) {
    device->gpu.unusable = "it has no compute queue";
  }
}

static size_t read_memory(const irc_vulkan *vk, VkPhysicalDevice handle) {
  VkPhysicalDeviceMemoryProperties memory;
  vk->GetPhysicalDeviceMemoryProperties(handle, &memory);
  size_t largest = 0;
  for (uint32_t i = 0; i < memory.memoryHeapCount; i++) {
    if ((memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) {
      largest = irc_max(largest, memory.memoryHeaps[i].size);
    }
  }
  return largest;
}

static void read_basics(irc_physical_device *device, const VkPhysicalDeviceProperties *basics) {
  static const struct {
    const char *name;
    int processors;
  } kinds[] = {{"other", 16},
               {"integrated GPU", 12},
               {"discrete GPU", 48},
               {"virtual GPU", 48},
               {"software", 4}};
  irc_gpu *gpu = &device->gpu;
  const VkPhysicalDeviceLimits *limits = &basics->limits;
  int kind = (int)basics->deviceType < IRC_COUNT(kinds) ? (int)basics->deviceType : 0;
  gpu->kind = kinds[kind].name;
  gpu->processors = kinds[kind].processors;
  gpu->software = basics->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  snprintf(gpu->name, sizeof gpu->name, "%s", basics->deviceName);
  gpu->identity = irc_hash(basics->pipelineCacheUUID, VK_UUID_SIZE) ^
                  irc_hash(gpu->name, strlen(gpu->name)) ^ basics->driverVersion;
  gpu->shared_memory = irc_min(limits->maxComputeSharedMemorySize, INT32_MAX);
  gpu->max_threads =
      irc_min(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]);
  for (int i = 0; i < 3; i++) {
    gpu->max_groups[i] = limits->maxComputeWorkGroupCount[i];
  }
  device->timestamp_ns = limits->timestampPeriod;
  device->max_allocations = limits->maxMemoryAllocationCount;
}

void irc_vulkan_describe(const irc_vulkan *vk, VkPhysicalDevice handle,
                         irc_physical_device *device) {
  *device = (irc_physical_device){.handle = handle};
  VkPhysicalDeviceProperties basics;
  vk->GetPhysicalDeviceProperties(handle, &basics);
  read_basics(device, &basics);
  device->gpu.memory = read_memory(vk, handle);
  if (basics.apiVersion < VK_API_VERSION_1_2) {
    device->gpu.unusable = "its driver is older than Vulkan 1.2";
    return;
  }
  extension_set has = read_extensions(vk, handle);
  read_features(vk, device, has);
  read_properties(vk, device, has);
  read_matrices(vk, device);
  choose_subgroup_size(&device->gpu);
  read_queues(vk, device);
}

bool irc_vulkan_create_device(const irc_vulkan *vk, const irc_physical_device *physical,
                              unsigned features, VkDevice *device, irc_diag *diag) {
  irc_gpu wanted = {.features = features};
  extension_set use = {.size_control = irc_gpu_has(&wanted, IRC_GPU_SUBGROUPS),
                       .dot = irc_gpu_has(&wanted, IRC_GPU_DOT),
                       .matrix_khr = irc_gpu_has(&wanted, IRC_GPU_MATRIX_KHR),
                       .matrix_nv = irc_gpu_has(&wanted, IRC_GPU_MATRIX_NV)};
  feature_chain chain;
  chain_features(&chain, use);
  for (int feature = 0; feature < IRC_GPU_FEATURE_COUNT; feature++) {
    VkBool32 *enabled = feature_switch(&chain, feature);
    if (enabled != NULL) {
      *enabled = irc_gpu_has(&wanted, feature);
    }
  }
  chain.v12.bufferDeviceAddress = VK_TRUE;
  chain.v12.vulkanMemoryModel = use.matrix_khr || use.matrix_nv;
  chain.size_control.subgroupSizeControl = physical->resizes_subgroups;

  const char *extensions[4];
  uint32_t count = 0;
  if (use.size_control) {
    extensions[count++] = VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME;
  }
  for (int feature = IRC_GPU_DOT; feature <= IRC_GPU_MATRIX_NV; feature++) {
    if (irc_gpu_has(&wanted, feature)) {
      extensions[count++] = irc_gpu_feature_name(feature);
    }
  }
  float priority = 1;
  VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = physical->queue_family,
                                   .queueCount = 1,
                                   .pQueuePriorities = &priority};
  VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                             .pNext = &chain.base,
                             .queueCreateInfoCount = 1,
                             .pQueueCreateInfos = &queue,
                             .enabledExtensionCount = count,
                             .ppEnabledExtensionNames = extensions};
  VkDevice created = VK_NULL_HANDLE;
  if (!irc_vulkan_check(vk->CreateDevice(physical->handle, &info, NULL, &created),
                        "open the Vulkan device", diag)) {
    return false;
  }
  *device = created;
  return true;
}
