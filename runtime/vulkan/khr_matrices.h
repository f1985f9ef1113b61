// What irc uses of VK_KHR_cooperative_matrix, for Vulkan headers from before it (1.3.255). A driver
// is often newer than the headers that a distribution ships.
#ifndef IRC_RUNTIME_VULKAN_KHR_MATRICES_H
#define IRC_RUNTIME_VULKAN_KHR_MATRICES_H

#include "runtime/vulkan/loader.h"

#ifndef VK_KHR_cooperative_matrix

#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR                          \
  ((VkStructureType)1000506000)
#define VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR ((VkStructureType)1000506001)

// NOLINTBEGIN(readability-identifier-naming): the names are the specification's
typedef VkPhysicalDeviceCooperativeMatrixFeaturesNV VkPhysicalDeviceCooperativeMatrixFeaturesKHR;

typedef struct {
  VkStructureType sType;
  void *pNext;
  uint32_t MSize, NSize, KSize;
  VkComponentTypeNV AType, BType, CType, ResultType;
  VkBool32 saturatingAccumulation;
  VkScopeNV scope;
} VkCooperativeMatrixPropertiesKHR;

typedef VkResult (*PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)(
    VkPhysicalDevice device, uint32_t *count, VkCooperativeMatrixPropertiesKHR *properties);
// NOLINTEND(readability-identifier-naming)

#endif
#endif
