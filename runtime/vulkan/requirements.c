// Writing and checking what an executable assumes of a device. This file is in builds without
// Vulkan too.
#include "runtime/vulkan/requirements.h"

#include <stdio.h>
#include <string.h>

#define BIT(feature) (1U << IRC_GPU_##feature)

typedef struct {
  char text[48];
} shape_name;

static shape_name name_shape(irc_matrix_shape shape) {
  shape_name name;
  snprintf(name.text, sizeof name.text, "%dx%dx%d matrices", shape.rows, shape.columns,
           shape.depth);
  return name;
}

const char *irc_requirements_write(const irc_gpu *gpu, unsigned features, irc_arena *arena) {
  const char *names = "";
  for (unsigned rest = features; rest != 0; rest &= rest - 1) {
    names = irc_arena_format(arena, "%s%s%s", names, names[0] ? "," : "",
                             irc_gpu_feature_name(__builtin_ctz(rest)));
  }
  return (features & (BIT(MATRIX_KHR) | BIT(MATRIX_NV))) == 0
             ? names
             : irc_arena_format(arena, "%s,%s", names, name_shape(irc_gpu_matrix(gpu)).text);
}

typedef struct {
  const irc_executable *executable;
  const irc_gpu *gpu;
  unsigned features; // so far
  bool shaped;       // a shape of matrices has been met
  irc_diag *diag;
} checker;

static bool is_named(const char *name, size_t length, const char *known) {
  return strlen(known) == length && memcmp(known, name, length) == 0;
}

static bool require(checker *c, const char *name, size_t length) {
  for (int feature = 0; feature < IRC_GPU_FEATURE_COUNT; feature++) {
    if (irc_gpu_has(c->gpu, feature) && is_named(name, length, irc_gpu_feature_name(feature))) {
      c->features |= 1U << feature;
      return true;
    }
  }
  const irc_matrix_shapes *shapes =
      (c->features & BIT(MATRIX_KHR)) != 0 ? &c->gpu->matrix_khr : &c->gpu->matrix_nv;
  for (int i = 0; i < shapes->count; i++) {
    if (is_named(name, length, name_shape(shapes->items[i]).text)) {
      return c->shaped = true;
    }
  }
  return irc_fail(c->diag, IRC_UNAVAILABLE,
                  "the program was compiled for %s and needs %.*s, which %s lacks",
                  c->executable->machine, (int)length, name, c->gpu->name);
}

static bool sets_rounding_of_f32(irc_bytes modules) {
  // Operands of OpExecutionMode: RoundingModeRTE, for 32 bits.
  static const uint32_t mode[] = {4462, 32};
  return modules.size > 0 && memmem(modules.data, modules.size, mode, sizeof mode) != NULL;
}

// A file of version 1 names neither its matrices' shape nor how it sets the rounding mode. On
// another device than its own, the shape is taken to be NVIDIA's and AMD's.
static bool require_unstated(checker *c) {
  if ((c->features & (BIT(MATRIX_KHR) | BIT(MATRIX_NV))) != 0 && !c->shaped &&
      strcmp(c->executable->machine, c->gpu->name) != 0) {
    shape_name usual = name_shape((irc_matrix_shape){16, 16, 16});
    if (!require(c, usual.text, strlen(usual.text))) {
      return false;
    }
  }
  if ((c->features & (BIT(ROUND16) | BIT(ROUND_APART) | BIT(ROUND_WIDE))) != BIT(ROUND16)) {
    return true;
  }
  const char *name = irc_gpu_feature_name(
      sets_rounding_of_f32(c->executable->code) ? IRC_GPU_ROUND_WIDE : IRC_GPU_ROUND_APART);
  return require(c, name, strlen(name));
}

bool irc_requirements_check(const irc_executable *executable, const irc_gpu *gpu,
                            unsigned *features, irc_diag *diag) {
  checker c = {executable, gpu, .diag = diag};
  for (const char *name = executable->features; *name != '\0'; name += strspn(name, ",")) {
    size_t length = strcspn(name, ",");
    if (!require(&c, name, length)) {
      return false;
    }
    name += length;
  }
  bool met = require_unstated(&c);
  *features |= c.features;
  return met;
}
